"""The `judge` setting over the environment: which model, where, and how to call it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from pytest_evalgate.records.codec import to_jsonable
from pytest_evalgate.records.errors import InputError, suggest

_OPENAI_URL = "https://api.openai.com/v1"
_AZURE_V1 = "/openai/v1"
_TIMEOUT = 120
PATIENCE = 45  # seconds; the least, so that a short `timeout` leaves time to try again

_Rule = tuple[Callable[[Any], bool], str]
_TEXT: _Rule = (lambda v: isinstance(v, str) and bool(v.strip()), "text")
_NUMBER: _Rule = (lambda v: type(v) in (int, float) and 0 <= v < 1e6, "a number, 0 or more")
_POSITIVE: _Rule = (lambda v: _NUMBER[0](v) and v > 0, "a number above 0")
_COUNT: _Rule = (lambda v: type(v) is int and v > 0, "a whole number above 0")
# These are sent with each request. False leaves one out, since TOML has no None.
PARAMETERS: dict[str, _Rule] = {
    "temperature": _NUMBER,
    "top_p": _NUMBER,
    "seed": (lambda v: type(v) is int, "a whole number"),
    "max_tokens": _COUNT,
    "max_completion_tokens": _COUNT,
    "reasoning_effort": _TEXT,
    "extra_body": (lambda v: isinstance(v, Mapping), "a table of further request fields"),
}
_RULES: dict[str, _Rule] = PARAMETERS | {
    "model": _TEXT,
    "base_url": _TEXT,
    "api_key_env": (
        lambda v: isinstance(v, str) and v.isidentifier() and (v.isupper() or v in os.environ),
        'the name of an environment variable, such as "DEEPSEEK_API_KEY"',
    ),
    "api_version": _TEXT,
    "function": (callable, "a function of (messages, schema)"),
    "concurrency": (lambda v: _COUNT[0](v) and v <= 256, "a whole number from 1 to 256"),
    "timeout": _POSITIVE,
    "requests_per_minute": _POSITIVE,
}


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelOptions:
    model: str | None
    base_url: str
    api_key_env: str
    api_key: str | None = field(repr=False)
    api_version: str | None  # set for Azure's dated APIs alone
    function: Callable[..., Any] | None
    parameters: dict[str, Any]
    chose_temperature: bool
    concurrency: int
    timeout: float  # for one request
    patience: float  # how long the server may leave every request unanswered
    requests_per_minute: float | None

    @property
    def server(self) -> str:
        """The URL without the parts that may hold a key."""
        url = urlsplit(self.base_url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"


def read_options(setting: Any, *, for_task: bool = False) -> ModelOptions:
    """A task's calls share the endpoint, but not the judge's function or sampling parameters."""
    table = _checked({"function": setting} if callable(setting) else setting or {})
    function = table.get("function")
    if function and for_task:
        table, function = {k: v for k, v in table.items() if k != "model"}, None
    azure = "api_version" in table
    url_env = "AZURE_OPENAI_ENDPOINT" if azure else "OPENAI_BASE_URL"
    key_env = table.get("api_key_env", "AZURE_OPENAI_API_KEY" if azure else "OPENAI_API_KEY")
    url = table.get("base_url") or _variable(url_env) or ("" if azure else _OPENAI_URL)
    url, version = _versioned(url.strip().rstrip("/"), table.get("api_version"))
    timeout = table.get("timeout", _TIMEOUT)
    given = {"temperature": 0} | {name: table[name] for name in PARAMETERS if name in table}
    sent = {name: to_jsonable(v) for name, v in given.items() if v is not False and v is not None}
    options = ModelOptions(
        model=table.get("model") or (None if function else _variable("EVALGATE_JUDGE_MODEL")),
        base_url=url,
        api_key_env=key_env,
        api_key=_variable(key_env),
        api_version=version,
        function=function,
        parameters={} if function or for_task else {**sent.pop("extra_body", {}), **sent},
        chose_temperature=for_task or "temperature" in table,
        concurrency=table.get("concurrency", 1 if function else 8),
        timeout=timeout,
        patience=max(PATIENCE, timeout),
        requests_per_minute=table.get("requests_per_minute"),
    )
    if not function:
        if not (options.model or for_task):
            raise InputError(
                'No judge model is set. Set EVALGATE_JUDGE_MODEL, or judge={"model": "..."}.'
            )
        _check_url(options.base_url, url_env)
        if azure and "/openai/deployments/" in url:
            raise InputError(
                f"judge: base_url or {url_env} must end before /openai/deployments. "
                "The deployment's name goes in model."
            )
        _check_key(options, named=azure or "api_key_env" in table)
    return options


def _versioned(url: str, version: str | None) -> tuple[str, str | None]:
    """Azure's v1 API is called as OpenAI's is, with no version."""
    if url.endswith(_AZURE_V1):
        return url, None
    return (url + _AZURE_V1, None) if url and version in ("v1", "preview") else (url, version)


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _checked(table: Mapping[str, Any]) -> dict[str, Any]:
    """No message shows a value, which may be a key in the wrong place."""
    for name, value in table.items():
        if name == "api_key":
            raise InputError(
                "judge: keep the key out of the settings. Put it in OPENAI_API_KEY, "
                "or in another variable that api_key_env names."
            )
        if name not in _RULES:
            raise InputError(f"judge: there is no setting {name!r}. {suggest(str(name), _RULES)}")
        accepts, words = _RULES[name]
        optional = name in PARAMETERS
        if value is not None and not (optional and value is False) and not accepts(value):
            raise InputError(
                f"judge: {name} must be {words}{', or false to leave it out' * optional}."
            )
    return {k: v for k, v in table.items() if v is not None or k in PARAMETERS}


def _check_url(url: str, variable: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError(
            f"judge: base_url or {variable} must be a URL, such as http://localhost:11434/v1."
        )


def _check_key(options: ModelOptions, *, named: bool) -> None:
    key, variable = options.api_key, options.api_key_env
    if not key and (named or options.base_url == _OPENAI_URL):
        other_way = "" if named else ", or point OPENAI_BASE_URL at a server that needs none"
        raise InputError(
            f"{variable} is not set, and {options.server} needs a key. Set it{other_way}."
        )
    if key and not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a line break or another character that no key has.")
