"""Two runs compared by the gate's own rule, though nothing here gates."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pytest_evalgate.gate.pairing import comparable, pair_cases
from pytest_evalgate.gate.regression import Comparison
from pytest_evalgate.gate.sample import Sample, paired_sample
from pytest_evalgate.records.diagnosis import Shift
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.run import Run
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.stats.paired import holm

_STATUS: dict[str, Any] = {
    "regressed": "worse",
    "improved": "better",
    "no_change": "unclear",
    "too_few": "too_few",
}


def samples_between(
    before: Run, after: Run, specs: Iterable[MetricSpec], settings: Settings
) -> list[Sample]:
    """One for each metric that both runs scored, in the same way, on some case."""
    pairs = pair_cases(before, after).pairs
    shared = (spec for spec in specs if comparable(spec, before))
    return [sample for spec in shared if (sample := paired_sample(pairs, spec, settings)).n]


def part_of(sample: Sample, rows: Sequence[int]) -> Sample:
    return Sample(
        spec=sample.spec,
        settings=sample.settings,
        pairs=[sample.pairs[row] for row in rows],
        repeats_before=[sample.repeats_before[row] for row in rows],
        repeats_after=[sample.repeats_after[row] for row in rows],
    )


def corrected_shifts(samples: Sequence[Sample], p_value: Callable[[Sample], float]) -> list[Shift]:
    """With Holm's correction over those that changed at all, whatever the gate's `correction`."""
    tested = [i for i, sample in enumerate(samples) if sample.enough and sample.change.any()]
    adjusted = dict(zip(tested, holm([p_value(samples[i]) for i in tested]), strict=True))
    return [
        shift_of(
            Comparison(sample=sample, p_adjusted=adjusted.get(i, 1) if sample.enough else None)
        )
        for i, sample in enumerate(samples)
    ]


def shift_of(comparison: Comparison) -> Shift:
    sample = comparison.sample
    low, high = sample.interval if sample.enough else (None, None)
    return Shift(
        metric=sample.spec.name,
        n=sample.n,
        before=float(sample.before.mean()),
        after=float(sample.after.mean()),
        delta=sample.estimate.mean if sample.enough else float(sample.change.mean()),
        worse=sample.worse,
        better=sample.better,
        status=_STATUS[comparison.status],
        ci_low=low,
        ci_high=high,
        p_value=sample.p_value if sample.enough else None,
    )
