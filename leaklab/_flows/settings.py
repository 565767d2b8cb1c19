"""A workflow's settings: its bundled file and presets, then the user's own, then validation."""

from __future__ import annotations

import importlib.resources
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jsonschema
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent

from leaklab._models import elmo_files
from leaklab._models.model import bundled_models, load_model
from leaklab._support.files import MIB, read_text, suggest
from leaklab.errors import LeaklabError

Settings = dict[str, Any]
HOME = Path(str(importlib.resources.files("leaklab._workflows")))
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def workflows() -> list[str]:
    configured = {path.stem for path in (HOME / "config").glob("*.yaml")}
    return sorted(configured & {path.stem for path in (HOME / "rules").glob("*.smk")})


def read_yaml(path: Path) -> Settings:
    """As YAML 1.2, in which `010` is ten, `1e5` a number and a repeated key an error."""
    text, parser = read_text(path, "settings file", MIB), YAML(typ="safe", pure=True)
    try:
        # A few nested aliases can stand for billions of values.
        if any(isinstance(event, AliasEvent) for event in parser.parse(text)):
            raise LeaklabError(f"{path} uses a YAML alias; write the value out")
        content = parser.load(text)
    except MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise LeaklabError(
            f"the settings file {path}{line} is not valid YAML: {error.problem}"
        ) from error
    except (YAMLError, RecursionError, ValueError, TypeError) as error:
        raise LeaklabError(f"the settings file {path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        found = "is empty; it " if content is None else ""
        raise LeaklabError(f"the settings file {path} {found}must hold lines of `key: value`")
    return content


def _as_meant(value: Any, schema: Any, root: Settings) -> Any:
    """What the schema asks for: a word in its own case, `yes` as true, and `1e5` as an integer."""
    if reference := schema.get("$ref"):
        schema = root["$defs"][reference.rpartition("/")[2]]
    if isinstance(value, dict):
        known, others = schema.get("properties", {}), schema.get("additionalProperties")
        others = others if isinstance(others, dict) else {}
        return {key: _as_meant(item, known.get(key, others), root) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_meant(item, schema.get("items", {}), root) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise LeaklabError(f"a setting cannot be {value}")
    if isinstance(value, float) and value.is_integer() and "number" not in schema.get("type", ""):
        return int(value)
    words = {str(word).lower(): word for word in schema.get("enum", ())}
    words |= _TRUTHS if "boolean" in schema.get("type", "") else {}
    return words.get(value.lower(), value) if isinstance(value, str) else value


def resolve(given: Mapping[str, Any]) -> Settings:
    """Complete and check `given`, whose `workflow` and `quick` choose the defaults.

    In the result `models` maps a name that is safe in a path to what `--model` takes, and `notes`
    says what was left out.
    """
    own = dict(given)
    name = own.pop("workflow", "compare")
    if name not in workflows():
        raise LeaklabError(
            f"unknown workflow {name!r}; choose from {', '.join(workflows())}"
            + suggest(str(name), workflows())
        )
    schema = _schema(name)
    own = _as_meant(own, schema, schema)
    if not isinstance(quick := own.pop("quick", False) or False, int):
        raise LeaklabError(f"the setting 'quick' must be true or false, not {quick!r}")
    settings = read_yaml(HOME / "config" / f"{name}.yaml")
    presets = settings.pop("presets", {})
    if unknown := next((str(key) for key in own if key not in settings), None):
        raise LeaklabError(
            f"the workflow {name} has no setting {unknown!r}" + suggest(unknown, settings)
        )
    words = {"quick" * bool(quick), str(own.get("engine", settings.get("engine")))}
    if own.get("models") in (["elmo"], ["ELMO"]):
        words.add("elmo")
    for names, preset in presets.items():
        if all(words & set(part.split("|")) for part in names.split()):
            settings = merge(settings, preset)
    if "targets" in own and "window" in settings:
        # The bundled window is one of the bundled targets'.
        settings["window"] = None
    settings = merge(settings, own)
    _validate(name, schema, settings)
    notes: list[str] = []
    if "models" in settings:
        settings["models"] = _usable_models(settings, notes, download="models" in own)
    return settings | {"workflow": name, "quick": bool(quick), "notes": notes}


def merge(base: Settings, over: Settings) -> Settings:
    """Tables merge, except that `targets` is replaced like a list."""
    tables = [key for key in over if type(over[key]) is type(base.get(key)) is dict]
    return base | over | {key: merge(base[key], over[key]) for key in tables if key != "targets"}


def _schema(name: str) -> Settings:
    schema = read_yaml(HOME / "config" / "schemas" / f"{name}.yaml")
    common = read_yaml(HOME / "config" / "schemas" / "common.yaml")
    return schema | {"properties": common["properties"] | schema.get("properties", {})}


def _validate(name: str, schema: Settings, settings: Settings) -> None:
    problems = jsonschema.Draft202012Validator(schema).iter_errors(settings)
    if problem := jsonschema.exceptions.best_match(problems):
        key = ".".join(map(str, problem.absolute_path))
        raise LeaklabError(f"the setting {key!r} of the workflow {name}: {problem.message}")


def _usable_models(settings: Settings, notes: list[str], *, download: bool) -> dict[str, str]:
    """Leave ELMO out if its files are absent. They are fetched only if the user named it."""
    usable: dict[str, str] = {}
    coefficients = settings.get("coefficients")
    for model in settings["models"]:
        model = model.lower() if model.lower() in bundled_models() else model
        published = (coefficients or "m3").lower()
        if (
            model == "elmo"
            and published in elmo_files.PUBLISHED
            and not elmo_files.on_disk(published)
        ):
            reason = "name their folder in LEAKLAB_ELMO_DIR, or fetch them with --model elmo"
            try:
                is_here = download and elmo_files.locate(published)
            except LeaklabError as error:
                if len(settings["models"]) == 1:
                    raise
                is_here, reason = False, str(error)
            if not is_here:
                notes.append(f"The ELMO rows are left out, as its files are absent: {reason}.")
                continue
        load_model(model, None, coefficients if model == "elmo" else None)
        label = re.sub(r"[^A-Za-z0-9-]+", "-", Path(model).name.removesuffix(".toml")).strip("-")
        if usable.setdefault(label or "model", model) != model:
            raise LeaklabError(f"two models are both called {label!r}; rename one")
    if coefficients and "elmo" not in map(str.lower, settings["models"]):
        raise LeaklabError("--coefficients is for ELMO; add --model elmo")
    return usable
