/* First-order masked AES-128, key schedule included, with a masked table made for each call.
 *
 * The key comes, and the ciphertext goes, as two XOR shares. Every S-box output gets a fresh mask,
 * so each share on its own is independent of the key; scrub.h keeps the two apart.
 * Random:  one word, and five a round.
 * Leakage: first order, emulated only.
 */
#include <string.h>

#include "aes/aes.h"
#include "masking/scrub.h"
#include "randomness.h"

#define STACK_OF_LAYER 96

static random_stream masks;
/* Bytes under one mask get a word each: the bus moves whole words, and would show how they differ.
 * table[x ^ mask_in] = S(x) ^ mask_out */
static uint32_t table[256];
static uint8_t mask_in, mask_out;
static _Alignas(4) uint8_t state[SHARES][AES_BYTES], round_key[SHARES][AES_BYTES];
static _Alignas(4) uint8_t substituted[SHARES][4];
/* What turns share 0 into an index of the table, and an entry into the new share 0. */
static uint32_t to_index[AES_BYTES], from_entry[AES_BYTES];

NOINLINE static void mask_table(void)
{
    uint32_t word = *random_take(&masks, 1);
    uint8_t in = mask_in = (uint8_t)word, out = mask_out = (uint8_t)(word >> 8);
    for (uint32_t x = 0; x < 256; x++)
        table[x ^ in] = aes_sbox[x] ^ out;
}

/* A pass on masks alone: replace share 1 by fresh bytes. */
NOINLINE static void switch_masks(uint8_t *share1, size_t count)
{
    const uint8_t *fresh = (const uint8_t *)random_take(&masks, count / 4);
    for (size_t i = 0; i < count; i++) {
        to_index[i] = share1[i] ^ mask_in;
        from_entry[i] = fresh[i] ^ mask_out;
        share1[i] = fresh[i];
    }
}

/* A pass for each byte, because all indices share one mask and must not meet. */
NOINLINE static void look_up(uint8_t *share0, size_t i)
{
    share0[i] = (uint8_t)(table[share0[i] ^ to_index[i]] ^ from_entry[i]);
}

NOINLINE static void aes_sub_bytes(uint8_t *share0, uint8_t *share1, size_t count)
{
    PASS(STACK_OF_LAYER, switch_masks(share1, count));
    for (size_t i = 0; i < count; i++)
        PASS(STACK_OF_GATE, look_up(share0, i));
}

NOINLINE static void copy(uint8_t *to, const uint8_t *from, size_t count)
{
    memcpy(to, from, count);
}

NOINLINE static void masked_next_round_key(uint8_t round_constant)
{
    EACH_SHARE(STACK_OF_LAYER, copy(substituted[share], round_key[share] + 12, 4));
    aes_sub_bytes(substituted[0], substituted[1], 4);
    PASS(STACK_OF_LAYER, aes_fold_round_key(round_key[0], substituted[0], round_constant));
    PASS(STACK_OF_LAYER, aes_fold_round_key(round_key[1], substituted[1], 0));
}

void aes128_masked_encrypt(uint8_t out[SHARES][AES_BYTES], const uint8_t key[SHARES][AES_BYTES],
                           const uint8_t in[static AES_BYTES], const uint32_t *randomness,
                           size_t random_bytes)
{
    uint8_t round_constant = 1;
    random_open(&masks, randomness, random_bytes);
    PASS(STACK_OF_LAYER, mask_table());
    EACH_SHARE(STACK_OF_LAYER, copy(round_key[share], key[share], AES_BYTES));
    EACH_SHARE(STACK_OF_LAYER, copy(state[share], key[share], AES_BYTES));
    PASS(STACK_OF_LAYER, aes_add_round_key(state[0], in));
    for (uint32_t round = 1; round <= AES_ROUNDS; round++) {
        aes_sub_bytes(state[0], state[1], AES_BYTES);
        EACH_SHARE(STACK_OF_LAYER, aes_shift_rows(state[share]));
        if (round < AES_ROUNDS)
            EACH_SHARE(STACK_OF_LAYER, aes_mix_columns(state[share]));
        masked_next_round_key(round_constant);
        EACH_SHARE(STACK_OF_LAYER, aes_add_round_key(state[share], round_key[share]));
        round_constant = aes_double(round_constant);
    }
    EACH_SHARE(STACK_OF_LAYER, copy(out[share], state[share], AES_BYTES));
}
