"""The object behind the `evalgate` fixture, and a gate's id, place and settings from its test."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import pytest

from pytest_evalgate.files.project import (
    in_repository,
    project_root,
    project_settings,
    root_mark,
    settings_above,
)
from pytest_evalgate.files.text import shown
from pytest_evalgate.gate.verdict import refused_result, with_findings
from pytest_evalgate.pipeline import Scope, guarded, run_gate
from pytest_evalgate.records.codec import digest, to_jsonable
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Finding, GateResult, Kind, Place
from pytest_evalgate.records.settings import merge_settings
from pytest_evalgate.report.wording import first_line
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.context import Flags, Job
from pytest_evalgate.runner.driver import Driver
from pytest_evalgate.text.sanitize import escape_ci_commands, one_line, redactor, safe_to_print
from pytest_evalgate.text.words import listing
from pytest_evalgate.watch.watcher import watching

# On the item, so that it outlives the fixture when a plugin runs the test again.
RESULT = pytest.StashKey[GateResult]()
_PARAMETERS = pytest.StashKey[Mapping[str, str]]()  # as in `Place`
# On an item that stands in for others: its classes and function, and its settings.
NAMES = pytest.StashKey[tuple[str, ...]]()
LAYERS = pytest.StashKey[Callable[[], Sequence[tuple[str, Mapping[str, Any]]]]]()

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
        return conclude(self._item, self._driver.run(self._steps(task, settings)))

    async def arun(self, task: Callable[..., Any], /, **settings: Any) -> GateResult:
        """`run` for an async test, on the test's own event loop."""
        __tracebackhide__ = True
        return conclude(self._item, await self._driver.arun(self._steps(task, settings)))

    def _steps(self, task: Callable[..., Any], keywords: dict[str, Any]) -> Steps[GateResult]:
        item = self._item
        again, self._called = self._called, True
        if first := item.stash.get(RESULT, None):  # a second roll of the dice changes nothing
            return with_findings(first, [_RUN_TWICE]) if again else first
        return (yield from gate_steps(item, task, keywords, self._flags, self._claim))


def gate_steps(
    item: pytest.Item,
    task: Callable[..., Any],
    keywords: Mapping[str, Any],
    flags: Flags,
    claim: Callable[[str, pytest.Item], None],
    *,
    of_tests: bool = False,
) -> Steps[GateResult]:
    name, place = gate_id(item, keywords), place_of(item)
    if name in (parameters := item.stash.get(_PARAMETERS, {})):  # not if `run` gave the name
        place = replace(place, parameters=parameters)
    try:
        settings = merge_settings(setting_layers(item, keywords))
        claim(name, item)
        proxied = "evalgate_proxy" in getattr(item, "fixturenames", ())
        settings, watcher = watching(settings, proxied)
    except InputError as error:
        return replace(refused_result(name, str(error)), place=place, recording=flags.recording)
    job = Job(
        id=name,
        task=task,
        settings=settings,
        root=root_of(item),
        place=place,
        flags=flags,
        watcher=watcher,
        of_tests=of_tests,
    )
    result = yield from guarded(_runner(job), job, _scope(flags))
    if not (unread := list(_settings_not_read(item, keywords))):
        return result
    shard = result.shard and replace(result.shard, findings=[*result.shard.findings, *unread])
    return with_findings(replace(result, shard=shard), unread)


def conclude(item: pytest.Item, result: GateResult) -> GateResult:
    __tracebackhide__ = True
    item.stash[RESULT] = result
    # The test's own assertions would be about a result that is not whole.
    if result.partial and not result.fails:
        pytest.skip(failure_line(result))
    if result.verdict != "pass":
        pytest.fail(failure_line(result), pytrace=False)
    return result


def redact_output(report: pytest.TestReport) -> None:
    report.sections = [(title, safe_to_print(text)) for title, text in report.sections]
    if report.failed and (safe := safe_to_print(report.longreprtext)) != report.longreprtext:
        report.longrepr = safe


def _settings_not_read(item: pytest.Item, keywords: Mapping[str, Any]) -> Iterator[Finding]:
    root = root_of(item)
    if (above := settings_above(root)) is None:
        return
    given = {name for _, layer in setting_layers(item, keywords) for name in layer}
    if dropped := [name for name in above[1] if name not in given]:
        mark, own = (
            in_repository(root_mark(root), root),
            in_repository(root / "pyproject.toml", root),
        )
        outer = in_repository(above[0], root)
        what = f"{outer} sets {listing(dropped)}, which this gate does not read"
        advice = (
            f"{mark} starts a project of its own. Delete it, or copy the settings to "
            f"[tool.evalgate] in {own}. An empty table there says that none apply."
        )
        yield Finding.of("warning", Kind.SETTINGS_NOT_READ, what, advice)


def note_parameters(gates: Sequence[pytest.Item]) -> None:
    """For the gates of one module or class, before any is deselected or can edit its parameters."""
    families: dict[tuple[str, str], dict[str, str]] = {}
    for item in gates:
        if (callspec := getattr(item, "callspec", None)) is None:
            continue
        # pytest's id for a value that it can't show: the argument's name and its position.
        parts, by_place = callspec.id.split("-"), {}
        for name, value in callspec.params.items():
            masked = [name if re.fullmatch(rf"{name}\d+", part) else part for part in parts]
            if masked != parts and not isinstance(value, str):
                parts, by_place[name] = masked, value
        if by_place:
            family = families.setdefault((item.name.partition("[")[0], "-".join(parts)), {})
            family[gate_id(item, {})] = _parameters_hash(by_place)
            item.stash[_PARAMETERS] = family


def _parameters_hash(values: Mapping[str, Any]) -> str:
    """Without keys, so that the hash says nothing of one and outlives its rotation."""
    try:
        data = to_jsonable(values)
    except Exception:  # an object of the user's may raise anything, or hold itself
        return digest(None)
    return digest(redactor(os.environ, data)(data))


def _runner(job: Job) -> Callable[[Job, Scope], Steps[GateResult]]:
    if job.flags.cases or job.flags.failed:
        from pytest_evalgate.chosen.running import run_chosen

        return run_chosen
    if job.flags.add:
        from pytest_evalgate.chosen.adding import run_added

        return run_added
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
    names = item.stash.get(NAMES, (*classes, item.name))
    return "::".join([Path(os.path.relpath(item.path, folder)).as_posix(), *names])


def address(item: pytest.Item) -> str:
    """Unique in a run. Node ids are not: tests outside the rootdir can share one."""
    return _path_within(item, item.config.invocation_params.dir)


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
        test=address(item),
        node=_path_within(item, root_of(item)),
        file=in_repository(Path(file), root_of(item)),
        line=None if line is None else line + 1,
    )


def setting_layers(
    item: pytest.Item, keywords: Mapping[str, Any]
) -> Iterator[tuple[str, Mapping[str, Any]]]:
    yield from item.stash[LAYERS]() if LAYERS in item.stash else project_settings(root_of(item))
    where = f"{shown(item.path)}:{place_of(item).line}"
    for marker in reversed(list(item.iter_markers("evalgate"))):
        if marker.args:
            raise InputError(f"{where}: the evalgate marker takes keywords, such as cases=...")
        if isinstance(cases := marker.kwargs.get("cases"), Iterator):
            # Parametrized gates share one marker, and a generator can be read only once.
            cast(dict[str, Any], marker.kwargs)["cases"] = list(cases)
        yield where, marker.kwargs
    yield where, keywords
