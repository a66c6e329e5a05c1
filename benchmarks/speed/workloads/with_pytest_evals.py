from statistics import fmean

import pytest
import system


@pytest.mark.eval(name="bench")
@pytest.mark.parametrize(("asked", "gold"), [row[1:] for row in system.ROWS])
def test_case(asked, gold, eval_bag):
    eval_bag.correct = system.answer(asked) == gold


@pytest.mark.eval_analysis(name="bench")
def test_mean(eval_results):
    system.report(fmean(case.result.correct for case in eval_results))
