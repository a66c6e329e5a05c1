"""Pieces of JSON Schema that a server can enforce."""

from typing import Any

TEXT = {"type": "string"}
BOOLEAN = {"type": "boolean"}


def object_of(**properties: Any) -> dict[str, Any]:
    """The schema of an object with exactly these properties, which a model writes in this order."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def is_strict(schema: Any) -> bool:
    """OpenAI enforces a schema only if each object is closed and requires all its properties."""
    if isinstance(schema, list):
        return all(map(is_strict, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object":
        optional = set(schema.get("properties", ())) - set(schema.get("required", ()))
        if optional or schema.get("additionalProperties") is not False:
            return False
    return all(map(is_strict, schema.values()))
