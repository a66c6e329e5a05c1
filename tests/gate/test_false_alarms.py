"""How often the real gate calls an unchanged system regressed. It promises 2.5%."""

import numpy as np
import pytest

from benchmarks.calibration import auto, cells, measure, systems
from pytest_evalgate.records.settings import Settings
from tests.scored import gate, run_of

RUNS = {1: 3000, 20: 1200}  # by the number of metrics
UNEVEN = np.repeat(np.arange(12), [1, 1, 2, 2, 3, 3, 4, 5, 6, 8, 15, 30])


def two_runs(rng, kind, metrics, groups):
    """Cases differ in difficulty, and a group's cases share some of each run's luck."""
    n = 40 if groups is None else len(groups)
    difficulty = rng.normal(0.5, 1, size=(metrics, n))
    sides = []
    for _ in range(2):
        luck = rng.normal(size=(metrics, n))
        if groups is not None:
            luck = np.sqrt(0.8) * luck + np.sqrt(0.2) * rng.normal(size=(metrics, 12))[:, groups]
        skill = difficulty + luck
        scores = skill > 0 if kind == "0/1" else 1 / (1 + np.exp(-skill))
        sides.append({f"m{index}": row for index, row in enumerate(scores)})
    return sides


@pytest.mark.long
@pytest.mark.parametrize("groups", [None, UNEVEN], ids=["independent", "grouped"])
@pytest.mark.parametrize("metrics", [1, 20])
@pytest.mark.parametrize("kind", ["0/1", "continuous"])
def test_an_unchanged_system_is_rarely_blocked(kind, metrics, groups):
    rng, runs = np.random.default_rng(0), RUNS[metrics]
    verdicts = [gate(*two_runs(rng, kind, metrics, groups), groups).verdict for _ in range(runs)]
    rate = verdicts.count("regressed") / runs
    print(f"false alarms: {rate:.2%}")
    assert "invalid" not in verdicts
    # Uneven groups make the test cautious, the more so in the far tail that 20 metrics use.
    assert (0.01 if groups is None else 0.001) <= rate <= 0.035


def test_a_second_look_is_quiet_and_cheap_and_catches_more():
    def system(rng):
        return systems.PassRates(rng.beta(0.2, 0.2, (1, 30)))

    same, worse = (
        auto.drawn("quick", draws, lambda rng, drop=drop: auto.trial(system, drop, rng))
        for drop, draws in ((0, 100), (0.15, 40))
    )
    assert same["blocked"].mean() <= 0.07
    assert same["named"].mean() <= 0.03 < 0.5 < same["flipped"].mean()
    assert 1.3 < same["cost"].mean() < 2.1
    assert worse["blocked"].mean() > 0.7 > worse["once"].mean()


@pytest.mark.long
def test_stopping_early_keeps_the_rate():
    rng, runs = np.random.default_rng(0), 2000
    results = [
        measure.real_gate(*map(run_of, two_runs(rng, "continuous", 1, None)), Settings())[1]
        for _ in range(runs)
    ]
    rate = sum(result.verdict == "regressed" for result in results) / runs
    stopped = [result for result in results if result.cases < 40]
    print(f"false alarms: {rate:.2%}, of which {len(stopped) / runs:.2%} at an early look")
    assert 0.01 <= rate <= 0.035
    assert 0 < len(stopped) / runs <= 0.005
    assert all(result.verdict == "regressed" for result in stopped)


@pytest.mark.slow
@pytest.mark.parametrize(
    "cell",
    [
        cells.Cell("0/1", 30, 5, dz=0.5),
        cells.Cell("skewed", 100, 1, "many", 0.2, dz=0.3),
        cells.Cell("continuous", 30, 1, "few", 0.2, test="bootstrap"),
    ],
    ids=str,
)
def test_the_benchmarks_stand_in_is_held_to_the_gate(cell, monkeypatch):
    assert measure.measure(cell).checked == 2 * measure.MOST_CHECKED
    monkeypatch.setattr(measure.stand_in, "EACH_LOOK", 2)
    with pytest.raises(SystemExit, match="its stand-in"):
        measure.measure(cell)


@pytest.mark.parametrize(
    ("test", "n", "size", "metrics", "warns"),
    [
        ("t", 10, 1, 1, False),
        ("bootstrap", 10, 1, 1, True),
        ("bootstrap", 300, 30, 1, True),
        ("bootstrap", 300, 1, 1, False),
        ("bootstrap", 300, 1, 6, True),
    ],
)
def test_the_bootstrap_warns_where_it_is_eager(test, n, size, metrics, warns):
    scores = {f"m{index}": np.linspace(0, 1, n) for index in range(metrics)}
    run = run_of(scores, np.arange(n) // size)
    results = measure.real_gate(run, run, Settings(test=test))
    assert {any(f.kind == "eager_test" for f in r.findings) for r in results} == {warns}


@pytest.mark.long
def test_a_margin_passes_a_drop_of_its_own_size_rarely():
    rng = np.random.default_rng(0)
    before = np.r_[np.ones(99), 0]
    passes = [
        gate(before, before * (rng.random(100) > 0.05 / 0.99), margin=0.05) for _ in range(2000)
    ]
    assert 0 < sum(result.verdict == "pass" for result in passes) / len(passes) <= 0.035
