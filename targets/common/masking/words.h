/* Vectors of words in XOR shares, and the passes that handle one share of each.
 *
 * Bounds:  the operands of a pass have the same, even, number of words.
 * Timing:  depends on the number of words alone.
 */
#ifndef LEAKLAB_WORDS_H
#define LEAKLAB_WORDS_H

#include "randomness.h"
#include "scrub.h"

/* The entry point MUST open this. All zeros turn the masks off and leave the results right. */
extern random_stream mask_randomness;

/* A view of the XOR of the shares. */
typedef struct {
    uint32_t *share[SHARES];
    size_t words;
} masked_words;

/* The passes: t = 0, t = ~t, t = x, t ^= x, t ^= x & y and t ^= ~x & y. */
void words_clear(uint32_t *t, size_t words);
void words_not(uint32_t *t, size_t words);
void words_copy(uint32_t *t, const uint32_t *x, size_t words);
void words_xor(uint32_t *t, const uint32_t *x, size_t words);
void words_xor_and(uint32_t *t, const uint32_t *x, const uint32_t *y, size_t words);
void words_xor_andnot(uint32_t *t, const uint32_t *x, const uint32_t *y, size_t words);

/* A pass: t = sum ^ x & y. */
void words_sum_and(uint32_t *t, const uint32_t *sum, const uint32_t *x, const uint32_t *y,
                   size_t words);

#endif
