#include "words.h"

random_stream mask_randomness;

/* Two words a turn halve the loop's cost; more would spill shares beyond STACK_OF_GATE. */
#define EACH_WORD(statement, advance)                                                              \
    _Pragma("GCC unroll 1") do {                                                                   \
        { const size_t i = 0; statement; }                                                         \
        { const size_t i = 1; statement; }                                                         \
        advance;                                                                                   \
    } while (words -= 2)

NOINLINE void words_clear(uint32_t *t, size_t words)
{
    EACH_WORD(t[i] = 0, t += 2);
}

NOINLINE void words_not(uint32_t *t, size_t words)
{
    EACH_WORD(t[i] = ~t[i], t += 2);
}

NOINLINE void words_copy(uint32_t *t, const uint32_t *x, size_t words)
{
    EACH_WORD(t[i] = x[i], (t += 2, x += 2));
}

NOINLINE void words_xor(uint32_t *t, const uint32_t *x, size_t words)
{
    EACH_WORD(t[i] ^= x[i], (t += 2, x += 2));
}

NOINLINE void words_xor_and(uint32_t *t, const uint32_t *x, const uint32_t *y, size_t words)
{
    EACH_WORD(t[i] ^= x[i] & y[i], (t += 2, x += 2, y += 2));
}

NOINLINE void words_xor_andnot(uint32_t *t, const uint32_t *x, const uint32_t *y, size_t words)
{
    EACH_WORD(t[i] ^= ~x[i] & y[i], (t += 2, x += 2, y += 2));
}

NOINLINE void words_sum_and(uint32_t *t, const uint32_t *sum, const uint32_t *x, const uint32_t *y,
                            size_t words)
{
    EACH_WORD(t[i] = sum[i] ^ (x[i] & y[i]), (t += 2, sum += 2, x += 2, y += 2));
}
