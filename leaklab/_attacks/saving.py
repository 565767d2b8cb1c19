"""Trained models on disk: one `.npz` of plain arrays, with a JSON description among them."""

from __future__ import annotations

import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from leaklab._attacks.profiling import Classifier, Profile
from leaklab._attacks.request import Request
from leaklab._attacks.templates import Arrays
from leaklab._attacks.variables import Variable
from leaklab._support.files import MIB, replacing
from leaklab._support.ledger import note_input
from leaklab.errors import LeaklabError

_FORMAT = "leaklab-attack-model"
_LARGEST = 2048 * MIB
_DISCRIMINANTS = 6


def classifier_of(request: Request) -> Classifier:
    settings = request.settings
    name = "neural" if request.name == "neural" else settings.get("classifier") or "template"
    dimensions = _DISCRIMINANTS if settings.get("templates") == "lda" else None
    return Classifier(name, request.seed, settings.get("network") or "mlp", dimensions)


def load_or_learn(
    request: Request,
    subject: str,
    variables: Mapping[str, Variable],
    learn: Callable[[Classifier], Profile],
) -> Profile:
    """`subject` says what is read. A model serves only attacks on that, with the same options."""
    settings, classifier = request.settings, classifier_of(request)
    network = classifier.network if classifier.network in ("mlp", "cnn") else "the user's"
    description = {
        "format": _FORMAT,
        "format_version": 1,
        "subject": subject,
        "classifier": classifier.name,
        "network": network,
        "variables": ", ".join(f"{name} of {each.classes}" for name, each in variables.items()),
        **{name: settings.get(name) for name in ("order", "points", "templates")},
        "shift": bool(settings.get("shift")),
    }
    if path := settings.get("load"):
        arrays, traces = _read(Path(path), description)
        profile = Profile(variables, arrays, classifier, traces)
    else:
        profile = learn(classifier)
    if path := settings.get("save"):
        flat = {
            f"{name}/{part}": a for name, of in profile.arrays.items() for part, a in of.items()
        }
        text = json.dumps({**description, "traces": profile.traces})
        with replacing(Path(path)) as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, description=text, **flat)
    return profile


def _read(path: Path, wanted: dict[str, Any]) -> tuple[dict[str, Arrays], int]:
    arrays: dict[str, Arrays] = {}
    note_input(path)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _LARGEST:
                raise LeaklabError(f"the model {path} is larger than {_LARGEST // MIB:,} MiB")
        with np.load(path, allow_pickle=False) as file:
            found = json.loads(str(file["description"]))
            for key, value in wanted.items():
                if found[key] != value:
                    raise LeaklabError(
                        f"the model {path} does not fit this attack: its {key} is "
                        f"{found[key]!r}, not {value!r}"
                    )
            for name, _, part in (key.partition("/") for key in file if "/" in key):
                arrays.setdefault(name, {})[part] = file[f"{name}/{part}"]
        if not all(np.isfinite(a).all() for each in arrays.values() for a in each.values()):
            raise ValueError("a number is not finite")
        return arrays, int(found["traces"])
    except OSError as error:
        raise LeaklabError(f"cannot read the model {path}: {error.strerror}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise LeaklabError(f"{path} is damaged, or is no model that `attack` saved") from error
