"""Cases in, outputs out: calls the task for one arm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pytest_evalgate.llm.meter import Meter
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.cost import Usage, listed_calls, usages
from pytest_evalgate.runner.arm import ArmSpec, Trace
from pytest_evalgate.runner.batch import NOT_RUN, Batch, CallResult, Steps
from pytest_evalgate.runner.harness import Harness

# With an executor and no `concurrency`, this many calls wait in its queue.
SUBMITTED_AT_ONCE = 256


@dataclass(slots=True)
class TaskCall:
    """One call of the task: its output, or why there is none."""

    case: Case
    repeat: int = 0
    output: Output | None = None
    error: str | None = None
    trace: Trace = field(default_factory=Trace)


@dataclass(frozen=True, slots=True)
class TaskCalls:
    items: Sequence[TaskCall]
    traceback: str | None = None


def produce(harness: Harness, plan: ArmSpec, cases: Sequence[Case]) -> Steps[TaskCalls]:
    """Leaves out the cases that a spent budget did not reach."""
    journal, meter = harness.journal, harness.clients.meter
    items = [TaskCall(case, n) for case in cases for n in range(harness.settings.repeats)]

    def key(item: TaskCall) -> str:
        return f"{plan.name}/{plan.serial}/{plan.second_try:d}/{item.repeat}/{item.case.id}"

    for item in items:
        if earlier := journal.recall(key(item)):
            item.output, item.trace = earlier
    waiting = [item for item in items if item.output is None]

    def arrived(index: int, attempt: CallResult) -> None:
        item = waiting[index]
        for usage in usages(_own_calls(attempt.value, item.trace)):
            _charge(meter, usage)
        if not item.trace.stopped:
            item.output, item.error = _as_output(attempt, item.trace)
        if item.output:
            journal.write(key(item), item.output, _needed_later(item.trace, harness))

    tally = yield replace(_batch(harness, plan, waiting), on_success=arrived)
    caught = next((item.trace.stopped for item in waiting if item.trace.stopped), None)
    tally.stopped_by = tally.stopped_by or caught
    cut_short = harness.cut_short(tally)
    unreached, runs = set(), 0
    for item, attempt in zip(waiting, tally.attempts, strict=True):
        item.error = item.error or item.trace.error or attempt.error
        ran = attempt is not NOT_RUN and not item.trace.stopped
        runs += ran
        if cut_short and not ran:
            unreached.add(item.case.id)
    harness.count_runs(runs)
    remote = next((item.trace.traceback for item in waiting if item.trace.traceback), None)
    reached = [item for item in items if item.case.id not in unreached]
    return TaskCalls(reached, remote or tally.traceback)


def _needed_later(trace: Trace, harness: Harness) -> Trace:
    """A retriever's own objects are seldom JSON, and only a control that borrows reads them."""
    hooks = (hook for control in harness.settings.controls for hook in control.hooks.values())
    if not trace.passed or any(hook.needs_partner for hook in hooks):
        return trace
    return replace(trace, passed={hook: [] for hook in trace.passed})


def _batch(harness: Harness, plan: ArmSpec, items: Sequence[TaskCall]) -> Batch:
    settings, executor = harness.settings, harness.settings.executor
    call: Callable[..., Any] = harness.task
    if executor:
        call = partial(harness.task.remotely, executor, settings.timeout)
    if settings.budget:
        call = partial(_within_budget, harness.clients.meter, call)
    unbounded = executor and settings.concurrency == 1
    return Batch(
        label=plan.name,
        calls=[partial(call, plan, item.case, item.repeat, item.trace) for item in items],
        is_async=harness.task.is_async or executor is not None,
        concurrency=SUBMITTED_AT_ONCE if unbounded else settings.concurrency,
        timeout=None if executor else settings.timeout,
        retries=settings.retries,
        allowed_errors=harness.allowed_errors,
    )


def _within_budget(meter: Meter, call: Callable[..., Any], *arguments: Any) -> Any:
    meter.check()
    return call(*arguments)


def _own_calls(returned: Any, trace: Trace) -> list[Any]:
    """Without those that went through arm.chat, which are on the meter already."""
    reported = listed_calls(returned.usage) if isinstance(returned, Output) else []
    return [call for call in reported if call not in trace.usage]


def _charge(meter: Meter, usage: Usage) -> None:
    split = usage.input_tokens is not None or usage.output_tokens is not None
    meter.add(
        "task",
        model=usage.model,
        input_tokens=usage.input_tokens if split else usage.total_tokens,
        output_tokens=usage.output_tokens,
        money=usage.cost,
    )


def _as_output(attempt: CallResult, trace: Trace) -> tuple[Output | None, str | None]:
    value = attempt.value
    seconds = (trace.seconds or attempt.seconds) + trace.seconds_saved
    if isinstance(value, str):
        return Output(without_reasoning(value), usage=trace.usage or None, latency=seconds), None
    if not isinstance(value, Output):
        kind = "None" if value is None else f"a {type(value).__name__}"
        return None, (
            f"TypeError: the task returned {kind}. Return a str, such as json.dumps(value), "
            "or an Output"
        )
    text = "" if value.text is None and value.refusal else value.text
    return replace(
        value,
        text=text and without_reasoning(text),
        usage=[*trace.usage, *_own_calls(value, trace)] if trace.usage else value.usage,
        latency=seconds if value.latency is None else value.latency,
    ), None


def without_reasoning(text: str) -> str:
    """Cut at the closing tag: a chat template may have written the opening one."""
    if "</think>" in text:
        return text.rpartition("</think>")[2].lstrip()
    return "" if text.lstrip().startswith("<think>") else text
