"""Titled tables that every report lays out in its own way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class LinePlot:
    x_title: str
    y_title: str
    x_labels: Sequence[str]
    lines: Mapping[str, Sequence[float | None]]  # by name, one value for each label


@dataclass(frozen=True, slots=True, kw_only=True)
class Section:
    """All of it is plain text, and may hold users' words."""

    title: str
    sentences: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()  # the first cell is a label, the rest are figures
    plot: LinePlot | None = None  # it shows the rows, so a format that can't draw may leave it out
