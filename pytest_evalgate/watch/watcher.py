"""Watches one gate. Every gate comes here, so most is imported only at the first model call."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Generator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pytest_evalgate.baseline.file import replies_path
from pytest_evalgate.llm.running import RunningCall
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.control import WATCHED_HOOKS
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Finding, GateResult
from pytest_evalgate.records.runs import ArmRun, FollowUp, GateRuns
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.runner.arm import ArmSpec, Chat
from pytest_evalgate.runner.batch import FATAL, FailedElsewhereError, failure_of
from pytest_evalgate.runner.context import RunContext, Watcher
from pytest_evalgate.runner.task import Task, TaskCall
from pytest_evalgate.watch.hooks import CURRENT, attached
from pytest_evalgate.watch.tap import TAP, Script, Tape

if TYPE_CHECKING:
    from pytest_evalgate.watch.accounts import Accounts

# Is given each tape once it is closed, and what its call returned: None if it failed or is void.
Settle = Callable[[Tape, Any], Any]


def watching(settings: Settings, proxied: bool) -> tuple[Settings, Watcher]:
    if not settings.watch:
        if settings.replay:
            raise InputError("replay needs the model calls to be watched. Leave out watch=False.")
        return settings, Watcher()
    if proxied and settings.executor:
        raise InputError(
            "a call through evalgate_proxy belongs to the one running case, so the gate can't "
            "have an executor. Split it with --evalgate-shard instead."
        )
    return replace(settings, concurrency=1) if proxied else settings, GateWatcher(proxied)


class GateWatcher(Watcher):
    def __init__(self, proxied: bool) -> None:
        self._proxied = proxied
        self._exits = ExitStack()
        self._accounts: Accounts | None = None
        self._counts = True
        self._untied = Tape(Script())

    @property
    def accounts(self) -> "Accounts":
        from pytest_evalgate.watch.accounts import Accounts

        # `setdefault`, since several cases may make their first call at once.
        made: Accounts = self._accounts or vars(self).setdefault(
            "_made", Accounts(self._context, self._untied, self._counts)
        )
        self._accounts = made
        return made

    def attach(self, context: RunContext) -> RunContext:
        self._context, settings = context, context.settings
        self._exits.enter_context(attached(TAP))
        TAP.fronts_app = self._proxied
        self._exits.callback(setattr, TAP, "fronts_app", False)
        # A proxy that the test got in another way serves as well, if one case runs at a time.
        self._proxied |= (
            bool(TAP.proxy_ports) and settings.concurrency == 1 and not settings.executor
        )
        if self._proxied:
            context = replace(context, metrics=[replace(m, threads=1) for m in context.metrics])
        if TAP.untied and TAP.untied[-1].script.library:  # from its fixtures
            self._untied = TAP.untied[-1]
        else:
            TAP.untied.append(self._untied)
            self._exits.callback(TAP.untied.pop)
        hooks = {hook for control in settings.controls for hook in control.hooks}
        if settings.replay or hooks.intersection(WATCHED_HOOKS):
            context = self.accounts.prepared(context)
        return replace(context, task=_WatchedTask(context.task, self))

    def held_to(self, baseline: ArmRun | None) -> None:
        # So that an upgrade changes no verdict.
        self._counts = bool(baseline.prompts) if baseline else self._counts
        if self._accounts:
            self._accounts.counts = self._counts

    def script(self, spec: ArmSpec, case: Case, repeat: int) -> Script:
        if self._accounts is None:
            return Script(case.id)
        return self._accounts.script(spec, case, repeat)

    def run(self, spec: ArmSpec, case: Case, repeat: int, call: Callable[[], Any]) -> Any:
        def settle(tape: Tape, made: TaskCall | None) -> TaskCall | None:
            if not (tape.flights or (made and made.metered)):
                return made
            from pytest_evalgate.watch.seen import seen_on

            return self.accounts.settled(spec.name, case.id, seen_on(tape), made)

        return _taped(self.script(spec, case, repeat), call, settle, self._proxied)

    def measuring(self, call: Callable[[], Any], by: RunningCall, name: str) -> Callable[[], Any]:
        def settle(tape: Tape, value: Any) -> Any:
            if tape.flights:
                from pytest_evalgate.watch.seen import seen_on

                self.accounts.settled(by.arm, by.case or "", seen_on(tape), None)
            return value

        script = Script(by.case, f"metric {name}")
        if self._accounts and self._accounts.replaying:
            script = self._accounts.replaying.script(by.case or "", by.repeat, script.by)
        return partial(_taped, script, call, settle, self._proxied)

    def completed(self, spec: ArmSpec, calls: Sequence[TaskCall]) -> Sequence[TaskCall]:
        resumed = self._context.journal.recalled and any(c.output and c.output.calls for c in calls)
        if self._accounts or self._untied.flights or resumed:
            return self.accounts.completed(spec, calls)
        return calls

    def stored(self, output: Output) -> Output:
        return self.accounts.stored(output)

    def resumes(self, output: Output) -> bool:
        return self.accounts.resumes(output)

    def follow_up(self, runs: GateRuns, settings: Settings) -> FollowUp | None:
        replaying = self._accounts and self._accounts.replaying
        return replaying.recorded_rounds(runs, settings) if replaying else None

    def summed_up(self, runs: GateRuns) -> tuple[GateRuns, Sequence[Finding]]:
        if self._accounts or self._untied.flights or (runs.baseline and runs.baseline.prompts):
            return self.accounts.summed_up(runs)
        return runs, ()

    def wrapped_up(self, result: GateResult) -> GateResult:
        job = self._context.job
        if result.recorded and (job.settings.replay or replies_path(job.baseline_path).exists()):
            from pytest_evalgate.watch.replaying import with_replies_written

            return with_replies_written(result, job.baseline_path, job.root)
        if self._accounts is None:
            return result
        from pytest_evalgate.watch.reading import explained

        replaying = self._accounts.replaying
        return explained(result, replaying.unchanged() if replaying else set())

    def close(self) -> None:
        self._exits.close()
        if self._accounts and self._accounts.replaying:
            self._accounts.replaying.library.cache.close()


class _WatchedTask(Task):
    def __init__(self, task: Task, watcher: GateWatcher) -> None:
        super().__init__(task.function)
        self._task, self._watcher = task, watcher

    def __call__(self, spec: ArmSpec, case: Case, repeat: int, chat: Chat | None) -> Any:
        return self._watcher.run(spec, case, repeat, partial(self._task, spec, case, repeat, chat))

    async def remotely(
        self, executor: Executor, timeout: float | None, spec: ArmSpec, case: Case, repeat: int
    ) -> TaskCall:
        portable = _InWorker(self._task, self._watcher.script(spec, case, repeat))
        made = await portable.remotely(executor, timeout, spec, case, repeat)
        (tries, failure), made = made.carried, made._replace(carried=None)
        for seen in tries:
            final = None if failure or seen.spoilt else made
            made = self._watcher.accounts.settled(spec.name, case.id, seen, final) or made
        if failure:
            raise FailedElsewhereError(failure)
        return made


class _InWorker(Task):
    """What it saw comes back with its result, also where the task failed."""

    def __init__(self, task: Task, script: Script) -> None:
        super().__init__(task.function)
        self._task, self._script = task, script

    def __call__(self, spec: ArmSpec, case: Case, repeat: int, chat: Chat | None) -> TaskCall:
        tries = []

        def settle(tape: Tape, made: TaskCall | None) -> TaskCall | None:
            if tape.flights:
                from pytest_evalgate.watch.seen import seen_on

                tries.append(seen_on(tape))
            return made

        try:
            with attached(TAP):
                call = partial(self._task, spec, case, repeat, chat)
                made = _taped(self._script, call, settle, False)
                done: TaskCall = asyncio.run(made.result()) if type(made) is _Awaited else made
        except FATAL:
            raise
        except BaseException as error:
            return TaskCall(case, repeat, carried=(tries, failure_of(error)))
        return done._replace(carried=(tries, None))


def _taped(script: Script, call: Callable[[], Any], settle: Settle, proxied: bool) -> Any:
    """What `call` returns, or an awaitable of it."""
    tape, value = Tape(script), None
    again = partial(_again, tape, call, settle, proxied)
    if proxied:
        TAP.behind_proxy = tape
    token = CURRENT.set(tape)
    try:
        value = call()
    except BaseException as error:
        if not (tape.spoilt and isinstance(error, Exception)):
            _closed(tape, settle, None)
            raise
    finally:
        CURRENT.reset(token)
    if not isinstance(value, tuple | float | int) and inspect.isawaitable(value):  # a slow check
        return _Awaited(tape, value, settle, again)
    return again() if tape.spoilt else _closed(tape, settle, value)


def _closed(tape: Tape, settle: Settle, value: Any) -> Any:
    tape.open = False
    return settle(tape, value)


def _again(tape: Tape, call: Callable[[], Any], settle: Settle, proxied: bool) -> Any:
    """First on the cache alone, since an earlier run may have paid for this. Then live."""
    _closed(tape, settle, None)
    old = tape.script
    script = old._replace(recorded={}, of_branch={}, uses_cache=bool(old.recorded or old.of_branch))
    return _taped(script, call, settle, proxied)


@dataclass(frozen=True, slots=True)
class _Awaited:
    """Unlike a coroutine around it, it can be closed before it starts."""

    tape: Tape
    pending: Awaitable[Any]
    settle: Settle
    again: Callable[[], Any]

    def __await__(self) -> Generator[Any, Any, Any]:
        return self.result().__await__()

    async def result(self) -> Any:
        before, value = CURRENT.get(), None
        CURRENT.set(self.tape)  # and no reset: a call that hung is closed from another context
        try:
            value = await self.pending
        except BaseException as error:
            if not (self.tape.spoilt and isinstance(error, Exception)):
                _closed(self.tape, self.settle, None)
                raise
        finally:
            CURRENT.set(before)
        if not self.tape.spoilt:
            return _closed(self.tape, self.settle, value)
        value = self.again()
        return await value if inspect.isawaitable(value) else value

    def close(self) -> None:
        getattr(self.pending, "close", lambda: None)()
