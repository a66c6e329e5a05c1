"""A gate that is cut short lets go of its hooks and files at once, and not when it is collected."""

import asyncio

import pytest

from pytest_evalgate.runner.batch import Batch
from pytest_evalgate.runner.driver import Driver


class CutShort(BaseException):
    pass


def cut_short():
    raise CutShort


@pytest.mark.parametrize(
    "drive", [Driver.run, lambda *given: asyncio.run(Driver.arun(*given))], ids=["run", "arun"]
)
def test_the_steps_are_closed_when_a_batch_raises(drive):
    closed = []

    def steps():
        try:
            yield Batch(label="candidate", calls=[cut_short])
        finally:
            closed.append(True)

    kept = steps()
    with pytest.raises(CutShort):
        drive(Driver(fatal=(CutShort,)), kept)
    assert closed == [True]
