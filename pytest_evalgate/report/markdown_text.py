"""Plain text as GitHub Markdown that shows just that text."""

import re
from collections.abc import Iterable, Sequence

from pytest_evalgate.text.sanitize import escape_ci_commands, one_line
from pytest_evalgate.text.words import clip

LONGEST_TEXT = 2000

# No backtick, pipe or backslash is in a word, so a word is safe between backticks in a table.
_PIECE = re.compile(r"([\w@#$:/.+-]+)|(.)")
# GitHub makes mentions, references, links, emoji and formulas after parsing, so escapes don't
# stop it. It leaves code alone.
_ACTED_ON = re.compile(r"[@#$]|://|www\.|:[\w+-]*:|gh-\d|\b[0-9a-f]{7,40}\b", re.IGNORECASE)
_EMPHASIS = re.compile(r"(?<![^\W_])_|_(?![^\W_])")
_STARTS_A_BLOCK = re.compile(r"^(\d*)([-+.)])(?=[\s-]|$)")
_ESCAPES = {"`": "&#96;", "|": "&#124;", "<": "&lt;", "&": "&amp;"} | {
    mark: "\\" + mark for mark in "\\*~[]>"
}


def inline(text: str, most: int = LONGEST_TEXT) -> str:
    """On one line, for a paragraph, a heading, a list item or a table cell."""
    escaped = _PIECE.sub(_piece, one_line(clip(text, most)).strip())
    return _STARTS_A_BLOCK.sub(r"\1\\\2", escaped)


def _piece(found: re.Match[str]) -> str:
    word, mark = found.groups()
    if mark:
        return _ESCAPES.get(mark, mark)
    if _ACTED_ON.search(word):
        return f"`{word}`"
    return _EMPHASIS.sub(r"\\_", word)


def fenced(lines: Iterable[str]) -> str:
    text = escape_ci_commands("\n".join(one_line(clip(line, LONGEST_TEXT)) for line in lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def table(header: Sequence[str], rows: Sequence[Sequence[str]], figures: range) -> str:
    """The cells are Markdown already. The columns in `figures` are aligned right."""
    width = max(map(len, [header, *rows]))
    rule = ["--:" if column in figures else ":--" for column in range(width)]
    padded = ([*row, *[""] * (width - len(row))] for row in (header, rule, *rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)


def collapsible(summary: str, body: str) -> str:
    """`summary` is read as HTML, so it must be our own words."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"
