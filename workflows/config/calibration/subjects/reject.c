/* ML-KEM's implicit rejection, with a ciphertext and a key of 16 bytes. */
#define MLKEM_K 2
#include "mlkem/src/kem.c"
#include "subject.h"

void subject(uint32_t *key, const uint32_t *message, uint32_t *coins, uint32_t *out)
{
    uint32_t mask = ciphertexts_differ((const uint8_t *)message, (const uint8_t *)key);
    select_key((uint8_t *)out, (const uint8_t *)key, (const uint8_t *)coins, mask);
}
