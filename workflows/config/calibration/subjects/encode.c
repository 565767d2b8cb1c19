/* ML-KEM's encodings, on eight coefficients. */
#define MLKEM_K 2
#include "mlkem/src/encode.c"
#include "subject.h"

void subject(uint32_t *key, const uint32_t *message, uint32_t *coins, uint32_t *out)
{
    (void)message, (void)coins;
    poly_tobytes((uint8_t *)out, (const poly *)key);
    poly_tomsg((uint8_t *)(out + 4), (const poly *)key);
    poly_frommsg((poly *)(out + 12), (const uint8_t *)key);
}
