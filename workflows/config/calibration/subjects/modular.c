/* Arithmetic modulo 2^128 - 159. */
#define MOST_WORDS 4
#include "bignum/modular.h"
#include "subject.h"

void subject(uint32_t *key, const uint32_t *message, uint32_t *coins, uint32_t *out)
{
    static const word prime[] = {-159u, ~0u, ~0u, ~0u};
    const modulus m = {prime, MOST_WORDS, 0x2eb11b5f};
    (void)coins;
    out[8] = number_equals(key, message, MOST_WORDS);
    modular_add(out, key, message, m);
    montgomery_multiply(out + 4, message, key, m);
}
