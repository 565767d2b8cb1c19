/* The shared types of the masked build. masking/scrub.h says how code must handle them. */
#ifndef MLKEM_MASKED_SHARES_H
#define MLKEM_MASKED_SHARES_H

#include "keccak/masked.h"
#include "masking/bitslice.h"
#include "poly.h"

_Static_assert(SLICE_LANES == MLKEM_N, "one lane for each coefficient");

/* The sum of the shares, mod Q. */
typedef struct {
    poly share[SHARES];
} masked_poly;

/* The XOR of the shares. */
typedef struct {
    _Alignas(4) uint8_t share[SHARES][MLKEM_SEED_BYTES];
} masked_seed;

ALWAYS_INLINE masked_bytes seed_bytes(masked_seed *seed)
{
    return (masked_bytes){{seed->share[0], seed->share[1]}, MLKEM_SEED_BYTES};
}

#endif
