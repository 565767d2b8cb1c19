/* Keeping the shares of a secret apart in the processor.
 *
 * Masked code is a series of passes. A pass is a real function that sees at most one share of
 * each secret, so nothing that the compiler does inside it can combine two. Its caller handles
 * only addresses and counters, and scrubs after it. Shares live in static storage, where a slot
 * always holds the same share and is never overwritten by another.
 */
#ifndef LEAKLAB_SCRUB_H
#define LEAKLAB_SCRUB_H

#include <stddef.h>

#include "attributes.h"

#ifndef SHARES
#define SHARES 2
#endif

/* The stack that a pass may have written, in bytes. */
#define STACK_OF_GATE 32
#define STACK_OF_PRODUCT 64
#define STACK_OF_ROUND 192
#define STACK_OF_POLY 640

/* Zero the scratch registers, the buses, the latches and `stack_bytes` below the caller's frame.
 *
 * Callee-saved registers need nothing: each pass restores its caller's public values.
 * Bounds:  stack_bytes is a positive multiple of 32.
 * Leakage: complete in scrub_thumb.S; scrub.c does what C can, and cannot reach r12.
 */
void scrub(size_t stack_bytes);

/* A build that leaves the clearing to `leaklab harden`. */
#ifndef MASKING_BARE
#define MASKING_BARE 0
#endif

/* Run one pass, then scrub. The barrier stops a tail call, which would wipe the wrong frame. */
#define PASS(stack_bytes, call)                                                                    \
    do {                                                                                           \
        call;                                                                                      \
        if (!MASKING_BARE)                                                                         \
            scrub(stack_bytes);                                                                    \
        __asm__ volatile("" ::: "memory");                                                         \
    } while (0)

/* Run `call` as one pass for each value of the variable `share`. */
#define EACH_SHARE(stack_bytes, call)                                                              \
    for (size_t share = 0; share < SHARES; share++)                                                \
    PASS(stack_bytes, call)

#endif
