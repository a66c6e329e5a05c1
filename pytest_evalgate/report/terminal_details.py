"""All that the terminal report has to say, as -v and a run with no verdict show it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.cells import cell_len

from pytest_evalgate.diagnose.summary import diagnosis_lines
from pytest_evalgate.records.cost import ArmCost, total_cost
from pytest_evalgate.records.metric import ANSWER_RATE
from pytest_evalgate.records.result import (
    CaseChange,
    GateResult,
    Kind,
    MetricResult,
)
from pytest_evalgate.report.terminal import LEVEL_COLOURS, case_lines, metric_table, trace_line
from pytest_evalgate.report.wording import (
    REFUSAL_TITLES,
    SECONDS_WORTH_TELLING,
    cases_to_show,
    has_changes,
    label,
    money_words,
    next_steps,
    refusal_cells,
    remainder,
    run_name,
    trace_lines,
    unpaid,
)
from pytest_evalgate.text.layout import (
    MARGIN,
    WIDTH,
    Line,
    aligned,
    fit,
    indented,
    labelled,
    labelled_row,
)
from pytest_evalgate.text.sanitize import one_line
from pytest_evalgate.text.words import count, duration, number

WORST_SHOWN = 3
WORST_NAMED = 10
TRACEBACK_LINES = 12
ARMS_SHOWN = 5


def details(gate: GateResult) -> Iterator[Line]:
    outage = gate.verdict == "invalid" and 2 * gate.errors > gate.cases  # its figures are no scores
    if gate.metrics and not outage:
        yield from (Line(), *metric_table(gate, gate.metrics))
        if has_changes(gate) and not all(metric.gated for metric in gate.metrics):
            yield Line("In parentheses: advisory, which never fails the gate.")
    rest = [
        *_findings(gate),
        *_repeats(gate),
        *_costs(gate),
        *_worst(gate),
        *diagnosis_lines(gate),
        *_tracebacks(gate),
        *_next(gate),
    ]
    yield from [Line(), *rest] if rest and gate.metrics else rest


def _findings(gate: GateResult) -> Iterator[Line]:
    last = None
    for finding in gate.findings:
        if text := remainder(finding, gate):
            own, last = "" if label(finding) == last else label(finding), label(finding)
            yield from labelled(own, text, LEVEL_COLOURS.get(finding.level))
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
    free = "replayed" if unpaid(gate) == "replayed" else "cached"
    if slow or any(spend.calls or spend.cached for spend in spends):
        for index, cost in enumerate(gate.costs[:ARMS_SHOWN]):
            yield from labelled("" if index else "Cost", _cost_line(cost, free))
        if len(gate.costs) > ARMS_SHOWN:
            rest = gate.costs[ARMS_SHOWN:]
            yield from labelled("", _cost_line(total_cost(count(len(rest), "other"), rest), free))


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
        yield from case_lines("" if index else "Worst", case)
    if more := [fit(case.id, 40) for case in cases[WORST_SHOWN:WORST_NAMED]]:
        yield from labelled("", f"also {', '.join(more)}")


def _chosen(case: CaseChange) -> Iterator[Line]:
    yield from (Line(), *(replace(line, bold=True) for line in labelled("Case", case.id)))
    for name, text in case.facts:
        yield from labelled(name, text)
    for index, line in enumerate((case.log or "").splitlines()):
        yield Line(f"{'' if index else 'Printed':<{MARGIN}}{one_line(line)}")


def _tracebacks(gate: GateResult) -> Iterator[Line]:
    for source, text in list(gate.tracebacks.items())[:2]:
        yield from labelled("Trace", f"the first error in {source or 'the task'}:")
        yield from (indented(trace_line(line)) for line in trace_lines(text, TRACEBACK_LINES))


def _next(gate: GateResult) -> Iterator[Line]:
    sentence, commands = next_steps(gate)
    if commands:
        yield from labelled("Next", sentence)
        yield from (Line(" " * MARGIN + one_line(command), bold=True) for command in commands)


def _refusal_table(metrics: Sequence[MetricResult]) -> Iterator[Line]:
    viewed = {metric.name: refusal_cells(metric.refusals) for metric in metrics if metric.refusals}
    figures = aligned([[title.lower() for title in REFUSAL_TITLES], *viewed.values()])
    names = ["", *(fit(name, WIDTH - MARGIN - len(figures[0]) - 2) for name in viewed)]
    for name, cells in zip(names, figures, strict=True) if viewed else ():
        yield from map(indented, labelled_row(name, max(map(cell_len, names)), f"  {cells}"))


def _cost_line(cost: ArmCost, free: str) -> str:
    total = cost.task + cost.judge
    parts = [count(cost.runs, "run")] if cost.runs else []
    for noun, spend in (("model call", cost.task), ("judge call", cost.judge)):
        if spend.calls or spend.cached:
            cached = f" (+{spend.cached:,} {free})" if spend.cached else ""
            parts.append(count(spend.calls, noun) + cached)
    if total.tokens:
        parts.append("at least " * bool(total.unmetered) + count(total.tokens, "token"))
    if total.money is not None:
        parts.append("at least " * bool(total.unpriced) + money_words(total.money, cost.dollars))
    return f"{run_name(cost.arm)}: {', '.join([*parts, duration(cost.seconds)])}"
