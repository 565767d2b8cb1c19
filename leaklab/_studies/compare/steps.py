"""The measurements of the `compare` workflow."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import leaklab
from leaklab._api.assessment import Assessment
from leaklab._assessment.controls import assess as assess_target
from leaklab._assessment.plan import Plan
from leaklab._assessment.simulated import write_shard
from leaklab._flows.step import reporting_failure
from leaklab._flows.wiring import remembered
from leaklab._inputs.classes import is_masked
from leaklab._report.explorer import explorable
from leaklab._simulation.setup import Options, Setup
from leaklab._support.files import replacing, to_json, write_text
from leaklab.errors import LeaklabError
from leaklab.schemes._registry import ChosenSecrets, scheme_of

#: As many as there are colours that stay apart.
_MOST_BUILDS = 8


def builds_of(targets: dict[str, str], compilers: list[str]) -> dict[str, dict[str, str | None]]:
    """By name, the arguments of `leaklab.build` for each target under each compiler."""
    builds: dict[str, dict[str, str | None]] = {}
    for (variant, target), words in itertools.product(targets.items(), compilers or [""]):
        compiler, opt = [*words.replace("-", " ").split(), None, None][:2]
        name = "-".join(filter(None, [variant, compiler, opt])) if compilers[1:] else variant
        builds[name] = {"target": target, "compiler": compiler, "opt": opt}
    with reporting_failure():
        if len(builds) > _MOST_BUILDS:
            raise LeaklabError(f"a study compares up to {_MOST_BUILDS} builds, not {len(builds)}")
    return builds


def build(
    elf: Path,
    result: Path,
    variant: str,
    window: str | None,
    engine: str,
    seed: int,
    **firmware: Any,
) -> None:
    built = leaklab.build(**firmware)
    call = leaklab.exec(built, engine=engine, seed=seed)
    trace = leaklab.trace(built, traces=1, window=window, engine=engine, seed=seed, threads=1)
    with replacing(elf) as scratch:
        scratch.write_bytes(built.elf.read_bytes())
    cost = {
        "window": trace.origin["window"],
        "window_instructions": int(trace.lengths[0]),
        "instructions": call.instructions,
        "cycles": call.cycles,
    }
    _write(result, [{"variant": variant, **built.to_json(), **cost}])


def _campaigns(
    target: str,
    traces: int,
    traces_if_masked: int,
    most_elmo_traces: int,
    masks_off_traces: int,
    controls: bool,
    message_weight: int | None,
    **options: Unpack[Options],
) -> Iterator[list[tuple[Setup, Plan, dict[str, Any]]]]:
    """With its masks on, and off if it has any: the assessments to try until one is not clean.

    The last has the classes of the gate. A chosen key, where the scheme has one, comes before it.
    """
    built = leaklab.build(target, compiler=options.pop("compiler"), opt=options.pop("opt"))
    keys = [({"key": "every class", "chosen": False}, Options())]
    if message_weight is not None:
        keys[:0] = _fixed_keys(built, options["seed"], 0, [message_weight])
    sizes = [traces_if_masked, masks_off_traces] if is_masked(built.manifest) else [traces]
    for masks, size in zip((True, False), sizes, strict=False):
        count = min(size, most_elmo_traces) if options["model"] == "elmo" else size
        # Only the lockstep engine pays for stopping inside a batch.
        every = max(count // 4, 4) if options["engine"] != "lockstep" else None
        plan = Plan(count, every=every, controls=controls)
        yield [
            (
                Setup.of(built, options | own | Options(masks=masks)),
                replace(plan, fixed_values=1) if key["chosen"] else plan,
                key,
            )
            for key, own in keys
        ]


def shard(part: Path, index: int, shards: int, threads: int, **case: Any) -> None:
    setup, plan, _ = next(_campaigns(threads=threads, **case))[-1]
    write_shard(setup, plan, index, shards, part)


def assess(
    result: Path,
    curves: Path,
    variant: str,
    parts: list[Path],
    shards: int,
    threads: int,
    **case: Any,
) -> None:
    rows = []
    for attempts in _campaigns(threads=threads, **case):
        for setup, plan, key in attempts:
            sharded = replace(plan, shards=parts if setup.masks and not key["chosen"] else ())
            found = Assessment(**vars(assess_target(setup, sharded)))
            if found.verdict != "clean":
                break
        found.save_curves(saved := curves / f"masks-{'on' if setup.masks else 'off'}.npz")
        write_text(saved.with_suffix(".json"), json.dumps(explorable(found)))
        rows.append(found.to_json() | key | {"variant": variant, "curves": str(saved)})
    if len(rows) > 1 and rows[0]["verdict"] == "clean" and rows[1]["verdict"] != "leak":
        reason = "no leak was found with its masks off either, so this test proves nothing"
        rows[0] |= {"verdict": "inconclusive", "reasons": [reason]}
    _write(result, rows)


def sweep(
    result: Path,
    variant: str,
    window: str | None,
    engine: str,
    seed: int,
    model: str,
    coefficients: str | None,
    noise: float,
    traces: int,
    keys: int,
    message_weights: list[int],
    **firmware: Any,
) -> None:
    built, rows = leaklab.build(**firmware), []
    common = Options(window=window, engine=engine, threads=1)
    common |= Options(model=model, coefficients=coefficients, noise=noise)
    for key, options in _fixed_keys(built, seed, keys, message_weights):
        found = leaklab.tvla(
            built, traces=traces, fixed_values=1, controls=False, **common | options
        ).to_json()
        unexcused = [each for each in found["findings"] if not each["declassified"]]
        # One fixed key cannot show that a build is clean.
        verdict = "not found" if found["verdict"] == "clean" else found["verdict"]
        rows.append(
            found | key | {"variant": variant, "findings": len(unexcused), "verdict": verdict}
        )
    _write(result, rows)


def attack(
    result: Path,
    attack: str,
    targets: dict[str, dict[str, Any]],
    noises: list[float],
    sizes: dict[str, int],
    **options: Any,
) -> None:
    options |= {"attack": attack, "threads": 1, **sizes}
    rows = [
        remembered("compare.steps:attack", _attacked, noise=noise, **firmware, **options)
        | {"variant": variant}
        for variant, firmware in targets.items()
        if options["labels"] or _is_offered(attack, leaklab.build(**firmware))
        for noise in noises
    ]
    _write(result, rows)


def _is_offered(attack: str, built: leaklab.Target) -> bool:
    scheme = scheme_of(built.manifest)
    return bool(
        scheme
        and (
            scheme.intermediates(built.manifest.sizes)
            or attack in scheme.attacks(built.manifest.sizes)
        )
    )


def _attacked(attack: str, target: str, **options: Any) -> dict[str, Any]:
    return leaklab.attack(attack, target, **options).to_json()


def _choosable(built: leaklab.Target) -> ChosenSecrets | None:
    scheme = scheme_of(built.manifest)
    chosen = scheme and scheme.chosen_secrets
    return chosen if chosen and chosen.applies(built.manifest.sizes) else None


def _fixed_keys(
    built: leaklab.Target, seed: int, keys: int, weights: list[int]
) -> Iterator[tuple[dict[str, Any], Options]]:
    """Each key's description, and the options that make it the fixed class."""
    chosen = _choosable(built)
    for number in range(keys):
        weight = None
        if chosen and chosen.buffer in built.manifest.buffers:
            message = leaklab.exec(built, seed=seed + number).buffers[chosen.buffer]
            weight = int.from_bytes(message).bit_count()
        key = {"key": f"drawn {number + 1}", "chosen": False, "message_weight": weight}
        yield key, Options(seed=seed + number)
    for weight in weights if chosen else []:
        assert chosen
        own = seed + (1 + weight) * 2**32
        key = {"key": f"weight {weight}", "chosen": True, "message_weight": weight}
        yield key, Options(seed=own, inputs=chosen.inputs(built.manifest.sizes, weight, own))


def _write(path: Path, rows: list[dict[str, Any]]) -> None:
    write_text(path, to_json({"format_version": 1, "rows": rows}))
