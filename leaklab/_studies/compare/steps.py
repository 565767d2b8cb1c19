"""The measurements of the `compare` workflow. `options` holds a target and a command's options."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import leaklab
from leaklab._api.assessment import Assessment
from leaklab._assessment.controls import assess as assess_target
from leaklab._assessment.simulated import write_shard
from leaklab._experiments.recording import record
from leaklab._inputs.classes import is_masked
from leaklab._report.explorer import explorable
from leaklab._studies.sharding import planned
from leaklab._support.arguments import guards_files
from leaklab._support.files import replacing, write_text
from leaklab.errors import LeaklabError
from leaklab.schemes._registry import ChosenSecrets, scheme_of

Table = dict[str, Any]


def _built(options: Table) -> leaklab.Target:
    """It takes what describes the firmware out of `options`."""
    firmware = {name: options.pop(name, None) for name in ("target", "compiler", "opt", "core")}
    return leaklab.build(**firmware)


def build(elf: Path, result: Path, variant: str, options: Table) -> None:
    built = _built(options)
    trace = leaklab.trace(built, traces=1, threads=1, **options)
    call = leaklab.exec(built, seed=options["seed"], inputs=options.get("inputs"))
    with replacing(elf) as scratch:
        scratch.write_bytes(built.elf.read_bytes())
    cost = {
        "window": trace.origin["window"],
        "window_instructions": int(trace.lengths[0]),
        "window_functions": built.firmware.functions_of(np.unique(trace.addresses).tolist()),
        "instructions": call.instructions,
        "cycles": call.cycles,
    }
    _write(result, [{"variant": variant, **built.to_json(), **cost}])


def gate(result: Path, variant: str, options: Table) -> None:
    built = _built(options)
    found = leaklab.check(built, threads=1, **options)
    [run] = found.runs
    [assessment], failing = found.assessments, [w.finding for w, _ in run.by_finding() if w.fails]
    row = replace(assessment, findings=[]).to_json() | {"verdict": assessment.verdict}
    row |= {
        "passed": found.passed,
        "functions": built.firmware.functions_of(f.address for f in failing),
    }
    _write(result, [row | {"variant": variant, "findings": len(failing)}])


def reproduce(
    result: Path, variant: str, engine: str, traces: int, options: Table, **model: Any
) -> None:
    """The first traces of the assessment, from `engine` and from lockstep."""
    built = _built(options)
    options |= model | {"traces": traces, "fixed_versus_random": True, "threads": 1}
    fast, slow = (leaklab.trace(built, engine=each, **options) for each in ("lockstep", engine))
    assert fast.samples is not None and slow.samples is not None
    if not np.array_equal(fast.samples, slow.samples, equal_nan=True):
        raise LeaklabError(
            f"{engine} and lockstep give other samples; see `leaklab run crosscheck`"
        )
    _write(result, [{"variant": variant, **slow.origin, "traces": traces}])


def _campaigns(
    built: leaklab.Target, options: Table, sizes: Table
) -> Iterator[list[tuple[Table, Table]]]:
    """With its masks on, and off if it has any: the assessments to try until one is not clean.

    Each is a description and the options of `tvla`. The last has the classes of the gate. A
    chosen key, where the scheme has one, comes before it.
    """
    keys = [({"key": "every class", "chosen": False}, Table())]
    if sizes["message_weight"] is not None and not options.get("inputs"):
        keys[:0] = _fixed_keys(built, options["seed"], 0, [sizes["message_weight"]])
    names = ["traces_if_masked", "masks_off_traces"] if is_masked(built.manifest) else ["traces"]
    for masks, name in zip((True, False), names, strict=False):
        count = sizes[name]
        count = min(count, sizes["most_elmo_traces"]) if options["model"] == "elmo" else count
        usual = {"traces": count, "controls": sizes["controls"], "masks": masks}
        yield [(key, usual | options | own) for key, own in keys]


def shard(part: Path, index: int, threads: int, sizes: Table, options: Table, **model: Any) -> None:
    built = _built(options)
    _, options = next(_campaigns(built, options | model | {"threads": threads}, sizes))[-1]
    write_shard(*planned(built, options), index, sizes["shards"], part)


class _Merged(Assessment):
    def to_json(self) -> dict[str, Any]:
        """Its peaks were noted at the ends of shards, which a replay does not have."""
        return {name: value for name, value in super().to_json().items() if name != "history"}


def _from_shards(built: leaklab.Target, parts: list[Path], out: Path, options: Table) -> Assessment:
    def merged(target: leaklab.Target, **given: Any) -> _Merged:
        setup, plan = planned(target, given)
        return _Merged(**vars(assess_target(setup, replace(plan, shards=parts))))

    return Assessment(**vars(guards_files(record)(out, {"verb": "tvla"}, merged, built, options)))


def assess(
    result: Path,
    curves: Path,
    experiments: Path,
    variant: str,
    parts: list[Path],
    threads: int,
    engine: str,
    reference_traces: int,
    sizes: Table,
    options: Table,
    **model: Any,
) -> None:
    built, rows = _built(options), []
    for attempts in _campaigns(built, options | model | {"threads": threads}, sizes):
        masks = attempts[0][1]["masks"]
        name, hides = f"masks-{'on' if masks else 'off'}", masks and is_masked(built.manifest)
        if engine != "lockstep" and not hides:
            # A leak needs few traces, so the slow engine may find it by itself.
            key, first = attempts[0]
            few = min(first["traces"], reference_traces)
            slow = {"engine": engine, "traces": few, "every": max(few // 4, 4), "controls": False}
            attempts.insert(0, (key, first | slow | {"fixed_values": 1}))
        for attempt in attempts:
            key, own = attempt
            if parts and masks and attempt is attempts[-1]:
                found = _from_shards(built, parts, experiments / name, own)
            else:
                found = leaklab.tvla(built, out=experiments / name, **own)
            if found.leaks or (found.verdict != "clean" and "engine" not in own):
                break
        found.save_curves(saved := curves / f"{name}.npz")
        write_text(saved.with_suffix(".json"), json.dumps(explorable(found)))
        rows.append(found.to_json() | key | {"variant": variant, "curves": str(saved)})
    if len(rows) > 1 and rows[0]["verdict"] == "clean" and rows[1]["verdict"] != "leak":
        reason = "no leak was found with its masks off either, so this test proves nothing"
        rows[0] |= {"verdict": "inconclusive", "reasons": [reason]}
    _write(result, rows)


def sweep(
    result: Path,
    experiments: Path,
    variant: str,
    noise: float,
    traces: int,
    keys: int,
    message_weights: list[int],
    options: Table,
    **model: Any,
) -> None:
    built, rows = _built(options), []
    options |= model | {"noise": noise, "traces": traces, "controls": False, "threads": 1}
    options.pop("classes", None)
    experiments.mkdir(parents=True, exist_ok=True)
    for key, own in _fixed_keys(built, options["seed"], keys, message_weights):
        out = experiments / key["key"].replace(" ", "-")
        assessed = leaklab.tvla(built, out=out, **options | own)
        found = replace(assessed, findings=[]).to_json()
        unexcused = [each for each in assessed.findings if not each.declassified]
        # One fixed key cannot show that a build is clean.
        verdict = "not found" if found["verdict"] == "clean" else found["verdict"]
        rows.append(
            found | key | {"variant": variant, "findings": len(unexcused), "verdict": verdict}
        )
    _write(result, rows)


def attack(
    result: Path,
    experiment: Path,
    variant: str,
    attack: str,
    noise: float,
    options: Table,
    **model: Any,
) -> None:
    options |= model | {"noise": noise, "threads": 1, "out": experiment}
    _write(result, [leaklab.attack(attack, **options).to_json() | {"variant": variant}])


def _choosable(built: leaklab.Target) -> ChosenSecrets | None:
    scheme = scheme_of(built.manifest)
    chosen = scheme and scheme.chosen_secrets
    return chosen if chosen and chosen.applies(built.manifest.sizes) else None


def _fixed_keys(
    built: leaklab.Target, seed: int, keys: int, weights: list[int]
) -> Iterator[tuple[Table, Table]]:
    """Each key's description, and the options that make it the fixed class."""
    chosen = _choosable(built)
    for number in range(keys):
        weight = None
        if chosen and chosen.buffer in built.manifest.buffers:
            message = leaklab.exec(built, seed=seed + number).buffers[chosen.buffer]
            weight = int.from_bytes(message).bit_count()
        key = {"key": f"drawn {number + 1}", "chosen": False, "message_weight": weight}
        yield key, {"seed": seed + number, "fixed_values": 1}
    for weight in weights if chosen else []:
        assert chosen
        own = seed + (1 + weight) * 2**32
        key = {"key": f"weight {weight}", "chosen": True, "message_weight": weight}
        inputs = chosen.inputs(built.manifest.sizes, weight, own)
        yield key, {"seed": own, "inputs": inputs, "fixed_values": 1}


def _write(path: Path, rows: list[dict[str, Any]]) -> None:
    write_text(path, json.dumps({"format_version": 1, "rows": rows}, allow_nan=False))
