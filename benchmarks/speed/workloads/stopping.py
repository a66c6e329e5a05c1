"""Forty noisy gates of 300 cases. DZ lowers the scores; the gold answer raises them by dz 1."""

import math
import os
import random

import pytest

from pytest_evalgate import Output, controls

NOISE = 0.05  # of one run, so that a difference between two has a spread of NOISE * sqrt(2)
ONE_DZ = NOISE * math.sqrt(2)
DROP = float(os.environ.get("DZ", 0)) * ONE_DZ


def quality(case, output):
    return float(output.text or 0)


@pytest.mark.parametrize("system", range(40))
@pytest.mark.evalgate(
    cases=[{"id": n, "input": "?", "expected": "1"} for n in range(300)],
    metrics=[quality],
    controls=[controls.gold_answer()],
    early_stop=True,
)
def test_gate(evalgate, system):
    def answer(case, arm):
        luck = random.Random(f"{system} {os.environ['RUN']} {arm.name} {case.id}").gauss(0, NOISE)
        helped = ONE_DZ if arm.contexts(list) else 0
        return Output(str(0.5 + luck + helped - DROP))

    evalgate.run(answer)
