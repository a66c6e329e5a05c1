"""Around urllib3's `HTTPConnectionPool.urlopen`, which requests and botocore use."""

import http.client
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from pytest_evalgate.watch.transports import flow, framing
from pytest_evalgate.watch.wire import Flight, Request, Response, Tap

# OpenTelemetry passes them all by position.
_PARAMETERS = """method url body headers retries redirect assert_same_host timeout pool_timeout
release_conn chunked body_pos preload_content decode_content"""


def send(urllib3: Any, tap: Tap, method: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    given = dict(zip(_PARAMETERS.split(), args, strict=False)) | kwargs
    if str(given.get("method")).upper() == "POST":
        url = _whole_url(pool, given.get("url", ""))
        if flow.wanted(tap, url):
            return flow.fly(tap, _Call(urllib3, method, pool, url, given))
    return method(*args, **kwargs)


def _whole_url(pool: Any, target: str) -> str:
    if not target.startswith("/"):
        return target  # as it is sent to a forward proxy
    host = f"[{pool.host}]" if ":" in pool.host else pool.host
    usual = pool.port in (None, {"http": 80, "https": 443}.get(pool.scheme))
    return f"{pool.scheme}://{host}{'' if usual else f':{pool.port}'}{target}"


class _Call:
    def __init__(self, urllib3: Any, method: Any, pool: Any, url: str, given: Any) -> None:
        self._urllib3, self._method, self._url, self._given = urllib3, method, url, given
        self._headers = pool.headers if given.get("headers") is None else given["headers"]
        self._preloads = given.get("preload_content", True)
        self._decodes = given.get("decode_content", True)

    def request(self) -> Request | None:
        body = flow.as_bytes(self._given.get("body"))
        if body is None:
            return None
        return Request(self._url, flow.lowered(self._headers.items()), body)

    def send(self, body: bytes | None) -> Any:
        if body is None:
            return self._method(**self._given)
        headers = self._headers.copy()
        for name in [name for name in headers if name.lower() == "content-length"]:
            headers[name] = str(len(body))
        return self._method(**self._given | {"body": body, "headers": headers})

    def status(self, reply: Any) -> int:
        return int(reply.status)

    def read(self, reply: Any) -> Response:
        body = reply.data if self._preloads else reply.read(decode_content=False)
        reply.release_conn()
        return flow.whole(reply.status, self._headers_of(reply), body or b"")

    def follow(self, reply: Any, flight: Flight) -> None:
        if self._preloads or not isinstance(reply, self._urllib3.HTTPResponse):  # or vcrpy's own
            flow.arrived(flight, reply.status, self._headers_of(reply), reply.data or b"")
            return
        flight.started(reply.status, self._headers_of(reply))
        # Wrappers set on the reply itself would form a cycle, and a dropped one would stay open.
        reply.evalgate_flight = flight
        reply.__class__ = _followed_type(reply.__class__)

    def _headers_of(self, reply: Any) -> dict[str, str]:
        headers = flow.lowered(reply.headers.items())
        return flow.unframed(headers) if self._preloads and self._decodes else headers

    def fabricate(self, response: Response) -> Any:
        raw = http.client.HTTPResponse(_Socket(response), method="POST")  # type: ignore[arg-type]
        raw.begin()
        return self._urllib3.HTTPResponse(
            body=raw,
            headers=raw.getheaders(),
            status=raw.status,
            version=raw.version,
            reason=raw.reason,
            preload_content=self._preloads,
            decode_content=self._decodes,
            original_response=raw,
            request_method="POST",
            request_url=self._given["url"],
        )


class _Socket(io.RawIOBase):
    """Gives a stored reply piece by piece, so that reading past its end shows."""

    def __init__(self, response: Response) -> None:
        self._pieces = framing.on_the_wire(response)
        self._rest = memoryview(b"")

    def makefile(self, mode: str) -> Any:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


@cache
def _followed_type(base: Any) -> Any:
    class Followed(base):  # type: ignore[misc]
        """Hooks in beneath the decoder, since each read may choose whether to decode."""

        _between_chunks = False

        def _fp_read(self, *args: Any, **kwargs: Any) -> Any:
            return self._seen(super()._fp_read(*args, **kwargs))

        def _handle_chunk(self, amt: int | None) -> Any:
            return self._seen(super()._handle_chunk(amt))

        def _seen(self, data: bytes) -> bytes:
            if data:
                self.evalgate_flight.received(data)
            return data

        def _update_chunk_length(self) -> None:
            self._between_chunks = True  # where it closes itself if the stream was cut
            super()._update_chunk_length()
            self._between_chunks = False

        @contextmanager
        def _error_catcher(self) -> Iterator[None]:
            with flow.faults(self.evalgate_flight), super()._error_catcher():
                yield
            if self.isclosed():
                self.evalgate_flight.ended("complete")

        def close(self) -> None:
            self.evalgate_flight.ended("broken" if self._between_chunks else "closed")
            super().close()

    Followed.__name__ = Followed.__qualname__ = base.__name__
    return Followed
