"""The smallest drop that a gate can show, and what a smaller one takes."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pytest_evalgate.gate.early_stop import LAST_LOOK
from pytest_evalgate.gate.pairing import comparable, pair_cases
from pytest_evalgate.gate.regression import Comparison, run_tests
from pytest_evalgate.gate.sample import Sample
from pytest_evalgate.planning.noise import (
    Basis,
    Shape,
    basis_of,
    by_shape,
    forecast,
    repeats_of,
    variance_of,
)
from pytest_evalgate.planning.recorded import Recorded
from pytest_evalgate.records.cost import CANDIDATE
from pytest_evalgate.records.errors import InputError, suggest
from pytest_evalgate.records.metric import Direction
from pytest_evalgate.records.runs import ROUNDS, STEADY_ROUNDS
from pytest_evalgate.stats.power import POWER, Forecast
from pytest_evalgate.text.words import count, listing

# Why no number of cases shows a drop. "range" is a drop larger than the mean can fall.
Obstacle = Literal["range", "min_delta", "min_effect_size", "size"]

MOST_CASES = 1_000_000
MOST_REPEATS = 100
# What repeats="auto" spends on a case of an unchanged system, with one noisy metric and with more.
AUTO_RUNS = (1.8, 2.3)


@dataclass(frozen=True, slots=True, kw_only=True)
class Need:
    """What it takes to catch the drop that the user named, 4 times in 5."""

    drop: float
    power: float  # as the suite is now
    cases: int | None  # with as many repeats as now
    repeats: int | None  # with as many cases as now
    obstacle: Obstacle | None
    auto_cases: int | None = None  # with repeats="auto"


@dataclass(frozen=True, slots=True, kw_only=True)
class ShapePlan:
    shape: Shape
    smallest_drop: float | None
    need: Need | None


@dataclass(frozen=True, slots=True)
class Point:
    drop: float
    power: float


@dataclass(frozen=True, slots=True, kw_only=True)
class MetricPlan:
    name: str
    direction: Direction
    span: float
    n: int
    groups: int | None
    repeats: int
    basis: Basis
    auto: bool  # whether these repeats are the rounds of repeats="auto"
    # The shape that `smallest_drop`, `curve` and `need` are for, as a report's first line is.
    by_breaks: bool
    smallest_drop: float | None  # None where no possible drop is caught often enough
    mde: float | None  # the gate's own figure, in a result
    if_deterministic: float | None  # `smallest_drop` with no noise, where the noise is assumed
    curve: Sequence[Point]
    need: Need | None
    shapes: Sequence[ShapePlan]


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    id: str
    metrics: Sequence[MetricPlan]
    notes: Sequence[str]
    auto_runs: float  # for each case of an unchanged system, with repeats="auto"
    money_a_run: float | None  # for one run of one case, in a result that priced every call


Drops = Mapping[str, float]  # by metric; "" is for every metric that is not named

_CURVE = (0.25, 0.5, 0.75, 1, 1.25, 1.5)  # of the smallest drop


def make_plans(gates: Sequence[Recorded], drops: Drops) -> list[Plan]:
    plans = [_plan(gate, drops) for gate in gates]
    known = {metric.name for plan in plans for metric in plan.metrics}
    if not known:
        raise InputError(f"{plans[0].id}: there is nothing to plan. {' '.join(plans[0].notes)}")
    for name in drops.keys() - known - {""}:
        raise InputError(f"--drop names {name!r}, which is no gated metric. {suggest(name, known)}")
    return plans


def _plan(gate: Recorded, drops: Drops) -> Plan:
    result, run, settings = gate.result, gate.run, gate.settings
    baseline = result.runs.baseline if result and result.runs else None
    specs = [spec for spec in run.metrics if comparable(spec, baseline)]
    compared = False
    if result and specs and (pairs := pair_cases(baseline, run).pairs):
        tested, compared = run_tests(pairs, specs, settings, result.test_alpha / result.alpha), True
    else:
        tested = _against_itself(gate)
    gated = [comparison for comparison in tested if comparison.gated]
    usable = [c for c in gated if c.sample.enough and not c.sample.spec.statistic]
    noisy = sum(forecast(c.sample, basis_of(c.sample, compared), 1).chance > 0 for c in usable)
    return Plan(
        id=gate.name,
        metrics=[_metric_plan(c, compared, drops) for c in usable],
        notes=[*gate.notes, *_notes(gate, tested, compared)],
        auto_runs=AUTO_RUNS[noisy > 1] if noisy else 1.0,
        money_a_run=_money_a_run(gate),
    )


def _money_a_run(gate: Recorded) -> float | None:
    for cost in gate.result.costs if gate.result else ():
        spent = cost.task + cost.judge
        if cost.arm == CANDIDATE and cost.runs and spent.money:
            return None if spent.cached or spent.unpriced else spent.money / cost.runs
    return None


def _against_itself(gate: Recorded) -> list[Comparison]:
    """With the correction that a second run would bring: every metric that varies takes part."""
    settings = gate.settings if gate.result else replace(gate.settings, gated_slices=())
    share = LAST_LOOK if settings.early_stop is True else 1.0
    tested = run_tests(pair_cases(gate.run, gate.run).pairs, gate.run.metrics, settings, share)
    if settings.correction == "none":
        return tested
    family = {c.name for c in tested if c.gated and c.sample.enough and variance_of(c.sample)}
    return [
        replace(c, tests=len(family) if c.name in family else max(c.tests, len(family) + 1))
        for c in tested
    ]


def _notes(gate: Recorded, tested: Sequence[Comparison], compared: bool) -> Iterator[str]:
    settings = gate.settings
    if few := [c.name for c in tested if c.gated and not c.sample.enough]:
        yield (
            f"Too few cases for {listing(few)}: the gate needs {settings.min_paired_samples} "
            "cases or groups (min_paired_samples). Add cases."
        )
    if advisory := [c.name for c in tested if not c.gated]:
        yield f"Left out as advisory: {listing(advisory)}."
    if whole := [c.name for c in tested if c.gated and c.sample.spec.statistic]:
        yield f"Left out, as no mean: {listing(whole)}. A run's `mde` says what would show."
    moved = [c.name for c in tested if c.gated and c.status in ("regressed", "improved")]
    if compared and moved:
        yield (
            f"{listing(moved)} really changed in this result, which widens the differences. "
            "A result of an unchanged system gives a truer plan."
        )
    if gate.result and gate.result.runs and (left := gate.result.runs.not_run):
        yield f"This run left out {count(len(left), 'case')}, and so does the plan."
    if settings.test != "t":
        yield f'The plan is for the default test, not for test="{settings.test}".'


def _metric_plan(comparison: Comparison, compared: bool, drops: Drops) -> MetricPlan:
    sample, alpha = comparison.sample, comparison.corrected_alpha
    basis = basis_of(sample, compared)
    ahead = forecast(sample, basis, alpha)
    smallest = ahead.smallest_drop()
    scale = smallest or min(ahead.room, sample.span)
    drop = drops.get(sample.name, drops.get(""))
    steady = forecast(sample, "differences", alpha).smallest_drop() if basis == "assumed" else None
    shapes = {
        shape: ShapePlan(
            shape=shape,
            smallest_drop=own.smallest_drop(),
            need=None if drop is None else _need(sample, own, drop),
        )
        for shape, own in by_shape(sample, ahead).items()
    }
    return MetricPlan(
        name=sample.name,
        direction=sample.spec.direction,
        span=sample.span,
        n=sample.n,
        groups=sample.independent if sample.grouped else None,
        repeats=repeats_of(sample),
        basis=basis,
        auto=sample.settings.auto and 1 < repeats_of(sample) <= ROUNDS,
        by_breaks=ahead.break_size is not None,
        smallest_drop=smallest,
        mde=comparison.mde if compared else None,
        if_deterministic=steady,
        curve=[
            Point(d, ahead.power(d)) for part in _CURVE if 0 < (d := part * scale) <= ahead.room
        ],
        need=shapes["slip" if ahead.break_size is None else "break"].need,
        shapes=list(shapes.values()),
    )


def _need(sample: Sample, ahead: Forecast, drop: float) -> Need:
    if drop > ahead.room:
        return Need(drop=drop, power=0.0, cases=None, repeats=None, obstacle="range")
    now, enough = repeats_of(sample), ahead.power(drop) >= POWER
    cases = _cases(sample, ahead, drop)
    rounds = ROUNDS if ahead.chance else STEADY_ROUNDS
    repeats = _first(
        range(now, MOST_REPEATS + 1), lambda r: ahead.with_repeats(r / now).power(drop)
    )
    return Need(
        drop=drop,
        power=ahead.power(drop),
        cases=cases,
        repeats=now if enough else repeats,
        obstacle=None if cases else _obstacle(ahead, drop),
        auto_cases=_cases(sample, ahead.with_repeats(rounds / now), drop),
    )


def _cases(sample: Sample, ahead: Forecast, drop: float) -> int | None:
    fewest = math.ceil(sample.settings.min_paired_samples * sample.n / sample.independent)
    # Under the dz bar more cases lower the power, so a size that already serves ends the search.
    most = sample.n if ahead.power(drop) >= POWER else MOST_CASES
    return _first(range(fewest, most + 1), lambda n: ahead.with_cases(n).power(drop))


def _first(options: range, power: Callable[[int], float]) -> int | None:
    index = bisect_left(options, True, key=lambda option: power(option) >= POWER)
    return options[index] if index < len(options) else None


def _obstacle(ahead: Forecast, drop: float) -> Obstacle:
    if drop <= ahead.min_delta:
        return "min_delta"
    unbarred = replace(ahead.with_cases(MOST_CASES), min_effect_size=0)
    return "min_effect_size" if unbarred.power(drop) >= POWER else "size"
