/* scrub for every core; see scrub.h. */
#ifndef MASKING_PORTABLE

    .syntax unified
    .thumb
    .text

    .global scrub
    .type scrub, %function
scrub:
    movs r1, #0
    movs r2, #0
    movs r3, #0
    mov r12, sp
    /* The count in r0 is public, so it clears a slot as well as a zero does. */
1:  push {r0-r3}
    push {r0-r3}
    subs r0, #32
    bne 1b
    /* These reach what a push does not: the read buffer, the third port and the second latch. */
    ldr r1, [sp, #4]
    str r1, [sp, #4]
    eors r2, r3
    mov sp, r12
    bx lr
    .size scrub, . - scrub

#endif
