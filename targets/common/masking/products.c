#include "products.h"

NOINLINE void shares_multiply_add(masked_words t, masked_words x, masked_words y,
                                  multiply_add *pass)
{
    static uint32_t cross[SHARES][SHARES][PRODUCT_MAX_WORDS];
    EACH_SHARE(STACK_OF_PRODUCT,
               pass(t.share[share], t.share[share], x.share[share], y.share[share], t.words));
    for (size_t i = 0; i < SHARES; i++)
        for (size_t j = i + 1; j < SHARES; j++) {
            const uint32_t *mask = random_take(&mask_randomness, t.words);
            PASS(STACK_OF_PRODUCT, pass(cross[i][j], mask, x.share[i], y.share[j], t.words));
            PASS(STACK_OF_GATE, words_xor(t.share[i], cross[i][j], t.words));
            PASS(STACK_OF_PRODUCT, pass(cross[j][i], mask, x.share[j], y.share[i], t.words));
            PASS(STACK_OF_GATE, words_xor(t.share[j], cross[j][i], t.words));
        }
}

NOINLINE void shares_refresh(masked_words t)
{
    for (size_t i = 0; i < SHARES; i++)
        for (size_t j = i + 1; j < SHARES; j++) {
            const uint32_t *mask = random_take(&mask_randomness, t.words);
            PASS(STACK_OF_GATE, words_xor(t.share[i], mask, t.words));
            PASS(STACK_OF_GATE, words_xor(t.share[j], mask, t.words));
        }
}
