import json
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseFunctionToolCall

from pytest_evalgate import Case, InputError, Output, metrics
from pytest_evalgate.records.codec import to_jsonable

CALLED, ORDER, ARGUMENTS = metrics.tools_called(), metrics.tool_order(), metrics.tool_arguments()
OSLO = {"city": "Oslo", "days": 2}
CHAT = {"id": "1", "type": "function", "function": {"name": "w", "arguments": json.dumps(OSLO)}}
BLOCK = {"id": "1", "type": "tool_use", "name": "w", "input": OSLO}


def scored(metric, expected, made):
    return metric(
        Case(id="1", input="?", meta={"expected_tools": expected}), Output(tool_calls=made)
    )


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


@pytest.mark.parametrize(
    "made",
    [
        [call("w", **OSLO)],
        [CHAT],
        ChatCompletionMessage(role="assistant", tool_calls=[CHAT]).tool_calls,
        [
            {"type": "reasoning", "summary": []},
            ResponseFunctionToolCall(type="function_call", call_id="1", **CHAT["function"]),
        ],
        [{"type": "text", "text": "Let me look."}, BLOCK],
        [SimpleNamespace(type="thinking", thinking="Hm."), SimpleNamespace(**BLOCK)],
        [{"name": "w", "args": OSLO, "type": "tool_call"}],
    ],
)
def test_every_form_of_a_call_scores_alike_also_once_stored(made):
    stored = [made] if isinstance(made[0], SimpleNamespace) else [made, to_jsonable(made)]
    for calls in stored:
        assert [scored(m, [CHAT], calls).value for m in (CALLED, ORDER, ARGUMENTS)] == [1, 1, 1]
        assert scored(ARGUMENTS, [call("w", city="Rome")], calls).value == 0


def test_hosted_and_custom_tools():
    made = [
        {"type": "web_search_call"},
        {"type": "custom", "custom": {"name": "sh", "input": "ls"}},
    ]
    assert scored(CALLED, ["web_search", "sh"], made).value == 1
    assert scored(ARGUMENTS, [{"name": "sh", "arguments": "ls"}], made).value == 1


@pytest.mark.parametrize(
    "expected", [["a", "b"], "a, b", "a;b", '["a", "b"]', '[{"name": "a"}, "b"]', ("a", call("b"))]
)
def test_expected_calls_as_people_write_them(expected):
    assert scored(ORDER, expected, ["a", "b"]).value == 1
    assert scored(ORDER, expected, ["b", "a"]).value == 0.5


def test_tools_called_counts_repeats_and_names_the_difference():
    score = scored(CALLED, ["a", "b"], ["a", "a", "c"])
    assert (score.value, score.reason) == (0.4, "Not called: b. Not expected: a and c.")


def test_an_empty_list_expects_no_call_and_a_blank_says_nothing():
    assert (scored(CALLED, [], []).value, scored(CALLED, [], ["a"]).value) == (1, 0)
    assert scored(ORDER, [], ["a"]) is scored(ARGUMENTS, ["a"], ["a"]) is None
    assert [scored(CALLED, blank, ["a"]) for blank in (None, " ", float("nan"))] == [None] * 3


@pytest.mark.parametrize("metric", [CALLED, ORDER, ARGUMENTS])
def test_a_model_that_stops_calling_tools_scores_0_and_is_no_error(metric):
    score = scored(metric, [CHAT], ChatCompletionMessage(role="assistant").tool_calls)
    assert score.value == 0
    assert "Output(tool_calls=" in score.reason


@given(st.text("abc", min_size=1, max_size=6), st.text("abcd", max_size=6))
def test_order_is_the_longest_common_subsequence(expected, made):
    longest = max(
        n for n in range(7) if n == 0 or {*combinations(expected, n)} & {*combinations(made, n)}
    )
    assert scored(ORDER, list(expected), list(made)).value == longest / len(expected)


def test_arguments():
    made = [call("w", city="Oslo", days=2.0, hourly=True)]
    assert scored(ARGUMENTS, [CHAT], made).value == 1
    assert scored(metrics.tool_arguments(exact=True), [CHAT], made).value == 0
    assert scored(ARGUMENTS, [call("w", hourly=1)], made).value == 0
    assert scored(ARGUMENTS, [call("w", unit=None)], made).value == 0
    assert scored(ARGUMENTS, [CHAT, CHAT], made).value == 0.5


def test_a_loose_expectation_does_not_take_the_call_that_a_strict_one_needs():
    expected = [call("f", a=1), call("f", a=1, b=2)]
    assert scored(ARGUMENTS, expected, [call("f", a=1, b=2), call("f", a=1, b=3)]).value == 1


def test_arguments_that_are_not_json_are_the_models_mistake():
    score = scored(ARGUMENTS, [call("w", a=1)], [{"name": "w", "arguments": '{"a": '}])
    assert (score.value, score.reason) == (0, 'Expected w({"a": 1}); got w({"a": ).')


@pytest.mark.parametrize(
    ("expected", "made", "message"),
    [
        ([{"name": "a", "params": {"x": 1}}], [], "expected_tools holds .* no tool call"),
        ("['a'", [], "not JSON"),
        (["a"], [{"tool": "a"}], "output.tool_calls holds"),
        (["a"], [{"type": "function"}], "output.tool_calls holds"),
    ],
)
def test_what_is_no_call_is_an_error(expected, made, message):
    with pytest.raises(ValueError, match=message):
        scored(CALLED, expected, made)


def test_field():
    case = Case(id="1", input="?", meta={"steps": ["a"]})
    assert metrics.tools_called(field="steps")(case, Output(tool_calls=["a"])).value == 1
    with pytest.raises(InputError, match="field must name"):
        metrics.tool_order(field=["a"])


def test_a_gate_on_a_csv_sees_swapped_calls(project):
    project.write("cases.csv", "input,expected_tools\n", *(f'q{i},"a, b"\n' for i in range(8)))
    gate = {"cases": "cases.csv", "metrics": [CALLED, ORDER]}
    project.record(lambda case: Output(tool_calls=["a", "b"]), **gate)
    ran = project.check(lambda case: Output(tool_calls=["b", "a"]))
    assert ran.metric("tool_order")["status"] == "regressed"
    assert ran.metric("tools_called")["status"] == "no_change"


@pytest.mark.parametrize(
    "written",
    [
        {"name": "w", "input_parameters": OSLO},
        {"name": "w", "inputParameters": OSLO, "description": "Weather", "output": None},
        {"name": "w", "parameters": OSLO},
        {"tool_name": "w", "tool_input": OSLO},
        {"tool_name": "w", "tool_kwargs": OSLO},
    ],
    ids=str,
)
def test_other_tools_calls_keep_their_arguments_on_both_sides(written):
    for expected in ([written], json.dumps([written]), repr([written])):
        assert scored(ARGUMENTS, expected, [call("w", **OSLO)]).value == 1
        assert scored(ARGUMENTS, expected, [call("w", city="Rome", days=2)]).value == 0
    for made in (written, SimpleNamespace(**written)):
        assert scored(ARGUMENTS, [call("w", **OSLO)], [made]).value == 1


@pytest.mark.parametrize("cell", ["['a', 'b']", "['a' 'b']", np.array(["a", "b"])], ids=repr)
def test_a_list_as_pandas_holds_it(cell):
    assert [scored(CALLED, cell, made).value for made in (["a", "b"], ["ab"])] == [1, 0]


def test_nan_is_no_tool():
    assert scored(CALLED, "nan", ["a"]) is None
