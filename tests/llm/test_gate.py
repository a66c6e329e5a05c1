"""Judged gates from end to end, against a server on loopback."""

import itertools

import pytest

from pytest_evalgate import Output, metrics
from tests.llm.loopback import DROP, Raw, by_substring, completion, data_of, error, yes_man
from tests.llm.test_metrics import FIVE, NAMES
from tests.project import number, questions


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
    assert len(server.requests) == 20
    assert judged.check().verdict == "pass"
    assert len(server.requests) == 20
    ran = judged.check(bot(wrong=range(9)))
    assert len(server.requests) == 20 + 8 * 2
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
    assert (ran.verdict, means(ran), len(seen)) == ("pass", clean, 20)


def test_a_judge_that_fails_on_many_cases_gives_invalid_and_no_score(judged, server):
    judged.record()
    server.then = lambda request: (
        completion("{", finish="length")
        if data_of(request)["question"] > "question 5"
        else by_substring(request)
    )
    ran = judged.run("--evalgate", "--evalgate-no-cache")
    assert (ran.verdict, ran.metric("faithfulness")["n"]) == ("invalid", 6)
    assert ran.says("cut off")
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
