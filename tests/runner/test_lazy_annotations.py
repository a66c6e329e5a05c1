"""From Python 3.14 on, an annotation may name what only a type checker imports."""

import sys

import pytest

from tests.project import GATE_FILE

GATE = """
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_evalgate import Arm, Case, Output

def right(case: Case, output: Output) -> bool:
    return output.text == case.expected

def refuses(text: Missing) -> bool:
    return text == "no"

CASES = [{"id": f"q{n}", "input": n, "expected": str(n % 9)} for n in range(12)]

@pytest.mark.evalgate(cases=CASES, metrics=[right], refusals=refuses)
def test_bot(evalgate):
    def answer(case: Case, arm: Arm) -> Output:
        return str(case.input)

    evalgate.run(answer)
"""


@pytest.mark.skipif(sys.version_info < (3, 14), reason="make test-latest runs it on Python 3.14")
def test_a_task_a_metric_and_a_detector_may_have_them(project):
    project.write(GATE_FILE, GATE)
    assert project.record().metric("right")["current_mean"] == 0.75
