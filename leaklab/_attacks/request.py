"""What the user asked for, and what an attack takes."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, cast

from leaklab._attacks.record import AttackRecord
from leaklab._inputs.population import Values
from leaklab._inputs.sharing import Bytes
from leaklab._simulation.setup import MOST_TRACES, Progress, Setup
from leaklab._support.plugins import Function
from leaklab._tracefiles.reader import Fields, Stored
from leaklab.errors import LeaklabError

if TYPE_CHECKING:
    from leaklab._tracefiles.tracefile import TraceFile


class Settings(TypedDict, total=False):
    """The options that only attacks take. Each attack takes some, and refuses the others."""

    traces: int | None
    """Traces of each attacked key."""
    profiling: int | None
    """Traces of the attacker's own device, under other keys."""
    keys: int | None
    """How many devices are attacked, each with its own key."""
    repeats: int | None
    """Traces of each message."""
    point: str | None
    """`decoder` or `encoder`."""
    method: str | None
    """Against shuffling `order` or `weight`, and against masking `bits` or `coefficients`."""
    classifier: str | None
    """`template` or `neural`, for an attack that can use either."""
    labels: str | Function | None
    """A function from the buffers to each trace's intermediate values."""
    secret: str | None
    """The buffer that `labels` takes the key from."""
    order: int | None
    """From 2 to 4, attack centred products of so many samples."""
    distance: int | None
    """How far apart those may be. CPA then tries all such products, and needs no profiling."""
    shift: int | None
    """Align each trace, moving it by at most this many samples."""
    points: int | None
    """How many samples to keep for each key byte."""
    templates: str | None
    """`linear`, `pooled` or `lda`."""
    network: str | Function | None
    """`mlp`, `cnn`, or a function from the numbers of points and classes to a Keras model."""
    graph: str | os.PathLike[str] | None
    """For `sasca`: a factor graph in SCALib's format."""
    probes: Mapping[str, str] | None
    """For `sasca`: values of the profiled device that `labels` may use, as in `trace`."""
    splits: int | None
    """Cut a file's traces into this many separate attacks."""
    profile: Stored | None
    """A trace file, or arrays, to profile on."""
    fields: Fields | None
    """Which bytes of a file's unnamed data are which buffer."""
    save: str | os.PathLike[str] | None
    """Write the trained model to this `.npz` file."""
    load: str | os.PathLike[str] | None
    """Use a saved model instead of profiling."""


@dataclass(frozen=True)
class Request:
    name: str
    settings: Settings
    seed: int
    source: Setup | TraceFile
    progress: Progress
    window: str | None = None
    """Of a file; a target's is in its setup."""

    @property
    def setup(self) -> Setup:
        """For an attack that chooses its inputs, which a file cannot answer."""
        if not isinstance(self.source, Setup):
            raise LeaklabError(f"the attack {self.name!r} needs a target here, not a trace file")
        return self.source


#: By option: the numbers or the words that it may be, or None for any value.
Allowed: TypeAlias = dict[str, range | tuple[str, ...] | None]
MOST_ORDER = 4
_COUNTS = {
    "traces": range(1, MOST_TRACES + 1),
    "profiling": range(64, MOST_TRACES + 1),
    "keys": range(1, 1001),
    "splits": range(1, 1001),
}


def usual(*names: str) -> Allowed:
    """Options that mean the same to every attack that takes them."""
    return {name: _COUNTS.get(name) for name in names}


@dataclass(frozen=True)
class Offer:
    run: Callable[[Request], AttackRecord]
    options: Allowed

    def checked(self, name: str, settings: Settings) -> Settings:
        if unused := settings.keys() - self.options.keys():
            raise LeaklabError(
                f"--{min(unused)} does not apply to the attack {name!r} on this target"
            )
        values: dict[str, Any] = dict(settings)
        for key, value in values.items():
            allowed = self.options[key]
            if isinstance(allowed, range) and not allowed.start <= value < allowed.stop:
                raise LeaklabError(
                    f"--{key} must be from {allowed[0]} to {allowed[-1]:,}, not {value}"
                )
            if isinstance(allowed, tuple):
                values[key] = value.lower()
                if values[key] not in allowed:
                    raise LeaklabError(f"--{key} must be {' or '.join(allowed)}, not {value!r}")
        return cast(Settings, values)


@dataclass(frozen=True)
class Derived:
    """Bytes that are guessed in place of the secret, and from which it follows."""

    name: str
    of: Callable[[Bytes], Bytes]
    """From rows of secrets."""
    secret: Callable[[bytes], bytes]


@dataclass(frozen=True)
class Intermediate:
    """The values that CPA and the profiled attacks aim at, unless the user gives `labels`."""

    labels: Function
    secret: str
    size: int
    confirm: Callable[[bytes, Values], bool | None] = lambda key, buffers: None
    """Whether a key explains some traces' public buffers; None if they cannot tell."""
    operation: str = ""
    """The operation whose window holds the values, if the manifest has one of this name."""
    derived: Derived | None = None
    """What `labels` takes under the secret's name, if not the secret."""
    may_be: tuple[Derived, ...] = ()
    """What else a user's labels may take it for. Only `confirm` can show that they do."""

    def as_guessed(self, buffers: Values) -> Values:
        if not self.derived:
            return buffers
        return buffers | {self.secret: self.derived.of(buffers[self.secret])}
