"""The report of the `rekeying` workflow."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leaklab._report.drawing import label, literal, new_figure, plain_numbers
from leaklab._report.pages import Picture, Section, Table, write_report
from leaklab._studies.rekeying.steps import BLOCK

Result: TypeAlias = dict[str, Any]
_RANK = "key rank bits"


def report(
    report: Path,
    streams: list[Path],
    storage: list[Path],
    multiplication: list[Path],
    single_trace: list[Path],
    cycles: Path,
    notes: list[str],
) -> None:
    results = [
        [json.loads(path.read_text()) for path in paths]
        for paths in (streams, storage, multiplication, single_trace)
    ]
    makers = (_streams, _storage, _multiplication, _single_trace)
    sections = [make(each) for make, each in zip(makers, results, strict=True)]
    counts = json.loads(cycles.read_text())["cycles"]
    sections.append(_speed(counts))
    rows = [
        {key: each.get(key) for key in ("target", "variant", "window", "model", "noise", "traces")}
        | {"attack": each["attack"], "metric": metric, "value": value}
        for group in results
        for each in group
        for metric, value in each["metrics"].items()
    ]
    rows += [{"target": t, "metric": "cycles", "value": n["block"]} for t, n in counts.items()]
    write_report(
        report,
        title="Re-keying, 2PRG and ISAP",
        lead="What the designs in Schilling et al., “High Speed ASIC Implementations of "
        "Leakage-Resilient Cryptography”, withstand in simulation, and what they cost.",
        sections=sections,
        summary=pd.DataFrame(rows),
        headline=[block for each in sections for block in each.blocks if isinstance(block, Table)],
        notes=notes,
    )


def _outcome(result: Result) -> Result:
    metrics = result["metrics"]
    return {
        "model": result["model"],
        "noise": result["noise"],
        "budget": result["traces"],
        "traces needed": metrics["traces_needed"],
        _RANK: metrics["key_rank_bits"],
        "control": metrics["control_key_rank_bits"],
    }


def _draw_ranks(axes: Axes, results: list[Result], names: list[str], title: str) -> None:
    for result, name in zip(results, names, strict=True):
        curve = pd.DataFrame(result["curve"])
        axes.plot(curve.traces, curve.key_rank_bits, ".-", label=literal(name))
        axes.fill_between(
            curve.traces, curve.key_rank_bits_low, curve.key_rank_bits_high, alpha=0.15
        )
    axes.set(xscale="log", ylim=(-2, 128))
    plain_numbers(axes, "x")
    label(axes, title, "traces under one key", "bits of the key's rank")
    axes.legend(fontsize=8, frameon=False)


def _streams(results: list[Result]) -> Section:
    figure, [[axes]] = new_figure(width=6.5)
    _draw_ranks(axes, results, [f"{r['scheme']}, {r['model']}" for r in results], "")
    rows = pd.DataFrame({"scheme": r["scheme"], **_outcome(r)} for r in results)
    text = (
        "A template attack on the first round of AES. Counter mode gets a fresh random counter for "
        "each trace. A 2PRG key only ever meets two constants, so more traces can but repeat the "
        "first. With a fresh session key for each message there is just that one."
    )
    table = Table("streams", rows, "Recovering the key")
    return Section("Counter mode against 2PRG", [text, Picture("streams", figure), table])


def _storage(results: list[Result]) -> Section:
    rows = pd.DataFrame(
        {
            "scheme": result["scheme"],
            "model": result["model"],
            "noise": result["noise"],
            "altered": result["traces"],
            "reached the key stream": result["reached"],
            "traces needed": result["metrics"]["traces_needed"],
            "pad rank bits": result["metrics"]["key_rank_bits"],
            "plaintext recovered": result["is_recovered"],
        }
        for result in results
    )
    text = (
        "On a network (NETCOM) each message is decrypted once. In storage (BULKSTORE) an attacker "
        "can alter the ciphertext and have it decrypted again under the same nonce. 2PRG then "
        "combines one pad with many known values, and a template attack on that gives the pad and "
        "so the stored plaintext, without the key. ISAP checks the tag first. The attack sees the "
        "end of each call."
    )
    return Section(
        "NETCOM against BULKSTORE", [text, Table("storage", rows, "Altered ciphertexts")]
    )


def _multiplication(results: list[Result]) -> Section:
    rows = pd.DataFrame(
        {
            "variant": result["variant"],
            "model": result["model"],
            "cycles": result["cycles"],
            "order 1": result["first"]["verdict"],
            "peak |t|": result["first"]["peak"],
            "up to order 2": result["second"]["verdict"],
            "peak |t| at 2": result["second"]["peak"],
            "traces needed": result["metrics"]["traces_needed"],
            "mean rank": result["metrics"]["guessing_entropy"],
        }
        for result in results
    )
    any_one = results[0]
    text = (
        f"The multiplication is assessed without noise: each component at first order with "
        f"{any_one['first']['traces']:,} traces, and products of two samples with "
        f"{any_one['second']['traces']:,}. A template attack then aims at the first byte of "
        f"{any_one['keys']} keys, at noise {any_one['noise']:g} and with up to "
        f"{any_one['traces']:,} traces; a dash means that it failed on some. On masked builds it "
        "combines as many samples as there are shares. Cycles include "
        "making the tables."
    )
    table = Table("multiplication", rows, "Polynomial re-keying", {"traces needed": ",.0f"})
    return Section("The re-keying function", [text, table])


def _single_trace(results: list[Result]) -> Section:
    rows = pd.DataFrame(
        {
            "scheme": result["scheme"],
            "model": result["model"],
            "noise": result["noise"],
            "from one trace": result["curve"][0]["key_rank_bits"],
            "repeats": result["traces"],
            "from all": result["metrics"]["key_rank_bits"],
            "control": result["metrics"]["control_key_rank_bits"],
        }
        for result in results
    )
    text = (
        "A 2-limiting design stops differential attacks, but one trace still leaks, and repeats "
        "average its noise away. The templates read 2PRG's key and both first rounds, and ISAP's "
        "key as its first permutation takes it in. They treat each byte alone, so an attack that "
        "combined more of the computation would do better."
    )
    picture = Picture("single-trace", _ranks_by_scheme(results))
    table = Table("single-trace", rows, "Bits of the key's rank; chance is 127")
    return Section("What a 2-limiting design gives away", [text, picture, table])


def _ranks_by_scheme(results: list[Result]) -> Figure:
    schemes = list(dict.fromkeys(result["scheme"] for result in results))
    figure, [panels] = new_figure(1, len(schemes), sharey=True)
    for axes, scheme in zip(panels, schemes, strict=True):
        own = [result for result in results if result["scheme"] == scheme]
        _draw_ranks(axes, own, [f"{r['model']}, noise {r['noise']:g}" for r in own], scheme)
    return figure


def _figures(counts: dict[str, dict[str, int]]) -> Iterator[tuple[str, float, float, float, str]]:
    """Each figure, as published, in the model and in software, and what the model borrowed."""

    def whole(*targets: str) -> int:
        return sum(counts[target]["block"] for target in targets)

    def raw(target: str) -> int:
        return whole(target) - counts[target]["empty"]

    def rates(megahertz: int, *cycles: float) -> tuple[float, float]:
        model, software = (8 * BLOCK * megahertz / 1000 / each for each in cycles)
        return model, software

    nothing, clock, moving = float("nan"), "the clock", "the clock; 1 cycle a block"
    two_prg = raw("hwcrypt/2prg:stream"), raw("2prg/plain:encrypt")
    stream = raw("hwcrypt/isap:stream"), nothing
    isap = raw("hwcrypt/isap:encrypt"), raw("isap/k-chip:encrypt")
    netcom = (
        whole("hwcrypt/2prg:encrypt"),
        whole("rekey/masked-shuffled:derive", "2prg/plain:encrypt"),
    )
    bulkstore = whole("hwcrypt/isap:encrypt"), whole("isap/k-chip:encrypt")
    yield "2PRG, cycles a byte", 0.38, two_prg[0] / BLOCK, two_prg[1] / BLOCK, "nothing"
    yield "2PRG at 85 MHz, Gbit/s", 1.79, *rates(85, *two_prg), clock
    yield "2PRG at 256 MHz, Gbit/s", 5.39, *rates(256, *two_prg), clock
    yield "ISAP's stream, cycles a byte", 0.38, stream[0] / BLOCK, nothing, "1 cycle a block"
    yield "ISAP's stream at 85 MHz, Gbit/s", 1.79, *rates(85, *stream), moving
    yield "ISAP's stream at 356 MHz, Gbit/s", 7.49, *rates(356, *stream), moving
    yield "ISAP's stream and hash at 356 MHz, Gbit/s", 2.95, *rates(356, *isap), moving
    derive = whole("hwcrypt/2prg:derive"), whole("rekey/masked-shuffled:derive")
    yield (
        "Polynomial re-keying, cycles",
        56,
        *derive,
        "2 of a share's 18; 14 of the feed-forward's 20",
    )
    yield (
        "ISAP's re-keying, cycles",
        739,
        whole("hwcrypt/isap:rekey"),
        whole("isap/k-chip:rekey"),
        "nothing",
    )
    yield "NETCOM, 8 kB at 256 MHz, Gbit/s", 5.29, *rates(256, *netcom), "as its parts"
    yield "BULKSTORE, 8 kB at 356 MHz, Gbit/s", 2.69, *rates(356, *bulkstore), "as its parts"


def _speed(counts: dict[str, dict[str, int]]) -> Section:
    columns = ["figure", "published", "model", "software", "taken from the paper"]
    frame = pd.DataFrame(_figures(counts), columns=columns)
    text = (
        "The paper's Tables I and II, and its figures for 8 kB blocks. The model's are counted by "
        "the emulated accelerator from a job's start to its end. Where it took a constant from the "
        "paper instead of deriving it from the architecture, agreement proves nothing. Software is "
        "our C on a Cortex-M4 at the same clock, in estimated cycles. Power and area are not "
        "simulated."
    )
    return Section("Speed", [text, Table("hardware", frame, "HWCrypt, its model and software")])
