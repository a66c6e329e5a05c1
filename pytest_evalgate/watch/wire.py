"""What a wrapped HTTP client, or the proxy, says to the tap, and what it is told."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, Protocol


class Request(NamedTuple):
    url: str  # whole, with its scheme and query
    headers: Mapping[str, str]  # names in lower case
    body: bytes
    proxied: bool = False  # it came from another process, through the proxy


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]  # names in lower case; none about encoding or length
    body: bytes  # decoded
    # For a stream that was stored unfinished: called if the app asks for more than `body`.
    on_overrun: Callable[[], None] | None = None


# To its end; until the app closed it; until the server or the network failed.
Ending = Literal["complete", "closed", "broken"]


class Flight(Protocol):
    """One request to a model, in the order in which a transport uses it."""

    answer: Response | None  # if set, the app gets this, and nothing is sent
    body: bytes | None  # if set, it is sent in place of the app's

    def unanswered(self) -> Response | None:
        """Sending raised. The app gets the response, if there is one, and else the error."""

    def intercepts(self, status: int) -> bool:
        """If so, the transport reads the whole reply, and the app gets `instead_of` it."""

    def instead_of(self, response: Response) -> Response: ...

    def started(self, status: int, headers: Mapping[str, str]) -> None:
        """Otherwise the reply flows to the app. `content-encoding` says how chunks are encoded."""

    def received(self, chunk: bytes) -> None:
        """Before the app gets it."""

    def ended(self, how: Ending) -> None:
        """Only the first call counts. An app that drops its reply causes none."""


class Tap(Protocol):
    def wants(self, url: str) -> bool:
        """Asked of each POST, before its body is touched."""

    def begin(self, request: Request) -> Flight | None:
        """None leaves the request alone."""
