"""Titled tables, which every report lays out in its own way, and their layout for a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from pytest_evalgate.text.layout import WIDTH, Line, aligned, fit, labelled_row, wrap
from pytest_evalgate.text.words import count


@dataclass(frozen=True, slots=True, kw_only=True)
class LinePlot:
    x_title: str
    y_title: str
    x_labels: Sequence[str]
    lines: Mapping[str, Sequence[float | None]]  # by name, one value for each label


@dataclass(frozen=True, slots=True, kw_only=True)
class ScatterPlot:
    x_title: str
    y_title: str
    points: Sequence[tuple[str, float, float]]  # a name, x and y


@dataclass(frozen=True, slots=True, kw_only=True)
class Section:
    """All of it is plain text, and may hold users' words."""

    title: str
    sentences: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()  # the first cell is a label, the rest are figures
    # It shows the rows, so a format that can't draw may leave it out.
    plot: LinePlot | ScatterPlot | None = None


_GAP = "  "
_WIDEST_FIGURE = 24


def section_lines(section: Section, most_rows: int | None = None) -> Iterator[Line]:
    """The title, sentences and table. The caller escapes CI commands before printing them."""
    yield from (Line(line, bold=True) for line in wrap(section.title))
    for sentence in section.sentences:
        yield from map(Line, wrap(sentence))
    if rows := section.rows[:most_rows]:
        yield from map(Line, _table([section.header, *rows] if section.header else rows))
    if more := len(section.rows) - len(rows):
        yield Line(f"{_GAP}and {count(more, 'more row')}")


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    figures = aligned([["", *(fit(cell, _WIDEST_FIGURE) for cell in row[1:])] for row in rows])
    room = WIDTH - len(_GAP) - max(map(cell_len, figures))
    labels = [fit(row[0], WIDTH - len(_GAP)) for row in rows]
    width = max((size for size in map(cell_len, labels) if size <= room), default=0)
    for label, cells in zip(labels, figures, strict=True):
        yield from ((_GAP + line).rstrip() for line in labelled_row(label, width, cells))
