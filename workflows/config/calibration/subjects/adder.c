/* The bitsliced adder, on 32 numbers of two bits in two shares. */
#include "masking/bitslice.c"
#include "masking/words.c"
#include "masking/scrub.c"
#include "subject.h"

static masked_numbers first, second, total;

static NOINLINE void spread(size_t share, const uint32_t *words)
{
    for (size_t bit = 0; bit < 2; bit++) {
        first.share[share].plane[bit][0] = words[bit];
        second.share[share].plane[bit][0] = words[2 + bit];
    }
}

void subject(uint32_t *key, const uint32_t *message, uint32_t *coins, uint32_t *out)
{
    (void)message, (void)out;
    random_open(&mask_randomness, coins, 32);
    EACH_SHARE(STACK_OF_GATE, spread(share, key + 4 * share));
    numbers_add(&total, &first, &second, 2);
}
