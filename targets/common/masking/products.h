/* Multiplying and refreshing any number of XOR shares, with fresh randomness.
 *
 * The multiplication is the domain-oriented one of Gross, Mangard and Korak, "Domain-Oriented
 * Masking". Each partial product is a pass of its own (scrub.h), and has its own slot.
 *
 * Bounds:  an even number of words, at most PRODUCT_MAX_WORDS.
 * Random:  each takes that many words for every pair of shares.
 * Leakage: order SHARES - 1, emulated only.
 */
#ifndef LEAKLAB_PRODUCTS_H
#define LEAKLAB_PRODUCTS_H

#include "words.h"

#define PRODUCT_MAX_WORDS 8

/* A pass: t = sum ^ x * y in some ring. `t` MAY be `sum`. */
typedef void multiply_add(uint32_t *t, const uint32_t *sum, const uint32_t *x, const uint32_t *y,
                          size_t words);

/* t ^= x * y. The masks of x and y MUST be independent. */
void shares_multiply_add(masked_words t, masked_words x, masked_words y, multiply_add *pass);

/* Give t masks that are independent of those it had. */
void shares_refresh(masked_words t);

#endif
