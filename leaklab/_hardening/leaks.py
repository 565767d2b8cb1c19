"""The gate's findings, as places in the program where two shares meet, and the cures for each."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from leaklab._assessment.record import AssessmentRecord
from leaklab._findings.finding import Finding, Gap, Place
from leaklab._models.components import DESCRIPTIONS

_FIRST, _SECOND = ("operands", "first"), ("operands", "second")
_EITHER = ("operands", "second", "first")
#: By component, and then by latch: the kinds of wipe that each clear it, the cheapest first.
_CURES: dict[str, tuple[tuple[str, ...], ...]] = {
    "register": (("register",),),
    "memory": (("cell",),),
    "bus": (("store", "load", "plain store"),),
    "address": (("store", "load", "plain store"),),
    "data": (("store", "load", "plain store"),),
    "stored": (("store", "plain store"),),
    "loaded": (("load",),),
    "read_bus": (("load",),),
    "alu": ((*_EITHER, "load", "store", "register"),),
    "operand": ((*_FIRST, "load", "store"), (*_EITHER, "store", "register")),
    "held_operand": ((*_FIRST, "load", "store"), (*_SECOND, "store")),
    "port": ((*_EITHER, "store", "guard"), _SECOND, ("plain store",)),
    "elmo_operand": ((*_EITHER, "register", "cell", "guard"), _EITHER),
    "elmo_bus": (("load",), ("plain store",)),
}


class Leak(NamedTuple):
    site: int
    """An instruction's number, or a negative one that stands for code in no listing."""
    component: str
    order: int
    latch: int = 0
    earlier: int | None = None
    """What left the other share, if that is known and in a listing."""
    inputs: frozenset[str] = frozenset()
    """The input classes that show it."""
    is_value: bool = False
    """No two values meet here, so nothing between them can help."""

    @property
    def key(self) -> tuple[int, str, int]:
        return self.site, self.component, self.order

    @property
    def cures(self) -> tuple[str, ...]:
        return () if self.is_value else _CURES[self.component][self.latch]

    @property
    def reason(self) -> str:
        name_of = DESCRIPTIONS[self.component].place
        assert name_of
        plain = {"register": "a register", "memory": "a memory cell"}
        return f"shares met in {plain.get(self.component) or name_of(self.latch)}"


def kinds_for(weights: Mapping[str, float]) -> frozenset[str]:
    """The first choice of wipe for each component of a model. ELMO has no weights."""
    names = weights or ("elmo_operand", "elmo_bus", "register", "stored")
    return frozenset(kinds[0] for name in names for kinds in _CURES.get(name, ()))


def leaks_of(
    result: AssessmentRecord, numbers: Mapping[int, int], weights: Mapping[str, float]
) -> list[Leak]:
    """`numbers` gives the instruction at each address."""
    found: dict[tuple[int, str, int, int], Leak] = {}
    for finding in result.findings:
        if finding.kind == "power" and not finding.declassified:
            for leak in _of_finding(finding, numbers, weights):
                found.setdefault((*leak.key, leak.latch), leak)
    return list(found.values())


def _of_finding(
    finding: Finding, numbers: Mapping[int, int], weights: Mapping[str, float]
) -> Iterator[Leak]:
    def site(place: Finding | Place) -> int:
        return numbers.get(place.address, ~zlib.crc32(place.function.encode(errors="replace")))

    gaps: list[Gap] = [g for path in finding.paths if not path.declassified for g in path.gaps]
    order, inputs = finding.order or 1, frozenset(gap.inputs for gap in gaps)
    components = list(dict.fromkeys(gap.component for gap in gaps if gap.order == order))
    if finding.partner:
        # One of the samples holds two shares. If this one can be a plain value, it is another.
        is_plain = any(name not in _CURES and name != "elmo" for name in components)
        others = [site(each) for each in (finding.partner, finding.third) if each]
        everything = [name for name in weights or ("elmo_operand", "elmo_bus") if name in _CURES]
        suspects = [(site(finding), name) for name in components if name in _CURES and not is_plain]
        suspects += [(other, name) for other in others for name in everything if not suspects]
        for place, name in suspects:
            for latch in range(len(_CURES[name])):
                yield Leak(place, name, order, latch, inputs=inputs)
        if not suspects:
            yield Leak(site(finding), "values", order, inputs=inputs, is_value=True)
        return
    # A value that leaks alone also leaks against whatever came before it.
    is_bare = "result" in components or bool(finding.output)
    met = [each for each in finding.transitions if each.component in _CURES and not is_bare]
    for each in met:
        name_of, latches = DESCRIPTIONS[each.component].place, range(len(_CURES[each.component]))
        assert name_of
        latch = next((k for k in latches if name_of(k) == each.meet_in), 0)
        earlier = numbers.get(each.earlier.address) if each.earlier else None
        own = frozenset(gap.inputs for gap in gaps if gap.component == each.component)
        yield Leak(site(finding), each.component, order, latch, earlier, own or inputs)
    explained = {"elmo" if name.startswith("elmo") else name for name in (e.component for e in met)}
    for name in (name for name in components if name not in explained):
        yield Leak(site(finding), name, order, inputs=inputs, is_value=True)
