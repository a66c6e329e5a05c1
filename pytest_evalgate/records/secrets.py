"""Keeps API keys out of baselines, results and logs."""

import re
from collections.abc import Callable, Mapping
from typing import Any

HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(
    r"(api|access|secret|private|subscription)[_-]?key|_key$|(^|[_-])(token|secret|password)$"
    r"|^authorization$",
    re.IGNORECASE,
)
_KEY_PREFIX = "sk-"
_KEY_SHAPE = rf"\b{_KEY_PREFIX}" r"(?=[\w-]{0,200}\d)(?=[\w-]{0,200}[A-Z]|[0-9a-f]{32})[\w-]{20,}"
# Shorter values are placeholders such as "ollama" or "EMPTY", and occur in ordinary text.
_SHORTEST_SECRET = 12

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
            found += [value.strip()] if len(value.strip()) >= _SHORTEST_SECRET else []
    return found
