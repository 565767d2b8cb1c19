"""The options with which `tvla` and `snr` name the code under a measured file's peaks."""

from __future__ import annotations

from leaklab._fitting.sample_map import Recorded
from leaklab._simulation.setup import Options, Setup
from leaklab._target.target import TargetLike
from leaklab.errors import LeaklabError


def recorded_by(
    firmware: TargetLike | None, samples_per_cycle: float | None, is_file: bool
) -> Recorded | None:
    if firmware is None and samples_per_cycle is None:
        return None
    if not is_file:
        raise LeaklabError("--firmware and --samples-per-cycle are for a file of measured traces")
    if firmware is None or samples_per_cycle is None:
        raise LeaklabError("give --firmware and --samples-per-cycle together")
    return Recorded(Setup.of(firmware, Options()), samples_per_cycle)
