"""`leaklab init`: a first manifest from what an ELF says of itself, with every guess marked."""

from __future__ import annotations

import os
import re
from pathlib import Path

import tomlkit

from leaklab._support.arguments import guards_files, public_verb
from leaklab._support.files import printable, write_text
from leaklab._target.firmware import Firmware, Symbol
from leaklab._target.old_signatures import Parameter, read_core, read_signatures
from leaklab.errors import LeaklabError

_GUESSED_SIZE = 16
_LISTED = 12
_ROLES = {
    "random": re.compile(r"rand|rnd|mask|coin|entropy|^r$", re.IGNORECASE),
    "secret": re.compile(r"key|secret|priv|share|passw|^(sk|dk|k|pin)$", re.IGNORECASE),
}
_OUTPUT = re.compile(r"out|dst|dest|res", re.IGNORECASE)
_LENGTH = re.compile(r"len|size|count|bytes|^n$", re.IGNORECASE)
_RUNTIME = re.compile(r"^(_|mem(cpy|set|move|cmp)$|randombytes|core::)|Handler$")


@public_verb
@guards_files
def init(
    elf: str | os.PathLike[str],
    *,
    call: str | None = None,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> Path:
    """Write a commented manifest for `call`, or for the likeliest function, and return its path."""
    firmware = Firmware(Path(elf))
    path = Path(out) if out else firmware.path.with_suffix(".toml")
    if path.exists() and (not force or path.samefile(firmware.path)):
        raise LeaklabError(f"{path} exists; choose another with --out, or replace it with --force")
    signatures = read_signatures(firmware.path)
    candidates = _candidates(firmware, signatures)
    if not call and not candidates:
        raise LeaklabError(
            f"{elf} names no function; give the address of one, as in --call 0x08000100"
        )
    chosen = firmware.symbol(call, "--call") if call else candidates[0]
    is_unique = len({symbol.value for symbol in firmware.named(chosen.name)}) == 1
    entry = _quoted(chosen.name) if is_unique else f"{chosen.code_address:#010x}"
    core = read_core(firmware.path)
    others = [symbol.name for symbol in candidates if symbol != chosen]
    lines = [
        "# A leaklab manifest. A wrong size or role can hide a leak, so check every guess.",
        "format_version = 1",
        f"elf = {_quoted(Path(os.path.relpath(firmware.path, path.parent)).as_posix())}",
        f'core = "{core or "cortex-m4"}"' + "  # a guess: the ELF does not say" * (not core),
        "",
        f"call = {entry}" + "  # a guess" * (not call),
        *[_comment(f"Other functions: {', '.join(others[:_LISTED])}")] * bool(others),
        *_arguments(signatures.get(firmware.code_address(hex(chosen.value), "--call")), firmware),
        *_memory(firmware),
        *_stubs(firmware),
    ]
    write_text(path, "\n".join(lines) + "\n")
    return path


def _quoted(text: str) -> str:
    return tomlkit.string(text).as_string()


def _key(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z0-9_]+", text) else _quoted(text)


def _comment(text: str) -> str:
    return f"# {printable(text)}"


def _candidates(firmware: Firmware, signatures: dict[int, list[Parameter]]) -> list[Symbol]:
    def promise(symbol: Symbol) -> tuple[bool, ...]:
        pointers = [p for p in signatures.get(symbol.code_address, []) if p.is_pointer]
        takes_secret = any(_ROLES["secret"].search(parameter.name) for parameter in pointers)
        return symbol.is_global, takes_secret, bool(pointers), symbol.name != "main"

    labels = [
        s
        for s in firmware.symbols
        if s.is_global and not s.size and firmware.read(s.code_address, 2)
    ]
    own = [symbol for symbol in firmware.functions or labels if not _RUNTIME.search(symbol.name)]
    return sorted(
        own or firmware.functions, key=lambda symbol: (promise(symbol), symbol.size), reverse=True
    )


def _role(parameter: Parameter) -> str:
    named = (role for role, pattern in _ROLES.items() if pattern.search(parameter.name))
    is_output = not parameter.is_read_only and _OUTPUT.search(parameter.name)
    return "output" if is_output else next(named, "public")


def _arguments(parameters: list[Parameter] | None, firmware: Firmware) -> list[str]:
    notes = []
    if parameters is None:
        notes.append("# The ELF does not describe this function, so these arguments are a guess.")
        parameters = [Parameter(f"arg{index}", is_pointer=True) for index in range(4)]
        roles = {parameter.name: "secret" for parameter in parameters}
    else:
        roles = {
            parameter.name: _role(parameter) for parameter in parameters if parameter.is_pointer
        }
    inputs = [name for name, role in roles.items() if role == "public"]
    if "secret" not in roles.values():
        roles |= dict.fromkeys(inputs, "secret")
    words, buffers = [], []
    for parameter in parameters:
        if parameter.is_pointer:
            is_known = parameter.is_whole and parameter.size
            size = parameter.size if is_known else _GUESSED_SIZE
            guesses = "the role is a guess" if is_known else "size and role are guesses"
            words.append(_quoted(parameter.name))
            buffers.append(
                f'{_key(parameter.name)} = {{ size = {size}, role = "{roles[parameter.name]}" }}'
                f"  # {guesses}"
            )
            continue
        value = _GUESSED_SIZE if _LENGTH.search(parameter.name) else 0
        count = min(-(-(parameter.size or 4) // 4), 8)
        # A 64-bit argument starts at an even register or an aligned place on the stack.
        words += ["0"] * (count == 2 and len(words) % 2) + [str(value)] + ["0"] * (count - 1)
        notes.append(
            _comment(
                f"{parameter.name} = {value} is a guess. Only what is in a buffer can be secret."
            )
        )
    return [
        *notes,
        f"args = [{', '.join(words)}]",
        "",
        '# setup = ["init"]                   # functions to run first',
        '# window = "start..end"              # or a function; by default the whole call',
        '# declassify = { name = "reason" }   # findings there are listed, but pass',
        "",
        "# Roles: secret (differs between the classes), public (the same in every trace), random",
        "# (fresh masks), output. `shares = 2` hands the firmware two fresh XOR shares.",
        "[buffers]",
        *buffers,
        *_globals(firmware, roles),
    ]


def _globals(firmware: Firmware, roles: dict[str, str]) -> list[str]:
    """Globals that look secret are used if no argument is; the rest are offered in comments."""
    writable = [range(s.address, s.address + s.size) for s in firmware.segments if s.writable]
    symbols = [s for s in firmware.symbols if s.size and not s.is_function and s.name not in roles]
    symbols = [
        s
        for s in symbols
        if any(s.value in span for span in writable) and len(firmware.named(s.name)) == 1
    ]
    guessed = {s: _role(Parameter(s.name, is_pointer=True)) for s in symbols}
    lines = []
    for symbol in sorted(symbols, key=lambda symbol: guessed[symbol] == "public")[:_LISTED]:
        role = guessed[symbol]
        fields = f'symbol = {_quoted(symbol.name)}, size = {symbol.size}, role = "{role}"'
        line = f"{_key(symbol.name)} = {{ {fields} }}"
        is_used = role != "public" and "secret" not in roles.values()
        lines.append(f"{line}  # the role is a guess" if is_used else f"# {line}")
    return lines


def _memory(firmware: Firmware) -> list[str]:
    starts_at_zero = any(not s.writable and s.address < 1 << 20 for s in firmware.segments)
    tops = [
        s.value for name in ("_estack", "__StackTop", "_stack_start") for s in firmware.named(name)
    ]
    ends = [s.address + s.size + 16 * 1024 for s in firmware.segments if s.writable]
    in_sram = [end - 0x2000_0000 for end in (*tops, *ends) if 0 < end - 0x2000_0000 <= 1 << 24]
    ram = max([128 * 1024, *in_sram]) + 1023 & ~1023
    return [
        "",
        "# The ELF's own segments are mapped too.",
        "[memory]",
        f"flash = {{ start = {0 if starts_at_zero else 0x0800_0000:#010x}, size = 0x100000 }}",
        f"ram = {{ start = 0x20000000, size = {ram:#x} }}",
        "# rng = 0x50060800                   # an STM32 generator, fed from the seed",
        "# peripherals = [{ start = 0x40000000, size = 0x10000, reads = 0 }]",
    ]


def _stubs(firmware: Firmware) -> list[str]:
    random = [
        symbol.name for symbol in firmware.functions if symbol.name.lower().endswith("randombytes")
    ]
    stubs = [
        f'{_key(name)} = "randombytes"  # a guess: (address, length)'
        for name in dict.fromkeys(random)
    ]
    return ["", "# Functions that the lab replaces.", "[stubs]", *stubs, '# uart_print = "return"']
