"""The user's task, and how it is called: here, or by an executor's worker."""

import asyncio
import inspect
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Executor, wait
from dataclasses import dataclass, replace
from typing import Any

from pytest_evalgate.llm.retry import is_transport_error, wait_before_retry
from pytest_evalgate.records.case import Case
from pytest_evalgate.records.errors import InputError, RunStopped
from pytest_evalgate.runner.arm import Arm, ArmSpec, Trace, copied
from pytest_evalgate.runner.batch import Batch, BatchResult, CallTimeoutError, describe, is_async
from pytest_evalgate.threads import DaemonThread, result_of


class Task:
    """A function that takes `case` or `case, arm`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            kind = type(function).__name__
            raise InputError(
                f"run() takes the task itself, as in evalgate.run(answer), not a {kind}."
            )
        self.function = function
        self.is_async = is_async(function)
        signature = inspect.signature(function)
        named = signature.parameters.get("arm")
        self._arm_by_name = named is not None and named.kind is not named.POSITIONAL_ONLY
        self.takes_arm = named is not None or not _binds(signature, 1) or _is_open(signature)
        if not _binds(signature, 1 + self.takes_arm) and not self._arm_by_name:
            raise InputError(f"The task must take (case) or (case, arm), not {signature}.")

    def __call__(self, plan: ArmSpec, case: Case, repeat: int, trace: Trace) -> Any:
        if trace.passed or trace.usage:  # left by a try that failed
            trace.take(Trace())
        if isinstance(case.input, list | dict):  # a chat loop appends to its messages
            case = replace(case, input=copied(case.input))
        if not self.takes_arm:
            return self.function(case)
        arm = Arm(plan, case, repeat, trace)
        return self.function(case, arm=arm) if self._arm_by_name else self.function(case, arm)

    async def remotely(
        self,
        executor: Executor,
        timeout: float | None,
        plan: ArmSpec,
        case: Case,
        repeat: int,
        trace: Trace,
    ) -> Any:
        lender = {case.id: plan.partner_traces[case.id]} if case.id in plan.partner_traces else {}
        portable = replace(plan, partner_traces=lender, chat=None)
        # Dask reuses the result of a call whose arguments it has seen.
        unique = uuid.uuid4().hex
        try:
            future = executor.submit(_in_worker, self, timeout, portable, case, repeat, unique)
            try:
                value, theirs = await result_of(future)
            finally:
                future.cancel()
        except Exception as error:  # the task's own come back as values
            raise RunStopped(
                f"the executor could not run {case.id} ({describe(error)}). It must stay open "
                "while the gate runs. Other processes need the task, the config and the output "
                "pickled: define functions at the top of a module."
            ) from error
        trace.take(theirs)
        if isinstance(value, _Failure):
            raise value.stand_in()
        return value


@dataclass(frozen=True, slots=True)
class _Failure:
    """In place of an exception: many can't be unpickled, and that breaks a whole process pool."""

    timed_out: bool = False
    retry_after: float | None = None  # None unless the network or a service failed
    fatal: BaseException | None = None

    def stand_in(self) -> BaseException:
        """What the runner treats as it would the real one. The words are in the trace."""
        if self.retry_after is None:
            return self.fatal or (CallTimeoutError() if self.timed_out else RuntimeError())
        error = ConnectionError()
        vars(error)["headers"] = {"retry-after": f"{self.retry_after:g}"}
        return error


def _failure(error: BaseException) -> tuple[_Failure, Trace]:
    tally = BatchResult(Batch(label="", calls=[lambda: None]))
    tally.failed(0, error, 0)
    failure = _Failure(
        retry_after=wait_before_retry(error, 0) if is_transport_error(error) else None,
        fatal=tally.stopped_by,
    )
    return failure, Trace(error=tally.attempts[0].error, traceback=tally.traceback)


def _in_worker(
    task: Task, timeout: float | None, plan: ArmSpec, case: Case, repeat: int, unique: str
) -> tuple[Any, Trace]:
    """The clock starts here, so that time in the executor's queue does not count."""

    def call() -> tuple[Any, Trace]:
        trace, started = Trace(), time.perf_counter()
        try:
            value = task(plan, case, repeat, trace)
            value = asyncio.run(value) if inspect.iscoroutine(value) else value
        except BaseException as error:
            return _failure(trace.stopped or error)
        trace.seconds = time.perf_counter() - started
        return value, trace

    if timeout is None:
        return call()
    thread = DaemonThread()
    future = thread.submit(call)
    thread.retire()
    if not wait([future], timeout).done:
        late = CallTimeoutError(f"no result after {timeout:g} s")
        return _Failure(timed_out=True), Trace(error=describe(late))
    finished: tuple[Any, Trace] = future.result()
    return finished


def _binds(signature: inspect.Signature, arguments: int) -> bool:
    try:
        signature.bind(*[None] * arguments)
    except TypeError:
        return False
    return True


def _is_open(signature: inspect.Signature) -> bool:
    return any(p.kind is p.VAR_POSITIONAL for p in signature.parameters.values())
