"""The JSON schema that editors check a manifest against."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from leaklab._support.schema import Section
from leaklab._target.manifest import Manifest


def _docstrings(section: type[Section]) -> Iterator[tuple[str, str]]:
    for owner in reversed([each for each in section.__mro__ if issubclass(each, Section)]):
        definition: Any = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0]
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    yield section.model_fields[name].alias or name, inspect.cleandoc(text)


class _Described(GenerateJsonSchema):
    """Pydantic's `use_attribute_docstrings` would parse the sources at the start of every run."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        made = super().model_schema(schema)
        for key, text in _docstrings(schema["cls"]):
            made["properties"][key]["description"] = text
        return made


def _standard_bounds(schema: Any) -> Any:
    """Pydantic leaves the bounds that follow a validator under its own names."""
    names = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
    names["multiple_of"] = "multipleOf"
    if isinstance(schema, dict):
        return {names.get(key, key): _standard_bounds(value) for key, value in schema.items()}
    return [_standard_bounds(item) for item in schema] if isinstance(schema, list) else schema


def json_schema() -> dict[str, Any]:
    """The schema of a manifest file, which unlike `Manifest` may extend others and hold several."""
    schema = Manifest.model_json_schema(schema_generator=_Described)
    keys = dict(schema["properties"])
    paths = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}
    operation = {"type": "object", "properties": keys, "additionalProperties": False}
    schema["properties"] |= {
        "extends": {"description": "Manifests that this one adds to.", **paths},
        "operations": {
            "description": "Tables that each add to the top level, chosen as `file.toml:name`.",
            "type": "object",
            "additionalProperties": operation,
        },
    }
    del schema["required"]
    # A file may state only part of a buffer, and leave the rest to the one that it extends.
    del schema["$defs"]["Buffer"]["required"]
    schema = _standard_bounds(schema)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
