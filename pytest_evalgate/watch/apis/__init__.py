"""The formats of the model APIs: which requests are calls, what they ask, and what replies say."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import unquote, urlsplit

from pytest_evalgate.watch.apis import anthropic, bedrock, gemini, ollama, openai
from pytest_evalgate.watch.apis.loose import is_shallow, parsed
from pytest_evalgate.watch.apis.media import without_media
from pytest_evalgate.watch.apis.request import MALFORMED, ApiRequest
from pytest_evalgate.watch.apis.responses import Responses
from pytest_evalgate.watch.apis.shapes import Asked, Said, Turn

__all__ = [
    "ApiRequest",
    "Asked",
    "Said",
    "Turn",
    "asked",
    "may_be_model_call",
    "recognise",
    "without_media",
]

_MAKERS = (ollama, openai, anthropic, gemini, bedrock)
_PATHS = tuple(path for maker in _MAKERS for path in maker.PATHS)
_WITH_TURNS = {
    kind.api: kind
    for kind in (
        *(openai.Chat, openai.Completions, Responses, anthropic.Messages, gemini.Generate),
        *(bedrock.Converse, bedrock.Invoke, ollama.Chat, ollama.Generate),
    )
}


def may_be_model_call(url: str) -> bool:
    """By the path alone, so that the bodies of other traffic are never read."""
    return url.partition("?")[0].rstrip("/").endswith(_PATHS)


def recognise(url: str, body: bytes) -> ApiRequest | None:
    """None unless both the path and the body are those of a model API."""
    if not may_be_model_call(url) or not isinstance(fields := parsed(body), dict):
        return None
    try:
        parts = urlsplit(url)
        path = unquote(parts.path).rstrip("/")
        guesses: list[ApiRequest | None] = [maker.recognise(path, fields) for maker in _MAKERS]
        found = next(filter(None, guesses), None)
        if found is None or not is_shallow(fields):
            return None
        # Ollama's other routes serve the same free models, some under names that have a price.
        vendor = found.vendor or ("ollama" if parts.port == 11434 else None)
        address = f"{parts.scheme}://{parts.hostname}{parts.path}"
    except MALFORMED:
        return None
    return replace(found, address=address, vendor=vendor)


def asked(api: str, body: Mapping[str, Any]) -> Asked:
    """Empty for embeddings, and for a body that can't be read."""
    try:
        return _WITH_TURNS.get(api, ApiRequest).asked(body)
    except MALFORMED:
        return ApiRequest.asked({})
