"""Red gates whose cases have long contexts and answers, as a RAG suite's do."""

import os
import random

import pytest

from pytest_evalgate import Output, metrics

GATES, SIZE = int(os.environ["GATES"]), int(os.environ["CASES"])
WORSE = "WORSE" in os.environ
WORDS = [f"word{n}" for n in range(500)]
CASES = [{"id": f"c{n}", "input": f"question {n}", "expected": f"answer{n}"} for n in range(SIZE)]


@pytest.mark.parametrize("gate", range(GATES))
@pytest.mark.evalgate(cases=CASES, metrics=[metrics.contains()])
def test_gate(evalgate, gate):
    def answer(case):
        drawn = random.Random(f"{gate} {case.id}")
        contexts = [" ".join(drawn.choices(WORDS, k=300)) for _ in range(5)]
        right = drawn.random() < (0.6 if WORSE else 0.9)
        return Output(f"{contexts[0][:2000]} {case.expected * right}", contexts=contexts)

    evalgate.run(answer)
