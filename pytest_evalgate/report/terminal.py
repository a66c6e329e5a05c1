"""The report for a terminal or a CI log: verdict first, 80 columns, nothing by colour alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from rich.cells import cell_len

from pytest_evalgate.diagnose.summary import diagnosis_lines
from pytest_evalgate.records.cost import ArmCost, total_cost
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
    REFUSAL_TITLES,
    cases_to_show,
    first_line,
    mean_cells,
    next_steps,
    refusal_cells,
    remainder,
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
    indented,
    labelled,
    labelled_row,
    wrap,
)
from pytest_evalgate.text.sanitize import escape_ci_commands, one_line
from pytest_evalgate.text.words import count, duration, interval_title, money_text, number

WORST_SHOWN = 3
WORST_NAMED = 10
LOG_LINES = 2
TRACEBACK_LINES = 12
ARMS_SHOWN = 5
SECONDS_WORTH_TELLING = 10

_VERDICT_COLOURS: dict[Verdict, Colour] = {"pass": "green", "regressed": "red", "invalid": "red"}
_LEVEL_COLOURS: dict[Level, Colour] = {"regressed": "red", "invalid": "red", "warning": "yellow"}


def terminal_report(result: Result) -> list[Line]:
    blocks = [
        [Line(line, "red", True) for line in wrap(f"INVALID: {r}", rest="  ")]
        for r in result.reasons
    ]
    blocks += [list(_gate(gate)) for gate in worst_first(result.gates)]
    if len(result.gates) > 1 or result.warnings:
        blocks.append(list(_totals(result)))
    lines = [line for block in blocks for line in [Line(), *block]][1:]
    return [replace(line, text=escape_ci_commands(line.text.rstrip())) for line in lines]


def _totals(result: Result) -> Iterator[Line]:
    if len(result.gates) > 1:
        yield Line(tally(result), bold=True)
    for warning in result.warnings:
        yield from (Line(line, "yellow") for line in wrap(warning))


def _gate(gate: GateResult) -> Iterator[Line]:
    for line in wrap(first_line(gate), rest="  "):
        yield Line(line, "yellow" if gate.partial else _VERDICT_COLOURS[gate.verdict], bold=True)
    yield Line(one_line(f"in {gate.id}"))
    outage = gate.verdict == "invalid" and 2 * gate.errors > gate.cases  # its figures are no scores
    if gate.metrics and not outage:
        yield from (Line(), *_metric_table(gate))
    details = [
        *_findings(gate),
        *_repeats(gate),
        *_costs(gate),
        *_worst(gate),
        *diagnosis_lines(gate),
        *_tracebacks(gate),
        *_next(gate),
    ]
    yield from [Line(), *details] if details and gate.metrics else details


def _findings(gate: GateResult) -> Iterator[Line]:
    last = None
    for finding in gate.findings:
        if text := remainder(finding, gate):
            label, last = "" if finding.topic == last else finding.topic, finding.topic
            yield from labelled(label, text, _LEVEL_COLOURS.get(finding.level))
        if finding.kind is Kind.REFUSALS and _refusals_matter(gate):
            yield from _refusal_table(gate.metrics)


def _repeats(gate: GateResult) -> Iterator[Line]:
    repeated = [metric for metric in gate.metrics if metric.pass_at_k and metric.slice is None]
    if gate.settings.get("repeats") == "auto":  # k would differ from run to run
        return
    for index, metric in enumerate(repeated):
        k, once, always = len(metric.pass_at_k), metric.pass_at_k[-1], metric.pass_hat_k[-1]
        text = f"{metric.name} pass@{k} {number(once)} (any run), pass^{k} {number(always)} (all)"
        yield from labelled("" if index else "Repeats", text)


def _costs(gate: GateResult) -> Iterator[Line]:
    """A run that was quick and asked no model has no cost worth a line."""
    spends = [cost.task + cost.judge for cost in gate.costs]
    slow = sum(cost.seconds for cost in gate.costs) >= SECONDS_WORTH_TELLING
    unpaid = "replayed" if any(f.kind is Kind.REPLAYED for f in gate.findings) else "cached"
    if slow or any(spend.calls or spend.cached for spend in spends):
        for index, cost in enumerate(gate.costs[:ARMS_SHOWN]):
            yield from labelled("" if index else "Cost", _cost_line(cost, unpaid))
        if len(gate.costs) > ARMS_SHOWN:
            rest = gate.costs[ARMS_SHOWN:]
            yield from labelled(
                "", _cost_line(total_cost(count(len(rest), "more arm"), rest), unpaid)
            )


def _refusals_matter(gate: GateResult) -> bool:
    rate = next((metric for metric in gate.metrics if metric.name == ANSWER_RATE), None)
    if rate is None or rate.current_mean == 1:
        return False
    return gate.recording or bool(rate.worse or rate.better)


def _worst(gate: GateResult) -> Iterator[Line]:
    cases = cases_to_show(gate)
    if gate.partial == "cases":
        yield from (line for case in gate.worst for line in _chosen(case))
        return
    for index, case in enumerate(cases[:WORST_SHOWN]):
        scores = f"{case.metric} {number(case.before)} -> {number(case.after)}"
        yield from labelled("" if index else "Worst", f"{fit(case.id, 60)}  {scores}")
        yield from _case_details(case)
    if more := [fit(case.id, 40) for case in cases[WORST_SHOWN:WORST_NAMED]]:
        yield from labelled("", f"also {', '.join(more)}")


def _chosen(case: CaseChange) -> Iterator[Line]:
    yield from (Line(), *(replace(line, bold=True) for line in labelled("Case", case.id)))
    for label, text in case.facts:
        yield from labelled(label, text)
    for index, line in enumerate((case.log or "").splitlines()):
        yield Line(f"{'' if index else 'Printed':<{MARGIN}}{one_line(line)}")


def _case_details(case: CaseChange) -> Iterator[Line]:
    room = WIDTH - MARGIN - len('  before ""')
    before, after = _from_first_difference(case.text_before, case.text_after, room)
    same = before is not None and case.text_before == case.text_after
    for label, text in (("asked", case.question), ("before", before), ("now", after)):
        if text is not None and not (same and label == "before"):
            yield indented(
                f'  {"both" if same and label == "now" else label:<6} "{fit(text, room)}"'
            )
    if case.error:
        yield indented(f"  failed {fit(case.error, room)}")
    for line in (case.log or "").strip().splitlines()[-LOG_LINES:]:
        yield indented(f"  log    {fit(line, room)}")
    if case.reason:
        lead = " " * MARGIN + "  why    "
        yield from map(Line, wrap(fit(case.reason, 3 * room), lead, " " * len(lead)))


def _from_first_difference(
    before: str | None, after: str | None, room: int
) -> tuple[str | None, str | None]:
    """Two long answers that start alike would look the same once cut."""
    if before is None or after is None or before == after:
        return before, after
    shared = sum(
        1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(before, after, strict=False))
    )
    if shared < room // 2 or max(len(before), len(after)) <= room // (1 if before.isascii() else 2):
        return before, after
    start = shared - room // 4
    return "..." + before[start:], "..." + after[start:]


def _tracebacks(gate: GateResult) -> Iterator[Line]:
    for source, text in list(gate.tracebacks.items())[:2]:
        yield from labelled("Trace", f"the first error in {source or 'the task'}:")
        lines = [line for line in text.split("\n") if line.strip(" ~^")]
        # The user's own frame comes first, and the cause last.
        if len(lines) > TRACEBACK_LINES:
            lines = [*lines[:4], "  ...", *lines[5 - TRACEBACK_LINES :]]
        for line in lines:  # a path stays whole, so that it can be clicked
            yield indented(fit(line, 400 if line.startswith('  File "') else WIDTH - MARGIN))


def _next(gate: GateResult) -> Iterator[Line]:
    sentence, commands = next_steps(gate)
    if commands:
        yield from labelled("Next", sentence)
        yield from (Line(" " * MARGIN + one_line(command), bold=True) for command in commands)


_NARROWEST_PLOT, _WIDEST_PLOT = 9, 21
_COLOURS: dict[str, Colour] = {"REGRESSED": "red", "DEAD": "yellow", "improved": "green"}
_STATES = {
    "proven": "proven: a control moved it",
    "insensitive": "insensitive: a control did not move it",
    "saturated": "saturated: one value throughout",
    "dead": "DEAD",
}


def _metric_table(gate: GateResult) -> Iterator[Line]:
    metrics = gate.metrics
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
    if not all(metric.gated for metric in metrics):
        yield Line("In parentheses: advisory, which never fails the gate.")


def _interval_cell(metric: MetricResult) -> str:
    low, high = (number(end, signed=True).rjust(6) for end in (metric.ci_low, metric.ci_high))
    return "" if metric.ci_low is None else f"[{low}, {high}]"


def _named(name: str, width: int, rest: str, colour: Colour) -> Iterator[Line]:
    return (Line(line, colour) for line in labelled_row(fit(name, WIDTH), width, f" {rest}"))


def _refusal_table(metrics: Sequence[MetricResult]) -> Iterator[Line]:
    viewed = {metric.name: refusal_cells(metric.refusals) for metric in metrics if metric.refusals}
    figures = aligned([[title.lower() for title in REFUSAL_TITLES], *viewed.values()])
    names = ["", *(fit(name, WIDTH - MARGIN - len(figures[0]) - 2) for name in viewed)]
    for name, cells in zip(names, figures, strict=True) if viewed else ():
        yield from map(indented, labelled_row(name, max(map(cell_len, names)), f"  {cells}"))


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


def _cost_line(cost: ArmCost, unpaid: str) -> str:
    total = cost.task + cost.judge
    parts = [count(cost.runs, "run")] if cost.runs else []
    for noun, spend in (("model call", cost.task), ("judge call", cost.judge)):
        if spend.calls or spend.cached:
            cached = f" (+{spend.cached:,} {unpaid})" if spend.cached else ""
            parts.append(count(spend.calls, noun) + cached)
    if total.tokens:
        parts.append("at least " * bool(total.unmetered) + count(total.tokens, "token"))
    if total.money is not None:
        parts.append("at least " * bool(total.unpriced) + f"{money_text(total.money)} in money")
    return f"{cost.arm}: {', '.join([*parts, duration(cost.seconds)])}"
