"""A request and a reply, in the same terms whichever API they belong to."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]


class Turn(NamedTuple):
    role: Literal["system", "user", "assistant", "tool"]
    text: str  # its text parts; a tool's result as text
    tool_calls: Sequence[Json] = ()  # each {"name": ..., "arguments": ...}


class Asked(NamedTuple):
    turns: Sequence[Turn]  # with the system prompt, wherever the API keeps it
    tools: Mapping[str, Json]  # each definition, by its name
    # All else that shapes the reply, flat, under the API's own names: temperature, max_tokens,
    # response_format and so on. Not the model, streaming, or ids and metadata for tracing.
    sampling: Mapping[str, Any]


class Said(NamedTuple):
    """What a reply lacks, or what can't be parsed, stays unknown."""

    whole: bool = False  # it parsed, it is no error, and a stream's final event came
    text: str | None = None  # without reasoning
    tool_calls: Sequence[Json] = ()  # each {"name": ..., "arguments": parsed, or else as text}
    model: str | None = None  # as the API reported it
    # By genai-prices' names. `input_tokens` includes cached ones, `output_tokens` thinking.
    tokens: Mapping[str, int] = {}
    cost: float | None = None  # where the server states it
    failed: bool = False  # a 200 that carries an error, in its body or as an event
