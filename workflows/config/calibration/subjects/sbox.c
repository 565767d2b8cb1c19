/* Four S-boxes of the masked AES. */
#include "aes/sbox.c"
#include "aes/src/masked.c"
#include "masking/scrub.c"
#include "subject.h"

void subject(uint32_t *key, const uint32_t *message, uint32_t *coins, uint32_t *out)
{
    (void)out;
    random_open(&masks, coins, 32);
    PASS(STACK_OF_LAYER, mask_table());
    PASS(STACK_OF_GATE, key[0] ^= message[0]);
    aes_sub_bytes((uint8_t *)key, (uint8_t *)(key + 4), 4);
}
