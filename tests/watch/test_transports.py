# ruff: noqa: F811
"""What the tap is told through each HTTP client, and that the app can't tell."""

import asyncio
import gzip
import inspect
import json
import zlib

import pytest
import zstandard

from pytest_evalgate.watch import encodings, hooks
from pytest_evalgate.watch.encodings import decoded
from pytest_evalgate.watch.wire import Response
from tests.project import slow
from tests.watch.clients import CLIENTS, client, connect  # noqa: F401
from tests.watch.tapped import (  # noqa: F401
    ASKED,
    EVENTS,
    JSON,
    SAID,
    SSE,
    STORED,
    FakeTap,
    certificate,
    server,
    tap,
    tls_server,
)


def outcome(call, *args, **options):
    try:
        reply = call(*args, **options)
    except Exception as error:
        return type(error)
    return reply.status, dict(reply.headers), reply.body


@pytest.mark.parametrize("path", ["chat?v=1", "gzip"])
def test_the_same_bytes_go_both_ways_on_the_same_connection(client, server, path):
    url = f"{server.url}/{path}"
    plain = outcome(client.post, url)
    with hooks.attached(tap := FakeTap()):
        assert outcome(client.post, url) == plain
    assert outcome(client.post, url) == plain
    assert server.seen[0] == server.seen[1]
    assert len({seen.port for seen in server.seen}) == 1
    request = tap.flight.request
    assert (request.url, request.body, request.proxied) == (url, ASKED, False)
    assert request.headers["content-type"] == "application/json"
    assert (tap.flight.status, tap.flight.heard, tap.flight.ending) == (200, SAID, "complete")


def test_a_stream_is_not_read_ahead(client, server, tap):
    reply = client.open(f"{server.url}/stream")
    assert tap.flight.chunks == []
    assert (reply.next(), tap.flight.chunks, tap.flight.ending) == (EVENTS[0], EVENTS[:1], None)
    server.go.set()
    assert (reply.next(), reply.next()) == (EVENTS[1], b"")
    assert (tap.flight.chunks, tap.flight.ending) == (EVENTS, "complete")


def test_a_stream_that_the_app_closes(client, server, tap):
    reply = client.open(f"{server.url}/stream")
    reply.next()
    reply.close()
    assert (tap.flight.chunks, tap.flight.ending) == (EVENTS[:1], "closed")


@pytest.mark.parametrize("path", ["cut", "short", "drop", slow("silent")])
def test_a_fault_is_the_clients_own_error(client, server, path):
    options = {"timeout": 0.15} if path == "silent" else {}
    plain = outcome(client.post, f"{server.url}/{path}", **options)
    if not isinstance(plain, type):
        pytest.skip("urllib3 1 takes a short reply for a whole one")
    with hooks.attached(tap := FakeTap()):
        assert outcome(client.post, f"{server.url}/{path}", **options) is plain
    assert tap.flight.ending == "broken"


@pytest.mark.parametrize("client", ["httpx-async", "httpx2-async", "aiohttp"], indirect=True)
def test_cancelling_closes_the_flight(client, server, tap):
    reply = client.open(f"{server.url}/stream")
    reply.next()
    for waiting in (reply.read(), client.begin(f"{server.url}/silent")):
        with pytest.raises(TimeoutError):
            client.run(asyncio.wait_for(waiting, 0.01))
    reply.close()
    assert [flight.ending for flight in tap.flights] == ["closed", "closed"]


@pytest.mark.parametrize("client", ["httpx-async", "httpx2-async", "aiohttp"], indirect=True)
def test_concurrent_calls_each_have_a_flight(client, server, tap):
    async def ask_all():
        for reply in await asyncio.gather(*map(client.begin, urls)):
            await getattr(reply, "aread", reply.read)()

    urls = [f"{server.url}/chat?n={n}" for n in range(4)]
    client.run(ask_all())
    heard = sorted((flight.request.url, flight.heard) for flight in tap.flights)
    assert heard == [(url, SAID) for url in urls]


def test_other_traffic_is_left_alone(client, server, tap):
    client.post(f"{server.url}/search")
    client.post(f"{server.url}/chat", method="PUT")
    client.post(f"{server.url}/chat", client.upload([b"a", b"b"]))
    assert tap.flights == []
    tap.declines = True
    assert client.post(f"{server.url}/chat").body == SAID
    assert [seen.body for seen in server.seen] == [ASKED, ASKED, b"ab", ASKED]


def test_an_answer_is_given_and_nothing_is_sent(client, server, tap):
    tap.orders = {"answer": STORED}
    reply = client.post(f"{server.url}/chat")
    assert (reply.status, reply.body, reply.headers["X-Request-Id"]) == (200, STORED.body, "r1")
    assert int(reply.headers["content-length"]) == len(STORED.body)
    assert server.seen == []


def test_a_damaged_header_cannot_change_the_reply(client, server, tap):
    headers = {"x-a": "é\r\n\r\nb", "bad\nname": "c", "content-length": "1"}
    tap.orders = {"answer": Response(200, headers, b"whole")}
    assert client.post(f"{server.url}/chat").body == b"whole"


def test_reading_past_an_unfinished_answer_is_noticed(client, server, tap):
    overruns = []
    tap.orders = {"answer": Response(200, SSE, EVENTS[0], lambda: overruns.append(1))}
    reply = client.open(f"{server.url}/chat")
    assert reply.next() == EVENTS[0]
    reply.close()
    assert overruns == []
    assert client.post(f"{server.url}/chat").body == EVENTS[0]
    assert overruns == [1]


@pytest.mark.parametrize("client", ["httpx", "httpx2-async", "requests"], indirect=True)
@pytest.mark.parametrize(
    ("kind", "events"), [("text/event-stream", EVENTS), ("application/x-ndjson", [b"1\n", b"2"])]
)
def test_a_stored_stream_comes_event_by_event(client, server, tap, kind, events):
    tap.orders = {"answer": Response(200, {"content-type": kind}, b"".join(events))}
    assert list(iter(client.open(f"{server.url}/chat").next, b"")) == events


def test_a_replaced_body_has_its_own_length(client, server, tap):
    tap.orders = {"body": b'{"model": "a longer one"}'}
    assert client.post(f"{server.url}/chat").body == SAID
    (seen,) = server.seen
    assert (seen.body, seen.header("content-length")) == (tap.orders["body"], "25")
    assert seen.header("content-type") == "application/json"


def test_a_request_that_fails_can_be_answered(client, server, tap):
    tap.orders = {"fallback": STORED}
    assert client.post(f"{server.url}/drop").body == STORED.body
    assert tap.flight.ending is None


def test_a_reply_can_be_replaced(client, server, tap):
    tap.orders = {"replacement": STORED}
    assert [client.post(f"{server.url}/denied").body for _ in "12"] == [STORED.body] * 2
    assert tap.flights[0].intercepted == Response(401, JSON, b"no key")
    assert server.seen[0].port == server.seen[1].port


@pytest.mark.slow
@pytest.mark.parametrize("name", CLIENTS)
def test_tls(name, tls_server, certificate, tap):
    with connect(name, certificate) as client:
        assert client.post(f"{tls_server.url}/gzip").body == SAID
    assert (tap.flight.request.url, tap.flight.heard) == (f"{tls_server.url}/gzip", SAID)


@pytest.mark.slow
def test_trio(server, tap):
    import httpx2
    import trio

    async def ask():
        async with httpx2.AsyncClient() as client:
            with trio.move_on_after(0.05):
                await client.post(f"{server.url}/silent", content=ASKED)
            return await client.post(f"{server.url}/chat", content=ASKED)

    assert trio.run(ask).content == SAID
    assert [flight.ending for flight in tap.flights] == ["closed", "complete"]


@pytest.mark.parametrize("path", ["busy", "moved"])
def test_urllib3s_own_retries_and_redirects_are_one_call(server, tap, path):
    import urllib3

    retries = urllib3.Retry(status_forcelist=[503], allowed_methods=None)
    with urllib3.connection_from_url(server.url) as pool:
        assert pool.urlopen("POST", f"/v1/{path}", ASKED, JSON, retries).data == SAID
    assert (len(server.seen), tap.flight.heard, tap.flight.ending) == (2, SAID, "complete")


@pytest.mark.parametrize("preload", [True, False])
@pytest.mark.parametrize("decode", [True, False])
def test_urllib3_read_in_each_way(server, tap, preload, decode):
    import urllib3

    options = {"preload_content": preload, "decode_content": decode}
    with urllib3.connection_from_url(server.url) as pool:
        tap.orders = {"body": b"other"}
        data = pool.urlopen("POST", "/v1/gzip", "text", {"content-length": "4"}, **options).data
        assert (data if decode else gzip.decompress(data)) == SAID
        assert (tap.flight.heard, tap.flight.ending) == (SAID, "complete")
        assert (tap.flight.request.body, server.seen[0].body) == (b"text", b"other")
        tap.orders = {"replacement": STORED}
        assert pool.urlopen("POST", "/v1/denied", ASKED, **options).data == STORED.body
        assert tap.flights[1].intercepted.body == b"no key"


async def _joined(parts):
    return b"".join([part[0] if isinstance(part, tuple) else part async for part in parts])


AIOHTTP_READS = {
    "whole": lambda reply: reply.read(),
    "lines": lambda reply: _joined(reply.content),
    "any": lambda reply: _joined(reply.content.iter_any()),
    "chunks": lambda reply: _joined(reply.content.iter_chunks()),
    "chunked": lambda reply: _joined(reply.content.iter_chunked(3)),
}


@pytest.mark.parametrize("read", AIOHTTP_READS.values(), ids=AIOHTTP_READS)
def test_aiohttp_read_in_each_way(server, tap, read):
    import aiohttp

    async def ask():
        async with (
            aiohttp.ClientSession(server.origin, read_bufsize=64) as session,
            session.post("/v1/stream?a=1", params={"b": 2}, json={"model": "m"}) as reply,
        ):
            assert isinstance(reply.content, aiohttp.StreamReader)
            return await read(reply)

    server.go.set()
    assert asyncio.run(ask()) == tap.flight.heard == b"".join(EVENTS)
    assert (tap.flight.request.body, tap.flight.ending) == (ASKED, "complete")
    assert tap.flight.request.url == f"{server.url}/stream?a=1&b=2"
    assert server.seen[0].line == "POST /v1/stream?a=1&b=2 HTTP/1.1"
    tap.orders = {"answer": Response(200, SSE, b"".join(EVENTS) * 90)}
    assert asyncio.run(ask()) == b"".join(EVENTS) * 90


def test_aiohttps_options_hold(server, tap):
    import aiohttp

    async def ask(path, **options):
        async with (
            aiohttp.ClientSession(raise_for_status=True) as session,
            session.post(f"{server.url}/{path}", json={}, **options) as reply,
        ):
            return await reply.read()

    assert "ssl" in inspect.signature(aiohttp.ClientSession._request).parameters
    assert gzip.decompress(asyncio.run(ask("gzip", auto_decompress=False))) == tap.flight.heard
    for tap.orders in ({}, {"answer": Response(401, JSON, b"{}")}):
        with pytest.raises(aiohttp.ClientResponseError, match=r"401.*Unauthorized.*/v1/denied"):
            asyncio.run(ask("denied"))
    assert tap.flights[1].status == 401
    tap.orders = {"replacement": STORED, "body": ASKED}
    assert asyncio.run(ask("denied")) == STORED.body
    assert (server.seen[-1].body, server.seen[-1].header("content-type")) == (ASKED, *JSON.values())


TEXT = json.dumps([{"n": n} for n in range(40_000)]).encode()
ENCODERS = {
    "": bytes,
    "identity": bytes,
    "GZip": lambda data: gzip.compress(data[:9], 1) + gzip.compress(data[9:], 1),
    "deflate": lambda data: zlib.compress(data, 1),
    " deflate": lambda data: zlib.compress(data, 1, wbits=-15),
    "zstd": lambda data: zstandard.compress(data[:9]) + zstandard.compress(data[9:]),
    "zstd, gzip": lambda data: gzip.compress(zstandard.compress(data), 1),
    "br": lambda data: pytest.importorskip("brotli").compress(data, quality=1),
}


@pytest.mark.parametrize("name", ENCODERS)
def test_decoding_whole_unfinished_and_too_large(name, monkeypatch):
    data = ENCODERS[name](TEXT)
    assert decoded(name, data) == TEXT
    start = decoded(name, data[:-100])
    assert len(start) > len(TEXT) / 2
    assert TEXT.startswith(start)
    monkeypatch.setattr(encodings, "LIMIT", len(TEXT) - 1)
    assert decoded(name, data) is None


@pytest.mark.parametrize("name", ["gzip", "deflate", "zstd", "br", "compress"])
def test_what_cannot_be_decoded(name):
    assert decoded(name, b"\xff" * 40) is None
