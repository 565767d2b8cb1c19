/* The regular exponentiation, modulo 2^32 and with an exponent of eight bits. */
#include "bignum/power.h"
#include "subject.h"

static NOINLINE void multiply(void *out, const void *a, const void *b)
{
    *(word *)out = *(const word *)a * *(const word *)b;
}

static void square(void *out, const void *a)
{
    multiply(out, a, a);
}

void subject(uint32_t *key, const uint32_t *message, uint32_t *coins, uint32_t *out)
{
    static const word one = 1;
    (void)coins;
    regular_power(out, message, key, 8, 2, out + 1, (group){1, &one, square, multiply});
}
