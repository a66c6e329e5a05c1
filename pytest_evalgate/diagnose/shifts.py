"""Two runs compared by the gate's own rule, though nothing here gates."""

from collections.abc import Callable, Sequence
from typing import Any

from pytest_evalgate.gate.regression import Comparison
from pytest_evalgate.gate.sample import Sample
from pytest_evalgate.records.diagnosis import (
    Effect,
    Shift,
)
from pytest_evalgate.stats.paired import holm
from pytest_evalgate.text.words import interval, number

STATUS_MARKS = {"worse": "worse", "better": "better", "unclear": "", "too_few": "too few"}
_STATUS: dict[str, Any] = {
    "regressed": "worse",
    "improved": "better",
    "no_change": "unclear",
    "too_few": "too_few",
}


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
    tested = [i for i, sample in enumerate(samples) if sample.enough and sample.moved]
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
        before=sample.levels[0],
        after=sample.levels[1],
        delta=sample.estimate.mean if sample.enough else sample.delta,
        worse=sample.worse,
        better=sample.better,
        status=_STATUS[comparison.status],
        ci_low=low,
        ci_high=high,
        p_value=sample.p_value if sample.enough else None,
    )


def _interval_text(of: Shift | Effect) -> str:
    return "-" if of.ci_low is None else interval(of.ci_low, of.ci_high)


def change_cells(of: Shift | Effect) -> list[str]:
    return [number(of.delta, signed=True), _interval_text(of)]


def shift_row(label: str, shift: Shift) -> list[str]:
    return [
        label,
        number(shift.before),
        number(shift.after),
        *change_cells(shift),
        STATUS_MARKS[shift.status],
    ]
