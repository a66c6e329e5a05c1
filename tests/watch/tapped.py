"""A loopback server that does as it is told, and a tap that notes what it is told."""

import gzip
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

import pytest

from pytest_evalgate.watch import hooks
from pytest_evalgate.watch.encodings import decoded
from pytest_evalgate.watch.wire import Request, Response

ASKED = b'{"model": "m"}'
SAID = b'{"text": "live"}'
EVENTS = [b"data: one\n\n", b"data: two\n\n"]
JSON = {"content-type": "application/json"}
SSE = {"content-type": "text/event-stream"}
STORED = Response(200, JSON | {"x-request-id": "r1"}, b'{"text": "stored"}')
PATIENCE = 20  # seconds, reached only by a test that fails


@dataclass
class FakeFlight:
    request: Request
    answer: Response | None = None
    body: bytes | None = None
    fallback: Response | None = None
    replacement: Response | None = None
    status: int | None = None
    headers: dict = field(default_factory=dict)
    chunks: list = field(default_factory=list)
    intercepted: Response | None = None
    ending: str | None = None
    over: threading.Event = field(default_factory=threading.Event)

    def unanswered(self):
        return self.fallback

    def intercepts(self, status):
        return self.replacement is not None

    def instead_of(self, response):
        self.intercepted = response
        return self.replacement

    def started(self, status, headers):
        self.status, self.headers = status, headers

    def received(self, chunk):
        self.chunks.append(chunk)

    def ended(self, how):
        self.ending = self.ending or how
        self.over.set()

    @property
    def heard(self):
        return decoded(self.headers.get("content-encoding", ""), b"".join(self.chunks))


class FakeTap:
    def __init__(self):
        self.flights, self.orders, self.declines = [], {}, False

    def wants(self, url):
        return "search" not in url

    def begin(self, request):
        self.flights.append(FakeFlight(request, **self.orders))
        return None if self.declines else self.flights[-1]

    @property
    def flight(self):
        (only,) = self.flights
        return only


@dataclass
class Seen:
    line: str
    headers: list
    body: bytes
    port: int = field(compare=False)

    def header(self, name):
        return ",".join(value for key, value in self.headers if key.lower() == name)


class _Handler(BaseHTTPRequestHandler):
    """The last part of the path says what to do."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def serve(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        while "transfer-encoding" in self.headers:
            part = self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]
            if not part:
                break
            body += part
        seen = Seen(self.requestline, self.headers.items(), body, self.client_address[1])
        self.server.seen.append(seen)
        self.server.asked.set()
        getattr(self, "on_" + self.path.partition("?")[0].split("/")[-1], self.on_chat)()

    do_GET = do_POST = do_PUT = do_DELETE = do_HEAD = serve

    def head(self, status, headers):
        self.send_response_only(status)
        for pair in headers.items():
            self.send_header(*pair)
        self.end_headers()

    def whole(self, status, headers, body):
        self.head(status, headers | {"content-length": len(body)})
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def on_chat(self):
        headers, body = self.server.reply
        self.whole(200, headers, body)

    def on_gzip(self):
        self.whole(200, JSON | {"content-encoding": "gzip"}, gzip.compress(SAID, mtime=0))

    def on_denied(self):
        self.whole(401, JSON | {"content-encoding": "gzip"}, gzip.compress(b"no key", mtime=0))

    def on_busy(self):
        self.whole(503 if len(self.server.seen) == 1 else 200, JSON, SAID)

    def on_moved(self):
        self.whole(307, {"location": "/v1/chat"}, b"")

    def on_last(self):
        self.on_chat()
        self.connection.shutdown(socket.SHUT_RDWR)
        self.server.go.set()

    def on_stream(self):
        self.head(200, SSE | {"transfer-encoding": "chunked"})
        self.chunk(EVENTS[0])
        if self.server.go.wait(PATIENCE):
            self.chunk(EVENTS[1])
            self.chunk(b"")

    def on_cut(self):
        self.head(200, SSE | {"transfer-encoding": "chunked"})
        self.chunk(EVENTS[0])
        self.close_connection = True

    def on_short(self):
        self.head(200, JSON | {"content-length": 99})
        self.wfile.write(SAID)
        self.close_connection = True

    def on_silent(self):
        self.server.go.wait(PATIENCE)
        self.close_connection = True

    def on_drop(self):
        self.close_connection = True


class Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate, certificate.with_name("key.pem"))
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.seen, self.reply = [], (JSON, SAID)
        self.go, self.asked = threading.Event(), threading.Event()
        self.host = f"127.0.0.1:{self.server_address[1]}"
        self.origin = f"{'https' if certificate else 'http'}://{self.host}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, client_address):
        pass

    def __exit__(self, *error):
        self.go.set()
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # wakes the loop, where the system allows it
        self.shutdown()
        self.server_close()


@pytest.fixture
def server(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with Server() as running:
        yield running


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    command = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2
    -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"""
    try:
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    except FileNotFoundError:
        pytest.skip("needs openssl")
    return folder / "cert.pem"


@pytest.fixture
def tls_server(server, certificate):
    with Server(certificate) as running:
        yield running


@pytest.fixture
def tap():
    with hooks.attached(fake := FakeTap()):
        yield fake
