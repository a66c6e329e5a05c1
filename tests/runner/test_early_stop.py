"""Stopping once the answer is plain."""

import asyncio
import random

import pytest

from pytest_evalgate import controls, metrics
from tests.project import knows, number, questions

HALF = range(0, 120, 2)


def counted(calls, **faults):
    def task(case, arm):
        calls.append((arm.name, case.id))
        return knows(**faults)(case) if arm.contexts(lambda: ["found"]) else "lost"

    return task


def ids(ran):
    return {case["id"] for case in ran.gate["runs"]["candidate"]["cases"]}


@pytest.fixture
def recorded(project):
    project.record_once(
        __name__, knows(wrong=[1]), cases=questions(120), metrics=[metrics.exact_match()]
    )
    return project


def test_the_candidate_stops_only_on_request(recorded):
    assert recorded.check(knows(wrong=HALF)).gate["cases"] == 120
    fast = recorded.run("--evalgate", "--evalgate-fast")
    calls = []
    ran = recorded.check(counted(calls, wrong=HALF), early_stop=True)
    assert (ran.status, ran.verdict, ids(ran)) == (1, "regressed", ids(fast))
    assert len(calls) == ran.metric()["n"] <= 30
    assert ran.found("note", "stopped_early", str(len(calls)), "120")
    assert ran.gate["removed"] == []


def test_the_stopping_point_depends_on_the_seed_alone(recorded):
    async def racing(case):
        for _ in range(number(case) % 7):
            await asyncio.sleep(0)
        return knows(wrong=HALF)(case)

    first = recorded.check(knows(wrong=HALF), early_stop=True)
    shuffled = random.Random(0).sample(questions(120), 120)
    for other in (recorded.check(concurrency=16), recorded.check(racing, cases=shuffled)):
        assert (ids(other), other.metric()) == (ids(first), first.metric())
    assert ids(recorded.check(seed=1)) != ids(first)


def test_groups_run_whole(project):
    cases = [case | {"group": f"g{i % 40}"} for i, case in enumerate(questions(120))]
    project.record(knows(), cases=cases, metrics=[metrics.exact_match()], early_stop=True)
    ran = project.check(knows(wrong=range(100)))
    assert ran.found("note", "stopped_early")
    assert len(ids(ran)) == 3 * len({int(case[1:]) % 40 for case in ids(ran)}) >= 30


def test_a_pass_rests_on_every_case_and_a_small_drop_is_still_found(recorded):
    ran = recorded.check(knows(), early_stop=True)
    assert (ran.verdict, ran.metric()["n"]) == ("pass", 120)
    ran = recorded.check(knows(wrong=range(8)))
    assert (ran.verdict, ran.metric()["n"], ran.findings("stopped_early")) == ("regressed", 120, [])


def test_errors_alone_do_not_stop_a_run_as_regressed(recorded):
    ran = recorded.check(knows(raises=HALF), early_stop=True)
    assert (ran.verdict, ran.gate["cases"]) == ("invalid", 120)


def test_a_judge_that_broke_is_invalid_and_no_plain_drop(recorded):
    def judge(case, output):
        return working and output.text == case.expected

    working = True
    recorded.record(metrics=[judge], early_stop=True)
    working = False
    ran = recorded.check()
    assert (ran.verdict, ran.found("invalid", "dead", metrics=["judge"])) == ("invalid", True)


def test_a_control_stops_by_default_and_recording_runs_everything(recorded):
    calls = []
    recorded.gate(counted(calls, wrong=[1]), controls=[controls.drop_contexts()])
    ran = recorded.check()
    assert (ran.verdict, ran.control["outcome"], len(calls)) == ("pass", "detected", 130)
    assert (ran.control["stopped_early"], ran.found("note", "control", "early")) == (True, True)
    assert recorded.check(early_stop=False).control["targets"][0]["n"] == 120
    calls.clear()
    recorded.gate(counted(calls, wrong=HALF), early_stop=True)
    assert recorded.run("--evalgate-update", "--evalgate-fast").status == 0
    assert len(calls) == 240


def test_a_control_that_is_not_detected_runs_to_the_end(recorded):
    idle = controls.custom("idle", expect="down", contexts=lambda case, own: own)
    ran = recorded.check(counted([]), controls=[idle])
    assert (ran.control["outcome"], ran.control["targets"][0]["n"]) == ("not_detected", 120)
