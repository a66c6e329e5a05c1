"""A few cases, to check the wiring and project the cost. It gives no verdict."""

from dataclasses import replace

from pytest_evalgate.gate.verdict import from_findings
from pytest_evalgate.records.cost import total_cost
from pytest_evalgate.records.result import Finding, GateResult
from pytest_evalgate.text.words import count, duration, listing, money_text

_NO_VERDICT = Finding("invalid", "Smoke", "no verdict", "For a verdict, drop --evalgate-smoke.")
_OF_THE_WIRING = ("Errors", "Budget", "Model", "Cache")


def smoke_result(decided: GateResult, all_cases: int) -> GateResult:
    """Only faults in the wiring count: so few cases say nothing about quality."""
    unapplied = [
        f"{c.name} was not applied" for c in decided.controls if c.outcome == "not_applied"
    ]
    kept = [f for f in decided.findings if f.topic in _OF_THE_WIRING or f.what in unapplied]
    # One failure in a handful of cases is no accident.
    kept = [replace(f, level="invalid") if f.topic == "Errors" else f for f in kept]
    sound = all(finding.level != "invalid" for finding in kept)
    result = from_findings(
        decided.id, [*kept, _NO_VERDICT, _projection(decided, all_cases)] if sound else kept
    )
    return replace(
        result,
        headline=f"no verdict; ran {decided.cases:,} of {count(all_cases, 'case')}"
        if sound
        else result.headline,
        partial="smoke" if sound else None,
        metrics=[replace(metric, liveness="unproven") for metric in decided.metrics],
        costs=decided.costs,
        cases=decided.cases,
        tracebacks=decided.tracebacks,
        settings=decided.settings,
        runs=decided.runs,
    )


def _projection(result: GateResult, all_cases: int) -> Finding:
    scale = all_cases / max(1, result.cases)
    cost = total_cost("all", result.costs)
    task, judge, total = cost.task, cost.judge, cost.task + cost.judge
    amounts = {
        "task run": cost.runs,
        "model call": task.calls + task.cached,
        "judge call": judge.calls + judge.cached,
        "token": total.tokens,
    }
    parts = [count(round(n * scale), noun) for noun, n in amounts.items() if n]
    parts += [f"{money_text(total.money * scale)} in money"] if total.money else []
    parts.append(duration(scale * cost.seconds))
    advice = "Controls that stop early take less, and loading a model happens only once."
    if total.cached or total.unmetered:
        advice += " Tokens, money and time leave out calls that were cached or gave no usage."
    return Finding("note", "Full run", f"about {listing(parts, 6)}", advice)
