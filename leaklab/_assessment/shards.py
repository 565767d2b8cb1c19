"""Parts of a campaign, summed apart and merged. The sums are integers, so merging is exact."""

from __future__ import annotations

import functools
import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from leaklab import _native
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._assessment.sums import PositionSums
from leaklab._support.files import replacing
from leaklab.errors import LeaklabError

_FORMAT_VERSION = 3


def numbers(traces: int, index: int, count: int) -> range:
    """Classes alternate, so each part starts at an even number."""
    start, stop = (traces * edge // count for edge in (index, index + 1))
    return range(start - start % 2, traces if index + 1 == count else stop - stop % 2)


def _table(campaign: SimulatedCampaign) -> _native.Table:
    if not isinstance(campaign.sums, PositionSums):
        raise LeaklabError("a Python model or a measurement chain cannot be split into shards")
    return campaign.sums.table


def _identity(campaign: SimulatedCampaign) -> str:
    """All that decides the sums. The first traces' inputs stand for the classes."""
    setup, first = campaign.bench.setup, np.arange(8, dtype=np.uint32)
    inputs = [(group, rows.tobytes()) for group, (_, rows) in campaign.classes.batches(first)]
    model = (setup.model.weights, setup.model.elmo, campaign.sums.channels, campaign.order)
    return hashlib.sha256(repr((setup.to_json(), model, inputs)).encode()).hexdigest()


def write(campaigns: Iterable[SimulatedCampaign], traces: range, path: Path) -> None:
    """These traces of each round."""
    with replacing(path) as scratch, ZipFile(scratch, "w") as archive:
        for number, campaign in enumerate(campaigns):
            table = _table(campaign)
            campaign.add(traces, traces.stop)
            heading = {
                "format_version": _FORMAT_VERSION,
                "identity": _identity(campaign),
                "start": traces.start,
                "stop": traces.stop,
                "counts": campaign.counts,
                "costs": campaign.costs.tolist(),
            }
            archive.writestr(f"{number}/heading.json", json.dumps(heading))
            for segment, _ in enumerate(campaign.positions.segments()):
                archive.writestr(f"{number}/sums/{segment}", table.to_bytes())


def _absorb(table: _native.Table, path: Path, number: int) -> None:
    with ZipFile(path) as archive:
        for name in archive.namelist():
            if name.startswith(f"{number}/sums/"):
                table.absorb(archive.read(name))


def merge(campaign: SimulatedCampaign, number: int, paths: Sequence[Path], traces: int) -> None:
    """Takes in the round of that `number`. `paths` must hold all of the traces, in order."""
    for path in paths:
        try:
            with ZipFile(path) as archive:
                heading = json.loads(archive.read(f"{number}/heading.json"))
                expected = (_FORMAT_VERSION, _identity(campaign), campaign.traces)
                if (heading["format_version"], heading["identity"], heading["start"]) != expected:
                    raise ValueError("it is of another campaign, or out of order")
            campaign.do(functools.partial(_absorb, _table(campaign), path, number))
        except (OSError, BadZipFile, KeyError, ValueError) as error:
            raise LeaklabError(f"cannot merge the shard {path}: {error}; delete it") from error
        campaign.counts = [a + b for a, b in zip(campaign.counts, heading["counts"], strict=True)]
        campaign.costs += heading["costs"]
        if heading["stop"] > campaign.traces:
            campaign.reached(heading["stop"])
    if paths and campaign.traces != traces:
        raise LeaklabError(f"the shards hold {campaign.traces:,} traces instead of {traces:,}")
