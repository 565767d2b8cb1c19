"""Adds to findings what the target and the model say of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from leaklab._findings.finding import Finding
from leaklab._inputs.classes import is_masked
from leaklab._simulation.setup import Setup


def in_context(
    setup: Setup, findings: Sequence[Finding], outputs: Mapping[int, str | None]
) -> list[Finding]:
    """With the leaks of outputs named; those of public ones are excused."""
    manifest, masked = setup.target.manifest, is_masked(setup.target.manifest)

    def placed(finding: Finding) -> Finding:
        output = outputs.get(finding.address) if finding.kind == "power" else None
        is_public = output and manifest.buffers[output].public
        excuse = f"it shows only `{output}`, which is public" if is_public else None
        paths = finding.paths
        if excuse:
            paths = tuple(replace(p, declassified=p.declassified or excuse) for p in paths)
        excuse = finding.declassified or excuse
        return replace(finding, paths=paths, is_masked=masked, output=output, declassified=excuse)

    return list(map(placed, findings))
