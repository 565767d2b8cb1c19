/* The masked entry points: those of ../kem.h, followed by the random bytes they consume.
 *
 * A device would store its key shared. Here the key is shared before the window opens and the
 * result recombined after it closes, so that every variant has the standard interface.
 */
#include "checks.h"
#include "decode.h"
#include "field.h"
#include "hash.h"
#include "indcpa.h"
#include "shuffle.h"

/* Whatever overwrote an unshared byte would leak it, so even a bare build clears those. */
#define FORGET_WHOLE_KEY() (MASKING_BARE ? scrub(STACK_OF_POLY) : (void)0)

static masked_poly s[MLKEM_K];
static masked_seed message;

static NOINLINE void share_secret_vector(const uint8_t *packed)
{
    for (size_t i = 0; i < MLKEM_K; i++) {
        int16_t *first = s[i].share[0].coefficient;
        poly_frombytes(&s[i].share[0], packed + i * MLKEM_POLY_BYTES);
        for (size_t share = 1; share < SHARES; share++) {
            const uint32_t *words = random_take(&mask_randomness, MLKEM_N);
            int16_t *other = s[i].share[share].coefficient;
            for (size_t j = 0; j < MLKEM_N; j++) {
                other[j] = (int16_t)random_below(words[j], MLKEM_Q);
                first[j] = (int16_t)field_canonical(first[j] - other[j]);
            }
        }
    }
}

static NOINLINE void recombine_seed(uint8_t *out, const masked_seed *seed)
{
    for (size_t i = 0; i < MLKEM_SEED_BYTES; i++) {
        uint8_t byte = 0;
        for (size_t share = 0; share < SHARES; share++)
            byte ^= seed->share[share][i];
        out[i] = byte;
    }
}

/* Only decryption takes more shares. */
#if SHARES == 2

static masked_seed z, key;

static NOINLINE void share_seed(masked_seed *out, const uint8_t *seed)
{
    const uint8_t *mask = (const uint8_t *)random_take(&mask_randomness, MLKEM_SEED_BYTES / 4);
    for (size_t i = 0; i < MLKEM_SEED_BYTES; i++) {
        out->share[0][i] = seed[i] ^ mask[i];
        out->share[1][i] = mask[i];
    }
}

/* A pass: replace one share of the rejection key by that of the accepted key if accept is 1. */
static NOINLINE void select_key(uint8_t *rejected, const uint8_t *accepted, uint32_t accept)
{
    uint32_t mask = value_barrier(-accept);
    for (size_t i = 0; i < MLKEM_SEED_BYTES; i++)
        rejected[i] ^= (uint8_t)((rejected[i] ^ accepted[i]) & mask);
}

static NOINLINE void decapsulate_shares(const uint8_t *ek, const uint8_t *ek_hash, const uint8_t *c)
{
    static _Alignas(4) uint8_t key_and_coins[SHARES][2 * MLKEM_SEED_BYTES];
    masked_bytes both = {{key_and_coins[0], key_and_coins[1]}, 2 * MLKEM_SEED_BYTES};
    masked_bytes coins = {{both.share[0] + MLKEM_SEED_BYTES, both.share[1] + MLKEM_SEED_BYTES},
                          MLKEM_SEED_BYTES};

    indcpa_dec(&message, s, c);
    masked_keccak_hash(both, SHA3_512, seed_bytes(&message), ek_hash, MLKEM_SEED_BYTES);
    uint32_t accept = indcpa_enc(c, ek, &message, coins);
    if (MLKEM_ROUND3) {
        uint8_t c_hash[MLKEM_SEED_BYTES];
        hash_h(c_hash, c, MLKEM_C_BYTES);
        EACH_SHARE(STACK_OF_ROUND, select_key(z.share[share], both.share[share], accept));
        masked_keccak_hash(seed_bytes(&key), SHAKE256, seed_bytes(&z), c_hash, sizeof c_hash);
    } else {
        masked_keccak_hash(seed_bytes(&key), SHAKE256, seed_bytes(&z), c, MLKEM_C_BYTES);
        EACH_SHARE(STACK_OF_ROUND, select_key(key.share[share], both.share[share], accept));
    }
}

mlkem_status masked_decaps(uint8_t *k, const uint8_t *dk, const uint8_t *c, const uint32_t *masks,
                           size_t mask_bytes, const uint32_t *order, size_t order_bytes)
{
    if (!dk_is_valid(dk))
        return MLKEM_BAD_KEY;
    random_open(&mask_randomness, masks, mask_bytes);
    random_open(&shuffle_randomness, order, order_bytes);
    PASS(STACK_OF_POLY, share_secret_vector(dk));
    PASS(STACK_OF_POLY, share_seed(&z, dk + MLKEM_DK_Z));
    FORGET_WHOLE_KEY();

    WINDOW_LABEL(decaps_start);
    decapsulate_shares(dk + MLKEM_DK_EK, dk + MLKEM_DK_HASH, c);
    WINDOW_LABEL(decaps_end);

    recombine_seed(k, &key);
    return MLKEM_OK;
}

#endif

mlkem_status masked_decrypt(uint8_t *m, const uint8_t *dk, const uint8_t *c, const uint32_t *masks,
                            size_t mask_bytes, const uint32_t *order, size_t order_bytes)
{
    random_open(&mask_randomness, masks, mask_bytes);
    random_open(&shuffle_randomness, order, order_bytes);
    PASS(STACK_OF_POLY, share_secret_vector(dk));
    FORGET_WHOLE_KEY();

    WINDOW_LABEL(decrypt_start);
    indcpa_dec(&message, s, c);
    WINDOW_LABEL(decrypt_end);

    recombine_seed(m, &message);
    return MLKEM_OK;
}

#if SHARES > 2

/* Decryption as a device would do it, with a key that is stored in shares. */
void masked_decrypt_shares(masked_seed *m, const poly stored[SHARES][MLKEM_K], const uint8_t *c,
                           const uint32_t *masks, size_t mask_bytes)
{
    random_open(&mask_randomness, masks, mask_bytes);
    for (size_t i = 0; i < MLKEM_K; i++)
        EACH_SHARE(STACK_OF_GATE, words_copy((uint32_t *)&s[i].share[share],
                                             (const uint32_t *)&stored[share][i], sizeof(poly) / 4));
    indcpa_dec(m, s, c);
}

#endif
