"""Lines of a terminal report, measured in cells so that wide scripts line up."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from rich.cells import cell_len, chop_cells, set_cell_size

from pytest_evalgate.text.sanitize import one_line

WIDTH = 80
MARGIN = 9

_BEFORE_A_COMMAND = re.compile(r"(?<=:) (?=pytest --evalgate|git fetch |evalgate [a-z])")

Colour = Literal["red", "green", "yellow"] | None


@dataclass(frozen=True, slots=True)
class Line:
    text: str = ""
    colour: Colour = None
    bold: bool = False


def fit(text: str, cells: int) -> str:
    text = one_line(text[: 2 * cells + 1])
    return text if cell_len(text) <= cells else set_cell_size(text, cells - 3).rstrip() + "..."


def aligned(rows: Sequence[Sequence[str]], gap: int = 2) -> list[str]:
    """Each row's cells, right-aligned in columns. A row may be short of the last ones."""
    widths = [max(map(cell_len, column)) for column in zip_longest(*rows, fillvalue="")]
    return [
        (" " * gap).join(
            " " * (w - cell_len(cell)) + cell for cell, w in zip(row, widths, strict=False)
        )
        for row in rows
    ]


def labelled_row(label: str, width: int, rest: str) -> Iterator[str]:
    """A label too long for its column takes a line of its own."""
    if cell_len(label) > width:
        yield label
        label = ""
    yield label + " " * (width - cell_len(label)) + rest


def split_command(text: str) -> tuple[str, str]:
    """The words, and the command that they end with, if any."""
    words, *command = _BEFORE_A_COMMAND.split(text, maxsplit=1)
    return words, "".join(command)


def wrap(text: str, first: str = "", rest: str = "") -> Iterator[str]:
    """A long path or a command stays whole, so that it can be copied. Other long words are cut."""
    words, command = split_command(one_line(text))
    line, empty = first, True
    for word in words.split(" "):
        whole = word.isascii() and "/" in word
        for piece in [word] if whole else chop_cells(word, WIDTH - len(rest)) or [""]:
            if not empty and cell_len(line) + 1 + cell_len(piece) > WIDTH:
                yield line
                line, empty = rest, True
            line += piece if empty else f" {piece}"
            empty = False
    yield line
    if command:
        yield rest + command


def labelled(label: str, text: str, colour: Colour = None) -> Iterator[Line]:
    for line in wrap(text, label.ljust(MARGIN), " " * MARGIN):
        yield Line(line, colour)


def indented(text: str) -> Line:
    return Line(" " * MARGIN + text)
