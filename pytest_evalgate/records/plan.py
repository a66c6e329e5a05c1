"""What a gate can show, and what it would take to show less. The fields are the JSON's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_evalgate.records.metric import Direction

# Where the noise was taken from: a result's differences, a baseline's repeats, or an assumption.
Basis = Literal["differences", "repeats", "assumed"]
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
