"""Did a metric regress? The rule, with the correction over a gate's metrics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_evalgate.gate.sample import Pair, Sample, paired_sample
from pytest_evalgate.records.metric import ANSWER_RATE, MetricSpec
from pytest_evalgate.records.result import Finding, Kind, Status
from pytest_evalgate.records.runs import View
from pytest_evalgate.records.settings import Settings, for_metric
from pytest_evalgate.stats.paired import holm
from pytest_evalgate.text.words import count, interval, number, p_text


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """A sample, tested among the gate's other metrics."""

    sample: Sample
    p_adjusted: float | None = None  # None with too few pairs
    tests: int = 1  # how many metrics share alpha with it, itself included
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

    @property
    def status(self) -> Status:
        if self.p_adjusted is None:
            return "too_few"
        if self.p_adjusted >= self.alpha or self.excuse():
            return "no_change"
        return "regressed" if self.fell else "improved"

    @property
    def fell(self) -> bool:
        return self.sample.estimate.mean * self.sample.spec.sign < 0

    def excuse(self) -> str | None:
        """Why a change would not count, however small its p."""
        sample, settings = self.sample, self.sample.settings
        dz = sample.estimate.dz
        if dz is not None and abs(dz) <= settings.min_effect_size:
            return (
                "it is slight beside the spread between cases "
                f"(dz {dz:.2f}, min_effect_size {settings.min_effect_size:g})"
            )
        if abs(sample.estimate.mean) < sample.min_delta * (1 - 1e-9):
            return f"it is less than min_delta, {number(sample.min_delta)}"
        if sample.permutation_p is not None and sample.permutation_p >= self.alpha:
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
    view: View = "as_worst",
) -> list[Comparison]:
    """Each metric on all the pairs, and then each gated one on each gated slice."""
    samples = [paired_sample(pairs, spec, settings, view) for spec in specs]
    for tag in dict.fromkeys(settings.gated_slices):
        tagged = [pair for pair in pairs if tag in pair[1].tags]
        samples += [
            replace(paired_sample(tagged, spec, settings, view), tag=tag)
            for spec in specs
            if not spec.advisory
        ]
    return compare_all(samples, share)


def compare_all(samples: Sequence[Sample], share: float = 1.0) -> list[Comparison]:
    tested = {
        sample.name: sample
        for sample in samples
        if sample.enough and sample.settings.correction == "holm" and not sample.spec.advisory
    }
    listed = [name for name, sample in tested.items() if sample.spec.name != ANSWER_RATE]
    family = [sample for sample in tested.values() if sample.change.any()]
    adjusted = holm([sample.p_value for sample in family])
    corrected = {sample.name: p for sample, p in zip(family, adjusted, strict=True)}

    def compare(sample: Sample) -> Comparison:
        if not sample.enough:
            return Comparison(sample=sample)
        name = sample.name
        # An unchanged metric would join the family if it fell, and so might the other listed ones.
        tests = len(family) if name in corrected else len({name, *corrected, *listed})
        tests = tests if name in tested else 1
        return Comparison(
            sample=sample, p_adjusted=corrected.get(name, sample.p_value), tests=tests, share=share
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
        f"From {number(float(sample.before.mean()))} to {number(float(sample.after.mean()))}, "
        f"interval {interval(*sample.interval)}; {count(sample.worse, 'case')} got worse "
        f"and {sample.better:,} better."
    )
    what = movement(sample) + " through errors" * by_errors
    return Finding.of(
        "regressed", Kind.DROP, what, details, mended_by_recording=True, metrics=[sample.name]
    )


def near_miss_findings(comparison: Comparison, second_test: bool) -> Iterator[Finding]:
    """Explain an interval that lies wholly on the bad side of a metric that did not fail."""
    sample = comparison.sample
    if comparison.status != "no_change" or not comparison.gated or not comparison.fell:
        return
    if sample.p_value >= sample.settings.alpha:
        if sample.test == "mcnemar" and sample.estimate.p_value < sample.settings.alpha:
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
