"""The terminal's tables: a row for each metric, with its interval drawn."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from pytest_evalgate.records.metric import ANSWER_RATE
from pytest_evalgate.records.result import GateResult, MetricResult
from pytest_evalgate.records.words import number
from pytest_evalgate.report.inert import one_line
from pytest_evalgate.report.layout import MARGIN, WIDTH, Colour, Line, fit
from pytest_evalgate.report.wording import status_word

_NARROWEST_PLOT, _WIDEST_PLOT = 9, 21
_COLOURS: dict[str, Colour] = {"REGRESSED": "red", "DEAD": "yellow", "improved": "green"}
_STATES = {
    "proven": "proven: a control moved it",
    "insensitive": "insensitive: a control did not move it",
    "saturated": "saturated: one value throughout",
    "dead": "DEAD",
}


def metric_table(gate: GateResult) -> Iterator[Line]:
    metrics = gate.metrics
    if gate.recording or all(metric.n == 0 for metric in metrics):
        yield from _means_table(gate)
        return
    level = f"{100 * (1 - gate.alpha):.4g}% interval"
    figures = _aligned([["base", "now", "change", level], *map(_figures, metrics)])
    words = [status_word(metric, gate) for metric in metrics]
    room = WIDTH - len(figures[0]) - max(map(len, words)) - 3
    name_width = _name_width(metrics, room - _NARROWEST_PLOT)
    plot = _Plot(metrics, min(_WIDEST_PLOT, room - name_width))
    yield Line(f"{'metric':<{name_width}} {figures[0]} {plot.header()}".rstrip())
    for metric, cells, word in zip(metrics, figures[1:], words, strict=True):
        row = f"{cells} {plot.row(metric)} {word}"
        yield from _named(metric.name, name_width, row, _COLOURS.get(word))
    if not all(metric.gated for metric in metrics):
        yield Line("In parentheses: advisory, which never fails the gate.")


def _figures(metric: MetricResult) -> list[str]:
    low, high = (number(end, signed=True).rjust(6) for end in (metric.ci_low, metric.ci_high))
    return [
        number(metric.baseline_mean),
        number(metric.current_mean),
        number(metric.delta, signed=True),
        "" if metric.ci_low is None else f"[{low}, {high}]",
    ]


def _means_table(gate: GateResult) -> Iterator[Line]:
    """With no baseline there is no change to draw."""
    rows = [["mean", "cases"]] + [
        [number(m.current_mean), f"{m.n or gate.cases - m.not_applicable - m.errors:,}"]
        for m in gate.metrics
    ]
    header, *figures = _aligned(rows, gap=2)
    width = _name_width(gate.metrics, WIDTH - 56)
    yield Line(f"{'metric':<{width}} {header}")
    for metric, cells in zip(gate.metrics, figures, strict=True):
        state = _STATES.get(metric.liveness, "") if metric.gated else "advisory"
        state = "" if metric.name == ANSWER_RATE and metric.liveness == "saturated" else state
        yield from _named(metric.name, width, f"{cells}  {state}", _COLOURS.get(state))


def refusal_table(metrics: Sequence[MetricResult]) -> Iterator[Line]:
    viewed = [(metric.name, metric.refusals) for metric in metrics if metric.refusals]
    rows = [["raw", "as worst", "answered", "as correct", "inflation"]] + [
        [
            *map(number, (v.raw, v.as_worst, v.answered_only, v.as_correct)),
            number(v.inflation, signed=True),
        ]
        for _, v in viewed
    ]
    figures = _aligned(rows, gap=2)
    names = ["", *(fit(name, WIDTH - MARGIN - len(figures[0]) - 2) for name, _ in viewed)]
    width = max(map(cell_len, names))
    for name, cells in zip(names, figures, strict=True) if viewed else ():
        yield Line(f"{' ' * MARGIN}{name}{' ' * (width - cell_len(name))}  {cells}")


def _aligned(rows: Sequence[Sequence[str]], gap: int = 1) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [(" " * gap).join(map(str.rjust, row, widths)) for row in rows]


def _name_width(metrics: Sequence[MetricResult], most: int) -> int:
    widths = [cell_len(one_line(metric.name)) for metric in metrics]
    return max([len("metric"), *(width for width in widths if width <= most)])


def _named(name: str, width: int, rest: str, colour: Colour) -> Iterator[Line]:
    """A name too long for its column takes a line of its own."""
    name = fit(name, WIDTH)
    if cell_len(name) > width:
        yield Line(name, colour)
        name = ""
    yield Line(f"{name}{' ' * (width - cell_len(name))} {rest}", colour)


class _Plot:
    """Changes as shares of each metric's range, with worse always to the left."""

    def __init__(self, metrics: Sequence[MetricResult], width: int) -> None:
        self.width = max(width, _NARROWEST_PLOT)
        scaled = [point for metric in metrics if metric.gated for point in self._points(metric)]
        scaled = scaled if any(scaled) else [p for metric in metrics for p in self._points(metric)]
        left, right = -min([0.0, *scaled]), max([0.0, *scaled])
        share = left / (left + right) if left + right else 0.5
        self.zero = min(self.width - 3, max(len("worse "), round(share * (self.width - 1))))
        self.step = max(left / self.zero, right / (self.width - 1 - self.zero)) or 1.0

    @staticmethod
    def _points(metric: MetricResult) -> list[float]:
        sign = 1 if metric.direction == "higher" else -1
        points = (metric.ci_low, metric.delta, metric.ci_high)
        if metric.ci_low is None or not metric.span:
            return []
        return sorted(sign * (point or 0) / metric.span for point in points)

    def header(self) -> str:
        return "worse".ljust(self.zero) + "0"

    def _column(self, point: float) -> int:
        # Only 0 itself sits on the axis, so an interval that clears it is drawn clear of it.
        steps = max(1, round(abs(point) / self.step)) if point else 0
        return min(self.width - 1, max(0, self.zero + (steps if point > 0 else -steps)))

    def row(self, metric: MetricResult) -> str:
        cells = [" "] * self.width
        points = self._points(metric)
        if points:
            low, middle, high = map(self._column, points)
            cells[low : high + 1] = "-" * (high + 1 - low)
            cells[low], cells[high] = "[", "]"
        cells[self.zero] = "|"
        if points:
            straddles = low < self.zero < high and abs(points[1]) < self.step / 2
            cells[self.zero if straddles else middle] = "o"
        return "".join(cells)
