"""The cases to look at first."""

from collections import defaultdict
from collections.abc import Sequence, Set

from pytest_evalgate.gate.sample import Sample
from pytest_evalgate.records.metric import ANSWER_RATE, MetricSpec
from pytest_evalgate.records.result import CaseChange
from pytest_evalgate.records.run import CaseRun, Trial
from pytest_evalgate.records.views import trial_values
from pytest_evalgate.records.words import clip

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
