"""A comparison as the figures that the result holds."""

from collections.abc import Iterator
from dataclasses import replace

from pytest_evalgate.gate.evidence import Evidence
from pytest_evalgate.gate.faults import metric_errors
from pytest_evalgate.gate.pairing import Pairing
from pytest_evalgate.gate.regression import Comparison
from pytest_evalgate.records.result import Finding, Liveness, MetricResult
from pytest_evalgate.records.run import Run
from pytest_evalgate.records.views import overall_mean, refusal_views
from pytest_evalgate.records.words import count


def metric_result(
    comparison: Comparison, liveness: Liveness, pairing: Pairing, run: Run
) -> MetricResult:
    sample, spec = comparison.sample, comparison.sample.spec
    scored = pairing.scored_now(spec.name)
    result = MetricResult(
        name=spec.name,
        status=comparison.status,
        liveness=liveness,
        gated=comparison.gated,
        direction=spec.direction,
        span=sample.span if sample.n else None,
        n=sample.n,
        groups=sample.independent if sample.grouped else None,
        baseline_mean=float(sample.before.mean()) if sample.n else None,
        current_mean=float(sample.after.mean()) if sample.n else overall_mean(scored, spec),
        delta=float(sample.change.mean()) if sample.n else None,
        worse=sample.worse,
        better=sample.better,
        errors=len(metric_errors(run, spec.name)),
        not_applicable=len(run.cases) - len(scored),
        refusals=refusal_views(scored, spec),
    )
    if not sample.enough:
        return result
    resampled = (
        sample.bootstrap if sample.settings.bootstrap or sample.test == "bootstrap" else None
    )
    return replace(
        result,
        delta=sample.estimate.mean,
        ci_low=sample.interval[0],
        ci_high=sample.interval[1],
        dz=sample.estimate.dz,
        p_value=sample.p_value,
        p_adjusted=comparison.p_adjusted,
        mde=sample.detectable_drop(comparison.corrected_alpha),
        mcnemar_p=sample.mcnemar_p,
        bootstrap_low=resampled.low if resampled else None,
        bootstrap_high=resampled.high if resampled else None,
        permutation_p=sample.permutation_p,
        largest_drop=None if comparison.margin is None else sample.largest_drop,
    )


def refusal_findings(evidence: Evidence) -> Iterator[Finding]:
    def tally(run: Run, calling: bool) -> tuple[int, int]:
        trials = [t for case in run.cases if case.calls_for_answer == calling for t in case.trials]
        return sum(trial.refused for trial in trials), len(trials)

    refused, asked = tally(evidence.candidate, True)
    harmless, _ = tally(evidence.candidate, False)
    if refused:
        what = f"{refused:,} of {asked:,} refused where an answer was due"
        if evidence.baseline and not evidence.recording:
            what += f" (baseline: {tally(evidence.baseline, True)[0]:,})"
        others = f" {harmless:,} more refused where none was." if harmless else ""
        yield Finding("note", "Refused", what, f"These score worst.{others}")
    elif harmless:
        what = f"{count(harmless, 'refusal')}, none where an answer was due"
        yield Finding("note", "Refused", what)


def repeat_findings(pairing: Pairing) -> Iterator[Finding]:
    unequal = [(len(b.trials), len(a.trials)) for b, a in pairing.pairs]
    if unequal := [(before, after) for before, after in unequal if before != after]:
        before, after = unequal[0]
        yield Finding(
            "warning",
            "Repeats",
            f"{count(len(unequal), 'case')} ran a different number of times, "
            f"such as {before} in the baseline and {after} now",
            "A drop must also pass a permutation test, which is less sensitive.",
        )
