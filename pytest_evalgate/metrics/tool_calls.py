"""Reads tool calls in the forms that SDKs return and that people write in a case."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pytest_evalgate.files.case_fields import decoded_or_text
from pytest_evalgate.files.table import NANS, unboxed
from pytest_evalgate.metrics.json_text import parse_model_json
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.codec import as_text, to_jsonable
from pytest_evalgate.text.words import clip

_NAME_FIELDS = ("name", "tool_name", "toolName")
_ARGUMENT_FIELDS = (
    *("arguments", "input", "args", "parameters", "input_parameters", "inputParameters"),
    *("tool_input", "tool_kwargs"),
)
_REMARK_FIELDS = ("type", "id", "function", "description", "reasoning", "output")
_CALL_TYPES = ("function", "function_call", "custom", "custom_tool_call", "tool_call", "tool_use")
_FORM = 'Write a call as "search", or as {"name": "search", "arguments": {"query": "..."}}.'


class Call(NamedTuple):
    name: str
    arguments: Any  # None where they were left out; text where they are not JSON


def made_calls(output: Output) -> list[Call]:
    """A field never supplied is no calls: OpenAI's `message.tool_calls` is then None."""
    calls = (_call(item, "output.tool_calls") for item in output.tool_calls)
    return [call for call in calls if call]


def expected_calls(case: Case, field: str) -> list[Call] | None:
    """None if the case does not say. An empty list says that no tool is to be called."""
    given = case.meta.get(field)
    if isinstance(given, str):
        given = _from_cell(given.strip(), field)
    if to_jsonable(given) is None:
        return None
    given = unboxed(given)
    items = given if isinstance(given, list | tuple) else [given]
    return [_expected_call(item, field) for item in items]


def _from_cell(text: str, field: str) -> Any:
    if text in NANS:
        return None
    if not any(bracket in text for bracket in "[{("):
        return [name for name in text.replace(";", ",").split(",") if name.strip()] or None
    try:
        return parse_model_json(text)
    except ValueError:
        if isinstance(literal := decoded_or_text(text), list | dict):  # as pandas writes it
            return literal
        raise ValueError(f"{field} holds {clip(text, 80)}, which is not JSON. {_FORM}") from None


def _expected_call(item: Any, field: str) -> Call:
    call = _call(item, field)
    if call is None:
        raise _no_call(item, field)
    # Under another key, the arguments would go unchecked.
    known = {*_NAME_FIELDS, *_ARGUMENT_FIELDS, *_REMARK_FIELDS}
    if call.arguments is None and isinstance(item, Mapping) and item.keys() - known:
        raise _no_call(item, field)
    return call


def _call(item: Any, where: str) -> Call | None:
    """None for the text and reasoning that SDKs list among the calls."""
    if isinstance(item, str) and item.strip():
        return Call(item.strip(), None)
    inner = _get(item, "function") or _get(item, "custom") or item
    name, kind = _first(inner, _NAME_FIELDS), _get(item, "type")
    if isinstance(name, str) and name:
        return Call(name, _arguments(_first(inner, _ARGUMENT_FIELDS)))
    if not isinstance(kind, str) or kind in _CALL_TYPES:
        raise _no_call(item, where)
    # OpenAI's hosted tools have a type such as web_search_call, and no name.
    return Call(kind.removesuffix("_call"), None) if kind.endswith("_call") else None


def _first(item: Any, fields: tuple[str, ...]) -> Any:
    return next((value for field in fields if (value := _get(item, field)) is not None), None)


def _get(item: Any, field: str) -> Any:
    return item.get(field) if isinstance(item, Mapping) else getattr(item, field, None)


def _arguments(given: Any) -> Any:
    if not isinstance(given, str):
        return to_jsonable(given)
    try:
        return parse_model_json(given) if given.strip() else {}
    except ValueError:
        return given


def _no_call(item: Any, where: str) -> ValueError:
    return ValueError(f"{where} holds {clip(as_text(item), 80)!r}, which is no tool call. {_FORM}")
