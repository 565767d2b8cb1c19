"""Findings and statements in words."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from leaklab._findings.finding import Finding, Place, Witness
from leaklab._findings.listing import Listings
from leaklab._gate import triage
from leaklab._gate.record import Absent, Judged
from leaklab._gate.triage import Statement
from leaklab._models.components import ACCELERATOR
from leaklab._report import text
from leaklab._target.firmware import Frame

_TIMING = {
    "branch": "The secret decides whether this jump or memory access happens, or where it goes.",
    "latency": "This instruction's time depends on the secret.",
    "address": "The address of this access depends on the secret.",
}
_TESTS = {"distribution": "in the test of its distribution", "bits": "in the test of its bits"}
#: Longer inputs are cut; the JSON has them whole.
_HEX_DIGITS = 64


def bits(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}" if value >= 10 else f"{value:.2g}"


def strength(statement: Statement) -> str:
    path = statement.worst.path
    if statement.worst.finding.kind != "power":
        return "forced" if path.forced else ""
    size = f"{bits(statement.bits)} bits, " * (statement.bits is not None)
    order = f" at order {path.order}" * (path.order != 1)
    return f"{size}|t| {text.number(path.t or 0)}{order}"


def gone(absent: Absent) -> str:
    entry = absent.entry
    callers = [route.callers[0] for route in entry.paths if route.callers not in ("any", [])]
    through = f", called by {text.some(callers, 2)}" * bool(callers)
    return f"{entry.kind}: `{entry.instruction or entry.source}` in {entry.function}{through}"


def _witness(witness: Witness) -> str:
    def cut(value: str) -> str:
        return value[:_HEX_DIGITS] + "..." * (len(value) > _HEX_DIGITS)

    def spelled(inputs: Mapping[str, str], names: Sequence[str]) -> str:
        return " ".join(f"{name}={cut(inputs[name])}" for name in names if name in inputs)

    first, second = witness.first, witness.second
    same = [name for name in first if first[name] == second.get(name)]
    differing = [name for name in {**first, **second} if name not in same]
    drawn = witness.traces and "the random bytes of traces {} and {}".format(*witness.traces)
    shared = f", both with {spelled(first, same)}" * bool(same)
    pair = f"{spelled(first, differing)} and {spelled(second, differing)}"
    apart = ", with ".join(filter(None, (pair * bool(differing), drawn)))
    return f"Inputs that show it: {apart}{shared}."


class Wording:
    def __init__(self, listings: Listings) -> None:
        self.listings, self.sources = listings, listings.sources

    def where(self, place: Finding | Place | Frame) -> str:
        return text.where(place, self.sources)

    def headline(self, statement: Statement) -> str:
        figures = strength(statement)
        cause = statement.worst.finding.cause
        return f"{cause} in {self.where(statement.place)}" + f": {figures}" * bool(figures)

    def instruction(self, finding: Finding) -> str:
        components = f" ({', '.join(finding.components)})" * bool(finding.components)
        return f"{finding.kind}{components}: {self._other(finding)}"

    def _other(self, place: Finding | Place) -> str:
        return f"`{place.instruction}` at {place.address:#010x} in {self.where(place)}"

    def cause(self, finding: Finding) -> list[str]:
        if finding.kind != "power":
            return [_TIMING[finding.kind]]
        if finding.output:
            return [f"It shows the output `{finding.output}`, and nothing more of the secret."]
        said = []
        if finding.cause.startswith("unmasked"):
            said.append("It handles a value that depends on the secret and has no mask.")
        transitions = finding.transitions
        if said:
            # Without a mask every transition leaks, and one example will do.
            apart = (t for t in transitions if t.earlier and t.earlier.address != finding.address)
            transitions = (*apart, *transitions)[:1]
        for transition in transitions:
            if transition.meet_in == ACCELERATOR:
                said.append(f"While it runs, {ACCELERATOR} change.")
                continue
            if not transition.earlier:
                old = "the one there on entry"
            elif transition.earlier.address == finding.address:
                old = "another from this same instruction"
            else:
                old = f"the one left by {self._other(transition.earlier)}"
            said.append(f"In {transition.meet_in} its value follows {old}.")
        if finding.test in ("distribution", "bits"):
            said.append("The means agree, but which values occur depends on the secret.")
        if partners := [self._other(each) for each in (finding.partner, finding.third) if each]:
            said.append(f"It leaks together with {' and '.join(partners)}.")
        return list(dict.fromkeys(said))

    def verdict(self, judged: Judged) -> list[str]:
        """What to do, or why nothing need be done."""
        if judged.path.declassified:
            return [f"Declassified: {judged.path.declassified}"]
        said = [f"Grown: {way}." for way in judged.growth]
        if judged.new_call is not None:
            said.append("The baseline has this leak, but not through this call.")
        if judged.is_minor:
            said.append("Its effect is within --fail-above, so it does not fail the gate.")
        if gaps := judged.unreviewed:
            components = text.some(sorted({gap.component for gap in gaps}), 3)
            classes = text.some(list(dict.fromkeys(gap.inputs for gap in gaps)), 3)
            said.append(f"Not yet reviewed: {components} in the input classes {classes}.")
        said += [f"Accepted because: {judged.reason}"] * bool(judged.reason)
        return [*said, f"Remedy: {judged.finding.remedy}"]

    def evidence(self, judged: Judged) -> list[str]:
        finding, path = judged.finding, judged.path
        names = text.some([f"`{name}`" for name in path.secrets], 6)
        said = [f"The secret comes from {names}."] * bool(names)
        if finding.kind == "power":
            return [_effect(judged), *said, _chips(finding)]
        if path.forced:
            said.append(
                "Forced: no input reached this code, so a branch was turned to get here. The path "
                "may be impossible."
            )
        elif path.witness:
            said.append(_witness(path.witness))
        elif finding.t is None:
            said.append("No two runs differed here; it was found by following the secret's bits.")
        return said

    def stack(self, judged: Judged, place: Frame) -> list[str]:
        """From `place`, the user's own frame: first what it calls, then what calls it."""
        frames = triage.stack(judged)
        own = frames.index(place) if place in frames else 0
        inward = [f"which calls {self.where(frame)}" for frame in reversed(frames[:own])]
        outward = [f"called by {self.where(frame)}" for frame in frames[own + 1 :]]
        return [self.where(frames[own]), *inward, *outward]

    def sentences(self, statement: Statement) -> list[str]:
        """All about its worst finding, and how much more there is."""
        worst = statement.worst
        frames = self.stack(worst, statement.place)
        return [
            f"{self.instruction(worst.finding)}.",
            *self.cause(worst.finding),
            *self.verdict(worst),
            *self.evidence(worst),
            *[f"Call stack: {', '.join(frames)}."] * (len(frames) > 1),
            *self.rest(statement),
        ]

    def rest(self, statement: Statement) -> list[str]:
        own, *others = statement.findings
        more = len(own) - 1 + own[0].finding.unlisted_paths
        said = [f"It leaks on {text.count(more, 'more call path')}."] * bool(more)
        names = [
            f"`{paths[0].finding.instruction}`"
            + f" ({triage.tag(paths[0])})" * (triage.tag(paths[0]) != statement.tag)
            for paths in others
        ]
        return said + [f"Also leaking here: {text.some(names, 3)}."] * bool(names)


def _effect(judged: Judged) -> str:
    finding, path = judged.finding, judged.path
    effect = path.effect or 0
    parts = [f"{effect:.2g} standard deviations" if math.isfinite(effect) else "two constants"]
    if path.bits is not None:
        parts.append(f"means {bits(path.bits)} bits apart")
    elif apart := max((gap.size for gap in path.gaps if gap.is_of_means), default=0):
        parts.append(f"means {apart:.2g} apart")
    if means := [gap for gap in path.gaps if gap.is_of_means]:
        parts.append(f"most in the input class `{max(means, key=lambda gap: gap.size).inputs}`")
    elif classes := list(dict.fromkeys(f"`{gap.inputs}`" for gap in path.gaps)):
        parts.append(f"in the input classes {text.some(classes, 3)}")
    repeats = f"; leaks on {path.visits:,} visits" * (path.visits > 1)
    t = text.number(path.t or 0)
    how = _TESTS.get(finding.test or "", f"at order {path.order}")
    return f"|t| = {t} {how}: {', '.join(parts)}{repeats}."


def _chips(finding: Finding) -> str:
    if finding.shown_on:
        return f"Chips on which such an effect was measured: {', '.join(finding.shown_on)}."
    return "None of the measurements behind the bundled models shows such an effect."
