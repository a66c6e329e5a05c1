"""Notes every gate that pytest collects, and looks after the baselines that have none."""

import contextlib
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_evalgate.baseline.orphans import (
    Inventory,
    accept_removals,
    check_orphans,
    forget_removals,
    prune,
)
from pytest_evalgate.files.project import project_root, project_settings, root_around
from pytest_evalgate.plugin import EVALCASE, is_gate
from pytest_evalgate.plugin.fixture import address, gate_id, place_of, root_of, setting_layers
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.records.settings import merge_settings
from pytest_evalgate.runner.context import Flags
from pytest_evalgate.text.sanitize import escape_ci_commands, one_line

if TYPE_CHECKING:
    from pytest_evalgate.plugin.evalcase.suites import Suite


@dataclass(frozen=True, slots=True, kw_only=True)
class FoundGate:
    address: str
    root: str
    node: str
    id: str
    baseline_dir: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Census:
    """An xdist worker sends it to the controller, which collects nothing."""

    gates: Sequence[FoundGate] = ()
    whole_files: Sequence[str] = ()
    inner_tests: int = 0  # those that run inside a gate, and are reported after it


class CensusTaker:
    def __init__(self, config: pytest.Config) -> None:
        self.suites: Sequence[Suite] = ()
        self._items: list[pytest.Item] = []
        self._children: dict[pytest.Collector, Sequence[pytest.Item | pytest.Collector]] = {}
        self._files: set[Path] = set()
        self._config = config

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    @pytest.hookimpl(wrapper=True, trylast=True)  # inside --lf's, which drops tests
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Module) and report.passed:
            self._files.add(collector.path)
        if report.passed:
            self._children[collector] = list(report.result)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # around --lf's, and any hook that adds a marker
    def pytest_collection_modifyitems(
        self, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        yield
        if any(item.get_closest_marker(EVALCASE) for item in self._items):
            from pytest_evalgate.plugin.evalcase.suites import find_suites

            self.suites = find_suites(self._children, self._items, items)

    @property
    def census(self) -> Census:
        config = self._config
        picks_tests = any("::" in arg for arg in config.args) or config.getoption("lf", False)
        files = [] if picks_tests else list(map(str, self._files))
        return Census(
            gates=list(map(_found, [*filter(is_gate, self._items), *self.suites])),
            whole_files=files,
            inner_tests=sum(suite.lines_of_progress for suite in self.suites),
        )


def _found(item: pytest.Item) -> FoundGate:
    folder = "baselines"
    with contextlib.suppress(InputError):  # the gate itself reports it
        folder = str(merge_settings(setting_layers(item, {})).baseline_dir)
    return FoundGate(
        address=address(item),
        root=str(root_of(item)),
        node=place_of(item).node or "",
        id=gate_id(item, {}),
        baseline_dir=folder,
    )


def inventories(
    census: Census, finished: Mapping[str, GateResult], config: pytest.Config
) -> Iterator[Inventory]:
    started_in = config.invocation_params.dir
    if config.pluginmanager.has_plugin("dsession") and not census.gates:
        searched = list(map(Path, census.whole_files))  # workers that ran no test sent no census
    else:
        searched = [*map(Path, census.whole_files), *_whole_folders(config)]
    roots = {Path(gate.root) for gate in census.gates}
    if config.getoption("rootdir"):
        roots.add(config.rootpath)
    else:  # a project may have lost its last gate
        roots |= {project_root(Path(file), started_in) for file in census.whole_files}
    for root in sorted(roots or [root_around(started_in)]):
        own = [gate for gate in census.gates if Path(gate.root) == root]
        ran = {g.node: finished[g.address].id for g in own if g.address in finished}
        folders = {gate.baseline_dir for gate in own}
        with contextlib.suppress(InputError):
            folders.add(str(merge_settings(project_settings(root)).baseline_dir))
        yield Inventory(
            root=root,
            folders=sorted({Path(os.path.normpath(root / folder)) for folder in folders}),
            gates={gate.node: gate.id for gate in own} | ran,
            ran=list(ran),
            searched=[Path(os.path.relpath(path, root)).as_posix() for path in searched],
            paths_given=config.args if config.args_source == config.ArgsSource.ARGS else (),
        )


def _whole_folders(config: pytest.Config) -> list[Path]:
    if any(config.getoption(name, None) for name in ("ignore", "ignore_glob", "lf")):
        return []
    started_in = config.invocation_params.dir
    if config.args_source == config.ArgsSource.TESTPATHS:  # all the tests that the project has
        return [started_in]
    return list(filter(Path.is_dir, ((started_in / arg).resolve() for arg in config.args)))


def upkeep(
    projects: Iterable[Inventory], flags: Flags, pruning: bool
) -> tuple[list[str], list[str]]:
    """Why the run is invalid, and what else to say."""
    reasons: list[str] = []
    remarks: list[str] = []
    for project in projects:
        try:
            remarks += accept_removals(project, flags.base, flags.accept) if flags.accept else ()
            remarks += prune(project) if pruning else ()
            remarks += forget_removals(project) if pruning or flags.recording else ()
            checking = not (flags.recording or flags.smoke or pruning)
            invalid, warnings = check_orphans(project, flags.base if checking else None)
            reasons += invalid
            remarks += warnings
        except InputError as error:
            reasons.append(str(error))
    return reasons, remarks


class Pruner:
    """--evalgate-prune alone: collects the tests, and runs none."""

    def __init__(self, config: pytest.Config, flags: Flags, taker: CensusTaker) -> None:
        self._flags, self._taker = flags, taker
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
            reasons, remarks = upkeep(projects, Flags() if dry else self._flags, pruning=not dry)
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
            terminalreporter.write_line(escape_ci_commands(one_line(line)))
