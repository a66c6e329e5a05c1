import pytest
import system

from pytest_evalgate import metrics


async def slowly(case):
    return await system.answer_slowly(case.input)


@pytest.mark.evalgate(
    name=f"{system.SIZE} cases",
    cases=[{"id": id_, "input": asked, "expected": gold} for id_, asked, gold in system.ROWS],
    metrics=[metrics.exact_match()],
    concurrency=system.CONCURRENCY if system.DELAY else 1,
)
def test_gate(evalgate):
    result = evalgate.run(slowly if system.DELAY else lambda case: system.answer(case.input))
    system.report(result.metric("exact_match").current_mean)
