"""A program written against the first release. It must run as it is in every later one."""

import os

import pytest

from pytest_evalgate import Output, Score, controls, metric, metrics


@metric(range=(1, 5), version=2)
def stars(case, output):
    return Score(5 if output.text == case.expected else 1, reason="by comparison")


@pytest.mark.evalgate(
    name="stored",
    cases=[
        {
            "id": n,
            "input": f"What follows {n}?",
            "expected": f"number {n + 1}",
            "relevant": {f"d{n}": 1},
            "group": f"g{n // 2}",
            "tags": ["odd" if n % 2 else "even"],
        }
        for n in range(12)
    ],
    metrics=[metrics.exact_match(), metrics.token_f1(), metrics.ndcg(k=10), stars],
    controls=[controls.drop_contexts()],
    config={"broken": int(os.environ.get("BROKEN", 0))},
    store_outputs="full",
)
def test_stored(evalgate):
    def answer(case, arm):
        number, ranking = int(case.id), [f"d{case.id}", "other"]
        contexts = arm.contexts(lambda: [case.expected])
        text = contexts[0] if contexts and number >= arm.config["broken"] else "something else"
        return Output(text, contexts=contexts, ranking=ranking[:: 1 if number % 3 else -1])

    evalgate.run(answer)
