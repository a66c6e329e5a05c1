"""Judged gates from end to end, against a server on loopback."""

import itertools
import json
import random

import pytest

from pytest_evalgate import Output, controls, metrics
from tests.llm.loopback import (
    DROP,
    Raw,
    by_substring,
    completion,
    data_of,
    error,
    fitting,
    schema_of,
    yes_man,
)
from tests.llm.test_metrics import FIVE, NAMES
from tests.project import number, questions

pytestmark = pytest.mark.slow

SWAPS = 13  # judge calls on answers and contexts given to the wrong case


def bot(wrong=(0,), text="mistake"):
    def task(case):
        found = "nothing" if number(case) == 1 else f"The answer is {case.expected}."
        return Output(text if number(case) in wrong else case.expected, contexts=[found])

    return task


@pytest.fixture
def judged(project, server):
    server.then = by_substring
    project.gate(bot(), cases=questions(10), metrics=FIVE)
    return project


def means(ran):
    return {name: ran.metric(name)["current_mean"] for name in NAMES}


def test_an_unchanged_suite_makes_no_call_and_a_changed_output_makes_two(judged, server):
    judged.record()
    assert len(server.requests) == 20 + SWAPS
    assert judged.check().verdict == "pass"
    assert len(server.requests) == 20 + SWAPS
    ran = judged.check(bot(wrong=range(9)))
    assert len(server.requests) == 20 + SWAPS + 8 * 2 + 3  # the changed answers are swapped too
    assert ran.verdict == "regressed"
    assert ran.says("0 of 1 claims supported")


def test_a_faulty_server_changes_no_score(judged, server):
    clean = means(judged.record())

    def fenced_without_usage(request):
        text = by_substring(request).body["choices"][0]["message"]["content"]
        return completion(f"```json\n{text}\n```", usage=None)

    def cut_off(request):
        text = yes_man(request).body["choices"][0]["message"]["content"]
        return completion(text[:-9], finish="length")

    faults = itertools.cycle(
        [error(429), error(500), DROP, Raw(200, "<html>"), cut_off, completion(None)]
    )
    seen = set()

    def first_try_fails(request):
        with server.lock:
            material = request["messages"][1]["content"]
            reply = fenced_without_usage if material in seen else next(faults)
            seen.add(material)
        return reply(request) if callable(reply) else reply

    server.then = first_try_fails
    ran = judged.run("--evalgate", "--evalgate-no-cache")
    assert (ran.verdict, means(ran), len(seen)) == ("pass", clean, 20 + SWAPS)


def test_a_judge_that_fails_on_many_cases_gives_invalid_and_no_score(judged, server):
    judged.record()
    server.then = lambda request: (
        completion("{", finish="length")
        if data_of(request)["question"] > "question 5"
        else by_substring(request)
    )
    ran = judged.run("--evalgate", "--evalgate-no-cache")
    assert (ran.verdict, ran.metric("faithfulness")["n"]) == ("invalid", 6)
    assert ran.found("invalid", "metric_errors", "cut off")
    assert "Trace" not in ran.report


@pytest.mark.parametrize(
    ("reply", "cause"), [(error(401), "OPENAI_API_KEY"), (error(503), "is not answering")]
)
def test_a_wrong_key_or_an_outage_is_invalid(judged, server, reply, cause):
    judged.record()
    server.then = reply
    ran = judged.check(bot(wrong=range(10)))
    assert (ran.status, ran.verdict) == (1, "invalid")
    assert ran.says(cause)
    assert "Traceback" not in ran.output


@pytest.mark.parametrize(("bad", "verdict"), [(1, "pass"), (5, "invalid")])
def test_a_rejected_prompt_costs_its_case_and_many_cannot_hide_a_drop(judged, server, bad, verdict):
    judged.record(bot(wrong=()), metrics=FIVE[:1], max_error_rate=0.1, cases=questions(10))
    flagged = error(403, "Your input was flagged")
    server.then = lambda r: flagged if data_of(r)["answer"] == "rude" else by_substring(r)
    ran = judged.check(bot(wrong=range(bad), text="rude"))
    assert (ran.verdict, ran.metric("faithfulness")["n"]) == (verdict, 10 - bad)
    assert ran.says("flagged")


def test_a_judge_that_always_agrees_is_dead(judged, server):
    server.then = yes_man
    ran = judged.run("--evalgate-update")
    assert (ran.verdict, judged.baselines) == ("invalid", [])
    assert {ran.metric(name)["liveness"] for name in NAMES} == {"dead"}


def test_a_judge_can_find_the_refusals(judged):
    judged.record(refusals=metrics.judged_refusal(), metrics=[metrics.exact_match()])
    ran = judged.check(bot(wrong=range(8), text="beats me"))
    assert ran.verdict == "regressed"
    assert ran.metric("answer_rate")["current_mean"] == pytest.approx(0.2)


def test_a_judged_metric_that_scores_no_case_names_the_field_and_the_unused_columns(judged):
    rows = [{"question": f"question {n}", "label": f"answer{n}"} for n in range(10)]
    judged.gate(
        lambda case: case.meta["label"] if case.input != "question 0" else "mistake",
        cases=rows,
        metrics=[metrics.answer_correctness(), metrics.answer_relevancy()],
    )
    ran = judged.run("--evalgate-update")
    assert ran.found("invalid", "metric_unused", "expected", metrics=["answer_correctness"])
    assert ran.found("note", "column_read", "label")


def test_refusals_do_not_prove_a_judge_that_answers_at_random(judged, server):
    def at_random(request):
        yes = random.Random(request["messages"][1]["content"]).random() < 0.85
        parts = schema_of(request)["properties"]
        return completion(json.dumps({key: fitting(part, yes) for key, part in parts.items()}))

    def task(case, arm):
        found = arm.contexts(lambda: [f"The answer is {case.expected}."])
        return Output(case.expected if found else "I don't know.", contexts=found)

    server.then = at_random
    judged.gate(
        task,
        cases=questions(40),
        metrics=[metrics.faithfulness()],
        controls=[controls.drop_contexts()],
        require_control=True,
    )
    ran = judged.run("--evalgate-update")
    assert (ran.verdict, ran.control["outcome"]) == ("invalid", "inconclusive")
    assert ran.found("invalid", "judge_fooled", metrics=["faithfulness"])


def test_a_rubric_may_ignore_whose_answer_it_reads(judged, server):
    def polite(request):
        parts, yes = schema_of(request)["properties"], data_of(request)["answer"] != "mistake"
        return completion(json.dumps({key: fitting(part, yes) for key, part in parts.items()}))

    server.then = polite
    judged.record(metrics=[metrics.rubric("It is polite.")])
    assert len(server.requests) == 10
