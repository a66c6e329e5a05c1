import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.power import TTestPower

from benchmarks.calibration import systems
from pytest_evalgate.baseline.file import make_baseline, write_baseline
from pytest_evalgate.cli import main
from pytest_evalgate.files.results import write_result
from pytest_evalgate.gate.verdict import decide
from pytest_evalgate.records.cost import ArmCost, Spend
from pytest_evalgate.records.result import make_result
from pytest_evalgate.records.runs import GateRuns
from pytest_evalgate.records.settings import Settings
from tests.scored import gate, run_of

OPEN = {"low": None, "high": None}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def plan(capsys):
    """The first gate's metrics, by name."""

    def plan(*arguments):
        assert main(["plan", *map(str, arguments), "--format", "json"]) == 0
        return {m["name"]: m for m in json.loads(capsys.readouterr().out)["gates"][0]["metrics"]}

    return plan


@pytest.fixture
def printed(capsys):
    def printed(*arguments, status=0):
        assert main(["plan", *map(str, arguments)]) == status
        out, err = capsys.readouterr()
        assert all(len(line) <= 80 for line in out.splitlines())
        return " ".join((out + err).split())

    return printed


def result(*gates):
    write_result(Path("result.json"), make_result(gates))
    return "result.json"


def baseline(scores, groups=None, **spec):
    write_baseline(Path("base.json"), make_baseline("gate", run_of(scores, groups, **spec), "none"))
    return "base.json"


def noise(n, seed=0):
    """Mean 0 and standard deviation 0.1, exactly."""
    return 0.1 * stats.zscore(np.random.default_rng(seed).normal(size=n), ddof=1)


@pytest.mark.parametrize(("n", "size"), [(12, 1), (60, 4), (2000, 1)])
def test_a_result_gives_the_gates_own_figure(plan, n, size):
    before = {name: np.full(n, 0.5) for name in "abc"}
    after = {name: 0.5 + noise(n, seed) for seed, name in enumerate("abc")}
    decided = gate(before, after, np.arange(n) // size)
    planned = plan(result(decided))
    for metric in decided.metrics:
        assert planned[metric.name]["smallest_drop"] == pytest.approx(metric.mde)
        assert planned[metric.name]["mde"] == metric.mde


@pytest.mark.parametrize(("correction", "alpha"), [("holm", 0.025), ("none", 0.05)])
def test_cases_needed_agree_with_statsmodels(plan, correction, alpha):
    before = {"a": np.full(20, 0.5), "b": np.full(20, 0.5)}
    after = {"a": 0.5 + noise(20), "b": 0.5 + noise(20, 1)}
    planned = plan(result(gate(before, after, correction=correction)), "--drop", "a=0.03")
    expected = TTestPower().solve_power(effect_size=0.3, alpha=alpha, power=0.8)
    assert planned["a"]["need"]["cases"] == math.ceil(expected)
    assert planned["b"]["need"] is None


def test_a_deterministic_suite_needs_four_breaks(plan):
    found = plan(baseline([[1, 1]] * 99 + [[0, 0]]))["score"]
    assert found["basis"] == "repeats"
    assert stats.binom.sf(3, 100, found["smallest_drop"]) == pytest.approx(0.8)


def test_one_run_says_what_it_assumes(printed):
    text = printed(baseline(0.5 + noise(40)))
    assert text.startswith("ROUGH PLAN: 40 cases show a drop of 0.045 in score, 4 times in 5")
    assert "Assumed, since one run shows no noise" in text
    assert "if deterministic" in text


@pytest.mark.parametrize(
    ("drop", "words"),
    [
        (0.2, "40 cases are enough"),
        (0.02, "set repeats=6, if these differences are all chance"),
        (0.005, "No number of cases is enough: the gate lets a drop pass"),
        (0.0005, "it is not above min_delta"),
        (5, "more than its mean has room for"),
    ],
)
def test_advice_in_words(printed, drop, words):
    file = result(gate(np.full(40, 0.5), 0.5 + noise(40)))
    assert words in printed(file, "--drop", drop)


def test_repeats_do_not_shrink_a_lasting_difference(printed):
    after = (0.5 + noise(40))[:, None] + [-0.01, 0.01]
    text = printed(result(gate(np.full((40, 2), 0.5), after)), "--drop", 0.02)
    assert "It takes about 199 cases (398 runs). Repeats alone can't show this" in text


def test_the_projects_settings_apply_to_a_baseline(plan):
    file = baseline(0.5 + noise(40))
    assert plan(file, "--drop", 0.005)["score"]["need"]["obstacle"] == "min_effect_size"
    Path("pyproject.toml").write_text("[tool.evalgate]\nmin_effect_size = 0\n")
    assert plan(file, "--drop", 0.005)["score"]["need"]["cases"] > 3000


def test_a_metric_that_is_better_when_lower_rises(printed):
    assert "a rise of 0.045" in printed(baseline(5 + noise(40), direction="lower", **OPEN))


def test_a_metric_at_its_worst_shows_nothing(printed):
    assert "can't be relied on to show any drop" in printed(baseline([0] * 9))


def test_names_stay_text(capsys):
    file = baseline({"##[error]\x1b[2J": 0.5 + noise(9)})
    for format_ in ("text", "json"):
        assert main(["plan", file, "--format", format_]) == 0
        out = capsys.readouterr().out
        assert "##[" not in out
        assert "\x1b" not in out


def test_bad_input(printed):
    assert "the gate needs 5 cases" in printed(baseline([1, 0, 1]), status=2)
    assert "Did you mean 'score'?" in printed(baseline([1, 0] * 5), "--drop", "scor=.1", status=2)
    assert "absent.json" in printed("absent.json", status=2)
    Path("empty.json").write_text(json.dumps({"format": 1, "verdict": "invalid", "gates": []}))
    assert "no gate scored a case" in printed("empty.json", status=2)
    for drop in ("0", "-1", "nan", "5%"):
        with pytest.raises(SystemExit, match="2"):
            main(["plan", "base.json", f"--drop={drop}"])


def flips(n, repeats, chance, seed=0):
    return np.random.default_rng(seed).random((n, repeats)) < chance


def recording(scores, **settings):
    run = replace(run_of(scores), strictness=Settings(**settings).strictness())
    write_baseline(Path("base.json"), make_baseline("gate", run, "none"))
    return decide("gate", GateRuns(candidate=run), Settings(**settings), recording=True)


def needs(metric):
    return {own["shape"]: own["need"] for own in metric["shapes"]}


def test_one_run_a_case_agrees_with_the_first_line(plan):
    before, after = flips(150, 1, 0.8), flips(150, 1, 0.8, seed=1)
    recorded = recording(before)
    assert "if the system is deterministic" in recorded.headline
    assert plan("base.json")["score"]["if_deterministic"] == pytest.approx(recorded.metrics[0].mde)
    gated = gate(before, after)
    assert plan(result(gated))["score"]["smallest_drop"] == pytest.approx(gated.metrics[0].mde)


@pytest.mark.parametrize("settings", [{"repeats": 4}, {"repeats": "auto"}, {"alpha": 0.01}])
def test_repeats_agree_with_the_first_line(plan, settings):
    recorded = recording(flips(50, 4, 0.5), **settings)
    assert recorded.metrics[0].mde > 0.13
    for file in ("base.json", result(recorded)):
        assert plan(file)["score"]["smallest_drop"] == pytest.approx(recorded.metrics[0].mde)


def test_a_run_of_one_round_is_planned_on_all_that_auto_may_take(plan, printed):
    gated = gate(flips(50, 4, 0.5), flips(50, 1, 0.6, seed=1), repeats="auto")
    found = plan(result(gated))["score"]
    assert (found["auto"], found["repeats"], found["basis"]) == (True, 4, "repeats")
    assert found["smallest_drop"] == pytest.approx(gated.metrics[0].mde)
    assert "Or record with" not in printed("result.json", "--drop", 0.1)


def test_auto_is_offered_with_its_cost(plan, printed):
    cost = ArmCost(arm="candidate", runs=100, task=Spend(calls=100, money=2.0))
    file = result(replace(gate(flips(100, 1, 0.8), flips(100, 1, 0.8, seed=1)), costs=[cost]))
    need = needs(plan(file, "--drop", 0.12)["score"])["slip"]
    assert need["auto_cases"] <= 100 < need["cases"]
    text = printed(file, "--drop", 0.12)
    assert (
        'repeats="auto" and these cases, if these differences are all chance (180 runs, 3.6' in text
    )


def test_repeats_show_a_slip_but_not_a_few_breaks(plan, printed):
    file = baseline(flips(40, 2, 0.9))
    found = needs(plan(file, "--drop", 0.05)["score"])
    assert found["break"]["repeats"] is None
    assert 8 <= found["slip"]["repeats"] <= 25
    slips = printed(file, "--drop", 0.05).partition("score, if every case slips a little")[2]
    assert f"set repeats={found['slip']['repeats']} " in slips


def test_the_first_line_owns_up_to_the_harder_shape(printed):
    text = printed(baseline(0.9 + noise(80).reshape(40, 2) / 5), "--drop", 0.03)
    assert "40 cases are enough" in text
    assert "do if a few cases break outright)" in text


@pytest.mark.long
@pytest.mark.parametrize("shape", ["break", "slip"])
@pytest.mark.parametrize("grow", ["cases", "repeats", "auto_cases"])
def test_the_advice_holds_for_each_shape(plan, shape, grow):
    rng, n, repeats, runs = np.random.default_rng(0), 60, 2, 200
    drop = 0.1 if shape == "break" else 0.07
    # What a pass rate of 85% gives on average, so that the luck of one baseline plays no part.
    file = baseline([[1, 1]] * 44 + [[1, 0]] * 15 + [[0, 0]])
    need = needs(plan(file, "--drop", drop)["score"])[shape]
    n, repeats = (n, need[grow]) if grow == "repeats" else (need[grow], repeats)
    system = systems.PassRates(np.full((1, n), 0.85))

    def verdict():
        worse = system.broken(drop, rng) if shape == "break" else system.slipped(drop)
        if grow == "auto_cases":
            return systems.gated(worse, rng, systems.record(system, rng).candidate).verdict
        return gate(*(rng.random((n, repeats)) < side.rates.T for side in (system, worse))).verdict

    caught = [verdict() for _ in range(runs)].count("regressed") / runs
    print(f"{shape}, {grow} {need[grow]}: caught {caught:.1%}")
    assert 0.7 <= caught <= 0.9


def graded(rng, n, repeats, drop, size=1):
    """A third of the luck is shared by each `size` cases."""
    shared = rng.normal(0, 0.07, (n // size + 1, repeats))[np.arange(n) // size]
    return np.arange(n)[:, None] % 5 + shared + rng.normal(0, 0.1, (n, repeats)) - drop


def passes(rng, n, repeats, drop, size=1, chances=(1, 1, 1, 0.8, 0.2)):
    chance = np.resize(chances, n)
    survives = rng.random(n) >= drop / chance.mean()
    return (rng.random((n, repeats)) < chance[:, None]) * survives[:, None]


def steady(rng, n, repeats, drop, size=1):
    return passes(rng, n, repeats, drop, chances=(1, 1, 1, 1, 0))


@pytest.mark.long
@pytest.mark.parametrize(
    ("scores", "metrics", "size", "n", "drop", "grow"),
    [
        (graded, 1, 1, 2000, 0.05, "cases"),
        (graded, 3, 1, 2000, 0.05, "cases"),
        (graded, 1, 5, 2000, 0.05, "cases"),
        (graded, 1, 1, 200, 0.012, "repeats"),
        (passes, 1, 1, 2000, 0.1, "cases"),
        (passes, 1, 1, 100, 0.08, "repeats"),
        (steady, 1, 1, 2000, 0.05, "cases"),
    ],
)
def test_following_the_advice_catches_the_drop_4_times_in_5(
    plan, scores, metrics, size, n, drop, grow
):
    rng, spec, runs = np.random.default_rng(0), OPEN if scores is graded else {}, 500
    sizes = {"cases": n, "repeats": 2}

    def side(drop):
        drops = [drop] + [0] * (metrics - 1)
        return {f"m{i}": scores(rng, *sizes.values(), d, size) for i, d in enumerate(drops)}

    file = baseline(side(0), np.arange(n) // size, **spec)
    sizes[grow] = plan(file, "--drop", drop)["m0"]["need"][grow]
    groups = np.arange(sizes["cases"]) // size
    found = [gate(side(0), side(drop), groups, spec).metric("m0").status for _ in range(runs)]
    caught = found.count("regressed") / runs
    print(f"{sizes}: caught {caught:.1%}")
    assert 0.73 <= caught <= 0.89
