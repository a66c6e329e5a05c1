"""Finds what an output says: past its reasoning and citations, through Markdown and LaTeX.

Every pattern is bounded, or stops where the next match could begin, so the time is linear.
"""

import re

from pytest_evalgate.metrics.json_text import json_structure
from pytest_evalgate.text.words import without_reasoning

BOX, END_OF_BOX = "\x02", "\x03"  # round what \boxed{} or an <answer> tag held

# The words that announce an answer, for a text in any case.
ANSWER_MARK = r"""(?ix:
    (?<![a-z])
    (?: answer | antwort | réponse | respuesta | resposta | risposta | antwoord | ответ )
    (?: \ to\ [^.:\n\d]{1,40}? )? [^\w\x02]{0,3}
    (?: [:=] | (?: is | ist | est | es | (?:would|should|must|seems\ to)\ be )\b
        (?! \ (?:correct|right|wrong|based|helpful|consistent|reasonable)\b ) )
  | (?:答案|答え|正解|정답) (?:[是为為は은]|\ ?:) | 答:
)"""
# Just before an answer, these take it back.
DOUBT = re.compile(
    r"(?:(?:\bnot|n't) (?:think|believe|sure|say|mean)|\b(?:if|whether|doubt|suppose|wrong"
    r"|incorrect))(?: (?:that|the|correct|right|final))*+ \Z",
    re.IGNORECASE,
)
DENIAL = re.compile(
    r"[ )\]\x03.:-]{0,4}(?:(?:is|was|would be) (?:not|wrong|incorrect|a trap)\b|isn't"
    r"|(?:wrong|incorrect)[.!]?$)",
    re.IGNORECASE | re.MULTILINE,
)

# Between two answers, these leave it open which one is meant.
HEDGE = r"(?i:or|maybe|perhaps|possibly|(?:no,?\ wait|wait,?\ no|actually|sorry|i\ mean),?)"

_MARKUP = re.compile(r"[<\[(\\$~{\n【\x02\x03\u00a0\u2009\u202f\ue200]")
_CODE = re.compile(r"((?<!`)```++(?s:.*?)```|(?<!`)`[^`\n]++`)")
_FILE = r"(?:\w\.(?:pdf|docx?|pptx?|xlsx?|txt|md|html?|csv|json)\b|https?://)"
_PLACE = r"(?:sources?|doc(?:ument)?s?|passages?|context|chunk|ref(?:erence)?|cit(?:e|ation)|page)"
_POINTER = rf"(?:see\ )?(?:{_PLACE}(?:[\ _#-]{{0,2}}\d|:)|pp?\.\ ?\d)"
_NUMBERED = r"\[\^?[1-9]\d{0,2}(?:(?:,\ ?|[-–])\d{1,3}){0,20}\^?\]"
_NAMED_CITATION = re.compile(
    rf"""(?ix)
      \[ (?: {_POINTER} | (?=[^\[\]\n]{{0,200}}?{_FILE}) ) [^\[\]\n]{{0,300}}+ \]
    | \( {_POINTER} [^()\n]{{0,200}}+ \)
    | 【 (?: \d{{1,3}} | [^【】†\n]{{0,40}}+ † [^【】\n]{{0,200}}+ ) 】
    | \ue200 cite [^\ue200\ue201]*+ \ue201
    | \n [*\#\ ]{{0,6}}+ (?:sources?|references?|citations?) [*:\ ]{{0,6}}+
      (?: (?: \n\n?+ (?:[-*]\ |\d+\.\ |\[) .*+ )++ | (?=.{{0,200}}?(?:{_FILE}|\[|page\ \d)) .*+ )
    | \n \[\^?\w{{1,20}}\]: \ .*+
    """
)
# After "is" or "=" a bracket holds the answer itself.
_NUMBERED_CITATION = re.compile(
    rf"""(?ix) (?=\[) (?<!\bis\ ) (?<!\bare\ ) (?<![=\\\x02]) (?<!=\ ) (?<!answer:\ ) (?<!\\sqrt)
    (?<!answer:\*\*\ ) (?<!":\ ) (?: \[{_NUMBERED}\] | {_NUMBERED} )"""
)
_NAMES_A_SOURCE = re.compile(rf"(?ix){_FILE}|{_NUMBERED}|\A{_POINTER}")
_LINK = re.compile(r"(\[(?:[^\[\]\n]++|\[\d+\])\])\((?:https?://|[/#])[^()\[\s]*+\)")
_STRUCK = re.compile(r"(?<!~)~~(?=[^\s~])[^~\n]++(?<=\S)~~(?!~)")
_HTML = re.compile(r"</?(?:b|i|u|em|strong|code|mark|sup|(p|br ?/?))>")
_TAGGED = re.compile(
    r"(<(?:final_)?answer>|<\|begin_of_box\|>)|</(?:final_)?answer>|<\|end_of_box\|>", re.IGNORECASE
)

# As in Pandoc, the dollars of "$5 and $6" or "$5-$6" are money.
_DOLLARS = re.compile(r"(?<![\\\w])\$(?=\S)((?:[^$\\\n]|\\.)++)(?<=\S)\$(?!\w)")
_GROUP = re.compile(
    r"\\(?:(?P<box>boxed|fbox)|(?P<font>text(?:bf|it|rm|tt)?|math(?:bf|it|rm|sf)|mbox|boldsymbol"
    r"|underline)) ?\{|\\[{}]|[{}]"
)
_BRACES = {"box": (BOX, END_OF_BOX), "font": ("", ""), None: ("{", "}")}
_DIGIT_GAP = re.compile(
    r"(?<=\d)(?:\{,\}|,\\! ?|(?P<space>\\[,; ] ?|[\u00a0\u2009\u202f])(?=\d{3}(?!\d)))(?=\d)"
)
_TERM = r" ?(?:\{ ?(-?[\d.,]++) ?\}|(\d))"
_FRACTION = re.compile(rf"\\frac{_TERM}{_TERM}")
_COMMAND = re.compile(r"\^\{?\\circ\}?|\\[A-Za-z]++|\\.|\$\$")
_SYMBOLS = (
    dict.fromkeys(["$$", r"\(", r"\)", r"\[", r"\]", r"\,", r"\;", r"\:", "\\ "], " ")
    | dict.fromkeys([r"\quad", r"\qquad", r"\boxed"], " ")
    | dict.fromkeys([r"\!", r"\left", r"\right", r"\displaystyle"], "")
    | dict.fromkeys([r"^\circ", r"^{\circ}", r"\degree"], "°")
    | {f"\\{character}": character for character in "$%&#_"}
    | {r"\dfrac": r"\frac", r"\tfrac": r"\frac", r"\times": "×", r"\cdot": "·", r"\div": "÷"}
    | {r"\lt": "<", r"\le": "≤", r"\leq": "≤", r"\gt": ">", r"\ge": "≥", r"\geq": "≥"}
    | {r"\ne": "≠", r"\neq": "≠", r"\approx": "≈", r"\pm": "±", r"\pi": "π"}
)


def find_answer(text: str, *, boxes: bool = False, cited: bool = False) -> str:
    r"""The text as a reader takes it. `boxes` marks what was boxed, and `cited` keeps citations.

    Code and JSON are left as they are.

    >>> find_answer(r"<think>7?</think>$\boxed{7{,}200}$ days[2].")
    '7,200 days .'
    """
    if not _MARKUP.search(text):
        return text
    text = without_reasoning(text)
    if json_structure(text) is not None:
        return text
    pieces = _CODE.split(text.replace(BOX, " ").replace(END_OF_BOX, " "))
    pieces[::2] = [_plain(piece, cited) for piece in pieces[::2]]
    text = "".join(pieces)
    return text if boxes else text.replace(BOX, "").replace(END_OF_BOX, "")


def both_answers(text: str, expected: str) -> tuple[str, str]:
    """Both sides, read alike. Whatever is itself the expected answer is cut from neither."""
    wanted = find_answer(expected)
    if _HTML.search(expected) or _LINK.search(expected) or "~~" in expected:
        return without_reasoning(text), expected
    says_nothing = not any(map(str.isalnum, wanted))
    if says_nothing or _NAMES_A_SOURCE.search(wanted) or _NUMBERED_CITATION.search(expected):
        return find_answer(text, cited=True), find_answer(expected, cited=True)
    return find_answer(text), wanted


def _plain(text: str, cited: bool) -> str:
    text = _TAGGED.sub(lambda tag: f" {BOX}" if tag[1] else f"{END_OF_BOX} ", text)
    text = re.sub(r"(?<=\d)<sup>(?=-?\d)", "^", _STRUCK.sub(" ", text))
    text = _HTML.sub(lambda tag: "\n" if tag[1] else " " * (tag[0] == "<sup>"), text)
    text = _DIGIT_GAP.sub(lambda gap: "" if gap["space"] else ",", text)
    if "\\" in text or "$" in text:
        text = _without_latex(text)
    if cited:
        return text
    return _NUMBERED_CITATION.sub(" ", _NAMED_CITATION.sub(" ", _LINK.sub(r"\1", text)))


def _without_latex(text: str) -> str:
    text = _without_wrappers(_DOLLARS.sub(r"\1", text.replace("$$", " $$ ")))
    text = _COMMAND.sub(lambda command: _SYMBOLS.get(command[0], command[0]), text)
    return _FRACTION.sub(_slashed, text)


def _slashed(fraction: re.Match[str]) -> str:
    gap = " " * fraction.string[fraction.start() - 1 : fraction.start()].isdigit()  # as in 1 1/2
    return f"{gap}{fraction[1] or fraction[2]}/{fraction[3] or fraction[4]}"


def _without_wrappers(text: str) -> str:
    closers: list[str] = []

    def replace(brace: re.Match[str]) -> str:
        if brace[0] == "}":
            return closers.pop() if closers else "}"
        if brace[0] in (r"\{", r"\}"):
            return brace[0]
        opener, closer = _BRACES[brace.lastgroup]
        closers.append(closer)
        return opener

    return _GROUP.sub(replace, text)
