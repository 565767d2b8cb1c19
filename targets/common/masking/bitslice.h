/* 256 Boolean-masked numbers at once, held as one plane for each bit position.
 *
 * Timing: depends on the widths alone.
 */
#ifndef LEAKLAB_BITSLICE_H
#define LEAKLAB_BITSLICE_H

#include "gates.h"

#define SLICE_LANES 256
#define SLICE_WORDS (SLICE_LANES / 32)
#define SLICE_MAX_BITS 24

/* One share. Bit i % 32 of plane[b][i / 32] is bit b of number i. */
typedef struct {
    uint32_t plane[SLICE_MAX_BITS][SLICE_WORDS];
} bit_planes;

typedef struct {
    bit_planes share[SHARES];
} masked_numbers;

/* One bit of each of the 256 numbers. */
typedef struct {
    uint32_t share[SHARES][SLICE_WORDS];
} masked_plane;

ALWAYS_INLINE masked_words numbers_bit(masked_numbers *numbers, size_t bit)
{
    masked_words view = {.words = SLICE_WORDS};
    for (size_t share = 0; share < SHARES; share++)
        view.share[share] = numbers->share[share].plane[bit];
    return view;
}

ALWAYS_INLINE masked_words plane_words(masked_plane *plane)
{
    masked_words view = {.words = SLICE_WORDS};
    for (size_t share = 0; share < SHARES; share++)
        view.share[share] = plane->share[share];
    return view;
}

/* A pass: XOR the low `bits` bits of the values into the planes, and destroy the values. */
void planes_xor_values(bit_planes *planes, uint32_t values[static SLICE_LANES], size_t bits);

/* A pass: read the low `bits` planes back as values. */
void planes_to_values(uint32_t values[static SLICE_LANES], const bit_planes *planes, size_t bits);

/* Set the low `bits` planes to zero under fresh masks. Takes 8 random words a plane. */
void numbers_zero(masked_numbers *numbers, size_t bits);

/* sum = a + b mod 2^bits, by ripple carry. Destroys a and b; the three MUST be distinct.
 *
 * Random: takes 8 words. The masks of a and b MUST be uniform and independent; sum's then are.
 */
void numbers_add(masked_numbers *sum, masked_numbers *a, masked_numbers *b, size_t bits);

#endif
