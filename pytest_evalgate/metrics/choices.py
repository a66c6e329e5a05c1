"""Finding the multiple-choice letter that an answer settles on."""

import re
import unicodedata

from pytest_evalgate.metrics.markup import ANSWER_MARK, BOX, DENIAL, DOUBT, HEDGE, find_answer
from pytest_evalgate.records.case import Case, Output, acceptable_answers, text_of
from pytest_evalgate.records.metric import Metric, Score, check_switches, make_spec

_NEAR = 120  # characters, within which words bear on a letter
_OPENING = r"""(?i:[\s:"'“(\[{<\x02]|option|choice|letter|选项){0,12}+"""
_CLOSING = r"""["'”)\]}>\x03]{0,3}+"""
_NO_NOUN = r"(?:because|since|as|is|and|or|but|for|with|which|not|given|based|here|rather)\b"
# "A dog", "I think", "e.g." and "B-cell" name no option. A small letter must end its clause.
_LETTER = rf"""(?<![A-Za-z\d]) (?P<letter>
      [B-HJ-Z] | [AI] (?! \ (?!{_NO_NOUN}) [a-z] )
    | [a-z] (?= [)\].,:"\x03] | \ ?(?:\n|\Z) | \ (?:because|or)\b )
    ) (?! [A-Za-zÀ-ɏ\d+\#] | ['’.-][A-Za-z] | \ ?[=^] )"""
_SURELY = r"(?i:\ (?:clearly|therefore|thus|actually|definitely|probably|(?:most\ )?likely))?"
_STATED = re.compile(
    rf"""(?x)
    (?: {ANSWER_MARK} | {BOX} | 故选 | (?<!不)选择
      | (?i: \b (?: (?:correct|right|best|final|my)\ (?:option|choice) (?:\ is|:)
           | choice": | answer\ [-–—]
           | I (?:['’]d|['’]ll|\ would|\ will)?\ (?:pick|choose|select|go\ with) ) ) )
    {_SURELY} (?P<negated>\ not)? {_OPENING} {_LETTER}"""
)
_IMPLIED = re.compile(
    rf"""(?x)
    (?: (?i: \b (?:it\ is|it['’]s|must\ be|(?:so|therefore|thus|hence),?) ) {_SURELY} {_OPENING}
        (?= .{_CLOSING} (?:[.!,\n]|\Z|\ because|\ or\b) )
      | (?= [A-Z]{_CLOSING} \ is\ (?:the\ )?(?:correct|right|best|answer)
            (?:\ (?:answer|option|choice|one))? (?:[.!,:\n]|\Z|\ because|\ since|\ as\b) ) )
    {_LETTER}"""
)
# At the head of a line: alone, or before the option's text.
_LISTED = re.compile(
    rf"""(?xm) ^ (?:[-\#>\ "'“(\[{{<]|(?i:option|choice)){{0,8}}+ {_LETTER}
    (?= (?P<alone>{_CLOSING}[.!。]?\ ?$) | [).:\],/] | \ (?:[-–—(]|because\b|or\b|and\b) )"""
)
_NEXT_OPTION = re.compile(
    rf"""(?x) {_CLOSING} (?: \ ?[,;/&、和] | ,?\ and | \ (?=[B-HJ-Z]\b) ) {_OPENING} {_LETTER}
    (?! {_CLOSING} \ (?:is|was|would|does|has|(?:are|were)\ (?:not|wrong|incorrect))\b )"""
)
_ALTERNATIVE = re.compile(
    rf"""(?x) (?: \b (?: {HEDGE} | (?:could|might)\ (?:also\ )?be ) (?![a-z]) | 或者? )
    {_OPENING} {_LETTER}"""
)
_AS_WELL = re.compile(rf"{_CLOSING}[ ,/]{{0,3}}(?:(?:or|and)(?: maybe)?(?: the)? {{1,3}})?")
_NEXT_IN_LINE = re.compile(r"\)[^.\n]*? \(?(?P<letter>[A-Z])\)")
_ONE_OF_SEVERAL = re.compile(r"(?:\bn?or|\bneither|\b[A-Z]\)?(?: and|,)) \Z")
_END_OF_CHOICE = re.compile(
    rf"(?:\n|(?<=...)\. )(?!{HEDGE}\s)|\b(?:not|neither|because|since|than|unlike|as|over)\b"
)


def choice(*, name: str = "choice", advisory: bool = False) -> Metric:
    """1 if the multiple-choice letter that the answer settles on is an expected one.

    A case whose `expected` is no letter is not scored.
    """
    check_switches("choice", advisory=advisory)

    def score(case: Case, output: Output) -> Score | None:
        letters = [letter for answer in acceptable_answers(case) if (letter := _expected(answer))]
        if not letters:
            return None
        try:
            letter = _chosen(_plain(text_of(output, name)))
        except _NoChoice as cause:
            return Score(0.0, str(cause))
        if letter in letters:
            return Score(1.0)
        return Score(0.0, f"chose {letter}, expected {' or '.join(letters)}")

    spec = make_spec(name, advisory=advisory, settings={"kind": "choice"})
    return Metric(spec=spec, function=score, builtin=True, quality=True)


class _NoChoice(Exception):
    pass


def _expected(answer: object) -> str | None:
    if not isinstance(answer, str):
        return None
    letter = re.fullmatch(r"[(\[\x02]*([A-Za-z])[)\]\x03.]*", _plain(answer))
    return letter[1].upper() if letter else None


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", find_answer(text, boxes=True))
    text = re.sub(r"[*`\r\u200b\ufeff]|(?<![^\W_])_|_(?![^\W_])", "", text)
    return re.sub(r"[ \t]+", " ", text).strip()


def _chosen(text: str) -> str:
    """The last letter that is stated as the answer. Short of one, the only one put forward."""
    stated = [found for found in _STATED.finditer(text) if not _is_doubted(found)]
    picks = [found for found in stated if not found["negated"]]
    last = picks[-1] if picks else None
    start = last.end() if last else 0
    implied = [found for found in _IMPLIED.finditer(text, start) if not _is_doubted(found)]
    candidates = [last, *implied] if last else implied or _listed(text)
    if last and len(picks) > 1 and _AS_WELL.fullmatch(text, picks[-2].end(), last.start()):
        candidates.insert(0, picks[-2])
    if not candidates:
        raise _NoChoice('no choice in the answer. Ask the model to end with "Answer: X"')
    letters = {found["letter"].upper() for found in candidates}
    letters |= {other for found in (candidates[0], candidates[-1]) for other in _hedges(found)}
    if len(letters) > 1:
        raise _NoChoice(f"several choices in the answer: {', '.join(sorted(letters))}")
    letter, end = letters.pop(), candidates[-1].end()
    denied = {one["letter"].upper() for one in stated if one["negated"] and one.end() >= end}
    if letter in denied or DENIAL.match(text, end):
        raise _NoChoice(f"the answer rejects {letter}, and chooses no other")
    return letter


def _listed(text: str) -> list[re.Match[str]]:
    """A letter alone on its line outweighs a list that goes through the options."""
    listed = list(_LISTED.finditer(text))
    return [found for found in listed if found["alone"] is not None] or listed


def _is_doubted(found: re.Match[str]) -> bool:
    before = found.string[max(0, found.start() - 40) : found.start()]
    before = re.sub(r"(?i)(?:option |choice )?\(?\Z", "", before)
    return bool(DOUBT.search(before) or (found.re is _IMPLIED and _ONE_OF_SEVERAL.search(before)))


def _hedges(found: re.Match[str]) -> list[str]:
    rest = found.string[found.end() : found.end() + _NEAR]
    clause = _END_OF_CHOICE.split(rest)[0]
    others = [_NEXT_OPTION.match(rest), _NEXT_IN_LINE.match(clause), _ALTERNATIVE.search(clause)]
    return [other["letter"].upper() for other in others if other]
