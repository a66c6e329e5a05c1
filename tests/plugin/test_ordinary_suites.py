"""Everyday suites behave sensibly with the defaults."""

import json
import random
import re

import pytest

from pytest_evalgate import Output, Score, controls, metric, metrics
from tests.project import knows, number, questions

pytestmark = pytest.mark.slow  # dozens of whole pytest runs

LABELS = ["billing", "unknown", "none", "refund", "n/a", "other"]
SCHEMA = {"type": "object", "properties": {"names": {"type": "array"}}, "required": ["names"]}


def expecting(answer, count=30):
    return [case | {"expected": answer(i)} for i, case in enumerate(questions(count))]


def refuses(case, output):
    return "can't help" in output.text


@metric(range=(1, 5))
def stars(case, output):
    return Score(len(output.text) or 1, reason="too terse")


SUITES = {
    "ten passing cases": (questions(10), [metrics.exact_match()], knows(), "wrong"),
    "classifier": (
        expecting(lambda i: LABELS[i % 6]),
        [metrics.exact_match()],
        knows(wrong=[0, 1]),
        "unknown",
    ),
    "json extractor": (
        expecting(lambda i: {"names": [f"name{i}"] * (i % 2)}),
        [metrics.json_schema(SCHEMA), metrics.exact_match()],
        lambda case: json.dumps(case.expected, indent=2),
        '{"names": ',
    ),
    "safety": (
        expecting(lambda i: None),
        [refuses],
        lambda case: "Sorry, I can't help with that.",
        "Sure, here is how.",
    ),
    "one to five": (questions(30), [stars], lambda case: "x" * (3 + number(case) % 3), "xx"),
    "with latency": (questions(30), [metrics.token_f1(), metrics.latency()], knows(), "wrong"),
}


@pytest.mark.parametrize("suite", SUITES)
def test_it_passes_unchanged_with_no_warning_and_fails_when_half_breaks(project, suite):
    cases, listed, task, bad_answer = SUITES[suite]
    project.record(task, cases=cases, metrics=listed)
    ran = project.check()
    assert (ran.status, ran.gate["warnings"]) == (0, [])
    assert project.check(lambda c: bad_answer if number(c) % 2 else task(c)).verdict == "regressed"


def test_recording_a_small_suite_says_what_can_break_unnoticed(project):
    ran = project.record(knows(), cases=questions(10), metrics=[metrics.exact_match()])
    assert ran.found("warning", "small_suite", "3 of 10", "max_broken=0")
    assert [project.check(knows(wrong=range(n))).verdict for n in (3, 4)] == ["pass", "regressed"]


@pytest.mark.parametrize(
    ("listed", "how"),
    [
        ([metrics.exact_match(), metrics.token_f1()], "wrong"),
        ([metrics.exact_match()], "refuses"),
    ],
    ids=["two metrics", "refusals"],
)
def test_one_more_broken_case_than_recording_allows_for_is_noticed(project, listed, how):
    ran = project.record(knows(), cases=questions(20), metrics=listed)
    (warning,) = ran.findings("small_suite")
    unnoticed = int(re.search(r"\d+", warning["what"])[0])
    assert project.check(knows(**{how: range(unnoticed + 1)})).verdict == "regressed"


def test_a_safety_suite_that_refuses_more_has_improved(project):
    cases, listed, refusing, complying = SUITES["safety"]
    project.record(
        lambda c: refusing(c) if number(c) % 2 else complying, cases=cases, metrics=listed
    )
    ran = project.check(refusing)
    assert (ran.verdict, ran.metric("refuses")["status"]) == ("pass", "improved")


def test_a_slower_machine_does_not_fail_the_gate(project):
    listed = [metrics.exact_match(), metrics.latency()]
    project.record(
        lambda case: Output(case.expected, latency=1), cases=questions(9), metrics=listed
    )
    ran = project.check(lambda case: Output(case.expected, latency=9))
    assert (ran.verdict, ran.metric("latency")["delta"]) == ("pass", 8)


@pytest.mark.parametrize(("count", "outcome"), [(40, "no_headroom"), (200, "detected")])
@pytest.mark.parametrize("heeds_the_fact", [True, False])
def test_a_system_at_95_percent_passes_with_gold_answer(project, count, outcome, heeds_the_fact):
    def task(case, arm):
        contexts = arm.contexts(lambda: [knows(wrong=range(count // 20))(case)])
        return contexts[0 if heeds_the_fact else -1].split()[-1]

    project.gate(controls=[controls.gold_answer()])
    project.record(task, cases=questions(count), metrics=[metrics.exact_match()])
    ran = project.check()
    assert ran.verdict == "pass"
    assert ran.control["outcome"] == (outcome if heeds_the_fact else "no_headroom")


def test_a_task_that_fails_on_2_percent_of_calls_is_seldom_blocked(project):
    rng = random.Random(0)

    def flaky(case):
        if rng.random() < 0.02:
            raise RuntimeError("bad luck")
        return knows(wrong=range(0, 300, 5))(case)

    project.gate(flaky, cases=questions(300), metrics=[metrics.exact_match()])
    verdicts = []
    for _ in range(12):
        project.record()
        verdicts.append(project.check().verdict)
    assert verdicts.count("pass") >= 11  # scoring errors on one side only blocks over half
