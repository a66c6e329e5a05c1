"""What a result shows of a comparison: each metric's figures, and the cases to look at first."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from pytest_evalgate.gate.errors import metric_errors
from pytest_evalgate.gate.pairing import Pairing
from pytest_evalgate.gate.regression import Comparison
from pytest_evalgate.gate.sample import Sample, overall
from pytest_evalgate.records.metric import ANSWER_RATE, MetricSpec
from pytest_evalgate.records.result import (
    CaseChange,
    Finding,
    Kind,
    Liveness,
    MetricResult,
    RefusalViews,
)
from pytest_evalgate.records.runs import (
    ArmRun,
    CaseRun,
    GateRuns,
    Trial,
    applies,
    overall_mean,
    trial_values,
)
from pytest_evalgate.stats.reliability import PassCount, pass_at, pass_hat
from pytest_evalgate.text.words import clip, count, number


def metric_result(
    comparison: Comparison, liveness: Liveness, pairing: Pairing, run: ArmRun
) -> MetricResult:
    sample, spec = comparison.sample, comparison.sample.spec
    cases = [case for case in run.cases if sample.tag is None or sample.tag in case.tags]
    scored = [
        c for c in pairing.scored_now(spec.name) if sample.tag is None or sample.tag in c.tags
    ]
    tallies = [] if spec.statistic else _pass_tallies(scored, spec)
    ks = range(1, min((runs for _, runs in tallies), default=0) + 1)
    result = MetricResult(
        name=sample.name,
        slice=sample.tag,
        status=comparison.status,
        liveness=liveness,
        gated=comparison.gated,
        direction=spec.direction,
        span=sample.span if sample.n else None,
        n=sample.n,
        groups=sample.independent if sample.grouped else None,
        baseline_mean=sample.levels[0] if sample.n else None,
        current_mean=sample.levels[1] if sample.n else overall(scored, spec),
        delta=sample.delta if sample.n else None,
        worse=sample.worse,
        better=sample.better,
        errors=len(metric_errors(replace(run, cases=cases), spec.name)),
        not_applicable=len(cases) - len(scored),
        refusals=refusal_views(scored, spec),
        pass_at_k=[pass_at(k, tallies) for k in ks],
        pass_hat_k=[pass_hat(k, tallies) for k in ks],
    )
    if not sample.enough:
        return result
    wanted = sample.test == "bootstrap" or (sample.settings.bootstrap and not spec.statistic)
    resampled = sample.bootstrap if wanted else None
    return replace(
        result,
        delta=sample.estimate.mean,
        ci_low=sample.interval[0],
        ci_high=sample.interval[1],
        dz=sample.estimate.dz,
        p_value=sample.p_value,
        p_adjusted=comparison.p_adjusted,
        p_capped=comparison.p_capped if comparison.shows_when_capped else None,
        mde=comparison.mde,
        noise=sample.noise,
        mcnemar_p=sample.mcnemar_p,
        bootstrap_low=resampled.low if resampled else None,
        bootstrap_high=resampled.high if resampled else None,
        permutation_p=sample.permutation_p,
        largest_drop=None if comparison.margin is None else sample.largest_drop,
    )


def _pass_tallies(cases: Sequence[CaseRun], spec: MetricSpec) -> list[PassCount]:
    """Empty unless every case was repeated, and every score is a pass or a fail."""
    if spec.name == ANSWER_RATE or not cases or any(len(case.trials) < 2 for case in cases):
        return []
    # A case that lost a score to a metric's error can't be asked about all k.
    whole = [v for case in cases if len(v := trial_values(case, spec)) == len(case.trials)]
    if any(value not in (spec.best, spec.worst) for values in whole for value in values):
        return []
    return [(sum(value == spec.best for value in values), len(values)) for values in whole]


def refusal_findings(runs: GateRuns, recording: bool) -> Iterator[Finding]:
    def tally(run: ArmRun, calling: bool) -> tuple[int, int]:
        trials = [t for case in run.cases if case.calls_for_answer == calling for t in case.trials]
        return sum(trial.refused for trial in trials), len(trials)

    refused, asked = tally(runs.candidate, True)
    harmless, _ = tally(runs.candidate, False)
    if refused:
        what = f"{refused:,} of {asked:,} refused where an answer was due"
        if runs.baseline and not recording:
            before, of = tally(runs.baseline, True)
            what += f" (baseline: {before:,}{f' of {of:,}' if of != asked else ''})"
        others = f" {harmless:,} more refused where none was." if harmless else ""
        yield Finding.of("note", Kind.REFUSALS, what, f"These score worst.{others}")
    elif harmless:
        what = f"{count(harmless, 'refusal')}, none where an answer was due"
        yield Finding.of("note", Kind.REFUSALS, what)


def repeat_findings(pairing: Pairing) -> Iterator[Finding]:
    unequal = [(len(b.trials), len(a.trials)) for b, a in pairing.pairs]
    if unequal := [(before, after) for before, after in unequal if before != after]:
        before, after = unequal[0]
        yield Finding.of(
            "warning",
            Kind.UNEQUAL_REPEATS,
            f"{count(len(unequal), 'case')} ran a different number of times, "
            f"such as {before} in the baseline and {after} now",
            "A drop must also pass a permutation test, which is less sensitive.",
        )


def refusal_views(cases: Sequence[CaseRun], spec: MetricSpec) -> RefusalViews | None:
    if spec.reads != "answer" or spec.name == ANSWER_RATE or spec.statistic:
        return None
    if not any(case.calls_for_answer for case in cases):
        return None
    raw, as_correct = overall_mean(cases, spec, "raw"), overall_mean(cases, spec, "as_correct")
    return RefusalViews(
        raw=raw,
        as_worst=overall_mean(cases, spec),
        answered_only=overall_mean(cases, spec, "answered_only"),
        as_correct=as_correct,
        inflation=None if raw is None or as_correct is None else as_correct - raw,
    )


MOST_KEPT = 20
LONGEST_TEXT = 2000


def worst_cases(
    samples: Sequence[Sample],
    regressed: Set[str],
    first: Sequence[str],
) -> list[CaseChange]:
    """Ids in `first` lead, then cases that lost on a regressed metric, by their total loss."""
    gated = [sample for sample in samples if not sample.spec.advisory]
    leading = set(first)
    losses: dict[str, tuple[tuple[bool, bool, bool, float], Sample, int]] = {}
    total: defaultdict[str, float] = defaultdict(float)
    for sample in gated:
        name = sample.name
        for index in (sample.change * sample.spec.sign < 0).nonzero()[0].tolist():
            case = sample.pairs[index][1].id
            loss = abs(float(sample.change[index])) / sample.span
            weight = (case in leading, name in regressed, sample.spec.name != ANSWER_RATE, loss)
            total[case] += loss
            if case not in losses or weight > losses[case][0]:
                losses[case] = (weight, sample, index)
    ranked = sorted(sorted(losses), key=lambda c: (losses[c][0][:2], total[c]), reverse=True)
    return [_change(*losses[case][1:]) for case in ranked[:MOST_KEPT]]


def _change(sample: Sample, index: int) -> CaseChange:
    before, after = sample.pairs[index]
    spec = sample.spec
    was, now = _telling_trial(before, spec, +1), _telling_trial(after, spec, -1)
    return CaseChange(
        id=after.id,
        metric=spec.name,
        before=float(sample.before[index]),
        after=float(sample.after[index]),
        question=after.question or before.question,
        text_before=_text(was),
        text_after=_text(now),
        reason=now.reasons.get(spec.name),
        error=now.error,
        refused=now.refused,
        line=after.line,
    )


def _telling_trial(case: CaseRun, spec: MetricSpec, end: int) -> Trial:
    """Among repeats, the best (+1) or the worst (-1)."""

    def merit(trial: Trial) -> tuple[bool, float]:
        alone = CaseRun(id=case.id, trials=[trial], calls_for_answer=case.calls_for_answer)
        values = trial_values(alone, spec)
        return bool(values), sum(values) * spec.sign * end

    return max(case.trials, key=merit)


def _text(trial: Trial) -> str | None:
    output = trial.output
    if output is not None and output.text is not None:
        return clip(output.text, LONGEST_TEXT)
    return None


def case_count(pairing: Pairing, comparisons: Sequence[Comparison]) -> str:
    whole = not (pairing.added or pairing.edited or pairing.removed)
    text = count(len(pairing.pairs), "case" if whole else "paired case")
    if not pairing.added:
        return text
    text += f"; {len(pairing.added):,} added"
    for spec in (c.sample.spec for c in comparisons if c.gated):
        added = [case for case in pairing.added if applies(spec.name, case)]
        if (average := overall(added, spec)) is not None:
            return f"{text}, with {spec.name} {number(average)}"
    return text
