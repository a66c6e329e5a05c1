"""When two requests are the same, and what of one may be stored."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from pytest_evalgate.records.codec import text_digest
from pytest_evalgate.text.sanitize import HIDDEN, SHORTEST_SECRET

ROOT = "<project-root>"

_CREDENTIAL = re.compile(r"key|token|secret|sig|credential|auth|cookie|passw|^code$|^x-amz-", re.I)
_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
# The whole query goes: its date and expiry differ on every run.
_SIGNED_QUERY = re.compile(
    r"\?(?=[^\s\"'<>?]{0,2000}?\b(?:sig|signature|token|x-amz-signature|x-goog-signature)=)"
    r"[^\s\"'<>)]+",
    re.IGNORECASE,
)
_SIGN_OF_SIGNING = re.compile(r"(?:ig|IG|ignature|oken)=")  # far quicker to look for
_SHORTEST_KEY = 20
_NO_KEY = re.compile(r"placeholder|dummy|no-?key|not-?(a-|needed|set)", re.IGNORECASE)


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return host in ("localhost", "::1") or bool(re.fullmatch(r"127(\.\d+){3}", host))


@lru_cache(maxsize=256)
def address(url: str) -> str:
    """Without credentials, or a loopback port, which differs from run to run."""
    parts = urlsplit(url)
    host = "loopback" if is_loopback(url) else parts.netloc.rpartition("@")[2].lower()
    query = sorted(pair for pair in parse_qsl(parts.query) if not _CREDENTIAL.search(pair[0]))
    return f"{host.removesuffix(':443')}{unquote(parts.path)}?{urlencode(query)}".removesuffix("?")


def keys_in(url: str, headers: Mapping[str, str]) -> list[str]:
    """The app may have them from anywhere, and a prompt or a reply may quote them."""
    found = [headers[name].rpartition(" ")[2] for name in _KEY_HEADERS if name in headers]
    if "?" in url:
        found += [v for name, v in parse_qsl(urlsplit(url).query) if _CREDENTIAL.search(name)]
    return found


def is_real_key(key: str | None) -> bool:
    return key is not None and len(key) >= _SHORTEST_KEY and not _NO_KEY.search(key)


def holds_secret(text: str, keys: Sequence[str]) -> bool:
    return without_secrets(text, keys) != text


def without_secrets(text: str, keys: Sequence[str]) -> str:
    for key in keys:
        if len(key) >= SHORTEST_SECRET:
            text = text.replace(key, HIDDEN)
    return _SIGNED_QUERY.sub(f"?{HIDDEN}", text) if _SIGN_OF_SIGNING.search(text) else text


def each_text(data: Any, change: Callable[[str], str]) -> Any:
    if type(data) is str:
        return change(data)
    if type(data) is list:
        return [each_text(item, change) for item in data]
    return {k: each_text(v, change) for k, v in data.items()} if type(data) is dict else data


def identity(url: str, body: Any, masks: Sequence[re.Pattern[str]]) -> str:
    """The masks are part of it, or a branch could mask its own change."""

    def masked(text: str) -> str:
        for mask in masks:
            text = mask.sub("\0", text)
        return text

    same = [address(url), _canonical(each_text(body, masked) if masks else body)]
    text = json.dumps([*same, *(mask.pattern for mask in masks)], separators=(",", ":"))
    return text_digest(text, 20)


def _canonical(data: Any, ordered: bool = False) -> Any:
    """A model writes a schema's properties in their order, so that order counts."""
    if type(data) is list:
        return [_canonical(item) for item in data]
    if type(data) is not dict:
        return int(data) if type(data) is float and data.is_integer() else data
    keys = data if ordered else sorted(data)
    return {key: _canonical(data[key], key == "properties") for key in keys}
