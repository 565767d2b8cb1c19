"""Times one assessment. As a script it takes a `Workload` and prints a `Measured`, both as JSON.

It uses only names that the first release has, so it measures whichever leaklab is on the path.
"""

from __future__ import annotations

import json
import resource
import sys
import time
from typing import Any, NamedTuple

import psutil

import leaklab


class Workload(NamedTuple):
    target: str
    traces: int
    options: dict[str, Any] = {}  # noqa: RUF012
    verb: str = "tvla"


class Measured(NamedTuple):
    instructions: float
    seconds: float
    """Of CPU."""
    wall_seconds: float = 0
    mebibytes: float = 0

    @property
    def rate(self) -> float:
        return self.instructions / self.seconds


def cpu_seconds() -> float:
    """Of this process and its emulators, whether they have ended or not."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return float(sum(sum(member.cpu_times()[:4]) for member in family))


def campaign(name: str, traces: int, options: dict[str, Any], verb: str) -> Measured:
    if size := options.pop("plaintext_bytes", None):
        options["inputs"] = {"plaintext": bytes(size)}
    target, marks = leaklab.build(name), list[tuple[int, float]]()
    options = {"traces": traces, "threads": 1, **options}
    options["progress"] = lambda done, _: marks.append((done, cpu_seconds()))
    run = getattr(leaklab, verb)
    started, clock = cpu_seconds(), time.perf_counter()
    if verb == "check":
        (result,) = run(target, **options).assessments
    else:
        result = run(target, **{"fixed_values": 1, "controls": False, **options})
    seconds, wall = cpu_seconds() - started, time.perf_counter() - clock
    count = result.emulated_traces
    if options.get("engine") in ("renode", "qemu"):
        # From the end of the first traces to that of the last, which leaves start-up out.
        (before, first), (after, last) = marks[1], marks[-1]
        seconds, count = last - first, after - before
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Measured(count * result.instructions, seconds, wall, peak)


if __name__ == "__main__":
    print(json.dumps(campaign(*Workload(*json.loads(sys.argv[1])))))
