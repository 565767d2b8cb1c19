"""Learning to read variables from labelled traces: points, then a classifier, then calibration."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from leaklab._attacks.points import SEARCHES, gather
from leaklab._attacks.templates import Arrays, fit_templates, template_scores
from leaklab._attacks.variables import Labels, Reals, Variable, log_softmax, of_labels
from leaklab._inputs.population import Values
from leaklab._simulation.device import Blocks, Samples
from leaklab._support.files import MIB
from leaklab._support.plugins import Function
from leaklab.errors import LeaklabError

if TYPE_CHECKING:
    from leaklab._attacks.networks import Networks

Labeller: TypeAlias = Callable[[Values], Mapping[str, Labels]]
Labelled: TypeAlias = tuple[Samples, dict[str, Labels]]

#: Ends the name of a variable's control, which is learnt from labels dealt to the wrong traces.
CONTROL = " control"
FEWEST_TRACES = 64
_HELD_OUT = 8
_MOST_KEPT = 320 * MIB
_MOST_FEATURES = 4096 * MIB
_SHARPNESS = 2 ** np.array([-9, -6, -4, -3, -2, -1.5, -1, -0.5, -0.25, 0, 0.5, 1], np.float32)


@dataclass(frozen=True)
class Classifier:
    name: str = "template"
    """`template` or `neural`."""
    seed: int = 0
    network: str | Function = "mlp"
    dimensions: int | None = None
    """For templates: how many linear discriminants to keep."""

    @functools.cached_property
    def _networks(self) -> Networks:
        from leaklab._attacks.networks import Networks

        return Networks(self.network)

    def fit(self, features: Reals, labels: Labels, variable: Variable) -> Arrays:
        if self.name == "template" or variable.by_template:
            return fit_templates(features, labels, variable, self.dimensions)
        return self._networks.fit(features, labels, variable, self.seed)

    def scores(self, arrays: Arrays, features: Reals, variable: Variable) -> Reals:
        if self.name == "template" or variable.by_template:
            return template_scores(arrays, features, variable)
        return self._networks.scores(arrays, features, variable)


@dataclass(frozen=True)
class Profile:
    variables: Mapping[str, Variable]
    arrays: dict[str, Arrays]
    classifier: Classifier
    traces: int
    """How many it was learnt from."""

    def read(self, name: str, samples: Samples) -> Reals:
        """Log-probabilities (traces, slots, classes), taking all classes as equally likely."""
        arrays, variable = self.arrays[name], self.variables[name.removesuffix(CONTROL)]
        features = (gather(samples, arrays) - arrays["mean"]) * arrays["scale"]
        scores = self.classifier.scores(arrays, features, variable)
        return log_softmax(scores * arrays["sharpness"]).swapaxes(0, 1)


def learn(
    blocks: Blocks,
    labeller: Labeller,
    variables: Mapping[str, Variable],
    classifier: Classifier,
    controlled: Collection[str],
) -> Profile:
    """Profile `variables`, and a control for each of `controlled`.

    Every eighth trace is held out from all but the last step, which scales the scores so that they
    are honest probabilities.
    """
    every = {**variables, **{name + CONTROL: variables[name] for name in controlled}}

    def labelled() -> Iterator[Labelled]:
        random = np.random.default_rng(classifier.seed)
        for samples, buffers in blocks():
            labels, wrong = dict(labeller(buffers)), derangement(random, len(samples))
            yield samples, labels | {name + CONTROL: labels[name][wrong] for name in controlled}

    # A search for products takes most of the time, so a control reads its variable's own.
    spared = [name for name in controlled if variables[name].search == "products"]
    searched = {n: v for n, v in every.items() if n in variables or v.search != "products"}
    arrays, kept = find_points(labelled(), searched)
    arrays |= {name + CONTROL: dict(arrays[name]) for name in spared}
    features: dict[str, list[Reals]] = {name: [] for name in every}
    columns: dict[str, list[Labels]] = {name: [] for name in every}
    count = 0
    for samples, labels in kept or labelled():
        count += len(samples)
        if 4 * count * sum(each["points"].size for each in arrays.values()) > _MOST_FEATURES:
            raise LeaklabError(
                f"the points of {count:,} profiling traces take more than "
                f"{_MOST_FEATURES // MIB:,} MiB; lower --profiling or --points"
            )
        for name in every:
            features[name].append(gather(samples, arrays[name]))
            columns[name].append(labels[name])
    del kept
    for name, variable in every.items():
        gathered = np.concatenate(features.pop(name), axis=1)
        arrays[name] |= fit(gathered, np.vstack(columns[name]), variable, classifier)
    return Profile(variables, arrays, classifier, count)


def derangement(random: np.random.Generator, count: int) -> NDArray[np.intp]:
    """A random order that leaves no trace in its place."""
    cycle = random.permutation(count)
    return np.roll(cycle, 1)[np.argsort(cycle)]


def _is_held_out(first: int, count: int) -> NDArray[np.bool_]:
    return np.asarray(np.arange(first, first + count) % _HELD_OUT == _HELD_OUT - 1)


def find_points(
    labelled: Iterator[Labelled], variables: Mapping[str, Variable]
) -> tuple[dict[str, Arrays], list[Labelled]]:
    """Also returns the traces, if they are few enough to keep."""
    searches = {name: SEARCHES[each.search](each) for name, each in variables.items()}
    kept, count, varies = [], 0, False
    for samples, labels in labelled:
        used = ~_is_held_out(count, len(samples))
        if used.any():
            training = samples[used]
            for name, search in searches.items():
                search.add(labels[name][used], training)
        count, varies = count + len(samples), varies or bool((samples != samples[0]).any())
        kept.append((samples, labels))
        if count * samples[0].nbytes > _MOST_KEPT:
            kept.clear()
    if count < FEWEST_TRACES:
        raise LeaklabError(f"profiling needs at least {FEWEST_TRACES} traces, but has {count}")
    if not varies:
        raise LeaklabError("the profiling traces are constant, so there is nothing to learn")
    arrays: dict[str, Arrays] = {}
    for name, search in searches.items():
        chosen = [search.choose(slot) for slot in range(labels[name].shape[1])]
        arrays[name] = {part: np.stack([each[part] for each in chosen]) for part in chosen[0]}
    return arrays, kept


def fit(features: Reals, labels: Labels, variable: Variable, classifier: Classifier) -> Arrays:
    """Train and calibrate on (slots, traces, points), which it overwrites."""
    mean = features.mean(axis=1, keepdims=True, dtype=np.float64).astype(np.float32)
    features -= mean
    # One scale for a whole slot: a point that hardly varies must not be blown up.
    variance = np.einsum("stp,stp->s", features, features) / features[0].size
    scale = (1 / np.sqrt(np.where(variance > 0, variance, np.inf)))[:, None, None]
    features *= scale
    held = _is_held_out(0, len(labels))
    arrays = classifier.fit(features.compress(~held, axis=1), labels[~held], variable)
    # A sample of a few million scores settles one number.
    few = np.flatnonzero(held)[: max(2, (1 << 20) // (labels.shape[1] * variable.classes))]
    scores = classifier.scores(arrays, features[:, few], variable)
    fits = [of_labels(log_softmax(scores * each), labels[few].T).mean() for each in _SHARPNESS]
    # What a reading tells of a label, in bits, if all labels are equally likely.
    arrays["information"] = np.asarray(np.log2(variable.classes) + np.max(fits) / np.log(2))
    return {**arrays, "mean": mean, "scale": scale, "sharpness": _SHARPNESS[np.argmax(fits)]}
