"""Reads a scorer's settings, and copies it, without knowing its class."""

import copy
import dataclasses
import re
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from enum import Enum
from typing import Any

from pytest_evalgate.records.codec import to_jsonable
from pytest_evalgate.records.metric import signature_of

_DEEPEST = 12
_SCORER_MODULES = (
    "deepeval.metrics",
    "ragas.metrics",
    "autoevals.score",
    "pydantic_evals.evaluators",
)
# How a model is reached, which differs between a laptop and CI, and what a last score left behind.
_NO_SETTING = re.compile(
    r"(.*_)?(api_?key|secret|password|token|credentials?|url|uri|api_base|endpoint|host|port|proxy"
    r"|headers|client|timeout|max_retries|cache)|.+_key|run_config|async_mode|verbose_.*"
    r"|using_native_model|score_breakdown|reason|success|error|evaluation_cost|(in|out)put_tokens"
)
# All that is read of a model, a prompt or any other object.
_TELLING = (
    *("name", "model", "model_name", "model_id", "langchain_llm", "embeddings", "dimensions"),
    *("temperature", "top_p", "seed", "max_tokens", "reasoning_effort", "generation_kwargs"),
    *(
        "model_args",
        "model_kwargs",
        "settings",
        "system_prompt",
        "instruction",
        "examples",
        "pattern",
    ),
)


def _is_part_of_a_scorer(value: Any) -> bool:
    modules = (kind.__module__ for kind in type(value).__mro__)
    plain = hasattr(value, "__dict__") and not isinstance(value, type | Enum)
    return plain and any(module.startswith(_SCORER_MODULES) for module in modules)


def fresh(value: Any, made: dict[int, Any] | None = None) -> Any:
    """A scorer may keep a case's verdicts on itself. Models and clients stay shared."""
    made = {} if made is None else made
    if id(value) in made:
        return made[id(value)]
    if type(value) in (list, tuple, set):
        return type(value)(fresh(item, made) for item in value)
    if type(value) is dict:
        return {key: fresh(item, made) for key, item in value.items()}
    if not _is_part_of_a_scorer(value):
        return value
    twin = made[id(value)] = copy.copy(value)
    vars(twin).update(fresh(vars(value), made))
    return twin


def settings_of(value: Any, within: tuple[int, ...] = ()) -> Any:
    """What may change its scores, as JSON data that is the same on every machine."""
    if id(value) in within or len(within) > _DEEPEST:
        return None
    within = (*within, id(value))
    if isinstance(value, Mapping):
        named = ((str(key), item) for key, item in value.items())
        return {key: settings_of(item, within) for key, item in named if not _is_no_setting(key)}
    if isinstance(value, list | tuple | Set):
        items = [settings_of(item, within) for item in value]
        return sorted(items, key=repr) if isinstance(value, Set) else items
    if isinstance(value, range):
        return repr(value)
    if isinstance(value, type) and hasattr(value, "model_fields"):
        return [value.__name__, list(value.model_fields)]
    has_parts = hasattr(value, "__dict__") or isinstance(value, re.Pattern)
    if not has_parts or isinstance(value, Enum) or hasattr(value, "__qualname__"):
        return to_jsonable(value)
    if type(value).__module__.partition(".")[0] in ("openai", "anthropic", "instructor"):
        return None
    return [type(value).__name__, settings_of(dict(_attributes(value)), within)]


def _is_no_setting(name: str) -> bool:
    return bool(_NO_SETTING.fullmatch(name.lower().lstrip("_")))


def _attributes(value: Any) -> Iterator[tuple[str, Any]]:
    """Less those at their default, so that an option which an upgrade adds changes nothing."""
    is_record = dataclasses.is_dataclass(value) or hasattr(type(value), "model_fields")
    is_model = any(hasattr(value, name) for name in ("model", "model_name", "langchain_llm"))
    if not (_is_part_of_a_scorer(value) or (is_record and not is_model)):
        yield from ((n, item) for n in _TELLING if (item := getattr(value, n, None)) is not None)
        return
    defaults = _defaults(type(value))
    # DeepEval's own metrics keep their working notes beside their settings.
    declared_only = type(value).__module__.startswith("deepeval.")
    for name, item in vars(value).items():
        usual = defaults.get(name)
        at_default = item is None or (type(item) in (bool, int, float, str) and item == usual)
        if not at_default and (name in defaults or not (declared_only or name == "score")):
            yield name, item
    if partial := getattr(value, "_partial_args", None):  # autoevals' `Scorer.partial`
        yield "partial", partial()


def _defaults(kind: type) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        with suppress(TypeError, ValueError, KeyError):
            given = signature_of(vars(base)["__init__"]).parameters
            found |= {name: parameter.default for name, parameter in given.items()}
    return found
