"""Each trace's inputs, as a function of the seed, its number and its class."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from leaklab import _native
from leaklab._inputs import sharing
from leaklab._inputs.carried import Chains
from leaklab._inputs.sharing import Bytes
from leaklab._support.files import MIB, input_bytes, parse_hex, read_text, suggest
from leaklab._support.ledger import note_input
from leaklab._support.plugins import load_function
from leaklab._target.manifest import Buffer, ByteRange, Manifest
from leaklab.errors import LeaklabError
from leaklab.inputs import Draw

Numbers: TypeAlias = NDArray[np.uint32]
#: Trace numbers, and for each a row of what the firmware sees.
Batch: TypeAlias = tuple[Numbers, Bytes]
Values: TypeAlias = dict[str, Bytes]


#: How a fixed value is made. `sparse` and `dense` have an eighth and seven eighths of their bits
#: set, and `equal` copies a public input.
Pattern: TypeAlias = Literal["drawn", "sparse", "dense", "zeros", "ones", "equal"]
#: A generator that draws again until it likes the bytes must get ordinary ones in the end.
_MOST_PATTERNED_STREAMS = 8


@dataclass(frozen=True)
class Mode:
    """Which inputs change from trace to trace. Those with the role `random` always do."""

    secret_varies: bool
    public_varies: bool
    secret: Pattern = "drawn"
    choice: int = 0
    """Which of the secrets of that pattern; for `equal`, which public input."""
    public: Pattern = "drawn"

    @property
    def with_random_secret(self) -> Mode:
        return Mode(True, self.public_varies, public=self.public)


FRESH = Mode(secret_varies=True, public_varies=True)
RANDOM_CLASS = Mode(secret_varies=True, public_varies=False)


FIXED_CLASS = Mode(secret_varies=False, public_varies=False)


#: Of a file of values, the row that stands for each pattern of public inputs.
_PUBLIC_ROWS = {"drawn": 0, "zeros": 1, "ones": 2}


def _pattern(mode: Mode, role: str) -> Pattern:
    return mode.secret if role == "secret" else mode.public


def parts(buffer: Buffer) -> list[ByteRange]:
    """The whole buffer and then its ranges, each of which overrides it."""
    if not buffer.size:
        return []
    whole = ByteRange(start=0, size=buffer.size, role=buffer.role, masking=buffer.masking)
    return [whole, *buffer.ranges]


class Population:
    """`given` pins buffers: in the fixed class if they are secret and `assessing`, else always.

    `execute` gives the rows that a batch leaves, which later calls of a chain need.
    """

    def __init__(
        self,
        manifest: Manifest,
        *,
        seed: int,
        masks: bool,
        given: Mapping[str, bytes | str] | None = None,
        vary: str | None = None,
        assessing: bool = False,
        execute: Callable[[Batch], Bytes] | None = None,
    ) -> None:
        self._execute, self._chains = execute, Chains(manifest.chain)
        self._buffers, self._seed, self._masks = manifest.buffers, seed, masks
        self._assessing, self._vary = assessing, vary and self._known(vary, "--vary")
        constants = {n: b.fixed for n, b in self._buffers.items() if b.constant and b.fixed}
        given = {**constants, **(given or {})}
        self._given = {name: self._checked(name, value) for name, value in given.items()}
        self.pinned = {
            name: self._checked(name, buffer.fixed)
            for name, buffer in self._buffers.items()
            if buffer.fixed is not None
        } | self._given
        self._files = {n: _read_rows(b.file, b.size) for n, b in self._buffers.items() if b.file}
        self._generator = manifest.generator and load_function(manifest.generator, "generator")

    @functools.cached_property
    def secret_bits(self) -> dict[str, Bytes]:
        """For each buffer, ones in the bytes that differ between the classes."""
        marks = {name: np.zeros(buffer.size, np.uint8) for name, buffer in self._buffers.items()}
        for name, buffer in self._buffers.items():
            for part in parts(buffer):
                is_secret = self._role(name, part) == "secret"
                marks[name][part.start : part.start + part.size] = 0xFF * is_secret
        return marks

    @property
    def is_pinned(self) -> bool:
        """Whether the user chose the fixed value of all that varies."""
        return all(name in self.pinned for name, bits in self.secret_bits.items() if bits.any())

    @functools.cached_property
    def generated(self) -> set[str]:
        """The buffers whose values are not simply uniform."""
        return {*self._generate(np.ones(1, np.uint32), FRESH), *self._files}

    def batch(self, numbers: Numbers, mode: Mode) -> Batch:
        return self.pack(numbers, self.values(numbers, mode))

    def values(self, numbers: Numbers, mode: Mode) -> Values:
        """Every buffer, unshared, with one row for each trace."""
        made = self._generate(numbers, mode)
        if self._vary and self._generator and mode.secret_varies:
            steady = self._generate(numbers, FIXED_CLASS)
            made = steady | {name: made[name] for name in made.keys() & {self._vary}}
        values = {name: self._value(name, numbers, mode, made.get(name)) for name in self._buffers}
        if mode.secret == "equal":
            values |= self._copies_of_publics(values, made, mode.choice)
        return values | self._carried(values, numbers, mode)

    def _copies_of_publics(self, values: Values, made: Values, choice: int) -> Values:
        """Each free secret with the bytes of a public input, first of one that is as long."""
        buffers, copies = self._buffers, {}
        publics = [
            n for n, b in buffers.items() if b.size and self._role(n, parts(b)[0]) == "public"
        ]
        for name, bits in self.secret_bits.items():
            own = buffers[name]
            alike = [other for other in publics if other != name]
            alike.sort(key=lambda other: buffers[other].size != own.size)
            is_free = name not in made and name not in self.pinned and not own.file
            if is_free and choice < len(alike):
                source = values[alike[choice]]
                copied = source[:, (np.cumsum(bits != 0) - 1) % source.shape[1]]
                copies[name] = sharing.reduced(own, np.where(bits != 0, copied, values[name]))
        return copies

    def _carried(self, fresh: Values, numbers: Numbers, mode: Mode) -> Values:
        names = [name for name, buffer in self._buffers.items() if buffer.carried]
        if not names:
            return {}

        def left_by(earlier: Numbers) -> Bytes:
            assert self._execute
            after = self.unpack(self._execute(self.batch(earlier, mode)))
            return np.hstack([after[name] for name in names])

        state = np.hstack([fresh[name] for name in names])
        state = self._chains.inherit(state, numbers, mode, left_by)
        ends = np.cumsum([self._buffers[name].size for name in names])
        return dict(zip(names, np.split(state, ends, axis=1), strict=False))

    def pack(self, numbers: Numbers, values: Values) -> Batch:
        pieces = [np.empty((len(numbers), 0), np.uint8)]
        for name, buffer in self._buffers.items():
            masks = [
                sharing.uniform(
                    buffer, functools.partial(self._fresh, f"share {i} {name}", numbers)
                )
                if self._masks and buffer.role != "output"
                else np.zeros_like(values[name])
                for i in range(1, buffer.shares)
            ]
            pieces += sharing.split(buffer, values[name], masks)
        return numbers, np.ascontiguousarray(np.concatenate(pieces, axis=1))

    def as_held(self, rows: Bytes) -> Values:
        """Each buffer's shares, one after another, from rows as the firmware holds them."""
        ends = np.cumsum([buffer.size * buffer.shares for buffer in self._buffers.values()])
        return dict(zip(self._buffers, np.split(rows, ends, axis=1), strict=False))

    def unpack(self, rows: Bytes) -> Values:
        """The unshared buffers."""
        return {n: sharing.join(self._buffers[n], held) for n, held in self.as_held(rows).items()}

    def _role(self, name: str, part: ByteRange) -> str:
        """Under `vary`, the named buffer is the secret and other secrets are held like publics."""
        if not self._vary or part.role in ("random", "output"):
            return part.role
        has_secret = any(other.role == "secret" for other in parts(self._buffers[name]))
        varies = name == self._vary and (part.role == "secret" or not has_secret)
        return "secret" if varies else "public"

    def _value(self, name: str, numbers: Numbers, mode: Mode, made: Bytes | None) -> Bytes:
        buffer = self._buffers[name]
        shape = (len(numbers), buffer.size)
        has_secret = self.secret_bits[name].any()
        if name in self._given and not (self._assessing and has_secret):
            return np.broadcast_to(self._given[name], shape)
        value = np.zeros(shape, np.uint8)
        for part in parts(buffer):
            role, where = self._role(name, part), slice(part.start, part.start + part.size)
            varies = {"secret": mode.secret_varies, "public": mode.public_varies}.get(role, True)
            if role == "output" or (role == "random" and part.masking and not self._masks):
                value[:, where] = 0
            elif name in self.pinned and (not varies or (role == "public" and self._assessing)):
                value[:, where] = self.pinned[name][where]
            elif made is not None:
                value[:, where] = made[:, where]
            elif (rows := self._files.get(name)) is not None:
                # Classes alternate in an assessment, and each must see every row.
                fixed = mode.choice if role == "secret" else _PUBLIC_ROWS[mode.public]
                index = numbers // (1 + self._assessing) if varies else fixed
                value[:, where] = rows[index % len(rows), where]
            elif buffer.modulus and not varies and _pattern(mode, role) == "ones":
                value[:, where] = sharing.greatest(buffer)[where]
            else:
                draw = functools.partial(self._draw, numbers, mode, role, name)
                value[:, where] = sharing.uniform(buffer, draw)[:, where]
        return value

    def _generate(self, numbers: Numbers, mode: Mode) -> Values:
        if not self._generator:
            return {}

        streams: dict[str, set[str]] = defaultdict(set)

        def draw(role: str, name: str, size: int) -> Bytes:
            varied = self._buffers.get(self._vary or "")
            if role == "public" and varied and varied.role == "public":
                role = "secret"
            elif role == "secret" and varied and varied.role == "public":
                role = "public"
            streams[role].add(name)
            own = mode
            if len(streams[role]) > _MOST_PATTERNED_STREAMS and _pattern(mode, role) in (
                "zeros",
                "ones",
            ):
                own = replace(mode, secret="drawn", public="drawn")
            rows = self._draw(numbers, own, role, f"generator {role} {name}", size)
            return np.broadcast_to(rows, (len(numbers), size)).copy() if len(rows) == 1 else rows

        sizes = {name: buffer.size for name, buffer in self._buffers.items()}
        made = self._generator(Draw(len(numbers), sizes, not mode.secret_varies, draw))
        if not isinstance(made, Mapping):
            raise LeaklabError("the generator must return a dict of arrays, by buffer name")
        for name, rows in made.items():
            shape = (len(numbers), sizes[self._known(name, "the generator")])
            if not isinstance(rows, np.ndarray) or rows.dtype != np.uint8 or rows.shape != shape:
                raise LeaklabError(f"the generator must give {name!r} as uint8 of shape {shape}")
        return dict(made)

    def _draw(self, numbers: Numbers, mode: Mode, role: str, name: str, size: int) -> Bytes:
        """A row for each trace, or one row for all."""
        if {"secret": mode.secret_varies, "public": mode.public_varies}.get(role, True):
            return self._fresh(f"fresh {name}", numbers, size)
        pattern, choice = _pattern(mode, role), mode.choice if role == "secret" else 0
        if pattern in ("zeros", "ones"):
            return np.full((1, size), 0xFF * (pattern == "ones"), np.uint8)
        rows = self._fresh(f"fixed {name}", np.arange(3, dtype=np.uint32) + 3 * choice, size)
        if pattern in ("sparse", "dense"):
            return np.asarray(
                (np.bitwise_and if pattern == "sparse" else np.bitwise_or).reduce(rows)
            )[np.newaxis]
        return rows[:1]

    def _fresh(self, stream: str, numbers: Numbers, size: int) -> Bytes:
        return _native.random_bytes(self._seed, stream, numbers, size)

    def _known(self, name: str, who: str) -> str:
        if name not in self._buffers:
            known = ", ".join(self._buffers) or "none"
            hint = suggest(str(name), self._buffers)
            raise LeaklabError(f"{who} names {name!r}, but the buffers are: {known}{hint}")
        return name

    def _checked(self, name: str, value: bytes | str) -> Bytes:
        buffer = self._buffers[self._known(name, "--input")]
        row = np.frombuffer(input_bytes(name, value), np.uint8)
        if len(row) != buffer.size:
            raise LeaklabError(f"the input {name!r} has {len(row)} bytes, but needs {buffer.size}")
        if buffer.modulus and sharing.elements(buffer, row).max() >= buffer.modulus:
            raise LeaklabError(f"the input {name!r} holds a number not below {buffer.modulus}")
        return row


def _read_rows(path: Path, size: int) -> Bytes:
    if path.suffix.lower() == ".npy":
        note_input(path)
        try:
            rows: Bytes = np.load(path, mmap_mode="r", allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise LeaklabError(f"cannot read the input file {path}: {error}") from error
        if rows.dtype != np.uint8 or rows.shape[1:] != (size,) or not len(rows):
            raise LeaklabError(f"{path} must hold uint8 rows of {size} bytes")
        return rows
    values = []
    for number, line in enumerate(read_text(path, "input file", 512 * MIB).splitlines(), 1):
        try:
            value = parse_hex(line.partition("#")[0])
        except ValueError as error:
            raise LeaklabError(f"{path}:{number}: {error}") from error
        if value and len(value) != size:
            raise LeaklabError(f"{path}:{number} has {len(value)} bytes, but the buffer has {size}")
        values.append(value)
    if not any(values):
        raise LeaklabError(f"the input file {path} holds no values")
    return np.frombuffer(b"".join(values), np.uint8).reshape(-1, size)
