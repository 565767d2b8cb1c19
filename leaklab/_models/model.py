"""Leakage models: the bundled files, a user's file, or a Python function."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias, cast

from pydantic import Field, FiniteFloat, create_model, model_validator

from leaklab import _native
from leaklab._models import elmo_files
from leaklab._models.components import COMPONENTS, DESCRIPTIONS
from leaklab._models.measurement import MeasurementChain
from leaklab._models.pulses import TimeBase
from leaklab._support.files import read_toml, suggest
from leaklab._support.plugins import Function, load_function
from leaklab._support.schema import Section, validate
from leaklab.errors import LeaklabError

ModelLike: TypeAlias = str | os.PathLike[str] | Function
_BUNDLED = Path(__file__).parents[1] / "data" / "models"
_LARGEST = 1e9
Weight = Annotated[FiniteFloat, Field(ge=-_LARGEST, le=_LARGEST)]


# `register` is an attribute of every class, so each field goes by an alias.
_Weights = create_model(
    "_Weights",
    __base__=Section,
    **cast(Any, {f"{name}_": (Weight, Field(0, alias=name)) for name in COMPONENTS}),
)


class _Elmo(Section):
    coefficients: str | None = None
    bus: bool = True


class _ModelFile(Section):
    format_version: Literal[1] = 1
    weights: _Weights | None = None  # type: ignore[valid-type]
    elmo: _Elmo | None = None
    python: str | None = None
    noise: Annotated[Weight, Field(ge=0)] = 0
    chain: MeasurementChain | None = None
    time: TimeBase | None = None
    fit: dict[str, str | float] = Field(default_factory=dict)
    """What `leaklab fit` records of its traces and its quality. It changes no sample."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.weights, self.elmo, self.python)) != 1:
            raise ValueError("give one of [weights], [elmo] and `python`")
        if self.weights and not any(self.weights.model_dump().values()):
            raise ValueError("every weight is zero, so nothing could ever leak")
        if self.time and not self.weights:
            raise ValueError("[time] needs [weights]")
        if unknown := min(set(self.time.pulses if self.time else ()) - set(COMPONENTS), default=""):
            raise ValueError(f"time.pulses: unknown key {unknown!r}" + suggest(unknown, COMPONENTS))
        return self


@dataclass(frozen=True)
class Model:
    name: str
    noise: float
    weights: Mapping[str, float] = field(default_factory=dict)
    """Those that are not zero."""
    elmo: Mapping[str, Any] | None = None
    coefficients: str | None = None
    function: Function | None = None
    chain: MeasurementChain | None = None
    time: TimeBase | None = None
    """If it is given, samples come by the cycle rather than by the instruction."""
    is_noise_given: bool = False
    """Whether the user overrode the file's noise."""

    @property
    def is_by_position(self) -> bool:
        """Whether the engine's own samples are final, so that they can be summed by position."""
        return self.function is None and self.chain is None and self.time is None

    def by_position(self) -> Model:
        """Without what acts on whole traces, as far as that leaves anything."""
        if self.function:
            return self
        # Noise fitted to samples in time says nothing of an instruction's one sample.
        noise = 0.0 if self.time and not self.is_noise_given else self.noise
        return replace(self, chain=None, time=None, noise=noise)

    def channels(self, separate: bool) -> list[tuple[str, ...]]:
        """The components in each stream of samples."""
        if separate and self.weights and self.is_by_position:
            return [(name,) for name in self.weights if not self._is_covered(name)]
        return [tuple(self.weights) or ("elmo" if self.elmo else "python",)]

    def _is_covered(self, component: str) -> bool:
        """Whether another component shows all that this one could, which without noise it does."""
        return not self.noise and DESCRIPTIONS[component].part_of in self.weights

    def native(self, separate: bool = False) -> _native.Model:
        if self.elmo:
            source: dict[str, Any] = {"elmo": self.elmo}
        else:
            channels = self.channels(separate) if self.weights else [()]
            source = {"components": [{c: self.weights[c] for c in each} for each in channels]}
        return _native.Model(
            json.dumps({"source": source, "noise": self.noise * self.is_by_position})
        )


def native_counts(channels: Iterable[Iterable[str]]) -> _native.Model:
    """Adds up the components of each channel at weight 1, without noise."""
    source = {"components": [dict.fromkeys(channel, 1) for channel in channels]}
    return _native.Model(json.dumps({"source": source, "noise": 0}))


def bundled_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUNDLED.glob("*.toml"))}


def load_model(
    model: ModelLike, noise: float | None, coefficients: str | os.PathLike[str] | None
) -> Model:
    """`noise` and `coefficients` override what the model's file says."""
    if noise is not None and not (math.isfinite(noise) and 0 <= noise <= _LARGEST):
        raise LeaklabError(
            f"--noise must be a standard deviation from 0 to {_LARGEST:g}, not {noise}"
        )
    if callable(model) or ".py:" in os.fspath(model):
        name = getattr(model, "__name__", str(model))
        function = load_function(model if callable(model) else os.fspath(model), "model")
        return Model(name, noise or 0.0, function=function)
    name = os.fspath(model)
    path = bundled_models().get(name.lower(), Path(name))
    if not path.exists():
        raise LeaklabError(
            f"the model {name!r} is neither a file nor one of {', '.join(bundled_models())}"
            + suggest(name, bundled_models())
        )
    name = path.stem if path.parent == _BUNDLED else name
    content = validate(_ModelFile, read_toml(path, "model file"), path)
    is_given, noise = noise is not None, content.noise if noise is None else noise
    if content.elmo:
        chosen = content.elmo.coefficients or "m3"
        chosen = chosen if chosen.lower() in elmo_files.PUBLISHED else str(path.parent / chosen)
        chosen = os.fspath(coefficients or chosen)
        elmo = {"rows": elmo_files.read_rows(elmo_files.locate(chosen)), "bus": content.elmo.bus}
        return Model(name, noise, elmo=elmo, coefficients=chosen, chain=content.chain)
    if coefficients:
        raise LeaklabError(f"--coefficients is for ELMO, but the model is {name}; add --model elmo")
    if content.weights:
        weights = {c: w for c, w in content.weights.model_dump(by_alias=True).items() if w}
        return Model(
            name,
            noise,
            weights=weights,
            chain=content.chain,
            time=content.time,
            is_noise_given=is_given,
        )
    reference = str(content.python)
    reference = str(path.parent / reference) if ".py:" in reference else reference
    return Model(name, noise, function=load_function(reference, "model"), chain=content.chain)
