"""A request to a model, and its answer."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

Request = dict[str, Any]


class ModelError(Exception):
    """One call failed, and others may succeed."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    text: str | None = None
    refusal: str | None = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)  # as the API gives them
    finish_reason: str | None = None
    model: str | None = None  # as the API reported it
    input_tokens: int | None = None
    output_tokens: int | None = None
    seconds: float = 0.0  # the first latency, also when cached
    cached: bool = False


def outcome(call: Future[Reply]) -> Reply:
    """As `call.result()`, whose frames in a traceback a report would take for the user's."""
    if error := call.exception():
        raise error
    return call.result()
