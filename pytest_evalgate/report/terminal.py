"""The report for a terminal or a CI log: verdict first, 80 columns, nothing by colour alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.cells import cell_len

from pytest_evalgate.diagnose.summary import ranking_lines
from pytest_evalgate.records.metric import ANSWER_RATE
from pytest_evalgate.records.result import (
    CaseChange,
    GateResult,
    Kind,
    Level,
    MetricResult,
    Result,
    Verdict,
)
from pytest_evalgate.report.wording import (
    MANY_GATES,
    Said,
    brief,
    case_quotes,
    first_line,
    mean_cells,
    scored_cases,
    status_word,
    tally,
    worst_first,
)
from pytest_evalgate.text.layout import (
    MARGIN,
    WIDTH,
    Colour,
    Line,
    aligned,
    fit,
    labelled,
    labelled_row,
    wrap,
)
from pytest_evalgate.text.sanitize import escape_ci_commands, one_line
from pytest_evalgate.text.words import count, interval_title, number

_VERDICT_COLOURS: dict[Verdict, Colour] = {"pass": "green", "regressed": "red", "invalid": "red"}
LEVEL_COLOURS: dict[Level, Colour] = {"regressed": "red", "invalid": "red", "warning": "yellow"}


def terminal_report(result: Result, verbose: bool = False) -> list[Line]:
    blocks = [
        [Line(line, "red", True) for line in wrap(f"INVALID: {r}", rest="  ")]
        for r in result.reasons
    ]
    gates = worst_first(result.gates)
    many = len(gates) >= MANY_GATES and not verbose
    passed = [gate for gate in gates if many and gate.verdict == "pass"]
    blocks += [list(_gate(gate, verbose)) for gate in gates[: len(gates) - len(passed)]]
    blocks += [[line for gate in passed for line in _in_a_line(gate)]] * bool(passed)
    if len(result.gates) > 1 or result.warnings:
        blocks.append(list(_totals(result)))
    lines = [line for block in blocks for line in [Line(), *block]][1:]
    return [replace(line, text=escape_ci_commands(line.text.rstrip())) for line in lines]


def _gate(gate: GateResult, verbose: bool) -> Iterator[Line]:
    for line in wrap(first_line(gate), rest="  "):
        yield Line(line, "yellow" if gate.partial else _VERDICT_COLOURS[gate.verdict], bold=True)
    yield Line(one_line(f"in {gate.id}"))
    if verbose or gate.partial:
        from pytest_evalgate.report.terminal_details import details

        yield from details(gate)
        return
    said = brief(gate)
    red = [Line()] * (gate.verdict != "pass")
    body = [*_said(said.notes), *(case_lines("Worst", said.case) if said.case else ())]
    body += _in_margin("Trace", [trace_line(line) for line in said.trace])
    body += _in_margin("Next", [one_line(command) for command in said.commands], bold=True)
    for block in (list(_said(said.changes)), list(metric_table(gate, said.metrics)), body):
        yield from red + block if block else ()
    yield from ranking_lines(gate)


def _in_a_line(gate: GateResult) -> Iterator[Line]:
    how = "recorded" if gate.recording else "unproven" if _is_unproven(gate) else ""
    yield Line(
        one_line(f"PASS {gate.id} ({count(gate.cases, 'case')}{how and f', {how}'})"), "green"
    )
    said = brief(gate)
    yield from _said([one for one in (*said.changes, *said.notes) if one.level == "warning"])


def _is_unproven(gate: GateResult) -> bool:
    return any(finding.kind is Kind.UNPROVEN for finding in gate.findings)


def _said(said: Sequence[Said]) -> Iterator[Line]:
    last = None
    for one in said:
        yield from labelled(
            "" if one.label == last else one.label, one.text, LEVEL_COLOURS.get(one.level)
        )
        last = one.label


def _in_margin(label: str, lines: Sequence[str], bold: bool = False) -> list[Line]:
    return [
        Line(f"{'' if n else label:<{MARGIN}}{line}", bold=bold) for n, line in enumerate(lines)
    ]


def trace_line(line: str) -> str:
    """A path stays whole, so that it can be clicked."""
    return fit(line, 400 if line.startswith('  File "') else WIDTH - MARGIN)


def case_lines(label: str, case: CaseChange) -> Iterator[Line]:
    scores = f"{case.metric} {number(case.before)} -> {number(case.after)}"
    yield from labelled(
        label, f"{fit(case.id, max(20, WIDTH - MARGIN - len(scores) - 2))}  {scores}"
    )
    for name, text in case_quotes(case):
        lead = f"{'':<{MARGIN}}  {name:<6} "
        yield from map(Line, wrap(text, lead, " " * len(lead)) if name == "why" else [lead + text])


def _totals(result: Result) -> Iterator[Line]:
    if len(result.gates) > 1:
        yield Line(tally(result), bold=True)
    for warning in result.warnings:
        yield from (Line(line, "yellow") for line in wrap(warning))


_NARROWEST_PLOT, _WIDEST_PLOT = 9, 21
_COLOURS: dict[str, Colour] = {
    "REGRESSED": "red",
    "UNDER FLOOR": "red",
    "DEAD": "yellow",
    "improved": "green",
}
_STATES = {
    "proven": "a control moved it",
    "insensitive": "a control did not move it",
    "saturated": "the same on every case",
    "dead": "DEAD",
}


def metric_table(gate: GateResult, metrics: Sequence[MetricResult]) -> Iterator[Line]:
    if not metrics:
        return
    if gate.recording or all(metric.n == 0 for metric in metrics):
        yield from _means_table(gate)
        return
    header = ["base", "now", "change", interval_title(gate.alpha)]
    figures = aligned([header, *([*mean_cells(m), _interval_cell(m)] for m in metrics)], gap=1)
    words = [status_word(metric, gate) for metric in metrics]
    room = WIDTH - len(figures[0]) - max(map(len, words)) - 3
    name_width = _name_width(metrics, room - _NARROWEST_PLOT)
    plot = _Plot(metrics, min(_WIDEST_PLOT, room - name_width))
    yield Line(f"{'metric':<{name_width}} {figures[0]} {plot.header()}".rstrip())
    for metric, cells, word in zip(metrics, figures[1:], words, strict=True):
        row = f"{cells} {plot.row(metric)} {word}"
        yield from _named(metric.name, name_width, row, _COLOURS.get(word))


def _interval_cell(metric: MetricResult) -> str:
    low, high = (number(end, signed=True).rjust(6) for end in (metric.ci_low, metric.ci_high))
    return "" if metric.ci_low is None else f"[{low}, {high}]"


def _named(name: str, width: int, rest: str, colour: Colour) -> Iterator[Line]:
    return (Line(line, colour) for line in labelled_row(fit(name, WIDTH), width, f" {rest}"))


def _means_table(gate: GateResult) -> Iterator[Line]:
    """With no baseline there is no change to draw."""
    rows = [["mean", "cases"]] + [
        [number(m.current_mean), f"{scored_cases(m, gate):,}"] for m in gate.metrics
    ]
    header, *figures = aligned(rows)
    width = _name_width(gate.metrics, WIDTH - 56)
    yield Line(f"{'metric':<{width}} {header}")
    for metric, cells in zip(gate.metrics, figures, strict=True):
        state = _STATES.get(metric.liveness, "") if metric.gated else "advisory"
        state = "" if metric.name == ANSWER_RATE and metric.liveness == "saturated" else state
        yield from _named(metric.name, width, f"{cells}  {state}", _COLOURS.get(state))


def _name_width(metrics: Sequence[MetricResult], most: int) -> int:
    widths = [cell_len(one_line(metric.name)) for metric in metrics]
    return max([len("metric"), *(width for width in widths if width <= most)])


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
