"""The assessment of traces from a file, by the same tests as simulated ones."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from leaklab import _native
from leaklab._assessment import statistics
from leaklab._assessment.bivariate import Bivariate
from leaklab._assessment.campaign import checkpoints
from leaklab._assessment.detection import Detector
from leaklab._assessment.plan import Plan
from leaklab._assessment.record import AssessmentRecord
from leaklab._assessment.stored_alignment import Shifts, aligned, jitter_of
from leaklab._assessment.stored_campaign import StoredCampaign
from leaklab._assessment.stored_findings import SampleFinding, sample_findings
from leaklab._assessment.stored_rows import SoundRows, sound_rows
from leaklab._findings.excuses import Excuses
from leaklab._fitting.sample_map import Recorded, with_instructions
from leaklab._simulation.setup import Progress
from leaklab._support.files import MIB
from leaklab._tracefiles.classes import Groups
from leaklab._tracefiles.tracefile import TraceFile
from leaklab.errors import LeaklabError

_PAIR = (1, 0)
#: For each sample: the two groups' sums, and the arrays of a test.
_BYTES_PER_SAMPLE = 256


def assess_stored(
    file: TraceFile,
    plan: Plan,
    traces: int | None,
    shift: int | None,
    recorded: Recorded | None,
    progress: Progress,
) -> AssessmentRecord:
    """`traces` overrides the plan's; None stands for all in the file."""
    if file.traces < 4:
        raise LeaklabError(f"{file.path} has {file.traces} traces, too few to compare two classes")
    plan = replace(plan, traces=traces or file.traces)
    check_size(file, plan.traces, plan.memory, _BYTES_PER_SAMPLE)
    rows = sound_rows(file, plan)
    file, shifts = (rows.file, None) if shift is None else aligned(rows.file, shift)
    if recorded:
        file = with_instructions(file, rows.groups.astype(np.uint8), recorded)
    return _assess(file, replace(plan, traces=max(file.traces, 4)), rows, shifts, progress)


def _assess(
    file: TraceFile, plan: Plan, rows: SoundRows, shifts: Shifts | None, progress: Progress
) -> AssessmentRecord:
    groups = rows.groups
    campaign = StoredCampaign(
        file,
        (file.samples.width, file.samples.dtype),
        groups.astype(np.uint8),
        [_PAIR],
        plan.order,
        progress,
    )
    if min(campaign.counts) < 2:
        raise LeaklabError(
            f"the classes of {file.path} have {campaign.counts[1]:,} and {campaign.counts[0]:,} "
            "traces, so there is nothing to compare; check --vary or --labels"
        )
    campaign.run(checkpoints(plan.traces, plan.every))
    products = Bivariate(campaign, plan.distance, plan.memory * MIB) if plan.bivariate else None
    detector = Detector(campaign, Excuses(None), 1 + (products.tests if products else 0))
    hits = detector.hits + (products.run(detector) if products else [])
    findings = _timing(campaign, file, detector) + _moved(shifts, groups, detector)
    findings += sample_findings(file, hits)
    effect = statistics.detectable_effect(detector.tests, (campaign.counts[0], campaign.counts[1]))
    untested, share = detector.untested(any(finding.kind == "branch" for finding in findings))
    doubtful = {hit.column.address for hit in hits} - {
        h.column.address for h in hits if h.confirmed
    }
    reasons = _doubts(campaign, effect, share, len(doubtful)) + rows.doubts
    reasons += products.reasons if products else []
    if not (findings or file.provenance or shifts is not None) and (apart := jitter_of(file)):
        reasons.append(f"the traces are out of step, which hides leaks; try --shift {2 * apart}")
    origin = file.to_json()
    origin |= {"alignment": "time", "power_tested": True, "declassify": {}}
    origin |= {key: file.provenance.get(key) for key in ("model", "noise")}
    origin["notes"] += _remarks(file, campaign, groups)
    return AssessmentRecord(
        verdict="leak" if findings else "inconclusive" if reasons else "clean",
        reasons=[] if findings else reasons,
        findings=list(findings),
        traces=plan.traces,
        fixed_values=0 if plan.labels else 1,
        emulated_traces=0,
        order=plan.order,
        tests=detector.tests,
        threshold=detector.threshold,
        max_t=float(np.abs(detector.curves).max()),
        detectable_effect=effect,
        t_by_order=detector.curves,
        addresses=addresses_of(file),
        history=campaign.history,
        unconfirmed=sorted(sample + file.first_sample for sample in doubtful),
        untested=(np.flatnonzero(untested) + file.first_sample).tolist(),
        untested_share=share,
        controls={},
        instructions=math.nan,
        cycles=math.nan,
        origin=origin | {"first_sample": file.first_sample},
        target=None,
        sources=file.sources if file.aligned else {},
    )


def check_size(file: TraceFile, traces: int, memory: int, bytes_per_sample: int) -> None:
    if traces > file.traces:
        raise LeaklabError(f"--traces is {traces:,}, but {file.path} has {file.traces:,}")
    if (needed := bytes_per_sample * file.samples.width) > memory * MIB:
        raise LeaklabError(
            f"the sums of {file.samples.width:,} samples need {needed // MIB:,} MiB; choose a "
            "--window, or raise --memory"
        )


def addresses_of(file: TraceFile) -> NDArray[np.uint32]:
    is_mapped = file.aligned and file.addresses is not None
    return np.asarray(file.addresses if is_mapped else np.zeros(file.samples.width), np.uint32)


def _timing(campaign: StoredCampaign, file: TraceFile, detector: Detector) -> list[SampleFinding]:
    """A file has no instructions to follow, but the length of a trace can be tested."""
    t, evidence = campaign.sums.lengths.test(_PAIR)
    if evidence.item() <= detector.needed:
        return []
    end = file.first_sample + campaign.sums.shortest
    return [SampleFinding("branch", 0, "", "", None, None, t=t.item(), sample=end, last_sample=end)]


def _moved(shifts: Shifts | None, groups: Groups, detector: Detector) -> list[SampleFinding]:
    """Aligning would hide a delay that depends on the secret, so the shifts are tested too."""
    if shifts is None:
        return []
    sums = _native.Columns(1, 2)
    sums.add(shifts[:, None].astype(np.float64), groups.astype(np.uint8))
    t, evidence = sums.test(_PAIR)
    is_found = evidence.item() > detector.needed
    return [SampleFinding("branch", 0, "", "", None, None, t=t.item())] * is_found


def _doubts(
    campaign: StoredCampaign, effect: float, untested_share: float, doubtful: int
) -> list[str]:
    """The reasons why finding nothing would not mean `clean`."""
    reasons = {
        f"{campaign.traces:,} traces are too few to rule out even a large leak; use more": (
            effect > statistics.LARGEST_UNSEEN_EFFECT
        ),
        f"{untested_share:.1%} of the samples lie where too few traces went; use more": (
            untested_share > statistics.LARGEST_UNTESTED_SHARE
        ),
        f"{doubtful:,} of the samples passed the threshold but not the confirming test, which more "
        "traces would settle": doubtful,
        "every sample is constant in the random class; check the window and the recording": (
            not campaign.sums.spread(0)[1].any()
        ),
    }
    return [reason for reason, holds in reasons.items() if holds]


def _remarks(file: TraceFile, campaign: StoredCampaign, groups: Groups) -> list[str]:
    expected_changes = 2 * campaign.counts[0] * campaign.counts[1] / campaign.traces
    is_uneven = file.aligned is False or campaign.sums.shortest < file.samples.width
    shortest = f" The shortest is row {file.row(campaign.sums.shortest_trace)}." * (
        file.aligned is not False
    )
    remarks = {
        "The classes were recorded in long runs, so drift in the set-up would pass for a leak.": (
            not file.provenance and np.count_nonzero(np.diff(groups)) < expected_changes / 10
        ),
        "Traces took different paths and are compared in time order, which hides leaks and blurs "
        f"their places.{shortest}": is_uneven,
        "Of timing, only the traces' lengths were tested.": True,
    }
    return [remark for remark, holds in remarks.items() if holds]
