"""The model calls behind an output, from whatever the task put in `Output.usage`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """One call."""

    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cost: float | None = None  # where the provider, or the task, has priced it


def usages(given: Any) -> list[Usage]:
    """From an OpenAI or Anthropic usage object, a dict with the same names, or a list of them."""
    return [_usage(call) for call in listed_calls(given)]


def listed_calls(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def _usage(call: Any) -> Usage:
    def read(name: str) -> Any:
        return call.get(name) if isinstance(call, Mapping) else getattr(call, name, None)

    def amount(*names: str) -> float | None:
        values = (value for value in map(read, names) if isinstance(value, Real))
        return next((float(value) for value in values if 0 <= float(value) < math.inf), None)

    def tokens(*names: str) -> int | None:
        return None if (found := amount(*names)) is None else int(found)

    sent, got = (
        tokens("input_tokens", "prompt_tokens"),
        tokens("output_tokens", "completion_tokens"),
    )
    return Usage(
        model=model if isinstance(model := read("model"), str) else None,
        input_tokens=sent,
        output_tokens=got,
        total_tokens=tokens("total_tokens") if sent is None or got is None else sent + got,
        cost=amount("cost"),
    )
