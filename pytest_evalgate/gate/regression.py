"""Did a metric regress? The rule, with the correction over a gate's metrics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pytest_evalgate.gate.sample import Pair, Sample, paired_sample
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import Finding, Kind, Status
from pytest_evalgate.records.settings import Settings, for_metric
from pytest_evalgate.stats.paired import holm, paired_mean
from pytest_evalgate.text.words import count, interval, number, p_text


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A sample, tested among the gate's other metrics."""

    sample: Sample
    p_adjusted: float | None = None  # None with too few pairs
    p_capped: float | None = None  # adjusted too; only for a metric that fell
    tests: int = 1  # how many metrics would share alpha with it in a drop, itself included
    share: float = 1.0  # of alpha, where this is not the gate's only test

    @property
    def name(self) -> str:
        return self.sample.name

    @property
    def gated(self) -> bool:
        return not self.sample.spec.advisory

    @property
    def alpha(self) -> float:
        return self.sample.settings.alpha * self.share

    @property
    def corrected_alpha(self) -> float:
        return self.alpha / self.tests

    @property
    def margin(self) -> float | None:
        whole = self.gated and self.sample.tag is None
        return for_metric(self.sample.settings.margin, self.name) if whole else None

    @cached_property
    def status(self) -> Status:
        if self.p_adjusted is None:
            return "too_few"
        if self.p_adjusted < self.alpha and not self.excuse():
            return "regressed" if self.fell else "improved"
        return "regressed" if self.shows_when_capped else "no_change"

    @cached_property
    def shows_when_capped(self) -> bool:
        """Whether it is a drop that large losses, or other metrics' losses, alone had hidden."""
        if self.p_adjusted is None or self.p_capped is None or self.p_capped >= self.alpha:
            return False
        hidden = self.p_adjusted >= self.alpha or bool(self.excuse())
        return hidden and not self.excuse(capped=True)

    @cached_property
    def smallest_drop(self) -> float | None:
        """That the test catches 4 times in 5. None if even the largest is missed too often."""
        return self.sample.smallest_drop(self.corrected_alpha)

    @property
    def mde(self) -> float:
        """The same for the gate's own test. The whole range where there is none."""
        sample, alpha = self.sample, self.corrected_alpha
        drop = self.smallest_drop or sample.span
        if sample.test == "mcnemar":  # which needs a few more cases than the t test
            more = sample.breaks_needed(alpha) - sample.breaks_needed(alpha, "t")
            drop = min(sample.span, drop + sample.span * more / sample.n)
        return drop

    @property
    def fell(self) -> bool:
        return self.sample.estimate.mean * self.sample.spec.sign < 0

    def excuse(self, capped: bool = False) -> str | None:
        """Why a change would not count, however small its p."""
        sample, settings = self.sample, self.sample.settings
        dz = sample.capped_dz if capped else sample.estimate.dz
        tested = sample.with_caps if capped else sample
        if dz is not None and abs(dz) <= settings.min_effect_size:
            return (
                "it is slight beside the spread between cases "
                f"(dz {dz:.2f}, min_effect_size {settings.min_effect_size:g})"
            )
        if abs(sample.estimate.mean) < tested.min_delta * (1 - 1e-9):
            return f"it is less than min_delta, {number(sample.min_delta)}"
        if tested.permutation_p is not None and tested.permutation_p >= self.alpha:
            return (
                f"the unequal repeats can explain it (permutation {p_text(sample.permutation_p)})"
            )
        if self.fell and self.margin is not None and sample.largest_drop <= self.margin:
            return f"a drop beyond the margin, {self.margin:g}, is ruled out"
        return None


def run_tests(
    pairs: Sequence[Pair],
    specs: Sequence[MetricSpec],
    settings: Settings,
    share: float = 1.0,
) -> list[Comparison]:
    """Each metric on all the pairs, and then each gated one on each gated slice."""
    samples = [paired_sample(pairs, spec, settings) for spec in specs]
    for tag in dict.fromkeys(settings.gated_slices):
        tagged = [pair for pair in pairs if tag in pair[1].tags]
        samples += [
            replace(paired_sample(tagged, spec, settings), tag=tag)
            for spec in specs
            if not spec.advisory
        ]
    return compare_all(samples, share)


def compare_all(samples: Sequence[Sample], share: float = 1.0) -> list[Comparison]:
    tested = [
        sample
        for sample in samples
        if sample.enough and sample.settings.correction == "holm" and not sample.spec.advisory
    ]
    family = [sample for sample in tested if sample.moved]
    adjusted = holm([sample.p_value for sample in family])
    corrected = {sample.name: p for sample, p in zip(family, adjusted, strict=True)}

    def compare(sample: Sample) -> Comparison:
        if not sample.enough:
            return Comparison(sample=sample)
        shares = any(other is sample for other in tested)
        others = [other for other in tested if shares and other is not sample]
        # Capping could take away all of a metric that only lost, and its share of alpha with it.
        rivals = [other for other in others if other.better]
        fell = sample.estimate.mean * sample.spec.sign < 0
        return Comparison(
            sample=sample,
            p_adjusted=corrected.get(sample.name, sample.p_value),
            p_capped=holm([s.capped_p for s in (sample, *rivals)])[0] if fell else None,
            tests=1 + sum(bool(other.better or other.rerun_noise[0]) for other in others),
            share=share,
        )

    return [compare(sample) for sample in samples]


def regressed_names(comparisons: Sequence[Comparison]) -> set[str]:
    return {c.name for c in comparisons if c.gated and c.status == "regressed"}


def movement(sample: Sample) -> str:
    change = sample.estimate.mean
    return f"{sample.name} {'fell' if change < 0 else 'rose'} {number(abs(change))}"


def drop_finding(comparison: Comparison, by_errors: bool) -> Finding:
    sample = comparison.sample
    details = (
        f"From {number(sample.levels[0])} to {number(sample.levels[1])}, "
        f"interval {interval(*sample.interval)}; {count(sample.worse, 'case')} got worse "
        f"and {sample.better:,} better."
    )
    what = movement(sample) + " through errors" * by_errors
    return Finding.of(
        "regressed", Kind.DROP, what, details, mended_by_recording=True, metrics=[sample.name]
    )


def capped_findings(comparison: Comparison) -> Iterator[Finding]:
    """Explain a drop whose interval holds 0, and name one that too few cases leave open."""
    sample, alpha = comparison.sample, comparison.corrected_alpha
    if not comparison.gated or not sample.enough or sample.capped is None:
        return
    if comparison.shows_when_capped:
        what = f"a few large losses widen the interval of {sample.name}"
        advice = f"With them capped the drop still shows ({p_text(comparison.p_capped)})."
        yield Finding.of("note", Kind.LARGE_LOSSES, what, advice, metrics=[sample.name])
    elif (
        comparison.status == "no_change"
        and paired_mean(sample.capped, sample.clusters).p_value < alpha <= sample.capped_p
        and not comparison.excuse(capped=True)
    ):
        few = count(sample.independent, "group" if sample.grouped else "case")
        what = f"{movement(sample)}, but {few} can't tell that from chance"
        advice = f"{count(sample.worse, 'case')} got worse. Look at the worst, and add cases."
        yield Finding.of("warning", Kind.LARGE_LOSSES, what, advice, metrics=[sample.name])


def _looks_real(comparison: Comparison) -> bool:
    sample = comparison.sample
    plain = sample.estimate.p_value < sample.settings.alpha or abs(sample.delta) >= comparison.mde
    return plain and abs(sample.delta) >= sample.min_delta


def near_miss_findings(comparison: Comparison, second_test: bool) -> Iterator[Finding]:
    """Explain an interval that lies wholly on the bad side of a metric that did not fail."""
    sample = comparison.sample
    if comparison.status != "no_change" or not comparison.gated or not comparison.fell:
        return
    if sample.p_value >= sample.settings.alpha:
        if sample.test == "swap" and _looks_real(comparison):
            what = f"{movement(sample)}, but too few cases moved to tell that from chance"
            advice = (
                f"The swap test decides ({p_text(sample.p_value)}). `floors` sets a hard limit."
            )
            yield Finding.of("warning", Kind.NEAR_MISS, what, advice, metrics=[sample.name])
        elif sample.test == "mcnemar" and sample.estimate.p_value < sample.settings.alpha:
            what = f"{movement(sample)}, but McNemar's test decides ({p_text(sample.p_value)})"
            yield Finding.of(
                "note",
                Kind.SLIGHT_DROP,
                what,
                "The interval shown is the t test's.",
                metrics=[sample.name],
            )
        return
    if excuse := comparison.excuse():
        yield Finding.of(
            "note", Kind.SLIGHT_DROP, f"{movement(sample)}, but {excuse}", metrics=[sample.name]
        )
        return
    if second_test:
        advice = "That is too little to fail a second comparison. Look at the worst cases."
        yield Finding.of("warning", Kind.NEAR_MISS, movement(sample), advice, metrics=[sample.name])
        return
    tests = f"{comparison.tests} metrics" if comparison.tests > 1 else "early stopping"
    yield Finding.of(
        "warning",
        Kind.NEAR_MISS,
        f"{movement(sample)}, and only the correction for {tests} saves it",
        f"Alone it would fail ({p_text(sample.p_value)}; corrected, "
        f"{p_text(comparison.p_adjusted)}). Look at the worst cases.",
        metrics=[sample.name],
    )
