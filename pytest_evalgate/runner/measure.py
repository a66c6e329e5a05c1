"""Calls one metric on many outputs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from pytest_evalgate.llm.clients import ModelClients
from pytest_evalgate.llm.running import RunningCall, as_part_of
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.codec import digest
from pytest_evalgate.records.metric import Metric, MetricSpec, Score
from pytest_evalgate.runner.batch import Batch, BatchResult, Steps, is_async
from pytest_evalgate.runner.context import RunContext
from pytest_evalgate.text.words import clip

# Single-precision arithmetic gives a cosine of 1.0000001.
_OVERSHOOT = 1e-6


class Scorable(NamedTuple):
    """What a metric is shown."""

    case: Case
    output: Output
    repeat: int = 0


def measure(
    context: RunContext, arm: str, metric: Metric, outputs: Sequence[Scorable]
) -> Steps[BatchResult]:
    """Sync metrics run one at a time on the test's thread; async ones as the task does."""
    settings = context.settings
    batch = Batch(label=metric.name, calls=(), allowed_errors=context.allowed_errors)
    if scorer := metric.scorer:
        if scorer.warm_up and outputs:  # if this fails, each case then reports why
            pairs = [(case, output) for case, output, _ in outputs]
            yield replace(batch, calls=[partial(scorer.warm_up, pairs)])
        calls: list[Callable[[], Any]] = [
            partial(
                as_part_of, RunningCall(arm, case.id, repeat), scorer.score, case, output, repeat
            )
            for case, output, repeat in outputs
        ]
        return (yield replace(batch, calls=calls, concurrency=scorer.threads))
    calls = [partial(metric.function, case, output) for case, output, _ in outputs]
    if not metric.builtin:
        calls = [
            context.watcher.measuring(call, RunningCall(arm, case.id, repeat), metric.name)
            for call, (case, _, repeat) in zip(calls, outputs, strict=True)
        ]
    batch = replace(batch, calls=calls, retries=settings.retries)
    if is_async(metric.function):
        batch = replace(
            batch, is_async=True, concurrency=settings.concurrency, timeout=settings.timeout
        )
    return (yield batch)


def bind_metric(metric: Metric, clients: ModelClients) -> Metric:
    """With the judge or model of this run, which then belongs to its fingerprint."""
    if metric.prepare is None:
        return metric
    scorer, spec = metric.prepare(clients), metric.spec
    if scorer.settings:
        spec = replace(spec, fingerprint=digest([spec.fingerprint, scorer.settings]))
    return replace(metric, spec=spec, scorer=scorer)


def checked_value(returned: Any, spec: MetricSpec) -> float | None:
    if type(returned) in (float, bool) and math.isfinite(returned) and spec.holds(returned):
        return float(returned)
    given = returned.value if isinstance(returned, Score) else returned
    if given is None:
        return None
    is_array = getattr(given, "ndim", 0) > 0
    if isinstance(given, str) or is_array or not hasattr(given, "__float__"):
        raise ValueError(
            f"it returned {clip(repr(given), 60)}. Return a number, a bool, a Score or None"
        )
    value = math.inf if isinstance(given, int) and abs(given) > 1e300 else float(given)
    if not math.isfinite(value):
        raise ValueError(f"it returned {value}. Return None where it does not apply")
    low = -math.inf if spec.low is None else spec.low
    high = math.inf if spec.high is None else spec.high
    if not low - _OVERSHOOT <= value <= high + _OVERSHOOT:
        raise ValueError(
            f"it returned {value:g}, outside its range of {low:g} to {high:g}. "
            "Declare another with @metric(range=(lowest, highest))"
        )
    return min(high, max(low, value))
