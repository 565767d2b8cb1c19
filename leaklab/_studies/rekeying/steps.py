"""The measurements of the `rekeying` workflow. `rekeying_report` presents them."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

import leaklab
from leaklab._inputs.population import FRESH
from leaklab._simulation.bench import open_bench, population_of
from leaklab._simulation.setup import Options, Setup
from leaklab._simulation.streaming import stream
from leaklab._studies.sharding import Job
from leaklab._support.files import to_json, write_text
from leaklab.schemes import rekeying

#: The paper's unit of storage, in bytes.
BLOCK = 8192
#: By scheme: the labels, and the window that holds them.
_AIMS = {
    "aes128-ctr": (rekeying.counter_sboxes, "aes128_encrypt..aes_next_round_key#1"),
    "2prg": (rekeying.two_prg_sboxes, None),
    "isap": (rekeying.key_bytes, "isap_derive..isap_trickle#1"),
}
#: A little more than the pass of one share, in samples.
_SHARE_DISTANCE = 2500
#: The end of a decryption, where the pad meets the ciphertext.
_LAST_SAMPLES = 1000
_PAD = 16


def recover_key(
    result: Path,
    scheme: str,
    target: str,
    traces: int,
    keys: int,
    profiling: int,
    noise: float,
    seed: int,
    model: str,
    coefficients: str | None,
    threads: int,
) -> None:
    options = Options(
        seed=seed, model=model, coefficients=coefficients, noise=noise, threads=threads
    )
    labels, options["window"] = _AIMS[scheme]
    found = leaklab.attack(
        "template", target, labels=labels, traces=traces, keys=keys, profiling=profiling, **options
    )
    write_text(result, to_json(found.to_json() | {"scheme": scheme}))


def recover_plaintext(
    result: Path,
    scheme: str,
    target: str,
    traces: int,
    profiling: int,
    noise: float,
    seed: int,
    model: str,
    coefficients: str | None,
    threads: int,
) -> None:
    """One stored message is decrypted again and again, each time with a random ciphertext."""
    options = Options(
        seed=seed, model=model, coefficients=coefficients, noise=noise, threads=threads
    )
    stored = leaklab.exec(target.replace(":decrypt", ":encrypt"), seed=seed).buffers
    sealed = {name: stored[name] for name in stored.keys() & {"key", "nonce"}}
    ciphertext, plaintext = (
        np.frombuffer(stored[n], np.uint8) for n in ("ciphertext", "plaintext")
    )
    own = _decryptions(target, range(traces, traces + profiling), **options)
    own["pad"] = own["ciphertext"][:, :_PAD] ^ own.pop("plaintext")
    attacked = _decryptions(target, range(traces), **options | {"inputs": sealed})
    del attacked["plaintext"]
    attacked["pad"] = np.tile(ciphertext[:_PAD] ^ plaintext, (traces, 1))
    found = leaklab.attack(
        "template", attacked, profile=own, labels=rekeying.plaintext_under_pad, secret="pad"
    )
    guess = np.frombuffer(bytes.fromhex(found.to_json()["best_guess"]), np.uint8)
    window = "isap_stream" if scheme == "isap" else "stream_apply_pad"
    watched = Setup.of(target, {"inputs": sealed, "window": window, "seed": seed})
    with open_bench(watched) as bench:
        batch = population_of(watched).batch(np.arange(traces, dtype=np.uint32), FRESH)
        reached = sum(len(samples) > 0 for samples in bench.record(batch).samples)
    outcome = {
        "scheme": scheme,
        "reached": reached,
        "is_recovered": bool((guess ^ ciphertext[:_PAD] == plaintext).all()),
    }
    write_text(result, to_json(found.to_json() | Setup.of(target, options).to_json() | outcome))


def _decryptions(
    target: str, numbers: range, **options: Unpack[Options]
) -> dict[str, NDArray[Any]]:
    chunks: list[dict[str, NDArray[Any]]] = [
        {
            "traces": np.array(
                [row[-_LAST_SAMPLES:] for row in chunk.recorded.samples], np.float32
            ),
            "ciphertext": chunk.buffers["ciphertext"],
            "plaintext": chunk.buffers["plaintext"],
        }
        for chunk in stream(Setup.of(target, options), numbers)
    ]
    return {name: np.vstack([chunk[name] for chunk in chunks]) for name in chunks[0]}


def multiplication(
    result: Path,
    parts: list[Path],
    variant: str,
    target: str,
    traces: dict[str, int],
    keys: int,
    profiling: int,
    noise: float,
    seed: int,
    model: str,
    coefficients: str | None,
    threads: int,
    shard: str | None = None,
) -> None:
    options = Options(seed=seed, model=model, coefficients=coefficients, threads=threads)
    job = Job(result, parts, shard)
    if not (first := job.tvla(target, traces=traces["first_order"], separate=True, **options)):
        return
    second = leaklab.tvla(
        target,
        traces=traces["second_order"],
        order=2,
        bivariate=True,
        distance=_SHARE_DISTANCE,
        controls=False,
        **options,
    )
    found = leaklab.attack(
        "template",
        target,
        labels=rekeying.first_row,
        traces=traces["recovery"],
        keys=keys,
        profiling=profiling,
        **options | {"noise": noise},
    )
    assessed = {
        name: {
            "traces": each.traces,
            "peak": float(np.nan_to_num(np.abs(each.t_by_order[-1]), posinf=0).max()),
            "verdict": each.verdict,
        }
        for name, each in (("first", first), ("second", second))
    }
    cost = {"variant": variant, "cycles": leaklab.exec(target, seed=seed).cycles}
    write_text(result, to_json(found.to_json() | assessed | cost))


def cycles(result: Path, targets: list[str], seed: int) -> None:
    """Each target's cycles, with a block and with nothing to encrypt."""

    def timed(target: str, size: int) -> int:
        takes_data = "plaintext" in leaklab.build(target).manifest.buffers
        done = leaklab.exec(
            target, seed=seed, inputs={"plaintext": bytes(size)} if takes_data else {}
        )
        job = done.buffers.get("cycles")
        return done.cycles if job is None else int.from_bytes(job, "little")

    counts = {
        target: {"block": timed(target, BLOCK), "empty": timed(target, 0)} for target in targets
    }
    write_text(result, to_json({"format_version": 1, "cycles": counts}))
