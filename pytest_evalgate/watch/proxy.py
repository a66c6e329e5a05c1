"""A loopback server that forwards to one upstream, for an app in another process."""

import json
import re
import selectors
import socket
import socketserver
import ssl
import threading
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from email.message import Message
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, IncompleteRead
from http.server import BaseHTTPRequestHandler
from itertools import chain
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from pytest_evalgate.records.errors import InputError
from pytest_evalgate.watch.transports import flow, framing
from pytest_evalgate.watch.wire import Flight, Request, Response, Tap

MAX_REQUEST = 64 * 2**20
_CONNECT_SECONDS = 30  # after that, the app's own timeouts decide
_LEAVING_SECONDS = 1  # an app that stays longer on an unfinished stream wants the rest
_LOOPBACK = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.I)
_ONE_HOP = {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te"}
_ONE_HOP |= {"proxy-connection", "trailer", "transfer-encoding", "upgrade"}


class Proxy:
    """Serves `upstream` at `url`. A request's body may have up to `MAX_REQUEST` bytes."""

    def __init__(self, upstream: str, tap: Tap) -> None:
        self._server = _Server(_checked(upstream), tap)
        self.port: int = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}{self._server.base}"
        serve = self._server.serve_forever
        threading.Thread(target=serve, args=(0.02,), name="evalgate-proxy", daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        for handler in self._server.handlers.copy():
            handler.abandon()


def _checked(upstream: object) -> SplitResult:
    """No message repeats the URL, which may hold a key."""
    example = 'Give the API\'s base URL, such as "https://api.openai.com/v1".'
    try:
        if not isinstance(upstream, str) or re.search(r"[^!-~]", upstream):
            raise ValueError
        parts = urlsplit(upstream)
        if parts.port == 0:
            raise ValueError
    except ValueError:
        raise InputError(f"The proxy's upstream is not a URL. {example}") from None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError(f"The proxy's upstream needs http:// or https:// and a host. {example}")
    if "@" in parts.netloc:
        fix = "Take them out, and let the app send its key, which is passed on."
        raise InputError(f"The proxy's upstream has credentials in it. {fix}")
    if parts.query or parts.fragment:
        fix = "Take it out, and let the app send its query, which is passed on."
        raise InputError(f"The proxy's upstream has a part after '?' or '#'. {fix}")
    return parts


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, upstream: SplitResult, tap: Tap) -> None:
        self.upstream, self.tap = upstream, tap
        self.origin = f"{upstream.scheme}://{upstream.netloc}"
        self.base = upstream.path.rstrip("/")
        self.handlers: set[_Handler] = set()
        self._tls = ssl.create_default_context() if upstream.scheme == "https" else None
        super().__init__(("127.0.0.1", 0), _Handler)

    def connection(self) -> HTTPConnection:
        host, tls = self.upstream.netloc, self._tls
        if tls is None:
            return HTTPConnection(host, timeout=_CONNECT_SECONDS)
        if not (via := getproxies().get("https")) or proxy_bypass(host):
            return HTTPSConnection(host, timeout=_CONNECT_SECONDS, context=tls)
        hop = urlsplit(via if "//" in via else f"//{via}")
        login = b64encode(unquote(f"{hop.username}:{hop.password or ''}").encode()).decode()
        headers = {"Proxy-Authorization": f"Basic {login}"} if hop.username else {}
        tunnel = HTTPSConnection(
            hop.hostname or "", hop.port or 80, timeout=_CONNECT_SECONDS, context=tls
        )
        tunnel.set_tunnel(host, headers=headers)
        return tunnel

    def service_actions(self) -> None:
        """An app that gave up should not leave its model at work."""
        for handler in self.handlers.copy():
            if handler.waiting and _hung_up(handler.connection):
                handler.abandon()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A traceback could show a key."""


def _readable(sock: socket.socket, seconds: float = 0) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(sock, selectors.EVENT_READ)
        return bool(selector.select(seconds))


def _hung_up(sock: socket.socket) -> bool:
    try:
        return _readable(sock) and not sock.recv(1, socket.MSG_PEEK | _DONT_WAIT)
    except BlockingIOError:  # its handler took the data first
        return False
    except (OSError, ValueError):
        return True


_DONT_WAIT = getattr(socket, "MSG_DONTWAIT", 0)


class _RefusedError(Exception):
    """Its arguments are a status and a message."""


class _AppLeft(BaseException):
    """Not an `Exception`, so that a flight ends as closed, as when a task is cancelled."""


class _Handler(BaseHTTPRequestHandler):
    """One connection from the app, with one of its own to the upstream."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def setup(self) -> None:
        super().setup()
        self.waiting = self._abandoned = self._replying = False
        self._upstream: HTTPConnection | None = None
        self._socket: socket.socket | None = None  # the connection forgets one that is to close
        self.server.handlers.add(self)

    def finish(self) -> None:
        self.server.handlers.discard(self)
        if self._upstream:
            self._upstream.close()
        super().finish()

    def abandon(self) -> None:
        """From another thread: wake this one, whichever side it waits for."""
        self._abandoned = True
        for sock in filter(None, (self._socket, self.connection)):
            with suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)  # beneath TLS, which is in use

    def log_message(self, format: str, *args: Any) -> None:
        """A query can hold a key."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("do_"):
            return self._serve
        raise AttributeError(name)

    def _serve(self) -> None:
        self._replying = False
        try:
            self._check()
            self._body = self._read_body()
            self.waiting = True
            self._forward()
        except _AppLeft:
            self.close_connection = True
        except _RefusedError as refusal:
            self._fail(*refusal.args)
        except (OSError, HTTPException) as error:
            self._fail(502, f"{self.server.origin} failed: {type(error).__name__}: {error}")
        except Exception as error:
            self._fail(500, f"{type(error).__name__}: {error}")
        finally:
            self.waiting = False

    def _fail(self, status: int, problem: str) -> None:
        self.close_connection = True
        if not self._replying:  # else the app sees its reply cut off, as it would have
            error = {"message": f"evalgate's proxy: {problem}", "type": "evalgate_proxy_error"}
            headers = {"content-type": "application/json", "connection": "close"}
            with suppress(_AppLeft, OSError):
                self._give(Response(status, headers, json.dumps({"error": error}).encode()))
                # Closing on an app that is still sending would lose it the message.
                self.connection.shutdown(socket.SHUT_WR)
                self.connection.settimeout(5)
                while self.connection.recv(2**16):
                    pass

    def _check(self) -> None:
        target, base = self.requestline.split()[1], self.server.base  # `path` has lost any "//"
        if self.command == "CONNECT" or not re.fullmatch(r"/(?!/)[!-~]*", target):
            raise _RefusedError(400, "use its URL as the API's base URL, not as an HTTP proxy.")
        # A web page can reach loopback under a name of its own.
        if not _LOOPBACK.fullmatch(",".join(self.headers.get_all("host", []))):
            raise _RefusedError(403, "the Host header must be 127.0.0.1 or localhost.")
        path = target.partition("?")[0]
        if not f"{path}/".startswith(f"{base}/") or ".." in re.split(r"[/\\;]", unquote(path)):
            raise _RefusedError(403, f"it forwards only paths under {self.server.origin}{base}/.")

    def _read_body(self) -> bytes:
        coding = self.headers.get("transfer-encoding", "").lower()
        if not coding:
            return self._take(",".join(self.headers.get_all("content-length", ["0"])), 10, 0)
        if coding != "chunked":
            raise _RefusedError(501, "the only Transfer-Encoding it reads is chunked.")
        body = bytearray()
        while part := self._take(self._line().partition(";")[0], 16, len(body)):
            body += part
            self._line()
        while self._line():  # trailers
            pass
        return bytes(body)

    def _line(self) -> str:
        return self.rfile.readline(2**16).decode("latin-1").strip()

    def _take(self, digits: str, radix: int, taken: int) -> bytes:
        if not re.fullmatch(
            r"[0-9]{1,16}" if radix == 10 else r"[0-9a-fA-F]{1,16}", digits.strip()
        ):
            raise _RefusedError(400, "the length of the request's body is not a number.")
        size = int(digits, radix)
        if taken + size > MAX_REQUEST:
            raise _RefusedError(413, f"a request may have at most {MAX_REQUEST // 2**20} MB.")
        data = self.rfile.read(size)
        if len(data) < size:
            raise _AppLeft
        return data

    def _forward(self) -> None:
        tap, url = self.server.tap, self.server.origin + self.path
        flight = None
        if self.command == "POST" and tap.wants(url):
            headers = flow.lowered(self.headers.items()) | {"host": self.server.upstream.netloc}
            flight = tap.begin(Request(url, headers, self._body, proxied=True))
        if flight is None:
            self._relay(self._send(self._body), None)
        elif flight.answer is not None:
            self._give(flight.answer)
        else:
            with flow.faults(flight):
                response = self._ask(flight)
            if response:
                self._give(response)

    def _ask(self, flight: Flight) -> Response | None:
        """What the app is to get, unless it has had the upstream's own reply."""
        try:
            reply = self._send(self._body if flight.body is None else flight.body)
        except Exception:
            if (response := flight.unanswered()) is None:
                raise
            return response
        headers = flow.lowered(_end_to_end(reply.headers))
        if flight.intercepts(reply.status):
            body = b"".join(iter(lambda: self._next(reply), b""))
            return flight.instead_of(flow.whole(reply.status, headers, body))
        flight.started(reply.status, headers)
        self._relay(reply, flight)
        return None

    def _send(self, body: bytes) -> HTTPResponse:
        upstream = self._upstream = self._upstream or self.server.connection()
        try:
            if upstream.sock is None or _readable(upstream.sock):  # it was closed while idle
                upstream.close()
                upstream.connect()
                upstream.sock.settimeout(None)
            self._socket = upstream.sock
            self._check_app()
            upstream.putrequest(self.command, self.path, skip_host=True, skip_accept_encoding=True)
            upstream.putheader("Host", self.server.upstream.netloc)
            for name, value in _end_to_end(self.headers):
                if name.lower() not in ("host", "content-length", "expect"):
                    upstream.putheader(name, value)
            if body or "content-length" in self.headers or "transfer-encoding" in self.headers:
                upstream.putheader("Content-Length", str(len(body)))
            upstream.endheaders(body)
            return upstream.getresponse()
        except Exception:
            upstream.close()
            self._check_app()
            raise

    def _check_app(self) -> None:
        if self._abandoned:
            raise _AppLeft

    def _next(self, reply: HTTPResponse) -> bytes:
        try:
            data = reply.read1(2**16)
        finally:
            self._check_app()
        if not data:
            reply.close()  # which frees the connection for the next request
            if reply.length:
                raise IncompleteRead(b"", reply.length)
        return data

    def _relay(self, reply: HTTPResponse, flight: Flight | None) -> None:
        headers = _end_to_end(reply.headers)
        chunked = reply.length is None and self.request_version == "HTTP/1.1"
        if reply.length is None:
            headers = [pair for pair in headers if pair[0].lower() != "content-length"]
            headers.append(("Transfer-Encoding", "chunked") if chunked else ("Connection", "close"))
            self.close_connection |= not chunked
        lines = [f"HTTP/1.1 {reply.status} {reply.reason}", *map(": ".join, headers), "", ""]
        data = "\r\n".join(lines).encode("latin-1")
        # The flight ends before the app has the last byte, after which the case may be over.
        while reply.length != 0:
            self._write(data)
            if not (data := self._next(reply)):
                data = framing.LAST_CHUNK if chunked else b""
                break
            if flight:
                flight.received(data)
            data = framing.chunk(data) if chunked else data
        reply.close()
        if flight:
            flight.ended("complete")
        self._write(data)

    def _give(self, response: Response) -> None:
        if overrun := response.on_overrun:
            response = response._replace(on_overrun=partial(self._unless_app_leaves, overrun))
        wire = framing.on_the_wire(response)
        if self.request_version != "HTTP/1.1":  # which knows no chunks
            self.close_connection = True
            head = next(wire).replace(b"transfer-encoding: chunked\r\n", b"")
            wire = chain([head], framing.pieces(response))
        for data in wire:
            self._write(data)

    def _unless_app_leaves(self, overrun: Callable[[], None]) -> None:
        """How far the app reads can't be seen from here. One that has had enough hangs up."""
        if _readable(self.connection, _LEAVING_SECONDS) and _hung_up(self.connection):
            raise _AppLeft
        overrun()

    def _write(self, data: bytes) -> None:
        self._replying = True
        try:
            self.wfile.write(data)
        except OSError:
            raise _AppLeft from None


def _end_to_end(headers: Message) -> list[tuple[str, str]]:
    named = re.findall(r"[^\s,]+", headers.get("connection", "").lower())
    dropped = _ONE_HOP.union(named)
    return [(name, value) for name, value in headers.items() if name.lower() not in dropped]
