"""Where a general attack gets its traces: an emulated target, or a file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from leaklab._attacks.request import Intermediate, Request, Settings
from leaklab._inputs.population import FRESH, Numbers, Values
from leaklab._simulation.device import FIRST_ATTACKED, Blocks, Device, open_device
from leaklab._simulation.setup import Progress, Setup
from leaklab._simulation.source import GROUND_TRUTH, Block, TraceSource
from leaklab._tracefiles.reader import open_traces, refuse_emulation
from leaklab._tracefiles.screening import screened
from leaklab._tracefiles.tracefile import TraceFile
from leaklab.errors import LeaklabError

_TRACES = 1000
_PROFILING = 10_000
#: Fields from which the secret, or a mask, could be read.
_PRIVATE_FIELDS = ("key", "labels", "masks")


@dataclass(frozen=True)
class Victim:
    """The traces of one key."""

    blocks: Blocks
    """With the public buffers alone; and, if keys differ, how each differs from the first."""
    traces: int
    secret: bytes | None
    """For scoring; None if it is not known."""


class TraceSets(Protocol):
    sizes: dict[str, int]
    """Of the public buffers."""

    @property
    def own(self) -> Device | None:
        """The attacker's own device, if it is emulated."""

    def profiling_set(self) -> Blocks | None:
        """Traces with all their buffers. It MUST be asked for before `victims`, or never."""

    def victims(self) -> list[Victim]: ...

    def to_json(self) -> dict[str, Any]: ...


def _public(blocks: Callable[[], Iterator[Any]], names: Mapping[str, int]) -> Blocks:
    return lambda: (Block(samples, {n: buffers[n] for n in names}) for samples, buffers in blocks())


def _read(source: TraceSource, rows: range, progress: Progress) -> Blocks:
    def blocks() -> Iterator[Block]:
        done = 0
        for block in source.blocks(rows):
            yield block
            progress(done := done + len(block.samples), len(rows))

    return blocks


class _Emulated:
    def __init__(self, own: Device, attacked: Device, settings: Settings, secret: str) -> None:
        self.own, self._attacked, self._settings, self._secret = own, attacked, settings, secret
        buffers = attacked.setup.target.manifest.buffers
        self._secrets = [
            n for n, bits in attacked.population.secret_bits.items() if bits.any() or n == secret
        ]
        self.sizes = {
            name: buffer.size
            for name, buffer in buffers.items()
            if buffer.role in ("public", "output") and name not in self._secrets
        }

    def profiling_set(self) -> Blocks:
        count = self._settings.get("profiling") or _PROFILING
        return _read(self.own, range(count), self.own.setup.progress)

    def victims(self) -> list[Victim]:
        keys, traces = self._settings.get("keys") or 1, self._settings.get("traces") or _TRACES
        if keys > 1 and self._secret in self._attacked.setup.inputs:
            raise LeaklabError("--input sets one key, so --keys must be 1")
        if keys * traces > FIRST_ATTACKED:
            raise LeaklabError("an attack takes at most 2^31 traces; ask for fewer keys or traces")
        starts = range(FIRST_ATTACKED, FIRST_ATTACKED + keys * traces, traces)
        return [self._victim(range(start, start + traces)) for start in starts]

    def _victim(self, numbers: range) -> Victim:
        device = self._attacked
        first = device.population.values(np.array(numbers[:1], np.uint32), FRESH)

        def sealed(chunk: Numbers) -> Values:
            return {name: first[name].repeat(len(chunk), axis=0) for name in self._secrets}

        blocks = _public(lambda: device.record(numbers, sealed), self.sizes)
        return Victim(blocks, len(numbers), first[self._secret].tobytes())

    def to_json(self) -> dict[str, Any]:
        return self._attacked.setup.to_json()


class _Stored:
    own: Device | None = None

    def __init__(
        self, file: TraceFile, profile: TraceFile | None, settings: Settings, aim: Intermediate
    ) -> None:
        self._file, self._profile, self._settings = file, profile, settings
        self._aim, self._secret = aim, aim.secret
        self._rows = file.parts.get("attack", range(file.traces))
        private = (aim.secret, *_PRIVATE_FIELDS, *file.provenance.get("secrets", ()))
        self.sizes = {
            n: s
            for n, s in file.sizes.items()
            if n not in private and not n.startswith(GROUND_TRUTH)
        }
        if profile and profile.samples.width != file.samples.width:
            raise LeaklabError(
                f"{profile.path} has {profile.samples.width:,} samples a trace, but {file.path} "
                f"has {file.samples.width:,}"
            )

    def profiling_set(self) -> Blocks | None:
        file, count = self._profile or self._file, self._settings.get("profiling")
        if self._secret not in file.fields:
            return None
        if self._profile or "profiling" in file.parts:
            rows = file.parts.get("profiling", range(file.traces))[:count]
        else:
            count = count or 5 * len(self._rows) // 6
            rows, self._rows = self._rows[:count], self._rows[count:]
            file.notes.append(
                f"The first {len(rows):,} traces served for profiling. If they have the attacked "
                "key, that flatters the attack; --profile names another file."
            )
        return _read(file, rows, lambda done, planned: None)

    def victims(self) -> list[Victim]:
        splits = self._settings.get("splits") or 1
        each = self._settings.get("traces") or len(self._rows) // splits
        if each * splits <= len(self._rows) + self._file.left_out:
            each = min(each, len(self._rows) // splits)
        if not 0 < each * splits <= len(self._rows):
            raise LeaklabError(
                f"{self._file.path} has {len(self._rows):,} traces to attack, which is too few; "
                "lower --traces, --splits or --profiling"
            )
        return [self._victim(self._rows[n * each : (n + 1) * each]) for n in range(splits)]

    def _victim(self, rows: range) -> Victim:
        blocks = _public(lambda: self._file.blocks(rows), self.sizes)
        if self._secret not in self._file.fields:
            return Victim(blocks, len(rows), None)
        keys = np.concatenate([*self._file.values(self._secret, rows)])
        if not (others := (keys != keys[0]).any(axis=1)).any():
            return Victim(blocks, len(rows), keys[0].tobytes())
        if 2 * np.unique(keys, axis=0, return_counts=True)[1].max() > len(rows):
            first, other = self._file.row(rows[0]), self._file.row(rows[others.argmax()])
            raise LeaklabError(
                f"most traces of {self._file.path} have one {self._secret}, but it changes between "
                f"row {first} and row {other}; mend or remove the rows that differ"
            )
        guessed = self._aim.as_guessed({self._secret: keys})[self._secret]

        def with_differences() -> Iterator[Block]:
            done = 0
            for samples, public in blocks():
                differences = guessed[done : (done := done + len(samples))] ^ guessed[0]
                yield Block(samples, public | {self._secret: differences})

        return Victim(with_differences, len(rows), keys[0].tobytes())

    def to_json(self) -> dict[str, Any]:
        origin = self._file.to_json()
        if self._profile:
            origin["notes"] += [f"In the profiling file: {note}" for note in self._profile.notes]
        return origin | {"notes": list(dict.fromkeys(origin["notes"]))}


def _rows_needed(request: Request, file: TraceFile) -> int | None:
    """If the attack takes just the first ones."""
    settings = request.settings
    is_plain = request.name == "cpa" and (settings.get("order") or 1) == 1 and not file.parts
    return (settings.get("traces") or 0) * (settings.get("splits") or 1) if is_plain else None


@contextmanager
def open_trace_sets(request: Request, aim: Intermediate) -> Iterator[TraceSets]:
    source, settings, secret = request.source, request.settings, aim.secret
    with ExitStack() as stack:
        if isinstance(source, Setup):
            own = stack.enter_context(
                open_device(replace(source, inputs={}, probes=settings.get("probes") or {}))
            )
            yield _Emulated(own, stack.enter_context(open_device(source)), settings, secret)
            return
        refuse_emulation({"probes": settings.get("probes")})
        profile = None
        if (given := settings.get("profile")) is not None:
            opened = open_traces(given, fields=settings.get("fields"), window=request.window)
            profile = screened(stack.enter_context(opened))
            profile.require(secret)
        yield _Stored(screened(source, _rows_needed(request, source)), profile, settings, aim)
