"""The `snr` verb."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Unpack, cast

from leaklab._api.recorded import recorded_by
from leaklab._assessment.snr import SnrRecord, simulated_snr, stored_snr
from leaklab._simulation.setup import Options, Setup, check_trace_count
from leaklab._support.arguments import public_verb
from leaklab._support.plugins import Function, load_function
from leaklab._target.target import TargetLike
from leaklab._tracefiles.reader import Fields, Stored, is_stored, open_traces, refuse_emulation
from leaklab.errors import LeaklabError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class SignalToNoise(SnrRecord):
    def to_frame(self) -> pd.DataFrame:
        """One row for each sample."""
        import pandas as pd

        return pd.DataFrame({"address": self.addresses, "snr": self.snr})

    def plot(self, ax: Axes | None = None) -> Figure:
        from leaklab._report.curves import snr_figure

        return snr_figure(self, ax)


@public_verb
def snr(
    target: TargetLike | Stored,
    *,
    labels: str | Function,
    traces: int | None = None,
    probes: Mapping[str, str] | None = None,
    memory: int = 4096,
    fields: Fields | None = None,
    shift: int | None = None,
    firmware: TargetLike | None = None,
    samples_per_cycle: float | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> SignalToNoise:
    """`labels` maps the buffers, as arrays (traces, bytes), to a number from 0 to 255 per trace.

    `target` may be a trace file or arrays, to which `fields` adds fields. By default all such
    traces are used, and 10,000 of any other target. `shift`, `firmware` and `samples_per_cycle` are
    as in `tvla`, and `probes` as in `trace`.
    """
    recorded = recorded_by(firmware, samples_per_cycle, is_stored(target))
    if out:
        from leaklab._experiments.recording import record

        traces = 10_000 if traces is None and not is_stored(target) else traces
        given: dict[str, object] = {
            "labels": labels,
            "traces": traces,
            "memory": memory,
            "fields": fields,
        }
        given |= {"shift": shift, "probes": probes, **options}
        kept = record(out, {"verb": "snr"}, snr, target, given)
        # An experiment keeps the measurement, of which the names are no part.
        if not recorded:
            return kept
    check_trace_count(4 if traces is None else traces, fewest=4)
    function = load_function(labels, "labels")
    if is_stored(target):
        refuse_emulation({**options, "probes": probes})
        with open_traces(target, fields=fields, window=options.get("window")) as file:
            progress = options.get("progress") or (lambda done, planned: None)
            found = stored_snr(
                file, function, traces or file.traces, memory, shift, recorded, progress
            )
    elif shift is not None:
        raise LeaklabError("--shift is for a trace file; record one with `leaklab trace`")
    elif fields:
        raise LeaklabError("--field is for a trace file; a target's buffers are set by --input")
    else:
        setup = replace(Setup.of(cast(TargetLike, target), options), probes=probes or {})
        found = simulated_snr(setup, function, traces or 10_000, memory)
    return SignalToNoise(**vars(found))
