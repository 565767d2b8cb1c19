"""A t-curve with the source behind each of its points, for `templates/explorer.js`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from leaklab._assessment.record import AssessmentRecord
from leaklab._report.curves import envelope

_BINS = 2048


def explorable(result: AssessmentRecord) -> dict[str, Any]:
    """`points` are rows of position, t and an index into `places`. An infinite t is null."""
    positions, t = envelope(result.t, _BINS)
    addresses, place = np.unique(result.addresses[positions], return_inverse=True)
    firmware, listings, places = result.simulated.firmware, result.listings(), []
    for address, (inner, *_) in sorted(firmware.locate(addresses.tolist()).items()):
        line = f"{Path(inner.file).name}:{inner.line}" if inner.file else "no source line"
        source = listings.text_at(inner.file, inner.line)
        code = f"{address:#010x}  {firmware.disassemble(address)}"
        places.append([f"{inner.function}, {line}", source, code])
    values = [round(value, 2) if np.isfinite(value) else None for value in t.tolist()]
    return {
        "samples": result.samples,
        "threshold": round(result.threshold, 2),
        "points": list(zip(positions.tolist(), values, place.tolist(), strict=True)),
        "places": places,
    }
