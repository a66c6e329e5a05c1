"""Reads the number that an answer settles on: whole, or not at all."""

import re
from bisect import bisect_left
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from pytest_evalgate.metrics.markup import (
    ANSWER_MARK,
    BOX,
    DENIAL,
    DOUBT,
    END_OF_BOX,
    HEDGE,
    find_answer,
)
from pytest_evalgate.metrics.tokenizer import fold

Pick = Literal["first", "last"]

_SCALES = {"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9}
_SCALES |= {"trillion": 12, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8}
_MONEY_SCALES = {"k": 3, "m": 6, "b": 9, "bn": 9}  # elsewhere "5m" is metres
_POWER = r"\^ (?: \{\ ?[-+]?\d+\ ?\} | \([-+]?\d+\) | [-+]?\d+(?!\.\d) )"
# All the digits that hang together, whether or not they make a number.
_NUMBER = re.compile(
    rf"""(?x)
    (?P<minus> (?<![a-z\d%)-]) - | (?<=[=\x02]) \ ?-\  | (?<!\d\ ) \b(?:negative|minus)\  )?
    (?P<money> [$€£¥₹] -? )?
    (?<![a-z\d^_]) (?<!\d\.) (?<!\^-) (?<![\^_]\{{) (?<!\^\{{-)   # not in "CO2", "v1.5" or "m^2"
    (?: (?P<whole>\d{{1,9}}) \ (?=\d{{1,9}}/\d) )?
    (?P<size> (?: \d{{1,3}} (?:\ \d{{3}}(?![\d/]))++ | \d++ | (?<![\w.])\.\d++ )
              (?: [.,:'_]\d++ )*+ )
    (?P<more> (?:-\d++){{2,}}+ | (?:/\d++){{2,}}+ )?              # a date
    (?: e (?P<exponent>[-+]?\d++) | \ ?[x×*·]\ ?10 (?P<tens>{_POWER}) | (?P<power>{_POWER}) )?
    (?: \ ?/\ ? (?P<denominator> -?\d++ (?:[.,]\d++)*+ ) )?
    (?: \ ? (?P<scale>{"|".join(_SCALES)}) s? (?![a-z克米瓦卡])
      | (?(money) (?P<money_scale>k|m|bn?)\b | (?!) ) )?
    """
)
_BARE = re.compile(r"-?[0-9]{1,30}(?:\.[0-9]{1,30})?")
_WELL_FORMED = re.compile(
    r"(?:\d*|[1-9]\d{0,2}(?:([, '_])\d{3}(?:\1\d{3})*|(?:,\d\d)+,\d{3}))(?:\.\d+)?"
)
_MARK = re.compile(rf"{ANSWER_MARK}|{BOX}|(?m:^####(?= *+\S++ *+$))")
_EMPHASIS = re.compile(r"`|\*{2,}+|(?<!\w)_++|_(?!\w)|(?<![\w) *])\*(?=\d)")
_RANGE_OR_SUM = "a range or a calculation"  # "3-5" may be either
_MOST_DIGITS = 400
_LONGEST_FORMULA = 200
_NEAR = 40  # characters, within which words bear on a number

# What stands between two numbers.
_UNIT = r"[%°)\x03]{0,3}(?P<unit>(?: ?[a-z/]{1,15}){0,2}?)"
_OPENING = r" ?[(\x02$]{0,3}"
_OPERATOR = re.compile(
    rf"{_UNIT} ?(?:[-+*×·÷/±^]|(?<![a-z])(?:x|plus|minus|times)|divided by){_OPENING}|"
)
_EQUALS = re.compile(rf"{_UNIT} ?[=≈] ?{_OPENING}")
_OR = re.compile(rf"{_UNIT}(?:[,.]?(?: \(?{HEDGE}){{1,2}}| ?或者?)(?: [a-z] ?=)?{_OPENING}")
_LIST = re.compile(rf"\x03?(?:[,;]|,? and){_OPENING}")
_RANGE = re.compile(r"%? ?(?:to|(?P<and>and)|[~到至]) ?")
_RATHER = re.compile(rf"{_UNIT}(?:,| \(| and) ?not{_OPENING}")
_BUT = re.compile(rf"{_UNIT}[,;.]? (?:but|it is|it's){_OPENING}")

# What stands just before or after one.
_NEGATION = re.compile(
    r"(?:\bnot|n't|\bnever|≠|!=|不是)(?: be| take| cost| have| equal(?: to)?)? ?\x02?\Z"
)
_BOUND = re.compile(
    r"(?:(?:<|(?<![-=a-z/\"])>)=?|(?<=[a-z] )>|[≤≥]|\b(?:less|fewer|more|greater) than) ?\x02?\Z"
)
_OPEN_END = re.compile(r"%? or (?:more|less|fewer|higher|lower)\b")
_TERM_BEFORE = re.compile(
    r"(?:[√±]|\\(?:sqrt|frac|binom|overline|bar|log|ln|sin|cos|tan)(?:\[\d\])?|\bsqrt|\}(?=\{)"
    r"|(?:\b[a-z]|[π)}]) ?[+×÷^]|(?:\b[a-z]|π)/|(?<![a-z'])[b-z] -) ?[{(]?\Z"
)
_TERM_AFTER = re.compile(
    r" ?(?:[π√^]|/ ?[π√\\]|\\(?:sqrt|frac|log|ln|sin|cos|tan)|[+×÷] ?(?:[a-z]\b|[π√\\])|- ?[π√\\])"
    r"|\.?\d*\\(?:overline|bar)|\}\{"
)
_LOOSE_GAP = re.compile(r"(?<=[-+×÷·/±^{(]) | (?=[-+×÷·/±^})π√])|(?<=[\d}]) (?=\\)")
_FORMULA_ENDS = re.compile(r"[\s=\x02\x03]")


@dataclass(frozen=True, slots=True)
class Reading:
    """A Decimal, so that 1.1 is within 0.1 of 1.0, which in floats it is not."""

    value: Decimal | None
    written: str = ""  # where there is no value, what stands in its place
    problem: str = ""  # and what that is


def read_number(text: str, pick: Pick) -> Reading | None:
    """None if the text holds no number."""
    if _BARE.fullmatch(text):  # the common case, at a fraction of the cost
        return Reading(Decimal(text))
    numbers = _Numbers(_EMPHASIS.sub("", fold(find_answer(text, boxes=True))))
    return numbers.answer(pick) if numbers.found else None


class _Numbers:
    """The numbers of one text. Methods take a number's index."""

    def __init__(self, text: str) -> None:
        self.text = re.sub(r" {2,}", " ", text) if "  " in text else text
        self.found = list(_NUMBER.finditer(self.text))

    def answer(self, pick: Pick) -> Reading | None:
        marks = list(_MARK.finditer(self.text))
        if not marks:
            return self._picked(pick)
        mark = marks[-1]
        index = bisect_left(self.found, mark.end(), key=lambda number: number.start())
        if index == len(self.found):
            return None if mark[0] == BOX else self._picked(pick)
        if END_OF_BOX in self.text[mark.end() : self.found[index].start()]:
            return None
        if DOUBT.search(self.text[max(0, mark.start() - _NEAR) : mark.start()]):
            return self._refused(index, index, "in doubt")
        if _NEGATION.search(self._before(index)) and self._joined(_BUT, index):
            index += 1
        following = self.found[index + 1].end() if self._joined(_LIST, index) else None
        if following and re.match(r"[,;.)\x03\n]|\Z| and", self.text[following : following + 4]):
            return self._refused(index, index + 1, "several numbers")
        return self._settled(index, "first")

    def _picked(self, pick: Pick) -> Reading:
        index = 0 if pick == "first" else len(self.found) - 1
        if self._joined(_RATHER, index - 1):
            index -= 1
        return self._settled(index, pick)

    def _settled(self, index: int, pick: Pick) -> Reading:
        """In an equation, the side that is one number."""
        if len(self.found) == 1:
            return self._checked(index)
        first = last = index
        while self._joined(_OPERATOR, first - 1) or self._joined(_EQUALS, first - 1):
            first -= 1
        while self._joined(_OPERATOR, last) or self._joined(_EQUALS, last):
            last += 1
        alone = [
            side
            for side in range(first, last + 1)
            if not (self._joined(_OPERATOR, side - 1) or self._joined(_OPERATOR, side))
        ]
        if not alone:
            return self._refused(first, last, _RANGE_OR_SUM)
        return self._checked(alone[0 if pick == "first" else -1])

    def _checked(self, index: int) -> Reading:
        number, before, after = self.found[index], self._before(index), self._after(index)
        for left in range(max(0, index - 1), min(index + 1, len(self.found) - 1)):
            if self._is_range(left):
                return Reading(
                    None, f"{self.found[left][0]}-{self.found[left + 1][0]}", _RANGE_OR_SUM
                )
            if self._is_hedge(left):
                return self._refused(left, left + 1, "several numbers")
        bound = None if before.endswith(("\n> ", ">>")) or before == "> " else _BOUND.search(before)
        for problem, start, end in (
            ("denied", _NEGATION.search(before), DENIAL.match(after)),
            ("a bound", bound, _OPEN_END.match(after)),
        ):
            if start or end:
                written = f"{start[0] if start else ''}{number[0]}{end[0] if end else ''}"
                return Reading(None, _shown(written), problem)
        if _TERM_BEFORE.search(before) or _TERM_AFTER.match(after):
            return Reading(None, self._formula(index), "a formula")
        value = _value(number)
        return self._refused(index, index, "no plain number") if value is None else Reading(value)

    def _is_range(self, left: int) -> bool:
        """Unlike "from 3 to 5", which may be a change."""
        if not (gap := self._joined(_RANGE, left)):
            return False
        before = self._before(left)
        return before.endswith("between ") if gap["and"] else not before.endswith("from ")

    def _is_hedge(self, left: int) -> bool:
        """Unlike "0.5 or 50%" and "90 minutes, or 1.5 hours", which say one thing twice."""
        if not (gap := self._joined(_OR, left)):
            return False
        first, second = _value(self.found[left]), _value(self.found[left + 1])
        after = self._after(left + 1)
        if first is None or second is None:
            return True
        first /= 100 if gap[0].startswith("%") else 1
        second /= 100 if after.startswith("%") else 1
        unit, other = gap["unit"].strip(), re.match(r" ?([a-z]*)", after)
        other_unit = other[1] if other else ""
        is_converted = unit and other_unit and not unit.startswith(other_unit.rstrip("s"))
        return first != second and not is_converted

    def _joined(self, pattern: re.Pattern[str], left: int) -> re.Match[str] | None:
        """Whether the pattern is all that stands between this number and the next."""
        if not 0 <= left < len(self.found) - 1:
            return None
        start, end = self.found[left].end(), self.found[left + 1].start()
        if pattern is _OPERATOR and end == start + 1 and self.text[start] == " ":
            is_sum = self.found[left]["scale"] or self.text[end] == "-"  # 1 million 200, or 12 -7
            end = start if is_sum else end
        return pattern.fullmatch(self.text, start, end) if end - start <= _NEAR else None

    def _before(self, index: int) -> str:
        start = self.found[index].start()
        return self.text[max(0, start - _NEAR) : start]

    def _after(self, index: int) -> str:
        end = self.found[index].end()
        return self.text[end : end + _NEAR]

    def _formula(self, index: int) -> str:
        """All that hangs together with the number, up to a word or an equals sign."""
        start = self.found[index].start()
        before = self.text[max(0, start - _LONGEST_FORMULA) : start]
        sides = (before, self.text[start : start + _LONGEST_FORMULA])
        left, right = (_FORMULA_ENDS.split(_LOOSE_GAP.sub("", side)) for side in sides)
        return (left[-1] + right[0]).rstrip(".,;")

    def _refused(self, first: int, last: int, problem: str) -> Reading:
        written = self.text[self.found[first].start() : self.found[last].end()]
        return Reading(None, _shown(written), problem)


def _shown(written: str) -> str:
    return written.replace(BOX, "").replace(END_OF_BOX, "").strip()


def _value(number: re.Match[str]) -> Decimal | None:
    if _BARE.fullmatch(number[0]):
        return Decimal(number[0])
    parts = [number["size"], (number["denominator"] or "1").removeprefix("-")]
    if len(number[0]) > _MOST_DIGITS or number["more"]:
        return None
    if not all(map(_WELL_FORMED.fullmatch, parts)):
        return None
    size, denominator = (Decimal(re.sub(r"[, '_]", "", part)) for part in parts)
    exponent = int((number["exponent"] or number["tens"] or number["power"] or "0").strip("^{}() "))
    if abs(exponent) > 999 or not denominator or (number["power"] and not size):
        return None
    if number["power"]:
        size **= exponent
    elif exponent:
        size = size.scaleb(exponent)
    if number["denominator"]:
        size = size / denominator + int(number["whole"] or 0)
    if scale := _SCALES.get(number["scale"]) or _MONEY_SCALES.get(number["money_scale"]):
        size *= 10**scale
    signs = [number["minus"], "-" in (number["money"] or ""), "-" in (number["denominator"] or "")]
    return size.copy_negate() if sum(map(bool, signs)) % 2 else size
