"""Titled tables that every report lays out in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_evalgate.records.result import GateResult


@dataclass(frozen=True, slots=True, kw_only=True)
class Section:
    """All of it is plain text, and may hold users' words."""

    title: str
    sentences: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()  # the first cell is a label, the rest are figures


def sections(gate: GateResult) -> list[Section]:
    return []
