/* The linear layers of AES. */
#include "aes/layers.c"
#include "aes/sbox.c"
#include "subject.h"

void subject(uint32_t *key, const uint32_t *message, uint32_t *coins, uint32_t *out)
{
    (void)coins, (void)out;
    aes_add_round_key((uint8_t *)key, (const uint8_t *)message);
    aes_mix_columns((uint8_t *)key);
}
