"""Samples whose figure is of the whole set, and no mean: macro-F1, and a percentile."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from pytest_evalgate.gate.sample import MIN_DELTA_OF_RANGE, Pair, Sample
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import Finding, Kind, Level, Noise
from pytest_evalgate.records.runs import CaseRun, span_of
from pytest_evalgate.stats.paired import Floats, PairedMean, paired_mean, t_critical, unseen_share
from pytest_evalgate.stats.power import POWER
from pytest_evalgate.stats.whole_set import (
    Confusions,
    Predictions,
    Quantiles,
    Repeats,
    f1_scores,
    quantile_influence,
    swap_p,
    tail_scores,
    tail_size,
)
from pytest_evalgate.text.labels import as_label
from pytest_evalgate.text.words import clip, count, listing

Values = Callable[[CaseRun], list[float]]

MOST_NAMED = 3
# A class is lost with half of its recall, and has moved with a tenth of its F1.
LOST, FEWEST_LOST, MOVED = 0.5, 3, 0.1


class SetSample(Sample):
    """`before`, `after` and `change` stay each case's own score, for the rules on single cases."""

    def pooled_scores(self) -> Repeats:
        """For each case, the baseline's runs and then this run's."""
        raise NotImplementedError

    @property
    def influence(self) -> Floats:
        """Each case's part in the error of the change."""
        raise NotImplementedError

    def drop_for(self, shift: float, variance: float) -> float:
        """The drop that is this many standard errors, given that of the mean of `scores`."""
        raise NotImplementedError

    def drop_if(self, share: float) -> float:
        """The drop if this share of the cases broke."""
        raise NotImplementedError

    @cached_property
    def scores(self) -> Sample:
        rows = list(zip(self.pooled_scores(), map(len, self.repeats_before), strict=True))
        return Sample(
            spec=self.spec,
            settings=self.settings,
            pairs=self.pairs,
            repeats_before=[runs[:recorded] for runs, recorded in rows],
            repeats_after=[runs[recorded:] for runs, recorded in rows],
        )

    @property
    def delta(self) -> float:
        before, after = self.levels
        return 0.0 if math.isclose(before, after, rel_tol=1e-12) else after - before

    @property
    def moved(self) -> bool:
        return bool(self.delta)

    @property
    def fewest(self) -> int:
        """With fewer, every case could get worse and the swaps would still explain it."""
        return max(super().fewest, math.floor(math.log2(2 / self.settings.alpha)) + 1)

    @property
    def at_worst(self) -> bool:
        return self.levels[0] == self.spec.worst

    @cached_property
    def pass_fail(self) -> bool:
        return False

    @property
    def test(self) -> str:
        return "swap"

    @cached_property
    def estimate(self) -> PairedMean:
        """With no `sd`, and so no dz: a lost class is a small part of a large set."""
        return replace(paired_mean(self.influence, self.clusters), mean=self.delta, sd=0.0)

    @property
    def interval(self) -> tuple[float, float]:
        low, high = self.estimate.interval(self.settings.alpha)
        reach = math.inf if None in (self.spec.low, self.spec.high) else self.span
        return max(low, -reach), min(high, reach)

    @cached_property
    def p_value(self) -> float:
        return swap_p(np.sign(self.delta) * np.bincount(self.clusters, self.scores.change))

    @cached_property
    def permutation_p(self) -> float | None:
        return self.scores.permutation_p

    @cached_property
    def capped(self) -> Floats | None:
        """A swap test needs no cap: a larger loss is only more evidence."""
        return None

    @cached_property
    def capped_dz(self) -> float | None:
        return None

    @cached_property
    def rerun_noise(self) -> tuple[float, float]:
        return self.scores.rerun_noise

    @cached_property
    def noise(self) -> Noise:
        return self.scores.noise

    def smallest_drop(self, alpha: float) -> float | None:
        variance, design_effect = self.rerun_noise
        variance *= max(1.0, design_effect) / self.n
        if self.noise != "repeats":
            variance = self.scores.estimate.se**2
        shift = t_critical(self.estimate.df, alpha) + float(special.ndtri(POWER))
        drop = max(self.drop_for(shift, variance), self.min_delta) or MIN_DELTA_OF_RANGE * self.span
        room = math.inf if self.spec.worst is None else abs(self.levels[0] - self.spec.worst)
        return drop if drop <= room and 0.5 ** (self.independent - 1) < alpha else None

    @property
    def largest_drop(self) -> float:
        by_t = -min(end * self.spec.sign for end in self.interval)
        if 2 * (self.better + self.worse) >= self.n:
            return by_t
        unseen = self.drop_if(unseen_share(self.independent, self.settings.alpha))
        return max(by_t, unseen - self.delta * self.spec.sign)


class MacroF1(SetSample):
    @cached_property
    def expected(self) -> list[str]:
        return [_expected(pair, self.spec.name) or "" for pair in self.pairs]

    @cached_property
    def predicted(self) -> list[Predictions]:
        """Before and after. An error, a refusal or a lost score is a miss, with no label."""

        def of(case: CaseRun, due: str, values: Sequence[float]) -> list[str | None]:
            labels = (trial.labels.get(self.spec.name) for trial in case.trials)
            wrong = iter([label[1] for label in labels if label and label[1] != due])
            return [due if value == self.spec.best else next(wrong, None) for value in values]

        return [
            list(map(of, (pair[side] for pair in self.pairs), self.expected, repeats))
            for side, repeats in enumerate((self.repeats_before, self.repeats_after))
        ]

    @cached_property
    def tables(self) -> list[Confusions]:
        return [Confusions(self.expected, side) for side in self.predicted]

    @cached_property
    def levels(self) -> tuple[float, float]:
        return self.tables[0].macro_f1, self.tables[1].macro_f1

    def pooled_scores(self) -> Repeats:
        return f1_scores(self.expected, [[*a, *b] for a, b in zip(*self.predicted, strict=True)])

    @property
    def influence(self) -> Floats:
        return self.scores.change

    def _weight(self, cases: float) -> float:
        """Of this many cases from the rarest classes, where a miss costs most. 1 is a mean's."""
        support = self.tables[0].support
        sizes = sorted(support[label] for label in self.expected)[: math.ceil(cases)]
        # The half is what the class that wrongly gets the case loses.
        return self.n / len(support) * float(np.mean(1 / np.array(sizes))) + 0.5

    def drop_for(self, shift: float, variance: float) -> float:
        own = shift**2 * self._weight(shift**2) / self.n  # breaks add spread of their own
        return (own + math.sqrt(own**2 + 4 * shift**2 * variance)) / 2

    def drop_if(self, share: float) -> float:
        return min(1.0, share * self._weight(share * self.n))

    def class_findings(self, red: bool) -> Iterator[Finding]:
        """A small class can be lost in a run that passes, so it is named there too."""
        (old, new), shown = self.tables, self._spellings()
        lost_hits = {label: old.hits(label) - new.hits(label) for label in sorted(old.support)}
        fall = {label: old.f1(label) - new.f1(label) for label in lost_hits}
        lost = [
            label
            for label, hits in lost_hits.items()
            if hits + 1e-9 >= max(LOST * old.support[label], FEWEST_LOST)
            or (hits > 1 + 1e-9 and not new.hits(label))
        ]
        fell = [c for c in fall if fall[c] > 1e-9 and (red or fall[c] >= MOVED or c in lost)]
        fell.sort(key=lambda label: (label not in lost, -fall[label]))
        if not fell:
            return
        what = f"F1 fell in {len(fell):,} of the {len(fall):,} classes"
        if lost := [label for label in fell if label in lost]:
            names = listing([shown[label] for label in lost], 12)
            what = f"{names} lost half or more of {'their' if lost[1:] else 'its'} cases"
        figures = "; ".join(
            f"{shown[c]} ({count(old.support[c], 'case')}) F1 {old.f1(c):.2f} to {new.f1(c):.2f}, "
            f"recall {old.hits(c) / old.support[c]:.2f} to {new.hits(c) / old.support[c]:.2f}"
            for c in fell[:MOST_NAMED]
        )
        advice = f"{figures}. {self._confusions(shown)}".rstrip()
        level: Level = "warning" if red or lost else "note"
        yield Finding.of(level, Kind.CLASSES_MOVED, what, advice, metrics=[self.name])

    def _spellings(self) -> dict[str, str]:
        return {
            label: clip(after.expected[0] if after.expected else label, 40)
            for label, (_, after) in zip(self.expected, self.pairs, strict=True)
        }

    def _confusions(self, shown: dict[str, str]) -> str:
        old, new = (table.cells for table in self.tables)
        grown = {cell: new[cell] - old.get(cell, 0) for cell in new if cell[0] != cell[1]}
        most = sorted((cell for cell in grown if grown[cell] > 1e-9), key=lambda c: -grown[c])
        words = [
            f"{shown[due]} as {'no class' if got is None else shown[got]} "
            f"({round(old.get((due, got), 0), 1):g} to {round(new[due, got], 1):g} cases)"
            for due, got in most[:MOST_NAMED]
        ]
        return f"Taken more often: {', '.join(words)}." if words else ""


class Percentile(SetSample):
    @property
    def share(self) -> float:
        return float((self.spec.statistic or "")[1:]) / 100

    @cached_property
    def quantiles(self) -> tuple[Quantiles, Quantiles]:
        return Quantiles(self.repeats_before), Quantiles(self.repeats_after)

    @cached_property
    def levels(self) -> tuple[float, float]:
        return self.quantiles[0](self.share), self.quantiles[1](self.share)

    def pooled_scores(self) -> Repeats:
        sides = zip(self.repeats_before, self.repeats_after, strict=True)
        return tail_scores([[*before, *after] for before, after in sides], self.share)

    @property
    def influence(self) -> Floats:
        before = quantile_influence(self.repeats_before, self.quantiles[0], self.share)
        return quantile_influence(self.repeats_after, self.quantiles[1], self.share) - before

    def drop_for(self, shift: float, variance: float) -> float:
        """The shift of every case that gives one side enough more of the tail than the other."""
        size, way = tail_size(self.n, self.share), 1 if self.share >= 0.5 else -1
        more = (shift**2 + math.sqrt(shift**4 + 4 * shift**2 * variance * self.n**2)) / 2
        depths = max(0.0, size - more), size + min(more, 2 * size)
        near, far = (self.quantiles[0]((way > 0) - way * depth / (2 * self.n)) for depth in depths)
        return abs(near - far)

    def drop_if(self, share: float) -> float:
        return abs(self.quantiles[1](self.share - self.spec.sign * share) - self.levels[1])


def _expected(pair: Pair, name: str) -> str | None:
    for trial in (*pair[1].trials, *pair[0].trials):
        if name in trial.labels:
            return trial.labels[name][0]
    return as_label(pair[1].expected[0]) if pair[1].expected else None  # it failed on both sides


def kind_and_pairs(spec: MetricSpec, pairs: Iterable[Pair]) -> tuple[type[Sample], list[Pair]]:
    if spec.statistic == "macro_f1":
        return MacroF1, [pair for pair in pairs if _expected(pair, spec.name) is not None]
    if not re.fullmatch(r"p\d\d?(\.\d+)?", spec.statistic or ""):
        raise InputError(f"{spec.name}: this release knows no {spec.statistic!r}. Upgrade it.")
    return Percentile, list(pairs)


def with_errors_as_worst(values: Values, pairs: Sequence[Pair], spec: MetricSpec) -> Values:
    """On an open range too, or timeouts would shorten the tail: one width beyond the worst seen."""
    failed = any(case.errored for pair in pairs for case in pair)
    if spec.worst is not None or not failed:
        return values
    seen = [value for pair in pairs for case in pair for value in values(case)]
    if not seen:
        return values
    worst = spec.sign * (min(spec.sign * value for value in seen) - span_of(spec, seen))
    return lambda case: values(case) + [worst for t in case.trials if t.error is not None]
