"""What every report says in the same words, and which of it a brief one has room for."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

from pytest_evalgate.diagnose.summary import leads
from pytest_evalgate.records.cost import CANDIDATE, total_cost
from pytest_evalgate.records.metric import ANSWER_RATE
from pytest_evalgate.records.result import (
    CaseChange,
    Finding,
    GateResult,
    Kind,
    Level,
    MetricResult,
    RefusalViews,
    Result,
    overall_verdict,
)
from pytest_evalgate.text.layout import MARGIN, WIDTH, fit, labelled, split_command, wrap
from pytest_evalgate.text.words import clip, count, duration, listing, money_text, number

MOST_LINES = {"pass": 6, "regressed": 25, "invalid": 25}
MANY_GATES = 4  # from which a pass takes one line
METRICS_SHOWN = 5
SECONDS_WORTH_TELLING = 10
REFUSAL_TITLES = ("As scored", "As wrong", "Left out", "As right", "Gain")
_SEVERITY = {"regressed": 0, "invalid": 1, "pass": 2}
# A result keeps each finding's `topic` as it was released.
_LABELS = {
    Kind.SLIGHT_DROP: "Minor",
    Kind.NEAR_MISS: "Maybe",
    Kind.SATURATED: "Constant",
    Kind.INSENSITIVE: "Unmoved",
    Kind.MAX_MDE: "Too few",
    Kind.SMALL_SUITE: "Limit",
    Kind.UNPROVEN: "Control",
}
# These call for no action.
_QUIET = {
    *(Kind.SATURATED, Kind.SMALL_SUITE, Kind.FLAKY_CASES, Kind.FLIPPED_CASES, Kind.REPLAYED),
    *(Kind.REFUSALS, Kind.UNCONFIRMED_CASES, Kind.UNPROVEN),
}
_CHANGES = {Kind.CONFIG_CHANGED, Kind.MODEL_MOVED, Kind.NEW_REQUESTS, Kind.METRIC_CORRECTED}
# Notes that are shown whatever the room.
_NEEDED = {
    *(Kind.RECORDED, Kind.BASELINE_UNCHANGED, Kind.NOT_RECORDED, Kind.ANCHOR_RECORDED),
    *(Kind.HOW_READ, Kind.CLASSES_MOVED, Kind.NEW_TESTS, Kind.HYPOTHESIS, Kind.VERSUS),
}
_STATUS = {
    "regressed": "REGRESSED",
    "improved": "improved",
    "no_change": "no drop",
    "too_few": "too few",
}


def first_line(gate: GateResult) -> str:
    return ": ".join(first_line_parts(gate))


def first_line_parts(gate: GateResult) -> tuple[str, str]:
    """The verdict in capitals, and the headline."""
    expected = " (xfail)" if gate.expected_failure and gate.verdict != "pass" else ""
    stop = "." if ". " in gate.headline and gate.headline[-1] not in ".?" else ""
    return (gate.partial or gate.verdict).upper() + expected, gate.headline + stop


def worst_first(gates: Sequence[GateResult]) -> list[GateResult]:
    return sorted(gates, key=lambda gate: (gate.expected_failure, _SEVERITY[gate.verdict]))


def status_word(metric: MetricResult, gate: GateResult) -> str:
    """In parentheses for an advisory metric."""
    word = _STATUS[metric.status]
    fell = (metric.delta or 0) * (1 if metric.direction == "higher" else -1) < 0
    if metric.status == "no_change":
        word = "unclear" if fell else "no drop" if metric.direction == "higher" else "no rise"
    if word == "improved" and gate.verdict == "invalid":
        word = "untrusted"
    if any(f.kind is Kind.FLOOR and metric.name in f.metrics for f in gate.findings):
        word = word if word == "REGRESSED" else "UNDER FLOOR"
    if metric.liveness == "dead" and (word != "REGRESSED" or gate.verdict != "regressed"):
        word = "DEAD"
    elif word == "REGRESSED" and (not metric.gated or gate.verdict != "regressed"):
        word = "worse"
    elif metric.baseline_mean is None and metric.current_mean is not None:
        word = "no base"
    return word if metric.gated else f"({word})"


def mean_cells(metric: MetricResult) -> list[str]:
    """The baseline's, this run's, and the change."""
    means = (metric.baseline_mean, metric.current_mean)
    return [*map(number, means), number(metric.delta, signed=True)]


def scored_cases(metric: MetricResult, gate: GateResult) -> int:
    return metric.n or gate.cases - metric.not_applicable - metric.errors


def refusal_cells(views: RefusalViews) -> list[str]:
    means = (views.raw, views.as_worst, views.answered_only, views.as_correct)
    return [*map(number, means), number(views.inflation, signed=True)]


def remainder(finding: Finding, gate: GateResult) -> str:
    """What a finding adds to the first line and the table. May be empty."""
    if finding.kind is Kind.DROP:
        return ""
    in_the_line = finding.level == gate.verdict or finding.kind in (
        Kind.BROKEN_CASES,
        Kind.SMALL_SLICE,
    )
    said = in_the_line and finding.what in gate.headline
    return finding.advice if said else finding.text


def next_steps(gate: GateResult) -> tuple[str, list[str]]:
    """A sentence, and the commands that it speaks of."""
    if gate.verdict == "pass" or gate.partial or gate.place.test is None:
        return "", []
    test = shlex.quote(gate.place.test)
    base = gate.runs and gate.runs.base
    against = f" --evalgate-base={shlex.quote(base.ref)}" if base else ""
    check, record = f"pytest --evalgate{against} {test}", f"pytest --evalgate-update {test}"
    failing = [finding for finding in gate.findings if finding.decides]
    kinds = {finding.kind for finding in failing}
    if Kind.SHARDS_MISMATCH in kinds:  # it says what to do
        return "", []
    if not all(finding.mended_by_recording for finding in failing):
        return "After a fix, run it again.", [record if gate.recording else check]
    takes_a_reason = kinds & {Kind.NEEDS_REASON, Kind.DOUBT_AGAINST_BASE}
    if kinds == {Kind.LOWERED} or (gate.verdict == "invalid" and not takes_a_reason):
        return "Record the baseline, and commit it.", [record]
    option = "anchor" if Kind.DROP_AGAINST_ANCHOR in kinds else "update"
    accept = f'pytest --evalgate-{option} --evalgate-accept="why" {test}'
    change = "drop" if gate.verdict == "regressed" else "change"
    return f"After a fix, check it. If the {change} is intended, record it instead.", [
        check,
        accept,
    ]


def cases_to_show(gate: GateResult) -> list[CaseChange]:
    """The worst cases, unless the gate found their losses to be noise."""
    close = any(finding.kind in (Kind.NEAR_MISS, Kind.LARGE_LOSSES) for finding in gate.findings)
    if gate.verdict == "regressed" or close:
        return list(gate.worst)
    if any(finding.kind is Kind.FLIPPED_CASES for finding in gate.findings):
        return []
    broken = set(gate.broken)
    return [case for case in gate.worst if case.id in broken and case.error is None]


def has_changes(gate: GateResult) -> bool:
    return not gate.recording and any(metric.n for metric in gate.metrics)


def standing(gate: GateResult) -> str:
    """Its verdict, or why that does not turn the check red."""
    excused = gate.expected_failure and gate.verdict != "pass"
    return gate.partial or ("xfail" if excused else gate.verdict)


def overall_standing(result: Result) -> str:
    """Unlike the result's verdict, it is "regressed" or "invalid" only when the check is red."""
    red = [gate.verdict for gate in result.gates if gate.fails] + ["invalid"] * len(result.reasons)
    if red:
        return overall_verdict(red)
    standings = set(map(standing, result.gates))
    return next(
        (word for word in ("smoke", "shard", "cases", "added", "pass") if word in standings),
        "xfail",
    )


def red_first(result: Result) -> list[GateResult]:
    return sorted(worst_first(result.gates), key=lambda gate: not gate.fails)


def tally(result: Result) -> str:
    standings = Counter(map(standing, red_first(result)))
    counts = ", ".join(f"{n:,} {word}" for word, n in standings.items())
    return f"{count(len(result.gates), 'gate')}: {counts}" if counts else "no gate ran"


def label(finding: Finding) -> str:
    return _LABELS.get(finding.kind, finding.topic)


def run_name(arm: str) -> str:
    return {CANDIDATE: "your system", "probe": "metric checks"}.get(arm, arm)


def money_words(money: float, dollars: bool) -> str:
    return f"${money_text(money)}" if dollars else f"a cost of {money_text(money)}"


def case_quotes(case: CaseChange) -> Iterator[tuple[str, str]]:
    """Each a label and a text that fits a line, but for the reason."""
    room = WIDTH - MARGIN - len('  before ""')
    before, after = _from_first_difference(case.text_before, case.text_after, room)
    same = before is not None and case.text_before == case.text_after
    for name, text in (("asked", case.question), ("before", before), ("now", after)):
        if text is not None and not (same and name == "before"):
            yield "both" if same and name == "now" else name, f'"{fit(text, room)}"'
    yield from [("failed", fit(case.error, room))] if case.error else ()
    yield from [("why", fit(case.reason, 2 * room - 10))] if case.reason else ()
    yield from (("log", fit(line, room)) for line in (case.log or "").strip().splitlines()[-2:])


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


def trace_lines(trace: str, most: int) -> list[str]:
    """The user's own frame comes first, and the cause last."""
    lines = [line for line in trace.split("\n") if line.strip(" ~^")]
    head = most // 3
    return lines if len(lines) <= most else [*lines[:head], "  ...", *lines[head + 1 - most :]]


class Said(NamedTuple):
    label: str
    text: str
    level: Level = "note"
    short: str | None = None  # where there is no room for `text`. None leaves it out.
    is_change: bool = False

    def size(self) -> int:
        return len(list(labelled(self.label, self.text)))


@dataclass(frozen=True, slots=True, kw_only=True)
class Brief:
    """A gate's report in the order in which it is read, within `MOST_LINES` of a terminal."""

    changes: Sequence[Said] = ()
    metrics: Sequence[MetricResult] = ()
    notes: Sequence[Said] = ()
    case: CaseChange | None = None
    trace: Sequence[str] = ()
    commands: Sequence[str] = ()


def brief(gate: GateResult) -> Brief:
    red = gate.verdict != "pass"
    outage = gate.verdict == "invalid" and 2 * gate.errors > gate.cases  # its figures are no scores
    metrics = _worth_a_row(gate) if red and not outage and has_changes(gate) else []
    case = next(iter(cases_to_show(gate)), None) if gate.verdict == "regressed" else None
    erred = any(
        f.decides and f.kind in (Kind.TASK_ERRORS, Kind.METRIC_ERRORS) for f in gate.findings
    )
    trace = trace_lines(next(iter(gate.tracebacks.values()), ""), 6) if erred else []
    commands = _commands(gate, case)
    used = len(list(wrap(first_line(gate), rest="  "))) + 1 + len(trace) + len(commands) + red
    used += len(metrics) + 2 if metrics else 0
    used += 1 + sum(1 + (len(text) > 62) for _, text in case_quotes(case)) if case else 0
    said = _fitted(list(_worth_saying(gate)), MOST_LINES[gate.verdict] - used - red)
    return Brief(
        changes=[one for one in said if one.is_change],
        metrics=metrics,
        notes=[one for one in said if not one.is_change],
        case=case,
        trace=trace,
        commands=commands,
    )


def _fitted(said: Sequence[Said], room: int) -> list[Said]:
    """Each gets its short form, and then, in their order, its whole if there is room."""
    kept = [one._replace(text=one.short or "") for one in said]
    room -= sum(one.size() for one in kept if one.text)
    for at, whole in enumerate(said):
        more = whole.size() - (kept[at].size() if kept[at].text else 0)
        if more <= max(room, 0):
            kept[at], room = whole, room - more
    return [one for one in kept if one.text]


def _worth_a_row(gate: GateResult) -> list[MetricResult]:
    """What fell comes first. `answer_rate` counts only once it has moved."""
    named = {name for finding in gate.findings if finding.decides for name in finding.metrics}
    rows = [
        metric
        for metric in gate.metrics
        if metric.name in named
        or metric.worse
        or metric.better
        or not (metric.name.partition("[")[0] == ANSWER_RATE or metric.slice)
    ]
    rows.sort(key=lambda m: (m.name not in named, not m.gated, m.status != "regressed"))
    return rows[:METRICS_SHOWN]


def _worth_saying(gate: GateResult) -> Iterator[Said]:
    """From the most needed. Those with a short form are never left out."""
    shown = [f for f in gate.findings if f.decides or f.kind not in _QUIET]
    yield from _reasons([f for f in shown if f.decides], gate)
    changes = [f for f in shown if f.kind in _CHANGES and not f.decides]
    for at, change in enumerate(changes):
        text = change.what if change.what.endswith('"') and not change.advice else change.text
        short = clip(change.what, 140) if at < 2 * (gate.verdict != "pass") else None
        yield Said("Changed", text, change.level, short or _must(change), is_change=True)
    same = [Said(label(f), f.text, short=f.text) for f in shown if f.kind is Kind.SAME_REPLIES]
    yield from same
    for lead in () if same else leads(gate):
        yield Said(lead.topic, " ".join(filter(None, [lead.text, lead.command])))
    rest = [f for f in shown if not f.decides and f not in changes]
    rest = [finding for finding in rest if not _is_routine(finding, gate)]
    for finding in _merged(rest):
        if (text := remainder(finding, gate)) and (short := _must(finding)):
            yield Said(label(finding), text, finding.level, short if text == finding.text else None)
    yield from _unscored(gate)
    yield from _cost(gate)
    yield from _proof(gate) if gate.verdict == "pass" else ()
    yield from (Said(label(f), f.text) for f in rest if not _must(f))


def _is_routine(finding: Finding, gate: GateResult) -> bool:
    """Once a gate has regressed, nobody asks whether it could."""
    if finding.kind in (Kind.CONTROL, Kind.INSENSITIVE):
        return finding.level == "note" or gate.verdict == "regressed"
    return finding.kind is Kind.SAME_REPLIES or (
        finding.kind is Kind.SECOND_LOOK and not finding.metrics
    )


def _must(finding: Finding) -> str | None:
    if finding.level != "warning" and finding.kind not in _NEEDED:
        return None
    if split_command(finding.text)[1]:
        return finding.text
    more = finding.level == "warning" and bool(finding.advice)
    return f"{finding.what}.{' (-v says more)' * more}"


def _reasons(deciding: Sequence[Finding], gate: GateResult) -> Iterator[Said]:
    for at, finding in enumerate(_merged(deciding)):
        if text := remainder(finding, gate):
            short = f"{finding.what}." if text == finding.text and at < 6 else None
            whole = not at and gate.verdict == "invalid"  # it holds the fix
            yield Said(label(finding), text, finding.level, text if whole else short)


def _merged(findings: Sequence[Finding]) -> Iterator[Finding]:
    """One bad output fails every metric in the same way."""
    errors = [finding for finding in findings if finding.kind is Kind.METRIC_ERRORS]
    for finding in findings:
        if finding not in errors[1:]:
            others = [name for other in errors[1:] for name in other.metrics]
            also = f" So did {listing(others, 3)}." * (finding in errors[:1] and bool(others))
            yield replace(finding, advice=finding.advice + also)


def _unscored(gate: GateResult) -> Iterator[Said]:
    gaps = [m for m in gate.metrics if m.not_applicable and m.name != ANSWER_RATE and not m.slice]
    if gaps and gate.verdict == "pass":
        each = [f"{metric.not_applicable:,} by {metric.name}" for metric in gaps]
        yield Said("Unscored", f"Of {count(gate.cases, 'case')}, {listing(each, 2)}.")


def _proof(gate: GateResult) -> Iterator[Said]:
    seen = next((c for c in gate.controls if c.outcome == "detected" and c.targets), None)
    if seen and (target := seen.targets[0]).delta is not None:
        moves = "falls" if target.delta < 0 else "rises"
        how = f"{target.metric} {moves} {number(abs(target.delta))}"
        yield Said("Control", f"Under {seen.name} {how}, so the gate is not blind.")
    for finding in (f for f in gate.findings if f.kind is Kind.UNPROVEN and not gate.controls):
        yield Said("Control", finding.text)


def _cost(gate: GateResult) -> Iterator[Said]:
    """A run that was quick and asked no model has no cost worth a line."""
    cost = total_cost("", gate.costs)
    spend = cost.task + cost.judge
    if not (spend.calls or spend.cached or cost.seconds >= SECONDS_WORTH_TELLING):
        return
    parts = [count(spend.calls, "model call")] * bool(spend.calls or spend.cached)
    if spend.money is not None:
        parts.append("at least " * bool(spend.unpriced) + money_words(spend.money, cost.dollars))
    elif spend.calls:
        known = "at least " * bool(spend.unmetered) + count(spend.tokens, "token")
        parts.append(known if spend.tokens else "tokens unknown")
    parts += [duration(cost.seconds)] * (cost.seconds >= SECONDS_WORTH_TELLING)
    free = f" Another {spend.cached:,} {'was' if spend.cached == 1 else 'were'} {unpaid(gate)}."
    text = f"{', '.join(parts)}.{free * bool(spend.cached)}"
    yield Said("Cost", text, short=text if unpaid(gate) == "replayed" else None)


def unpaid(gate: GateResult) -> str:
    return "replayed" if any(f.kind is Kind.REPLAYED for f in gate.findings) else "reused"


def _commands(gate: GateResult, case: CaseChange | None) -> list[str]:
    _, commands = next_steps(gate)
    if case is None or not commands or gate.place.test is None:
        return commands
    debug = f"pytest --evalgate-case={shlex.quote(case.id)} {shlex.quote(gate.place.test)}"
    # A workflow command or a line break in an id must not be offered for pasting.
    usable = case.id.isprintable() and len(case.id) <= 100
    return ["evalgate explain", *([debug] if usable else commands[:1]), *commands[1:]]
