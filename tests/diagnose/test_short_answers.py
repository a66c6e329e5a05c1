"""A year or a name that the contexts lack is the retriever's fault. A label is not."""

import pytest

from pytest_evalgate import Output, metrics
from tests.project import number, questions

ANSWERS = {
    "years": (lambda i: str(1990 + i % 4), True),
    "names": (lambda i: f"Ada {chr(65 + i)}ovelace", True),
    "yes or no": (lambda i: ["yes", "no"][i % 2], False),
    "letters": (lambda i: "BCD"[i % 3], False),
    "labels": (lambda i: ["Billing", "Shipping", "Returns"][i % 3], False),
    "sums": (lambda i: str(17 * i + 3), False),
}


@pytest.mark.parametrize("kind", ANSWERS)
def test_a_wrecked_retriever(project, kind):
    expected, blamed = ANSWERS[kind]
    cases = [case | {"expected": expected(i)} for i, case in enumerate(questions(20))]

    def task(wrecked):
        def answer(case):
            if number(case) in wrecked:
                return Output("Oslo", contexts=["The office is in Oslo."])
            return Output(case.expected, contexts=[f"It was {case.expected if blamed else 'so'}."])

        return answer

    project.record(task([0]), cases=cases, metrics=[metrics.exact_match()])
    worse = project.check(task(range(20))).gate["diagnosis"]["attribution"]["among_worse"]
    assert worse == {"RETRIEVAL_MISS" if blamed else "OK": 19}
