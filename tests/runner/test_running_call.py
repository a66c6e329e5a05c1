"""Which call is running, and the one list of model calls."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_evalgate import Case, Output, controls, metrics
from pytest_evalgate.llm.running import running_call
from pytest_evalgate.records.case import case_hash
from pytest_evalgate.records.codec import digest
from pytest_evalgate.runner.arm import NO_ARM, Trace
from pytest_evalgate.runner.journal import Journal
from pytest_evalgate.text.sanitize import redactor
from tests.project import questions

KEY = "a-long-enough-secret"
TEXTS = ["plain", "", 'a "quote" \\ and\na line', "退款 \ud83d \x00"]


@pytest.mark.parametrize("how", ["sync", "threads", "async", "awaitable", "executor"])
def test_a_task_runs_under_its_own_arm_case_and_repeat(project, how):
    seen = []

    def task(case, arm):
        call = running_call()
        seen.append(((call.arm, call.case, call.repeat), (arm.name, case.id, arm.repeat)))
        return " ".join(arm.contexts(lambda: [case.expected]))

    async def later(case, arm):
        await asyncio.sleep(0)
        return task(case, arm)

    with ThreadPoolExecutor(2) as pool:
        project.record(
            {"async": later, "awaitable": lambda case, arm: later(case, arm)}.get(how, task),
            cases=questions(6),
            metrics=[metrics.exact_match()],
            controls=[controls.drop_contexts()],
            repeats=2,
            concurrency=1 if how == "sync" else 3,
            executor=pool if how == "executor" else None,
        )
    assert all(running == own for running, own in seen)
    assert len({own for _, own in seen}) == 2 * 6 * 2
    assert running_call().case is None


def test_a_call_that_outlives_its_timeout_still_belongs_to_its_own_arm(project):
    release, asked = threading.Event(), threading.Event()

    def task(case, arm):
        if (arm.name, case.id) == ("candidate", "q00"):
            release.wait(20)
            late.append(running_call().arm)
            asked.set()
        elif arm.name == "other":
            release.set()
            asked.wait(20)
        return case.expected

    late = []
    settings = {"cases": questions(6), "metrics": [metrics.exact_match()], "timeout": 0.5}
    project.record(task, configs={"other": {}}, **settings)
    assert late == ["candidate"]


@pytest.mark.parametrize("text", TEXTS)
def test_the_short_cut_to_a_cases_hash_changes_nothing(text):
    assert case_hash(Case(id="a", input=text, expected="x")) == digest(
        [text, "x", [], {}, None, {}]
    )


@pytest.mark.parametrize("text", [*TEXTS, f"it holds {KEY}"])
def test_the_journals_short_cut_keeps_and_refuses_the_same_outputs(tmp_path, text):
    def recalled(name, trace):
        def journal():
            return Journal(tmp_path / name, {}, redactor({"API_KEY": KEY}))

        first, second = journal(), journal()
        first.write('a "key"', Output(text, latency=0.25), trace)
        first.close()
        second.resume(tmp_path)
        return second.recall('a "key"')

    expected = None if KEY in text else (Output(text, latency=0.25), Trace())
    assert recalled("short", NO_ARM) == recalled("long", Trace()) == expected
