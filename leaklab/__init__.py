"""Simulated side-channel leakage of Cortex-M firmware.

The names in `__all__` are the public interface. Each is imported on first use, which keeps the
command line quick to start.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from leaklab._api.assessment import Assessment
    from leaklab._api.attack import Attack, attack
    from leaklab._api.bucketing import Bucketing, bucketing
    from leaklab._api.check import Gate, check
    from leaklab._api.convert import convert
    from leaklab._api.durations import Timing, timing
    from leaklab._api.execution import Execution
    from leaklab._api.execution import execute as exec
    from leaklab._api.fitting import Fit, fit
    from leaklab._api.harden import Hardening, harden
    from leaklab._api.replay import Replay, replay
    from leaklab._api.snr import SignalToNoise, snr
    from leaklab._api.tracing import Traces, trace
    from leaklab._api.tvla import tvla
    from leaklab._findings.finding import Finding
    from leaklab._flows.running import Run, run
    from leaklab._starter.starter import init
    from leaklab._target.catalogue import targets
    from leaklab._target.target import Target, build
    from leaklab._timing.bucketing.solver import Configuration
    from leaklab.errors import LeaklabError
    from leaklab.events import Events
    from leaklab.inputs import Draw

__all__ = [
    "Assessment",
    "Attack",
    "Bucketing",
    "Configuration",
    "Draw",
    "Events",
    "Execution",
    "Finding",
    "Fit",
    "Gate",
    "Hardening",
    "LeaklabError",
    "Replay",
    "Run",
    "SignalToNoise",
    "Target",
    "Timing",
    "Traces",
    "attack",
    "bucketing",
    "build",
    "check",
    "convert",
    "exec",
    "fit",
    "harden",
    "init",
    "replay",
    "run",
    "snr",
    "targets",
    "timing",
    "trace",
    "tvla",
]

_HOMES = {
    "Assessment": "_api.assessment",
    "Attack": "_api.attack",
    "Bucketing": "_api.bucketing",
    "Configuration": "_timing.bucketing.solver",
    "Draw": "inputs",
    "Events": "events",
    "Execution": "_api.execution",
    "Finding": "_findings.finding",
    "Fit": "_api.fitting",
    "Gate": "_api.check",
    "Hardening": "_api.harden",
    "LeaklabError": "errors",
    "Replay": "_api.replay",
    "Run": "_flows.running",
    "SignalToNoise": "_api.snr",
    "Target": "_target.target",
    "Timing": "_api.durations",
    "Traces": "_api.tracing",
    "attack": "_api.attack",
    "bucketing": "_api.bucketing",
    "build": "_target.target",
    "check": "_api.check",
    "convert": "_api.convert",
    "exec": "_api.execution",
    "fit": "_api.fitting",
    "harden": "_api.harden",
    "init": "_starter.starter",
    "replay": "_api.replay",
    "run": "_flows.running",
    "snr": "_api.snr",
    "targets": "_target.catalogue",
    "timing": "_api.durations",
    "trace": "_api.tracing",
    "tvla": "_api.tvla",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'leaklab' has no attribute {name!r}")
    from leaklab._support.installed import naming_what_is_missing

    with naming_what_is_missing():
        module = importlib.import_module(f"leaklab.{_HOMES[name]}")
    return getattr(module, "execute" if name == "exec" else name)


def __dir__() -> list[str]:
    return __all__
