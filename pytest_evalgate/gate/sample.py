"""One metric's paired scores, and what they say about a change."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np

from pytest_evalgate.gate.pairing import comparable, pair_cases
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import Noise
from pytest_evalgate.records.runs import (
    ArmRun,
    CaseRun,
    applies,
    mean,
    overall_mean,
    span_of,
    trial_values,
)
from pytest_evalgate.records.settings import Settings, for_metric
from pytest_evalgate.stats.paired import (
    ROUNDING,
    Clusters,
    Floats,
    PairedMean,
    capped_losses,
    cluster_numbers,
    differences,
    mcnemar_p,
    paired_mean,
    tango_lower_bound,
    unseen_share,
)
from pytest_evalgate.stats.power import Forecast, breaks_needed, repeat_noise, spread_of
from pytest_evalgate.stats.resample import Bootstrap, bootstrap, permutation_p

Pair = tuple[CaseRun, CaseRun]

MIN_DELTA_OF_RANGE = 0.001
MIN_DELTA_OF_COST = 0.1
# On fewer or less even groups, the best cap alone blocks up to 9% of unchanged runs.
FEW_TO_CAP = 30
FEW_MOVED = 10  # as under replay, where the other cases have no noise
EVEN_ENOUGH = 0.8  # of the degrees of freedom that even groups would have


@dataclass(frozen=True, kw_only=True)
class Sample:
    spec: MetricSpec
    settings: Settings
    pairs: Sequence[Pair]  # those with a value on both sides
    repeats_before: Sequence[Sequence[float]]
    repeats_after: Sequence[Sequence[float]]
    tag: str | None = None  # of a gated slice

    @property
    def name(self) -> str:
        return self.spec.name if self.tag is None else f"{self.spec.name}[{self.tag}]"

    @property
    def n(self) -> int:
        return len(self.pairs)

    @cached_property
    def before(self) -> Floats:
        return np.array([mean(values) for values in self.repeats_before], dtype=float)

    @cached_property
    def after(self) -> Floats:
        return np.array([mean(values) for values in self.repeats_after], dtype=float)

    @cached_property
    def change(self) -> Floats:
        return differences(self.after, self.before)

    @cached_property
    def levels(self) -> tuple[float, float]:
        """The metric's figure before and after."""
        return float(self.before.mean()), float(self.after.mean())

    @property
    def delta(self) -> float:
        return float(self.change.mean())

    @property
    def moved(self) -> bool:
        return bool(self.change.any())

    @property
    def at_worst(self) -> bool:
        """Whether the baseline left it nowhere to fall."""
        return bool((self.before == self.spec.worst).all())

    @cached_property
    def clusters(self) -> Clusters:
        return cluster_numbers([after.group or before.group for before, after in self.pairs])

    @property
    def independent(self) -> int:
        """The number of groups, counting each case without one."""
        return int(self.clusters.max()) + 1 if self.n else 0

    @property
    def grouped(self) -> bool:
        return self.independent < self.n

    @property
    def fewest(self) -> int:
        return self.settings.min_paired_samples

    @property
    def enough(self) -> bool:
        return self.independent >= self.fewest

    @property
    def worse(self) -> int:
        return int(np.sum(self.change * self.spec.sign < 0))

    @property
    def better(self) -> int:
        return int(np.sum(self.change * self.spec.sign > 0))

    @cached_property
    def pass_fail(self) -> bool:
        """Whether every score is at one end of the range."""
        low, high = self.spec.low, self.spec.high
        if low is None or high is None:
            return False
        return bool(np.isin(np.concatenate([self.before, self.after]), [low, high]).all())

    @cached_property
    def span(self) -> float:
        return span_of(self.spec, [*self.before.tolist(), *self.after.tolist()])

    @property
    def min_delta(self) -> float:
        setting = self.settings.min_delta
        by_name = None if isinstance(setting, int | float) else for_metric(setting, self.spec.name)
        for chosen in (by_name, self.spec.min_delta, for_metric(setting, self.spec.name)):
            if chosen is not None:
                return chosen
        if self.spec.reads == "cost":
            return MIN_DELTA_OF_COST * abs(self.levels[0])
        return MIN_DELTA_OF_RANGE * self.span

    # The rest needs `enough`.

    @cached_property
    def estimate(self) -> PairedMean:
        return paired_mean(self.change, self.clusters)

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return bootstrap(self.change, self.clusters, self.settings.alpha, self.settings.seed)

    @property
    def mcnemar_p(self) -> float | None:
        return mcnemar_p(self.better, self.worse) if self.pass_fail else None

    @property
    def test(self) -> str:
        """McNemar's test is for independent pass/fail results; elsewhere t stands in for it."""
        unfit = self.settings.test == "mcnemar" and (self.grouped or not self.pass_fail)
        return "t" if unfit else self.settings.test

    @cached_property
    def p_value(self) -> float:
        if self.test == "mcnemar":
            return mcnemar_p(self.better, self.worse)
        return self.bootstrap.p_value if self.test == "bootstrap" else self.estimate.p_value

    @property
    def interval(self) -> tuple[float, float]:
        if self.test == "bootstrap":
            return self.bootstrap.low, self.bootstrap.high
        return self.estimate.interval(self.settings.alpha)

    @cached_property
    def permutation_p(self) -> float | None:
        """Unequal repeats make the differences skewed, and the t test alone too eager."""
        if all(len(before.trials) == len(after.trials) for before, after in self.pairs):
            return None
        if self.spec.relative:  # a recorded tie is no draw of the same kind, and adds no skew
            return None
        return permutation_p(self.repeats_before, self.repeats_after, self.settings.seed)

    def breaks_needed(self, alpha: float, test: str | None = None) -> int:
        """How many cases would have to go from best to worst, were the rest unchanged."""
        needed = breaks_needed(self.n, self.estimate.df, alpha, self.settings.min_effect_size)
        while (
            (test or self.test) == "mcnemar" and needed < self.n and mcnemar_p(0, needed) >= alpha
        ):
            needed += 1
        return needed

    @cached_property
    def capped(self) -> Floats | None:
        """Each case's loss after `capped_losses`. McNemar's test counts cases, and needs none."""
        if self.test == "mcnemar":
            return None
        return capped_losses(-self.spec.sign * self.change, self.clusters)

    @cached_property
    def capped_p(self) -> float:
        """Capped losses are equal and have no spread, so a few must pass a sign test too."""
        if self.capped is None:
            return self.p_value
        by_chance = 0.5 ** (self.independent - 1)
        uneven = self.estimate.df < EVEN_ENOUGH * (self.independent - 1)
        net = np.bincount(self.clusters, self.spec.sign * self.change)
        moved = np.abs(net) > ROUNDING * np.bincount(self.clusters, np.abs(self.change))
        if self.independent < FEW_TO_CAP or uneven or moved.sum() < FEW_MOVED:
            won, lost = int(np.sum(moved & (net > 0))), int(np.sum(moved & (net < 0)))
            by_chance = mcnemar_p(won, lost) if lost > won else 1.0
            # There it errs on other runs than the t test does, so it pays for the second chance.
            by_chance *= 2 if uneven and won else 1
        return min(self.p_value, max(paired_mean(self.capped, self.clusters).p_value, by_chance))

    @cached_property
    def capped_dz(self) -> float | None:
        cases = np.arange(self.n)
        capped = (
            capped_losses(-self.spec.sign * self.change, cases) if self.grouped else self.capped
        )
        return self.estimate.dz if capped is None else paired_mean(capped, cases).dz

    @cached_property
    def with_caps(self) -> "Sample":
        """The same cases, had no repeat lost more than its case's capped loss."""
        if self.capped is None:
            return self
        sign = self.spec.sign
        cut = self.capped < -sign * self.change * (1 - 1e-9)
        lowest = np.where(cut, sign * self.before - self.capped, -np.inf).tolist()
        repeats = [
            [sign * max(sign * value, bar) for value in values]
            for values, bar in zip(self.repeats_after, lowest, strict=True)
        ]
        return replace(self, repeats_after=repeats)

    @cached_property
    def rerun_noise(self) -> tuple[float, float]:
        """`repeat_noise` in the baseline. Its ties show none, so there the outputs are asked."""
        if self.spec.relative:
            varying = sum(not same_output(before) for before, _ in self.pairs)
            return varying / self.n * (self.span / 2) ** 2, 1.0
        return repeat_noise(self.repeats_before, self.clusters)

    @cached_property
    def noise(self) -> Noise:
        """Under repeats="auto" a drop is tested on all rounds, however few this run needed."""
        against_itself = self.pairs[0][0] is self.pairs[0][1]
        if against_itself and all(len(values) == 1 for values in self.repeats_before):
            return "none"
        auto = self.settings.auto and not self.spec.relative
        measured = against_itself or (auto and self.rerun_noise[0] > 0)
        return "repeats" if measured else "differences"

    def forecast(self, alpha: float, noise: tuple[float, float] | None = None) -> Forecast:
        """`noise` is the variance of a case's difference, and the design effect of the groups."""
        spec, size, room = self.spec, self.span, math.inf
        if noise is None and self.noise == "repeats":
            noise = self.rerun_noise[0], max(1.0, self.rerun_noise[1])
        variance, design_effect = noise or spread_of(self.estimate)
        if spec.worst is not None:
            above_worst = (self.before - spec.worst) * spec.sign
            room = float(above_worst.mean())
            size = float(np.mean(above_worst**2)) / room if room else size
        # A pass/fail score can't slip a little on every case: it falls by whole cases.
        scores = {*chain(*self.repeats_before, *self.repeats_after)}
        by_breaks = variance == 0 or scores <= {spec.low, spec.high}
        return Forecast(
            n=self.n,
            df=self.estimate.df,
            variance=variance,
            chance=variance,
            design_effect=design_effect,
            room=room,
            break_size=size if by_breaks else None,
            alpha=alpha,
            min_effect_size=self.settings.min_effect_size,
            min_delta=self.min_delta,
        )

    def smallest_drop(self, alpha: float) -> float | None:
        return self.forecast(alpha).smallest_drop()

    @property
    def largest_drop(self) -> float:
        """The largest true drop that these cases do not rule out."""
        alpha = self.settings.alpha
        if self.pass_fail and not self.grouped:
            return -self.span * tango_lower_bound(self.better, self.worse, self.n, alpha)
        by_t = -min(end * self.spec.sign for end in self.estimate.interval(alpha))
        if 2 * (self.better + self.worse) >= self.n:
            return by_t
        # Most cases are unchanged, so the spread says little about rare, large breaks.
        unseen = self.span * unseen_share(self.independent, alpha)
        return max(by_t, unseen - self.estimate.mean * self.spec.sign)


def same_output(case: CaseRun) -> bool:
    return len({trial.output and trial.output.text for trial in case.trials}) == 1


def paired_sample(pairs: Iterable[Pair], spec: MetricSpec, settings: Settings) -> Sample:
    scored = [pair for pair in pairs if applies(spec.name, *pair)]
    values: Callable[[CaseRun], list[float]] = partial(trial_values, spec=spec)
    if spec.statistic:
        from pytest_evalgate.gate.whole_set import with_errors_as_worst

        values = with_errors_as_worst(values, scored, spec)
    return sample_by(values, scored, spec, settings)


def overall(cases: Iterable[CaseRun], spec: MetricSpec) -> float | None:
    """The metric's figure on these cases: their mean, or its statistic."""
    if not spec.statistic:
        return overall_mean(cases, spec)
    alone = paired_sample([(case, case) for case in cases], spec, Settings())
    return alone.levels[1] if alone.n else None


def sample_by(
    values: Callable[[CaseRun], list[float]],
    pairs: Iterable[Pair],
    spec: MetricSpec,
    settings: Settings,
) -> Sample:
    kind, kept, befores, afters = Sample, [], [], []
    if spec.statistic:
        from pytest_evalgate.gate.whole_set import kind_and_pairs

        kind, pairs = kind_and_pairs(spec, pairs)
    for pair in pairs:
        if (before := values(pair[0])) and (after := values(pair[1])):
            kept.append(pair)
            befores.append(before)
            afters.append(after)
    return kind(
        spec=spec, settings=settings, pairs=kept, repeats_before=befores, repeats_after=afters
    )


def samples_between(
    before: ArmRun, after: ArmRun, specs: Iterable[MetricSpec], settings: Settings
) -> list[Sample]:
    """One for each metric that both runs scored, in the same way, on some case."""
    pairs = pair_cases(before, after).pairs
    shared = (spec for spec in specs if comparable(spec, before))
    return [sample for spec in shared if (sample := paired_sample(pairs, spec, settings)).n]
