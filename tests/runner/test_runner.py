"""Where and how often the task is called."""

import asyncio
import sqlite3
import threading
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import pytest

from pytest_evalgate import metrics
from tests.project import knows, number, questions

PATIENCE = 20  # seconds; only a failing test waits this long


@pytest.fixture
def recorded(project, monkeypatch):
    monkeypatch.setattr("pytest_evalgate.llm.retry.FIRST_WAIT", 0)
    project.record_once(__name__, knows(), cases=questions(40), metrics=[metrics.exact_match()])
    return project


class ApiError(Exception):
    def __init__(self, status, code=None):
        super().__init__(f"HTTP {status}")
        self.response, self.code = SimpleNamespace(status_code=status, headers={}), code


def test_tasks_run_in_order_on_the_tests_own_thread(recorded):
    seen = []

    def task(case):
        seen.append(number(case))
        return asyncio.run(asyncio.sleep(0, db.execute("select ?", [case.expected]).fetchone()[0]))

    with closing(sqlite3.connect(":memory:")) as db:  # which refuses any other thread
        assert recorded.check(task).metric()["current_mean"] == 1
    assert seen == list(range(40))


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_concurrency_is_reached_and_never_passed(recorded, kind):
    running, crowds = set(), []
    threads, tasks = threading.Barrier(4, timeout=PATIENCE), asyncio.Barrier(4)

    def leave(case):
        crowds.append(len(running))
        running.remove(case.id)
        return case.expected

    def sync_task(case):
        running.add(case.id)
        threads.wait()
        return leave(case)

    async def async_task(case):
        running.add(case.id)
        await asyncio.wait_for(tasks.wait(), PATIENCE)
        return leave(case)

    ran = recorded.check(sync_task if kind == "sync" else async_task, concurrency=4)
    assert (ran.metric()["current_mean"], max(crowds), len(crowds)) == (1, 4, 40)


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_case_that_hangs_scores_worst_and_the_rest_run(recorded, kind):
    release, calls = threading.Event(), Counter()

    def sync_task(case):
        calls[case.id] += 1
        if case.id == "q03":
            release.wait(PATIENCE)
        return case.expected

    async def async_task(case):
        calls[case.id] += 1
        return await asyncio.sleep(PATIENCE if case.id == "q03" else 0, case.expected)

    ran = recorded.check(sync_task if kind == "sync" else async_task, timeout=0.5)
    release.set()
    assert (ran.metric()["n"], ran.metric()["current_mean"], calls["q03"]) == (40, 39 / 40, 1)
    assert ran.found("warning", "task_errors", "q03", "0.5 s")


@pytest.mark.parametrize(
    ("error", "retries", "tries", "mean"),
    [
        (ConnectionResetError(), 2, 3, 1),
        (TimeoutError(), 2, 3, 1),
        (ApiError(429), 2, 3, 1),
        (ApiError(503), 1, 2, 39 / 40),
        (ApiError(503), 0, 1, 39 / 40),
        (ApiError(401), 2, 1, 39 / 40),
        (ApiError(429, "insufficient_quota"), 2, 1, 39 / 40),
        (ValueError(), 2, 1, 39 / 40),
        (SystemExit(0), 2, 1, 39 / 40),
        (pytest.fail.Exception("no"), 2, 1, 39 / 40),
    ],
    ids=repr,
)
def test_only_transport_errors_are_retried(recorded, error, retries, tries, mean):
    calls = Counter()

    def fails_twice(case):
        calls[case.id] += 1
        if case.id == "q03" and calls[case.id] <= 2:
            raise error
        return case.expected

    ran = recorded.check(fails_twice, retries=retries)
    assert (calls["q03"], ran.metric()["current_mean"]) == (tries, mean)


def test_a_low_score_is_never_retried(recorded):
    calls = []
    recorded.check(lambda case: calls.append(case.id) or "wrong")
    assert len(calls) == len(set(calls)) == 40


@pytest.mark.parametrize("error", [ConnectionRefusedError("down"), ApiError(401)], ids=repr)
def test_an_outage_is_invalid_not_regressed(recorded, error):
    calls = []

    def down(case):
        calls.append(case.id)
        raise error

    ran = recorded.check(down, floors={"exact_match": 0.9}, max_broken=0)
    assert (ran.status, ran.verdict) == (1, "invalid")
    assert ran.found("invalid", "task_errors", type(error).__name__)
    assert "REGRESSED" not in ran.report
    assert len(calls) <= 40
    before = recorded.baseline.read_bytes()
    assert recorded.run("--evalgate-update").status == 1
    assert recorded.baseline.read_bytes() == before


@pytest.mark.parametrize(
    ("task", "fix"),
    [
        (lambda case: None, "Return a str"),
        (lambda case: ["an", "answer"], "json.dumps"),
        (lambda: "no case", "(case, arm)"),
        (lambda case, arm: arm.contexts(["a passage"]), "lambda"),
        ("an answer", "evalgate.run(answer)"),
    ],
    ids=["none", "list", "signature", "eager contexts", "no function"],
)
def test_a_task_of_the_wrong_shape_is_told_the_right_one(recorded, task, fix):
    ran = recorded.check(task)
    assert ran.verdict == "invalid"
    assert ran.says(fix)


def test_scattered_transport_failures_do_not_end_the_retries(recorded):
    calls = Counter()

    def task(case):
        calls[number(case)] += 1
        if number(case) in (0, 5, 10) or (number(case), calls[number(case)]) == (20, 1):
            raise ConnectionError
        return case.expected

    assert (recorded.check(task).gate["errors"], calls[20]) == (3, 2)
