/* t = (x ^ message) & y, on two words in two shares. */
#include "masking/gates.h"
#include "masking/words.c"
#include "masking/scrub.c"
#include "subject.h"

void subject(uint32_t *key, const uint32_t *message, uint32_t *coins, uint32_t *out)
{
    masked_words x = {{key, key + 4}, 2}, y = {{key + 2, key + 6}, 2}, t = {{out, out + 2}, 2};
    random_open(&mask_randomness, coins, 32);
    PASS(STACK_OF_GATE, words_xor(x.share[0], message, 2));
    gate_zero(t);
    gate_xor_and(t, x, y);
}
