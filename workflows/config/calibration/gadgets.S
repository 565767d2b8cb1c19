/* Code whose samples have awkward distributions, and one leak of a known size. */
    .syntax unified
    .thumb
    .text

.macro function name
    .global \name
    .type \name, %function
\name:
.endm

/* (bits, count): a bit that is set in half of the traces, and one that is set in a sixteenth. */
function two_valued
1:  ldrb r2, [r0], #1
even_bit:
    and r3, r2, #1
    ands r2, r2, r2, lsr #4
    ands r2, r2, r2, lsr #2
rare_bit:
    and r3, r2, #2
    subs r1, #1
    bne 1b
    bx lr
    .size two_valued, . - two_valued

/* (key, coins, count): so many loops, each of which takes another turn three times in four. */
function rejection
1:  ldrb r3, [r0]
rejected_bit:
    and r3, r3, #1
    ldrb r3, [r1], #1
    cmp r3, #192
    blo 1b
    subs r2, #1
    bne 1b
    bx lr
    .size rejection, . - rejection

/* (bit): one load of the secret bit among a thousand idle samples. */
function planted
    ldrb r1, [r0]
    .rept 998
    nop
    .endr
    bx lr
    .size planted, . - planted

/* (key, coins): words far from uniform, each made of one share. */
function skewed
    .irp share, 0, 16
    .irp word, 0, 4, 8, 12
    ldr r2, [r0, #\share + \word]
    and r3, r2, r2, ror #1
    and r3, r3, r3, ror #2
    and r3, r3, r3, ror #4
    sbfx r3, r2, #0, #1
    clz r3, r2
    mul r3, r2, r2
    ldr r2, [r1, #\word]
    mov r3, r2
    orr r3, r2, r2
    .endr
    .endr
    bx lr
    .size skewed, . - skewed

/* (key, coins): the product of two shared words by Ishai, Sahai and Wagner. Each share of the key
 * holds a share of both. Under the model `value` it is secure at one order less than the shares. */
.macro product name, shares
function \name
    push {r4, r5, lr}
    sub sp, #16
    .irp i, 0, 1, 2, 3
    .if \i < \shares
    ldr r2, [r0, #8 * \i]
    ldr r3, [r0, #8 * \i + 4]
    and r4, r2, r3
    str r4, [sp, #4 * \i]
    .endif
    .endr
    .irp i, 0, 1, 2
    .irp j, 1, 2, 3
    .if \i < \j && \j < \shares
    ldr r4, [r1], #4
    ldr r5, [sp, #4 * \i]
    eors r5, r4
    str r5, [sp, #4 * \i]
    ldr r2, [r0, #8 * \i]
    ldr r3, [r0, #8 * \j + 4]
    ands r2, r3
    eors r4, r2
    ldr r2, [r0, #8 * \j]
    ldr r3, [r0, #8 * \i + 4]
    ands r2, r3
    eors r4, r2
    ldr r5, [sp, #4 * \j]
    eors r5, r4
    str r5, [sp, #4 * \j]
    .endif
    .endr
    .endr
    add sp, #16
    pop {r4, r5, pc}
    .size \name, . - \name
.endm

product three_shares, 3
product four_shares, 4

/* (key, coins): one share gets more work in one call of 64, by a branch and by a condition. */
function rare
    ldr r2, [r0]
    ldrb r3, [r1]
    cmp r3, #4
    bhs 1f
    and r2, r2, r2, ror #1
    clz r2, r2
1:  cmp r3, #252
    it hs
    mulhs r2, r2, r2
    ldr r3, [r0, #4]
    bx lr
    .size rare, . - rare
