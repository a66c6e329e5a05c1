"""Cases in, outputs out: calls the task for one arm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pytest_evalgate.judge.meter import Meter
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.usage import usages
from pytest_evalgate.runner.arm import ArmPlan, Trace
from pytest_evalgate.runner.batch import NOT_RUN, Attempt, Batch, Steps
from pytest_evalgate.runner.harness import Harness

# With an executor and no `concurrency`, this many calls wait in its queue.
SUBMITTED_AT_ONCE = 256


@dataclass(slots=True)
class Produced:
    """One call of the task: its output, or why there is none."""

    case: Case
    repeat: int = 0
    output: Output | None = None
    error: str | None = None
    trace: Trace = field(default_factory=Trace)


@dataclass(frozen=True, slots=True)
class Production:
    items: Sequence[Produced]
    traceback: str | None = None


def produce(harness: Harness, plan: ArmPlan, cases: Sequence[Case]) -> Steps[Production]:
    """Leaves out the cases that a spent budget did not reach."""
    journal, meter = harness.journal, harness.services.meter
    items = [Produced(case, n) for case in cases for n in range(harness.settings.repeats)]

    def key(item: Produced) -> str:
        return f"{plan.name}/{plan.serial}/{plan.second_try:d}/{item.repeat}/{item.case.id}"

    for item in items:
        if earlier := journal.recall(key(item)):
            item.output, item.trace = earlier
    waiting = [item for item in items if item.output is None]

    def arrived(index: int, attempt: Attempt) -> None:
        item = waiting[index]
        item.output, item.error = _as_output(attempt, item.trace)
        if item.output:
            journal.write(key(item), item.output, item.trace)
            if not item.trace.usage:  # what went through arm.chat is on the meter already
                _charge(meter, item.output)

    tally = yield replace(_batch(harness, plan, waiting), on_success=arrived)
    cut_short = harness.cut_short(tally)
    unreached = set()
    for item, attempt in zip(waiting, tally.attempts, strict=True):
        item.error = item.error or attempt.error
        if attempt is NOT_RUN and cut_short:
            unreached.add(item.case.id)
    harness.count_runs(sum(attempt is not NOT_RUN for attempt in tally.attempts))
    return Production([item for item in items if item.case.id not in unreached], tally.traceback)


def _batch(harness: Harness, plan: ArmPlan, items: Sequence[Produced]) -> Batch:
    settings, executor = harness.settings, harness.settings.executor
    call: Callable[..., Any] = harness.task
    if executor:
        call = partial(harness.task.remotely, executor, settings.timeout)
    if settings.budget:
        call = partial(_within_budget, harness.services.meter, call)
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


def _charge(meter: Meter, output: Output) -> None:
    for usage in usages(output.usage):
        meter.add(
            "task",
            model=usage.model,
            input_tokens=usage.input_tokens or usage.total_tokens,
            output_tokens=usage.output_tokens,
            money=usage.cost,
        )


def _as_output(attempt: Attempt, trace: Trace) -> tuple[Output | None, str | None]:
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
        usage=trace.usage or value.usage,
        latency=seconds if value.latency is None else value.latency,
    ), None


def without_reasoning(text: str) -> str:
    """Cut at the closing tag: a chat template may have written the opening one."""
    if "</think>" in text:
        return text.rpartition("</think>")[2].lstrip()
    return "" if text.lstrip().startswith("<think>") else text
