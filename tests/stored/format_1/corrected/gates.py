"""Gates whose scores, or whose cases, a later release reads otherwise. WORSE=1 breaks them."""

import os

import pytest

from pytest_evalgate import Output, metrics

DAYS = [{"id": f"d{n}", "input": n, "expected": 2 + n % 2} for n in range(30)]


def days(case):
    """Half are wrong, and the first release took a citation or the reasoning for the answer."""
    right = case.expected
    if os.environ.get("WORSE") or case.input % 4 == 1:
        return f"It takes 9 days [{right}]."
    if case.input % 4 == 2:
        return "Je ne sais pas." if case.input > 8 else f"<thinking>{right}?</thinking>9 days"
    return f"{right} days"


@pytest.mark.parametrize("kept", ["text", "none"])
@pytest.mark.evalgate(cases=DAYS, metrics=[metrics.contains(), metrics.numeric()])
def test_days(evalgate, kept):
    evalgate.run(days, store_outputs=kept)


def short(case, output):
    return len(output.text) < 8


@pytest.mark.evalgate(cases="nested.jsonl", metrics=[short])
def test_nested(evalgate):
    evalgate.run(lambda case: "x" * (9 if os.environ.get("WORSE") else int(case.id) % 10))


@pytest.mark.evalgate(cases=DAYS, metrics=[metrics.exact_match(), metrics.tokens()])
def test_cached(evalgate):
    def answer(case):
        usage = {"input_tokens": 50 + case.input, "output_tokens": 5}
        return Output(str(case.input % 4), usage=usage | {"cache_read_input_tokens": 2000})

    evalgate.run(answer)
