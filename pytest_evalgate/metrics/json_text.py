"""JSON as a model writes it."""

import json
import re
from typing import Any, NoReturn


def parse_model_json(text: str) -> Any:
    """Strict JSON, which may sit in one Markdown code fence. Raises ValueError otherwise."""
    try:
        return json.loads(_without_fence(text.strip()), parse_constant=_reject_constant)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def json_structure(text: str) -> dict[str, Any] | list[Any] | None:
    """The object or array that the whole text is, if it is one."""
    if not text.lstrip().startswith(("{", "[", "```", "~~~")):
        return None
    try:
        value = parse_model_json(text)
    except ValueError:
        return None
    return value if isinstance(value, dict | list) else None


def same_json(first: Any, second: Any) -> bool:
    """Equality by JSON's rules: 1 is 1.0, but true is not 1."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same_json(first[k], second[k]) for k in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same_json, first, second))
    return isinstance(first, bool) == isinstance(second, bool) and bool(first == second)


def _without_fence(text: str) -> str:
    opening = re.match(r"(`{3,}|~{3,})(?:[ \t]*[\w-]+[ \t]*\r?\n|(?i:json))?", text)
    if opening and text.endswith(opening[1]):
        return text[opening.end() : -len(opening[1])]
    return text


def _reject_constant(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")
