"""The measurements of the `kyber` workflow. `kyber_report` presents them."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

import leaklab
from leaklab._assessment.campaign import checkpoints
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._findings.grid import Grid
from leaklab._report.thinning import envelope
from leaklab._simulation.bench import BATCH, open_bench, population_of
from leaklab._simulation.setup import Options, Setup
from leaklab._simulation.usable_classes import usable_classes
from leaklab._studies.sharding import Job
from leaklab._support.files import MIB, to_json, write_text
from leaklab._target.firmware import Firmware
from leaklab._target.manifest import Stub
from leaklab._target.target import Target
from leaklab.errors import LeaklabError

#: The functions that the thesis shuffles, and how many items each puts in random order.
SHUFFLED_ITEMS = {
    "poly_tomsg": 256,
    "poly_sub": 256,
    "poly_frommsg": 256,
    "poly_add": 256,
    "poly_compress": 32,
}
#: Encryption adds an error to each of four polynomials, and then the message.
_ADDITIONS = 5
#: A stub is one `bx lr`.
_STUB_CYCLES = 3
#: Nearly all of a decapsulation, which need not be sampled to see the five functions.
_BULK = [
    "keccak_hash",
    "sample_matrix_entry",
    "sample_noise",
    "poly_ntt",
    "poly_invntt",
    "poly_multiply_add",
    "poly_frombytes",
    "poly_compress_u",
    "ciphertext_decompress",
    "ciphertext_ntt",
]
_THESIS_CLASSES = "leaklab.schemes.mlkem:whole_key"


def cycles(result: Path, targets: dict[str, str], seed: int) -> None:
    """Estimate the cycles of each variant's decapsulation, and of its functions."""
    functions = ["indcpa_dec", "indcpa_enc", *SHUFFLED_ITEMS]
    rows = []
    for variant, name in targets.items():
        target = leaklab.build(name)
        whole = leaklab.exec(target, seed=seed).cycles
        own = {function: _cycles_in(function, target, whole, seed) for function in functions}
        own["poly_add"] //= _ADDITIONS
        rows += [
            {"target": name, "variant": variant, "window": function, "cycles": count}
            for function, count in ({"decaps": whole} | own).items()
        ]
    _save(result, {"rows": rows})


def _cycles_in(function: str, target: Target, whole: int, seed: int) -> int:
    """No time depends on what a function computes, so its cost is what a stub for it saves."""
    rest = leaklab.exec(target.altered(stubs={function: Stub()}), seed=seed).cycles
    addresses = leaklab.trace(target, traces=1, window=function, threads=1).addresses
    calls = np.count_nonzero(addresses == target.firmware.code_address(function, "window"))
    return whole - rest + _STUB_CYCLES * int(calls)


def noise(
    result: Path, target: str, ratio: float, seed: int, model: str, coefficients: str | None
) -> None:
    """Scale the noise to the model, by the spread of the median sample over random inputs."""
    samples = leaklab.trace(
        target, traces=BATCH, seed=seed, model=model, coefficients=coefficients, noise=0, threads=1
    ).samples
    assert samples is not None
    _save(result, {"noise": float(f"{ratio * np.median(samples.std(axis=0)):.2g}")})


def five_functions(
    result: Path,
    noise_file: Path,
    target: str,
    traces: int,
    every: int,
    seed: int,
    model: str,
    coefficients: str | None,
    threads: int,
) -> None:
    """Follow t in the five shuffled functions, all in the same decapsulations."""
    found = _follow(
        leaklab.build(target).altered(leave_out=_BULK),
        list(SHUFFLED_ITEMS),
        checkpoints(traces, every),
        seed=seed,
        model=model,
        coefficients=coefficients,
        noise=_noise_in(noise_file),
        threads=threads,
    )
    _save(result, found)


def decoder_by_key(
    result: Path,
    noise_file: Path,
    target: str,
    traces: int,
    keys: int,
    seed: int,
    model: str,
    coefficients: str | None,
    threads: int,
) -> None:
    """Repeat the decoder's test for several fixed keys, as a bias shows only what one holds."""
    built = leaklab.build(target).altered(generator=_THESIS_CLASSES, window="poly_tomsg")
    runs = [
        _follow(
            built,
            ["poly_tomsg"],
            [traces],
            seed=seed + key,
            model=model,
            coefficients=coefficients,
            noise=_noise_in(noise_file),
            threads=threads,
        )
        for key in range(keys)
    ]
    _save(result, {"keys": runs})


def assess(
    result: Path,
    parts: list[Path],
    target: str,
    traces: int,
    seed: int,
    model: str,
    coefficients: str | None,
    threads: int,
    noise_file: Path | None = None,
    window: str | None = None,
    distance: int | None = None,
    shard: str | None = None,
) -> None:
    """Run one TVLA and sum it up by function. With a `distance` it is bivariate."""

    found = Job(result, parts, shard).in_every_class(
        target,
        traces=traces,
        order=2 if distance else 1,
        bivariate=bool(distance),
        distance=distance or 1,
        # The noise is scaled to the components' sum, and their pairs would be nine times as many.
        separate=not (noise_file or distance),
        controls=False,
        window=window,
        seed=seed,
        model=model,
        coefficients=coefficients,
        noise=_noise_in(noise_file) if noise_file else 0,
        threads=threads,
    )
    if not found:
        return
    t = np.nan_to_num(found.t, posinf=0, neginf=0)
    positions, kept = envelope(t)
    extra = {
        "peak_by_order": np.nan_to_num(np.abs(found.t_by_order), posinf=0).max(axis=1).tolist(),
        "functions": _by_function(found, np.abs(t)),
        "curve": [positions.tolist(), kept.round(2).tolist()],
    }
    _save(result, found.to_json() | extra)


def _by_function(found: leaklab.Assessment, t: NDArray[np.float64]) -> list[dict[str, Any]]:
    addresses, where = np.unique(found.addresses, return_inverse=True)
    places = [*addresses.tolist(), *(finding.address for finding in found.findings)]
    owner = {
        a: frames[-1].function for a, frames in found.simulated.firmware.locate(places).items()
    }
    names, index = np.unique([owner[a] for a in addresses.tolist()], return_inverse=True)
    counts = Counter((owner[f.address], bool(f.declassified)) for f in found.findings)
    of_sample = index[where]
    return [
        {
            "function": name,
            "samples": int(np.count_nonzero(of_sample == number)),
            "peak": float(t[of_sample == number].max()),
            "findings": counts[name, False],
            "declassified": counts[name, True],
        }
        for number, name in enumerate(names.tolist())
    ]


def _follow(
    target: Target, functions: list[str], stops: list[int], **options: Unpack[Options]
) -> dict[str, Any]:
    """Each function's last t-curve, and at every stop the peak in each of its parts."""
    setup = Setup.of(target, options)
    curves = []
    with open_bench(setup) as bench:
        classes = usable_classes(bench, population_of(setup, assessing=True), 1)[0]
        campaign = SimulatedCampaign(bench, classes, order=1, separate=False, memory=1024 * MIB)
        for stop in stops:
            campaign.run([stop])
            curves.append(np.nan_to_num(campaign.sums.test(classes.pairs[0])[0][0, 0]))
        grid = campaign.sums.grid
    t, found = np.array(curves), {}
    for function in functions:
        parts = _parts(function, grid, target.firmware)
        found[function] = {
            "t": t[-1, np.concatenate(list(parts.values()))].round(2).tolist(),
            "samples": {name: len(samples) for name, samples in parts.items()},
            "peaks": {
                name: np.abs(t[:, samples]).max(axis=1, initial=0).tolist()
                for name, samples in parts.items()
            },
        }
    return {**setup.to_json(), "traces": stops, "functions": found}


def _parts(function: str, grid: Grid, firmware: Firmware) -> dict[str, NDArray[np.intp]]:
    """Split the samples of the function's last call at the stores that end an item.

    The entry lasts until the permutation is drawn; the last item includes the return.
    """
    symbol = firmware.symbol(function, "window")
    code = range(symbol.code_address, symbol.code_address + symbol.size)
    own = (grid.addresses >= code.start) & (grid.addresses < code.stop)
    is_called = np.array([any(call in code for call in path) for path in grid.call_paths])
    inside = np.flatnonzero(own | is_called[grid.call_path])
    call = np.split(inside, np.flatnonzero(np.diff(inside) > 1) + 1)[-1]
    start = int(np.flatnonzero(~own[call]).max(initial=-1)) + 1
    addresses = grid.addresses[call[start:]]
    stores = [
        address
        for address in np.unique(addresses).tolist()
        if firmware.disassemble(address).startswith(("strb", "strh"))
    ]
    # A model may give one instruction several samples.
    ends = np.flatnonzero(np.isin(addresses, stores) & (np.diff(addresses, append=0) != 0))
    each, odd = divmod(len(ends), SHUFFLED_ITEMS[function])
    if odd or not each:
        raise LeaklabError(f"the {len(ends)} stores of {function} do not divide among its items")
    cuts = [start, start + ends[each - 1] + 1, start + ends[-each - 1] + 1]
    return dict(zip(("entry", "first", "middle", "last"), np.split(call, cuts), strict=True))


def _noise_in(noise_file: Path) -> float:
    return float(json.loads(noise_file.read_text())["noise"])


def _save(path: Path, content: dict[str, Any]) -> None:
    write_text(path, to_json({"format_version": 1} | content))
