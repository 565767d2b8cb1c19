"""Templates on each variable of a user's factor graph, combined by SCALib's belief propagation.

Veyrat-Charvillon, Gérard and Standaert, "Soft Analytical Side-Channel Attacks".
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from leaklab._attacks.attackers import Attacker, need
from leaklab._attacks.distinguishers import Distinguisher
from leaklab._attacks.hypotheses import Hypotheses
from leaklab._attacks.points import check_room
from leaklab._attacks.profiling import CONTROL, Profile, learn
from leaklab._attacks.request import Intermediate, Request
from leaklab._attacks.saving import classifier_of
from leaklab._attacks.shuffling import Doubles
from leaklab._attacks.signals import signal_of
from leaklab._attacks.subkeys import Stage
from leaklab._attacks.variables import Labels, Reals, Variable
from leaklab._attacks.victims import TraceSets
from leaklab._inputs.population import Values
from leaklab._simulation.device import Blocks, Samples
from leaklab._support.files import MIB, read_text
from leaklab._support.plugins import Function
from leaklab.errors import LeaklabError

#: No reading is granted certainty: one wrong template would rule the right key out for good.
_FLOOR = -25.0
_MOST_CLASSES = 256


@dataclass(frozen=True)
class _Graph:
    """One copy of the graph serves each column of the values."""

    graph: Any
    classes: int
    keys: list[str]
    """Its `VAR SINGLE`s."""
    measured: list[str]
    """Those `VAR MULTI`s that the labels give."""
    public: dict[str, bool]
    """Whether each is `MULTI`."""
    generic: dict[str, Any]
    columns: int
    rounds: int


def _declared(text: str, kind: str) -> list[str]:
    return re.findall(rf"(?m)^\s*{kind}\s+(\w+)\s*(?:#.*)?$", text)


def _read_graph(path: Path, values: Mapping[str, Any], traces: int) -> _Graph:
    from scalib.attacks import FactorGraph

    text = "\n".join(read_text(path, "factor graph", MIB).splitlines())
    keys, tables = _declared(text, r"VAR\s+SINGLE"), _declared(text, "TABLE")
    public, generic = _declared(text, r"PUB\s+\w+"), _declared(text, r"GENERIC\s+\w+")
    if missing := [name for name in (*keys, *tables, *public, *generic) if name not in values]:
        raise LeaklabError(f"{path} declares {missing[0]}, which the labels do not give")
    classes = int(next(iter(re.findall(r"(?m)^\s*NC\s+(\d{1,9})", text)), 0))
    if not 2 <= classes <= _MOST_CLASSES:
        raise LeaklabError(f"{path} needs a line such as `NC 256`, from 2 to {_MOST_CLASSES}")
    try:
        graph = FactorGraph(text, {name: np.asarray(values[name], np.uint32) for name in tables})
    except (ValueError, TypeError) as error:
        raise LeaklabError(f"{path} is not a factor graph that SCALib takes: {error}") from error
    measured = [name for name in _declared(text, r"VAR\s+MULTI") if name in values]
    if not keys or not measured:
        raise LeaklabError(
            f"{path} needs a VAR SINGLE for the key, and a VAR MULTI that the labels give"
        )
    columns = np.size(values[keys[0]]) // traces
    for name in (*keys, *measured, *public):
        given = np.asarray(values[name])
        is_whole = given.dtype.kind in "biu" and given.size == traces * columns
        if not is_whole or len(given) != traces or given.min() < 0 or given.max() >= classes:
            raise LeaklabError(
                f"{name} of the labels must have {columns} whole numbers from 0 to {classes - 1} "
                "for each trace"
            )
    varying = _declared(text, r"PUB\s+MULTI")
    is_multi = {name: name in varying for name in public}
    factors = {name: values[name] for name in generic}
    return _Graph(graph, classes, keys, measured, is_multi, factors, columns, len(graph.factors()))


class _Beliefs:
    """A `Distinguisher`. It keeps every reading, since each trace informs the others."""

    def __init__(self, graph: _Graph, values: Function, profile: Profile, suffix: str) -> None:
        self._graph, self._values, self._profile, self._suffix = graph, values, profile, suffix
        self._readings, self._public, self._count = list[Reals](), list[Labels](), 0

    def add(self, samples: Samples, predicted: Labels, public: Values) -> None:
        graph, self._count = self._graph, self._count + len(samples)
        check_room(self._count, len(graph.measured) * graph.columns * graph.classes, "--traces")
        if (predicted != predicted[0]).any():
            raise LeaklabError("each VAR SINGLE must be the same in all the attacked traces")
        self._predicted, values = predicted[0], self._values(public)
        names = (name + self._suffix for name in graph.measured)
        self._readings.append(np.stack([self._profile.read(name, samples) for name in names], 1))
        known = np.array([values[name] for name in graph.public], np.uint32)
        self._public.append(known.reshape(-1, len(samples), graph.columns).swapaxes(0, 1))

    def posteriors(self, column: int) -> list[Doubles]:
        from scalib.attacks import BPState

        graph, known = self._graph, np.concatenate([each[:, :, column] for each in self._public])
        public = {
            name: np.ascontiguousarray(rows) if is_multi else int(rows[0])
            for (name, is_multi), rows in zip(graph.public.items(), known.T, strict=True)
        }
        state = BPState(graph.graph, self._count, public, graph.generic)
        for index, name in enumerate(graph.measured):
            logs = np.concatenate([each[:, index, column] for each in self._readings])
            state.set_evidence(name, np.exp(np.maximum(logs, _FLOOR), dtype=np.float64))
        if len(graph.keys) > 1 or state.is_cyclic():
            state.bp_loopy(graph.rounds + 2, initialize_states=True)
        else:
            state.bp_acyclic(graph.keys[0])
        found = (state.get_distribution(name) for name in graph.keys)
        return [np.ones(graph.classes) if each is None else each for each in found]

    def scores(self) -> Doubles:
        columns = [self.posteriors(column) for column in range(self._graph.columns)]
        beliefs = np.array(columns).swapaxes(0, 1).reshape(-1, self._graph.classes)
        logs = np.log(np.maximum(beliefs, np.finfo(float).tiny))
        # A posterior does not say how likely a leak is at all, so the median guess stands for none.
        logs -= np.median(logs, axis=1, keepdims=True)
        return np.asarray(np.take_along_axis(logs, self._predicted, axis=1))


def propagating(request: Request, sets: TraceSets, aim: Intermediate) -> Attacker:
    if not (path := request.settings.get("graph")):
        raise LeaklabError("the attack 'sasca' needs --graph FILE, and --labels for its variables")
    blocks = need(sets.profiling_set(), aim.secret, "--profile")
    first = next(blocks()).buffers
    if not isinstance(example := aim.labels(first), Mapping):
        raise LeaklabError("with --graph, the labels must be a dict of each variable's values")
    graph = _read_graph(Path(path), example, len(first[aim.secret]))

    def blindly(buffers: Values) -> Any:
        """What the victim does not show is zero."""
        count = len(next(iter(buffers.values())))
        blank = {name: np.zeros((count, rows.shape[1]), np.uint8) for name, rows in first.items()}
        return aim.labels(blank | buffers)

    def columns(values: Mapping[str, Any], names: list[str]) -> dict[str, Labels]:
        return {n: np.asarray(values[n], np.uint8).reshape(-1, graph.columns) for n in names}

    def key_labels(buffers: Values) -> Labels:
        return np.hstack([*columns(blindly(buffers), graph.keys).values()])

    hypotheses = Hypotheses(key_labels, aim.secret, aim.size, sets.sizes)
    if len(hypotheses.stages[0].slots) < hypotheses.slots:
        raise LeaklabError(f"each VAR SINGLE must hold equally many bits of {aim.secret}, its own")
    is_linear = (request.settings.get("templates") or "linear") == "linear"
    each = Variable(
        graph.classes, request.settings.get("points") or 16, "classes", linear=is_linear
    )
    profile = learn(
        blocks,
        lambda buffers: columns(aim.labels(buffers), graph.measured),
        dict.fromkeys(graph.measured, each),
        classifier_of(request),
        graph.measured,
    )

    def begin(victim: Blocks, stage: Stage) -> tuple[Distinguisher, Distinguisher, Blocks]:
        real, control = (_Beliefs(graph, blindly, profile, end) for end in ("", CONTROL))
        return real, control, victim

    ratios = {name: profile.arrays[name]["snr"].tolist() for name in graph.measured}
    signal = signal_of((profile.arrays[name] for name in graph.measured), sets.own)
    details = {"profiling": profile.traces, "order": len(graph.measured), "snr": ratios}
    return Attacker(hypotheses, begin, details | {"signal": signal})
