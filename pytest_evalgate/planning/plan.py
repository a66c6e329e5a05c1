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
from pytest_evalgate.planning.noise import Basis, basis_of, forecast, repeats_of, variance_of
from pytest_evalgate.planning.recorded import Recorded
from pytest_evalgate.records.errors import InputError, suggest
from pytest_evalgate.records.metric import Direction
from pytest_evalgate.stats.power import POWER, Forecast
from pytest_evalgate.text.words import count, listing

# Why no number of cases shows a drop. "range" is a drop larger than the mean can fall.
Obstacle = Literal["range", "min_delta", "min_effect_size", "size"]

MOST_CASES = 1_000_000
MOST_REPEATS = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class Need:
    """What it takes to catch the drop that the user named, 4 times in 5."""

    drop: float
    power: float  # as the suite is now
    cases: int | None  # with as many repeats as now
    repeats: int | None  # with as many cases as now
    obstacle: Obstacle | None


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
    by_breaks: bool  # whether a drop is taken to come as whole cases that break
    smallest_drop: float | None  # None where no possible drop is caught often enough
    mde: float | None  # the gate's own figure, in a result
    if_deterministic: float | None  # `smallest_drop` with no noise, where the noise is assumed
    curve: Sequence[Point]
    need: Need | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    id: str
    metrics: Sequence[MetricPlan]
    notes: Sequence[str]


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
    return Plan(
        id=gate.name,
        metrics=[_metric_plan(c, compared, drops) for c in gated if c.sample.enough],
        notes=[*gate.notes, *_notes(gate, tested, compared)],
    )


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
    return MetricPlan(
        name=sample.name,
        direction=sample.spec.direction,
        span=sample.span,
        n=sample.n,
        groups=sample.independent if sample.grouped else None,
        repeats=repeats_of(sample),
        basis=basis,
        by_breaks=ahead.break_size is not None,
        smallest_drop=smallest,
        mde=sample.detectable_drop(alpha) if compared else None,
        if_deterministic=steady,
        curve=[
            Point(d, ahead.power(d)) for part in _CURVE if 0 < (d := part * scale) <= ahead.room
        ],
        need=None if drop is None else _need(sample, ahead, drop),
    )


def _need(sample: Sample, ahead: Forecast, drop: float) -> Need:
    if drop > ahead.room:
        return Need(drop=drop, power=0.0, cases=None, repeats=None, obstacle="range")
    fewest = math.ceil(sample.settings.min_paired_samples * sample.n / sample.independent)
    now = repeats_of(sample)
    # Under the dz bar more cases lower the power, so a size that already serves ends the search.
    enough = ahead.power(drop) >= POWER
    sizes = range(fewest, (sample.n if enough else MOST_CASES) + 1)
    cases = _first(sizes, lambda n: ahead.with_cases(n).power(drop))
    repeats = _first(
        range(now, MOST_REPEATS + 1), lambda r: ahead.with_repeats(r / now).power(drop)
    )
    return Need(
        drop=drop,
        power=ahead.power(drop),
        cases=cases,
        repeats=now if enough else repeats,
        obstacle=None if cases else _obstacle(ahead, drop),
    )


def _first(options: range, power: Callable[[int], float]) -> int | None:
    index = bisect_left(options, True, key=lambda option: power(option) >= POWER)
    return options[index] if index < len(options) else None


def _obstacle(ahead: Forecast, drop: float) -> Obstacle:
    if drop <= ahead.min_delta:
        return "min_delta"
    unbarred = replace(ahead.with_cases(MOST_CASES), min_effect_size=0)
    return "min_effect_size" if unbarred.power(drop) >= POWER else "size"
