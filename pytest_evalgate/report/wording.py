"""What every report says in the same words."""

import shlex
from collections import Counter
from collections.abc import Sequence

from pytest_evalgate.records.result import (
    CaseChange,
    Finding,
    GateResult,
    Kind,
    MetricResult,
    RefusalViews,
    Result,
    overall_verdict,
)
from pytest_evalgate.text.words import count, number

REFUSAL_TITLES = ("Raw", "As worst", "Answered", "As correct", "Inflation")
_SEVERITY = {"regressed": 0, "invalid": 1, "pass": 2}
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
    return next((word for word in ("smoke", "shard", "pass") if word in standings), "xfail")


def red_first(result: Result) -> list[GateResult]:
    return sorted(worst_first(result.gates), key=lambda gate: not gate.fails)


def tally(result: Result) -> str:
    standings = Counter(map(standing, red_first(result)))
    counts = ", ".join(f"{n:,} {word}" for word, n in standings.items())
    return f"{count(len(result.gates), 'gate')}: {counts}" if counts else "no gate ran"
