"""`leaklab init`: a first manifest from what an image says and does, with every guess marked."""

from __future__ import annotations

import os
import re
from pathlib import Path

from leaklab._inputs.sharing import Bytes
from leaklab._starter.applications import simple_serial
from leaklab._starter.device import guess_core, guess_memory
from leaklab._starter.draft import Draft, Invocation, Table
from leaklab._starter.interfaces import Interface, find_functions
from leaklab._starter.parameters import UNDESCRIBED, guess_role, invoke
from leaklab._starter.trials import Trials
from leaklab._support.arguments import guards_files, public_verb
from leaklab._support.files import write_text
from leaklab._support.schema import validate
from leaklab._target.firmware import Firmware, Symbol
from leaklab._target.manifest import Manifest
from leaklab._target.signatures import Signature, is_hard_float, read_signatures
from leaklab._target.target import load_firmware
from leaklab.errors import LeaklabError

_LISTED = 12
#: Only the longest functions are considered when none is named.
_MOST_CANDIDATES = 2000
_RUNTIME = re.compile(r"^(_|mem(cpy|set|move|cmp)$|strlen$|randombytes|core::)|Handler$")


@public_verb
@guards_files
def init(
    elf: str | os.PathLike[str],
    *,
    call: str | int | None = None,
    base: int | str | None = None,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> Path:
    """Write a commented manifest for `call`, or for the likeliest function, and return its path.

    `elf` may also be an object file, an archive, an Intel HEX file or, with the address `base`,
    a raw binary. Valid keys and ciphertexts, if it makes any, go in files beside the manifest.
    """
    image = Path(elf)
    path = Path(out) if out else image.with_suffix(".toml")
    _refuse_existing(path, force)
    draft, firmware = _open(image, path, base)
    trials = Trials(draft, firmware)
    application = _application(trials) if call in (None, "main") else None
    made, values = (application, {}) if application else _function(trials, call, image)
    files = {name: path.with_name(f"{path.stem}.{name}.txt") for name in values}
    for name, file in files.items():
        _refuse_existing(file, force)
        made.buffers[name]["file"] = file.name
    offered = _add_globals(made, firmware)
    for name, file in files.items():
        lines = [
            f"# Values of `{name}` that the firmware made.",
            *(bytes(r).hex() for r in values[name]),
        ]
        write_text(file, "\n".join(lines) + "\n")
    write_text(path, draft.text(made, offered))
    return path


def _refuse_existing(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise LeaklabError(f"{path} exists; choose another with --out, or replace it with --force")


def _open(image: Path, path: Path, base: int | str | None) -> tuple[Draft, Firmware]:
    draft = Draft(
        {"format_version": 1, "elf": Path(os.path.relpath(image, path.parent)).as_posix()}
    )

    def load() -> Firmware:
        table = {**draft.keys, "elf": image, "call": 0, "stubs": draft.stubs}
        manifest = validate(Manifest, table, image)
        draft.keys |= {} if base is None else {"base": manifest.base}
        return load_firmware(manifest, path)

    draft.keys |= {} if base is None else {"base": base}
    firmware = load()
    draft.keys["core"], remark = guess_core(firmware)
    draft.remarks |= {"core": remark} if remark else {}
    for symbol in firmware.symbols:
        if symbol.is_function and symbol.shown.lower().endswith("randombytes"):
            draft.stubs[name := firmware.spelling(symbol)] = "randombytes"
            draft.remarks[name] = "fills its buffer from the seed"
    # An object file is linked anew, now that its core and stubs are known.
    firmware = firmware if firmware.path == image else load()
    draft.memory = guess_memory(firmware)
    return draft, firmware


def _application(trials: Trials) -> Invocation | None:
    """The first form that runs, or else the likeliest."""
    forms = list(simple_serial(trials.firmware))
    for made in forms:
        try:
            trials.run(made, {})
        except LeaklabError as error:
            made.notes.append(f"A trial run failed: {error}")
        else:
            return made
    return next(iter(forms), None)


def _function(
    trials: Trials, call: str | int | None, image: Path
) -> tuple[Invocation, dict[str, Bytes]]:
    firmware, standard = trials.firmware, find_functions(trials.firmware)
    chosen = None if call is None else firmware.symbol(call, "--call")
    named = [f for f in firmware.functions if chosen and f.code_address == chosen.code_address]
    own = _own_functions(firmware)
    signatures = read_signatures(firmware, [*own, *named])
    own.sort(key=lambda symbol: _promise(symbol, signatures), reverse=True)
    candidates = [*dict.fromkeys([*(function.symbol for function in standard), *own])]
    if not chosen and not candidates:
        raise LeaklabError(
            f"{image} names no function; give the address of one, as in --call 0x08000100"
        )
    chosen = chosen or candidates[0]
    address = firmware.code_address(chosen.value, "--call")
    function = next((f for f in standard if f.symbol.code_address == address), None)
    interface = function and Interface(trials, standard, function)
    if interface:
        made = interface.invocation
    else:
        entry = firmware.spelling(chosen) if chosen in firmware.symbols else address
        made = invoke(entry, signatures.get(address, UNDESCRIBED), is_hard_float(firmware))
        if address not in signatures:
            made.notes.append(
                "The image does not describe this function, so its arguments are a guess."
            )
    values: dict[str, Bytes] = {}
    try:
        if interface:
            values = interface.complete()
        else:
            _learn_roles(made, trials, is_described=address in signatures)
    except LeaklabError as error:
        made.notes.append(f"A trial run failed: {error}")
    if others := [symbol.shown for symbol in candidates if symbol.code_address != address]:
        made.notes.insert(0, f"Other functions: {', '.join(others[:_LISTED])}")
    trials.draft.remarks |= {"call": "a guess"} if call is None else {}
    return made, values


def _own_functions(firmware: Firmware) -> list[Symbol]:
    labels = (s for s in firmware.symbols if s.is_global and not s.size)
    code = firmware.functions or [s for s in labels if firmware.read(s.code_address, 2)]
    longest = sorted(code, key=lambda symbol: (symbol.is_global, symbol.size), reverse=True)
    longest = longest[:_MOST_CANDIDATES]
    return [symbol for symbol in longest if not _RUNTIME.search(symbol.shown)] or longest


def _promise(symbol: Symbol, signatures: dict[int, Signature]) -> tuple[int, ...]:
    signature = signatures.get(symbol.code_address)
    parameters = signature.parameters if signature else ()
    takes_secret = any(guess_role(name, is_written=False) == "secret" for name, _, _ in parameters)
    takes_pointer = any(kind.pointee for _, _, kind in parameters)
    return symbol.is_global, takes_secret, takes_pointer, symbol.name != "main", symbol.size


def _learn_roles(made: Invocation, trials: Trials, *, is_described: bool) -> None:
    """What a call writes without reading is an output, and what it reads is none."""
    for name, use in trials.measure(made, {}).items():
        buffer = made.buffers[name]
        if use.written and not use.read:
            buffer["role"] = "output"
        elif use.read and buffer["role"] == "output":
            buffer["role"] = "public"
    inputs = [buffer for buffer in made.buffers.values() if buffer["role"] == "public"]
    if not any(buffer["role"] == "secret" for buffer in made.buffers.values()):
        for buffer in inputs:
            buffer["role"] = "secret"
    # Arguments that were only assumed, and that it never used, are dropped from the end.
    args = made.keys["args"]
    while not is_described and len(args) > 1 and args[-1] in made.unsized:
        del made.buffers[args.pop()]


def _add_globals(made: Invocation, firmware: Firmware) -> dict[str, Table]:
    """Globals that look secret are used if no argument is. Returns the rest, to be offered."""
    objects = [s for s in firmware.symbols if s.size and not s.is_function]
    roles = {symbol: guess_role(symbol.name) for symbol in objects}
    ram = [segment.span for segment in firmware.segments if segment.writable]
    objects = [s for s in objects if roles[s] == "secret" or any(s.value in span for span in ram)]
    has_secret = any(buffer["role"] == "secret" for buffer in made.buffers.values())
    offered: dict[str, Table] = {}
    for symbol in sorted(objects, key=lambda symbol: roles[symbol] == "public")[:_LISTED]:
        name, role = firmware.spelling(symbol), roles[symbol]
        if name not in made.buffers:
            is_used = role != "public" and not has_secret
            (made.buffers if is_used else offered)[name] = {
                "symbol": name,
                "size": symbol.size,
                "role": role,
            }
            made.remarks[name] = "the role is a guess"
    return offered
