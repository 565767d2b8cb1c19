"""A t-curve with the source behind each of its points, for `templates/explorer.js`."""

from __future__ import annotations

import base64
import gzip
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab._assessment.record import AssessmentRecord
from leaklab._findings.listing import Listings
from leaklab._report import text
from leaklab._report.thinning import envelope

#: A curve of up to twice as many samples is kept whole. A longer one keeps the least and the
#: greatest t of this many stretches, and is drawn as a band between them.
_STRETCHES = 1 << 16
#: In tenths, as `INFINITE` in the script.
_INFINITE = 2**31 - 1


def packed(content: object) -> str:
    """What the script's `unpack` reads."""
    plain = json.dumps(content, separators=(",", ":"), allow_nan=False).encode()
    return base64.b64encode(gzip.compress(plain, 6, mtime=0)).decode()


def tenths(t: NDArray[np.float64], threshold: float) -> NDArray[np.int64]:
    """Rounded, but never across the threshold."""
    size, edge = np.abs(np.nan_to_num(t, nan=0, posinf=np.inf, neginf=-np.inf)), 10 * threshold
    near = np.round(10 * np.minimum(size, (_INFINITE - 1) / 10))
    kept = np.where(
        size > threshold, np.maximum(near, np.floor(edge) + 1), np.minimum(near, np.floor(edge))
    )
    return (np.where(t < 0, -1, 1) * np.where(np.isinf(size), _INFINITE, kept)).astype(np.int64)


def place(address: int, listings: Listings) -> tuple[int, str, str, str]:
    """The address, where it is in the source, that line, and the instruction."""
    inner = listings.firmware.locate([address])[address][0]
    where = ", ".join(filter(None, (inner.function, text.file_and_line(inner, listings.sources))))
    code = f"{address:#010x}  {listings.instruction(address)}"
    return address, where, listings.text_at(inner), code


def explorable(result: AssessmentRecord, listings: Listings | None = None) -> dict[str, Any]:
    listings = listings or result.listings()
    positions, t = envelope(result.t, _STRETCHES)
    addresses, index = np.unique(result.addresses[positions], return_inverse=True)
    listings.firmware.locate(addresses.tolist())
    places = [place(address, listings) for address in addresses.tolist()]
    values = tenths(t, result.threshold)
    peak = int(np.abs(values).argmax())
    points = {"steps": np.diff(positions, prepend=0), "tenths": values, "place": index}
    is_whole = result.samples <= 2 * _STRETCHES
    return {
        "samples": result.samples,
        "threshold": result.threshold,
        "stretch": 1 if is_whole else -(-result.samples // _STRETCHES),
        "peak": [int(positions[peak]), int(values[peak]), places[index[peak]]],
        "points": packed(
            {name: each.tolist() for name, each in points.items()} | {"places": places}
        ),
    }
