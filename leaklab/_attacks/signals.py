"""How strong the samples are that an attack learnt to read, and in which function they lie."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from leaklab._attacks.templates import Arrays
from leaklab._simulation.device import Device


def signal_of(learnt: Iterable[Arrays], device: Device | None) -> dict[str, Any] | None:
    """Of each slot's strongest sample: the median ratio, and the commonest function.

    Of several shares the weakest is given, since an attack needs them all.
    """
    known = [arrays for arrays in learnt if "peak" in arrays]
    if not known:
        return None
    weakest = min(known, key=lambda arrays: float(np.median(arrays["snr"])))
    signal: dict[str, Any] = {"snr": float(np.median(weakest["snr"])), "function": None}
    if device and weakest["peak"].max() < len(device.addresses):
        names = device.bench.firmware.functions_of(device.addresses[weakest["peak"]].tolist())
        signal["function"] = next(iter(names), None)
    return signal
