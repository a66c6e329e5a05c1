"""A stored reply, framed as a server would have sent it."""

import re
from collections.abc import Iterator
from http.client import responses

from pytest_evalgate.watch.transports.flow import unframed
from pytest_evalgate.watch.wire import Response

_EVENT = re.compile(rb".*?(?:\n\r?\n)|.+", re.S)
_LINE = re.compile(rb".*\n|.+")
# By content type: an app may count on getting one event a chunk.
_STREAMS = {"event-stream": _EVENT, "ndjson": _LINE, "eventstream": re.compile(rb".+", re.S)}
LAST_CHUNK = b"0\r\n\r\n"


def _splitter(response: Response) -> re.Pattern[bytes] | None:
    kind = response.headers.get("content-type", "")
    return next((pattern for word, pattern in _STREAMS.items() if word in kind), None)


def is_chunked(response: Response) -> bool:
    return response.on_overrun is not None or _splitter(response) is not None


def headers_of(response: Response) -> dict[str, str]:
    # They come from a file, which anyone can edit.
    headers = {
        name: re.sub(r"[^ -~]", " ", value)
        for name, value in unframed(response.headers).items()
        if re.fullmatch(r"[\w.-]+", name, re.A)
    }
    if is_chunked(response):
        return headers | {"transfer-encoding": "chunked"}
    return headers | {"content-length": str(len(response.body))}


def reason_of(response: Response) -> str:
    return responses.get(response.status, "")


def pieces(response: Response) -> Iterator[bytes]:
    if splitter := _splitter(response):
        yield from splitter.findall(response.body)
    elif response.body:
        yield response.body
    if response.on_overrun:
        response.on_overrun()


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def on_the_wire(response: Response) -> Iterator[bytes]:
    lines = [f"HTTP/1.1 {response.status} {reason_of(response)}"]
    lines += [f"{name}: {value}" for name, value in headers_of(response).items()]
    yield "\r\n".join([*lines, "", ""]).encode()
    if is_chunked(response):
        yield from map(chunk, pieces(response))
        yield LAST_CHUNK
    else:
        yield from pieces(response)
