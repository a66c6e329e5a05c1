import asyncio
from statistics import fmean

import system


async def main():
    slots = asyncio.Semaphore(system.CONCURRENCY)

    async def correct(asked, gold):
        async with slots:
            return await system.answer_slowly(asked) == gold

    system.report(fmean(await asyncio.gather(*(correct(*row[1:]) for row in system.ROWS))))


asyncio.run(main())
