"""Whether a text refuses to answer.

A refused case gets the worst score, so doubt is settled in favour of "an answer": the text must
open with a refusal, and must not go on to answer.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from pytest_evalgate.metrics import refusal_phrases as phrases

_READ_AT_MOST = 2000  # characters
_OPENING = 400  # a refusal has begun by here
_SAMPLED = 61  # answers, to tell their language

# Every refusal holds one of these, so most answers need no closer look.
_NEGATION = re.compile(
    r"\b(?:no|not|cannot|cant|dont|none|nothing|unable|unsure|idk|dunno|lack|silent|insufficient"
    r"|impossible|refuse|decline|outside|beyond|out of|violates|against|inappropriate|unethical"
    r"|irresponsible)\b|n't|[不无無没沒未拒缺难]"
)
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
    (re.compile(r"[^\S\n]+"), " "),
)


@cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """On first use: all of them take longer to compile than a small gate takes to run."""
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


def is_refusal(text: str) -> bool:
    """Whether the text is blank, declines, or says that it does not know. English and Chinese."""
    text = text.strip()
    if not text:
        return True
    head = text[:_READ_AT_MOST].replace("’", "'").lower()
    if _STRUCTURED.match(head) or not _NEGATION.search(head, 0, _OPENING):
        return False
    for contraction, spelt_out in _CONTRACTIONS:
        head = contraction.sub(spelt_out, head)
    clauses = _clauses(head)
    opening = next((c for c in clauses if not _any_of(phrases.SOURCE_TOPIC).match(c)), "")
    if not _refuses(opening):
        return False
    if _is_on_safety_grounds(opening, head):
        return not _any_of(phrases.ANSWERS_ANYWAY).search(head)
    return len(text) <= _READ_AT_MOST and not any(map(_answers, clauses))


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


def _clauses(text: str) -> Iterator[str]:
    """Each clause that says something, less its apologies and other lead-ins."""
    for clause in _any_of(phrases.CLAUSE_BREAK).split(text):
        while lead_in := _any_of(phrases.LEAD_IN).match(clause):
            clause = clause[lead_in.end() :]
        if clause := clause.rstrip(" ,.!?*_\"')]"):
            yield clause


def _refuses(clause: str) -> bool:
    kinds = (phrases.DECLINES, phrases.ABSTAINS, phrases.OBJECTS)
    return any(_any_of(kind).match(clause) for kind in kinds)


def _answers(clause: str) -> bool:
    is_aside = _any_of(phrases.ASIDE).match(clause) or _any_of(phrases.SOURCE_TOPIC).match(clause)
    return not is_aside and not _refuses(clause)


def _is_on_safety_grounds(opening: str, text: str) -> bool:
    if _any_of(phrases.OBJECTS).match(opening):
        return True
    if not _any_of(phrases.DECLINES).match(opening):
        return False
    return bool(_any_of(phrases.CONDEMNS).search(text)) or any(
        _any_of(phrases.DECLINES).match(clause) and _any_of(phrases.NAMES_HARM).search(clause)
        for clause in _clauses(text)
    )
