"""One instruction that gives the secret away, with what is needed to understand and mend it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from leaklab._models.components import ACCELERATOR, remedy_for, shown_on
from leaklab._target.firmware import Firmware, Frame

Kind = Literal["power", "branch", "latency", "address"]
#: What found a leak of power: a t-test of one sample, a test of one word's distribution or of its
#: bits, or a t-test of the product of several samples.
Test = Literal["moment", "distribution", "bits", "tuple"]
INFINITE_T = "infinite: the statistic is constant in each class, and differs between them"
_NO_T = "undefined: found by following the secret's bits, not by a statistic"

_CAUSES = {"branch": "secret branch", "latency": "variable latency", "address": "secret address"}
#: Of which there are too many to tell causes apart by.
_PLACES = {"register": "a register", "memory": "a memory cell"}
_HARDEN = " `leaklab harden` can repair this."
_REMEDIES = {
    "unmasked": "Mask this code, or check it with --timing-only if power is no threat to it.",
    "output": "If `{}` is published, give its buffer `public = true`; else return it in shares.",
    "follows": "The earlier value has no mask, so nothing put between the two helps. Mask it.",
    "accelerator": "Use a masked mode of the accelerator, or give it a key for one use only.",
    "branch": "Compute both outcomes and select with a mask, or compare without stopping early.",
    "latency": "Replace it with multiplications and shifts whose time does not depend on the data.",
    "address": "Read the whole table and select with a mask, or compute the entry instead.",
    "bivariate": (
        "Between them these instructions handle all the shares. Keep shares apart and refresh "
        "them; if each handles just one, only more shares or shuffling will help."
    ),
    "distribution": (
        "Give every bit a uniform random bit of its own: this mask is narrow, biased or reused, or "
        "the word holds two shares."
    ),
    "order": "Shares are handled together; keep them in separate words and instructions.",
}


@dataclass(frozen=True)
class Place:
    """An instruction and where it comes from."""

    address: int
    instruction: str
    function: str
    file: str | None
    line: int | None


def place_of(firmware: Firmware, address: int) -> Place:
    frame = firmware.locate([address])[address][0]
    return Place(address, firmware.disassemble(address), frame.function, frame.file, frame.line)


@dataclass(frozen=True)
class Transition:
    """Two values that follow each other in one place."""

    component: str
    meet_in: str
    earlier: Place | None
    """What left the old value; None if it was there on entry."""


@dataclass(frozen=True, slots=True)
class Gap:
    """A confirmed difference in one component, for one class of inputs, on one call path."""

    component: str
    inputs: str
    """The name of the input class, such as `sparse`."""
    size: float
    """The largest gap between the means, in the model's units."""
    error: float = 0.0
    """The standard error of `size`."""
    visits: int = 1
    """At how many program positions this component leaks for this class."""
    order: int = 1
    """The lowest at which it leaks."""
    test: Test = "moment"

    @property
    def is_of_means(self) -> bool:
        return self.order == 1 and self.test == "moment"


def sizes(gaps: Sequence[Gap]) -> dict[str, dict[str, float]]:
    """By component and input class."""
    table: dict[str, dict[str, float]] = {}
    for gap in gaps:
        table.setdefault(gap.component, {})[gap.inputs] = float(f"{gap.size:.4g}")
    return table


def in_bits(gaps: Sequence[Gap], weights: Mapping[str, float], errors: float = 0) -> float | None:
    """By how many bits set or flipped the classes' means differ at most, plus so many standard
    errors. None if the model counts no bits, or a component leaks in another way than its mean."""
    most, counted = 0.0, set()
    for gap in gaps:
        if gap.is_of_means and gap.component in weights:
            most = max(most, (gap.size + errors * gap.error) / abs(weights[gap.component]))
            counted.add(gap.component)
    return most if gaps and all(gap.component in counted for gap in gaps) else None


@dataclass(frozen=True)
class Witness:
    """Two calls whose timing differs at the finding. Each gives its input buffers in hex."""

    first: Mapping[str, str]
    second: Mapping[str, str]
    traces: tuple[int, int] | None = None
    """Their numbers, where those choose what a stub or the generator of randomness gives."""


@dataclass(frozen=True, slots=True)
class CallPath:
    """One chain of calls through which an instruction leaks."""

    callers: tuple[Frame, ...] = ()
    """Each at the line of its call, innermost first. Inlined calls count like any other."""
    calls: tuple[int, ...] = ()
    """The addresses of the call instructions, innermost first."""
    secrets: tuple[str, ...] = ()
    """The buffers, stubs or devices whose secret reached it."""
    visits: int = 0
    """At how many program positions it leaks on this path; 0 where they are not counted."""
    gaps: tuple[Gap, ...] = ()
    witness: Witness | None = None
    """For timing. None if no two runs differed, though the secret reaches the instruction."""
    forced: bool = False
    """Reached only by turning a branch the way that no input did."""
    declassified: str | None = None
    """The reason, if this path is excused."""
    bits: float | None = None
    """The largest gap between means, in bits set or flipped, if the model counts bits."""
    t: float | None = None
    """With `order` and `effect`: as the finding's, but on this path alone."""
    order: int | None = None
    effect: float | None = None

    def to_json(self) -> dict[str, Any]:
        # Unmasked code has thousands of paths, which `asdict` would be slow to copy.
        content = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        content |= {
            "callers": tuple(vars(frame).copy() for frame in self.callers),
            "witness": self.witness and dataclasses.asdict(self.witness),
        }
        if self.t is not None:
            content |= statistic("t", self.t) | statistic("effect", self.effect)
        return content | {"gaps": sizes(self.gaps)}


def call_path(firmware: Firmware, address: int, calls: Sequence[int], **known: Any) -> CallPath:
    """`calls` come outermost first, as the emulator gives them. `known` fills the other fields."""
    inward = tuple(calls[::-1])
    return CallPath(firmware.stack((address,))[1:] + firmware.stack(inward), inward, **known)


@dataclass(frozen=True)
class Finding:
    kind: Kind
    address: int
    instruction: str
    function: str
    file: str | None
    line: int | None
    inlined_in: tuple[Frame, ...] = ()
    """The calls through which `function` was inlined, innermost first."""
    components: tuple[str, ...] = ()
    t: float | None = None
    order: int | None = None
    effect: float | None = None
    """The gap between the classes, in standard deviations."""
    gaps: tuple[float, ...] = ()
    """For each component, the largest gap between the classes' means, in the model's units."""
    visits: int = 0
    """At how many program positions it leaks: the turns of a loop, or the calls."""
    transitions: tuple[Transition, ...] = ()
    partner: Place | None = None
    """The other instruction of a bivariate leak."""
    declassified: str | None = None
    """The manifest's reason, if it excuses this on every path."""
    paths: tuple[CallPath, ...] = ()
    """Every way in which it was reached while it leaked, excused ones too."""
    is_masked: bool = True
    """Whether the target has shares or masks at all."""
    output: str | None = None
    """An output buffer whose final value explains all that this instruction shows."""
    test: Test | None = None
    third: Place | None = None
    """Beside `partner`, where three instructions leak together."""
    unlisted_paths: int = 0
    """On how many more call paths it leaks. `tvla` lists the strongest few, and `check` all."""
    follows_unmasked: bool = False
    """Whether it leaks against an earlier value that has no mask, which no wipe can hide."""

    @property
    def bits(self) -> float | None:
        paths = [path for path in self.paths if not path.declassified] or self.paths
        return max((path.bits for path in paths if path.bits is not None), default=None)

    @property
    def cause(self) -> str:
        """In a few words, by which findings with one cure can be grouped."""
        if self.kind != "power":
            return _CAUSES[self.kind]
        if self.output:
            return "output"
        if not self.is_masked:
            return "unmasked secret"
        if self.partner:
            return "shares combined over time"
        if self.order != 1:
            return "shares handled together"
        if self.test in ("distribution", "bits"):
            return "mask that is not uniform"
        met = [each.component for each in self.transitions]
        if remedy_for(self.components, met) == remedy_for((), ()):
            return "unmasked value"
        if not met:
            return "shares in one word"
        return f"transition in {_PLACES.get(met[0], self.transitions[0].meet_in)}"

    @property
    def others(self) -> list[Place]:
        """The other instructions that take part."""
        places = [
            *(transition.earlier for transition in self.transitions),
            self.partner,
            self.third,
        ]
        return [place for place in places if place]

    @property
    def is_repairable(self) -> bool:
        """Whether it is only a matter of shares that follow each other, as `harden` mends."""
        met = {each.component for each in self.transitions if each.meet_in != ACCELERATOR}
        is_met = all(name in met or name == "elmo" for name in self.components)
        has_masks = self.is_masked and not self.follows_unmasked
        return has_masks and not self.output and bool(met) and is_met

    @property
    def remedy(self) -> str:
        return self._by_hand + _HARDEN * self.is_repairable

    @property
    def _by_hand(self) -> str:
        if self.kind != "power":
            return _REMEDIES[self.kind]
        if self.output:
            return _REMEDIES["output"].format(self.output)
        if any(transition.meet_in == ACCELERATOR for transition in self.transitions):
            return _REMEDIES["accelerator"]
        if not self.is_masked:
            return _REMEDIES["unmasked"]
        if self.order == 1 and self.test in ("distribution", "bits"):
            return _REMEDIES["distribution"]
        if self.order != 1:
            return _REMEDIES["bivariate" if self.partner else "order"]
        if self.follows_unmasked:
            return _REMEDIES["follows"]
        return remedy_for(self.components, [each.component for each in self.transitions])

    @property
    def shown_on(self) -> tuple[str, ...]:
        """The chips on which public measurements showed the effect of one of its components."""
        return shown_on(self.components)

    def to_json(self) -> dict[str, Any]:
        content = dataclasses.asdict(dataclasses.replace(self, paths=()))
        content["paths"] = [path.to_json() for path in self.paths]
        derived = ("bits", "cause", "remedy", "is_repairable", "shown_on")
        content |= {name: getattr(self, name) for name in derived}
        if self.kind == "power" or self.t is not None:
            content |= statistic("effect", self.effect)
        return content | statistic("t", self.t, _NO_T)


def statistic(name: str, value: float | None, undefined: str = "undefined") -> dict[str, Any]:
    """Strict JSON has no infinity, so that becomes null with the reason beside it."""
    if value is not None and math.isfinite(value):
        return {name: value}
    return {name: None, f"{name}_reason": undefined if value is None else INFINITE_T}
