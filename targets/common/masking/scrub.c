#include "scrub.h"

#ifdef MASKING_PORTABLE

/* Passing four zeros is the only way that C has to clear r0 to r3. */
static void take_arguments(uint32_t r0, uint32_t r1, uint32_t r2, uint32_t r3)
{
    (void)r0, (void)r1, (void)r2, (void)r3;
}

static void (*const volatile clear_arguments)(uint32_t, uint32_t, uint32_t,
                                              uint32_t) = take_arguments;

NOINLINE void scrub(size_t stack_bytes)
{
    volatile uint32_t frame[stack_bytes / sizeof(uint32_t)];
    for (volatile uint32_t *word = frame; word != frame + stack_bytes / sizeof *word; word += 4) {
        word[0] = 0;
        word[1] = 0;
        word[2] = 0;
        word[3] = 0;
    }
    clear_arguments(0, 0, 0, 0);
}

#endif
