"""Metrics for agents: which tools were called, in what order, and with what arguments."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from pytest_evalgate.metrics.json_text import same_json
from pytest_evalgate.metrics.tool_calls import Call, expected_calls, made_calls
from pytest_evalgate.records.case import Case, Output, supplied
from pytest_evalgate.records.codec import as_text
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import Metric, Score, check_switches, make_spec
from pytest_evalgate.text.words import clip, listing

_FIELD = "expected_tools"

Compare = Callable[[list[Call], list[Call]], Score | None]


def tools_called(
    *, field: str = _FIELD, name: str = "tools_called", advisory: bool = False
) -> Metric:
    """F1 of the tools called against those expected, by name. Each repeat of a call counts."""
    return _tool_metric("tools_called", _names, field, name, advisory)


def tool_order(*, field: str = _FIELD, name: str = "tool_order", advisory: bool = False) -> Metric:
    """The share of the expected calls that came in order. Other calls may come between them."""
    return _tool_metric("tool_order", _order, field, name, advisory)


def tool_arguments(
    *,
    exact: bool = False,
    field: str = _FIELD,
    name: str = "tool_arguments",
    advisory: bool = False,
) -> Metric:
    """Of the expected calls that give arguments, the share that were made with them.

    A call may have further arguments, unless `exact=True`.
    """
    compare = partial(_arguments, exact=exact)
    return _tool_metric("tool_arguments", compare, field, name, advisory, exact=exact)


def _tool_metric(
    kind: str, compare: Compare, field: str, name: str, advisory: bool, **switches: bool
) -> Metric:
    check_switches(kind, advisory=advisory, **switches)
    if not isinstance(field, str) or not field:
        raise InputError(f"{kind}(): field must name a field of the cases, such as {_FIELD!r}.")

    def score(case: Case, output: Output) -> Score | None:
        expected = expected_calls(case, field)
        scored = None if expected is None else compare(expected, made_calls(output))
        if scored and scored.reason and not supplied(output.tool_calls):
            return Score(scored.value, f"{scored.reason} The task gave no Output(tool_calls=...).")
        return scored

    settings = {"kind": kind, "field": field, **switches}
    spec = make_spec(name, reads="tools", advisory=advisory, settings=settings, revision=1)
    return Metric(spec=spec, function=score, builtin=True, quality=True)


def _names(expected: list[Call], made: list[Call]) -> Score:
    wanted, found = Counter(c.name for c in expected), Counter(c.name for c in made)
    if wanted == found:
        return Score(1.0)
    faults = {"Not called": wanted - found, "Not expected": found - wanted}
    reason = " ".join(f"{what}: {listing(list(c.elements()))}." for what, c in faults.items() if c)
    return Score(2 * (wanted & found).total() / (len(expected) + len(made)), reason)


def _order(expected: list[Call], made: list[Call]) -> Score | None:
    if not expected:
        return None
    longest = [0] * (len(expected) + 1)  # common subsequence, with each prefix of `expected`
    for call in made:
        before = longest.copy()
        for i, wanted in enumerate(expected):
            same = wanted.name == call.name
            longest[i + 1] = before[i] + 1 if same else max(longest[i], before[i + 1])
    if longest[-1] == len(expected):
        return Score(1.0)
    return Score(longest[-1] / len(expected), f"Expected {_chain(expected)}; got {_chain(made)}.")


def _chain(calls: Iterable[Call]) -> str:
    return clip(" > ".join(call.name for call in calls), 200) or "no call"


def _arguments(expected: list[Call], made: list[Call], *, exact: bool) -> Score | None:
    from scipy.optimize import linear_sum_assignment

    wanted = [call for call in expected if call.arguments is not None]
    if not wanted:
        return None
    # One call can fit two expected ones, so taking the first fit could miss a full match.
    fits = [[_fits(want, call, exact) for call in made] for want in wanted]
    pairs = zip(*linear_sum_assignment(fits, maximize=True), strict=True)
    taken = {row: column for row, column in pairs if fits[row][column]}
    missed = next((want for row, want in enumerate(wanted) if row not in taken), None)
    if missed is None:
        return Score(1.0)
    spare = [c for i, c in enumerate(made) if c.name == missed.name and i not in taken.values()]
    got = _shown(spare[0]) if spare else "no such call"
    return Score(len(taken) / len(wanted), f"Expected {_shown(missed)}; got {got}.")


def _fits(wanted: Call, made: Call, exact: bool) -> bool:
    given: Any = {} if made.arguments is None else made.arguments
    if not exact and isinstance(wanted.arguments, dict) and isinstance(given, dict):
        given = {key: value for key, value in given.items() if key in wanted.arguments}
    return wanted.name == made.name and same_json(wanted.arguments, given)


def _shown(call: Call) -> str:
    return f"{call.name}({'' if call.arguments is None else clip(as_text(call.arguments), 200)})"
