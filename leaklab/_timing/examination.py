"""The timing check: from a bench and its classes of inputs to findings, doubts and coverage."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from leaklab import _native
from leaklab._findings.coverage import Coverage
from leaklab._findings.excuses import Excuse, Excuses
from leaklab._findings.finding import Finding
from leaklab._inputs.classes import Classes
from leaklab._inputs.population import FRESH, RANDOM_CLASS, Batch, Population
from leaklab._simulation.bench import Bench, population_of
from leaklab._simulation.setup import Setup
from leaklab._support.files import MIB
from leaklab._target.starting import refuse_unfilled
from leaklab._target.target import Target
from leaklab._timing import answers, coverage
from leaklab._timing.secrets import Secrets, input_size
from leaklab._timing.survey import Survey, own_groups
from leaklab._timing.tracking import Inputs, Report, Tracker
from leaklab.errors import LeaklabError

#: The tracker is offered this many inputs of each sort, and takes what its time allows.
_MOST_INPUTS, _MOST_INSTRUCTIONS, _MOST_BYTES = 128, 4_000_000, 8 * MIB
_FEWEST_INPUTS = 4
_FIRST = np.ones(1, np.uint32)


@dataclass(frozen=True)
class Scope:
    thorough: bool
    """The gate's check: of all calls, with a search, forced branches and the manifest's answers.
    Otherwise only the window is reported, on the classes' own inputs."""
    addresses: bool = False
    vary: str | None = None
    traces: int = 0
    """How many traces to search for rare paths, if thorough."""


@dataclass(frozen=True)
class Examination:
    findings: list[Finding] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    """Why finding nothing would not mean that there is nothing."""
    window_reasons: list[str] = field(default_factory=list)
    """Likewise, for a test of power alone."""
    notes: list[str] = field(default_factory=list)
    coverage: Coverage | None = None
    excuses: list[Excuse] = field(default_factory=list)
    """Of values, and assumptions. Those of code are listed by `Excuses`."""
    publishes: bool = False
    """Whether a value was declared public, after which the classes may rightly part."""
    costs: list[NDArray[np.uint64]] = field(default_factory=list)
    """If thorough, by group: each call's return value, instructions and cycles."""
    opened: list[Batch] = field(default_factory=list)
    """The inputs with which the search sent a decision a new way."""


def examine(
    bench: Bench, classes: Classes, excuses: Excuses, scope: Scope, rare: Sequence[Batch] = ()
) -> Examination:
    """`rare` are inputs that are known to reach code which most do not."""
    setup, target = bench.setup, bench.setup.target
    secrets = Secrets(setup, classes.population, scope.vary)
    tracker = Tracker(setup, secrets, thorough=scope.thorough, addresses=scope.addresses)
    seen = Survey(bench, classes, scope.traces) if scope.thorough else None
    inputs = _inputs(bench, classes, seen, rare)
    report = tracker.follow(inputs)
    findings = tracker.findings(report, excuses)
    # Time may limit the list of leaks, but never make a pass.
    if report["counts"]["unfollowed"] and all(finding.declassified for finding in findings):
        report = tracker.follow(inputs, exhaustive=True)
        findings = tracker.findings(report, excuses)
    if not secrets.buffers and not report["read"]:
        raise LeaklabError(
            'nothing is secret; give a buffer role = "secret", stub the source of randomness, or '
            "use --vary"
        )
    opened = [
        (np.array([number], np.uint32), np.frombuffer(bytes.fromhex(row), np.uint8)[np.newaxis])
        for number, row in report["opened"]
    ]
    if target.layout.may_be_unfilled:
        # Between them, these inputs take every jump that any was seen to take.
        for _, rows in (*inputs.needed, *inputs.needed_foreign, *opened):
            for row in rows:
                refuse_unfilled(target.layout, row.tobytes())
    covered = coverage.coverage_of(target, report)
    overruns = tracker.overruns(report)
    reasons = [f"{text}; check its `size`" for text in overruns[True]]
    reasons += coverage.never_read(target, secrets, report, thorough=scope.thorough)
    publishes = bool(report["marks"] or report["released"])
    if report["overflowed"]:
        reasons.append("there are too many call paths to keep apart; check a smaller operation")
    notes = _notes(covered, report, overruns[False])
    if seen:
        if seen.traces < scope.traces:
            notes.append(
                f"These calls are long and take many paths, so {seen.traces} of the "
                f"{scope.traces} traces ran; a larger --traces allows more time."
            )
        returned = np.concatenate([seen.costs[group][:, 0] for group in classes.pairs[0]])
        reasons += answers.wrong_returns(target.manifest, returned)
        reasons += answers.wrong_answers(setup, classes) + coverage.mostly_unreached(covered)
        is_explained = publishes or any(f.kind != "address" for f in findings)
        if not is_explained and seen.classes_differ():
            reasons.append(
                "calls take other times with a fixed secret than with a random one, though no "
                "secret reaches a branch; if a public buffer is made from the secret, make it "
                "secret"
            )
    return Examination(
        findings,
        reasons,
        coverage.inlined_window(target, setup.window, report),
        notes,
        covered,
        _excuses(target, tracker, report, scope) + secrets.assumptions(),
        publishes,
        seen.costs if seen else [],
        opened,
    )


def instructions_on_secrets(
    bench: Bench, population: Population, batches: Iterable[Batch]
) -> set[int]:
    """The addresses of those that handle a secret or a share in these traces."""
    tracker = Tracker(bench.setup, Secrets(bench.setup, population, None))
    inputs = Inputs([population.batch(_FIRST, RANDOM_CLASS)], needed_foreign=list(batches))
    return set(tracker.follow(inputs, exhaustive=True)["handled"])


@contextmanager
def naming_overruns(setup: Setup) -> Iterator[None]:
    """Where a fault came from running off the end of a buffer, say that."""
    try:
        yield
    except _native.Fault as fault:
        found = []
        if fault.kind == "unmapped":
            population = population_of(setup, assessing=True)
            tracker = Tracker(setup, Secrets(setup, population, None))
            with suppress(LeaklabError):
                report = tracker.follow(Inputs([population.batch(_FIRST, RANDOM_CLASS)]))
                found = tracker.overruns(report)[True]
        if found:
            raise LeaklabError(f"{found[0]}; check its `size`") from None
        raise


def _inputs(bench: Bench, classes: Classes, seen: Survey | None, rare: Sequence[Batch]) -> Inputs:
    first = classes.batch(_FIRST, 0)
    instructions = seen.instructions if seen else bench.pilot(first)
    by_size = _MOST_BYTES // (input_size(bench.setup.target) + 1)
    count = max(min(_MOST_INPUTS, _MOST_INSTRUCTIONS // instructions, by_size), _FEWEST_INPUTS)
    numbers, own = np.arange(2 * count, dtype=np.uint32), own_groups(classes)
    once = dict(classes.batches(numbers[:2]))
    fresh = [classes.population.batch(numbers[:count], FRESH)] if seen else []
    return Inputs(
        needed=[first, *(seen.own if seen else [])],
        needed_foreign=[*(seen.foreign if seen else []), *rare],
        others=[*(once[group] for group in own[1:]), classes.batch(numbers[3::2].copy(), 0)],
        others_foreign=[*fresh, *(batch for group, batch in once.items() if group not in own)],
    )


def _notes(covered: Coverage, report: Report, overruns: list[str]) -> list[str]:
    notes = [
        f"Other public inputs lead to a {text}; the secret was not followed past it."
        for text in overruns
    ]
    if covered.stand_ins:
        notes.append(
            f"This result covers your own code alone. The secret also passed through leaklab's "
            f"stand-ins for {', '.join(covered.stand_ins)}, and your toolchain's versions may "
            "branch; to test those, link the firmware yourself and give it as `elf`."
        )
    if unfollowed := report["counts"]["unfollowed"]:
        notes.append(
            f"There may be more findings: {unfollowed} calls that take other paths were not "
            "followed, for want of time."
        )
    if skipped := report["counts"]["skipped"]:
        notes.append(
            f"{skipped} branches that went one way only were not forced, for want of time."
        )
    return notes


def _excuses(target: Target, tracker: Tracker, report: Report, scope: Scope) -> list[Excuse]:
    listed = [
        Excuse(release.what, release.reason, index in report["released"])
        for index, release in enumerate(tracker.releases)
    ]
    frames = target.firmware.locate(report["marks"])
    places = dict.fromkeys(str(frames[mark][0]) for mark in report["marks"])
    listed += [
        Excuse(f"memory marked in {place}", "VALGRIND_MAKE_MEM_DEFINED", True) for place in places
    ]
    if not target.manifest.memory.flash_cache and not scope.addresses:
        listed.append(Excuse("reads of flash at secret addresses", "flash_cache = false", True))
    return listed
