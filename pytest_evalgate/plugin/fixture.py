"""The object behind the `evalgate` fixture, and a gate's id, place and settings from its test."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import pytest

from pytest_evalgate.files.project import in_repository, project_root, project_settings
from pytest_evalgate.files.text import shown
from pytest_evalgate.gate.verdict import refused_result, with_findings
from pytest_evalgate.pipeline import Scope, guarded, run_gate
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Finding, GateResult, Kind, Place
from pytest_evalgate.records.settings import merge_settings
from pytest_evalgate.report.wording import first_line
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.context import Flags, Job
from pytest_evalgate.runner.driver import Driver
from pytest_evalgate.text.sanitize import escape_ci_commands, one_line

# On the item, so that it outlives the fixture when a plugin runs the test again.
RESULT = pytest.StashKey[GateResult]()

_RUN_TWICE = Finding.of(
    "invalid",
    Kind.SET_UP,
    "run() was called twice in one test",
    "Only the first call counts. Give each gate its own test, or parametrize this one.",
)


def failure_line(result: GateResult) -> str:
    return escape_ci_commands(one_line(first_line(result)))


class EvalGate:
    """Runs one task as a gate. Keywords of `run` override the marker's settings."""

    def __init__(
        self,
        item: pytest.Item,
        flags: Flags,
        driver: Driver,
        claim: Callable[[str, pytest.Item], None],
    ) -> None:
        self._item = item
        self._flags = flags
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
                refused_result(name, str(error)), place=place, recording=self._flags.recording
            )
        job = Job(
            id=name,
            task=task,
            settings=settings,
            root=root_of(item),
            place=place,
            flags=self._flags,
        )
        return (yield from guarded(_runner(job), job, _scope(self._flags)))

    def _conclude(self, result: GateResult) -> GateResult:
        __tracebackhide__ = True
        self._item.stash[RESULT] = result
        if result.partial:  # the test's own assertions would be about a result that is not whole
            pytest.skip(failure_line(result))
        if result.verdict != "pass":
            pytest.fail(failure_line(result), pytrace=False)
        return result


def _runner(job: Job) -> Callable[[Job, Scope], Steps[GateResult]]:
    if job.settings.protocol is None and not job.flags.confirm:
        return run_gate
    from pytest_evalgate.protocol.study import run_study

    return run_study


def _scope(flags: Flags) -> Scope:
    if flags.shard:
        from pytest_evalgate.shards import OneShard

        return OneShard(*flags.shard)
    if flags.smoke:
        from pytest_evalgate.smoke import Smoke

        return Smoke(flags.smoke)
    return Scope()


def root_of(item: pytest.Item) -> Path:
    if item.config.getoption("rootdir"):
        return item.config.rootpath
    return project_root(item.path, item.config.invocation_params.dir)


def _path_within(item: pytest.Item, folder: Path) -> str:
    """Not the node id, which moves with the rootdir and gains a suffix under xdist's loadgroup."""
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    return "::".join([Path(os.path.relpath(item.path, folder)).as_posix(), *classes, item.name])


def gate_id(item: pytest.Item, keywords: Mapping[str, Any]) -> str:
    """A marker's name gains the test's parameters; one given to `run` is taken as it is."""
    if isinstance(keywords.get("name"), str):
        return str(keywords["name"])
    for marker in item.iter_markers("evalgate"):
        if isinstance(name := marker.kwargs.get("name"), str):
            callspec = getattr(item, "callspec", None)
            return f"{name}[{callspec.id}]" if callspec else name
    return _path_within(item, root_of(item))


def place_of(item: pytest.Item) -> Place:
    file, line, _ = item.reportinfo()
    return Place(
        test=_path_within(item, item.config.invocation_params.dir),
        node=_path_within(item, root_of(item)),
        file=in_repository(Path(file), root_of(item)),
        line=None if line is None else line + 1,
    )


def setting_layers(
    item: pytest.Item, keywords: Mapping[str, Any]
) -> Iterator[tuple[str, Mapping[str, Any]]]:
    yield from project_settings(root_of(item))
    where = f"{shown(item.path)}:{place_of(item).line}"
    for marker in reversed(list(item.iter_markers("evalgate"))):
        if marker.args:
            raise InputError(f"{where}: the evalgate marker takes keywords, such as cases=...")
        if isinstance(cases := marker.kwargs.get("cases"), Iterator):
            # Parametrized gates share one marker, and a generator can be read only once.
            cast(dict[str, Any], marker.kwargs)["cases"] = list(cases)
        yield where, marker.kwargs
    yield where, keywords
