"""A pull request that changes a judge or metric is still checked, from the stored outputs."""

import pytest

from pytest_evalgate import Output, metric, metrics
from tests.llm.conftest import no_real_judge, server  # noqa: F401
from tests.llm.loopback import by_substring
from tests.project import knows, questions
from tests.shards.test_shards import merge, shards


def grader(version, top):
    def grade(case, output):
        return top * (output.text == case.expected and output.meta["cites"] in output.contexts)

    return metric(version=version)(grade)


def bot(**faults):
    return lambda case: Output(knows(**faults)(case), contexts=["a"], meta={"cites": "a"})


@pytest.fixture
def recorded(project):
    task = bot(wrong=[0], raises=[1])
    project.record_once(
        __name__, task, cases=questions(20), metrics=[grader(1, 1.0)], store_outputs="full"
    )
    return project


def test_a_stricter_metric_is_no_drop_and_still_finds_one(recorded):
    before = recorded.baseline.read_bytes()
    ran = recorded.check(metrics=[grader(2, 0.5)])
    assert (ran.verdict, ran.metric("grade")["delta"]) == ("pass", 0)
    assert ran.metric("grade")["baseline_mean"] == pytest.approx(0.45)
    assert ran.found("warning", "rescored", "--evalgate-update", metrics=["grade"])
    assert recorded.check(bot(wrong=range(12))).verdict == "regressed"
    assert recorded.baseline.read_bytes() == before


def test_it_holds_through_shards(recorded):
    recorded.gate(metrics=[grader(2, 0.5)])
    merged = merge(recorded, *shards(recorded, 3))
    assert (merged.verdict, merged.metric("grade")["delta"]) == ("pass", 0)


def test_a_new_metric_is_compared_at_once_and_edited_cases_are_left_out(recorded):
    cases = [*questions(19), questions(20)[19] | {"expected": "other"}]
    ran = recorded.check(cases=cases, metrics=[grader(1, 1.0), metrics.exact_match()])
    assert (ran.metric()["n"], ran.metric()["delta"], ran.gate["edited"]) == (19, 0, ["q19"])


def test_text_alone_is_not_scored_again(recorded):
    recorded.record(store_outputs="text")
    ran = recorded.check(metrics=[grader(2, 0.5)])
    assert (ran.verdict, ran.found("invalid", "metric_changed", metrics=["grade"])) == (
        "invalid",
        True,
    )


def test_a_metric_that_fails_on_the_old_outputs_is_invalid(recorded):
    @metric(version=2)
    def grade(case, output):
        return output.meta["new"] and output.text == case.expected

    ran = recorded.check(lambda case: Output(case.expected, meta={"new": 1}), metrics=[grade])
    assert (ran.verdict, ran.found("warning", "rescoring_failed")) == ("invalid", True)


def test_a_new_judge_judges_an_unchanged_output_once(project, server, monkeypatch):  # noqa: F811
    server.then = by_substring
    listed = [metrics.answer_correctness()]
    project.record(bot(wrong=[0]), cases=questions(10), metrics=listed, store_outputs="full")
    monkeypatch.setenv("EVALGATE_JUDGE_MODEL", "better")
    spent = project.check(bot(wrong=range(8)), budget={"calls": 3})
    assert (spent.verdict, spent.findings("rescored")) == ("invalid", [])
    assert project.check(budget={}).verdict == "regressed"
    assert [request["model"] for request in server.requests].count("better") == 10 + 7
