"""Around the network transports of httpx and httpx2."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from functools import cache
from typing import Any

from pytest_evalgate.watch.transports import flow, framing
from pytest_evalgate.watch.wire import Flight, Request, Response, Tap


def send(httpx: Any, tap: Tap, method: Any, transport: Any, args: Any, kwargs: Any) -> Any:
    if request := _wanted(tap, *args, **kwargs):
        return flow.fly(tap, _Call(httpx, method, request))
    return method(*args, **kwargs)


def asend(httpx: Any, tap: Tap, method: Any, transport: Any, args: Any, kwargs: Any) -> Any:
    if request := _wanted(tap, *args, **kwargs):
        return flow.afly(tap, _AsyncCall(httpx, method, request))
    return method(*args, **kwargs)


def _wanted(tap: Tap, request: Any) -> Any:
    return request if request.method == "POST" and flow.wanted(tap, str(request.url)) else None


class _Call:
    def __init__(self, httpx: Any, method: Any, request: Any) -> None:
        self._httpx, self._method, self._request = httpx, method, request

    def request(self) -> Request | None:
        own = self._request
        if not isinstance(own.stream, self._httpx.ByteStream):
            return None
        return Request(str(own.url), flow.lowered(own.headers.raw), b"".join(own.stream))

    def send(self, body: bytes | None) -> Any:
        own = self._request
        if body is None:
            return self._method(own)
        headers = own.headers.copy()  # the app's request stays as it is, for the app's retries
        headers.pop("transfer-encoding", None)
        headers["Content-Length"] = str(len(body))
        options = {"headers": headers, "content": body, "extensions": own.extensions}
        return self._method(self._httpx.Request("POST", own.url, **options))

    def status(self, reply: Any) -> int:
        return int(reply.status_code)

    def read(self, reply: Any) -> Any:
        try:
            return Response(reply.status_code, flow.unframed(reply.headers), reply.read())
        finally:
            reply.close()

    def follow(self, reply: Any, flight: Flight) -> None:
        if reply.is_stream_consumed:  # by a mock beneath us
            flow.arrived(flight, reply.status_code, flow.unframed(reply.headers), reply.content)
        else:
            flight.started(reply.status_code, dict(reply.headers.items()))
            reply.stream = _stream_type(self._httpx, _Followed)(reply.stream, flight)

    def fabricate(self, response: Response) -> Any:
        return self._httpx.Response(
            response.status,
            headers=framing.headers_of(response),
            stream=_stream_type(self._httpx, _Stored)(response),
            extensions={"http_version": b"HTTP/1.1"},
        )


class _AsyncCall(_Call):
    async def read(self, reply: Any) -> Response:
        try:
            return Response(reply.status_code, flow.unframed(reply.headers), await reply.aread())
        finally:
            await reply.aclose()


@cache
def _stream_type(httpx: Any, ours: type) -> Any:
    """A client takes only streams that descend from its own library's."""
    return type(ours.__name__, (ours, httpx.SyncByteStream, httpx.AsyncByteStream), {})


class _Stored:
    def __init__(self, response: Response) -> None:
        self._response = response

    def __iter__(self) -> Iterator[bytes]:
        return framing.pieces(self._response)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self:
            yield piece


class _Followed:
    def __init__(self, stream: Any, flight: Flight) -> None:
        self._stream, self._flight = stream, flight

    def __iter__(self) -> Iterator[bytes]:
        with flow.faults(self._flight):
            for chunk in self._stream:
                self._flight.received(chunk)
                yield chunk
        self._flight.ended("complete")

    def __aiter__(self) -> AsyncIterator[bytes]:
        return _Chunks(aiter(self._stream), self._flight)

    def close(self) -> None:
        self._flight.ended("closed")
        self._stream.close()

    async def aclose(self) -> None:
        self._flight.ended("closed")
        await self._stream.aclose()


class _Chunks(AsyncGenerator[bytes, None]):
    """Not a real generator, which a closing loop would finalise in a race with the inner one."""

    def __init__(self, chunks: Any, flight: Flight) -> None:
        self._chunks, self._flight = chunks, flight

    async def asend(self, value: None) -> bytes:
        with flow.faults(self._flight):
            chunk: bytes | None = await anext(self._chunks, None)
        if chunk is None:
            self._flight.ended("complete")
            raise StopAsyncIteration
        self._flight.received(chunk)
        return chunk

    async def athrow(self, *error: Any) -> Any:
        return await self._chunks.athrow(*error)

    async def aclose(self) -> None:
        if isinstance(self._chunks, AsyncGenerator):
            await self._chunks.aclose()
