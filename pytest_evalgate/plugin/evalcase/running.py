"""Runs the gate of a marked function, class or module."""

import gc
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import pytest
from _pytest.runner import call_and_report

from pytest_evalgate.gate.verdict import refused_result, with_findings
from pytest_evalgate.llm.running import LONGEST_LOG, running_call
from pytest_evalgate.plugin.evalcase.cases import cases_of, ids_with_addresses, unsteady_findings
from pytest_evalgate.plugin.evalcase.outcomes import output_of
from pytest_evalgate.plugin.evalcase.reports import Seen, final_reports, packed
from pytest_evalgate.plugin.evalcase.suites import Suite, with_suites
from pytest_evalgate.plugin.evalcase.tries import Tries
from pytest_evalgate.plugin.fixture import RESULT, address, gate_id, gate_steps, place_of
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.cost import CANDIDATE
from pytest_evalgate.records.result import CaseChange, GateResult
from pytest_evalgate.records.runs import CaseRun
from pytest_evalgate.runner.context import Flags
from pytest_evalgate.runner.driver import Driver
from pytest_evalgate.text.sanitize import redactor
from pytest_evalgate.text.words import count

MANY_TESTS = 1000
OBJECTS_BETWEEN_COLLECTIONS = 20_000  # among that many tests

Cases = Mapping[str, tuple[Case, pytest.Item]]
_Record = TypeVar("_Record", CaseRun, CaseChange)


class SuiteRunner:
    def __init__(
        self, flags: Flags, driver: Driver, claim: Callable[[str, pytest.Item], None]
    ) -> None:
        self._flags = flags
        self._driver = driver
        self._claim = claim
        self._cases: dict[Suite, Cases] = {}

    def stand_in(self, items: list[pytest.Item]) -> None:
        items[:] = with_suites(items)
        self._cases = {item: cases_of(item) for item in items if isinstance(item, Suite)}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        """The tests run between the gate's set-up and its call, where no capture is on."""
        if not isinstance(item, Suite):
            return None
        hooks, session, seen = item.ihook, item.session, dict[str, Seen]()
        hooks.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        reports = []
        if call_and_report(item, "setup").passed:
            item.stash[RESULT] = result = self._result(item, seen)
            reports = packed(item.config, final_reports(seen, result))
            call_and_report(item, "call")
        following = None if session.shouldfail or session.shouldstop else nextitem
        last = call_and_report(item, "teardown", log=False, nextitem=following)
        vars(last).update(evalgate_tests=reports, evalgate_planned=item.lines_of_progress)
        hooks.pytest_runtest_logreport(report=last)
        hooks.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _result(self, suite: Suite, seen: dict[str, Seen]) -> GateResult:
        listed, flags, tries = self._cases[suite], self._flags, Tries(suite)
        cases = {case: pair for case, pair in listed.items() if pair[1] in suite.selected}
        if refusal := _refusal(suite, cases, flags):
            return refusal

        def task(case: Case) -> Output | str:
            test = cases[case.id][1]
            phases = tries.run(test)
            if running_call().arm == CANDIDATE:
                seen.setdefault(case.id, Seen()).add(test, phases)
            return output_of(test, phases)

        if flags.cases or flags.failed or flags.smoke:  # these choose among the selected
            listed, flags = cases, replace(flags, cases=_by_any_name(flags.cases, cases))
        elif not suite.whole:
            flags = replace(flags, cases=list(cases))
        keywords = {"cases": [case for case, _ in listed.values()]}
        with tries.active(), _collecting_seldom(len(cases) >= MANY_TESTS):
            steps = gate_steps(suite, task, keywords, flags, self._claim, of_tests=True)
            result = self._driver.run(steps)
        if not result.partial:
            if seen.keys() == cases.keys() and all(map(_was_skipped, seen.values())):
                return _all_skipped(suite, result, next(iter(seen.values())))
            if unsteady := list(unsteady_findings(result)):
                result = with_findings(result, unsteady)
        return _with_what_was_seen(result, seen)


@contextmanager
def _collecting_seldom(wanted: bool) -> Iterator[None]:
    """Else the garbage collector's passes over all the tests and their reports take a tenth."""
    young, *older = gc.get_threshold()
    if wanted and young:
        gc.set_threshold(max(young, OBJECTS_BETWEEN_COLLECTIONS), *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


def _refusal(suite: Suite, cases: Cases, flags: Flags) -> GateResult | None:
    why = ids_with_addresses(cases)
    if some := not suite.whole and bool(flags.recording or flags.shard):
        done = "a shard takes" if flags.shard else "nothing was recorded: a baseline takes"
        why = (
            f"{done} all the gate's tests, and only {len(cases):,} of them "
            f"{'was' if len(cases) == 1 else 'were'} selected. Select {address(suite)} whole, "
            "with no -k, -m, --lf or --deselect that splits it."
        )
    if why is None:
        return None
    refused = refused_result(gate_id(suite, {}), why)
    return replace(
        refused, place=place_of(suite), recording=flags.recording, partial="cases" if some else None
    )


def _by_any_name(patterns: Sequence[str], cases: Cases) -> list[str]:
    """A test may also be chosen by its node id, or by the id of its parameters."""
    named: dict[str, list[str]] = {}
    for case, (_, test) in cases.items():
        for name in (test.nodeid, getattr(getattr(test, "callspec", None), "id", case)):
            named.setdefault(name, []).append(case)
    return [case for pattern in patterns for case in named.get(pattern, [pattern])]


def _was_skipped(one: Seen) -> bool:
    return not one.failure and any(report.skipped for report in one.reports)


def _all_skipped(suite: Suite, result: GateResult, first: Seen) -> GateResult:
    said = next(report.longrepr for report in first.reports if report.skipped)
    reason = said[2].removeprefix("Skipped: ").rstrip(".") if isinstance(said, tuple) else "xfail"
    why = (
        f"the gate's {count(len(suite.selected), 'test')} did not run ({reason}). To leave it out "
        "on purpose, deselect it with -k, -m or --deselect."
    )
    return replace(refused_result(result.id, why), place=result.place, recording=result.recording)


def _with_what_was_seen(result: GateResult, seen: Mapping[str, Seen]) -> GateResult:
    """The test file is the gate's case file. Prints went to pytest's capture, past the runner."""
    shown = {change.id for change in result.worst}
    known = {case: one for case, one in seen.items() if one.failure or case in shown}
    if not (known and (runs := result.runs)):
        return result
    redact = redactor(os.environ)

    def told(record: _Record, with_log: bool) -> _Record:
        if (one := known.get(record.id)) is None:
            return record
        log = redact(one.captured)[-LONGEST_LOG:] if with_log else None
        return replace(record, line=one.line, log=log or record.log)

    cases = [told(case, case.id in shown) for case in runs.candidate.cases]
    return replace(
        result,
        place=replace(result.place, cases_file=result.place.file),
        # A whole run leaves it to pytest to print them, under the test that failed.
        worst=[told(change, bool(result.partial)) for change in result.worst],
        runs=replace(runs, candidate=replace(runs.candidate, cases=cases)),
    )
