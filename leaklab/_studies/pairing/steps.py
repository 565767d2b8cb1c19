"""The measurements of the `pairing` workflow."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

import leaklab
from leaklab._studies.sharding import Job
from leaklab._support.files import to_json, write_text

#: Martin et al. give milliseconds at this many cycles each.
_CYCLES_A_MILLISECOND = 168_000
#: Their table, row and operation, and its milliseconds on 254 and on 766 bits; None for "< 1".
_MAC_TABLES = [
    (1, "Random_Sampler", "bn{}/plain:random-sampler", 36, 588),
    (1, "Try_and_Increment", "bn{}/plain:try-and-increment", 34, 569),
    (1, "Random_Scalar", "bn{}/plain:random-scalar", 173, 2827),
    (1, "SWEncoding", "bn{}/plain:encode", 30, 616),
    (2, "TAG", "bnmac{}/basic:tag", 2146, 30317),
    (2, "VRFY", "bnmac{}/basic:verify", 2146, 30317),
    (2, "KG*", "bnmac{}/resilient:keygen", 72, 1126),
    (2, "TAG*", "bnmac{}/resilient:tag", 4059, 57274),
    (2, "Share", "bnmac{}/resilient:share", 34, 566),
    (2, "TAG, first half", "bnmac{}/resilient:first-half", 2183, 30883),
    (2, "TAG, second half", "bnmac{}/resilient:second-half", 1874, 26382),
    (2, "Recombine", "bnmac{}/resilient:recombine", 2, 11),
    (3, "Squaring in G1", "g1_double", None, None),
    (3, "Squaring in G2", "g2_double", None, None),
    (3, "Squaring in GT", "gt_square", 1, 1),
    (3, "Pairing", "bn{}/plain:pairing", 1864, 26327),
    (3, "Hashing 21 bytes", "bn{}/plain:hash", 280, 3987),
]
#: Galindo et al. give cycles on a Cortex-M3.
_KEM_TABLE = [
    ("Encapsulation", "begkem/plus:encaps", 34_000_000),
    ("BEG-KEM decapsulation", "begkem/original:decaps", None),
    ("BEG-KEM+ decapsulation", "begkem/plus:decaps", 140_000_000),
]
#: Rejection makes the samplers' times vary widely. The others take long, and vary little.
_SAMPLER_CALLS, _OTHER_CALLS = 128, 2


def keyed_target(wildcards: Any) -> str:
    return f"{wildcards.build}:{'tag' if 'mac' in wildcards.build else 'decaps'}"


def timed_targets(wildcards: Any) -> list[str]:
    return [row["target"] for row in _rows(wildcards.table) if ":" in row["target"]]


def _rows(table: str) -> list[dict[str, Any]]:
    if table == "kem":
        fixed = {"table": 0, "bits": 254, "core": "cortex-m3"}
        return [fixed | {"operation": o, "target": t, "published": n} for o, t, n in _KEM_TABLE]
    bits = int(table.removeprefix("mac"))
    return [
        {
            "table": number,
            "bits": bits,
            "core": "cortex-m4",
            "operation": operation,
            "target": target.format(bits).replace("mac254", "mac"),
            "published": (time := times[bits == 766]) and time * _CYCLES_A_MILLISECOND,
        }
        for number, operation, target, *times in _MAC_TABLES
    ]


def cycles(result: Path, table: str, targets: list[str], seed: int) -> None:
    rows = _rows(table)
    for row in rows:
        if row["target"] in targets:
            target = leaklab.build(row["target"], core=row["core"])
        else:
            # These run in constant time, so any memory will do for an operand.
            target = leaklab.build(f"bn{row['bits']}/plain:pairing")
            target = target.altered(call=row["target"], args=["gt", "gt"])
        is_sampler = row["table"] == 1 or row["operation"] in ("KG*", "Share")
        calls = _SAMPLER_CALLS if is_sampler else _OTHER_CALLS
        found = leaklab.timing(target, traces=calls, test=False, seed=seed, threads=1)
        row |= {"cycles": float(found.cycles.mean()), "calls": calls}
    write_text(result, to_json({"format_version": 1, "rows": rows}))


def attack(
    result: Path, name: str, target: str, counts: dict[str, Any], noise: float, **options: Any
) -> None:
    found = leaklab.attack(name, target, noise=noise, threads=1, **options | counts)
    write_text(result, to_json(found.to_json()))


def part(result: Path, target: str, traces: int, seed: int, **options: Any) -> None:
    read = leaklab.attack("single-trace", target, seed=seed, threads=1, **options)
    timed = leaklab.timing(target, traces=traces, seed=seed, threads=1)
    gate = leaklab.check(target, timing_only=True, traces=16, seed=seed, threads=1)
    kinds = [each["kind"] for each in gate.to_json()["findings"] if not each["declassified"]]
    timing = {
        "calls": traces,
        "mean": float(timed.cycles.mean()),
        "distinct": len(np.unique(timed.cycles)),
        "verdict": timed.verdict,
        **{kind: kinds.count(kind) for kind in ("branch", "latency")},
    }
    write_text(result, to_json(read.to_json() | {"timing": timing}))


def jacobi(result: Path, target: str, **options: Any) -> None:
    found = leaklab.trace(target, traces=2, threads=1, **options)
    assert found.samples is not None
    traces = [row[:length] for row, length in zip(found.samples, found.lengths, strict=True)]
    write_text(result, to_json(found.origin | {"samples": [each.tolist() for each in traces]}))


def assess(
    result: Path,
    parts: list[Path],
    target: str,
    window: str,
    threads: int,
    shard: str | None = None,
    **options: Any,
) -> None:
    job = Job(result, parts, shard)
    if not (found := job.in_every_class(target, window=window, threads=threads, **options)):
        return
    content = found.to_json()
    places = [each["function"] for each in content.pop("findings") if not each["declassified"]]
    write_text(result, to_json(content | {"findings": len(places), "first": places[:1]}))
