#include "indcpa.h"

#include "compare.h"
#include "decode.h"
#include "message.h"
#include "noise.h"
#include "ntt.h"
#include "sample.h"

static masked_poly sum, term;
static poly public_term;

static void clear_sum(void)
{
    for (size_t share = 0; share < SHARES; share++)
        poly_clear(&sum.share[share]);
}

NOINLINE void indcpa_dec(masked_seed *m, const masked_poly s[static MLKEM_K],
                         const uint8_t c[static MLKEM_C_BYTES])
{
    clear_sum();
    for (size_t i = 0; i < MLKEM_K; i++) {
        ciphertext_decompress(&public_term, c + i * MLKEM_U_BYTES, MLKEM_DU);
        PASS(STACK_OF_POLY, ciphertext_ntt(&public_term));
        EACH_SHARE(STACK_OF_POLY,
                   poly_multiply_add(&sum.share[share], &s[i].share[share], &public_term));
    }
    EACH_SHARE(STACK_OF_POLY, poly_invntt(&sum.share[share]));

    /* v is public, so (v, 0, ...) shares it. */
    PASS(STACK_OF_POLY, ciphertext_decompress(&term.share[0], c + MLKEM_C_V, MLKEM_DV));
    for (size_t share = 1; share < SHARES; share++)
        poly_clear(&term.share[share]);
    EACH_SHARE(STACK_OF_POLY, poly_sub(&sum.share[share], &term.share[share], &sum.share[share]));
    poly_tomsg(m, &sum);
}

static void add_product(const masked_poly *y)
{
    EACH_SHARE(STACK_OF_POLY, poly_multiply_add(&sum.share[share], &public_term, &y->share[share]));
}

static void add_term(void)
{
    EACH_SHARE(STACK_OF_POLY, poly_add(&sum.share[share], &sum.share[share], &term.share[share]));
}

/* Leave the NTT domain and add the error with this nonce. */
static void finish_with_error(masked_bytes coins, size_t nonce)
{
    EACH_SHARE(STACK_OF_POLY, poly_invntt(&sum.share[share]));
    masked_sample_noise(&term, coins, nonce, MLKEM_ETA2);
    add_term();
}

NOINLINE uint32_t indcpa_enc(const uint8_t c[static MLKEM_C_BYTES],
                             const uint8_t ek[static MLKEM_EK_BYTES], const masked_seed *m,
                             masked_bytes coins)
{
    static masked_poly y[MLKEM_K];
    for (size_t i = 0; i < MLKEM_K; i++) {
        masked_sample_noise(&y[i], coins, i, MLKEM_ETA1);
        EACH_SHARE(STACK_OF_POLY, poly_ntt(&y[i].share[share]));
    }

    compare_begin();
    for (size_t i = 0; i < MLKEM_K; i++) {
        clear_sum();
        for (size_t j = 0; j < MLKEM_K; j++) {
            sample_matrix_entry(&public_term, ek + MLKEM_VECTOR_BYTES, j, i);
            add_product(&y[j]);
        }
        finish_with_error(coins, MLKEM_K + i);
        compare_u(&sum, c + i * MLKEM_U_BYTES);
    }

    clear_sum();
    for (size_t j = 0; j < MLKEM_K; j++) {
        poly_frombytes(&public_term, ek + j * MLKEM_POLY_BYTES);
        add_product(&y[j]);
    }
    finish_with_error(coins, 2 * MLKEM_K);
    poly_frommsg(&term, m);
    add_term();
    compare_v(&sum, c + MLKEM_C_V);
    return compare_finish();
}
