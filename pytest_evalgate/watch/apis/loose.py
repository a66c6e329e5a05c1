"""JSON from outside, in which any value may be missing or of another type."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pytest_evalgate.watch.apis.shapes import Json

_DEEPEST = 150  # leaves room on the stack for whatever copies, hashes or writes the value


def parsed(data: bytes | str) -> Any:
    """None if it is not JSON."""
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def encoded(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(_DEEPEST):
        level = [v for v in level if isinstance(v, dict | list)]
        level = [c for v in level for c in (v.values() if isinstance(v, dict) else v)]
        if not level:
            return True
    return False


def obj(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def objs(value: Any) -> list[Json]:
    """The objects of a list. A lone object is a list of one."""
    if isinstance(value, list):
        return [item for item in value if isinstance(item, dict)]
    return [value] if isinstance(value, dict) else []


def string(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def joined(pieces: Iterable[Any], between: str = "") -> str | None:
    found = [piece for piece in pieces if isinstance(piece, str)]
    return between.join(found) if found else None


def text_of(content: Any, between: str = "\n") -> str:
    """Of a string, or of a list of parts. Every API keeps a part's text under `text`."""
    if isinstance(content, str):
        return content
    return joined((p.get("text") for p in objs(content) if not p.get("thought")), between) or ""


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def tool_call(name: Any, arguments: Any) -> Json:
    if arguments is None or arguments == "":
        arguments = {}
    value = parsed(arguments) if isinstance(arguments, str) else arguments
    usable = value is not None and is_shallow(value)
    return {"name": string(name) or "", "arguments": value if usable else as_text(arguments)}


def count(value: Any) -> int | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value < 2**53 else None


def plus(first: Any, *more: Any) -> int | None:
    """Unknown if the first is. The others may be absent."""
    return None if (base := count(first)) is None else base + sum(count(n) or 0 for n in more)


def tokens(sent: Any, got: Any, **details: Any) -> dict[str, int]:
    totals = {"input_tokens": count(sent), "output_tokens": count(got)}
    known = {name: n for name, n in totals.items() if n is not None}
    # No request is empty: a server that says 0 did not count.
    if not any(known.values()):
        return {}
    return known | {name: n for name, value in details.items() if (n := count(value))}


def without(body: Mapping[str, Any], *names: str) -> Json:
    return {name: v for name, v in body.items() if name not in names and v is not None}
