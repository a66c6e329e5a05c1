"""Makes users' and models' text safe to show or store: no API key, control code or CI command."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any

# Controls, line and paragraph separators, direction overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# GitHub reads `::` after any leading white space, and `##[` anywhere; Azure reads `##vso[`.
_COMMAND = re.compile(r"(?:^|(?<=[\r\n]))([^\S\r\n]*:)(?=:)|(##(?:vso)?)(?=\[)")


def one_line(text: str) -> str:
    """Every character that is not plain text, written as its escape."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def in_lines(text: str) -> str:
    """As `one_line`, for a page, where line breaks and tabs are harmless."""
    kept = text.replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda c: c[0] if c[0] in "\n\t" else one_line(c[0]), kept)


def escape_ci_commands(text: str) -> str:
    """With each workflow command broken by a backslash. Apply it last, after any wrapping."""
    return _COMMAND.sub(lambda found: found[0] + "\\", text)


HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(
    r"(api|access|secret|private|subscription)[_-]?key|(^|[_-])(token|secret|passw(or)?d)$"
    r"|(^|[_-])(api|access|auth)[_-]tokens$|(^|[_-])(secrets|passwords)$|^authorization$"
)
# Such as `sort_key`, whose value is a word, and `OPENROUTER_KEY`, whose value is none.
_KEY_OF_ANY_KIND = re.compile(r"_keys?$")
_WORDS = re.compile(
    r"[A-Za-z]?[a-z]{1,14}(?:[ _./:-]?[A-Z][a-z]{2,14}|[ _./:-][a-z]{1,14})*(?:[_.-]?v?\d{1,2})?"
)
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
_KEY_PREFIX = "sk-"
_KEY_SHAPE = rf"\b{_KEY_PREFIX}" r"(?=[\w-]{0,200}\d)(?=[\w-]{0,200}[A-Z]|[0-9a-f]{32})[\w-]{20,}"
# Shorter values are placeholders such as "ollama" or "EMPTY", and occur in ordinary text.
SHORTEST_SECRET = 12
_SHORTEST_START = 5  # of a key that a clipped message may show

Redact = Callable[[Any], Any]


def redactor(environment: Mapping[str, str], config: Mapping[str, Any] | None = None) -> Redact:
    """A function that hides, in JSON data, keys from the environment or a gate's config."""
    named = set(_secrets_in(config or {}))
    values = {value for _, value in (*_secrets_in(environment), *named)}
    secrets = sorted((value for value in values if len(value) >= SHORTEST_SECRET), key=len)[::-1]
    passwords = [rf"(?<=:){re.escape(value)}(?=@)" for value in values - {*secrets}]
    pattern = re.compile("|".join([*map(re.escape, secrets), *passwords, _KEY_SHAPE]))
    starts = {secret[:_SHORTEST_START] for secret in secrets}
    telltales = [*starts, _KEY_PREFIX, *(f":{value}@" for value in values - {*secrets})]

    def in_text(text: str) -> str:
        for telltale in telltales:  # many times quicker than the pattern
            if telltale in text:
                text = pattern.sub(HIDDEN, text)
                return _without_clipped(text, secrets) if "..." in text else text
        return text

    def redact(data: Any) -> Any:
        if isinstance(data, str):
            return in_text(data)
        if isinstance(data, list):
            return [redact(item) for item in data]
        if isinstance(data, dict):
            # However short, a secret of the config is hidden under its own name.
            return {
                redact(key): HIDDEN if type(item) is str and (key, item) in named else redact(item)
                for key, item in data.items()
            }
        return data

    return redact


def _without_clipped(text: str, secrets: Sequence[str]) -> str:
    """A message may have been cut short in the middle of a key, wherever it was made."""
    *cut, last = text.split("...")
    for index, piece in enumerate(cut):
        for secret in secrets:
            at = piece.rfind(secret[:_SHORTEST_START], -len(secret))
            if at >= 0 and secret.startswith(piece[at:]):
                cut[index] = piece[:at] + HIDDEN
    return "...".join([*cut, last])


def _secrets_in(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    """Each with the name that it stands under."""
    if isinstance(value, str):
        words, text = _WORD_START.sub("_", name).lower(), value.strip()
        is_key = _KEY_OF_ANY_KIND.search(words) and not _WORDS.fullmatch(text[:200])
        if text and (_SECRET_NAME.search(words) or (is_key and len(text) >= SHORTEST_SECRET)):
            yield name, text
            yield name, text.rpartition(" ")[2]  # after "Bearer"
        if "://" in text:
            yield from (("", password) for password in _URL_PASSWORD.findall(text))
    elif depth > 50:  # it holds itself
        return
    elif isinstance(value, Mapping):
        for key, item in value.items():
            listed = name if _SECRET_NAME.search(name.lower()) and name.endswith("s") else str(key)
            yield from _secrets_in(item, listed, depth + 1)
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _secrets_in(item, name, depth + 1)
    elif is_dataclass(value) or hasattr(type(value), "model_dump"):  # stored field by field
        names = getattr(value, "__dataclass_fields__", None) or getattr(value, "__dict__", ())
        yield from _secrets_in({n: getattr(value, n, None) for n in names}, name, depth + 1)


def safe_to_print(text: str) -> str:
    """For what pytest prints again from a task."""
    return escape_ci_commands(redactor(os.environ)(text))
