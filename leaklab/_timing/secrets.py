"""Tells the tracker where each secret comes from, and which inputs could be otherwise."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from leaklab._findings.excuses import Excuse
from leaklab._inputs.population import Population
from leaklab._simulation.setup import Setup
from leaklab._target.manifest import Rng, Stub
from leaklab._target.spans import extent
from leaklab._target.target import Target

#: The tracker has 32 labels. Two say where a public value came from, and the rest are secrets.
_FREE, _PUBLISHED, _SECRET_LABELS = 1 << 31, 1 << 30, 30
_MARKED, _ACCELERATOR = "VALGRIND_MAKE_MEM_UNDEFINED", "accelerator"


def input_size(target: Target) -> int:
    return sum(map(len, input_offsets(target).values()))


def input_offsets(target: Target) -> dict[str, range]:
    """Where each buffer, with all its shares, lies in a trace's input."""
    offsets, end = {}, 0
    for name, buffer in target.manifest.buffers.items():
        offsets[name] = range(end, end := end + buffer.size * buffer.shares)
    return offsets


def random_sources(target: Target) -> dict[str, Stub | Rng]:
    manifest = target.manifest
    stubs = {name: stub for name, stub in manifest.stubs.items() if stub.action != "return"}
    return {**stubs, **({"rng": manifest.memory.rng} if manifest.memory.rng else {})}


def _objects(target: Target) -> list[dict[str, int]]:
    """The globals and the lab's buffers. Of two that start together, the shorter comes later."""
    symbols = (s for s in target.firmware.symbols if s.size and not s.is_function)
    spans = {range(s.value, s.value + s.size) for s in symbols if s.value + s.size < 1 << 32}
    spans |= {span for span, *_ in target.layout.surroundings.values() if span}
    return [extent(span) for span in sorted(spans, key=lambda span: (span.start, -span.stop))]


class Secrets:
    def __init__(self, setup: Setup, population: Population, vary: str | None) -> None:
        self._target, self._bits = setup.target, population.secret_bits
        buffers = setup.target.manifest.buffers
        self.buffers = [name for name, bits in self._bits.items() if bits.any()]
        self._sources = random_sources(setup.target)
        drawn = [n for n, s in self._sources.items() if s.role == "secret" and not s.buffer]
        names = dict.fromkeys([_MARKED, _ACCELERATOR, *self.buffers, *drawn])
        #: Past the last label, secrets share it.
        self._labels = {name: 1 << min(i, _SECRET_LABELS - 1) for i, name in enumerate(names)}
        held = {n for n, buffer in buffers.items() if vary and buffer.role == "secret"}
        #: Nothing is tried that depends on these being otherwise.
        self._settings = {n for n, b in buffers.items() if b.constant} | set(setup.inputs) | held

    def label(self, name: str) -> int:
        return self._labels.get(name, 0)

    def names(self, labels: int) -> tuple[str, ...]:
        return tuple(name for name, label in self._labels.items() if label & labels)

    def of_last_byte(self, name: str) -> int:
        return self.label(name) if self._bits[name][-1:].any() else 0

    def described(self, target: Target) -> dict[str, Any]:
        """For `target`, which is the setup's with its buffers moved."""
        drawn = {name: self._drawn(name, source) for name, source in self._sources.items()}
        stubs = [name for name in drawn if name in target.manifest.stubs]
        return {
            "objects": _objects(target),
            "inputs": list(self._parts()),
            "secret": (1 << _SECRET_LABELS) - 1,
            "free": _FREE,
            "published": _PUBLISHED,
            "marked": self.label(_MARKED),
            "accelerator": self.label(_ACCELERATOR),
            "rng": drawn.get("rng", 0),
            "stubs": [(target.firmware.code_address(name, "stubs"), drawn[name]) for name in stubs],
        }

    def mutable(self) -> list[dict[str, int]]:
        """The stretches of an input that a search may change. A secret must stay a valid one."""
        manifest, spans = self._target.manifest, input_offsets(self._target)
        found = []
        for name, buffer in manifest.buffers.items():
            if (
                name in self._settings
                or buffer.modulus
                or buffer.carried
                or buffer.role == "output"
            ):
                continue
            is_structured = manifest.generator or buffer.file
            for start, size, is_secret in self._stretches(name):
                if not (is_secret and is_structured):
                    found.append(extent(spans[name][start : start + size]))
        return found

    def assumptions(self) -> list[Excuse]:
        return [
            Excuse(f"what {name} gives", f"its role is {source.role}", True)
            for name, source in self._sources.items()
            if source.role != "secret"
        ] + [
            Excuse(f"power findings that show only `{name}`", "that output is public", True)
            for name, buffer in self._target.manifest.buffers.items()
            if buffer.public
        ]

    def _drawn(self, name: str, source: Stub | Rng) -> int:
        return self.label(source.buffer or name) or _FREE

    def _stretches(self, name: str) -> Iterator[tuple[int, int, bool]]:
        """Start, size and secrecy of each run of like bytes, over all the buffer's shares."""
        is_secret = np.tile(self._bits[name] != 0, self._target.manifest.buffers[name].shares)
        starts = np.flatnonzero(np.diff(is_secret, prepend=~is_secret[:1])).tolist()
        for start, end in zip(starts, [*starts[1:], len(is_secret)], strict=False):
            yield start, end - start, bool(is_secret[start])

    def _parts(self) -> Iterator[dict[str, int]]:
        buffers = self._target.manifest.buffers
        for name, span in input_offsets(self._target).items():
            buffer = buffers[name]
            is_input = buffer.role != "output" or buffer.carried or bool(buffer.ranges)
            public = _FREE if is_input and name not in self._settings else 0
            for start, size, is_secret in self._stretches(name):
                if labels := self.label(name) if is_secret else public:
                    yield {"offset": span.start + start, "size": size, "labels": labels}
