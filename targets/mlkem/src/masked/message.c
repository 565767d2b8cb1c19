#include "message.h"

#include <string.h>

#include "convert.h"
#include "field.h"

static visit_order order;
static masked_numbers bits;

/* A bit that is handled alone can be read from each share in one trace, and a word of 32 cannot.
 * Only undoing a shuffle needs single bits. */
#if defined(MLKEM_SHUFFLE) || !MLKEM_WORD_COPY

static NOINLINE void message_from_lanes(uint8_t *message, const uint32_t *plane)
{
    memset(message, 0, MLKEM_SEED_BYTES);
    for (size_t lane = 0; lane < MLKEM_N; lane++) {
        size_t i = order_at(&order, lane);
        uint32_t bit = value_barrier(plane[lane / 32] >> (lane % 32) & 1);
        message[i / 8] |= (uint8_t)(bit << (i % 8));
    }
}

static NOINLINE void message_xor_into_lanes(uint32_t *plane, const uint8_t *message)
{
    for (size_t lane = 0; lane < MLKEM_N; lane++) {
        size_t i = order_at(&order, lane);
        uint32_t bit = value_barrier((uint32_t)message[i / 8] >> (i % 8) & 1);
        plane[lane / 32] ^= bit << (lane % 32);
    }
}

#else

static NOINLINE void message_from_lanes(uint8_t *message, const uint32_t *plane)
{
    words_copy((uint32_t *)message, plane, SLICE_WORDS);
}

static NOINLINE void message_xor_into_lanes(uint32_t *plane, const uint8_t *message)
{
    words_xor(plane, (const uint32_t *)message, SLICE_WORDS);
}

#endif

NOINLINE void poly_tomsg(masked_seed *message, const masked_poly *p)
{
    order_draw(&order, MLKEM_N);
    masked_compress(&bits, p, 1, &order);
    EACH_SHARE(STACK_OF_ROUND,
               message_from_lanes(message->share[share], bits.share[share].plane[GUARD_BITS]));
}

static NOINLINE void scale_from_lanes(poly *out, const poly *lanes)
{
    for (size_t lane = 0; lane < MLKEM_N; lane++)
        out->coefficient[order_at(&order, lane)] =
            (int16_t)field_multiply(lanes->coefficient[lane], FIELD_FACTOR((MLKEM_Q + 1) / 2));
}

NOINLINE void poly_frommsg(masked_poly *out, const masked_seed *message)
{
    static masked_poly lanes;
    order_draw(&order, MLKEM_N);
    numbers_zero(&bits, SIGNED_BITS);
    EACH_SHARE(STACK_OF_ROUND,
               message_xor_into_lanes(bits.share[share].plane[0], message->share[share]));
    masked_to_arithmetic(&lanes, &bits, 0);
    EACH_SHARE(STACK_OF_POLY, scale_from_lanes(&out->share[share], &lanes.share[share]));
}
