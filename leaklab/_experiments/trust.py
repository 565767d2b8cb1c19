"""An experiment may come from a stranger, so its code runs only if the user says so."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from leaklab._experiments.experiment_file import Experiment
from leaklab._models.model import ModelLike, load_model
from leaklab._support.plugins import vetted_by
from leaklab._target.catalogue import find_manifest
from leaklab._target.target import Target, TargetLike
from leaklab.errors import LeaklabError


def refusal(what: str) -> LeaklabError:
    return LeaklabError(
        f"this experiment would run code on your machine: {what}. If you have read it or trust "
        "its author, add --trust"
    )


def stored_python(stored: Experiment) -> list[str]:
    return [f"{name} under `texts`" for name in stored.texts if name.endswith(".py")]


@contextmanager
def distrusting(
    stored: Experiment, target: TargetLike | None, model: ModelLike | None
) -> Iterator[None]:
    """No Python loads but leaklab's schemes, and that of the user's own `target` and `model`."""
    own: set[str | None] = set()
    if target:
        manifest = target.manifest if isinstance(target, Target) else find_manifest(target)[1]
        own.add(manifest.generator)
    if model:
        with vetted_by(lambda reference, kind: own.add(reference)):
            load_model(model, None, None)

    def vet(reference: str, kind: str) -> None:
        if reference not in own:
            place, _, name = reference.rpartition(":")
            shown = f"{Path(place).name}:{name}" if Path(place).name in stored.texts else reference
            held = f" (it holds {', '.join(texts)})" if (texts := stored_python(stored)) else ""
            raise refusal(f"the {kind} {shown}{held}")

    with vetted_by(vet):
        yield
