"""`executor=`: what can go wrong there. test_shards_exact.py holds its results to one process's."""

import itertools
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest

from pytest_evalgate import metrics
from tests.project import knows, questions


@pytest.fixture
def threads(project):
    with ThreadPoolExecutor(4) as pool:
        project.gate(knows(), cases=questions(8), metrics=[metrics.exact_match()], executor=pool)
        yield pool


def test_the_pool_sets_how_many_run_at_once(project, threads):
    together, calls = threading.Barrier(4, timeout=30), itertools.count()

    async def task(case):
        if next(calls) >= 5:  # the first five show that the wiring is sound
            together.wait()
        return case.expected

    assert project.record(task, cases=questions(13)).metric()["current_mean"] == 1


def test_transport_errors_are_retried_and_others_are_not(project, threads, monkeypatch):
    monkeypatch.setattr("pytest_evalgate.llm.retry.FIRST_WAIT", 0)
    calls = []

    def task(case):
        calls.append(case.id)
        if case.id == "q02" and calls.count("q02") == 1:
            raise ConnectionResetError
        return knows(raises=[5])(case)

    ran = project.record(task)
    assert (calls.count("q02"), calls.count("q05"), ran.gate["errors"]) == (2, 1, 1)
    assert ran.found("warning", "task_errors", "ValueError: cannot handle q05")
    assert ran.says("in task")


def test_a_hung_case_times_out_alone(project, threads):
    released = threading.Event()
    ran = project.record(
        lambda case: (case.id != "q03" or released.wait(30)) and case.expected, timeout=0.5
    )
    released.set()
    assert (ran.gate["errors"], ran.found("warning", "task_errors", "q03", "0.5 s")) == (1, True)


def test_chat_or_a_closed_pool_stops_the_gate_with_one_message(project, threads):
    project.record()
    ran = project.check(lambda case, arm: arm.chat(case.input))
    assert (ran.verdict, ran.found("invalid", "set_up", "arm.chat", "executor")) == (
        "invalid",
        True,
    )
    threads.shutdown()
    ran = project.check(knows())
    assert (ran.verdict, ran.says("must stay open")) == ("invalid", True)


class ApiError(Exception):
    """Like those of the openai package, it can be pickled and not unpickled."""

    def __init__(self, message, *, status_code):
        super().__init__(message)
        self.status_code = status_code


def rejected_once(case):
    if case.id == "q03":
        raise ApiError("too long", status_code=400)
    return case.expected


@pytest.mark.slow
def test_in_a_process_pool(project):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        project.gate(cases=questions(8), metrics=[metrics.exact_match()], executor=pool)
        ran = project.record(rejected_once)
        assert (ran.gate["errors"], ran.says("ApiError: too long", "in rejected_once")) == (1, True)
        ran = project.check(lambda case: case.expected)
        assert (ran.verdict, ran.says("at the top of a module")) == ("invalid", True)
