"""One call of the user's task: here, or by an executor's worker."""

import asyncio
import dis
import inspect
import json
import time
import uuid
from collections.abc import Awaitable, Callable, Generator, Sequence
from concurrent.futures import Executor, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

from pytest_evalgate.llm.meter import BudgetSpent
from pytest_evalgate.llm.running import RunningCall, as_part_of, await_as_part_of
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.codec import to_jsonable
from pytest_evalgate.records.cost import ModelCall, listed_calls, reported_calls
from pytest_evalgate.records.errors import InputError, RunStopped
from pytest_evalgate.records.metric import signature_of
from pytest_evalgate.runner.arm import NO_ARM, Arm, ArmSpec, Chat, Trace, copied, trace_of
from pytest_evalgate.runner.batch import (
    FATAL,
    CallTimeoutError,
    FailedElsewhereError,
    Failure,
    describe,
    failure_of,
    is_async,
)
from pytest_evalgate.text.words import without_reasoning
from pytest_evalgate.threads import in_daemon_thread, result_of

_SDKS = ("openai.", "anthropic.", "google.genai", "langchain", "llama_index", "litellm", "ollama.")

# What a task returns for a case that is to be taken as absent, as a skipped test is.
LEFT_OUT = Output()
WAS_LEFT_OUT = "Skipped: it was skipped in this run, and not in the first"


class TaskCall(NamedTuple):
    """One call of the task: its output, or why there is none."""

    case: Case
    repeat: int = 0
    output: Output | None = None
    error: str | None = None
    trace: Trace = NO_ARM
    unmetered: Sequence[ModelCall] = ()  # those that only the task's own report tells of
    miswired: bool = False  # the error is in the form of what it returned
    metered: Sequence[ModelCall] = ()  # through `arm.chat`
    carried: Any = None  # for the watcher, from an executor's worker


class TaskCalls(NamedTuple):
    calls: Sequence[TaskCall]
    traceback: str | None = None
    spent: BudgetSpent | None = None  # if the budget left some cases out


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
        signature = signature_of(function)
        named = signature.parameters.get("arm")
        self._arm_by_name = named is not None and named.kind is not named.POSITIONAL_ONLY
        self.takes_arm = named is not None or not _binds(signature, 1) or _is_open(signature)
        if not _binds(signature, 1 + self.takes_arm) and not self._arm_by_name:
            raise InputError(f"The task must take (case) or (case, arm), not {signature}.")

    @property
    def ignores_arm(self) -> bool:
        """Whether it is certain that no call can go through the arm."""
        if not self.takes_arm or not inspect.isfunction(self.function):
            return not self.takes_arm
        code = self.function.__code__
        if code.co_argcount != 2 or "locals" in code.co_names:
            return False
        name = code.co_varnames[1]
        named = (i.argval for i in dis.get_instructions(code))
        return not any(name == one or (type(one) is tuple and name in one) for one in named)

    def __call__(
        self, spec: ArmSpec, case: Case, repeat: int, chat: Chat | None
    ) -> TaskCall | Awaitable[TaskCall]:
        call = RunningCall(spec.name, case.id, repeat)
        own = _own_copy(case)
        arm = Arm(spec, own, call, chat) if self.takes_arm else None
        trace, started = trace_of(arm) if arm else NO_ARM, time.perf_counter()
        try:
            value = as_part_of(call, self._invoke, own, arm)
        except Exception as error:
            raise trace.stopped or error  # noqa: B904 (it has a cause of its own)
        if type(value) is str or not inspect.isawaitable(value):
            return _finished(case, call, trace, value, started)
        return _Pending(value, call, trace, partial(_finished, case, call, trace, started=started))

    def _invoke(self, case: Case, arm: Arm | None) -> Any:
        if arm is None:
            return self.function(case)
        return self.function(case, arm=arm) if self._arm_by_name else self.function(case, arm)

    async def remotely(
        self, executor: Executor, timeout: float | None, spec: ArmSpec, case: Case, repeat: int
    ) -> TaskCall:
        partner = {case.id: spec.partner_traces[case.id]} if case.id in spec.partner_traces else {}
        portable = replace(spec, partner_traces=partner, own_traces={})
        # Dask reuses the result of a call whose arguments it has seen.
        unique = uuid.uuid4().hex
        try:
            future = executor.submit(_in_worker, self, timeout, portable, case, repeat, unique)
            try:
                ended: TaskCall | Failure | BaseException = await result_of(future)
            finally:
                future.cancel()
        except Exception as error:  # the task's own come back as values
            raise RunStopped(
                f"the executor could not run {case.id} ({describe(error)}). It must stay open "
                "while the gate runs. Other processes need the task, the config and the output "
                "pickled: define functions at the top of a module."
            ) from error
        if isinstance(ended, TaskCall):
            return ended._replace(case=case)
        raise FailedElsewhereError(ended) if isinstance(ended, Failure) else ended


@dataclass(frozen=True, slots=True)
class _Pending:
    """An async task's call. Unlike a coroutine around it, it can be closed before it starts."""

    value: Awaitable[Any]
    call: RunningCall
    trace: Trace
    finished: Callable[[Any], TaskCall]

    def __await__(self) -> Generator[Any, Any, TaskCall]:
        return self.result().__await__()

    async def result(self) -> TaskCall:
        try:
            return self.finished(await await_as_part_of(self.call, self.value))
        except Exception as error:
            raise self.trace.stopped or error  # noqa: B904 (it has a cause of its own)

    def close(self) -> None:
        getattr(self.value, "close", lambda: None)()


def _own_copy(case: Case) -> Case:
    """A chat loop appends to its messages, and no such edit may reach a metric or another call."""
    return Case(
        id=case.id,
        input=copied(case.input),
        expected=copied(case.expected),
        evidence=[*case.evidence],
        relevant={**case.relevant},
        group=case.group,
        tags=[*case.tags],
        answerable=case.answerable,
        must_pass=case.must_pass,
        meta=copied(case.meta) if case.meta else {},
    )


def _finished(case: Case, call: RunningCall, trace: Trace, value: Any, started: float) -> TaskCall:
    seconds, seen = time.perf_counter() - started, []
    for made in call.model_calls:
        seconds += made.seconds if made.replayed else 0.0  # a cached reply keeps its first latency
        seen.append(made.usage)
    if _is_data(value):
        as_json = json.dumps(to_jsonable(value), ensure_ascii=False)
        value = Output(as_json)
    if isinstance(value, str):
        said = without_reasoning(value)
        raw = None if said is value else value
        output = Output(said, usage=seen or None, latency=seconds, raw_text=raw)
        return TaskCall(case, call.repeat, output, None, trace, (), False, call.model_calls)
    if value is LEFT_OUT:
        return TaskCall(case, call.repeat, None, WAS_LEFT_OUT, trace)
    if not isinstance(value, Output):
        kind = "None" if value is None else f"a {type(value).__name__}"
        fix = "Return a str, such as its text or json.dumps(value), or an Output"
        error = f"TypeError: the task returned {kind}. {fix}"
        return TaskCall(case, call.repeat, None, error, trace, miswired=True)
    if fault := _unstorable(value):
        return TaskCall(case, call.repeat, None, f"TypeError: {fault}", trace, miswired=True)
    # A task may hand on the usage of a call that the meter has seen.
    others = [usage for usage in listed_calls(value.usage) if usage not in seen]
    output = replace(
        as_answer(value),
        usage=[*seen, *others] if seen else value.usage,
        latency=seconds if value.latency is None else value.latency,
    )
    return TaskCall(
        case, call.repeat, output, None, trace, reported_calls(others), False, call.model_calls
    )


def _unstorable(output: Output) -> str | None:
    """Found now, it costs one case, and not the whole result."""
    for name in ("meta", "tool_calls", "usage"):
        try:
            to_jsonable(getattr(output, name))
        except Exception as error:  # a user's object may raise anything, or hold itself
            return (
                f"Output.{name} can't be stored as JSON ({type(error).__name__}). Give plain data"
            )
    return None


def _is_data(value: Any) -> bool:
    """A dict or a pydantic model. An SDK's reply is one too, but its JSON is no answer."""
    if type(value) is str or not (isinstance(value, dict) or hasattr(value, "model_dump")):
        return False
    return not any(kind.__module__.startswith(_SDKS) for kind in type(value).__mro__)


def as_answer(output: Output) -> Output:
    """With any reasoning moved from `text` to `raw_text`."""
    text = "" if output.text is None and output.refusal else output.text
    answer = text and without_reasoning(text)
    raw = output.raw_text if answer == text else text
    return output if answer == output.text else replace(output, text=answer, raw_text=raw)


def _in_worker(
    task: Task, timeout: float | None, spec: ArmSpec, case: Case, repeat: int, unique: str
) -> TaskCall | Failure | BaseException:
    """The clock starts here, so that time in the executor's queue does not count."""

    def call() -> TaskCall | Failure | BaseException:
        try:
            made = task(spec, case, repeat, None)
            return (
                asyncio.run(made.result()) if isinstance(made, _Pending) else cast(TaskCall, made)
            )
        except FATAL as error:
            return error
        except BaseException as error:
            return failure_of(error)

    if timeout is None:
        return call()
    if not wait([future := in_daemon_thread(call)], timeout).done:
        return failure_of(CallTimeoutError(f"no result after {timeout:g} s"))
    ended: TaskCall | Failure | BaseException = future.result()
    return ended


def _binds(signature: inspect.Signature, arguments: int) -> bool:
    try:
        signature.bind(*[None] * arguments)
    except TypeError:
        return False
    return True


def _is_open(signature: inspect.Signature) -> bool:
    return any(p.kind is p.VAR_POSITIONAL for p in signature.parameters.values())
