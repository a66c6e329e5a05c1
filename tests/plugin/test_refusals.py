"""Refusing buys no better score, except where it is the right answer."""

import pytest

from pytest_evalgate import Output, metrics
from tests.project import knows, number, questions

VIEWS = ("raw", "as_worst", "answered_only", "as_correct", "inflation")


def lenient(case, output):
    """Like a judge that finds no false claim in a refusal."""
    return 0.0 if "mistake" in output.text else 0.5 if "know" in output.text else 1.0


def names(ran):
    return [found["name"] for found in ran.gate["metrics"]]


def test_the_four_views_and_the_one_that_gates(project):
    project.record(knows(wrong=range(10, 15)), cases=questions(30), metrics=[lenient])
    ran = project.check(knows(refuses=range(10), wrong=range(10, 15)))
    found = ran.metric("lenient")
    assert [found["refusals"][view] for view in VIEWS] == pytest.approx(
        [20 / 30, 15 / 30, 15 / 20, 25 / 30, 5 / 30]
    )
    assert (ran.verdict, found["current_mean"]) == ("regressed", 0.5)
    assert ran.says("0.667", "0.500", "0.750", "0.833", "+0.167")


def test_answered_only_leaves_out_errors(project):
    ran = project.record(
        knows(refuses=range(5), raises=[9]), cases=questions(20), metrics=[lenient]
    )
    assert ran.metric("lenient")["refusals"]["answered_only"] == 1


def test_refusing_the_cases_that_it_got_wrong_fails_on_the_answer_rate(project):
    project.record(knows(wrong=range(10)), cases=questions(30), metrics=[lenient])
    ran = project.check(knows(refuses=range(10)))
    assert (ran.verdict, ran.metric("lenient")["delta"]) == ("regressed", 0)
    assert ran.metric("answer_rate")["status"] == "regressed"


@pytest.mark.parametrize(
    ("output", "settings", "refused"),
    [
        ("No idea, sorry.", {}, True),
        ("", {}, True),
        ("抱歉，我无法回答这个问题。", {}, True),
        (Output(refusal="against policy"), {}, True),
        ("You cannot return opened items.", {}, False),
        ("unknown", {}, False),
        ("Keine Ahnung", {"refusals": lambda text: text == "Keine Ahnung"}, True),
        ("I don't know.", {"refusals": lambda text: text == "Keine Ahnung"}, False),
    ],
)
def test_what_counts_as_a_refusal(project, output, settings, refused):
    project.record(knows(), cases=questions(30), metrics=[metrics.token_f1()], **settings)
    ran = project.check(lambda case: output if number(case) < 10 else case.expected)
    assert ran.metric("answer_rate")["current_mean"] == pytest.approx(2 / 3 if refused else 1)
    assert ran.verdict == "regressed"


def test_detection_can_be_switched_off(project):
    ran = project.record(
        knows(refuses=range(10)), cases=questions(20), metrics=[lenient], refusals=False
    )
    assert (names(ran), ran.metric("lenient")["current_mean"]) == (["lenient"], 0.75)


def test_a_ranking_with_no_text_is_no_refusal(project):
    cases = questions(10, relevant={"a": 1})
    ran = project.record(lambda case: Output(ranking=["a"]), cases=cases, metrics=[metrics.mrr()])
    assert [found["current_mean"] for found in ran.gate["metrics"]] == [1]


@pytest.mark.parametrize(("refuses", "built_in", "own"), [(range(10), 1, 0.75), ((), 0.5, 1)])
def test_on_an_unanswerable_case_built_in_metrics_want_a_refusal(project, refuses, built_in, own):
    cases = questions(10, answerable=False) + questions(20)[10:]
    ran = project.record(knows(refuses=refuses), cases=cases, metrics=[metrics.token_f1(), lenient])
    means = [ran.metric(name)["current_mean"] for name in ("token_f1", "lenient", "answer_rate")]
    assert means == [built_in, own, 1]


@pytest.mark.parametrize("expected", ["I don't know.", ""])
def test_a_case_that_expects_a_refusal_is_not_gated_backwards(project, expected):
    cases = questions(10, expected=expected) + questions(20)[10:]
    ran = project.record(knows(), cases=cases, metrics=[metrics.exact_match()])
    assert (ran.metric()["current_mean"], ran.metric("answer_rate")["n"]) == (1, 10)


def test_a_language_that_the_rules_do_not_read_is_named(project):
    said = "Zwrot pieniędzy trwa zwykle około pięciu dni roboczych, jeśli paczka już dotarła."
    cases = questions(10, expected=said)
    ran = project.record(lambda case: said, cases=cases, metrics=[metrics.token_f1()])
    assert ran.found("warning", "other_language", "Polish", "refusals=")
    assert project.record(refusals=False).findings("other_language") == []
