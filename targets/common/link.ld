/* The lab's default memory map. The build defines FLASH_ORIGIN ahead of this script.
 *
 * There is no start-up code: the lab loads .data at its RAM address, zeroes .bss and runs the
 * constructors.
 */
MEMORY
{
  FLASH (rx) : ORIGIN = FLASH_ORIGIN, LENGTH = 14M
  /* Unmapped at run time, and within the reach of a call. */
  MISSING (rx) : ORIGIN = FLASH_ORIGIN + 14M, LENGTH = 2M
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 16M
}

ENTRY(FLASH_ORIGIN)

SECTIONS
{
  .text : { *(.text .text.*) } > FLASH
  .rodata : ALIGN(4) { *(.rodata .rodata.*) } > FLASH
  .init_array : { KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*))) KEEP(*(.init_array)) } > FLASH
  .data : ALIGN(4) { *(.data .data.*) } > RAM
  .bss (NOLOAD) : ALIGN(4) { *(.bss .bss.* COMMON) } > RAM
  .leaklab.missing (NOLOAD) : { *(.leaklab.missing) } > MISSING
  /DISCARD/ : { *(.ARM.exidx* .ARM.extab*) }
}
