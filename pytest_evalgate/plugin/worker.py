"""The side that runs tests: hands out the fixture, and puts each gate's result on its report."""

import json
import os
import sys
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import pytest

from pytest_evalgate.files.results import split_off_records
from pytest_evalgate.gate.verdict import refused_result
from pytest_evalgate.plugin import is_gate
from pytest_evalgate.plugin.fixture import (
    RESULT,
    EvalGate,
    address,
    failure_line,
    gate_id,
    note_parameters,
    place_of,
    redact_output,
    root_of,
    setting_layers,
)
from pytest_evalgate.plugin.orphans import CensusTaker
from pytest_evalgate.records.codec import encode
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.records.settings import merge_settings
from pytest_evalgate.runner.context import Flags
from pytest_evalgate.runner.driver import Driver

_FIXTURE_USED = pytest.StashKey[bool]()
_RUNS_NO_TEST = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")


class Worker:
    """Under xdist there is one in each worker. It sends JSON strings, which any channel carries."""

    def __init__(self, config: pytest.Config, flags: Flags, taker: CensusTaker) -> None:
        self._config = config
        self._flags = flags
        self._taker = taker
        self._terminal = _terminal(config)
        self._driver = Driver(self._terminal, fatal=(pytest.exit.Exception,))
        self._owners: dict[tuple[Path, str], pytest.Item] = {}
        self._pending: dict[str, GateResult] | None = None
        self._in_test_body = False

    def pytest_unconfigure(self) -> None:
        self._driver.close()
        if self._terminal:
            self._terminal.close()

    @pytest.hookimpl(wrapper=True, trylast=True)  # inside --lf's, which drops tests
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        # The session's own report lists only the tests that were asked for.
        own = (node for node in report.result if node.parent is collector)
        note_parameters([node for node in own if isinstance(node, pytest.Item) and is_gate(node)])
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # around --lf's, and the census taker's
    def pytest_collection_modifyitems(
        self, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        yield
        if self._taker.suites and runs_tests(self._config):
            from pytest_evalgate.plugin.evalcase.running import SuiteRunner

            # A progress bar would draw over the debugger's prompt.
            debugs = self._flags.pdb or self._config.getoption("trace", False)
            driver = Driver(fatal=(pytest.exit.Exception,)) if debugs else self._driver
            runner = SuiteRunner(self._flags, driver, self._claim)
            runner.stand_in(items)
            self._config.pluginmanager.register(runner, "evalgate-evalcase")

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        gates = list(filter(is_gate, session.items))
        for item in gates:  # now, so that every worker sees the same clash
            self._owners.setdefault((root_of(item), gate_id(item, {})), item)
        unfinished = (
            "the gate never finished: the run was stopped first, or its worker crashed. "
            "--evalgate-resume goes on from there."
        )
        self._pending = {address(item): self._not_run(item, unfinished) for item in gates}

    def fixture_for(self, item: pytest.Item) -> EvalGate:
        item.stash[_FIXTURE_USED] = True
        return EvalGate(item, self._flags, self._driver, self._claim)

    def _claim(self, name: str, item: pytest.Item) -> None:
        owner = self._owners.setdefault((root_of(item), name), item)
        if owner is not item:
            raise InputError(shared_name(name, place_of(owner).test))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        reporter = self._config.pluginmanager.get_plugin("terminalreporter")
        if self._terminal and reporter and any(i.nodeid == nodeid for i in self._owners.values()):
            reporter.ensure_newline()  # the progress bar wipes the line that it is drawn on

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """A gate that replays is watched from its fixtures on, where an index is usually built."""
        if not (is_gate(item) and _replays(item)):
            return (yield)
        from pytest_evalgate.watch.replaying import pooling_embeddings

        with pooling_embeddings(root_of(item), self._flags):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        self._in_test_body = True  # where subtests make reports of their own
        try:
            return (yield)
        finally:
            self._in_test_body = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._pending is not None:  # the controller collects nothing, so it is told once
            vars(report)["evalgate_pending"], self._pending = (
                json.dumps(encode(self._pending)),
                None,
            )
            vars(report)["evalgate_census"] = json.dumps(encode(self._taker.census))
        if self._in_test_body or not (is_gate(item) or _FIXTURE_USED in item.stash):
            return report
        redact_output(report)
        if report.when == "call" or (report.when == "setup" and not report.passed):
            self._attach(item, report)
        return report

    def _attach(self, item: pytest.Item, report: pytest.TestReport) -> None:
        ran = item.stash.get(RESULT, None)
        result = ran or self._not_run(item, _why_not_run(report))
        expected = hasattr(report, "wasxfail")
        if result.fails and not expected and not report.failed:
            report.outcome, report.longrepr = "failed", failure_line(result)
        sent = replace(result, expected_failure=expected)
        if sent.runs:
            sent, vars(report)["evalgate_records"] = split_off_records(sent)
        vars(report)["evalgate_test"] = address(item)
        vars(report)["evalgate_result" if ran else "evalgate_excuse"] = json.dumps(encode(sent))
        if ran:  # a long session need not hold every gate's outputs
            item.stash[RESULT] = replace(ran, runs=None)
        if self._config.getoption("xmlpath", None):
            from pytest_evalgate.report.junit import junit_properties

            item.user_properties += junit_properties(sent)
            report.user_properties = list(item.user_properties)

    def _not_run(self, item: pytest.Item, why: str) -> GateResult:
        refused = refused_result(gate_id(item, {}), why)
        return replace(refused, place=place_of(item), recording=self._flags.recording)


def runs_tests(config: pytest.Config) -> bool:
    return not any(vars(config.option).get(name) for name in _RUNS_NO_TEST)


def _replays(item: pytest.Item) -> bool:
    try:
        return bool(merge_settings(setting_layers(item, {})).replay)
    except InputError:  # the gate itself says so
        return False


def shared_name(name: str, other: str | None) -> str:
    return f"the name {name!r} is also used by {other}. Give each gate a name of its own."


def _why_not_run(report: pytest.TestReport) -> str:
    if report.skipped and isinstance(report.longrepr, tuple):
        reason = report.longrepr[2].removeprefix("Skipped: ").rstrip(".")
        return (
            f"the gate was skipped ({reason}). To leave it out on purpose, deselect it "
            "with -k, -m or --deselect."
        )
    if report.passed:
        return (
            "the test never ran its gate. Take the `evalgate` fixture, and call "
            "evalgate.run(task), or await evalgate.arun(task)."
        )
    if hasattr(report, "wasxfail"):
        return "the test ended before its gate finished."
    return "the test failed before its gate finished. Fix the error that pytest shows above."


def _terminal(config: pytest.Config) -> TextIO | None:
    """A copy of the terminal's descriptor, taken while pytest is not capturing it."""
    if hasattr(config, "workerinput") or not sys.stdout.isatty():
        return None
    return os.fdopen(
        os.dup(sys.stdout.fileno()), "w", encoding=sys.stdout.encoding, errors="replace"
    )
