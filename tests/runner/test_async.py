"""Async tasks, metrics and tests."""

import asyncio

import pytest
import trio  # noqa: F401  (pytester forgets what a run imported, and trio can't be imported twice)

from pytest_evalgate import Output, controls, metrics
from tests.project import ECHO, GATE_FILE, questions

WAYS = ["", "concurrency=4", "timeout=30"]


def both_verdicts(project, plugin):
    assert project.run("--evalgate-update", plugins=[plugin]).status == 0
    runs = [project.run("--evalgate", plugins=[plugin], env={"BROKEN": b}) for b in "01"]
    return [(ran.status, [gate["verdict"] for gate in ran.result["gates"]]) for ran in runs]


@pytest.mark.parametrize("way", WAYS)
def test_arun_uses_the_loop_of_the_test_and_its_fixtures(project, way):
    test = f"""
    import asyncio, pytest_asyncio

    @pytest_asyncio.fixture
    async def connection():
        return asyncio.get_running_loop()

    @gate
    @pytest.mark.asyncio
    async def test_bot(evalgate, connection):
        async def task(case):
            assert asyncio.get_running_loop() is connection
            return answer(case)

        await evalgate.arun(task, {way})
        assert asyncio.run.__module__ == "asyncio.runners"
    """
    project.write(GATE_FILE, ECHO, test)
    project.write("pytest.ini", "[pytest]\nasyncio_default_fixture_loop_scope = function")
    assert both_verdicts(project, "asyncio") == [(0, ["pass"]), (1, ["regressed"])]


@pytest.mark.parametrize("task", ["task", "answer"], ids=["async", "sync"])
def test_anyio_runs_one_gate_for_each_backend(project, task):
    test = f"""
    import anyio

    async def task(case):
        await anyio.sleep(0)
        return answer(case)

    @gate
    @pytest.mark.anyio
    @pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
    async def test_bot(evalgate, anyio_backend):
        await evalgate.arun({task}, concurrency=4, timeout=30)
    """
    project.write(GATE_FILE, ECHO, test)
    assert both_verdicts(project, "anyio") == [(0, ["pass"] * 2), (1, ["regressed"] * 2)]
    assert len(project.baselines) == 2


def record_with_no_await(project, backend, call):
    test = f"""
    import anyio

    async def task(case):
        await anyio.sleep(0)
        return answer(case)

    @gate
    @pytest.mark.anyio
    @pytest.mark.parametrize("anyio_backend", ["{backend}"])
    async def test_bot(evalgate, anyio_backend):
        {call}
    """
    project.write(GATE_FILE, ECHO, test)
    # Mixing two loops can corrupt trio for the rest of the process.
    return project.run("--evalgate-update", plugins=["anyio"], process=backend == "trio")


BACKENDS = ["asyncio", pytest.param("trio", marks=pytest.mark.slow)]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("call", ["evalgate.run(task)", "evalgate.arun(task).close()"])
def test_an_async_task_in_an_async_test_needs_await_arun(project, backend, call):
    ran = record_with_no_await(project, backend, call)
    assert (ran.status, ran.verdict) == (1, "invalid")
    assert ran.says("await evalgate.arun")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("way", ["", "concurrency=2"])
def test_run_takes_a_sync_task_in_an_async_test(project, backend, way):
    ran = record_with_no_await(project, backend, f"evalgate.run(answer, {way})")
    assert (ran.status, ran.verdict) == (0, "pass")


def test_sync_tests_share_one_loop_across_arms_and_gates(project):
    test = """
    import asyncio
    loops = set()

    async def task(case, arm):
        loops.add(asyncio.get_running_loop())
        return "".join(await arm.acontexts(lambda: asyncio.sleep(0, [case.expected])))

    @gate
    @pytest.mark.parametrize("way", [{}, {"concurrency": 4}, {"timeout": 30}])
    def test_bot(evalgate, way):
        evalgate.run(task, controls=[controls.drop_contexts()], require_control=True, **way)

    def test_there_was_one_loop():
        assert len(loops) == 1
    """
    project.write(GATE_FILE, ECHO, test)
    assert "4 passed" in project.record().output


def test_async_metrics_and_rankers_are_awaited(project):
    async def rank(case, arm):
        return Output(ranking=await arm.aranking(lambda: asyncio.sleep(0, ["a", "b", "c"])))

    async def starts_well(case, output):
        return await asyncio.sleep(0, output.ranking[0] in case.relevant)

    cases = questions(20, relevant={"c": 1})
    listed = [metrics.mrr(), starts_well]
    project.record(rank, cases=cases, metrics=listed, controls=[controls.oracle_evidence()])
    ran = project.check()
    assert (ran.verdict, ran.control["outcome"]) == ("pass", "detected")
    assert ran.metric("starts_well")["current_mean"] == 0
