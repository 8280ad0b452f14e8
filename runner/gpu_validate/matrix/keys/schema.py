"""The keys of matrix.yaml for editors and for readers, made from their declarations."""

import json
from collections.abc import Iterator
from typing import Any

from gpu_validate.matrix.expand.document import EXTENSION
from gpu_validate.matrix.keys.kinds import EXPRESSION, Kind, Schema
from gpu_validate.matrix.keys.section import Key, Section
from gpu_validate.matrix.model import Target, Waiver

_NULL: Schema = {"type": "null"}
_MATRIX_HELP = (
    "Lists of values, with `include` and `exclude`, as in GitHub workflows: one target for each row."
)


def json_schema() -> dict[str, Any]:
    """The JSON Schema, with each key's plain spelling. Only `gpu-validate plan` judges the values."""
    rules = {"type": ["array", "object"], "items": {"type": "object"}}
    target = _mapping(Target)
    target["properties"]["matrix"] = {
        "description": _MATRIX_HELP,
        "type": ["object", "null"],
        "properties": {"include": rules, "exclude": rules},
    }
    waiver = _mapping(Waiver) | {
        "required": [name for name, key in Waiver.declared.items() if key.default is ...],
        "oneOf": [{"required": ["cause"]}, {"required": ["check"]}],
    }
    a_target = {"anyOf": [{"$ref": "#/definitions/target"}, _NULL]}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "gpu-validate matrix.yaml",
        "type": "object",
        "required": ["targets"],
        "properties": {
            "version": {"description": "The version of this format.", "enum": [1, "1"]},
            "defaults": {"description": "Keys that every target inherits.", **a_target},
            "targets": {
                "description": "The places to validate, by name.",
                "type": "object",
                "minProperties": 1,
                "additionalProperties": a_target,
            },
            "waivers": {
                "description": "Known faults that do not fail the run.",
                "type": ["array", "null"],
                "items": waiver,
            },
        },
        "patternProperties": {EXTENSION: {"description": "Ignored: a place for anchors."}},
        "additionalProperties": False,
        "definitions": {"target": target},
    }


def reference() -> str:
    """Every key, as Markdown tables."""
    head = ["| key | value | default | meaning |", "|---|---|---|---|"]
    matrix = f"| `matrix` | mapping | | {_MATRIX_HELP} |"
    target = ["### Keys of a target, and of `defaults`", "", *head, matrix, *_rows(Target, "")]
    waiver = ["### Keys of a waiver", "", *head, *_rows(Waiver, "")]
    return "\n".join([*target, "", *waiver])


def _mapping(section: type[Section]) -> Schema:
    """The schema of a section. No key is required, since `defaults` may supply it."""
    properties = {name: _property(key) for name, key in section.declared.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _property(key: Key) -> Schema:
    if isinstance(key.kind, Kind):
        forms = key.kind.schema.get("anyOf", [key.kind.schema])
    else:
        short = key.kind.declared[key.kind.shorthand].kind if key.kind.shorthand else None
        forms = [_mapping(key.kind), short.schema if isinstance(short, Kind) else EXPRESSION]
    default = {"default": key.default} if _shown_default(key) not in ("", "required") else {}
    return {"description": key.help, **default, "anyOf": [*forms, _NULL]}


def _rows(section: type[Section], prefix: str) -> Iterator[str]:
    for name, key in section.declared.items():
        label = key.kind.label if isinstance(key.kind, Kind) else "mapping"
        yield f"| `{prefix}{name}` | {label} | {_shown_default(key)} | {key.help} |".replace("|  |", "| |")
        if not isinstance(key.kind, Kind):
            yield from _rows(key.kind, f"{prefix}{name}.")


def _shown_default(key: Key) -> str:
    if key.default is ...:
        return "required"
    if key.default in (None, [], {}):
        return ""
    return "`" + json.dumps(key.default).strip('"') + "`"
