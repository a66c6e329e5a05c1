"""Notes every gate that pytest collects, so that a baseline with none can be told apart."""

import contextlib
import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_evalgate.evaluate.baselines.orphans import Inventory
from pytest_evalgate.files.project import project_root, project_settings, root_around
from pytest_evalgate.plugin import is_gate
from pytest_evalgate.plugin.identity import gate_id, place_of, root_of, setting_layers
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.records.settings import merge_settings


@dataclass(frozen=True, slots=True, kw_only=True)
class Collected:
    nodeid: str
    root: str
    node: str
    id: str
    baseline_dir: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Census:
    """An xdist worker sends it to the controller, which collects nothing."""

    gates: Sequence[Collected] = ()
    whole_files: Sequence[str] = ()


class CensusTaker:
    def __init__(self, config: pytest.Config) -> None:
        self._gates: list[pytest.Item] = []
        self._files: set[Path] = set()
        self._config = config

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if is_gate(item):
            self._gates.append(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Module) and report.passed:
            self._files.add(collector.path)
        return report

    @property
    def census(self) -> Census:
        config = self._config
        picks_tests = any("::" in arg for arg in config.args) or config.getoption("lf", False)
        files = [] if picks_tests else list(map(str, self._files))
        return Census(gates=list(map(_collected, self._gates)), whole_files=files)


def _collected(item: pytest.Item) -> Collected:
    folder = "baselines"
    with contextlib.suppress(InputError):  # the gate itself reports it
        folder = str(merge_settings(setting_layers(item, {})).baseline_dir)
    return Collected(
        nodeid=item.nodeid,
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
        ran = {g.node: finished[g.nodeid].id for g in own if g.nodeid in finished}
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
