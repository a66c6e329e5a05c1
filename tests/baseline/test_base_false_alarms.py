"""More references must not mean more false alarms. A gate promises about 1 in 40."""

import numpy as np
import pytest

from pytest_evalgate.gate.verdict import decide
from pytest_evalgate.records.runs import Base, GateRuns
from pytest_evalgate.records.settings import Settings
from tests.scored import run_of

pytestmark = pytest.mark.long

RUNS = 3000
CASES = 40


@pytest.mark.parametrize("kind", ["0/1", "continuous"])
def test_an_unchanged_system_that_records_again_is_rarely_blocked(kind):
    rng = np.random.default_rng(0)
    blocked = {"base": 0, "base and anchor": 0}
    for _ in range(RUNS):
        skill = rng.normal(0.5, 1, CASES) + rng.normal(size=(4, CASES))
        scores = skill > 0 if kind == "0/1" else 1 / (1 + np.exp(-skill))
        anchor, base, own, candidate = map(run_of, scores)
        for name, held in zip(blocked, (None, anchor), strict=True):
            evidence = GateRuns(
                candidate=candidate, baseline=own, base=Base(ref="main", run=base), anchor=held
            )
            blocked[name] += decide("gate", evidence, Settings()).verdict != "pass"
    print({name: f"{times / RUNS:.2%}" for name, times in blocked.items()})
    assert all(0.015 <= times / RUNS <= 0.0375 for times in blocked.values())
