"""The findings in stored traces, which are places in time, not always in code."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from leaklab._assessment.hits import Hit
from leaklab._findings.finding import Finding
from leaklab._target.firmware import Frame
from leaklab._tracefiles.tracefile import TraceFile


@dataclass(frozen=True)
class SampleFinding(Finding):
    """An instruction, if the file says which made each sample; else a run of leaking samples."""

    sample: int = 0
    """Where it is strongest, counted from the start of the file's traces."""
    last_sample: int = 0
    partner_sample: int | None = None

    def to_json(self) -> dict[str, Any]:
        unknown = {} if self.function else {"address": None, "function": None}
        return super().to_json() | {"instruction": self.instruction or None} | unknown


def sample_findings(file: TraceFile, hits: list[Hit]) -> list[SampleFinding]:
    by_sample = defaultdict(list)
    for hit in (hit for hit in hits if hit.confirmed):
        by_sample[hit.column.address].append(hit)
    addresses = file.addresses if file.aligned else None
    sites = defaultdict(list)
    for rank, sample in enumerate(sorted(by_sample)):
        # Consecutive samples keep one distance from their rank.
        address = 0 if addresses is None else int(addresses[sample])
        sites[address, 0 if address else sample - rank].append(sample)
    findings = []
    for (address, _), samples in sites.items():
        own = (hit for sample in samples for hit in by_sample[sample])
        best = min(own, key=lambda hit: (hit.order, hit.partner is not None, -abs(hit.t)))
        frame = file.sources.get(address, Frame("", None, None))
        findings.append(
            SampleFinding(
                kind="power",
                address=address,
                instruction=file.instructions.get(address, ""),
                **vars(frame),
                t=best.t,
                order=best.order,
                effect=best.effect,
                gaps=(best.gap,),
                visits=len(samples),
                sample=file.first_sample + best.column.address,
                last_sample=file.first_sample + samples[-1],
                partner_sample=best.partner and file.first_sample + best.partner.address,
            )
        )
    return sorted(findings, key=lambda finding: (-abs(finding.t or 0), finding.sample))
