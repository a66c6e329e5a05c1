"""A few cases, to check the wiring and project the cost. It gives no verdict."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_evalgate.gate.limits import second_try
from pytest_evalgate.gate.order import seeded_groups
from pytest_evalgate.gate.verdict import decide, from_findings
from pytest_evalgate.pipeline import Collected, Policy, Scope
from pytest_evalgate.records.case import Case
from pytest_evalgate.records.cost import total_cost
from pytest_evalgate.records.result import Finding, GateResult, Kind
from pytest_evalgate.records.runs import ROUNDS
from pytest_evalgate.report.wording import money_words
from pytest_evalgate.runner.context import Job, RunContext
from pytest_evalgate.text.words import count, duration, listing

_NO_VERDICT = Finding.of(
    "invalid", Kind.SMOKE, "no verdict", "For a verdict, drop --evalgate-smoke."
)
_ERRORS = {Kind.TASK_ERRORS, Kind.METRIC_ERRORS, Kind.CONTROL_ERRORS}
_OF_THE_WIRING = {*_ERRORS, Kind.BUDGET, Kind.MODEL_CALLS, Kind.CACHE, Kind.CONTROL_NOT_APPLIED}


class Smoke(Scope):
    journal_suffix = "-smoke"

    def __init__(self, size: int) -> None:
        self._size = size

    def cases(self, cases: Sequence[Case], seed: int) -> tuple[Sequence[Case], Sequence[Case]]:
        """From across the groups, so that their cost is typical."""
        singles = seeded_groups([replace(case, group=None) for case in cases], seed)
        ids = {case for (case,) in singles[: self._size]}
        drawn = [case for case in cases if case.id in ids]
        return drawn, drawn

    def follow_ups(self, job: Job) -> Sequence[Policy]:
        return [second_try]

    def result(self, context: RunContext, collected: Collected) -> GateResult:
        job = context.job
        decided = decide(job.id, collected.runs, job.settings, findings=collected.findings)
        decided = replace(decided, costs=context.meter.costs())
        return replace(_of_the_wiring(decided, len(context.case_set.cases)), place=job.place)


def _of_the_wiring(decided: GateResult, all_cases: int) -> GateResult:
    """Only faults in the wiring count: so few cases say nothing about quality."""
    kept = [f for f in decided.findings if f.kind in _OF_THE_WIRING]
    # One failure in a handful of cases is no accident.
    kept = [replace(f, level="invalid") if f.kind in _ERRORS else f for f in kept]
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
    parts += [money_words(total.money * scale, cost.dollars)] if total.money else []
    parts.append(duration(scale * cost.seconds))
    advice = "Controls that stop early take less, and loading a model happens only once."
    if result.settings["repeats"] == "auto":
        advice += (
            f"That is one round: recording takes up to {ROUNDS}, and a gated run under 2 on "
            "average."
        )
    if total.cached or total.unmetered:
        advice += " Tokens, money and time leave out calls that were cached or gave no usage."
    return Finding.of("note", Kind.PROJECTED_COST, f"about {listing(parts, 6)}", advice)
