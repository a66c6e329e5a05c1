"""A metric that can't move is flagged, and never makes a gate green."""

from dataclasses import replace

import pytest

from pytest_evalgate import Output, controls, metric, metrics
from tests.project import knows, number, questions, slow

EXACT = metrics.exact_match()


def judge(function):
    return metric(name="judge")(function)


ALWAYS_ONE = judge(lambda case, output: 1.0)
HONEST = judge(lambda case, output: output.text == case.expected)


@pytest.mark.parametrize(
    ("function", "liveness"),
    [
        (lambda case, output: number(case) % 2, "unproven"),
        (lambda case, output: bool(output.text), "saturated"),
        (lambda case, output: output.text[-1] == case.id[-1] if output.text else 1, "saturated"),
        (lambda case, output: output.text[0] != "!", "saturated"),
        (lambda case, output: 1.0, "dead"),
        (lambda case, output: 0.5, "dead"),
    ],
    ids=["varies", "empty output", "other answers", "raises", "always best", "always half"],
)
def test_the_probe_tells_saturated_from_dead_with_no_task_call(project, function, liveness):
    calls = []

    def task(case):
        calls.append(case.id)
        return knows(wrong=range(5))(case)

    project.record(task, cases=questions(20), metrics=[EXACT, judge(function)])
    ran = project.check()
    assert (ran.verdict, len(calls)) == ("pass", 2 * 20)
    assert (ran.metric("judge")["liveness"], ran.metric("judge")["errors"]) == (liveness, 0)
    assert ran.found("warning", "dead", metrics=["judge"]) is (liveness == "dead")


@pytest.mark.slow
def test_a_judge_that_breaks_is_no_improvement(project):
    project.record(knows(wrong=range(10)), cases=questions(20), metrics=[EXACT, HONEST])
    ran = project.check(metrics=[EXACT, ALWAYS_ONE])
    assert (ran.verdict, ran.metric("judge")["liveness"]) == ("invalid", "dead")
    assert ran.found("invalid", "dead", metrics=["judge"])
    assert "judge" in ran.gate["headline"]


def test_a_judge_that_used_to_vary_is_not_recorded_dead(project):
    project.record(knows(wrong=range(10)), cases=questions(20), metrics=[EXACT, HONEST])
    project.gate(metrics=[EXACT, ALWAYS_ONE])
    ran = project.run("--evalgate-update")
    assert ran.found("invalid", "dead", metrics=["judge"])  # a new guard would only be warned of


@pytest.mark.slow
def test_refusals_and_errors_do_not_make_a_dead_judge_look_alive(project):
    project.gate(knows(refuses=range(5), raises=[9]), cases=questions(20), metrics=[ALWAYS_ONE])
    ran = project.run("--evalgate-update")
    assert (ran.verdict, project.baselines) == ("invalid", [])
    assert ran.metric("judge")["liveness"] == "dead"


def test_a_dead_built_in_measure_of_quality_is_invalid(project):
    stuck = replace(metrics.token_f1(), function=lambda case, output: 1.0)
    project.gate(knows(), cases=questions(20), metrics=[EXACT, stuck])
    ran = project.run("--evalgate-update")
    assert (ran.verdict, ran.metric("token_f1")["liveness"]) == ("invalid", "dead")


def test_a_metric_stuck_at_its_worst_is_a_warning(project):
    cases = questions(20, relevant={"doc-1": 1})
    project.gate(lambda case: Output(case.expected, ranking=["1"]), cases=cases)
    project.gate(metrics=[EXACT, metrics.ndcg(k=10)])
    assert project.record().found("warning", "saturated", "doc-1", metrics=["ndcg@10"])


@pytest.mark.slow
def test_a_gate_that_is_wrong_on_every_case_cannot_fall(project):
    project.gate(knows(wrong=range(20)), cases=questions(20), metrics=[EXACT])
    ran = project.run("--evalgate-update")
    assert (ran.verdict, project.baselines) == ("invalid", [])


@pytest.mark.parametrize("scorer", [EXACT, HONEST], ids=["built-in", "own"])
@pytest.mark.parametrize("wrong_before", [slow(0), 5])
def test_a_system_that_now_fails_every_case_has_regressed(project, scorer, wrong_before):
    project.record(knows(wrong=range(wrong_before)), cases=questions(20), metrics=[scorer])
    assert project.check(lambda case: "Internal error").verdict == "regressed"


def test_a_guard_that_was_constant_regresses_when_it_drops(project):
    no_address = judge(lambda case, output: "@" not in output.text)
    project.record(knows(), cases=questions(20), metrics=[EXACT, no_address])
    ran = project.check(lambda case: f"{case.expected} a@example.com")
    assert (ran.verdict, ran.metric("judge")["status"]) == ("regressed", "regressed")


@pytest.mark.slow
def test_a_control_proves_one_metric_and_shows_another_insensitive(project):
    blind = judge(lambda case, output: number(case) % 2)
    project.record(knows(wrong=range(5)), cases=questions(40), metrics=[EXACT, blind])
    ran = project.check(controls=[controls.swap_answers()], early_stop=False)
    assert (ran.verdict, ran.metric()["liveness"]) == ("pass", "proven")
    assert ran.metric("judge")["liveness"] == "insensitive"
    assert ran.found("warning", "insensitive", metrics=["judge"])
