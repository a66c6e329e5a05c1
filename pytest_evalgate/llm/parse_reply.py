"""Reads a judge's reply strictly. Doubt is an error, never a score."""

import json
import re
from collections.abc import Mapping
from typing import Any, NoReturn

from pytest_evalgate.llm.reply import Reply
from pytest_evalgate.text.words import clip, without_reasoning

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


def read_verdict(reply: Reply, schema: Mapping[str, Any]) -> Any:
    """Raises ValueError, whose message can follow "the judge was asked, and"."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    if reply.finish_reason == "length":
        raise ValueError(
            "its reply was cut off at the token limit. Raise max_tokens or "
            "max_completion_tokens in the judge setting, or the server's context size"
        )
    if reply.finish_reason == "content_filter":
        raise ValueError("the provider's content filter stopped its reply")
    if reply.refusal:
        raise ValueError(f"it refused: {clip(reply.refusal, 200)}")
    if not (reply.text or "").strip():
        raise ValueError("its reply was empty")
    verdict = _after_reasoning(reply.text or "")
    if error := best_match(Draft202012Validator(schema).iter_errors(verdict)):
        raise ValueError(
            f"its reply does not fit the schema at {error.json_path}: {clip(error.message, 200)}"
        )
    return verdict


def _after_reasoning(text: str) -> Any:
    bare = without_reasoning(text).strip()
    fenced = _FENCED.fullmatch(bare)
    try:
        return json.loads(
            fenced[1] if fenced else bare, object_pairs_hook=_unique, parse_constant=_not_json
        )
    except (ValueError, RecursionError):
        raise ValueError(f"its reply is not exactly one JSON value: {clip(text, 200)!r}") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return table


def _not_json(constant: str) -> NoReturn:
    raise ValueError(constant)
