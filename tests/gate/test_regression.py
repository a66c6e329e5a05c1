"""When a change counts as a regression, and the settings that move that line."""

import random

import pytest
from scipy import stats

from pytest_evalgate.records.result import Kind
from tests.scored import Refused, Row, Run, Scene, both_directions, ids, put, right, table, varied

KINDS = {Kind.DROP, Kind.SLIGHT_DROP, Kind.NEAR_MISS, Kind.UNEQUAL_REPEATS, Kind.REFUSALS}
DROP = ("regressed", "regressed drop score")
SLIGHT = ("pass", "note slight_drop score")
SAME = varied(30)
FOUR_BREAK = right(30, wrong=range(4))  # p = 0.043
FIVE_BREAK = right(30, wrong=range(5))  # p = 0.023, and by McNemar's test 0.0625
DZ_OF_1_2 = ([0.75] * 25, [0.25] * 15 + [0.75] * 10)
TWO = {"score": SAME, "other": SAME}
BARELY = varied(30, -0.142, 0.058)  # p = 0.032
NOISE = varied(30, -0.1, 0.1)
COST = {"score": {"low": 0, "high": None, "reads": "cost"}}
SELDOM_RIGHT = [[1, 0, 0, 0, 0]] * 8 + [[0] * 5] * 21 + [[1] * 5]
# Ten cases break, and ten others are mended.
SWAPPED = (right(40, range(30, 40)), Run(right(40, range(10)), tags={"zh": range(10)}))

# fmt: off
ROWS = [
    Row("the same scores", SAME, SAME, "pass", shows={"score.status": "no_change"}),
    Row("noise", SAME, varied(30, -0.2, 0.15), "pass", shows={"score.status": "no_change"}),
    Row("a gain", SAME, varied(30, 0.2, 0.1), "pass",
        shows={"score.status": "improved", "score.better": 30, "score.worse": 0}),
    Row("an even drop", SAME, varied(30, -0.125), *DROP,
        shows={"score.status": "regressed", "score.delta": -0.125, "score.worse": 30}),
    Row("three cases break", right(30), right(30, wrong=range(3)), "pass"),
    Row("four cases break", right(30), FOUR_BREAK, *DROP),
    Row("p just over alpha", right(30), FOUR_BREAK, "pass", alpha=0.043),
    Row("p just under alpha", right(30), FOUR_BREAK, *DROP, alpha=0.044),

    Row("under a thousandth of the range", SAME, varied(30, -0.0009), *SLIGHT,
        shows={"score.status": "no_change"}),
    Row("a thousandth of the range", SAME, varied(30, -0.001), *DROP),
    Row("under a thousandth of a wider range", SAME, varied(30, -0.009), *SLIGHT,
        specs={"score": {"high": 10}}),
    Row("under min_delta", SAME, varied(30, -0.049), *SLIGHT, min_delta=0.05,
        shows={"score.status": "no_change"}),
    Row("at min_delta", SAME, varied(30, -0.05), *DROP, min_delta=0.05),
    Row("a metric's min_delta beats the gate's", SAME, varied(30, -0.05), *SLIGHT,
        min_delta=0.01, specs={"score": {"min_delta": 0.1}}),
    Row("min_delta by name beats the metric's", SAME, varied(30, -0.05), *DROP,
        min_delta={"score": 0.01}, specs={"score": {"min_delta": 0.1}}),
    Row("a cost that is worse by under a tenth", [100] * 30, [91] * 30, *SLIGHT, specs=COST),
    Row("a cost that is worse by a tenth", [100] * 30, [90] * 30, *DROP, specs=COST),
    Row("dz under min_effect_size", *DZ_OF_1_2, *SLIGHT, min_effect_size=1.201,
        shows={"score.status": "no_change"}),
    Row("dz over min_effect_size", *DZ_OF_1_2, *DROP, min_effect_size=1.199),
    Row("a sure drop inside the margin", SAME, varied(30, -0.04), *SLIGHT, margin=0.05),
    Row("a sure drop beyond the margin", SAME, varied(30, -0.06), *DROP, margin=0.05),
    Row("a margin does not hide a gain", SAME, varied(30, 0.04), "pass", margin=0.05,
        shows={"score.status": "improved"}),

    Row("only the correction saves it", TWO, {"score": BARELY, "other": NOISE},
        "pass", "warning near_miss score"),
    Row("no correction", TWO, {"score": BARELY, "other": NOISE}, *DROP, correction="none"),
    Row("an unchanged metric takes no alpha", TWO, {"score": BARELY, "other": SAME}, *DROP),
    Row("an advisory metric takes no alpha", TWO, {"score": BARELY, "other": NOISE}, *DROP,
        advisory=["other"]),
    Row("an advisory metric fails no gate", TWO, {"score": SAME, "other": varied(30, -0.3)},
        "pass", advisory=["other"], shows={"other.status": "regressed", "other.gated": False}),
    Row("advisory metrics pass no gate", TWO, {"score": SAME, "other": varied(30, -0.3)},
        "invalid", "invalid blind", advisory=["score", "other"],
        shows={"other.status": "regressed"}),

    Row("five break, by the t test", right(30), FIVE_BREAK, *DROP,
        shows={"score.worse": 5, "score.better": 0, "score.mcnemar_p": 2 / 2**5}),
    Row("five break, by McNemar's test", right(30), FIVE_BREAK, *SLIGHT, test="mcnemar",
        shows={"score.worse": 5, "score.better": 0, "score.p_value": 2 / 2**5}),
    Row("six break, by McNemar's test", right(30), right(30, range(6)), *DROP, test="mcnemar"),

    Row("ten cases with no group", right(60), right(60, range(10)), *DROP,
        shows={"score.groups": None}),
    Row("ten groups of one", right(60), Run(right(60, range(10)), group_size=1), *DROP,
        shows={"score.groups": None}),
    Row("one group of ten", right(60), Run(right(60, range(10)), group_size=10), "pass",
        shows={"score.groups": 6}),
    Row("a flat mean", *SWAPPED, "pass"),
    Row("a gated slice under a flat mean", *SWAPPED, "regressed", "regressed drop score[zh]",
        gated_slices=["zh"], shows={"score[zh].n": 10, "score.status": "no_change"}),
    Row("a margin does not excuse a gated slice", SAME,
        Run(varied(30, -0.04, 0.04), tags={"zh": range(0, 30, 2)}),
        "regressed", "regressed drop score[zh]", gated_slices=["zh"], margin=0.05),

    Row("repeats give pass@k and pass^k", [[1, 0]] * 5 + [[1, 1]] * 5, [[1, 0]] * 5 + [[1, 1]] * 5,
        "pass", shows={"score.pass_at_k": [0.75, 1], "score.pass_hat_k": [0.75, 0.5]}),
    Row("unequal repeats that can explain a drop", SELDOM_RIGHT, [[0]] * 29 + [[1]],
        *SLIGHT, "warning unequal_repeats"),
    Row("unequal repeats that cannot", [[1] * 5] * 30, [[0]] * 10 + [[1]] * 20,
        *DROP, "warning unequal_repeats"),

    Row("a refusal scores worst", right(30), put(right(30), Refused(1), range(10)),
        *DROP, "note refusals", shows={"score.current_mean": 2 / 3}),
    Row("a refusal with no score scores worst", right(30), put(right(30), Refused(None), range(10)),
        *DROP, "note refusals", shows={"score.n": 30}),
    Row("a refusal where no answer is due keeps its score", right(30),
        Run(put(right(30), Refused(1), range(10)), unanswerable=range(10)),
        "pass", "note refusals", shows={"score.current_mean": 1}),
    Row("a refusal leaves a metric of the contexts alone", right(30),
        put(right(30), Refused(1), range(10)), "pass", "note refusals",
        specs={"score": {"reads": "contexts"}}),
]
# fmt: on


@table(ROWS)
def test_what_counts_as_a_drop(row, direction):
    row.check(row.decide(direction), KINDS)


@both_directions
def test_the_figures_are_those_of_a_paired_t_test(direction):
    rng = random.Random(0)
    after = [score + rng.gauss(-0.1, 0.08) for score in SAME]
    found = Scene(SAME, after).decide(direction).metric("score")
    oracle = stats.ttest_rel(*((after, SAME) if direction == "higher" else (SAME, after)))
    assert found.status == "regressed"
    assert [found.ci_low, found.ci_high, found.p_value, found.dz] == pytest.approx(
        [*oracle.confidence_interval(), oracle.pvalue, oracle.statistic / 30**0.5]
    )


@table([row for row in ROWS if row.verdict != "invalid"])
def test_every_tested_metric_gives_the_drop_that_it_could_show(row, direction):
    assert row.decide(direction).metric("score").mde > 0


@both_directions
@pytest.mark.parametrize("test", ["t", "mcnemar"])
def test_the_bootstrap_interval_is_given_on_request(direction, test):
    scene = Scene(right(30), FIVE_BREAK, test=test, bootstrap=True)
    found = scene.decide(direction).metric("score")
    assert found.bootstrap_low < found.delta < found.bootstrap_high


@both_directions
def test_the_worst_cases_are_those_that_lost_most(direction):
    result = Scene([0.5] * 6, [0.4, 0.9, 0.1, 0.5, 0.3, 0.6]).decide(direction)
    assert [case.id for case in result.worst] == ids([2, 4, 0])


@both_directions
def test_a_failed_must_pass_case_leads_the_worst(direction):
    result = Scene(right(6), Run([0.1, 1, 0.9, 1, 0.5, 1], must_pass=[2])).decide(direction)
    assert [case.id for case in result.worst] == ids([2, 0, 4])


@both_directions
def test_a_worst_case_is_shown_by_its_worst_repeat(direction):
    result = Scene([[1, 1]] * 6, [[1, Refused(1)]] + [[1, 1]] * 5).decide(direction)
    assert [case.refused for case in result.worst] == [True]
