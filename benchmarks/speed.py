"""Measures leaklab beside Rainbow and its own first release, in one run: `make benchmark`.

A rate is the instructions of all a campaign's traces over the CPU seconds of the whole call to
`leaklab.tvla`, which also makes the inputs, follows the secret and explains the findings.
"""

from __future__ import annotations

import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer
from measuring import Measured, Workload
from peers import rainbow_trace, unicorn_seconds
from release import COMMIT, built_release
from stored import stored
from workloads import DECAPS, ENGINES, RATES, SCALING

import leaklab
from leaklab import _native
from leaklab._support.files import to_json, write_text
from leaklab._support.installed import versions_of

#: Each turn has four leaks, and explaining them is part of the check.
LONG_FUNCTION = """
.syntax unified
.thumb
.global f
f:
.rept 2500
ldr r2, [r0]; ldr r3, [r0, #4]; eors r2, r3; str r2, [r1]
.endr
bx lr
"""
MANIFEST = """
sources = ["f.S"]
call = "f"
args = ["key", "out"]
buffers.key = { size = 4, role = "secret", shares = 2 }
buffers.out = { size = 4, role = "output" }
"""


def rainbow() -> Measured:
    from rainbow import HammingDistance

    # Rainbow would ask Unicorn for the register that `it` writes, and crash.
    config = {"register": HammingDistance(), "ignored_registers": {"itstate"}}
    _, seconds = rainbow_trace(leaklab.build(DECAPS), **config)
    return Measured(leaklab.exec(DECAPS).instructions, seconds)


def untraced_unicorn() -> Measured:
    return Measured(leaklab.exec(DECAPS).instructions, unicorn_seconds(leaklab.build(DECAPS), 20))


def measured(workload: Workload, *, released: bool = False) -> Measured:
    """In a process of its own."""
    command = [sys.executable, str(Path(__file__).with_name("measuring.py")), json.dumps(workload)]
    path = {"PYTHONPATH": str(built_release())} if released else {}
    done = subprocess.run(
        command, env=os.environ | path, capture_output=True, text=True, check=True
    )
    return Measured(*json.loads(done.stdout))


def chosen(workloads: dict[str, Workload], only: str) -> Iterator[tuple[str, Workload]]:
    return ((name, each) for name, each in workloads.items() if only.lower() in name.lower())


def rates(only: str, repeats: int) -> pd.DataFrame:
    peer = [rainbow().rate for _ in range(repeats)]

    def row(name: str, traces: int | None, now: list[float], before: list[float]) -> dict[str, Any]:
        median, ratios = statistics.median(now), [a / b for a, b in zip(now, before, strict=False)]
        return {
            "workload": name,
            "traces": traces,
            "instructions per CPU second": round(median),
            "spread": round((max(now) - min(now)) / median, 2),
            "times Rainbow": round(median / statistics.median(peer), 1),
            **{
                f"times 0.1.0{label}": round(pick(ratios), 2) if ratios else None
                for label, pick in (("", statistics.median), (", least", min), (", most", max))
            },
        }

    rows = [
        row("Rainbow, register distance", 1, peer, []),
        row("Unicorn, untraced", None, [untraced_unicorn().rate for _ in range(repeats)], []),
    ]
    for name, workload in chosen(RATES | ENGINES, only):
        now, before = list[float](), list[float]()
        try:
            for _ in range(repeats):
                now.append(measured(workload).rate)
                if name in RATES and workload.verb == "tvla":
                    before.append(measured(workload, released=True).rate)
            rows.append(row(name, workload.traces, now, before))
        except subprocess.CalledProcessError as error:
            print(f"Left out {name}: {error.stderr.splitlines()[-1]}", file=sys.stderr)
    return pd.DataFrame(rows).convert_dtypes()


def scaling(only: str) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "workload": name,
            "traces": workload.traces,
            "wall seconds": round((found := measured(workload)).wall_seconds, 2),
            "peak MiB": round(found.mebibytes),
        }
        for name, workload in chosen(SCALING, only)
    )


def wall_seconds(*arguments: str, status: int) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-m", "leaklab", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != status:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - started


def latencies(repeats: int) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "f.S").write_text(LONG_FUNCTION)
        (manifest := Path(folder, "f.toml")).write_text(MANIFEST)
        commands = {
            "check of a gadget": (["check", "mlkem-gadgets/masked:decode"], 0),
            "check of masked AES": (["check", "aes128/masked:encrypt"], 0),
            "check of 10,001 instructions": (["check", str(manifest)], 1),
            "--help": (["--help"], 0),
        }
        seconds = {
            name: statistics.median(wall_seconds(*words, status=status) for _ in range(repeats))
            for name, (words, status) in commands.items()
        }
    return pd.DataFrame(seconds.items(), columns=["command", "median wall seconds"]).round(2)


def provenance(repeats: int) -> dict[str, Any]:
    return {
        "command": "make benchmark",
        "repeats": repeats,
        "release": COMMIT,
        "machine": {"type": platform.machine(), "cores": os.cpu_count()},
        "vectors": _native.vector_path(),
        "versions": versions_of("leaklab", "numpy", "rainbow", "scalib", "unicorn"),
    }


def main(
    table: Annotated[str, typer.Option(help="rates, scaling, stored or latencies.")] = "",
    only: Annotated[str, typer.Option(help="Only the workloads whose name holds this.")] = "",
    repeats: Annotated[int, typer.Option(help="Runs of each, for the median.")] = 3,
    results: Annotated[Path | None, typer.Option(help="A folder for the tables.")] = None,
) -> None:
    # As the command does: idle BLAS threads would spin, and count as work.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    tables: dict[str, Callable[[], pd.DataFrame]] = {
        "rates": lambda: rates(only, repeats),
        "scaling": lambda: scaling(only),
        "stored": stored,
        "latencies": lambda: latencies(repeats),
    }
    for name in [table] if table else tables:
        frame = tables[name]()
        print(frame.to_string(index=False), end="\n\n", flush=True)
        if results:
            write_text(results / f"{name}.csv", frame.to_csv(index=False))
            write_text(results / "provenance.json", to_json(provenance(repeats)))


if __name__ == "__main__":
    typer.run(main)
