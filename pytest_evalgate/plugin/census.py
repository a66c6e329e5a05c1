"""Notes every gate that pytest collects, so that a baseline with none can be told apart."""

import contextlib
import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_evalgate.evaluate.orphans import Inventory
from pytest_evalgate.files.project import project_settings, root_around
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
    given = [(started_in / arg).resolve() for arg in config.args]
    searched = [*map(Path, census.whole_files), *filter(Path.is_dir, given)]
    for root in {Path(gate.root) for gate in census.gates} or {root_around(started_in)}:
        own = [gate for gate in census.gates if Path(gate.root) == root]
        ran = {g.node: finished[g.nodeid].id for g in own if g.nodeid in finished}
        folders = {gate.baseline_dir for gate in own}
        with contextlib.suppress(InputError):
            folders.add(str(merge_settings(project_settings(root)).baseline_dir))
        yield Inventory(
            root=root,
            folders=[root / folder for folder in folders],
            gates={gate.node: gate.id for gate in own} | ran,
            ran=list(ran),
            searched=[Path(os.path.relpath(path, root)).as_posix() for path in searched],
        )
