/* The product of fresh re-keying, on four bytes in three shares. */
#define REKEY_SHARES 3
#include "masking/scrub.c"
#include "rekeying/src/polynomial.c"
#include "subject.h"

void subject(uint32_t *key, const uint32_t *message, uint32_t *coins, uint32_t *out)
{
    (void)coins;
    PASS(STACK_OF_GATE, make_tables());
    polynomial_product((uint8_t *)out, (const uint8_t *)key, (const uint8_t *)message);
}
