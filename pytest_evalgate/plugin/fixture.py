"""The object behind the `evalgate` fixture."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pytest

from pytest_evalgate.evaluate.pipeline import evaluate
from pytest_evalgate.evaluate.setup import Job, Mode
from pytest_evalgate.gate.verdict import refused_result, with_findings
from pytest_evalgate.plugin.identity import gate_id, place_of, root_of, setting_layers
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Finding, GateResult
from pytest_evalgate.records.settings import merge_settings
from pytest_evalgate.report.inert import defused, one_line
from pytest_evalgate.report.wording import first_line
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.driver import Driver

# On the item, so that it outlives the fixture when a plugin runs the test again.
RESULT = pytest.StashKey[GateResult]()

_RUN_TWICE = Finding(
    "invalid",
    "Set-up",
    "run() was called twice in one test",
    "Only the first call counts. Give each gate its own test, or parametrize this one.",
)


def failure_line(result: GateResult) -> str:
    return defused(one_line(first_line(result)))


class EvalGate:
    """Runs one task as a gate. Keywords of `run` override the marker's settings."""

    def __init__(
        self,
        item: pytest.Item,
        mode: Mode,
        driver: Driver,
        claim: Callable[[str, pytest.Item], None],
    ) -> None:
        self._item = item
        self._mode = mode
        self._driver = driver
        self._claim = claim
        self._called = False

    def run(self, task: Callable[..., Any], /, **settings: Any) -> GateResult:
        """Run `task(case, arm)` on every case. A verdict other than pass fails the test."""
        __tracebackhide__ = True
        return self._conclude(self._driver.run(self._steps(task, settings)))

    async def arun(self, task: Callable[..., Any], /, **settings: Any) -> GateResult:
        """`run` for an async test, on the test's own event loop."""
        __tracebackhide__ = True
        return self._conclude(await self._driver.arun(self._steps(task, settings)))

    def _steps(self, task: Callable[..., Any], keywords: dict[str, Any]) -> Steps[GateResult]:
        item = self._item
        again, self._called = self._called, True
        if first := item.stash.get(RESULT, None):  # a second roll of the dice changes nothing
            return with_findings(first, [_RUN_TWICE]) if again else first
        name, place = gate_id(item, keywords), place_of(item)
        try:
            settings = merge_settings(setting_layers(item, keywords))
            self._claim(name, item)
        except InputError as error:
            return replace(
                refused_result(name, str(error)), place=place, recording=self._mode.recording
            )
        job = Job(
            id=name,
            task=task,
            settings=settings,
            root=root_of(item),
            place=place,
            mode=self._mode,
        )
        return (yield from evaluate(job))

    def _conclude(self, result: GateResult) -> GateResult:
        __tracebackhide__ = True
        self._item.stash[RESULT] = result
        if result.partial:  # the test's own assertions would be about a result that is not whole
            pytest.skip(failure_line(result))
        if result.verdict != "pass":
            pytest.fail(failure_line(result), pytrace=False)
        return result
