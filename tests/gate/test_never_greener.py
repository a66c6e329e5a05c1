"""Making a case worse, or taking its score away, does not turn a red gate green."""

import numpy as np
import pytest
from scipy import optimize, stats

from pytest_evalgate.records.result import Kind
from pytest_evalgate.stats.paired import capped_losses, paired_mean
from tests.scored import ERROR, METRIC_ERROR, Row, Run, Scene, control, ids, put, right, table

KINDS = {Kind.LARGE_LOSSES, Kind.NEAR_MISS, Kind.JUDGE_FOOLED}
OPEN = {"score": {"low": None, "high": None}}
NO_WORST = {"score": {"low": None, "high": 0}}
COST = {"score": {"low": None, "high": 0, "reads": "cost"}}
TOKENS = [-500 - i for i in range(100)]
DOUBLED = [2 * tokens for tokens in TOKENS]
CAPPED = ("regressed", "regressed drop", "note large_losses")
LOST = ("invalid", "invalid lost_scores")
REWARDS = [100 + 10 * i for i in range(30)]
GOOD = [0.93] * 120
FIVE_TIMES = [[1] * 5] * 40
GARBAGE = [[1, None, None, None, None]] * 40

# fmt: off
ROWS = [
    Row("every case costs double", TOKENS, DOUBLED, "regressed", "regressed drop", specs=COST),
    Row("and one runs away", TOKENS, put(DOUBLED, -100_000, [0]), *CAPPED, specs=COST,
        shows={"score.current_mean": -2089.0}),
    Row("that one alone", TOKENS, put(TOKENS, -100_000, [0]), "pass", specs=COST),
    Row("six groups slip", GOOD, Run([0.88] * 120, group_size=20), "regressed", "regressed drop"),
    Row("and one collapses", GOOD, Run(put([0.88] * 120, 0, range(20)), group_size=20), *CAPPED),
    Row("five groups are too few, so the loss is named", GOOD[:100],
        Run(put([0.88] * 100, 0, range(20)), group_size=20), "pass", "warning large_losses"),

    Row("no score on all repeats but the first", FIVE_TIMES, GARBAGE, *LOST),
    Row("on one case, under max_broken", right(200), put(right(200), None, [0]), *LOST,
        max_broken=0),
    Row("under a floor", right(200), put(right(200), None, [0]), *LOST, floors={"score": 0.999}),
    Row("under a margin", right(200), put(right(200), None, range(3)), *LOST, margin=0.03),
    Row("under a margin, with a control required", right(200), put(right(200), None, range(3)),
        *LOST, margin=0.03, require_control=True, controls=[control([0] * 200)]),
    Row("on a must_pass case's second try", {"a": right(30), "b": right(30)},
        Run({"a": right(30, [0]), "b": right(30)}, must_pass=[0]), *LOST,
        second_tries=Run({"a": [None], "b": [1]}, must_pass=[0])),
    Row("on three recorded runs of a case that then breaks",
        [[1, *[METRIC_ERROR] * 3], *[[1] * 4] * 29], right(30, [0]),
        "regressed", "regressed broken_cases", repeats="auto", max_broken=0),
    Row("on a must_pass case", right(200), Run(put(right(200), None, [0]), must_pass=[0]),
        "invalid", "invalid must_pass"),
    Row("on some repeats of one", FIVE_TIMES, Run([GARBAGE[0], *FIVE_TIMES[1:]], must_pass=[0]),
        *LOST),
    Row("the metric raises on 10 of 200", right(200), put(right(200), METRIC_ERROR, range(10)),
        *LOST),
    Row("it raised as often in the baseline", put(right(200), METRIC_ERROR, range(10, 20)),
        put(right(200), METRIC_ERROR, range(10)), "pass"),

    Row("failures on an open range", TOKENS * 2, put(TOKENS * 2, ERROR, range(10)),
        "regressed", "regressed broken_cases", specs=NO_WORST, max_broken=0,
        shows={"broken": ids(range(10))}),
    Row("without max_broken", TOKENS * 2, put(TOKENS * 2, ERROR, range(10)), *LOST, specs=NO_WORST),
    Row("an open-ended reward of a must_pass case", [100, 90] * 20,
        Run([0, 90, *[100, 90] * 19], must_pass=[0]), "regressed", "regressed must_pass",
        specs=OPEN),
    Row("among rewards that are far apart", {"score": REWARDS, "b": right(30)},
        Run({"score": [0, *REWARDS[1:]], "b": right(30)}, must_pass=[0]),
        "regressed", "regressed must_pass", specs={"score": {"high": None}}),

    Row("a judge that accepts most swaps", right(30), right(30), "invalid", "invalid judge_fooled",
        swapped={"score": [1] * 7 + [0] * 5}),
    Row("half of them", right(30), right(30), "pass", swapped={"score": [1, 0] * 6}),
    Row("too few to show it", right(30), right(30), "pass", swapped={"score": [1] * 4}),
]
# fmt: on


@table(ROWS)
def test_what_could_hide_a_loss(row, direction):
    row.check(row.decide(direction), KINDS)


def red_scene(rng):
    """Scores that have dropped, and the rest of their scene."""
    cases, bounded = int(rng.choice([20, 40, 64])), rng.random() < 0.5
    before = {f"m{i}": rng.uniform(0.5, 0.9, cases) for i in range(rng.integers(1, 4))}
    after = {
        name: np.clip(
            scores + rng.standard_t(3, cases) * 0.03 - rng.uniform(0, 0.03), 0, 1
        ).tolist()
        for name, scores in before.items()
    }
    specs = {} if bounded else dict.fromkeys(before, OPEN["score"])
    before = {name: scores.tolist() for name, scores in before.items()}
    return before, after, int(rng.choice([0, 2])) or None, specs


def worsened(rng, scores, bounded):
    case = int(rng.integers(len(scores)))
    if not isinstance(scores[case], float):
        return scores
    lower = scores[case] - float(10 ** rng.uniform(-2, 4))
    worse = [max(0.0, lower) if bounded else lower] * 3 + [None, METRIC_ERROR]
    return put(scores, worse[rng.integers(len(worse))], [case])


@pytest.mark.parametrize("seeds", [range(40), pytest.param(range(40, 500), marks=pytest.mark.slow)])
def test_no_step_down_makes_a_red_gate_pass(seeds):
    red = 0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        before, after, group_size, specs = red_scene(rng)
        was_red = False
        for step in range(5):
            result = Scene(before, Run(after, group_size=group_size), specs=specs).decide()
            if was_red and result.verdict == "pass":
                # On too few for a verdict, the report must name the loss.
                first = result.metrics[0]
                assert (first.groups or first.n) < 30, (seed, step)
                assert {Kind.LARGE_LOSSES, Kind.NEAR_MISS} & {f.kind for f in result.findings}, (
                    seed,
                    step,
                )
            was_red = was_red or result.verdict == "regressed"
            name = rng.choice(list(after))
            after = after | {name: worsened(rng, after[name], bounded=not specs)}
        red += was_red
    assert red > len(seeds) / 2


@pytest.mark.parametrize("grouped", [False, True])
def test_no_other_cut_of_the_losses_shows_more(grouped):
    rng = np.random.default_rng(1)
    for _ in range(12):
        loss = rng.standard_t(1.5, 16) + 0.7
        clusters = np.arange(16) * 7 // 16 if grouped else np.arange(16)
        if loss.mean() <= 0 or np.bincount(clusters, loss).min() > 0:
            continue

        def minus_t(values, clusters=clusters):
            estimate = paired_mean(values, clusters)
            return -estimate.mean / estimate.se

        capped = capped_losses(loss, clusters)
        capped = loss if capped is None else capped
        best = optimize.minimize(minus_t, loss, bounds=[(None, value) for value in loss])
        assert (capped <= loss + 1e-9).all()
        assert minus_t(capped) <= best.fun * (1 - 1e-4)


def test_the_reported_figures_stay_uncapped():
    after = put(DOUBLED, -100_000, [0])
    metric = Scene(TOKENS, after, specs=COST).decide().metric("score")
    theirs = stats.ttest_rel(after, TOKENS)
    figures = (metric.p_value, metric.ci_low, metric.ci_high)
    assert figures == pytest.approx((theirs.pvalue, *theirs.confidence_interval()))
    assert metric.p_capped < 0.001 < 0.05 < metric.p_value
