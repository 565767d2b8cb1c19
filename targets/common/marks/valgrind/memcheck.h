/* Valgrind's marks for constant-time testing, as leaklab's timing check reads them.
 *
 * VALGRIND_MAKE_MEM_DEFINED(address, size) makes those bytes public from here on, and
 * VALGRIND_MAKE_MEM_UNDEFINED makes them secret. A mark is three moves of a register to itself, so
 * the firmware still runs on any Cortex-M. `leaklab include` prints the folder to give to -I.
 */
#ifndef LEAKLAB_VALGRIND_MEMCHECK_H
#define LEAKLAB_VALGRIND_MEMCHECK_H

/* 0x4600 is `mov r0, r0` and 0x4609 is `mov r1, r1`, which some assemblers would write otherwise. */
#define LEAKLAB_MARK(address, size, last)                                                          \
    __extension__({                                                                                \
        const volatile void *leaklab_start = (const volatile void *)(address);                     \
        __SIZE_TYPE__ leaklab_size = (size);                                                       \
        register const volatile void *leaklab_r0 __asm__("r0") = leaklab_start;                    \
        register __SIZE_TYPE__ leaklab_r1 __asm__("r1") = leaklab_size;                            \
        __asm__ volatile(".inst.n 0x4600\n\t.inst.n 0x4609\n\t.inst.n " last                       \
                         :                                                                         \
                         : "r"(leaklab_r0), "r"(leaklab_r1)                                        \
                         : "memory");                                                              \
        0;                                                                                         \
    })

#define VALGRIND_MAKE_MEM_DEFINED(address, size) LEAKLAB_MARK(address, size, "0x4600")
#define VALGRIND_MAKE_MEM_UNDEFINED(address, size) LEAKLAB_MARK(address, size, "0x4609")

#endif
