"""A section as lines of a terminal report."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, zip_longest
from string import ascii_uppercase

from rich.cells import cell_len

from pytest_evalgate.records.words import count, number
from pytest_evalgate.report.layout import WIDTH, Line, fit, wrap
from pytest_evalgate.report.sections import LinePlot, Section

_GAP = "  "
_WIDEST_FIGURE = 24
_PLOT_ROWS, _PLOT_COLUMNS = 9, 56
_MOST_PLOTTED = 8


def section_lines(section: Section, most_rows: int | None = None) -> Iterator[Line]:
    """The title, sentences, table and plot. The caller defuses the lines before printing them."""
    yield from (Line(line, bold=True) for line in wrap(section.title))
    for sentence in section.sentences:
        yield from map(Line, wrap(sentence))
    if rows := section.rows[:most_rows]:
        yield from map(Line, _table([section.header, *rows] if section.header else rows))
    if more := len(section.rows) - len(rows):
        yield Line(f"{_GAP}and {count(more, 'more row')}")
    if section.plot:
        yield from map(Line, _plot(section.plot))


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """A label too long for its column takes a line of its own."""
    figures = [[fit(cell, _WIDEST_FIGURE) for cell in row[1:]] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip_longest(*figures, fillvalue="")]
    room = WIDTH - sum(widths) - len(_GAP) * (len(widths) + 1)
    labels = [fit(row[0], WIDTH - len(_GAP)) for row in rows]
    width = max((size for size in map(cell_len, labels) if size <= room), default=0)
    for label, cells in zip(labels, figures, strict=True):
        if cell_len(label) > width:
            yield _GAP + label
            label = ""
        padded = [" " * (w - cell_len(cell)) + cell for cell, w in zip(cells, widths, strict=False)]
        yield _GAP.join(["", label + " " * (width - cell_len(label)), *padded]).rstrip()


def _plot(plot: LinePlot) -> Iterator[str]:
    """Each line is a letter at its values, joined by dots. A star is where two meet."""
    values = [value for line in plot.lines.values() for value in line if value is not None]
    points = len(plot.x_labels)
    if not values or not 2 <= points <= _MOST_PLOTTED or len(plot.lines) > _MOST_PLOTTED:
        return
    low, high = min(values), max(values)
    step = min(24, _PLOT_COLUMNS // points)
    canvas = _canvas(plot, low, high, step)
    yield from ("", _GAP + fit(plot.y_title, WIDTH - len(_GAP)))
    ticks = {len(canvas) - 1: number(low), 0: number(high)}
    margin = len(_GAP) + max(map(len, ticks.values()))
    for index, cells in enumerate(canvas):
        yield f"{ticks.get(index, ''):>{margin}} | {''.join(cells)}".rstrip()
    yield f"{'':>{margin}} +{'-' * (len(canvas[0]) + 2)} {fit(plot.x_title, 14)}"
    labels = [fit(label, step - 1) for label in plot.x_labels]
    axis = "".join(label + " " * (step - cell_len(label)) for label in labels)
    yield f"{'':>{margin}}   {axis}".rstrip()
    key = [f"{letter}: {name}" for letter, name in zip(ascii_uppercase, plot.lines, strict=False)]
    shared = ["*: more than one"] if any("*" in cells for cells in canvas) else []
    yield from wrap("; ".join([*key, *shared]), _GAP, _GAP)


def _canvas(plot: LinePlot, low: float, high: float, step: int) -> list[list[str]]:
    height = _PLOT_ROWS if high > low else 1
    canvas = [[" "] * (step * (len(plot.x_labels) - 1) + 1) for _ in range(height)]

    def row(value: float) -> list[str]:
        return canvas[round((high - value) / ((high - low) or 1) * (height - 1))]

    for letter, line in zip(ascii_uppercase, plot.lines.values(), strict=False):
        for index, (start, end) in enumerate(pairwise([*line, None])):
            if start is None:
                continue
            column = index * step
            row(start)[column] = letter if row(start)[column] == " " else "*"
            if end is not None:
                for offset in range(2, step, 2):
                    row(start + (end - start) * offset / step)[column + offset] = "."
    return canvas
