"""Runs the tracker, and turns what it met into findings."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leaklab._findings.excuses import Excuses
from leaklab._findings.finding import CallPath, Finding, Kind, Witness, call_path
from leaklab._inputs.population import Batch
from leaklab._simulation.bench import open_bench
from leaklab._simulation.setup import Setup
from leaklab._target.spans import extent
from leaklab._target.target import Target
from leaklab._timing import bounds
from leaklab._timing.releases import releases
from leaklab._timing.secrets import Secrets, input_offsets, random_sources

#: `Report` in the emulation crate.
Report = dict[str, Any]


def joined(batches: Sequence[Batch]) -> Batch:
    numbers, rows = zip(*batches, strict=True)
    return np.concatenate(numbers), np.ascontiguousarray(np.concatenate(rows))


@dataclass(frozen=True)
class Inputs:
    """Foreign ones need not be valid, so their faults are ignored and their overruns only noted."""

    needed: Sequence[Batch]
    """They reach code that those before them do not."""
    needed_foreign: Sequence[Batch] = ()
    others: Sequence[Batch] = ()
    """They bring other values, and run as far as time allows."""
    others_foreign: Sequence[Batch] = ()


class Tracker:
    """It runs on the lockstep engine, whose machine can be copied at a branch."""

    def __init__(
        self, setup: Setup, secrets: Secrets, *, thorough: bool = False, addresses: bool = False
    ) -> None:
        target = setup.target.with_buffers_apart()
        self._setup = replace(setup, target=target, engine="lockstep")
        self._secrets, self.releases = secrets, releases(target)
        self._fences = bounds.fences(target, secrets)
        flash = ["flash"] * target.manifest.memory.flash_cache
        spans, buffers = input_offsets(target), target.manifest.buffers
        described = [release.described for release in self.releases]
        self._plan = {
            "secrets": secrets.described(target) | {"releases": described},
            "kinds": ["branch", "latency", *(["address"] if addresses else flash)],
            "thorough": thorough,
            "fences": list(self._fences.values()),
            "mutable": secrets.mutable(),
            "carried": [extent(s) for n, s in spans.items() if buffers[n].carried],
            "chain": target.manifest.chain,
        }

    def follow(self, inputs: Inputs, *, exhaustive: bool = False) -> Report:
        sorts = [inputs.needed, inputs.needed_foreign, inputs.others, inputs.others_foreign]
        counts = [sum(len(numbers) for numbers, _ in batches) for batches in sorts]
        batch = joined([batch for batches in sorts for batch in batches])
        with open_bench(self._setup) as bench:
            text = bench.emulator.examine(
                batch, json.dumps(self._plan | {"counts": counts, "exhaustive": exhaustive})
            )
        return dict(json.loads(text))

    def overruns(self, report: Report) -> dict[bool, list[str]]:
        """In words, by whether the input was one of the manifest's."""
        fences, found = list(self._fences.items()), {True: list[str](), False: list[str]()}
        certain = {overrun["fence"] for is_own, overrun in report["overruns"] if is_own}
        for is_own, overrun in report["overruns"]:
            if is_own or overrun["fence"] not in certain:
                name, fence = fences[overrun["fence"]]
                size = fence["buffer"]["size"]
                found[is_own].append(
                    bounds.describe_overrun(self._setup.target, name, size, overrun)
                )
        return found

    def findings(self, report: Report, excuses: Excuses) -> list[Finding]:
        target = self._setup.target
        firmware, hits = target.firmware, report["hits"]
        firmware.locate(address for hit in hits for address in (hit["address"], *hit["callers"]))
        inputs = [(number, _in_hex(target, row)) for number, row in report["inputs"]]
        paths: defaultdict[tuple[Kind, int], list[CallPath]] = defaultdict(list)
        for hit in hits:
            address, calls = hit["address"], hit["callers"]
            kind: Kind = "address" if hit["kind"] == "flash" else hit["kind"]
            path = call_path(
                firmware,
                address,
                calls,
                secrets=self._secrets.names(hit["labels"]),
                witness=hit["witness"]
                and _witness(target, *(inputs[i] for i, _ in hit["witness"])),
                forced=hit["forced"] is not None,
                declassified=excuses.reason(excuses.of(address, calls, kind)),
            )
            paths[kind, address].append(path)
        return [finding_at(target, kind, address, own) for (kind, address), own in paths.items()]


def finding_at(target: Target, kind: Kind, address: int, paths: Sequence[CallPath]) -> Finding:
    own, *inlined_in = target.firmware.locate([address])[address]
    reasons = [path.declassified for path in paths]
    return Finding(
        kind,
        address,
        target.firmware.disassemble(address),
        own.function,
        own.file,
        own.line,
        tuple(inlined_in),
        declassified=reasons[0] if all(reasons) else None,
        paths=tuple(
            sorted(paths, key=lambda p: (bool(p.declassified), p.forced, not p.witness, p.calls))
        ),
    )


def _in_hex(target: Target, row: str) -> dict[str, str]:
    """Each input buffer as the firmware saw it, share after share."""
    buffers = target.manifest.buffers
    return {
        name: row[2 * span.start : 2 * span.stop]
        for name, span in input_offsets(target).items()
        if buffers[name].role != "output" or buffers[name].carried or buffers[name].ranges
    }


def _witness(target: Target, *runs: tuple[int, dict[str, str]]) -> Witness:
    (first_number, first), (second_number, second) = runs
    draws = any(not source.buffer for source in random_sources(target).values())
    return Witness(first, second, (first_number, second_number) if draws else None)
