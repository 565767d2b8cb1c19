"""The mutation test: what the gate says of each mutant, beside whether it really leaks."""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import leaklab
from leaklab._simulation.bench import open_bench
from leaklab._simulation.setup import Setup
from leaklab._studies.calibration.subjects import GUARDS, SHUT, Subject
from leaklab._studies.calibration.witnesses import LARGE, SMALL, Witness
from leaklab._support.files import suggest, to_json, write_text
from leaklab.errors import LeaklabError

#: The witness knows this model's components.
MODEL = "transition"


class Build(NamedTuple):
    core: str
    compiler: str
    opt: str


@dataclass(frozen=True)
class Trial:
    """The subject in one build, as it is or with one fault."""

    subject: Subject
    build: Build
    seed: int
    fault: str | None = None
    guard: str = "always"

    def run(self, folder: Path) -> dict[str, Any]:
        parts = (self.fault, self.guard) if self.fault else ("original",)
        manifest = folder / ("-".join([*parts, *self.build]).replace(" ", "-") + ".toml")
        source = self.subject.source(self.fault, self.guard)
        self.subject.write(manifest, source, self.build.core)
        target = leaklab.build(manifest, compiler=self.build.compiler, opt=self.build.opt)
        return {
            "subject": self.subject.driver.stem,
            "channel": "power" if self._is_masked else "timing",
            "kind": self.subject.faults[self.fault].kind if self.fault else "original",
            "fault": self.fault or "",
            "guard": self.guard if self.fault else "",
            **self.build._asdict(),
            "seed": self.seed,
            **self._truth(target),
            **self._verdict(target),
        }

    @property
    def _is_masked(self) -> bool:
        return self.subject.shares > 1

    def _truth(self, target: leaklab.Target) -> dict[str, Any]:
        opening = GUARDS[self.guard].opening
        with open_bench(Setup.of(target, {"threads": 1})) as bench:

            def differs(setting: tuple[int, int], traces: int) -> str:
                witness = Witness(bench, setting, self.seed)
                return witness.of_power(traces) if self._is_masked else witness.of_timing()

            # A compiler may move a fault out of its guard, and the mutant then leaks either way.
            shut = differs(SHUT, SMALL) if opening != SHUT else ""
            witness = differs(opening, SMALL) or shut
            if self._is_masked and not witness:
                witness = differs(opening, LARGE)
        return {"witness": witness, "leaks when shut": bool(shut)}

    def _verdict(self, target: leaklab.Target) -> dict[str, Any]:
        (result,) = leaklab.check(
            target, model=MODEL, timing_only=not self._is_masked, seed=self.seed, threads=1
        ).assessments
        causes = sorted({finding.cause for finding in result.findings})
        is_of_power = any(finding.kind == "power" for finding in result.findings)
        # A fault in masking that is caught by its timing alone would flatter the tests of power.
        verdict = "other" if result.leaks and is_of_power != self._is_masked else result.verdict
        return {"verdict": verdict, "said": "; ".join(causes or result.reasons)}


def mutate(
    result: Path,
    folder: Path,
    subject: Path,
    builds: list[str],
    faults: list[str] | None,
    guards: list[str],
    copies: int,
    seed: int,
) -> None:
    """Each fault goes under each guard into `copies` of the builds whose original is sound."""
    read, seeds = Subject.read(subject), itertools.count(seed)
    for name in set(faults or ()) - read.faults.keys():
        raise LeaklabError(f"{subject} has no fault {name!r}{suggest(name, read.faults)}")
    chosen = [Build(*build.split()) for build in builds]
    rows = [Trial(read, build, next(seeds)).run(folder) for build in chosen]
    sound = [build for build, row in zip(chosen, rows, strict=True) if not row["witness"]]
    turns = _in_turn(sound, random.Random(f"{seed} {subject.stem}"))
    for fault, guard in itertools.product(faults or read.faults, guards):
        for build in itertools.islice(turns, min(copies, len(sound))):
            rows.append(Trial(read, build, next(seeds), fault, guard).run(folder))
    write_text(result, to_json(rows))


def _in_turn(builds: list[Build], chance: random.Random) -> Iterator[Build]:
    """Each as often as any other, in an order that ties none to a guard."""
    while builds:
        yield from chance.sample(builds, len(builds))
