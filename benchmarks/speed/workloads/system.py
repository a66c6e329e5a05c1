"""The cases and the task that every tool is given. Four answers in five are right."""

import asyncio
import os
import time

SIZE = int(os.environ["CASES"])
DELAY = float(os.environ.get("DELAY", 0))
CONCURRENCY = 50
ROWS = [(f"c{n}", f"question {n}", f"answer {n}") for n in range(SIZE)]

_moments = []


def answer(question):
    number = int(question.split()[1])
    return f"answer {number}" if number % 5 else "wrong"


async def answer_slowly(question):
    _moments.append(time.perf_counter())
    await asyncio.sleep(DELAY)
    _moments.append(time.perf_counter())
    return answer(question)


def report(mean):
    print(f"mean={mean:.4f}")
    if _moments:
        print(f"span={_moments[-1] - _moments[0]:.4f}")
