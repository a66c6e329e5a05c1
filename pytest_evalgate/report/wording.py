"""What every report says in the same words."""

import shlex
from collections.abc import Sequence

from pytest_evalgate.records.result import Finding, GateResult, MetricResult

_SEVERITY = {"regressed": 0, "invalid": 1, "pass": 2}
_STATUS = {
    "regressed": "REGRESSED",
    "improved": "improved",
    "no_change": "no drop",
    "too_few": "too few",
}


def first_line(gate: GateResult) -> str:
    expected = " (xfail)" if gate.expected_failure and gate.verdict != "pass" else ""
    stop = "." if ". " in gate.headline and gate.headline[-1] not in ".?" else ""
    return f"{(gate.partial or gate.verdict).upper()}{expected}: {gate.headline}{stop}"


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


def remainder(finding: Finding, gate: GateResult) -> str:
    """What a finding adds to the first line and the table. May be empty."""
    if finding.topic == "Drop":
        return ""
    said = finding.level == gate.verdict and finding.what in gate.headline
    return finding.advice if said else finding.text


def next_steps(gate: GateResult) -> tuple[str, list[str]]:
    """A sentence, and the commands that it speaks of."""
    if gate.verdict == "pass" or gate.partial or gate.place.test is None:
        return "", []
    test = shlex.quote(gate.place.test)
    base = gate.runs and gate.runs.base
    against = f" --evalgate-base={shlex.quote(base.ref)}" if base else ""
    check, record = f"pytest --evalgate{against} {test}", f"pytest --evalgate-update {test}"
    failing = [f for f in gate.findings if f.level in ("regressed", "invalid")]
    if any(finding.topic == "Shards" for finding in failing):  # it says what to do
        return "", []
    if not all(finding.mended_by_recording for finding in failing):
        return "After a fix, run it again.", [record if gate.recording else check]
    topics = {finding.topic for finding in failing}
    if topics == {"Lowered"} or (gate.verdict == "invalid" and "Base" not in topics):
        return "Record the baseline, and commit it.", [record]
    option = "anchor" if "Anchor" in topics else "update"
    accept = f'pytest --evalgate-{option} --evalgate-accept="why" {test}'
    change = "drop" if gate.verdict == "regressed" else "change"
    return f"After a fix, check it. If the {change} is intended, record it instead.", [
        check,
        accept,
    ]
