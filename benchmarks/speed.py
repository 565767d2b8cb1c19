"""Measures leaklab beside Rainbow and untraced Unicorn, in one run: `make benchmark`.

A rate is the instructions of all a campaign's traces over the CPU seconds of the whole call to
`leaklab.tvla`, which also makes the inputs, tracks the secret and explains the findings.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer
from measuring import Measured, alone, campaign
from peers import rainbow_trace, unicorn_seconds
from stored import stored

import leaklab
from leaklab._support.files import write_text

DECAPS = "mlkem768/plain:decaps"
DECRYPT = "mlkem768/plain:decrypt"
STREAM = "2prg/plain:encrypt"
Workloads = dict[str, tuple[str, int, dict[str, Any]]]
#: Name: the target, the number of traces, and other options.
RATES: Workloads = {
    "decapsulation": (DECAPS, 40_000, {}),
    "masked decapsulation": ("mlkem768/masked:decaps", 20_000, {}),
    "BN254 pairing": ("bn254/plain:pairing", 10_000, {}),
    "a user's code": (str(Path(__file__).parent / "user" / "decode.toml"), 500_000, {}),
    "shuffled decapsulation": ("mlkem768/shuffled:decaps", 10_000, {}),
    "table-based AES": ("aes128/plain:encrypt", 1_000_000, {}),
    "decryption with noise": (DECRYPT, 20_000, {"noise": 1}),
    "decryption at order 3": (DECRYPT, 20_000, {"order": 3}),
    "decryption by component": (DECRYPT, 20_000, {"separate": True}),
    "decryption under ELMO": (DECRYPT, 20_000, {"model": "elmo"}),
    "square-and-multiply": ("bn254/square-and-multiply:random-scalar", 2000, {}),
    "decryption on Unicorn": (DECRYPT, 1000, {"engine": "unicorn"}),
    "decryption on Renode": (DECRYPT, 60, {"engine": "renode", "every": 20}),
    "decryption on QEMU": (DECRYPT, 60, {"engine": "qemu", "every": 20}),
}
SCALING: Workloads = {
    "decapsulation": (DECAPS, 4000, {}),
    "decapsulation, ten times the traces": (DECAPS, 40_000, {}),
    "decapsulation, ten times the traces, two threads": (DECAPS, 40_000, {"threads": 2}),
    "2PRG on 1,600 bytes": (STREAM, 2000, {"inputs": {"plaintext": bytes(1600)}}),
    "2PRG on 16,000 bytes": (STREAM, 2000, {"inputs": {"plaintext": bytes(16_000)}}),
    "BEG-KEM+ decapsulation, three fixed keys, two threads": (
        "begkem/plus:decaps",
        2000,
        {"threads": 2, "fixed_values": 3},
    ),
}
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


def measured(workloads: Workloads, only: str) -> Iterator[tuple[str, int | None, Measured]]:
    for name, (target, traces, options) in workloads.items():
        if only.lower() in name.lower():
            try:
                yield name, traces, alone(campaign, target, traces, options)
            except leaklab.LeaklabError as error:
                print(f"Left out {name}: {error}", file=sys.stderr)


def rates(only: str) -> pd.DataFrame:
    peers = [
        ("Rainbow, register distance", 1, alone(rainbow)),
        ("Unicorn, untraced", None, alone(untraced_unicorn)),
    ]
    frame = pd.DataFrame(
        {
            "workload": name,
            "traces": traces,
            "CPU seconds": round(found.seconds, 2),
            "instructions per CPU second": round(found.instructions / found.seconds),
        }
        for name, traces, found in [*peers, *measured(RATES, only)]
    ).convert_dtypes()
    speeds = frame["instructions per CPU second"]
    return frame.assign(**{"times Rainbow": (speeds / speeds[0]).round(1)})


def scaling(only: str) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "workload": name,
            "traces": traces,
            "wall seconds": round(found.wall_seconds or 0, 1),
            "peak MiB": round(found.mebibytes or 0),
        }
        for name, traces, found in measured(SCALING, only)
    )


def wall_seconds(*arguments: str, status: int) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-m", "leaklab", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != status:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - started


def latencies() -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "f.S").write_text(LONG_FUNCTION)
        (manifest := Path(folder, "f.toml")).write_text(MANIFEST)
        checks = [wall_seconds("check", str(manifest), status=1) for _ in range(3)]
    helps = [wall_seconds("--help", status=0) for _ in range(3)]
    rows = {"check of 10,001 instructions": sorted(checks)[1], "--help": sorted(helps)[1]}
    return pd.DataFrame({"command": list(rows), "median wall seconds": list(rows.values())}).round(
        2
    )


def main(
    table: Annotated[str, typer.Option(help="rates, scaling, stored or latencies.")] = "",
    only: Annotated[str, typer.Option(help="Only the workloads whose name holds this.")] = "",
    results: Annotated[Path | None, typer.Option(help="A folder for the tables.")] = None,
) -> None:
    # As the command does: idle BLAS threads would spin, and count as work.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    tables: dict[str, Callable[[], pd.DataFrame]] = {
        "rates": lambda: rates(only),
        "scaling": lambda: scaling(only),
        "stored": lambda: alone(stored),
        "latencies": latencies,
    }
    for name in [table] if table else tables:
        frame = tables[name]()
        print(frame.to_string(index=False), end="\n\n", flush=True)
        if results:
            write_text(results / f"{name}.csv", frame.to_csv(index=False))


if __name__ == "__main__":
    typer.run(main)
