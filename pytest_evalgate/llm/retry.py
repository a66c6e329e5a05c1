"""The retry policy of the task and the judge: which failures may pass, and how long to wait.

Each side sets its own number of tries, and how long a wait it will bear.
"""

import random
import re
import socket
import time
from collections.abc import Iterator, Mapping
from typing import Any

FIRST_WAIT = 0.5
NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|balance|credit)|credit balance|spend_limit_reached"
    r"|reached your specified.{0,20} usage limit|budget limit exceeded",
    re.IGNORECASE,
)
# One request that is over the whole limit for a minute. OpenAI answers it with a 429.
TOO_LARGE = re.compile(r"request too large", re.IGNORECASE)
_RETRY_DELAY = re.compile(r"retryDelay\W{1,8}([0-9]+(?:\.[0-9]+)?)s")  # in Gemini's errors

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


def may_pass(status: int, said: str, wait: float) -> bool:
    if status == 402:  # OpenRouter's, with a wait, is for the cost of the calls under way
        return wait > 0
    hopeless = NO_CREDIT.search(said) or TOO_LARGE.search(said)
    return (status in (408, 409, 429) or status >= 500) and not hopeless


def back_off(retried: int, longest: float) -> float:
    """Doubles each time. A little is taken off at random, so that callers fall out of step."""
    return min(longest, FIRST_WAIT * 2.0 ** min(10, retried)) * random.Random().uniform(0.75, 1)


def retry_after(headers: Mapping[str, str], body: str = "") -> float:
    """The seconds that the server asks us to wait; 0 if it does not say."""
    from email.utils import mktime_tz, parsedate_tz

    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value := str(headers.get(name, "")).strip()):
            return float(value) * unit
    if date := parsedate_tz(str(headers.get("retry-after", ""))):
        return max(0.0, mktime_tz(date) - time.time())
    return float(delay[1]) if (delay := _RETRY_DELAY.search(body)) else 0.0


def wait_asked_by(error: BaseException) -> float | None:
    """`retry_after` for any client's exception. None unless the network or a service failed."""
    for link in _causes(error):
        if (status := _status(link)) is not None:
            said = f"{getattr(link, 'code', '')} {link}"
            wait = retry_after(getattr(_response(link), "headers", None) or {}, said)
            return wait if may_pass(status, said, wait) else None
        names = {kind.__name__ for kind in type(link).__mro__}
        if names & _TRANSPORT_CLASSES or isinstance(link, socket.gaierror):
            return 0.0
    return None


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
