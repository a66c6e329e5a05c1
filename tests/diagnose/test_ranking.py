from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from pytest_evalgate.diagnose.ranking import ranked, ranking_section
from pytest_evalgate.records.case import Output
from pytest_evalgate.records.codec import decode, encode
from pytest_evalgate.records.cost import ModelCall
from pytest_evalgate.records.diagnosis import Diagnosis
from pytest_evalgate.records.runs import GateRuns, Variant
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.text.sections import section_lines
from tests.diagnose.built import cell, config
from tests.scored import right, run_of, varied


def giving(run, *outputs):
    cases = [
        replace(case, trials=[replace(case.trials[0], output=outputs[i % len(outputs)])])
        for i, case in enumerate(run.cases)
    ]
    return replace(run, cases=cases)


def costing(run, cost):
    return giving(run, Output("", latency=1.5, calls=[ModelCall(cost=cost, total_tokens=90)]))


def ranking(own, *variants, **settings):
    return ranked(GateRuns(candidate=own, variants=variants), Settings(**settings))


def section(rows, **options):
    return ranking_section(Diagnosis(ranking=rows), "95% interval", **options)


def three_models():
    def model(name, wrong, cost):
        run = costing(run_of(right(60, wrong=wrong)), cost)
        return Variant(name=name, kind="config", levels={"model": f"m-{name}"}, run=run)

    own = replace(costing(run_of(right(60, wrong=range(6))), 0.002), config={"model": "m", "k": 3})
    return ranking(own, model("tiny", range(30), 0.0001), model("large", range(4), 0.02))


def test_each_config_has_a_row_with_what_it_sets_and_costs():
    rows = three_models()
    assert [(row.name, row.sets, row.cost, row.latency) for row in rows] == [
        ("large", {"model": "m-large"}, 0.02, 1.5),
        ("default", {"model": "m"}, 0.002, 1.5),
        ("tiny", {"model": "m-tiny"}, 0.0001, 1.5),
    ]
    assert [shift.status for row in rows for shift in row.shifts] == ["unclear", "worse"]
    oracle = stats.ttest_rel(right(60, wrong=range(30)), right(60, wrong=range(4)))
    assert rows[2].shifts[0].p_value == pytest.approx(oracle.pvalue)
    shown = section(rows)
    assert shown.rows[2][:2] == ("tiny (model=m-tiny)", "worse 0.500")
    assert shown.rows[2][-2:] == ("$0.00010", "1.5 s")
    assert "its lead over default may be chance" in shown.sentences[0]
    assert shown.plot.points[2] == ("tiny", 0.0001, 0.5)
    assert decode(Diagnosis, encode(Diagnosis(ranking=rows))).ranking[2].cost == 0.0001
    assert "ranking" not in encode(Diagnosis())


def test_where_lower_is_better_the_lowest_is_first():
    low, high = (run_of(varied(30, shift), direction="lower") for shift in (0, 0.2))
    rows = ranking(high, config("low", low))
    assert [(row.name, *(s.status for s in row.shifts)) for row in rows] == [
        ("low",),
        ("default", "worse"),
    ]


def test_the_luckiest_of_equal_configs_is_seldom_called_better():
    rng = np.random.default_rng(0)

    def cries_wolf():
        own, *others = (run_of(rng.uniform(size=12)) for _ in range(8))
        rows = ranking(own, *(config(str(i), run) for i, run in enumerate(others)))
        return any(shift.status == "worse" for row in rows for shift in row.shifts)

    assert sum(cries_wolf() for _ in range(200)) <= stats.binom.ppf(0.95, 200, 0.05)


USAGE = {"model": "mine", "input_tokens": 1000, "output_tokens": 500}


@pytest.mark.parametrize(
    ("outputs", "cost", "tokens"),
    [
        ([Output("")], None, None),
        ([Output("", usage=USAGE)], 0.003, 1500),
        ([Output("", usage=USAGE), Output("", usage=[])], 0.0015, 750),
        ([Output("", usage=USAGE), Output("")], None, None),
        ([Output("", usage=[USAGE, {**USAGE, "model": "other"}])], None, 3000),
        ([Output("", usage=[USAGE, {}], calls=[ModelCall(cost=1.0)])], None, None),
        ([Output("", usage=[], calls=[ModelCall(cost=0.5, replayed=True)])], 0.5, None),
    ],
)
def test_an_unknown_cost_is_never_zero(outputs, cost, tokens):
    run = giving(run_of(right(10)), *outputs)
    prices = {"mine": {"input": 1, "output": 4}}
    row = ranking(run, config("same", run), prices=prices)[0]
    assert (row.cost, row.tokens, row.in_dollars) == (pytest.approx(cost), tokens, False)


def test_the_cell_that_is_the_gates_own_config_is_one_row():
    own = replace(run_of(varied(20)), config={"k": 3})
    rows = ranking(own, cell(varied(20, 0.1), k=5), cell(varied(20), k=3))
    assert [(row.name, row.sets) for row in rows] == [("k=5", {"k": "5"}), ("default", {"k": "3"})]


def test_seeds_are_averaged_and_not_ranked():
    cells = [cell([k + seed] * 10, k=k, seed=seed) for k in (0.2, 0.4) for seed in (0, 0.3)]
    rows = ranking(run_of([0] * 10), *cells, random_factors=["seed"])
    assert {row.name: row.quality["score"] for row in rows} == pytest.approx(
        {"k=0.4": 0.55, "k=0.2": 0.35, "default": 0}
    )


def test_an_ablation_is_not_ranked():
    assert not ranking(run_of(right(10)), cell(right(10, wrong=[1]), "ablation", k=1))


@pytest.mark.parametrize("metrics", [1, 2, 7])
def test_the_table_fits_a_terminal_and_says_what_it_left_out(metrics):
    names = [f"a_long_metric_name_{i}" for i in range(metrics)]
    own, other = (costing(run_of(dict.fromkeys(names, varied(30, by))), 0.01) for by in (0, 0.2))
    rows = ranking(own, config("long " * 30, other))
    shown = section(rows)
    assert max(len(line.text) for line in section_lines(shown)) <= 80
    assert ("The page also has" in shown.sentences[0]) == (names[-1] not in shown.header)
    assert {*names} < {*section(rows, width=None).header}
