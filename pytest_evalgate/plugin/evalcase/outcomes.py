"""What one try of a test means: it passed, failed, was skipped, or says nothing of the system."""

import inspect
import os
import traceback
from collections.abc import Sequence
from pathlib import Path

import pytest

from pytest_evalgate.llm.retry import wait_asked_by
from pytest_evalgate.plugin.evalcase.settings import FAILED, PASSED, WHY
from pytest_evalgate.plugin.evalcase.tries import Phase
from pytest_evalgate.records.case import Output
from pytest_evalgate.records.errors import RunStopped
from pytest_evalgate.runner.batch import FATAL, FailedElsewhereError, Failure, describe
from pytest_evalgate.runner.task import LEFT_OUT
from pytest_evalgate.text.words import clip

LONGEST_REASON = 2000
# A wrong key or no credit. Waiting does not help, and the system is no worse for it.
_REFUSED_BY_SERVICE = (401, 402, 403, 429)


def output_of(test: pytest.Item, phases: Sequence[Phase]) -> Output | str:
    """Raises where the try gives no score."""
    for report, raised in phases:
        if raised and isinstance(error := _alone(raised.value), FATAL):
            raise error
        if report.when == "teardown" and (raised or report.failed):
            # What it left behind may spoil every later test.
            why = clip(_reason(Phase(report, raised)).partition("\n")[0], 300).rstrip(".")
            raise RunStopped(f"the teardown of {report.head_line} failed ({why}). Fix that.")
    if stopped := test.session.shouldfail or test.session.shouldstop:
        raise RunStopped(f"pytest stopped before the gate finished ({stopped}). Run it again.")
    failure = first_failure(phases)
    if failure and (failure.report.when == "setup" or _is_outage(failure)):
        raise FailedElsewhereError(_as_task_error(test, failure))
    if not failure and any(report.skipped for report in own_reports(phases)):
        return LEFT_OUT
    recorded = {str(name): value for name, value in phases[-1].report.user_properties}
    if failure:
        return Output(FAILED, meta=recorded | {WHY: clip(_reason(failure), LONGEST_REASON)})
    return Output(PASSED, meta=recorded) if recorded else PASSED


def own_reports(phases: Sequence[Phase]) -> list[pytest.TestReport]:
    """Without those of subtests, which come before the call's own."""
    return list({report.when: report for report, _ in phases}.values())


def first_failure(phases: Sequence[Phase]) -> Phase | None:
    """`xfail` changes no score: it would let a marker hide a test that broke."""
    for phase in phases:
        report, raised = phase
        if hasattr(report, "wasxfail") and report.skipped:
            not_run = report.when == "setup" and raised and raised.type is pytest.xfail.Exception
            if not not_run:
                return phase
        elif report.failed and (raised or not str(report.longrepr).startswith("[XPASS(strict)]")):
            return phase
    return None


def _alone(error: BaseException) -> BaseException:
    """A task group wraps even a single error."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


def _is_outage(phase: Phase) -> bool:
    if phase.raised is None or isinstance(error := _alone(phase.raised.value), AssertionError):
        return False
    status = getattr(error, "status_code", None)
    return wait_asked_by(error) is not None or status in _REFUSED_BY_SERVICE


def _reason(phase: Phase) -> str:
    if phase.raised is None:
        return phase.report.longreprtext
    if isinstance(error := _alone(phase.raised.value), pytest.FixtureLookupError):
        return f"fixture {error.argname!r} not found"
    said = describe(error)
    if not isinstance(error, AssertionError):
        return said
    # A report gives a reason one line.
    return " ".join(said.replace("AssertionError: assert ", "assert ", 1).split())


def _as_task_error(test: pytest.Item, phase: Phase) -> Failure:
    why, raised = _reason(phase), phase.raised
    if raised is None:
        return Failure(why, None, None, False, False)
    frames = traceback.extract_tb(raised.tb)
    plumbing = (f"{os.sep}_pytest{os.sep}", f"{os.sep}pluggy{os.sep}", str(Path(__file__).parent))
    theirs = [frame for frame in frames if not any(part in frame.filename for part in plumbing)]
    text = "".join([*traceback.format_list(theirs), why])
    text = text.replace(f'"{test.config.invocation_params.dir}{os.sep}', '"')
    return Failure(why, text, wait_asked_by(_alone(raised.value)), False, False)


def line_of(test: pytest.Item, phase: Phase) -> int | None:
    """Where the test itself failed, if that is in the file that it was collected from."""
    function = inspect.unwrap(test.function) if isinstance(test, pytest.Function) else None
    code = getattr(function, "__code__", None)
    frames = list(traceback.walk_tb(phase.raised.tb)) if phase.raised else []
    if code is None or Path(code.co_filename) != test.path:
        return None
    return next((line for frame, line in frames if frame.f_code is code), int(code.co_firstlineno))
