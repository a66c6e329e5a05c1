"""A test as a case: an id and a hash that every machine agrees on, and a word where they don't."""

import os
import re
from collections.abc import Iterator, Mapping, Set
from typing import Any

import pytest

from pytest_evalgate.plugin.evalcase.suites import Suite, function_name
from pytest_evalgate.plugin.fixture import root_of
from pytest_evalgate.records.case import Case
from pytest_evalgate.records.codec import to_jsonable
from pytest_evalgate.records.result import Finding, GateResult, Kind
from pytest_evalgate.text.sanitize import redactor
from pytest_evalgate.text.words import listing

DEEPEST_OBJECT = 3  # inside one another. Further in there is machinery, and no test data.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}")
_FIXED_IDS = 'Give each a fixed id, with ids=[...] or pytest.param(..., id="refund").'


def cases_of(suite: Suite) -> dict[str, tuple[Case, pytest.Item]]:
    """By id. Call it before any test has run, and so could have edited its parameters."""
    root = str(root_of(suite))
    inputs = {name: _parameters(test, root) for name, test in suite.tests.items()}
    redact = redactor(os.environ, inputs)
    tagged = len(set(map(function_name, suite.tests.values()))) > 1
    cases = {}
    for name, test in suite.tests.items():
        case_id = redact(name).replace(root, ".")
        while case_id in cases:  # they differ in a key alone
            case_id += "'"
        tags = [function_name(test)] * tagged
        cases[case_id] = Case(id=case_id, input=redact(inputs[name]), tags=tags), test
    return cases


def _parameters(test: pytest.Item, root: str) -> dict[str, Any]:
    given = getattr(getattr(test, "callspec", None), "params", {})
    return {name: _guarded(value, root) for name, value in given.items()}


def _guarded(value: Any, root: str) -> Any:
    try:
        return _as_data(value, root, DEEPEST_OBJECT)
    except Exception:  # an object of the user's may raise anything, or hold itself
        return f"<{type(value).__qualname__}>"


def _as_data(value: Any, root: str, depth: int) -> Any:
    """Unlike `to_jsonable`, it looks into a plain object: that may hold the expected answer."""
    if type(value) is str:
        return value.replace(root, ".")
    if isinstance(value, Mapping):
        return {
            str(_as_data(key, root, depth)): _as_data(item, root, depth)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple | Set):
        items = [_as_data(item, root, depth) for item in value]
        return sorted(items, key=repr) if isinstance(value, Set) else items
    data = to_jsonable(value)
    if isinstance(data, list | dict):
        return _as_data(data, root, depth)
    if depth and data == f"<{type(value).__qualname__}>":
        fields = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
        opaque = hasattr(value, "__dict__")
        data = {data: _as_data(fields, root, depth - 1)} if opaque else repr(value)
    return _ADDRESS.sub("", data.replace(root, ".")) if isinstance(data, str) else data


def ids_with_addresses(ids: Mapping[str, Any]) -> str | None:
    """Why no baseline could ever match, if that is plain already."""
    if not (odd := list(filter(_ADDRESS.search, ids))):
        return None
    return f"the id of {odd[0]} holds a memory address, which differs from run to run. {_FIXED_IDS}"


def unsteady_findings(result: GateResult) -> Iterator[Finding]:
    """An edit looks the same as a value that is made anew, so this is advice and no verdict."""
    gone = {case.partition("[")[0] for case in result.removed}
    if renamed := [case for case in result.added if case.partition("[")[0] in gone]:
        what = f"{listing(renamed, 2)} came as other ids of the same test went"
        advice = f"If ids differ from run to run, recording again won't help. {_FIXED_IDS}"
        yield Finding.of("warning", Kind.PARAMETERS_MOVED, what, advice)
    if result.edited:
        what = f"the parameters of {listing(result.edited, 2)} are not the recorded ones"
        advice = (
            "If they differ from run to run, as a clock, a random value or a set's order does, "
            f"make them in a fixture or sort them. Ids like case0 move with a list. {_FIXED_IDS}"
        )
        yield Finding.of("warning", Kind.PARAMETERS_MOVED, what, advice)
