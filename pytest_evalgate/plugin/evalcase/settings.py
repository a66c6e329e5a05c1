"""The marker's settings: its defaults, the ones that it refuses, and its metrics."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pytest

from pytest_evalgate.files.project import project_settings
from pytest_evalgate.files.text import shown
from pytest_evalgate.plugin import EVALCASE
from pytest_evalgate.plugin.fixture import place_of, root_of
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.control import WATCHED_HOOKS, Control
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import Metric, Score, make_spec

PASSED, FAILED = "passed", "failed"  # the texts of a test's output
WHY = "evalgate.failure"  # in its `meta`, beside the recorded properties

_DEFAULTS = {"repeats": "auto", "max_broken": 0}
_FIXED = {"refusals": False, "attribution": False}
_OWN_CASES = "Its cases are the tests: use pytest.mark.parametrize."
_NO_ARM = "A test takes no arm: parametrize it, or use the evalgate marker."
_IN_TURN = "pytest runs one test at a time: split the gate with --evalgate-shard."
_NO_ANSWER = "It sees whether a test passed, and no answer: use the evalgate marker."
_REFUSED = {
    **dict.fromkeys(("cases", "columns", "split"), _OWN_CASES),
    **dict.fromkeys(("configs", "factors", "reference", "random_factors", "protocol"), _NO_ARM),
    **dict.fromkeys(("concurrency", "executor"), _IN_TURN),
    **dict.fromkeys(("refusals", "attribution"), _NO_ANSWER),
    "timeout": "Limit a test with pytest-timeout, or with its client's own timeout.",
    "must_pass_threshold": "Leave a test that must always pass unmarked.",
}
# In pyproject.toml, these are there for the project's other gates.
_NOT_INHERITED = {*_REFUSED, "metrics", "controls"}


def layers_of(
    suite: pytest.Item, owner: pytest.Item | pytest.Collector, tests: Sequence[pytest.Item]
) -> Iterator[tuple[str, Mapping[str, Any]]]:
    where = f"{shown(suite.path)}:{place_of(suite).line}"
    yield where, _DEFAULTS | _FIXED | {"metrics": [_PASSED]}
    for place, layer in project_settings(root_of(suite)):
        if _NOT_INHERITED.isdisjoint(layer):
            yield place, layer
    markers = list(owner.iter_markers(EVALCASE))
    if isinstance(owner, pytest.Item) and any(
        list(test.iter_markers(EVALCASE)) != markers for test in tests
    ):
        raise InputError(
            f"{where}: the parameter sets of one test are one gate, but their evalcase markers "
            "differ. Put one marker on the function."
        )
    for marker in reversed(markers):
        if marker.args:
            raise InputError(f"{where}: the evalcase marker takes keywords, such as max_broken=1.")
        yield where, _checked(marker.kwargs, where)


def _checked(given: Mapping[str, Any], where: str) -> Mapping[str, Any]:
    for name in (name for name in given if name in _REFUSED):
        raise InputError(f"{where}: {name} does not apply to evalcase. {_REFUSED[name]}")
    for control in _listed(given.get("controls")):
        if isinstance(control, Control) and not _acts_on_calls(control):
            raise InputError(
                f"{where}: the control {control.name} can't reach a test, which takes no arm. "
                "Use controls.swap_replies()."
            )
    if "metrics" not in given:
        return given
    if not isinstance(listed := given["metrics"], list | tuple):
        raise InputError(f'{where}: metrics must be a list, such as ["recall", metrics.cost()].')
    further = [_metric(one, where) for one in listed if one != PASSED]
    return {**given, "metrics": [_PASSED, *further]}


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else ()


def _acts_on_calls(control: Control) -> bool:
    return any(hook in WATCHED_HOOKS for hook in control.hooks)


def _metric(given: Any, where: str) -> Any:
    if isinstance(given, str) and given.strip():
        return Metric(spec=make_spec(given), function=lambda _, output: output.meta.get(given))
    if isinstance(given, Metric) and given.builtin and given.spec.reads != "cost":
        raise InputError(
            f"{where}: {given.name} scores an answer, which a test does not return. Score it in "
            'the test, give that to record_property("name", score), and list "name".'
        )
    return given


def _passed(case: Case, output: Output) -> bool | Score:
    return output.text == PASSED or Score(False, output.meta.get(WHY))


_PASSED = Metric(spec=make_spec(PASSED), function=_passed, builtin=True)
