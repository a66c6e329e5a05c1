# ruff: noqa: F811
"""The proxy, as an app in another process meets it."""

import json
import shutil
import socket
import subprocess
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection, IncompleteRead

import pytest

from pytest_evalgate.records.errors import InputError
from pytest_evalgate.watch import hooks
from pytest_evalgate.watch import proxy as proxy_module
from pytest_evalgate.watch.proxy import Proxy
from pytest_evalgate.watch.wire import Response
from tests.watch.tapped import (  # noqa: F401
    ASKED,
    EVENTS,
    JSON,
    PATIENCE,
    SAID,
    SSE,
    STORED,
    FakeTap,
    Server,
    certificate,
    server,
    tls_server,
)


class App:
    def __init__(self, upstream):
        self.tap = FakeTap()
        self.proxy = Proxy(upstream, self.tap)
        self.connection = HTTPConnection("127.0.0.1", self.proxy.port, timeout=PATIENCE)

    def open(self, target, method="POST", body=ASKED, **headers):
        self.connection.request(method, target, body, JSON | headers)
        return self.connection.getresponse()

    def ask(self, *args, **options):
        reply = self.open(*args, **options)
        return reply.status, reply.read()

    def raw(self, data):
        with socket.create_connection(("127.0.0.1", self.proxy.port), PATIENCE) as sock:
            sock.sendall(data)
            return b"".join(iter(lambda: sock.recv(9999), b""))

    def close(self):
        self.connection.close()
        self.proxy.close()


@pytest.fixture
def app(server):
    with closing(App(f"{server.url}/")) as running:
        yield running


def test_a_call_is_forwarded_and_watched_once_and_nothing_is_logged(app, server, capfd):
    assert app.proxy.url == f"http://127.0.0.1:{app.proxy.port}/v1"
    headers = {"Authorization": "Bearer key", "Connection": "x-hop", "X-Hop": "1"}
    with hooks.attached(app.tap):
        reply = app.open("/v1/gzip?key=1", **headers)
        assert reply.read() == b"".join(app.tap.flight.chunks)
    (seen,), flight = server.seen, app.tap.flight
    assert (seen.line, seen.body) == ("POST /v1/gzip?key=1 HTTP/1.1", ASKED)
    assert (seen.header("host"), seen.header("authorization")) == (server.host, "Bearer key")
    assert (seen.header("x-hop"), reply.headers["content-encoding"]) == ("", "gzip")
    assert (flight.request.url, flight.request.proxied) == (f"{server.url}/gzip?key=1", True)
    assert (flight.request.body, flight.heard, flight.ending) == (ASKED, SAID, "complete")
    assert capfd.readouterr() == ("", "")


def test_every_method_goes_over_one_connection_and_only_posts_are_watched(app, server):
    server.go.set()
    assert app.ask("/v1/chat", "HEAD", None) == (200, b"")
    assert app.ask("/v1/stream", "GET", None) == (200, b"".join(EVENTS))
    sock = app.connection.sock
    for method, path in [("PUT", "chat"), ("DELETE", "chat"), ("POST", "search")]:
        assert app.ask(f"/v1/{path}", method) == (200, SAID)
    assert app.ask("/v1/chat", body=iter([b"a", b"b" * 300])) == (200, SAID)
    assert server.seen[-1].body == app.tap.flight.request.body == b"a" + b"b" * 300
    assert (len({seen.port for seen in server.seen}), app.connection.sock) == (1, sock)


def test_an_upstream_that_closed_while_idle_is_dialled_again(app, server):
    app.ask("/v1/last")
    assert server.go.wait(PATIENCE)
    assert app.ask("/v1/chat") == (200, SAID)


def test_a_stream_flows_as_it_comes(app, server):
    reply = app.open("/v1/stream")
    assert (reply.read1(), app.tap.flight.chunks) == (EVENTS[0], EVENTS[:1])
    server.go.set()
    assert (reply.read(), app.tap.flight.ending) == (EVENTS[1], "complete")


@pytest.mark.parametrize("path", ["stream", "silent"])
@pytest.mark.parametrize("leaver", ["connection", "proxy"])
def test_leaving_ends_the_flight_though_the_upstream_is_quiet(app, server, path, leaver):
    app.connection.request("POST", f"/v1/{path}", ASKED)
    assert server.asked.wait(PATIENCE)
    getattr(app, leaver).close()
    assert app.tap.flight.over.wait(PATIENCE / 2)
    assert app.tap.flight.ending == "closed"


@pytest.mark.parametrize("path", ["cut", "short"])
def test_a_reply_that_is_cut_off_stays_cut_off(app, path):
    with pytest.raises(IncompleteRead):
        app.ask(f"/v1/{path}")
    assert app.tap.flight.ending == "broken"


def test_a_failed_upstream_is_named(app, server):
    status, body = app.ask("/v1/drop")
    message = json.loads(body)["error"]["message"]
    assert (status, app.tap.flight.ending) == (502, "broken")
    assert f"{server.origin} failed: RemoteDisconnected" in message


def test_the_taps_orders_are_followed(app, server):
    overruns = []
    app.tap.orders = {"answer": Response(200, SSE, EVENTS[0], lambda: overruns.append(1))}
    assert (app.ask("/v1/chat"), overruns, server.seen) == ((200, EVENTS[0]), [1], [])
    app.tap.orders = {"fallback": STORED}
    assert app.ask("/v1/drop") == (200, STORED.body)
    app.tap.orders = {"replacement": STORED, "body": b"other"}
    assert app.ask("/v1/denied") == (200, STORED.body)
    assert app.tap.flights[-1].intercepted == Response(401, JSON, b"no key")
    assert server.seen[-1].body == b"other"


@pytest.mark.parametrize("orders", [{}, {"answer": Response(200, SSE, b"".join(EVENTS))}])
def test_an_old_client_gets_no_chunks(app, server, orders):
    server.go.set()
    app.tap.orders = orders
    reply = app.raw(b"POST /v1/stream HTTP/1.0\r\nHost: localhost\r\n\r\n")
    assert reply.endswith(b"\r\n\r\n" + b"".join(EVENTS))
    assert b"chunked" not in reply


def test_a_redirect_is_the_apps_to_follow(app, server):
    reply = app.open("/v1/moved")
    assert (reply.status, reply.headers["location"], len(server.seen)) == (307, "/v1/chat", 1)


def test_it_forwards_to_its_upstream_alone(app, server):
    with Server() as other:
        refused = [
            (400, f"{other.url}/chat", "POST", {}),
            (400, other.host, "CONNECT", {}),
            (400, f"//{other.host}/v1/chat", "POST", {}),
            (403, "/v1/chat", "POST", {"Host": "app.invalid"}),
            (403, "/v1/chat", "POST", {"Host": "127.0.0.1.invalid"}),
            *((403, path, "GET", {}) for path in ("/", "/v10", "/v1/../x", "/v1/%2e%2E%2fx")),
        ]
        for status, target, method, headers in refused:
            assert app.ask(target, method, None, **headers)[0] == status, target
        assert server.seen == []
        assert app.ask("/v1/chat", Host=other.host) == (200, SAID)
        assert (len(server.seen), other.seen) == (1, [])


@pytest.mark.parametrize(
    ("status", "rest"),
    [
        (413, "Content-Length: 11\r\n\r\n"),
        (413, "Transfer-Encoding: chunked\r\n\r\n6\r\nabcdef\r\n6\r\n"),
        (400, "Content-Length: -1\r\n\r\n"),
        (400, "Content-Length: 1\r\nContent-Length: 2\r\n\r\n"),
        (400, "Transfer-Encoding: chunked\r\n\r\nxyz\r\n"),
        (501, "Transfer-Encoding: gzip\r\n\r\n"),
    ],
)
def test_a_body_that_is_too_large_or_badly_framed(app, server, monkeypatch, status, rest):
    monkeypatch.setattr(proxy_module, "MAX_REQUEST", 10)
    reply = app.raw(f"POST /v1/chat HTTP/1.1\r\nHost: localhost\r\n{rest}".encode())
    assert (int(reply.split()[1]), server.seen) == (status, [])


@pytest.mark.slow
def test_an_app_that_sends_too_much_learns_the_limit(app):
    status, body = app.ask("/v1/chat", body=bytes(64 * 2**20 + 1))
    assert (status, b"64 MB" in body) == (413, True)


@pytest.mark.parametrize(
    ("upstream", "fix"),
    [
        ("127.0.0.1/v1", "https://"),
        ("ftp://127.0.0.1", "https://"),
        ("https:///v1", "a host"),
        ("http://127.0.0.1:port", "base URL"),
        ("http://127.0.0.1/v1\n", "base URL"),
        (None, "base URL"),
        ("http://me:secret@127.0.0.1", "let the app send its key"),
        ("http://127.0.0.1/v1?key=secret", "let the app send its query"),
    ],
)
def test_a_bad_upstream(upstream, fix):
    with pytest.raises(InputError, match=fix) as raised:
        Proxy(upstream, FakeTap())
    assert "secret" not in str(raised.value)


@pytest.mark.slow
def test_tls_is_verified(tls_server, certificate, monkeypatch):
    with closing(App(tls_server.url)) as app:
        status, body = app.ask("/v1/chat")
    assert (status, b"CERTIFICATE_VERIFY_FAILED" in body, tls_server.seen) == (502, True, [])
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with closing(App(tls_server.url)) as app:
        assert [app.ask("/v1/chat") for _ in "12"] == [(200, SAID)] * 2
    assert tls_server.seen[0].port == tls_server.seen[1].port


@pytest.mark.slow
def test_https_proxy_is_honoured(tls_server, certificate, monkeypatch):
    def pump(source, sink):
        with suppress(OSError), source:
            while data := source.recv(9999):
                sink.sendall(data)

    def tunnel():
        near, far = listener.accept()[0], socket.create_connection(tls_server.server_address)
        with near.makefile("rb") as lines:
            asked.extend(iter(lines.readline, b"\r\n"))
        near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        threading.Thread(target=pump, args=(far, near), daemon=True).start()
        pump(near, far)

    asked = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=tunnel, daemon=True).start()
        monkeypatch.setenv("HTTPS_PROXY", f"http://a:b@127.0.0.1:{listener.getsockname()[1]}")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with closing(App(tls_server.url)) as app:
            assert app.ask("/v1/chat") == (200, SAID)
    assert asked[0].startswith(f"CONNECT {tls_server.host} ".encode())
    assert b"Proxy-Authorization: Basic YTpi\r\n" in asked


FETCH = """
fetch(process.argv[1], {method: "POST", body: process.argv[2]})
    .then((reply) => reply.text())
    .then((text) => process.stdout.write(text))
"""
PROGRAMS = {
    "curl": lambda url: ["-sSN", "--compressed", "-H", "Expect: 100-continue", url, "-d"],
    "node": lambda url: ["-e", FETCH, url],
}


@pytest.mark.slow
@pytest.mark.tool
@pytest.mark.parametrize("program", PROGRAMS)
def test_another_language(app, server, program):
    def ask(path):
        command = [program, *PROGRAMS[program](f"{app.proxy.url}/{path}"), ASKED]
        return subprocess.run(command, capture_output=True, check=True, timeout=PATIENCE).stdout

    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    server.go.set()
    assert [ask("gzip"), ask("stream")] == [SAID, b"".join(EVENTS)]
    assert [(f.request.body, f.ending) for f in app.tap.flights] == [(ASKED, "complete")] * 2
    app.tap.orders = {"answer": Response(200, SSE, b"".join(EVENTS[::-1]))}
    assert (ask("stream"), len(server.seen)) == (b"".join(EVENTS[::-1]), 2)
