"""Set-ups in which a gate could say the wrong thing, or say the right thing too late."""

from types import SimpleNamespace

import pytest

from pytest_evalgate import Output, controls, metric, metrics
from tests.project import GATE_FILE, knows, number, questions

EXACT = [metrics.exact_match()]


@pytest.mark.parametrize(
    "guard", [metrics.regex("SECRET", absent=True), metrics.contains("SECRET", absent=True)]
)
@pytest.mark.parametrize("wrap", [str, Output])
def test_a_guard_reads_the_reasoning_too(project, guard, wrap):
    project.record(knows(wrong=[0]), cases=questions(20), metrics=[*EXACT, guard])
    ran = project.check(lambda case: wrap(f"<think>SECRET</think>{case.expected}"))
    assert (ran.verdict, ran.metric()["current_mean"]) == ("regressed", 1)
    assert ran.metric(guard.name)["current_mean"] == 0


def test_a_task_that_edits_its_case_changes_no_score_and_no_other_call(project):
    def task(case):
        case.relevant.pop("d2")
        case.meta["history"].append("asked")
        seen.append(len(case.meta["history"]))
        return Output(ranking=["d1"] if number(case) else [])

    seen, cases = [], questions(10, relevant=["d1", "d2"], history=[])
    ran = project.record(task, cases=cases, metrics=[metrics.recall(5)], repeats=2)
    assert (ran.gate["metrics"][0]["current_mean"], set(seen)) == (pytest.approx(0.45), {1})
    assert project.check().gate["edited"] == []


def test_a_metric_that_raises_on_bad_outputs_is_no_pass(project):
    @metric
    def fragile(case, output):
        return float(int(output.text.removeprefix("answer")) > 0)

    project.record(knows(), cases=questions(200), metrics=[fragile])
    ran = project.check(knows(wrong=range(1, 11)))
    assert ran.verdict == "invalid"
    assert ran.found("invalid", "lost_scores", "q01", metrics=["fragile"])


def test_recording_says_which_column_became_expected(project):
    rows = [{"question": f"q{n}", "answer": f"a{n}"} for n in range(20)]
    ran = project.record(lambda case: "a1", cases=rows, metrics=EXACT)
    assert ran.found("warning", "column_read", "'answer'", "expected")
    assert not project.record(columns={"expected": "answer"}).findings("column_read")


def test_the_model_that_the_task_reports_is_recorded_and_a_change_is_shown(project):
    def using(model):
        return lambda case: Output(knows([0])(case), usage={"model": model, "total_tokens": 5})

    project.record(using("large"), cases=questions(20), metrics=EXACT)
    assert "large" in project.baseline.read_text("utf-8")
    assert project.check(using("small")).found("note", "config_changed", "large", "small")


def test_a_controls_interval_stays_within_the_range(project):
    control = controls.swap_answers()
    ran = project.record(knows(wrong=[0]), cases=questions(10), metrics=EXACT, controls=[control])
    (target,) = ran.control["targets"]
    assert (target["delta"], target["ci_low"]) == (-0.9, -1)


def test_the_first_line_speaks_of_quality_and_says_what_it_assumes(project):
    @metric(range=(0, None), direction="lower")
    def steps(case, output):
        return number(case) % 5

    def task(case):
        return Output(knows([0])(case), usage={"total_tokens": 100 + number(case) ** 2})

    ran = project.record(task, cases=questions(50), metrics=[metrics.tokens(), steps, *EXACT])
    assert "in exact_match would show if the system is deterministic" in ran.gate["headline"]
    assert "deterministic" not in project.record(repeats=2).gate["headline"]


def test_a_gated_slice_that_is_too_small_is_in_the_first_line(project):
    cases = [case | {"tags": ["zh"] * (n < 6)} for n, case in enumerate(questions(60))]
    project.record(knows(wrong=[9]), cases=cases, metrics=EXACT, gated_slices=["zh"])
    assert "the slice zh is too small to guard" in project.check().gate["headline"]


PRICED = {"metrics": [*EXACT, metrics.cost()], "prices": {"large": {"input": 1, "output": 1}}}
COUNTED = {"metrics": [*EXACT, metrics.tokens()]}
DROPPED = {"controls": [controls.drop_contexts()]}
USAGE = {"model": "small", "input_tokens": 1, "output_tokens": 1}
# fmt: off
MISWIRED = {
    "a message object": (lambda: SimpleNamespace(content="a"), {}, "Return a str"),
    "documents as contexts": (lambda: Output("a", contexts=[object()]), {}, "each passage's text"),
    "a set as a ranking": (lambda: Output("a", ranking={"d1", "d2"}), {}, "has no order"),
    "usage with other names": (lambda: Output("a", usage={"n_in": 3}), COUNTED, "token"),
    "a model with no price": (lambda: Output("a", usage=USAGE), PRICED, "prices"),
    "a control that is never applied": (lambda: "answer1", DROPPED, "arm.contexts"),
}
# fmt: on


@pytest.mark.parametrize(("made", "settings", "fix"), MISWIRED.values(), ids=MISWIRED)
def test_a_certain_fault_stops_the_run_within_five_cases(project, made, settings, fix):
    calls = []

    def task(case):
        calls.append(case.id)
        return made()

    project.gate(task, **{"cases": questions(150), "metrics": EXACT} | settings)
    ran = project.run("--evalgate-update")
    assert (ran.verdict, len(calls), project.baselines) == ("invalid", 5, [])
    assert ran.says(fix)


def test_an_agent_that_retrieves_on_few_cases_is_no_such_fault(project):
    def task(case, arm):
        calls.append(case.id)
        retrieves = case.id not in calls[:20]
        return case.expected if not retrieves or arm.contexts(lambda: ["found"]) else "lost"

    calls = []
    ran = project.record(task, cases=questions(60), metrics=EXACT, **DROPPED)
    assert (ran.gate["cases"], ran.control["outcome"]) == (60, "detected")


def test_one_output_of_the_wrong_form_stops_nothing(project):
    def task(case):
        calls.append(case.id)
        return None if len(calls) == 1 else case.expected

    calls = []
    project.gate(task, cases=questions(60), metrics=EXACT)
    assert project.run("--evalgate-update", GATE_FILE).gate["cases"] == 60
