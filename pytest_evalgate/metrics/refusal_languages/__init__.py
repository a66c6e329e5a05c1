"""Languages other than English and Chinese. Imported only for a text that may be in one.

Each has a file of patterns, matched against lower-case text. A key holds one pattern a line; an
indented line continues the one above, and <key> stands for an earlier key's patterns.

    turn            where a sentence may turn to something else, such as "but"
    lead_in         what may come before a refusal: an apology, a greeting
    declines        "I can't help with that"
    abstains        "I don't know", "the documents don't say"
    aside           what may follow one: a referral, an offer of help
    harm            shows that what follows a decline is a lecture, and no answer
    advice          shows that the decline is a disclaimer, so that a harm may be the answer
    answers_anyway  shows that it is an answer after all

A false match scores worst, so a pattern needs a speaker, or the speaker's sources, and a verb of
answering or knowing. List a new language's cue words in `refusal_phrases.py`.
"""

import re
import tomllib
import unicodedata
from collections import Counter
from functools import cache
from importlib.resources import files
from string import punctuation
from typing import Any

from pytest_evalgate.metrics import refusal_phrases as phrases

_AROUND_A_WORD = punctuation + "«»„“”‘’¿¡…"
_SENTENCE_ENDS = tuple(".!?؟۔।։።")
_READ_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL")
_UNSPACED_SCRIPTS = ("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
_FEWEST_WORDS = 4
_LETTERS_A_WORD = 4  # in a script that has no spaces


def _data(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__name__) / f"{name}.toml").read_text("utf-8"))


@cache
def wording(language: str) -> phrases.Wording:
    keys: dict[str, str] = {}
    for key, text in _data(language).items():
        patterns = "|".join(re.sub(r"\n +", "", text).splitlines())
        keys[key] = re.sub(r"<(\w+)>", lambda name: f"(?:{keys[name[1]]})", patterns)
    return phrases.Wording(
        preamble=(phrases.SPEAKER,),
        clause_break=(phrases.SENTENCE_BREAK, keys["turn"]),
        lead_in=(r"[\W_]+", keys["lead_in"]),
        declines=(keys["declines"],),
        abstains=(keys["abstains"],),
        aside=(keys["aside"],),
        condemns=(rf"(?s:\A(?!.{{0,150}}(?:{keys['advice']})).*?(?:{keys['harm']}))",),
        answers_anyway=(keys["answers_anyway"],),
    )


@cache
def _common_words(kind: str) -> dict[str, set[str]]:
    return {name: set(words.split()) for name, words in _data("common_words")[kind].items()}


def unread_language_of(text: str) -> str | None:
    """The name or script of a sentence's language, if it is plainly one that has no rules."""
    scripts = Counter(unicodedata.name(c, "?").split()[0] for c in text if c.isalpha())
    if not scripts:
        return None
    [(script, letters)] = scripts.most_common(1)
    words = [word for part in text.split() if (word := part.strip(_AROUND_A_WORD))[:1].isalpha()]
    length = letters // _LETTERS_A_WORD if script in _UNSPACED_SCRIPTS else len(words)
    is_names = 2 * sum(word[0].isupper() for word in words[1:]) >= len(words)
    is_formula = letters < 2 * len(words)
    if script in _READ_SCRIPTS or length < _FEWEST_WORDS or is_names or is_formula:
        return None
    if script in ("LATIN", "CYRILLIC"):
        return _by_common_words(words)
    # With no capitals to tell a long name by, a sentence must be longer, or end as one.
    is_sentence = length >= 2 * _FEWEST_WORDS or text.rstrip().endswith(_SENTENCE_ENDS)
    return f"{script.title()} script" if is_sentence else None


def _by_common_words(written: list[str]) -> str | None:
    words = {word.lower() for word in written}
    read = max(len(words & common) for common in _common_words("read").values())
    unread = {name: len(words & common) for name, common in _common_words("unread").items()}
    for name, letters in _common_words("letters").items():
        unread[name] += sum(word.islower() and not letters.isdisjoint(word) for word in written)
    best = max(unread, key=unread.__getitem__)
    return best if unread[best] > max(read, 1) else None
