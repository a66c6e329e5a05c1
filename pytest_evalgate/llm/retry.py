"""Tells a failure of the network or a service, worth another try, from a failure of the task."""

import socket
from collections.abc import Iterator
from typing import Any

FIRST_WAIT = 0.5
LONGEST_WAIT = 60.0

# By name, so that no client library has to be imported: openai, anthropic, httpx, requests,
# urllib, urllib3, aiohttp and botocore.
_TRANSPORT_CLASSES = frozenset(
    {
        "APIConnectionError",
        "ClientConnectionError",
        "ClientPayloadError",
        "ConnectionError",
        "HTTPClientError",
        "IncompleteRead",
        "ProtocolError",
        "Timeout",
        "TimeoutError",
        "TransportError",
        "URLError",
    }
)


def is_transport_error(error: BaseException) -> bool:
    for link in _causes(error):
        if (status := _status(link)) is not None:
            spent = getattr(link, "code", None) == "insufficient_quota"
            return (status in (408, 429) or status >= 500) and not spent
        names = {kind.__name__ for kind in type(link).__mro__}
        if names & _TRANSPORT_CLASSES or isinstance(link, socket.gaierror):
            return True
    return False


def wait_before_retry(error: BaseException, retried: int) -> float:
    headers = getattr(_response(error), "headers", None) or {}
    asked = str(headers.get("retry-after", ""))
    return min(LONGEST_WAIT, float(asked) if asked.isdecimal() else FIRST_WAIT * 2**retried)


def _causes(error: BaseException) -> Iterator[BaseException]:
    link: BaseException | None = error
    for _ in range(10):
        if link is not None:
            yield link
            link = link.__cause__


def _response(error: BaseException) -> Any:
    response = getattr(error, "response", None)
    return error if response is None else response


def _status(error: BaseException) -> int | None:
    for holder in (error, _response(error)):
        for name in ("status_code", "status"):
            if isinstance(status := getattr(holder, name, None), int) and 400 <= status < 600:
                return status
    return None
