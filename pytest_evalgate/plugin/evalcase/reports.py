"""One report for each test, once the gate has said which failures count."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pytest

from pytest_evalgate.plugin.evalcase.outcomes import first_failure, line_of, own_reports
from pytest_evalgate.plugin.evalcase.tries import Phase
from pytest_evalgate.plugin.fixture import redact_output
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.report.wording import cases_to_show


@dataclass(slots=True)
class Seen:
    """The tries of one test. Only the first that failed is kept, or else the first."""

    reports: Sequence[pytest.TestReport] = ()
    failure: pytest.TestReport | None = None
    line: int | None = None
    tries: int = 0
    failures: int = 0

    def add(self, test: pytest.Item, phases: Sequence[Phase]) -> None:
        failure = first_failure(phases)
        self.tries += 1
        self.failures += failure is not None
        if failure and not self.failure:
            self.failure, self.line = failure.report, line_of(test, failure)
        elif self.reports and not phases[-1].report.failed:
            return
        self.reports = own_reports(phases)

    @property
    def captured(self) -> str:
        """What that try printed and logged."""
        return "".join(text.rstrip("\n") + "\n" for _, text in self.reports[-1].sections)


def final_reports(seen: Mapping[str, Seen], result: GateResult) -> Iterator[pytest.TestReport]:
    """A test is red only in a red gate. Other failures show as expected ones."""
    blamed = _blamed(seen, result) if result.fails else set()
    for case, one in seen.items():
        for report in one.reports:
            if one.failure and report.when == one.failure.when:  # it may be a subtest's
                report.outcome, report.longrepr = "failed", one.failure.longrepr
                vars(report).pop("wasxfail", None)
            elif report.failed and report.when == "call":  # a strict xfail that passed
                report.outcome, report.longrepr, report.wasxfail = "passed", None, "now passes"
            if report.sections or report.failed:
                redact_output(report)
            if report.failed and report.when != "teardown" and case not in blamed:
                report.outcome = "skipped"
                report.wasxfail = f"failed {one.failures} of {one.tries}; the gate decides"
            yield report


def _blamed(seen: Mapping[str, Seen], result: GateResult) -> set[str]:
    always = {case for case, one in seen.items() if one.failures == one.tries}
    recorded = result.runs and result.runs.baseline
    known = {
        case.id
        for case in (recorded.cases if recorded else ())
        if not all(trial.scores.get("passed") for trial in case.trials)
    }
    worse = {case.id for case in cases_to_show(result)} - set(result.flaky)
    return (always - known) | worse | set(result.broken)


def packed(config: pytest.Config, reports: Iterator[pytest.TestReport]) -> list[Any]:
    """A worker may report only on the item that it was given, so these ride on the gate's."""
    if not hasattr(config, "workerinput"):
        return list(reports)
    return [config.hook.pytest_report_to_serializable(config=config, report=r) for r in reports]


def log_reports(session: pytest.Session, gate: pytest.TestReport, sent: Sequence[Any]) -> None:
    """On the controller, as if each test had just run."""
    config, reports = session.config, sent
    hook = config.hook
    if "node" in vars(gate):
        reports = [hook.pytest_report_from_serializable(config=config, data=data) for data in sent]
    ran = {report.nodeid for report in reports} - {gate.nodeid}
    session.testscollected -= vars(gate).pop("evalgate_planned") - len(ran)
    origin = {name: value for name, value in vars(gate).items() if name in ("node", "worker_id")}
    for report in reports:
        vars(report).update(origin)
        if report.when == "setup":
            hook.pytest_runtest_logstart(nodeid=report.nodeid, location=report.location)
        hook.pytest_runtest_logreport(report=report)
        if report.when == "teardown":
            hook.pytest_runtest_logfinish(nodeid=report.nodeid, location=report.location)
