"""Calls one metric on many outputs."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from pytest_evalgate.llm.clients import ModelClients
from pytest_evalgate.llm.running import RunningCall, as_part_of
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.codec import digest
from pytest_evalgate.records.cost import CANDIDATE
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import Metric, MetricSpec, Score
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.runner.batch import Batch, BatchResult, CallResult, Steps, is_async
from pytest_evalgate.runner.context import Befores, RunContext
from pytest_evalgate.text.words import clip, listing

# Single-precision arithmetic gives a cosine of 1.0000001.
_OVERSHOOT = 1e-6


class Scorable(NamedTuple):
    """What a metric is shown."""

    case: Case
    output: Output
    repeat: int = 0


def measure(
    context: RunContext,
    arm: str,
    metric: Metric,
    outputs: Sequence[Scorable],
    reference: str = "baseline",
) -> Steps[BatchResult]:
    """A relative metric is shown that reference's outputs, or with none, each output again."""
    befores: list[Any] = [()] * len(outputs)
    if metric.spec.relative:
        befores = [_before(context.befores.get(reference), one) for one in outputs]
    asked = [
        (one, before) for one, before in zip(outputs, befores, strict=True) if before is not None
    ]
    done = yield from _called(context, arm, metric, asked)
    found = iter(done.results)
    results = [CallResult() if before is None else next(found) for before in befores]
    return done._replace(results=entries(results, metric.key))


def _before(recorded: Befores | None, one: Scorable) -> tuple[Output] | None:
    if recorded is None:
        return (one.output,)
    own = recorded.get(one.case.id)
    return (own[one.repeat % len(own)] or one.output,) if own else None


def _called(
    context: RunContext,
    arm: str,
    metric: Metric,
    asked: Sequence[tuple[Scorable, Sequence[Output]]],
) -> Steps[BatchResult]:
    """Sync metrics run one at a time on the test's thread; async ones as the task does."""
    settings, pdb = context.settings, context.job.flags.pdb
    batch = Batch(label=metric.name, calls=(), allowed_errors=context.allowed_errors)
    if scorer := metric.scorer:
        if scorer.warm_up and asked:  # if this fails, each case then reports why
            pairs = [(one.case, one.output) for one, _ in asked]
            yield replace(batch, calls=[partial(scorer.warm_up, pairs)])
        calls: list[Callable[[], Any]] = [
            partial(
                as_part_of, RunningCall(arm, one.case.id, one.repeat), scorer.score, *one, *before
            )
            for one, before in asked
        ]
        return (yield replace(batch, calls=calls, concurrency=scorer.threads))
    function = metric.function
    calls = [
        partial(function, case, output, before=before[0])
        if before
        else partial(function, case, output)
        for (case, output, _), before in asked
    ]
    if not metric.builtin:
        name = metric.name.removesuffix(f".{metric.key}")
        calls = [
            context.watcher.measuring(call, RunningCall(arm, one.case.id, one.repeat), name)
            for call, (one, _) in zip(calls, asked, strict=True)
        ]
    raises = pdb and arm == CANDIDATE and not metric.builtin
    threads = 1 if pdb else metric.threads
    batch = replace(
        batch, calls=calls, retries=settings.retries, concurrency=threads, raises=raises
    )
    if is_async(function):
        batch = replace(
            batch,
            is_async=True,
            concurrency=max(threads, settings.concurrency),
            timeout=settings.timeout,
        )
    return (yield batch)


def entries(results: Sequence[CallResult], key: str | None) -> Sequence[CallResult]:
    """Of a function that returns a dict, one key's values."""
    if key is None:
        return results

    def entry(result: CallResult) -> CallResult:
        if result.value is None:
            return result
        if isinstance(result.value, Mapping) and key in result.value:
            return CallResult(result.value[key])
        return CallResult(None, f"it returned no {key!r}")

    return list(map(entry, results))


def by_keys(metric: Metric, results: Sequence[CallResult], settings: Settings) -> list[Metric]:
    """One metric for each key, if the function returns a dict."""
    first = next((result.value for result in results if result.value is not None), None)
    if metric.builtin or not isinstance(first, Mapping):
        return [metric]
    if not first or not all(isinstance(key, str) and key.strip() for key in first):
        raise InputError(
            f"{metric.name} returned {clip(repr(first), 60)}. "
            'A dict of scores needs names for its keys, as in {"total": 1, "date": 0}.'
        )
    return [
        replace(metric, key=key, spec=settings.with_advisory(spec_for_key(metric.spec, key)))
        for key in first
    ]


def spec_for_key(spec: MetricSpec, key: str) -> MetricSpec:
    return replace(spec, name=f"{spec.name}.{key}", fingerprint=digest([spec.fingerprint, key]))


def check_keys(
    parts: Sequence[Metric], outputs: Sequence[Scorable], results: Sequence[CallResult]
) -> None:
    """A key that comes and goes would take its worst cases with it."""
    keys = [str(part.key) for part in parts]
    for one, (value, _, _) in zip(outputs, results, strict=True):
        if value is not None and not (isinstance(value, Mapping) and value.keys() == {*keys}):
            name = parts[0].name.removesuffix(f".{keys[0]}")
            now = listing(list(map(str, value)), 8) if isinstance(value, Mapping) else "no dict"
            raise InputError(
                f"{name} returned the keys {listing(keys, 8)} at first, and {now or 'none'} for "
                f"{one.case.id}. Return the same keys for every case, with None where one does "
                "not apply."
            )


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
