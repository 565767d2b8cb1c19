/* Small functions with known leaks, and a mix of the instructions that models treat differently. */
#include <stdint.h>

static uint8_t scramble(uint8_t x) {
    uint8_t y = (uint8_t)(x * (2 * x + 1) + 0x63);
    y = (uint8_t)(y << 3 | y >> 5);
    return (uint8_t)(y * (2 * y + 1));
}

void substitute(const uint8_t *key, const uint8_t *message, uint8_t *out) {
    for (int i = 0; i < 4; i++) out[i] = scramble(key[i] ^ message[i]);
}

void refresh(const uint32_t *key, const uint32_t *coins, uint32_t *out) {
    uint32_t mask = coins[0];
    out[0] = key[0] ^ mask;
    out[1] = key[1] ^ mask;
}

uint32_t divide(const uint32_t *key, const uint32_t *message) {
    return key[0] / (message[0] | 1);
}

typedef struct {
    uint32_t words[4];
} block;

void assorted(const block *key, const uint16_t *message, block *out) {
    *out = *key;
    uint64_t product = (uint64_t)key->words[0] * key->words[1] + message[0];
    ((volatile uint16_t *)out)[1] = (uint16_t)(product >> 20);
    ((volatile uint8_t *)out)[6] = (uint8_t)(key->words[2] > message[1] ? product : 7);
    out->words[3] += __builtin_bswap32(key->words[3]) >> (message[1] & 15);
}
