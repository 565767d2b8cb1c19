"""Adds to findings what the target and the model say of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from leaklab._assessment.outputs import outputs_shown
from leaklab._assessment.simulated_campaign import SimulatedCampaign
from leaklab._findings.finding import CallPath, Finding, Gap, in_bits
from leaklab._inputs.classes import is_masked


def in_context(campaign: SimulatedCampaign, findings: Sequence[Finding]) -> list[Finding]:
    """With effects in bits, and the leaks of outputs named; those of public ones are excused."""
    setup = campaign.bench.setup
    manifest, masked = setup.target.manifest, is_masked(setup.target.manifest)
    outputs = outputs_shown(campaign, [each for each in findings if each.kind == "power"])

    def placed(finding: Finding) -> Finding:
        output = outputs.get(finding.address) if finding.kind == "power" else None
        is_public = output and manifest.buffers[output].public
        excuse = f"it shows only `{output}`, which is public" if is_public else None
        paths = tuple(
            replace(
                path,
                bits=in_bits(path.gaps, setup.model.weights),
                declassified=path.declassified or excuse,
            )
            for path in finding.paths or [_only_path(finding)]
        )
        excuse = finding.declassified or excuse
        return replace(finding, paths=paths, is_masked=masked, output=output, declassified=excuse)

    return list(map(placed, findings))


def _only_path(finding: Finding) -> CallPath:
    gaps = tuple(
        Gap(name, "average", size, size / abs(finding.t or 1), finding.visits, finding.order or 1)
        for name, size in zip(finding.components, finding.gaps, strict=True)
    )
    return CallPath(
        finding.inlined_in, (), (), finding.visits, gaps, None, False, finding.declassified
    )
