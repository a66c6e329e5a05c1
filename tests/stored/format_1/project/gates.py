"""Gates written against the first release, beside the files that it wrote for them."""

import os

import pytest

from pytest_evalgate import Output, controls, metrics

CASES = [
    {
        "id": f"q{n:02}",
        "input": f"What follows {n}?",
        "expected": f"number {n + 1}",
        "tags": ["held"] * (n >= 8),
        "must_pass": n == 7,
    }
    for n in range(16)
]


def answer(case, arm):
    if os.environ.get("DOWN"):
        raise ValueError("the system is down")
    wrong = int(case.id[1:]) % 8 < arm.config["wrong"]
    usage = {"model": "small", "input_tokens": 10, "output_tokens": 2}
    return Output(f"not {case.id}" if wrong else case.expected, usage=usage)


@pytest.mark.evalgate(
    name="plain",
    cases=CASES[:10],
    metrics=[metrics.exact_match()],
    controls=[controls.swap_answers()],
    config={"wrong": int(os.environ.get("WRONG", 1))},
    budget={"calls": int(os.environ.get("CALLS", 100))},
    store_outputs="none",
)
def test_plain(evalgate):
    evalgate.run(answer)


@pytest.mark.evalgate(
    name="study",
    cases=CASES,
    metrics=[metrics.exact_match()],
    protocol="study.yaml",
    config={"wrong": 1},
    configs={"old": {"wrong": 6}},
)
def test_study(evalgate):
    evalgate.run(answer)
