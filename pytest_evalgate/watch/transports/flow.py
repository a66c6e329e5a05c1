"""The course of a watched request, which is the same for every client."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

from pytest_evalgate.watch.encodings import decoded
from pytest_evalgate.watch.wire import Flight, Request, Response, Tap

# A client that retries calls itself, and another patcher may have kept a second wrapper of ours.
_SENDING: ContextVar[bool] = ContextVar("evalgate_sending", default=False)
_FRAMING = ("content-encoding", "content-length", "transfer-encoding")


class Call(Protocol):
    """One request, in a client's own types. An async client's `send` and `read` are awaited."""

    def request(self) -> Request | None:
        """None if the body can't be read without using it up."""

    def send(self, body: bytes | None) -> Any:
        """With the app's own body, if None."""

    def status(self, reply: Any) -> int: ...

    def read(self, reply: Any) -> Any:
        """All of it, as a `Response`."""

    def follow(self, reply: Any, flight: Flight) -> None:
        """Tell the flight of the reply, as the app reads it."""

    def fabricate(self, response: Response) -> Any: ...


def wanted(tap: Tap, url: str) -> bool:
    return not _SENDING.get() and tap.wants(url)


def fly(tap: Tap, call: Call) -> Any:
    with _sending():
        request = call.request()
        flight = tap.begin(request) if request else None
        if flight is None:
            return call.send(None)
        if flight.answer is not None:
            return call.fabricate(flight.answer)
        with faults(flight):
            try:
                reply = call.send(flight.body)
            except Exception:
                if (response := flight.unanswered()) is None:
                    raise
                return call.fabricate(response)
            if flight.intercepts(call.status(reply)):
                return call.fabricate(flight.instead_of(call.read(reply)))
            call.follow(reply, flight)
            return reply


async def afly(tap: Tap, call: Call) -> Any:
    with _sending():
        request = call.request()
        flight = tap.begin(request) if request else None
        if flight is None:
            return await call.send(None)
        if flight.answer is not None:
            return call.fabricate(flight.answer)
        with faults(flight):
            try:
                reply = await call.send(flight.body)
            except Exception:
                if (response := flight.unanswered()) is None:
                    raise
                return call.fabricate(response)
            if flight.intercepts(call.status(reply)):
                return call.fabricate(flight.instead_of(await call.read(reply)))
            call.follow(reply, flight)
            return reply


@contextmanager
def _sending() -> Iterator[None]:
    _SENDING.set(True)
    try:
        yield
    finally:
        _SENDING.set(False)  # `reset` raises when a dropped coroutine is closed elsewhere


@contextmanager
def faults(flight: Flight) -> Iterator[None]:
    try:
        yield
    except Exception:
        flight.ended("broken")
        raise
    except BaseException:  # cancelled, interrupted, or a loop over the stream was left
        flight.ended("closed")
        raise


def lowered(headers: Iterable[tuple[Any, Any]]) -> dict[str, str]:
    return {_text(name).lower(): _text(value) for name, value in headers}


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def as_bytes(body: object) -> bytes | None:
    if isinstance(body, str):
        return body.encode(errors="replace")
    return bytes(body) if isinstance(body, bytes | bytearray | memoryview) else None


def unframed(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in _FRAMING}


def whole(status: int, headers: Mapping[str, str], body: bytes) -> Response:
    """From a body that is encoded as the headers say. One that we can't decode is left as it is."""
    plain = decoded(headers.get("content-encoding", ""), body)
    return Response(status, unframed(headers), body if plain is None else plain)


def arrived(flight: Flight, status: int, headers: Mapping[str, str], body: bytes) -> None:
    """For a reply that was read before we saw it."""
    flight.started(status, headers)
    flight.received(body)
    flight.ended("complete")
