"""A server on loopback that speaks each model API well enough for its real SDK.

It shares no code with the package, so that each can check the other.
"""

import contextlib
import gzip
import json
import re
import socket
import threading
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from tests.watch.provider_formats import (
    DIMENSIONS,
    JSON,
    ROUTES,
    Answer,
    ToolCall,
    encoded,
    new_id,
    vector,
    words_of,
)

__all__ = ["DIMENSIONS", "Fault", "Provider", "Seen", "ToolCall", "vector"]


class Fault(NamedTuple):
    """An error status; or a 200 that stops halfway, or that is not JSON."""

    status: int = 500
    cut: bool = False
    garbage: bool = False


@dataclass
class Seen:
    path: str  # with its query
    headers: dict[str, str]  # names in lower case
    raw: bytes
    json: Any
    user: str = ""  # the last user message that has text
    system: str = ""
    tool_results: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    inputs: list[Any] = field(default_factory=list)  # to embed
    words: int = 0  # of the whole prompt: its input tokens
    reply: bytes = b""  # as it was sent, before gzip
    reply_headers: dict[str, str] = field(default_factory=dict)


class Provider:
    """`answer(seen)` gives a text, a ToolCall, a list of them, or a Fault. Embeddings don't ask it.

    A word is a token. `embed_fault`, if set, is what a request for embeddings meets.
    `raw_reply`, if set, is the body of every reply.
    """

    def __init__(self, answer=lambda seen: f"You said: {seen.user}"):
        self.answer = answer
        self.gzip = False
        self.key = None
        self.embed_fault = None
        self.raw_reply = None
        self.requests: list[Seen] = []

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.provider = self
        self._server.socket.bind(("127.0.0.1", 0))  # the server's own way looks up a host name
        self._server.socket.listen(128)
        self._address = self._server.socket.getsockname()
        self.url = f"http://127.0.0.1:{self._address[1]}"
        self._connections, self._stopping = [], False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        return self

    def _serve(self):
        while True:
            connection, address = self._server.get_request()
            self._connections.append(connection)
            if self._stopping:
                return
            self._server.process_request(connection, address)

    def __exit__(self, *_):
        if self._stopping:
            return
        self._stopping = True
        socket.create_connection(self._address).close()  # wakes `_serve`
        self._thread.join()
        self._server.server_close()
        for connection in self._connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._connections[-1].close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):  # an app may close a stream early
            super().handle()

    def do_POST(self):
        provider, raw = self.server.provider, self._body()
        try:
            body = json.loads(raw)
        except ValueError:
            body = None
        seen = Seen(self.path, {k.lower(): v for k, v in self.headers.items()}, raw, body)
        path = unquote(urlsplit(self.path).path)
        speak = next((s for pattern, s in ROUTES if re.search(pattern, path)), None)
        if isinstance(body, dict):
            _understand(seen, path)
        provider.requests.append(seen)
        if provider.key is not None and provider.key not in _keys(seen):
            return self._error(seen, 401)
        if speak is None or not isinstance(body, dict):
            return self._error(seen, 400 if speak else 404)
        if provider.raw_reply is not None:
            return self._send(seen, 200, JSON, provider.raw_reply)
        answer = provider.embed_fault or "" if seen.inputs else provider.answer(seen)
        fault = answer if isinstance(answer, Fault) else None
        if fault and fault.garbage:
            return self._send(seen, 200, JSON, b"<html>not what was asked for</html>")
        if fault and not fault.cut:
            return self._error(seen, fault.status)
        said = Answer.of("This reply is cut off before it comes to its end." if fault else answer)
        found = re.search(r"/(?:models|deployments)/([^/:]+)|/model/(.+)/", path)
        model = body.get("model") or (found and (found[1] or found[2])) or "local"
        return self._send(seen, 200, *speak(seen, said, model), cut=bool(fault))

    do_GET = do_POST

    def _body(self):
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _error(self, seen, status):
        message = "Incorrect API key provided" if status == 401 else f"Fault {status}"
        error = {"message": message, "type": "api_error", "code": status, "status": "UNKNOWN"}
        self._send(seen, status, JSON, {"type": "error", "error": error, "message": message})

    def _send(self, seen, status, kind, content, extra=(), cut=False):
        """A list is sent as a stream, a chunk for each item."""
        streams = isinstance(content, list)
        pieces = (
            content if streams else [content if isinstance(content, bytes) else encoded(content)]
        )
        headers = {"content-type": kind, "x-request-id": new_id("req_"), **dict(extra)}
        headers["x-amzn-requestid"] = headers["x-request-id"]
        if status != 200:
            headers["retry-after-ms"] = "1"
        seen.reply, seen.reply_headers = b"".join(pieces), dict(headers)
        if self.server.provider.gzip:
            headers["content-encoding"] = "gzip"
            pieces = _gzipped(pieces) if streams else [gzip.compress(pieces[0])]
        if streams:
            headers["transfer-encoding"] = "chunked"
            pieces = [b"%x\r\n%b\r\n" % (len(p), p) for p in [*filter(None, pieces), b""]]
        else:
            headers["content-length"] = str(len(pieces[0]))
        if cut:
            self.close_connection = True
            pieces = pieces[: len(pieces) // 2] if streams else [pieces[0][: len(pieces[0]) // 2]]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in pieces:
            self.wfile.write(piece)


def _gzipped(pieces):
    packer = zlib.compressobj(wbits=31)
    return [packer.compress(p) + packer.flush(zlib.Z_SYNC_FLUSH) for p in pieces] + [packer.flush()]


def _keys(seen):
    given = [seen.headers.get(name) for name in ("x-api-key", "api-key", "x-goog-api-key")]
    signed = re.findall(r"(?:Bearer |Credential=)([^/\s]+)", seen.headers.get("authorization", ""))
    return [*given, *signed, *parse_qs(urlsplit(seen.path).query).get("key", [])]


def _text(content):
    if isinstance(content, dict):
        return _text(content.get("parts") or content.get("text") or "")
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    return content if isinstance(content, str) else ""


def _tool_results(message):
    content = message.get("content") or message.get("parts")
    if message.get("role") == "tool" or message.get("type") == "function_call_output":
        yield _text(content or message.get("output"))
    for part in content if isinstance(content, list) else []:
        if part.get("type") == "tool_result":
            yield _text(part.get("content"))
        elif "toolResult" in part:
            blocks = part["toolResult"]["content"]
            yield "\n".join(json.dumps(b["json"]) if "json" in b else b["text"] for b in blocks)
        elif "functionResponse" in part:
            first, *more = (result := part["functionResponse"]["response"]).values()
            yield first if isinstance(first, str) and not more else json.dumps(result)


def _understand(seen, path):
    body = seen.json
    if re.search(r"(?i)/embed(dings)?$|embedContents?$|:predict$|titan-embed", path):
        rows = body.get("requests") or body.get("instances") or [body]
        given = body.get("input") or [
            _text(r.get("content") or r.get("prompt") or r.get("inputText")) for r in rows
        ]
        seen.inputs = [given] if isinstance(given, str) or isinstance(given[0], int) else given
        seen.words = sum(len(words_of(text)) for text in seen.inputs)
        return
    given = next(filter(None, map(body.get, ("messages", "contents", "input", "prompt"))), [])
    system = [_text(body.get(name)) for name in ("system", "instructions", "systemInstruction")]
    seen.words = len(" ".join(system).split())
    for message in [given] if isinstance(given, str) else given:
        message = {"content": message} if isinstance(message, str) else message
        text = _text(message.get("content") or message.get("parts"))
        seen.words += len(text.split())
        seen.tool_results += _tool_results(message)
        if message.get("role") in ("system", "developer"):
            system.append(text)
        elif message.get("role", "user") == "user" and text:
            seen.user = text
    seen.system = "\n".join(filter(None, system))
    for tool in body.get("tools") or body.get("toolConfig", {}).get("tools", []):
        named = tool.get("functionDeclarations") or [
            tool.get("function", tool.get("toolSpec", tool))
        ]
        seen.tools += [function["name"] for function in named if "name" in function]
