"""Neural classifiers, in Keras on JAX.

Training is one compiled loop over Keras's stateless calls: `fit` costs several times more than a
step of these small networks does. Each shape of network is compiled once in a process.
"""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from leaklab._attacks.templates import Arrays
from leaklab._attacks.variables import Labels, Reals, Variable, log_softmax, of_labels
from leaklab._support.plugins import Function, load_function
from leaklab.errors import LeaklabError

os.environ["KERAS_BACKEND"] = "jax"

import jax
import keras

Weights: TypeAlias = list[Any]
#: `mlp`, `cnn`, or a function from the numbers of points and classes to a Keras model.
Architecture: TypeAlias = str | Function

_BATCH = 256
_STEPS_PER_ROUND = 50
_RATE = 5e-3
_PREDICTED_AT_ONCE = 2048


def _dense(units: int, activation: str | None = "relu") -> Any:
    # `_Network.start` draws the weights: JAX would take seconds to compile its generator.
    return keras.layers.Dense(units, activation, kernel_initializer="zeros")


def _mlp(points: int, outputs: int) -> Any:
    features = keras.Input((points,))
    hidden = _dense(32)(_dense(48)(features))
    return keras.Model(features, _dense(outputs, None)(keras.ops.hstack([features, hidden])))


def _cnn(points: int, outputs: int) -> Any:
    layers = [keras.Input((points,)), keras.layers.Reshape((points, 1))]
    for filters, size in ((8, 7), (16, 3)):
        layers += [
            keras.layers.Conv1D(filters, size, padding="same", kernel_initializer="zeros"),
            keras.layers.ReLU(),
            keras.layers.AveragePooling1D(4, padding="same"),
        ]
    return keras.Sequential([*layers, keras.layers.Flatten(), _dense(32), _dense(outputs, None)])


_BUILT_IN = {"mlp": _mlp, "cnn": _cnn}


def _users_model(architecture: Architecture, points: int, classes: int) -> Any:
    if isinstance(architecture, str) and ":" not in architecture:
        raise LeaklabError(f"--network must be mlp, cnn or FILE.py:NAME, not {architecture!r}")
    build = load_function(architecture, "network")
    keras.utils.set_random_seed(0)
    model = build(points, classes)
    shapes = [getattr(model, name, None) for name in ("input_shape", "output_shape")]
    if not isinstance(model, keras.Model) or shapes != [(None, points), (None, classes)]:
        raise LeaklabError(
            f"the network must be a Keras model from keras.Input(({points},)) to {classes} scores"
        )
    return model


class _Network:
    def __init__(self, architecture: Architecture, points: int, variable: Variable) -> None:
        if keras.backend.backend() != "jax":
            raise LeaklabError("Keras was imported with another backend; set KERAS_BACKEND=jax")
        self._basis = np.eye(variable.classes, dtype=np.float32)
        self._is_built_in = architecture in _BUILT_IN
        if self._is_built_in and variable.linear and variable.classes > 2:
            # Scoring bits and weights instead of every class takes far fewer traces.
            weights = np.bitwise_count(np.arange(variable.classes))
            self._basis = np.hstack([variable.bits, self._basis[weights, : weights.max() + 1]])
        build: Function = _BUILT_IN.get(
            str(architecture), functools.partial(_users_model, architecture)
        )
        self._model: Any = build(points, self._basis.shape[1])
        self._ends_in_softmax = keras.activations.softmax is getattr(
            self._model.layers[-1], "activation", None
        ) or isinstance(self._model.layers[-1], keras.layers.Softmax)
        self._optimizer = keras.optimizers.AdamW(_RATE, weight_decay=0.05)
        self._optimizer.build(self._model.trainable_variables)
        self._round, self._predict = jax.jit(self._steps), jax.jit(self._logits, static_argnums=3)

    def _logits(self, trained: Weights, others: Weights, rows: Any, training: bool) -> Any:
        scores, others = self._model.stateless_call(trained, others, rows, training=training)
        scores = jax.numpy.log(scores + 1e-30) if self._ends_in_softmax else scores
        return scores @ self._basis.T, others

    def _steps(self, state: Any, batches: Any) -> Any:
        def loss(trained: Weights, others: Weights, rows: Any, labels: Any) -> Any:
            logits, others = self._logits(trained, others, rows, True)
            losses = keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True)
            return losses.mean(), others

        def step(state: Any, batch: Any) -> Any:
            trained, others, moments = state
            gradients, others = jax.grad(loss, has_aux=True)(trained, others, *batch)
            trained, moments = self._optimizer.stateless_apply(moments, gradients, trained)
            return (trained, others, moments), None

        return jax.lax.scan(step, state, batches)[0]

    def start(self, random: np.random.Generator) -> tuple[Weights, Weights]:
        trained = [np.array(each) for each in self._model.trainable_variables]
        for kernel in trained if self._is_built_in else ():
            if kernel.ndim > 1:
                kernel[:] = random.normal(0, math.sqrt(1 / kernel[..., 0].size), kernel.shape)
        return trained, [np.array(each) for each in self._model.non_trainable_variables]

    def train(
        self, rows: Reals, labels: Labels, rounds: int, seed: int
    ) -> Iterator[tuple[Weights, Weights]]:
        """The weights after each round."""
        random, wanted = np.random.default_rng(seed), rounds * _STEPS_PER_ROUND * _BATCH
        epochs = [random.permutation(len(rows)) for _ in range(math.ceil(wanted / len(rows)))]
        order = np.concatenate(epochs)[:wanted].reshape(rounds, _STEPS_PER_ROUND, _BATCH)
        trained, others = self.start(random)
        moments = [np.array(each) for each in self._optimizer.variables]
        rate = [each is self._optimizer.learning_rate for each in self._optimizer.variables]
        for done, picked in enumerate(order):
            decay = (1 + math.cos(math.pi * done / rounds)) / 2
            moments[rate.index(True)] = np.array(_RATE * decay, np.float32)
            batches = rows[picked], labels[picked].astype(np.int32)
            state = self._round((trained, others, moments), batches)
            trained, others, moments = ([np.asarray(each) for each in part] for part in state)
            yield trained, others

    def logits(self, weights: tuple[Weights, Weights], rows: Reals) -> Reals:
        # One shape of batch means one compilation.
        padded = np.pad(rows, ((0, -len(rows) % _PREDICTED_AT_ONCE), (0, 0)))
        batches = padded.reshape(-1, _PREDICTED_AT_ONCE, rows.shape[1])
        return np.vstack([self._predict(*weights, each, False)[0] for each in batches])[: len(rows)]

    def split(self, weights: Weights) -> tuple[Weights, Weights]:
        variables = self._model.trainable_variables + self._model.non_trainable_variables
        if [each.shape for each in weights] != [tuple(each.shape) for each in variables]:
            raise LeaklabError("the saved weights are those of another network")
        count = len(self._model.trainable_variables)
        return weights[:count], weights[count:]


_built_in_network = functools.lru_cache(maxsize=8)(_Network)


class Networks:
    """One network for each slot of a variable, or one for all of them if they are alike."""

    def __init__(self, architecture: Architecture) -> None:
        self._architecture = architecture
        # A user's file may change between attacks, so its networks are not kept beyond this one.
        is_built_in = architecture in _BUILT_IN
        self._network = _built_in_network if is_built_in else functools.cache(_Network)

    def fit(self, features: Reals, labels: Labels, variable: Variable, seed: int) -> Arrays:
        """`features` is (slots, traces, points), centred, with a mean variance of 1."""
        arrays: Arrays = {"gains": _gains(features, labels, variable)} if variable.alike else {}
        groups = _groups(arrays, features)
        network = self._network(self._architecture, groups.shape[2], variable)
        rounds = 8 if variable.alike else min(max(len(labels) // 500, 8), 200)
        fitted = []
        for rows, column in zip(groups, labels.T.reshape(len(groups), -1), strict=True):
            # Stop where traces that it has not seen are explained best.
            held = np.zeros(len(rows), bool)
            held[:: max(8, len(rows) // _PREDICTED_AT_ONCE + 1)] = True

            def fit(weights: Any, rows: Reals = rows[held], column: Any = column[held]) -> float:
                return float(of_labels(log_softmax(network.logits(weights, rows)), column).mean())

            trained, others = max(network.train(rows[~held], column[~held], rounds, seed), key=fit)
            fitted.append(trained + others)
        stacked = (np.stack(each) for each in zip(*fitted, strict=True))
        return arrays | {f"weights {n}": each for n, each in enumerate(stacked)}

    def scores(self, arrays: Arrays, features: Reals, variable: Variable) -> Reals:
        """Logits (slots, traces, classes)."""
        groups = _groups(arrays, features)
        network = self._network(self._architecture, groups.shape[2], variable)
        weights = [each for name, each in arrays.items() if name.startswith("weights")]
        logits = [
            network.logits(network.split([each[n] for each in weights]), rows)
            for n, rows in enumerate(groups)
        ]
        return np.stack(logits).reshape(*features.shape[:2], -1)


def _gains(features: Reals, labels: Labels, variable: Variable) -> NDArray[np.float32]:
    """Each slot's linear discriminant, at one length."""
    signs = variable.bits.sum(axis=1)[labels.T, None]
    turned = features.swapaxes(1, 2)
    covariance = turned @ features / len(labels) + 0.05 * np.eye(turned.shape[1], dtype=np.float32)
    gains: Reals = np.linalg.solve(covariance, turned @ signs / len(labels))[..., 0]
    gains *= 2 / np.maximum(np.linalg.norm(gains, axis=1, keepdims=True), 1e-9)
    return gains


def _groups(arrays: Arrays, features: Reals) -> Reals:
    """The rows that each network sees.

    Unrolled loops put a leak at different points in different slots. A copy of the points weighted
    by the slot's discriminant means the same in all of them, so one network can learn every slot.
    """
    if "gains" not in arrays:
        return features
    both = np.concatenate([features, features * arrays["gains"][:, None]], axis=2)
    return both.reshape(1, -1, both.shape[2])
