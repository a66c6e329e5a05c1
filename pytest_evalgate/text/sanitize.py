"""Makes users' and models' text safe to show or store: no API key, control code or CI command."""

import os
import re
from collections.abc import Callable, Mapping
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
    r"(api|access|secret|private|subscription)[_-]?key|_key$|(^|[_-])(token|secret|password)$"
    r"|^authorization$",
    re.IGNORECASE,
)
_KEY_PREFIX = "sk-"
_KEY_SHAPE = rf"\b{_KEY_PREFIX}" r"(?=[\w-]{0,200}\d)(?=[\w-]{0,200}[A-Z]|[0-9a-f]{32})[\w-]{20,}"
# Shorter values are placeholders such as "ollama" or "EMPTY", and occur in ordinary text.
SHORTEST_SECRET = 12

Redact = Callable[[Any], Any]


def redactor(environment: Mapping[str, str], config: Mapping[str, Any] | None = None) -> Redact:
    """A function that hides, in JSON data, keys from the environment or a gate's config."""
    secrets = {*_secret_values(environment), *_secret_values(config or {})}
    longest_first = sorted(secrets, key=len, reverse=True)
    pattern = re.compile("|".join([*map(re.escape, longest_first), _KEY_SHAPE]))
    telltales = [*secrets, _KEY_PREFIX]

    def redact(data: Any) -> Any:
        if isinstance(data, str):
            for telltale in telltales:  # many times quicker than the pattern
                if telltale in data:
                    return pattern.sub(HIDDEN, data)
            return data
        if isinstance(data, list):
            return [redact(item) for item in data]
        if isinstance(data, dict):
            return {key: redact(item) for key, item in data.items()}
        return data

    return redact


def _secret_values(table: Mapping[Any, Any]) -> list[str]:
    found = []
    for name, value in table.items():
        if isinstance(value, Mapping):
            found += _secret_values(value)
        elif isinstance(value, str) and _SECRET_NAME.search(str(name)):
            found += [value.strip()] if len(value.strip()) >= SHORTEST_SECRET else []
    return found


def safe_to_print(text: str) -> str:
    """For what pytest prints again from a task."""
    return escape_ci_commands(redactor(os.environ)(text))
