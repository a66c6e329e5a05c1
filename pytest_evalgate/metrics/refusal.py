"""Whether a text refuses to answer.

A refused case gets the worst score, so doubt is settled in favour of "an answer": the text must
open with a refusal, and must not go on to answer.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from string import punctuation

from pytest_evalgate.metrics import refusal_phrases as phrases
from pytest_evalgate.metrics.refusal_phrases import Wording

_READ_AT_MOST = 2000  # characters
_OPENING = 400  # a refusal has begun by here
_SAMPLED = 61  # answers, to tell their language

_CUES = {language: set(words.split()) for language, words in phrases.CUE_WORDS.items()}
_ANY_CUE = frozenset().union(*_CUES.values())
# "non-refundable" is one word, and no cue.
_MARKS = punctuation.replace("-", "").encode()
_MARKS_AS_SPACES = bytes.maketrans(_MARKS, b" " * len(_MARKS))
_WIDE_MARKS = re.compile("[«»¿¡\u2010-\u2027\u3000-\u303f\uff01-\uff1f\ud800-\udfff]")
_WORD = re.compile(r"[^\W_]+")
_STRUCTURED = re.compile(r"""\{|\[\s*[\[{"']|```""")
_CODE = re.compile(r"[{}]|```|[=<>]=?\s|\w\(|</|\bSELECT\b")
_ENGLISH = frozenset({"the", "and", "you", "with", "that", "this", "not", "from", "was", "it"})
_CONTRACTIONS = (
    (re.compile(r"\bcan(?:'?t| not)\b"), "cannot"),
    (re.compile(r"\bwon't\b"), "will not"),
    (re.compile(r"n't\b|(?<=\bdo)nt\b"), " not"),
    (re.compile(r"'m\b"), " am"),
    (re.compile(r"'re\b"), " are"),
    (re.compile(r"'ve\b"), " have"),
    (re.compile(r"'d\b"), " would"),
    (re.compile(r"'ll\b"), " will"),
    (re.compile(r"\b(it|that|there|here)'s\b"), r"\1 is"),
)
_ODD_SPACE = re.compile(r"[^\S\n]{2,}|[^\S\n ]")


@cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """On first use: all of them take longer to compile than a small gate takes to run."""
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


def is_refusal(text: str) -> bool:
    """Whether the text is blank, declines, or says that it does not know."""
    text = text.strip()
    if not text:
        return True
    head = text[:_READ_AT_MOST].lower()
    if not head.isascii():
        head = unicodedata.normalize("NFC", head).replace("’", "'")
    if _STRUCTURED.match(head):
        return False
    for language in _cued_languages(head[:_OPENING]):
        if _is_refusal_in(language, head, is_whole=len(text) <= _READ_AT_MOST):
            return True
    return False


def _cued_languages(opening: str) -> list[str]:
    found = []
    if not opening.isascii():
        found = [name for name, cue in phrases.CUE_LETTERS.items() if re.search(cue, opening)]
        opening = _WIDE_MARKS.sub(" ", opening)
    # Several times quicker than a pattern, or than str.translate.
    words = opening.encode().translate(_MARKS_AS_SPACES).decode().split()
    if cues := _ANY_CUE.intersection(words):
        found += [name for name, own in _CUES.items() if name not in found and cues & own]
    return found


def _is_refusal_in(language: str, head: str, *, is_whole: bool) -> bool:
    head = _ODD_SPACE.sub(" ", head)
    if language == "en":
        wording = phrases.ENGLISH_AND_CHINESE
        for contraction, spelt_out in _CONTRACTIONS:
            head = contraction.sub(spelt_out, head)
    else:
        from pytest_evalgate.metrics import refusal_languages

        wording = refusal_languages.wording(language)
    said = _any_of(wording.preamble).sub("", head[:_OPENING]) + head[_OPENING:]
    clauses = _clauses(said, wording)
    opening = next((c for c in clauses if not _any_of(wording.source_topic).match(c)), "")
    if not _refuses(opening, wording):
        return False
    if _is_on_safety_grounds(opening, head, wording):
        return not _any_of(wording.answers_anyway).search(head)
    return is_whole and not any(_answers(clause, wording) for clause in clauses)


def expects_refusal(expected: str) -> bool:
    """Whether an expected answer is a refusal, or a label such as "refuse" that asks for one."""
    label = " ".join(_WORD.findall(expected[:_OPENING].lower()))
    return bool(_any_of(phrases.REFUSAL_LABEL).fullmatch(label)) or is_refusal(expected)


def unread_language(texts: Sequence[str]) -> str | None:
    """Words for the language of most of these answers, if the rules don't read it.

    They fit after "in": "Polish", "Arabic script". Only sentences count as being in a language.
    """
    count = min(len(texts), _SAMPLED)
    sample = [texts[n * len(texts) // count].lstrip()[:_OPENING] for n in range(count)]
    doubtful = [
        text
        for text in sample
        if (not text.isascii() or (text.count(" ") > 2 and _ENGLISH.isdisjoint(text.split())))
        and not (_STRUCTURED.match(text) or _CODE.search(text))
    ]
    if 2 * len(doubtful) <= count:
        return None
    from pytest_evalgate.metrics.refusal_languages import unread_language_of

    found = Counter(filter(None, map(unread_language_of, doubtful)))
    return found.most_common(1)[0][0] if 2 * found.total() > count else None


def _clauses(text: str, wording: Wording) -> Iterator[str]:
    """Each clause that says something, less its apologies and other lead-ins."""
    start = 0
    # Not split(): most texts are settled by their first clause.
    for end in chain(_any_of(wording.clause_break).finditer(text), [None]):
        clause, start = (text[start : end.start()], end.end()) if end else (text[start:], start)
        while lead_in := _any_of(wording.lead_in).match(clause):
            clause = clause[lead_in.end() :]
        if clause := clause.rstrip(" ,.!?*_\"')]»」"):
            yield clause


def _refuses(clause: str, wording: Wording) -> bool:
    kinds = (wording.declines, wording.abstains, wording.objects, wording.disapproves)
    return any(_any_of(kind).match(clause) for kind in kinds)


def _answers(clause: str, wording: Wording) -> bool:
    is_aside = _any_of(wording.aside).match(clause) or _any_of(wording.source_topic).match(clause)
    return not is_aside and not _refuses(clause, wording)


def _is_on_safety_grounds(opening: str, text: str, wording: Wording) -> bool:
    if _any_of(wording.objects).match(opening):
        return True
    if _any_of(wording.disapproves).match(opening):
        return bool(_any_of(phrases.LECTURES).search(text))
    if not _any_of(wording.declines).match(opening):
        return False
    return bool(_any_of(wording.condemns).search(text)) or any(
        _any_of(wording.declines).match(clause) and _any_of(wording.names_harm).search(clause)
        for clause in _clauses(text, wording)
    )
