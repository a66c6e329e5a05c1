"""Splits text into tokens and sentences.

Tokens are found in any script, and keep the signs and symbols that change an answer's meaning.
Sentences are found in English and Chinese.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from functools import cache

# Written without spaces between words, or (Korean) with particles joined to them.
_UNSPACED_SCRIPTS = (
    "BOPOMOFO",
    "CJK",
    "HANGUL",
    "HIRAGANA",
    "IDEOGRAPHIC",
    "KATAKANA",
    "KHMER",
    "LAO",
    "MYANMAR",
    "THAI",
    "TIBETAN",
)

# `re` has no class for combining marks or scripts, so the pattern runs over the text's shape:
# a letter, 0 digit, m mark, u letter of an unspaced script, s symbol, f half of a flag.
_TOKEN = r"""
    (?: (?<![a0m%)-]) -s? )?  (?: 0+ | (?<![a0mu.]) \.0+ )  (?: [.:/]0+ )*  # -5, 1.5, 10:30
  | a{1,2} - (?=[ .)]|$)                                                  # the grade A-
  | a [a0m]* (?: (?<=0) \.0+ )* (?: (?:\+\++|\#) (?!0) | \+ (?![a0+]) )?    # v1.5, C++, C#
  | um* | ff | [sf%+]m*
"""
_ARTICLES = frozenset({"a", "an", "the"})
# Before these, "A" is a label: "A or B", "A is right".
_NEVER_AFTER_ARTICLE = frozenset({"and", "or", "is", "was"})

_STEM = 5  # letters, so that "refunds" finds "refunded"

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


class _Table(dict[int, str]):
    """A table for `str.translate` that works out each character when it first meets it."""

    def __init__(self, convert: Callable[[str], str]) -> None:
        self._convert = convert

    def __missing__(self, code: int) -> str:
        self[code] = self._convert(chr(code))
        return self[code]


def _plain_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if character == "\u200b":  # a zero-width space does separate words
        return " "
    is_arabic_vowel_or_stretch = "\u064b" <= character <= "\u0652" or character == "\u0640"
    is_variation_selector = "\ufe00" <= character <= "\ufe0f"
    if category == "Cf" or is_arabic_vowel_or_stretch or is_variation_selector:
        return ""
    return {"−": "-", "–": "-", "’": "'", "⁄": "/", "٫": ".", "٬": ","}.get(character, character)


def _shape(character: str) -> str:
    if character in ".:/-+#%)":
        return character
    if character in "`|":  # Markdown
        return " "
    if "\U0001f1e6" <= character <= "\U0001f1ff":
        return "f"
    if "0" <= character <= "9":
        return "0"
    category = unicodedata.category(character)
    if category[0] in "LN":
        return "u" if unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS) else "a"
    if category in ("Cn", "Co"):  # such as an emoji newer than this Python
        return "s"
    return {"M": "m", "S": "s"}.get(category[0], " ")


_PLAIN_CHARACTERS = _Table(_plain_character)
_SHAPES = _Table(_shape)
_PLAIN_WORDS = re.compile(r"(?:(?:[A-Za-z]++|[0-9]++)(?: |\Z))++")


@cache
def _token_pattern() -> re.Pattern[str]:
    return re.compile(_TOKEN, re.VERBOSE)


def fold(text: str) -> str:
    """Remove differences of case, width, digit script and invisible characters."""
    # NFKC alone would turn 10² into 102, and 1½ into 11/2.
    text = re.sub(r"(?<=\d)(?=[⁰¹²³⁴-⁹⁻])", "^", text)
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)
    return unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_CHARACTERS)


def _drop_thousands_commas(text: str) -> str:
    grouped = r"(?<![\d.])(?<!\d,)\d{1,3}(?:,\d{3})++(?!,?\d)"
    return re.sub(grouped, lambda number: number[0].replace(",", ""), text)


def tokenize(
    text: str, *, keep_articles: bool = False, labelled: Collection[str] = ()
) -> list[str]:
    """Words, numbers, symbols and characters of unspaced scripts. Empty only for blank text.

    After a word in `labelled`, such as "vitamin", an "a" is no article.

    >>> tokenize("The U.S. uses C++ at -5.5°, 九天")
    ['us', 'uses', 'c++', 'at', '-5.5', '°', '九', '天']
    """
    if _PLAIN_WORDS.fullmatch(text):  # the common case, at a tenth of the cost
        words = text.lower().split()
        if keep_articles or _ARTICLES.isdisjoint(words):
            return words
    folded = _drop_thousands_commas(fold(text)).replace("n't", "nt")
    folded = re.sub(r"(?<![\w.])[a-z](?:\.[a-z]\b)+", lambda m: m[0].replace(".", ""), folded)
    shape = folded.translate(_SHAPES)
    spans = [match.span() for match in _token_pattern().finditer(shape)]
    if not spans:
        return list("".join(folded.split()))  # punctuation is all that there is to compare
    tokens = [folded[start:end] for start, end in spans]
    if keep_articles:
        return tokens
    neighbours = zip(["", *tokens], tokens, spans, [*tokens[1:], ""], strict=False)
    return [
        token
        for before, token, (_, end), following in neighbours
        if not _is_article(token, folded[end : end + 1], following)
        or (token == "a" and before in labelled)
    ]


def stem(token: str) -> str:
    return token[:_STEM] if token.isalpha() else token


def _is_article(token: str, next_character: str, following: str) -> bool:
    if token not in _ARTICLES or not next_character.isspace() or not following:
        return False
    if token != "a":
        return True
    is_word = len(following) > 1 and following[0].isalnum()
    return is_word and following not in _NEVER_AFTER_ARTICLE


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
