"""Usage, prices, the cost metrics, budgets and smoke runs."""

from types import SimpleNamespace

import pytest

from pytest_evalgate import Output, controls, metrics
from pytest_evalgate.report.wording import run_name
from tests.project import knows, number, questions

PRICES = {"small": {"input": 1000, "output": 4000}}
USAGE = {"model": "small", "input_tokens": 100, "output_tokens": 25}  # costs 0.2


def spends(usage=USAGE, calls=None, **faults):
    def task(case, arm):
        (calls if calls is not None else []).append(case.id)
        contexts = arm.contexts(lambda: ["found"])
        return Output(knows(**faults)(case) if contexts else "lost", usage=usage)

    return task


def cost(ran, arm="candidate"):
    return {cost["arm"]: cost for cost in ran.gate["costs"]}[arm]


@pytest.fixture
def gate(project):
    project.gate(spends(), cases=questions(20), metrics=[metrics.exact_match()], prices=PRICES)
    return project


def test_each_arm_has_its_own_calls_tokens_and_money(gate):
    ran = gate.record(controls=[controls.drop_contexts()], configs={"other": {}}, repeats=2)
    for arm in ("candidate", "drop_contexts", "other"):
        task = cost(ran, arm)["task"]
        assert (task["calls"], task["input_tokens"], task["output_tokens"]) == (40, 4000, 1000)
        assert task["money"] == pytest.approx(8)
        assert ran.says(f"{run_name(arm)}: 40 runs, 40 model calls, 5,000 tokens, a cost of 8.00")


@pytest.mark.parametrize(
    ("usage", "line"),
    [
        (SimpleNamespace(prompt_tokens=7, completion_tokens=3), "20 model calls, 200 tokens, 0"),
        ({"input_tokens": 0, "output_tokens": 5}, "20 model calls, 100 tokens"),
        ({"total_tokens": 10, "cost": 0.5}, "200 tokens, a cost of 10.00"),
        ([USAGE, USAGE | {"model": "unpriced"}], "5,000 tokens, at least a cost of 4.00"),
        ({"total_tokens": 10, "cost": 0.0000123}, "a cost of 0.00025"),
        ([USAGE, None], "40 model calls, at least 2,500 tokens"),
    ],
)
def test_usage_is_read_as_providers_give_it(gate, usage, line):
    assert gate.record(spends(usage)).says(line)


def test_the_cost_metrics_gate_a_rise_over_a_tenth(gate):
    listed = [metrics.exact_match(), metrics.tokens(), metrics.cost(), metrics.calls()]
    gate.record(metrics=listed)
    assert gate.check(spends(USAGE | {"input_tokens": 105})).verdict == "pass"
    assert gate.check(spends(USAGE | {"input_tokens": 10})).verdict == "pass"
    ran = gate.check(spends([USAGE, USAGE]))
    assert ran.verdict == "regressed"
    for name, now in {"tokens": 250, "cost": 0.4, "calls": 2}.items():
        assert ran.metric(name)["status"] == "regressed"
        assert ran.metric(name)["current_mean"] == pytest.approx(now)


@pytest.mark.parametrize(
    ("usage", "advice"), [(None, "did not supply"), ({"total_tokens": 3}, "can't be priced")]
)
def test_an_unknown_cost_is_not_zero(gate, usage, advice):
    gate.gate(spends(usage), metrics=[metrics.exact_match(), metrics.cost()])
    ran = gate.run("--evalgate-update")
    assert (
        ran.verdict,
        ran.found("invalid", "metric_errors", advice, metrics=["cost"]),
        gate.baselines,
    ) == ("invalid", True, [])


@pytest.mark.parametrize("budget", [{"calls": 12}, {"money": 2.5}])
def test_a_spent_budget_is_invalid_and_keeps_what_was_scored(gate, budget):
    gate.record()
    calls = []
    ran = gate.check(spends(calls=calls, wrong=range(20)), budget=budget)
    assert (ran.status, ran.verdict) == (1, "invalid")
    assert len(calls) == 13  # the task's own usage is known only once it has returned
    assert (ran.metric()["n"], len(ran.gate["runs"]["candidate"]["cases"])) == (13, 13)
    assert ran.found("invalid", "budget", *budget, "--evalgate-resume")
    assert ran.found("invalid", "cases_not_run", "13", "20")


def test_a_budget_of_seconds(gate, monkeypatch):
    gate.record()
    calls = []
    clock = SimpleNamespace(monotonic=lambda: 10.0 * len(calls))
    monkeypatch.setattr("pytest_evalgate.llm.meter.time", clock)
    ran = gate.check(spends(calls=calls), budget={"seconds": 65})
    assert (ran.verdict, ran.metric()["n"]) == ("invalid", 7)
    assert ran.found("invalid", "budget", "seconds", "65")


def test_a_run_that_needs_exactly_its_budget_passes(gate):
    gate.record(budget={"calls": 20})
    assert gate.check().verdict == "pass"


@pytest.mark.parametrize(
    "arms", [{"controls": [controls.drop_contexts()]}, {"factors": {"k": [1, 2]}}]
)
def test_a_budget_spent_in_a_later_arm_leaves_no_half_result(gate, arms):
    gate.gate(budget={"calls": 25}, **arms)
    assert (gate.run("--evalgate-update").verdict, gate.baselines) == ("invalid", [])
    gate.record(budget={})
    ran = gate.check(budget={"calls": 25})
    assert (ran.verdict, ran.metric()["n"]) == ("invalid", 20)
    assert ran.gate["controls"] == ran.gate["runs"]["variants"] == []


def test_a_budget_that_can_count_nothing_says_so(gate):
    assert gate.record(knows(), budget={"money": 1}).found("warning", "budget")
    ran = gate.check(spends(USAGE | {"model": "other"}))
    assert (ran.verdict, ran.found("invalid", "budget", "other", "price")) == ("invalid", True)


def test_a_smoke_run_gives_no_verdict_and_projects_the_cost(gate):
    calls = []
    gate.gate(spends(calls=calls), controls=[controls.drop_contexts()])
    ran = gate.run("--evalgate", "--evalgate-smoke=4")
    assert (ran.status, ran.verdict, gate.baselines) == (0, "invalid", [])
    assert (len(calls), len(set(calls))) == (8, 4)
    assert (ran.gate["partial"], ran.says("4 of 20")) == ("smoke", True)
    assert ran.found("note", "projected_cost", "40", "5,000", "8.00")
    assert gate.run("--evalgate-smoke=99").says("20 of 20")


def test_a_smoke_run_fails_on_faults_in_the_wiring(gate):
    gate.gate(spends(raises=range(20)))
    ran = gate.run("--evalgate", "--evalgate-smoke=1")
    assert (ran.status, ran.found("invalid", "task_errors", "cannot handle")) == (1, True)
    gate.gate(lambda case: str(number(case)), controls=[controls.drop_contexts()])
    ran = gate.run("--evalgate", "--evalgate-smoke=3")
    assert (ran.status, ran.found("invalid", "control_not_applied", "arm.contexts")) == (1, True)
