/* Conversions between shares mod Q and Boolean shares, for a whole polynomial at once.
 *
 * Timing:  independent of shares and order.
 * Leakage: first order, emulated only.
 */
#ifndef MLKEM_MASKED_CONVERT_H
#define MLKEM_MASKED_CONVERT_H

#include "order.h"
#include "shares.h"

/* Planes below the compressed value. Compression's argument is never nearer than 1 / 2Q to a
 * rounding boundary and truncating two shares errs by one unit, so 2^13 > 2Q makes it exact.
 * Three shares err by two units, and take one plane more. */
#define GUARD_BITS (11 + SHARES)

/* Planes of a number in [-Q, Q), in two's complement. */
#define SIGNED_BITS 13

/* Compress_bits of each coefficient, without ever reducing their sum mod Q.
 *
 * Lane i of `out` gets coefficient order_at(order, i), in the `bits` planes from GUARD_BITS up.
 * Bounds: bits <= 11; the shares MAY be any representatives.
 */
void masked_compress(masked_numbers *out, const masked_poly *p, unsigned bits,
                     const visit_order *order);

/* Shares mod Q of (number - offset) for each lane. Destroys `numbers`.
 *
 * Bounds: `numbers` has SIGNED_BITS planes and values in [0, Q); |shares| < Q + offset.
 * Random: the masks of `numbers` MUST be uniform. Each output share is, to within 2^-20.
 */
void masked_to_arithmetic(masked_poly *out, masked_numbers *numbers, int16_t offset);

#endif
