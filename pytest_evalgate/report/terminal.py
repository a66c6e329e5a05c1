"""The report for a terminal or a CI log: verdict first, 80 columns, nothing by colour alone."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from pytest_evalgate.records.cost import total_cost
from pytest_evalgate.records.metric import ANSWER_RATE
from pytest_evalgate.records.result import CaseChange, GateResult, Level, Result, Verdict
from pytest_evalgate.records.words import count, number
from pytest_evalgate.report.case_rows import cases_to_show
from pytest_evalgate.report.cost import cost_line
from pytest_evalgate.report.diagnosis import diagnosis_lines
from pytest_evalgate.report.figures import tally
from pytest_evalgate.report.inert import defused, one_line
from pytest_evalgate.report.layout import MARGIN, WIDTH, Colour, Line, fit, indented, labelled, wrap
from pytest_evalgate.report.table import metric_table, refusal_table
from pytest_evalgate.report.wording import first_line, next_steps, remainder, worst_first

WORST_SHOWN = 3
WORST_NAMED = 10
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
    return [replace(line, text=defused(line.text.rstrip())) for line in lines]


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
        yield from (Line(), *metric_table(gate))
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
        if finding.topic == "Refused" and _refusals_matter(gate):
            yield from refusal_table(gate.metrics)


def _repeats(gate: GateResult) -> Iterator[Line]:
    repeated = [metric for metric in gate.metrics if metric.pass_at_k and metric.slice is None]
    for index, metric in enumerate(repeated):
        k, once, always = len(metric.pass_at_k), metric.pass_at_k[-1], metric.pass_hat_k[-1]
        text = f"{metric.name} pass@{k} {number(once)} (any run), pass^{k} {number(always)} (all)"
        yield from labelled("" if index else "Repeats", text)


def _costs(gate: GateResult) -> Iterator[Line]:
    """A run that was quick and asked no model has no cost worth a line."""
    spends = [cost.task + cost.judge for cost in gate.costs]
    slow = sum(cost.seconds for cost in gate.costs) >= SECONDS_WORTH_TELLING
    if slow or any(spend.calls or spend.cached for spend in spends):
        for index, cost in enumerate(gate.costs[:ARMS_SHOWN]):
            yield from labelled("" if index else "Cost", cost_line(cost))
        if len(gate.costs) > ARMS_SHOWN:
            rest = gate.costs[ARMS_SHOWN:]
            yield from labelled("", cost_line(total_cost(count(len(rest), "more arm"), rest)))


def _refusals_matter(gate: GateResult) -> bool:
    rate = next((metric for metric in gate.metrics if metric.name == ANSWER_RATE), None)
    if rate is None or rate.current_mean == 1:
        return False
    return gate.recording or bool(rate.worse or rate.better)


def _worst(gate: GateResult) -> Iterator[Line]:
    cases = cases_to_show(gate)
    for index, case in enumerate(cases[:WORST_SHOWN]):
        scores = f"{case.metric} {number(case.before)} -> {number(case.after)}"
        yield from labelled("" if index else "Worst", f"{fit(case.id, 60)}  {scores}")
        yield from _case_details(case)
    if more := [fit(case.id, 40) for case in cases[WORST_SHOWN:WORST_NAMED]]:
        yield from labelled("", f"also {', '.join(more)}")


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
