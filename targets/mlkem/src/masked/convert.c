#include "convert.h"

#include "field.h"

_Static_assert(SHARES <= 3, "there is one slot for a partial sum");
_Static_assert(GUARD_BITS + MLKEM_DU <= SLICE_MAX_BITS, "room for the widest compression");

static uint32_t values[SHARES][MLKEM_N];
static masked_numbers first, second, partial;

/* A pass: the top `width` bits of coefficient / Q + offset, as a fraction of a turn. */
static NOINLINE void share_to_fractions(uint32_t *out, const poly *share, uint32_t offset,
                                        unsigned width, const visit_order *order)
{
    for (size_t lane = 0; lane < MLKEM_N; lane++) {
        uint32_t fraction = field_fraction(share->coefficient[order_at(order, lane)]);
        out[lane] = (fraction + offset) >> (32 - width);
    }
}

NOINLINE void masked_compress(masked_numbers *out, const masked_poly *p, unsigned bits,
                              const visit_order *order)
{
    unsigned width = GUARD_BITS + bits;
    /* Half a step rounds to nearest; one more unit centres the error of the truncations. */
    uint32_t rounding = (1u << (31 - bits)) + (1u << (32 - width));
    masked_numbers *sum = &first;
    for (size_t share = 0; share < SHARES; share++) {
        masked_numbers *summand = share == 0 ? &first : &second;
        numbers_zero(summand, width);
        PASS(STACK_OF_POLY, share_to_fractions(values[share], &p->share[share],
                                               share == 0 ? rounding : 0, width, order));
        PASS(STACK_OF_POLY, planes_xor_values(&summand->share[share], values[share], width));
        if (share > 0) {
            masked_numbers *next = share == SHARES - 1 ? out : &partial;
            numbers_add(next, sum, &second, width);
            sum = next;
        }
    }
}

#if SHARES == 2

/* A pass: draw r in [0, Q) for each lane; the share is -r - offset and the addend r - Q. */
static NOINLINE void draw_share(poly *share, uint32_t *addend, int16_t offset)
{
    const uint32_t *words = random_take(&mask_randomness, MLKEM_N);
    for (size_t lane = 0; lane < MLKEM_N; lane++) {
        int32_t r = (int32_t)random_below(words[lane], MLKEM_Q);
        share->coefficient[lane] = (int16_t)(-r - offset);
        addend[lane] = (uint32_t)(r - MLKEM_Q);
    }
}

static NOINLINE void share_from_values(poly *share, const uint32_t *from)
{
    for (size_t lane = 0; lane < MLKEM_N; lane++)
        share->coefficient[lane] = (int16_t)from[lane];
}

/* Share 0 is (number + r) mod Q. It is uniform, so it can be unmasked once it is fully reduced. */
NOINLINE void masked_to_arithmetic(masked_poly *out, masked_numbers *numbers, int16_t offset)
{
    const size_t sign = SIGNED_BITS - 1;
    numbers_zero(&first, SIGNED_BITS);
    PASS(STACK_OF_POLY, draw_share(&out->share[1], values[1], offset));
    PASS(STACK_OF_POLY, planes_xor_values(&first.share[1], values[1], SIGNED_BITS));
    numbers_add(&second, &first, numbers, SIGNED_BITS);

    /* Add Q back where number + r - Q is negative. */
    numbers_zero(&first, sign);
    for (size_t bit = 0; bit < sign; bit++)
        if (MLKEM_Q >> bit & 1)
            gate_xor(numbers_bit(&first, bit), numbers_bit(&second, sign));
    numbers_add(numbers, &first, &second, sign);

    for (size_t bit = 0; bit < sign; bit++)
        gate_unmask(numbers_bit(numbers, bit));
    PASS(STACK_OF_POLY, planes_to_values(values[0], &numbers->share[0], sign));
    PASS(STACK_OF_POLY, share_from_values(&out->share[0], values[0]));
}

#endif
