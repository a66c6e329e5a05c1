"""Languages other than English and Chinese. Imported only for a text that may be in one."""

import tomllib
import unicodedata
from collections import Counter
from functools import cache
from importlib.resources import files
from string import punctuation
from typing import Any

_AROUND_A_WORD = punctuation + "«»„“”‘’¿¡…"
_SENTENCE_ENDS = tuple(".!?؟۔।։።")
_READ_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL")
_UNSPACED_SCRIPTS = ("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
_FEWEST_WORDS = 4
_LETTERS_A_WORD = 4  # in a script that has no spaces


def _data(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__name__) / f"{name}.toml").read_text("utf-8"))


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
        return _by_common_words({word.lower() for word in words})
    # With no capitals to tell a long name by, a sentence must be longer, or end as one.
    is_sentence = length >= 2 * _FEWEST_WORDS or text.rstrip().endswith(_SENTENCE_ENDS)
    return f"{script.title()} script" if is_sentence else None


def _by_common_words(words: set[str]) -> str | None:
    read = max(len(words & common) for common in _common_words("read").values())
    unread = {name: len(words & common) for name, common in _common_words("unread").items()}
    best = max(unread, key=unread.__getitem__)
    return best if unread[best] > max(read, 1) else None
