import os

import system
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected


async def at_once(question):  # a sync task is sent to a thread, which is slower
    return system.answer(question)


cases = [Case(name=id_, inputs=asked, expected_output=gold) for id_, asked, gold in system.ROWS]
dataset = Dataset(name="bench", cases=cases, evaluators=[EqualsExpected()])
if "DEFAULTS" in os.environ:
    result = dataset.evaluate_sync(system.answer)
else:
    task = system.answer_slowly if system.DELAY else at_once
    result = dataset.evaluate_sync(task, max_concurrency=system.CONCURRENCY, progress=False)
system.report(result.averages().assertions)
