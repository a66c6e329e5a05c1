"""The grid of `factors`: cell means, main effects and two-way interactions, paired by case."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np

from pytest_evalgate.diagnose.shifts import change_cells
from pytest_evalgate.records.codec import as_text
from pytest_evalgate.records.diagnosis import (
    Cell,
    Effect,
    Grid,
    Spread,
)
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.runs import GateRuns, Variant, applies, mean, trial_values
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.stats.paired import Clusters, Floats, cluster_numbers, differences, paired_mean
from pytest_evalgate.text.sections import LinePlot, Section
from pytest_evalgate.text.words import clip, count, number

Choice = Mapping[str, str]  # a level for each of some factors


@dataclass(frozen=True, slots=True)
class _Scores:
    cells: Sequence[Choice]
    values: Floats  # a row for each cell, a column for each case
    clusters: Clusters

    def where(self, choice: Choice) -> Floats:
        """Each case's mean over the cells that have these levels."""
        rows = [choice.items() <= cell.items() for cell in self.cells]
        return np.asarray(self.values[rows].mean(axis=0))


def grids(runs: GateRuns, settings: Settings) -> list[Grid]:
    variants = [variant for variant in runs.variants if variant.kind == "factor"]
    if not variants:
        return []
    names = {f: _names([v.levels.get(f) for v in variants]) for f in variants[0].levels}
    cells = [{factor: names[factor][i] for factor in names} for i in range(len(variants))]
    levels = {factor: list(dict.fromkeys(names[factor])) for factor in names}
    if any(dict(zip(levels, c, strict=True)) not in cells for c in product(*levels.values())):
        return []  # the run stopped part-way, and half a grid would mix the factors up
    fixed = {f: own for f, own in levels.items() if f not in settings.random_factors}
    found = []
    for spec in runs.candidate.metrics:
        if not spec.statistic and (scores := _scores(variants, cells, spec)):
            choices = [dict(zip(fixed, c, strict=True)) for c in product(*fixed.values()) if c]
            grid = Grid(
                metric=spec.name,
                n=len(scores.clusters),
                cells=[Cell(levels=c, mean=float(scores.where(c).mean())) for c in choices],
                effects=list(_effects(scores, fixed, settings)),
                spreads=[_spread(scores, f, levels[f]) for f in levels if f not in fixed],
            )
            found.append(grid)
    return found


def _names(values: Sequence[Any]) -> list[str]:
    """As text, quoted only where 1 and "1" would otherwise read alike."""
    bare, quoted = list(map(as_text, values)), [json.dumps(v, ensure_ascii=False) for v in values]
    return bare if len(set(bare)) == len(set(quoted)) else quoted


def _scores(
    variants: Sequence[Variant], cells: Sequence[Choice], spec: MetricSpec
) -> _Scores | None:
    by_id = [{case.id: case for case in variant.run.cases} for variant in variants]
    columns, groups = [], []
    for case in variants[0].run.cases:
        sides = [cases[case.id] for cases in by_id if case.id in cases]
        repeats = [trial_values(side, spec) for side in sides]
        if len(sides) == len(variants) and all(repeats) and applies(spec.name, *sides):
            columns.append(list(map(mean, repeats)))
            groups.append(case.group)
    return _Scores(cells, np.array(columns).T, cluster_numbers(groups)) if columns else None


def _effects(
    scores: _Scores, levels: Mapping[str, Sequence[str]], settings: Settings
) -> Iterator[Effect]:
    def effect(choice: Choice, after: Floats, before: Floats) -> Effect:
        change = differences(after, before)
        if scores.clusters.max() + 1 < settings.min_paired_samples:
            return Effect(levels=choice, delta=float(change.mean()))
        found = paired_mean(change, scores.clusters)
        low, high = found.interval(settings.alpha)
        return Effect(
            levels=choice, delta=found.mean, ci_low=low, ci_high=high, p_value=found.p_value
        )

    at = scores.where
    for factor, (first, *others) in levels.items():
        for level in others:
            yield effect({factor: level}, at({factor: level}), at({factor: first}))
    for (a, (a0, *a_others)), (b, (b0, *b_others)) in combinations(levels.items(), 2):
        for a1, b1 in product(a_others, b_others):
            alike = at({a: a1, b: b1}) + at({a: a0, b: b0})
            yield effect({a: a1, b: b1}, alike, at({a: a1, b: b0}) + at({a: a0, b: b1}))


def _spread(scores: _Scores, factor: str, levels: Sequence[str]) -> Spread:
    means = [float(scores.where({factor: level}).mean()) for level in levels]
    return Spread(
        factor=factor, levels=len(means), mean=mean(means), low=min(means), high=max(means)
    )


def _levels(levels: Mapping[str, str], between: str) -> str:
    return between.join(f"{factor}={clip(level, 30)}" for factor, level in levels.items())


def grid_sections(grid: Grid, level: str) -> Iterator[Section]:
    spreads = [
        f"Over {count(s.levels, 'value')} of {s.factor}, which is random, the mean is "
        f"{number(s.mean)} and ranges from {number(s.low)} to {number(s.high)}."
        for s in grid.spreads
    ]
    yield Section(
        title=f"Factors on {grid.metric} ({count(grid.n, 'case')})",
        sentences=spreads,
        header=["Cell", "Mean"],
        rows=[[_levels(cell.levels, ", "), number(cell.mean)] for cell in grid.cells],
        plot=_interaction_plot(grid),
    )
    if grid.effects:
        sentences = [f"Each is against {_levels(grid.cells[0].levels, ' or ')}."]
        if any(len(effect.levels) > 1 for effect in grid.effects):
            sentences[0] += ' "a x b" is how much b changes the effect of a.'
        yield Section(
            title=f"Effects on {grid.metric}",
            sentences=sentences,
            header=["Effect", "Change", level],
            rows=[[_levels(e.levels, " x "), *change_cells(e)] for e in grid.effects],
        )


def _interaction_plot(grid: Grid) -> LinePlot | None:
    """The first factor runs along the axis, with a line for each mix of the others."""
    if not grid.cells or len(grid.cells[0].levels) < 2:
        return None
    along, *others = grid.cells[0].levels
    means: dict[tuple[str, ...], dict[str, float]] = {}
    for cell in grid.cells:
        mix = tuple(f"{factor}={cell.levels[factor]}" for factor in others)
        means.setdefault(mix, {})[cell.levels[along]] = cell.mean
    labels = list(dict.fromkeys(cell.levels[along] for cell in grid.cells))
    lines = {", ".join(mix): list(map(own.get, labels)) for mix, own in means.items()}
    return LinePlot(x_title=along, y_title=grid.metric, x_labels=labels, lines=lines)
