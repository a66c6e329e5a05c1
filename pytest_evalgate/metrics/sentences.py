"""Splits English and Chinese text into sentences."""

import re
from collections.abc import Iterator

_LIST_MARK = re.compile(r"\s*(?:(?:[-*+•]|#{1,6}|\d{1,3}[.)])\s+|\d{1,3}[、）])")
_CLOSERS = r"""["'”’)\]）」』*_]*+"""
_CITATIONS = r"(?:\s?\[\d{1,3}\])*+"
_END = re.compile(rf"(?:(?P<wide>[。！？]++)|[.!?…]++){_CLOSERS}{_CITATIONS}")
_CHINESE = re.compile(r"[\u3400-\u9fff]")
_NEXT = re.compile(r"(\s*+)(.)")
# A full stop after one of these, or after an initial, is seldom the end of a sentence.
_ABBREVIATION = re.compile(
    r"(?<![\w'’°])(?:[A-Z]|Mrs?|Ms|Dr|Prof|Sr|Jr|St|Mt|Gen|Gov|Sen|Rev|vs?|cf|e\.g|i\.e)\Z"
)
_BEFORE_NUMBER = re.compile(
    r"\b(?:no|fig|vol|pp?|approx|ca|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\Z", re.IGNORECASE
)
_LONGEST_ABBREVIATION = 6


def split_sentences(text: str) -> list[str]:
    """A line break ends a sentence too. List marks, and pieces with no letter or digit, are cut.

    >>> split_sentences("Dr. Li paid $1.50. It was late.\\n- 退款要三天。运费不退。")
    ['Dr. Li paid $1.50.', 'It was late.', '退款要三天。', '运费不退。']
    """
    pieces = (piece.strip() for line in text.splitlines() for piece in _pieces(line))
    return [piece for piece in pieces if any(map(str.isalnum, piece))]


def _pieces(line: str) -> Iterator[str]:
    mark = _LIST_MARK.match(line)
    start = mark.end() if mark else 0
    for end in _END.finditer(line, start):
        if _ends_sentence(line, end):
            yield line[start : end.end()]
            start = end.end()
    yield line[start:]


def _ends_sentence(line: str, end: re.Match[str]) -> bool:
    following = _NEXT.match(line, end.end())
    if end["wide"] or following is None:
        return True
    gap, first = following.groups()
    if not gap:
        return end[0][0] in "!?" and bool(_CHINESE.match(first))
    if first.islower():  # "Why?" she asked.
        return False
    if end[0] != ".":
        return True
    word = (max(0, end.start() - _LONGEST_ABBREVIATION), end.start())
    if _ABBREVIATION.search(line, *word):
        return False
    return not (first.isdigit() and _BEFORE_NUMBER.search(line, *word))
