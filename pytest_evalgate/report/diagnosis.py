"""A gate's diagnosis, as tables."""

from collections.abc import Iterator

from pytest_evalgate.records.result import GateResult
from pytest_evalgate.report.layout import Line
from pytest_evalgate.report.sections import Section


def diagnosis_sections(gate: GateResult) -> list[Section]:
    return []


def diagnosis_lines(gate: GateResult) -> Iterator[Line]:
    """What the terminal report shows of it."""
    yield from ()
