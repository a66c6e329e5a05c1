"""Looks after the baselines as a whole, once every gate is known."""

from collections.abc import Iterable

import pytest

from pytest_evalgate.evaluate.baselines.orphans import (
    Inventory,
    accept_removals,
    check_orphans,
    forget_removals,
    prune,
)
from pytest_evalgate.evaluate.setup import Mode
from pytest_evalgate.plugin.census import CensusTaker, inventories
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.report.inert import defused, one_line


def upkeep(projects: Iterable[Inventory], mode: Mode, pruning: bool) -> tuple[list[str], list[str]]:
    """Why the run is invalid, and what else to say."""
    reasons: list[str] = []
    remarks: list[str] = []
    for project in projects:
        try:
            remarks += accept_removals(project, mode.base, mode.accept) if mode.accept else ()
            remarks += prune(project) if pruning else ()
            remarks += forget_removals(project) if pruning or mode.recording else ()
            checking = not (mode.recording or mode.smoke or pruning)
            invalid, warnings = check_orphans(project, mode.base if checking else None)
            reasons += invalid
            remarks += warnings
        except InputError as error:
            reasons.append(str(error))
    return reasons, remarks


class Pruner:
    """--evalgate-prune alone: collects the tests, and runs none."""

    def __init__(self, config: pytest.Config, mode: Mode, taker: CensusTaker) -> None:
        self._mode, self._taker = mode, taker
        self._said: list[str] = []
        self._failed = False
        config.option.dist = "no"  # an xdist controller would collect nothing

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        projects = inventories(self._taker.census, {}, session.config)
        if session.testsfailed:
            reasons = ["Nothing was pruned, since a test file can't be collected."]
            remarks: list[str] = []
        else:
            dry = session.config.option.collectonly
            reasons, remarks = upkeep(projects, Mode() if dry else self._mode, pruning=not dry)
        self._said = [*reasons, *remarks] or ["Every baseline has its test."]
        self._failed = bool(reasons)
        return True

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._said:
            codes = pytest.ExitCode
            session.exitstatus = codes.TESTS_FAILED if self._failed else codes.OK

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        terminalreporter.write_sep("=", "evalgate")
        for line in self._said:
            terminalreporter.write_line(defused(one_line(line)))
