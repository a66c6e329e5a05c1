"""How often the real gate calls an unchanged system regressed. It promises 2.5%."""

import numpy as np
import pytest

from tests.scored import gate

pytestmark = pytest.mark.slow

RUNS = 3000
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


@pytest.mark.parametrize("groups", [None, UNEVEN], ids=["independent", "grouped"])
@pytest.mark.parametrize("metrics", [1, 20])
@pytest.mark.parametrize("kind", ["0/1", "continuous"])
def test_an_unchanged_system_is_rarely_blocked(kind, metrics, groups):
    rng = np.random.default_rng(0)
    verdicts = [gate(*two_runs(rng, kind, metrics, groups), groups).verdict for _ in range(RUNS)]
    rate = verdicts.count("regressed") / RUNS
    print(f"false alarms: {rate:.2%}")
    assert "invalid" not in verdicts
    # Uneven groups make the test cautious, the more so in the far tail that 20 metrics use.
    assert (0.015 if groups is None else 0.001) <= rate <= 0.035


def test_a_margin_passes_a_drop_of_its_own_size_rarely():
    rng = np.random.default_rng(0)
    before = np.r_[np.ones(99), 0]
    passes = [
        gate(before, before * (rng.random(100) > 0.05 / 0.99), margin=0.05) for _ in range(RUNS)
    ]
    assert 0 < sum(result.verdict == "pass" for result in passes) / RUNS <= 0.035
