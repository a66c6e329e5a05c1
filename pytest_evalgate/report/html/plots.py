"""Where the marks of the page's plots go. The templates draw them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import MetricResult
from pytest_evalgate.report.case_rows import CaseRow
from pytest_evalgate.text.sections import LinePlot, ScatterPlot
from pytest_evalgate.text.words import clip, number

BARS_A_SIDE = 10
MOST_X_LABELS = 8
CHARACTERS_ON_AN_AXIS = 56
MOST_NAMED_POINTS = 12
LOGARITHMIC_FROM = 20  # times the smallest value

Point = tuple[float, float]


class Axis:
    """Covers the values, with round ticks. A place on it runs from 0 to 100."""

    def __init__(self, values: Sequence[float]) -> None:
        low, high = min(values, default=0.0), max(values, default=0.0)
        if math.isclose(low, high, abs_tol=1e-12):
            room = max(abs(low) / 10, 0.1)
            low, high = low - room, high + room
        rough = high / 4 - low / 4
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough * 0.99)
        steps = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
        self._low, self._high = steps[0] * step, steps[-1] * step
        self.ticks = [(self.place(n * step), f"{n * step:.10g}") for n in steps]

    def place(self, value: float) -> float:
        return round(min(100, max(0, 100 * (value - self._low) / (self._high - self._low))), 2)


@dataclass(frozen=True, slots=True)
class Forest:
    axis: Axis
    marks: Sequence[Sequence[float]]  # for each metric: low, middle and high, or nothing


def forest(metrics: Sequence[MetricResult]) -> Forest:
    """Changes as shares of each metric's range, with worse always to the left."""
    shares = [_shares(metric) for metric in metrics]
    # An advisory metric, such as latency, must not squeeze the others.
    gated = [s for metric, own in zip(metrics, shares, strict=True) if metric.gated for s in own]
    reach = max(map(abs, gated), default=0.0) / 20
    axis = Axis([-reach, reach, *gated])
    return Forest(axis, [list(map(axis.place, own)) for own in shares])


def _shares(metric: MetricResult) -> list[float]:
    if metric.delta is None or not metric.span:
        return []
    sign = 1 if metric.direction == "higher" else -1
    points = (metric.ci_low, metric.delta, metric.ci_high)
    return sorted(sign * (metric.delta if p is None else p) / metric.span for p in points)


@dataclass(frozen=True, slots=True, kw_only=True)
class Histogram:
    """A histogram of the cases that changed. The unchanged would dwarf them, and are counted."""

    name: str
    worse: Sequence[tuple[int, str]]  # from 0 outward: the number of cases, and their range
    better: Sequence[tuple[int, str]]
    same: int
    ends: tuple[str, str]


def spread(spec: MetricSpec, rows: Sequence[CaseRow]) -> Histogram:
    changes = (row.scores[spec.name].change for row in rows)
    gains = [change * spec.sign for change in changes if change is not None]
    reach = max(map(abs, gains), default=0.0)

    def edge(side: int, bar: int) -> str:
        return number(side * spec.sign * reach * bar / BARS_A_SIDE, signed=True)

    def bars(side: int) -> list[tuple[int, str]]:
        cases = [0] * BARS_A_SIDE
        for gain in gains:
            if gain * side > 0:
                cases[max(0, math.ceil(round(abs(gain) / reach * BARS_A_SIDE, 9)) - 1)] += 1
        return [(n, f"{edge(side, bar)} to {edge(side, bar + 1)}") for bar, n in enumerate(cases)]

    return Histogram(
        name=spec.name,
        worse=bars(-1),
        better=bars(+1),
        same=gains.count(0),
        ends=(edge(-1, BARS_A_SIDE), edge(+1, BARS_A_SIDE)),
    )


@dataclass(frozen=True, slots=True)
class Lines:
    y_axis: Axis
    x_ticks: Sequence[tuple[float, str]]
    # By name, each unbroken stretch of a line.
    stretches: dict[str, list[list[Point]]]


def lines(plot: LinePlot) -> Lines:
    axis = Axis([value for line in plot.lines.values() for value in line if value is not None])
    places = [round(100 * (i + 0.5) / len(plot.x_labels), 2) for i in range(len(plot.x_labels))]
    every = math.ceil(len(places) / MOST_X_LABELS) or 1
    labelled = list(zip(places, plot.x_labels, strict=True))[::every]
    ticks = [(x, clip(label, CHARACTERS_ON_AN_AXIS // len(labelled))) for x, label in labelled]

    def stretches(values: Sequence[float | None]) -> Iterator[list[Point]]:
        for _, run in groupby(zip(places, values, strict=True), lambda point: point[1] is None):
            if points := [(x, axis.place(y)) for x, y in run if y is not None]:
                yield points

    return Lines(axis, ticks, {name: list(stretches(line)) for name, line in plot.lines.items()})


@dataclass(frozen=True, slots=True)
class Dot:
    name: str
    x: float
    y: float
    unbeaten: bool  # no other is at least as cheap and ranked higher
    label: str  # empty where it would cover another's
    below: bool  # where its label goes


@dataclass(frozen=True, slots=True)
class Scatter:
    y_axis: Axis
    x_ticks: Sequence[tuple[float, str]]
    dots: Sequence[Dot]
    logarithmic: bool


def scatter(plot: ScatterPlot) -> Scatter:
    """The points come best first. Models' prices differ a hundredfold, which takes a log scale."""
    costs = [x for _, x, _ in plot.points]
    logarithmic = max(costs) >= LOGARITHMIC_FROM * min(costs) > 0
    if logarithmic:
        low, high = math.floor(math.log10(min(costs))), math.ceil(math.log10(max(costs)))
        places = [round(100 * (math.log10(x) - low) / (high - low), 2) for x in costs]
        powers = range(low, high + 1, math.ceil((high - low) / 6))
        ticks = [
            (round(100 * (n - low) / (high - low), 2), f"{10.0**n:,.{max(0, -n)}f}") for n in powers
        ]
    else:
        across = Axis([0.0, *costs])
        places, ticks = list(map(across.place, costs)), across.ticks
    axis = Axis([y for _, _, y in plot.points])
    spots = [(x, axis.place(point[2])) for x, point in zip(places, plot.points, strict=True)]
    dots: list[Dot] = []
    cheapest = math.inf
    for (name, cost, level), x in zip(plot.points, places, strict=True):
        y, label = axis.place(level), clip(name, 28)
        # A line of text is about 7 hundredths of the plot high, and a character 1 wide.
        near = [d for d in dots if d.label and abs(d.x - x) < 2 + (len(d.label) + len(label)) / 2]
        taken = [dot.y + (-7 if dot.below else 7) for dot in near]
        taken += [at for across, at in spots if abs(across - x) < 1 + len(label) / 2 and at != y]
        free = [side for side in (7, -7) if all(abs(y + side - at) >= 6.5 for at in taken)]
        named = free and sum(bool(dot.label) for dot in dots) < MOST_NAMED_POINTS
        dots.append(Dot(name, x, y, cost < cheapest, label if named else "", free == [-7]))
        cheapest = min(cheapest, cost)
    return Scatter(axis, ticks, dots, logarithmic)
