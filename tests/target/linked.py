"""Small programs, linked as other toolchains would link them."""

import struct
import subprocess
import textwrap

from leaklab._target.compiler import find_toolchain

KEY = '[buffers]\nkey = { size = 4, role = "secret" }\nout = { size = 4, role = "output" }\n'
#: A vector table, and start-up code that copies .data, clears .bss and calls main.
START = """
    extern uint32_t _sidata[], _sdata[], _edata[], _ebss[];
    int main(void);
    void Reset_Handler(void) {
        for (volatile uint32_t *to = _sdata, *from = _sidata; to < _ebss; to++, from++)
            *to = to < _edata ? *from : 0;
        main();
        for (;;);
    }
    __attribute__((section(".isr_vector"), used))
    void *const vectors[] = { (void *)0x20008000, Reset_Handler };
"""
SCRIPT = """
    SECTIONS {
      .text 0x08000000 : { KEEP(*(.isr_vector)) *(.text*) *(.rodata*) . = ALIGN(4); }
      _sidata = .;
      .data 0x20000000 : AT(_sidata) { _sdata = .; *(.data*) . = ALIGN(4); _edata = .; }
      .bss : { *(.bss*) . = ALIGN(4); _ebss = .; }
      /DISCARD/ : { *(.ARM.exidx*) }
    }
"""


def compiled(folder, name, code, *flags, core="cortex-m4"):
    (folder / name).write_text("#include <stdint.h>\n" + textwrap.dedent(code))
    command = [*find_toolchain("clang", core).compile, "-mthumb", "-g", "-O2", "-ffreestanding"]
    subprocess.run([*command, *flags, "-c", name, "-o", f"{name}.o"], cwd=folder, check=True)
    return folder / f"{name}.o"


def linked(folder, *objects, script=SCRIPT):
    (folder / "own.ld").write_text(script)
    command = [*find_toolchain("clang", "cortex-m4").link, "-T", "own.ld", "-e", "0", "-n"]
    subprocess.run([*command, *objects, "-o", "own.elf"], cwd=folder, check=True)
    return folder / "own.elf"


def program_headers(content):
    """Each one's place in the file, and its eight words."""
    (start,), (count,) = (
        struct.unpack_from("<I", content, 28),
        struct.unpack_from("<H", content, 44),
    )
    return {
        at: struct.unpack_from("<8I", content, at) for at in range(start, start + 32 * count, 32)
    }


def flash_image(elf):
    """What a programmer would write, from 0x08000000."""
    content, image = elf.read_bytes(), bytearray()
    for kind, offset, _, address, size, *_ in program_headers(content).values():
        if kind == 1 and size:
            image = image.ljust(address - 0x0800_0000, b"\0") + content[offset : offset + size]
    return bytes(image)


def intel_hex(image):
    def record(kind, address, data):
        body = bytes([len(data), address >> 8, address & 255, kind]) + data
        return f":{body.hex().upper()}{-sum(body) & 255:02X}\r\n"

    rows = [record(0, at, image[at : at + 16]) for at in range(0, len(image), 16)]
    return record(4, 0, b"\x08\x00") + "".join(rows) + record(1, 0, b"")


def manifest_for(image, text, buffers=KEY):
    path = image.with_name("own.toml")
    path.write_text(f'elf = "{image.name}"\n{textwrap.dedent(text)}\n{textwrap.dedent(buffers)}')
    return path
