/* First-order Boolean gates on vectors of words: the only place where shares of both kinds meet.
 *
 * The one non-linear gate is the Toffoli gate, t ^= x & y. Each of its four partial products is a
 * pass of its own (scrub.h). It permutes the shares, so masks that were uniform and independent
 * stay so without fresh randomness.
 *
 * Bounds:  the operands of a gate have the same, even, number of words and do not overlap.
 * Random:  their masks MUST be uniform and independent of one another.
 * Timing:  depends on the number of words alone.
 * Leakage: first order, emulated only.
 */
#ifndef LEAKLAB_GATES_H
#define LEAKLAB_GATES_H

#include "products.h"

#if SHARES > 2

/* A Toffoli gate would not hide one share from two probes, so these take fresh randomness. */
ALWAYS_INLINE void gate_zero(masked_words t)
{
    size_t words = t.words;
    EACH_SHARE(STACK_OF_GATE, words_clear(t.share[share], words));
    for (size_t share = 1; share < SHARES; share++) {
        const uint32_t *mask = random_take(&mask_randomness, words);
        PASS(STACK_OF_GATE, words_xor(t.share[0], mask, words));
        PASS(STACK_OF_GATE, words_xor(t.share[share], mask, words));
    }
}

ALWAYS_INLINE void gate_xor_and(masked_words t, masked_words x, masked_words y)
{
    shares_multiply_add(t, x, y, words_sum_and);
}

#else

/* t = 0 under a fresh mask. Takes t.words random words. */
ALWAYS_INLINE void gate_zero(masked_words t)
{
    const uint32_t *mask = random_take(&mask_randomness, t.words);
    words_copy(t.share[0], mask, t.words);
    PASS(STACK_OF_GATE, words_copy(t.share[1], mask, t.words));
}

/* t = ~t */
ALWAYS_INLINE void gate_not(masked_words t)
{
    PASS(STACK_OF_GATE, words_not(t.share[0], t.words));
}

/* t ^= x */
ALWAYS_INLINE void gate_xor(masked_words t, masked_words x)
{
    PASS(STACK_OF_GATE, words_xor(t.share[0], x.share[0], t.words));
    PASS(STACK_OF_GATE, words_xor(t.share[1], x.share[1], t.words));
}

/* t ^= x & y */
ALWAYS_INLINE void gate_xor_and(masked_words t, masked_words x, masked_words y)
{
    PASS(STACK_OF_GATE, words_xor_and(t.share[0], x.share[0], y.share[0], t.words));
    PASS(STACK_OF_GATE, words_xor_and(t.share[0], x.share[0], y.share[1], t.words));
    PASS(STACK_OF_GATE, words_xor_and(t.share[1], x.share[1], y.share[0], t.words));
    PASS(STACK_OF_GATE, words_xor_and(t.share[1], x.share[1], y.share[1], t.words));
}

/* t ^= ~x & y */
ALWAYS_INLINE void gate_xor_andnot(masked_words t, masked_words x, masked_words y)
{
    PASS(STACK_OF_GATE, words_xor_andnot(t.share[0], x.share[0], y.share[0], t.words));
    PASS(STACK_OF_GATE, words_xor_andnot(t.share[0], x.share[0], y.share[1], t.words));
    PASS(STACK_OF_GATE, words_xor_and(t.share[1], x.share[1], y.share[0], t.words));
    PASS(STACK_OF_GATE, words_xor_and(t.share[1], x.share[1], y.share[1], t.words));
}

/* Leave the plain value in t.share[0]. It MUST be independent of every secret. */
ALWAYS_INLINE void gate_unmask(masked_words t)
{
    PASS(STACK_OF_GATE, words_xor(t.share[0], t.share[1], t.words));
}

#endif

#endif
