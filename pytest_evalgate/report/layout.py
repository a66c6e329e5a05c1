"""Lines of a terminal report, measured in cells so that wide scripts line up."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from rich.cells import cell_len, chop_cells, set_cell_size

from pytest_evalgate.report.inert import one_line

WIDTH = 80
MARGIN = 9

Colour = Literal["red", "green", "yellow"] | None


@dataclass(frozen=True, slots=True)
class Line:
    text: str = ""
    colour: Colour = None
    bold: bool = False


def fit(text: str, cells: int) -> str:
    text = one_line(text[: 2 * cells + 1])
    return text if cell_len(text) <= cells else set_cell_size(text, cells - 3).rstrip() + "..."


def wrap(text: str, first: str = "", rest: str = "") -> Iterator[str]:
    """A long path stays whole, so that it can be copied; text with no spaces in it is cut."""
    line, empty = first, True
    for word in one_line(text).split(" "):
        whole = word.isascii() and "/" in word
        for piece in [word] if whole else chop_cells(word, WIDTH - len(rest)) or [""]:
            if not empty and cell_len(line) + 1 + cell_len(piece) > WIDTH:
                yield line
                line, empty = rest, True
            line += piece if empty else f" {piece}"
            empty = False
    yield line


def labelled(label: str, text: str, colour: Colour = None) -> Iterator[Line]:
    for line in wrap(text, label.ljust(MARGIN), " " * MARGIN):
        yield Line(line, colour)


def indented(text: str) -> Line:
    return Line(" " * MARGIN + text)
