from itertools import product

import numpy as np
import pytest
from scipy import stats

from tests.diagnose.built import cell, config, diagnosed
from tests.scored import run_of

CORNERS = [(3, "grounded"), (1, "grounded"), (3, "weak"), (1, "weak")]


def around(mean, rng, n=30):
    noise = rng.uniform(-0.02, 0.02, n)
    return mean + noise - noise.mean()


def grid_of(cells, **settings):
    (grid,) = diagnosed(None, cells[0].run, cells, **settings).diagnosis.grids
    return grid, {tuple(effect.levels.values()): effect for effect in grid.effects}


@pytest.mark.parametrize(
    ("means", "weak", "three", "interaction"),
    [
        ([0.9556, 0.9306, 0.6932, 0.3257], -0.4337, 0.1963, 0.3425),
        ([0.8164, 0.8198, 0.6274, 0.3925], -0.3081, 0.1158, 0.2383),
    ],
    ids=["faithfulness", "correctness"],
)
def test_the_two_by_two_reference_figures(means, weak, three, interaction):
    rng = np.random.default_rng(0)
    mean_at = dict(zip(CORNERS, means, strict=True))
    grid, effects = grid_of(
        [
            cell(around(mean_at[k, prompt], rng), top_k=k, prompt=prompt)
            for k, prompt in product([1, 3], ["grounded", "weak"])
        ]
    )
    found = {(int(c.levels["top_k"]), c.levels["prompt"]): c.mean for c in grid.cells}
    assert found == pytest.approx(mean_at)
    assert {levels: effect.delta for levels, effect in effects.items()} == pytest.approx(
        {("weak",): weak, ("3",): three, ("3", "weak"): interaction}, abs=1e-4
    )


def test_intervals_are_paired_with_three_levels_too():
    rng = np.random.default_rng(1)
    s = {levels: rng.random(20) for levels in product([1, 3, 5], "ab")}
    _, effects = grid_of([cell(scores, k=k, p=p) for (k, p), scores in s.items()])
    per_case = {
        ("5",): (s[5, "a"] + s[5, "b"] - s[1, "a"] - s[1, "b"]) / 2,
        ("b",): sum(s[k, "b"] - s[k, "a"] for k in (1, 3, 5)) / 3,
        ("5", "b"): (s[5, "b"] - s[1, "b"]) - (s[5, "a"] - s[1, "a"]),
    }
    assert len(effects) == 5
    for levels, change in per_case.items():
        test, effect = stats.ttest_1samp(change, 0), effects[levels]
        assert (effect.ci_low, effect.ci_high) == pytest.approx(test.confidence_interval())
        assert effect.p_value == pytest.approx(test.pvalue)


def test_groups_count_as_they_do_in_the_gate():
    rng = np.random.default_rng(2)
    before, after, groups = rng.random(24), rng.random(24), np.arange(24) // 4
    _, effects = grid_of([cell(before, groups=groups, k=1), cell(after, groups=groups, k=2)])
    (metric,) = diagnosed(run_of(before, groups), run_of(after, groups)).metrics
    assert effects["2",].ci_low == pytest.approx(metric.ci_low)


def test_a_random_factor_has_a_mean_and_range_but_no_effect():
    cells = [
        cell([base + luck] * 6, prompt=prompt, order=order)
        for prompt, base in (("a", 0.4), ("b", 0.6))
        for order, luck in (([0, 1], -0.1), ([1, 0], 0.0), ([1], 0.25))
    ]
    grid, effects = grid_of(cells, random_factors=["order"])
    (spread,) = grid.spreads
    assert (spread.levels, spread.mean, spread.low, spread.high) == pytest.approx(
        (3, 0.55, 0.4, 0.75)
    )
    assert [c.mean for c in grid.cells] == pytest.approx([0.45, 0.65])
    assert list(effects) == [("b",)]


def test_only_cases_that_every_cell_reached_count():
    grid, effects = grid_of([cell([1, 1, 1, 0, 0, 0], k=1), cell([1, 1, 1], k="1")])
    assert [(c.levels["k"], c.mean) for c in grid.cells] == [("1", 1), ('"1"', 1)]
    assert (grid.n, effects['"1"',].ci_low) == (3, None)


def test_half_a_grid_is_not_analysed():
    cells = [cell([1] * 6, k=k, p=p) for k, p in [(1, "a"), (1, "b"), (2, "a")]]
    assert diagnosed(None, cells[0].run, cells).diagnosis.grids == []


def test_each_config_meets_the_baseline_the_reference_and_the_candidate():
    baseline, candidate, first, fused = (run_of([level] * 6) for level in (0.1, 0.2, 0.4, 0.8))
    variants = [config("first", first), config("fused", fused)]
    gate = diagnosed(baseline, candidate, variants, reference="first")
    found = {(c.config, c.against): c.shifts[0].delta for c in gate.diagnosis.contrasts}
    assert found == pytest.approx(
        {
            ("first", None): 0.3,
            ("fused", None): 0.7,
            ("fused", "first"): 0.4,
            (None, "first"): -0.2,
            (None, "fused"): -0.6,
        }
    )
    assert gate.verdict == "pass"
