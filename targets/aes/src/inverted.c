/* AES-128 on any number of XOR shares, key schedule included. The S-box is computed: x^254 takes
 * four masked multiplications (Rivain and Prouff, "Provably Secure Higher-Order Masking of AES").
 *
 * Random:  36 words a round for each pair of shares.
 * Timing:  constant; there is no table.
 * Leakage: order SHARES - 1, emulated only.
 */
#include "aes/aes.h"
#include "masking/products.h"

#define STACK_OF_LAYER 96
#define LOW_BITS 0x01010101u
#define STATE_WORDS (AES_BYTES / 4)
/* The S-boxes take the state and the round key's last two words, of which one is needed. */
#define SBOX_WORDS (STATE_WORDS + 2)

/* Linear maps of a byte, by the image of each bit. */
static const uint8_t power_2[8] = {0x01, 0x04, 0x10, 0x40, 0x1b, 0x6c, 0xab, 0x9a};
static const uint8_t power_4[8] = {0x01, 0x10, 0x1b, 0xab, 0x5e, 0x97, 0xb3, 0xc5};
static const uint8_t power_16[8] = {0x01, 0x5e, 0xe4, 0xe8, 0x4d, 0x91, 0x1d, 0x6c};
static const uint8_t affine[8] = {0x1f, 0x3e, 0x7c, 0xf8, 0xf1, 0xe3, 0xc7, 0x8f};

typedef uint32_t slot[SHARES][SBOX_WORDS];

static slot state, x2, x3, x12, x15, x240, x252, x254;
static uint32_t round_key[SHARES][STATE_WORDS];

ALWAYS_INLINE masked_words view(slot words)
{
    masked_words all = {.words = SBOX_WORDS};
    for (size_t share = 0; share < SHARES; share++)
        all.share[share] = words[share];
    return all;
}

/* A pass: the map, and then `constant`, on each byte. */
static NOINLINE void map_bytes(uint32_t *out, const uint32_t *in, const uint8_t images[static 8],
                               uint32_t constant)
{
#pragma GCC unroll 1
    for (size_t i = 0; i < SBOX_WORDS; i++) {
        uint32_t image = constant * LOW_BITS;
#pragma GCC unroll 1
        for (size_t bit = 0; bit < 8; bit++)
            image ^= (in[i] >> bit & LOW_BITS) * images[bit];
        out[i] = image;
    }
}

/* A `multiply_add` on each byte, in GF(2^8). */
static NOINLINE void multiply_bytes(uint32_t *t, const uint32_t *sum, const uint32_t *x,
                                    const uint32_t *y, size_t words)
{
#pragma GCC unroll 1
    for (size_t i = 0; i < words; i++) {
        uint32_t total = sum[i], doubled = x[i];
        for (size_t bit = 0; bit < 8; bit++) {
            total ^= doubled & (y[i] >> bit & LOW_BITS) * 0xff;
            doubled = (doubled << 1 & ~LOW_BITS) ^ (doubled >> 7 & LOW_BITS) * 0x1b;
        }
        t[i] = total;
    }
}

static void raise(slot out, slot in, const uint8_t power[static 8])
{
    EACH_SHARE(STACK_OF_PRODUCT, map_bytes(out[share], in[share], power, 0));
}

static void multiply(slot out, slot x, slot y)
{
    EACH_SHARE(STACK_OF_GATE, words_clear(out[share], SBOX_WORDS));
    shares_multiply_add(view(out), view(x), view(y), multiply_bytes);
}

static NOINLINE void aes_sub_bytes(void)
{
    raise(x2, state, power_2);
    shares_refresh(view(x2));
    multiply(x3, state, x2);
    raise(x12, x3, power_4);
    shares_refresh(view(x12));
    multiply(x15, x3, x12);
    raise(x240, x15, power_16);
    multiply(x252, x240, x12);
    multiply(x254, x252, x2);
    EACH_SHARE(STACK_OF_PRODUCT, map_bytes(state[share], x254[share], affine, share ? 0 : 0x63));
}

void aes128_masked_encrypt(uint32_t out[SHARES][STATE_WORDS], const uint32_t key[SHARES][STATE_WORDS],
                           const uint8_t in[static AES_BYTES], const uint32_t *randomness,
                           size_t random_bytes)
{
    uint8_t round_constant = 1;
    random_open(&mask_randomness, randomness, random_bytes);
    EACH_SHARE(STACK_OF_GATE, words_copy(round_key[share], key[share], STATE_WORDS));
    EACH_SHARE(STACK_OF_GATE, words_copy(state[share], key[share], STATE_WORDS));
    PASS(STACK_OF_LAYER, aes_add_round_key((uint8_t *)state[0], in));
    for (uint32_t round = 1; round <= AES_ROUNDS; round++) {
        EACH_SHARE(STACK_OF_GATE, words_copy(state[share] + STATE_WORDS, round_key[share] + 2, 2));
        aes_sub_bytes();
        EACH_SHARE(STACK_OF_LAYER, aes_shift_rows((uint8_t *)state[share]));
        if (round < AES_ROUNDS)
            EACH_SHARE(STACK_OF_LAYER, aes_mix_columns((uint8_t *)state[share]));
        EACH_SHARE(STACK_OF_LAYER, aes_fold_round_key((uint8_t *)round_key[share],
                                                      (uint8_t *)&state[share][SBOX_WORDS - 1],
                                                      share ? 0 : round_constant));
        EACH_SHARE(STACK_OF_GATE, words_xor(state[share], round_key[share], STATE_WORDS));
        round_constant = aes_double(round_constant);
    }
    EACH_SHARE(STACK_OF_GATE, words_copy(out[share], state[share], STATE_WORDS));
}
