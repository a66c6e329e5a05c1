"""Around aiohttp's `ClientSession._request`."""

import asyncio
import inspect
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import wrapt

from pytest_evalgate.watch.transports import flow, framing
from pytest_evalgate.watch.wire import Flight, Request, Response, Tap


def send(aiohttp: Any, tap: Tap, method: Any, session: Any, args: Any, kwargs: Any) -> Any:
    given = dict(zip(("method", "str_or_url"), args, strict=False)) | kwargs
    if str(given.get("method")).upper() == "POST":
        url = _whole_url(session, given.get("str_or_url"), given.get("params"))
        if url is not None and flow.wanted(tap, str(url)) and not session.closed:
            return _Call(aiohttp, method, session, url, args, kwargs).run(tap)
    return method(*args, **kwargs)


def _whole_url(session: Any, target: Any, params: Any) -> Any:
    try:
        url = session._build_url(target)
        if not params:
            return url
        return url.with_query([*url.query.items(), *url.with_query(params).query.items()])
    except (TypeError, ValueError):
        return None  # aiohttp raises its own error


class _Call:
    def __init__(
        self, aiohttp: Any, method: Any, session: Any, url: Any, args: Any, kwargs: Any
    ) -> None:
        self._aiohttp, self._method, self._session, self._url = aiohttp, method, session, url
        self._args, self._kwargs = args, kwargs
        self._headers = session._prepare_headers(kwargs.get("headers"))

    def _option(self, name: str) -> Any:
        given = self._kwargs.get(name)
        return getattr(self._session, f"_{name}") if given is None else given

    async def run(self, tap: Tap) -> Any:
        # Put off until now, so that the flight sees each status, and a stored one is checked too.
        if check := self._option("raise_for_status"):
            self._kwargs = self._kwargs | {"raise_for_status": False}
        reply = await flow.afly(tap, self)
        if callable(check):
            try:
                await check(reply)
            except BaseException:
                reply.close()
                raise
        elif check:
            reply.raise_for_status()
        return reply

    def request(self) -> Request | None:
        data, json = self._kwargs.get("data"), self._kwargs.get("json")
        if data is None and json is not None:
            dumps = getattr(self._session, "_json_serialize_bytes", None)
            data = (dumps or self._session._json_serialize)(json)
        elif isinstance(data, self._aiohttp.BytesPayload):
            data = data._value
        if (body := flow.as_bytes(data)) is None:
            return None
        return Request(str(self._url), flow.lowered(self._headers.items()), body)

    def send(self, body: bytes | None) -> Any:
        if body is None:
            return self._method(*self._args, **self._kwargs)
        headers = self._headers.copy()
        headers.popall("Content-Length", None)
        data = self._kwargs.get("data")
        kind = "application/json" if data is None else self._aiohttp.get_payload(data).content_type
        payload = self._aiohttp.BytesPayload(body, content_type=kind)
        new = {"data": payload, "json": None, "headers": headers}
        return self._method(*self._args, **self._kwargs | new)

    def status(self, reply: Any) -> int:
        return int(reply.status)

    async def read(self, reply: Any) -> Response:
        return flow.whole(reply.status, self._headers_of(reply), await reply.read())

    def follow(self, reply: Any, flight: Flight) -> None:
        if reply._body is not None:  # a tracer, a middleware or vcrpy has read it
            flow.arrived(flight, reply.status, self._headers_of(reply), reply._body)
        else:
            flight.started(reply.status, self._headers_of(reply))
            reply.content = _Followed(reply.content, flight)

    def _headers_of(self, reply: Any) -> dict[str, str]:
        headers = flow.lowered(reply.headers.items())
        return flow.unframed(headers) if self._option("auto_decompress") else headers

    def fabricate(self, response: Response) -> Any:
        aiohttp, loop = self._aiohttp, asyncio.get_running_loop()
        multidict, frozen = (
            aiohttp.client_reqrep.CIMultiDict,
            aiohttp.client_reqrep.CIMultiDictProxy,
        )
        parts = {
            "writer": None,
            "continue100": None,
            "timer": aiohttp.helpers.TimerNoop(),
            "request_info": aiohttp.RequestInfo(
                self._url, "POST", frozen(self._headers), self._url
            ),
            "traces": [],
            "loop": loop,
            "session": self._session,
        }
        if _takes_stream_writer(aiohttp):
            parts["stream_writer"] = SimpleNamespace(output_size=0)
        reply = self._session._response_class("POST", self._url, **parts)
        headers = framing.headers_of(response)
        reply.version = aiohttp.HttpVersion11
        reply.status, reply.reason = response.status, framing.reason_of(response)
        reply._headers = frozen(multidict(headers))
        reply._raw_headers = tuple((name.encode(), text.encode()) for name, text in headers.items())
        reply.content = _stored_type(aiohttp)(
            _NO_CONNECTION, self._option("read_bufsize"), loop=loop
        )
        reply.content.hold(response)
        return reply


@cache
def _takes_stream_writer(aiohttp: Any) -> bool:
    return "stream_writer" in inspect.signature(aiohttp.ClientResponse.__init__).parameters


_NO_CONNECTION = SimpleNamespace(
    _reading_paused=False, pause_reading=lambda: None, resume_reading=lambda **_: None
)


@cache
def _stored_type(aiohttp: Any) -> Any:
    class Stored(aiohttp.StreamReader):  # type: ignore[misc]
        def hold(self, response: Response) -> None:
            for piece in framing.pieces(response._replace(on_overrun=None)):
                self.begin_http_chunk_receiving()
                self.feed_data(piece)
                self.end_http_chunk_receiving()
            self._on_overrun: Any = response.on_overrun
            if response.on_overrun is None:
                self.feed_eof()

        async def _wait(self, func_name: str) -> None:
            await self.wait_eof()

        async def wait_eof(self) -> None:
            if not self.is_eof():
                self._on_overrun()
                self.feed_eof()

    return Stored


def _reading(name: str) -> Callable[..., Any]:
    async def read(self: "_Followed", *args: Any, **kwargs: Any) -> Any:
        with flow.faults(self._self_flight):
            try:
                return self._self_seen(await getattr(self.__wrapped__, name)(*args, **kwargs))
            except asyncio.IncompleteReadError as short:  # how `readexactly` gives the end
                self._self_seen(short.partial)
                raise

    return read


def _iterating(name: str) -> Callable[..., Any]:
    """aiohttp's own iterator, but over our methods."""
    return lambda self, *args, **kwargs: getattr(self.__class__, name)(self, *args, **kwargs)


class _Followed(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """A reply's `content`. The connection goes on feeding the reader inside."""

    def __init__(self, reader: Any, flight: Flight) -> None:
        super().__init__(reader)
        self._self_flight = flight

    read, readany, readchunk = map(_reading, ("read", "readany", "readchunk"))
    readline, readuntil, readexactly = map(_reading, ("readline", "readuntil", "readexactly"))
    __aiter__, iter_any = map(_iterating, ("__aiter__", "iter_any"))
    iter_chunks, iter_chunked = map(_iterating, ("iter_chunks", "iter_chunked"))

    def read_nowait(self, n: int = -1) -> Any:
        with flow.faults(self._self_flight):
            return self._self_seen(self.__wrapped__.read_nowait(n))

    def _self_seen(self, result: Any) -> Any:
        if data := result[0] if isinstance(result, tuple) else result:
            self._self_flight.received(data)
        if self.__wrapped__.at_eof():
            self._self_flight.ended("complete")
        return result

    # A reply that is closed or released asks for its reader's error, and sets one if there is none.
    def exception(self) -> Any:
        if error := self.__wrapped__.exception():
            self._self_flight.ended("broken")
        return error

    def set_exception(self, *error: Any) -> None:
        self._self_flight.ended("complete" if self.__wrapped__.at_eof() else "closed")
        self.__wrapped__.set_exception(*error)
