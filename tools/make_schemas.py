"""Writes the JSON Schemas of the baseline and result files, from the records that define them."""

import dataclasses
import inspect
import json
import types
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from pytest_evalgate.baseline.file import BASELINE_FORMAT, Baseline
from pytest_evalgate.records.codec import defaults
from pytest_evalgate.records.result import RESULT_FORMAT, Kind, Result

FOLDER = Path(__file__).parents[1] / "pytest_evalgate" / "schemas"
FILES = {"baseline": (Baseline, BASELINE_FORMAT), "result": (Result, RESULT_FORMAT)}
_PUBLISHED_AS = {"ArmRun": "Run", "GateRuns": "Runs"}  # other schemas may refer to these
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_TYPES[Kind] = "string"  # a later release may add kinds


def schema_text(name: str) -> str:
    """Unknown fields are allowed, since a later release may add some."""
    record, version = FILES[name]
    definitions: dict[str, Any] = {}
    top = _record(record, definitions)
    top["properties"]["format"] = {"const": version}
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"pytest-evalgate {name}, format {version}",
        **top,
        "required": list(dict.fromkeys(["format", *top["required"]])),
        "$defs": dict(sorted(definitions.items())),
    }
    return _laid_out(schema) + "\n"


def _record(record: type, definitions: dict[str, Any]) -> dict[str, Any]:
    hints, fields = get_type_hints(record), defaults(record)
    summary = (inspect.getdoc(record) or "").partition("\n")[0]
    return {
        **({} if summary.startswith(f"{record.__name__}(") else {"description": summary}),
        "type": "object",
        "required": [name for name, default in fields.items() if default is dataclasses.MISSING],
        "properties": {name: _schema(hints[name], definitions) for name in fields},
    }


def _schema(hint: Any, definitions: dict[str, Any]) -> dict[str, Any]:
    origin, arguments = get_origin(hint), get_args(hint)
    if dataclasses.is_dataclass(hint):
        name = _PUBLISHED_AS.get(hint.__name__, hint.__name__)
        definitions[name] = _record(hint, definitions)
        return {"$ref": f"#/$defs/{name}"}
    if origin in (Union, types.UnionType):
        if all(option in _TYPES for option in arguments):
            return {"type": [_TYPES[option] for option in arguments]}
        return {"anyOf": [_schema(option, definitions) for option in arguments]}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is Sequence:
        return {"type": "array", "items": _schema(arguments[0], definitions)}
    if origin is Mapping:
        return {"type": "object", "additionalProperties": _schema(arguments[1], definitions)}
    return {} if hint is Any else {"type": _TYPES[hint]}


def _laid_out(value: Any, depth: int = 0) -> str:
    """A line for each property."""
    if not isinstance(value, dict) or "properties" not in json.dumps(value):
        return json.dumps(value)
    indent = "  " * (depth + 1)

    def entry(key: str) -> str:
        if key != "properties":
            return _laid_out(value[key], depth + 1)
        lines = (f"{indent}  {json.dumps(k)}: {json.dumps(v)}" for k, v in value[key].items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"

    lines = (f"{indent}{json.dumps(key)}: {entry(key)}" for key in value)
    return "{\n" + ",\n".join(lines) + "\n" + "  " * depth + "}"


if __name__ == "__main__":
    for file in FILES:
        (FOLDER / f"{file}.schema.json").write_text(schema_text(file), encoding="utf-8")
