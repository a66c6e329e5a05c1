"""Runs one test once, through pytest's own hooks, with nothing reported and nothing left over."""

import inspect
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, NamedTuple, cast

import pytest
from _pytest.runner import runtestprotocol

from pytest_evalgate.llm.running import await_as_part_of, running_call
from pytest_evalgate.runner.arm import copied
from pytest_evalgate.watch.hooks import CURRENT


class Phase(NamedTuple):
    """A set-up, a subtest, a call or a teardown."""

    report: pytest.TestReport
    raised: pytest.ExceptionInfo[BaseException] | None


class _Unlogged:
    """A node's hooks, with none that reports. A subtest would report itself at once."""

    def __init__(self, hooks: Any) -> None:
        self._hooks = hooks

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(self._hooks, name))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None: ...


class Tries:
    """A plugin, while one gate runs."""

    def __init__(self, suite: pytest.Item) -> None:
        self._suite = suite
        self._last = suite  # the item whose class and module are set up
        self._phases: list[Phase] = []
        self._before: dict[pytest.Item, tuple[list[Any], list[Any], dict[str, Any]]] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        session, plugins = self._suite.session, self._suite.config.pluginmanager
        hooks_at = session.gethookproxy
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(vars(session), "gethookproxy", cache(lambda at: _Unlogged(hooks_at(at))))
            plugins.register(self)
            try:
                yield
            finally:
                plugins.unregister(self)

    def run(self, test: pytest.Item) -> list[Phase]:
        self._freshen(test)
        _lend_location(self._last, test)
        if self._last is self._suite or test.parent is not self._last.parent:
            # Which test comes next is not known at a teardown, so a class is left only now.
            leaving = pytest.CallInfo.from_call(
                lambda: test.session._setupstate.teardown_exact(test), "teardown"
            )
            if leaving.excinfo:
                report = pytest.TestReport.from_item_and_call(self._last, leaving)
                return [Phase(report, leaving.excinfo)]
        self._last, self._phases = test, []
        # A teardown keeps up whatever the next item descends from.
        beside = self._suite if test.parent is self._suite.parent else test.parent
        test.ihook.pytest_runtest_protocol(item=test, nextitem=beside)
        phases, self._phases = self._phases, []
        return phases

    def _freshen(self, test: pytest.Item) -> None:
        """Takes back what an earlier try left on the item, in its parameters or on `self`."""
        parameters = getattr(getattr(test, "callspec", None), "params", {})
        if (before := self._before.get(test)) is None:
            self._before[test] = [*test.own_markers], [*test.user_properties], copied(parameters)
        else:
            test.own_markers[:], test.user_properties[:], given = before
            test._report_sections.clear()
            vars(test).pop("_excinfo", None)
            parameters.update({k: copied(v) for k, v in given.items() if _edited(v, parameters[k])})
        if isinstance(test, pytest.Function) and test.cls and inspect.ismethod(test.obj):
            vars(test).pop("_instance", None)
            cast(Any, test)._obj = None
            test.obj  # noqa: B018 (makes the instance, which a teardown expects)

    @pytest.hookimpl(tryfirst=True)  # and so in place of a plugin that reruns a failure
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        runtestprotocol(item, log=False, nextitem=nextitem)
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._phases.append(Phase(report, call.excinfo))
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        function = pyfuncitem.obj
        if "anyio_backend" in pyfuncitem.funcargs and inspect.iscoroutinefunction(function):
            pyfuncitem.obj = _in_this_case(function)
        try:
            return (yield)
        finally:
            pyfuncitem.obj = function


def _lend_location(last: pytest.Item, test: pytest.Item) -> None:
    """pytest finds a function's source anew for each parameter set: a tenth of a quick test."""
    if type(last) is type(test) is pytest.Function and last.parent is test.parent:
        file, line, title = last.location
        if last.function is test.function and title.endswith(last.name):
            location = file, line, title.removesuffix(last.name) + test.name
            vars(test).setdefault("location", location)


def _edited(before: Any, now: Any) -> bool:
    return type(before) in (list, dict) and before != now


def _in_this_case(function: Callable[..., Any]) -> Callable[..., Any]:
    """anyio keeps one task for all tests that share a fixture, with the first one's context."""
    call, tape = running_call(), CURRENT.get()

    @wraps(function)
    async def test(**arguments: Any) -> Any:
        token = CURRENT.set(tape)
        try:
            return await await_as_part_of(call, function(**arguments))
        finally:
            CURRENT.reset(token)

    return test
