# ruff: noqa: F811
"""Attaching and leaving, among threads, imports and other libraries that patch the same methods."""

import multiprocessing.pool
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module
from unittest import mock

import pytest

from pytest_evalgate.watch import hooks
from pytest_evalgate.watch.hooks import CURRENT
from tests.conftest import ROOT
from tests.watch.clients import connect
from tests.watch.tapped import SAID, STORED, FakeTap, server, tap  # noqa: F401


def patchable():
    import aiohttp
    import httpx
    import httpx2
    import urllib3

    return [
        *(vars(lib.HTTPTransport)["handle_request"] for lib in (httpx, httpx2)),
        *(vars(lib.AsyncHTTPTransport)["handle_async_request"] for lib in (httpx, httpx2)),
        vars(urllib3.HTTPConnectionPool)["urlopen"],
        vars(aiohttp.ClientSession)["_request"],
        vars(ThreadPoolExecutor)["submit"],
        vars(multiprocessing.pool.Pool)["apply_async"],
    ]


def unchanged(before):
    """By identity: a wrapper equals what it wraps."""
    return [now is then for now, then in zip(patchable(), before, strict=True)]


def test_only_the_last_to_leave_unpatches():
    before, finders, tap = patchable(), list(sys.meta_path), FakeTap()
    with hooks.attached(tap):
        with pytest.raises(KeyError), hooks.attached(tap):
            raise KeyError
        assert not any(unchanged(before))
    assert all(unchanged(before))
    assert sys.meta_path == finders


def test_threads_that_come_and_go_are_all_watched(server):
    before, tap = patchable(), FakeTap()
    tap.orders = {"answer": STORED}

    def work():
        with connect("httpx2") as client:
            for _ in range(25):
                with hooks.attached(tap):
                    client.post(f"{server.url}/chat")

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(tap.flights), server.seen) == (100, [])
    assert all(unchanged(before))


@contextmanager
def working_for(value):
    token = CURRENT.set(value)
    yield
    CURRENT.reset(token)


def test_a_job_gets_its_submitters_value_and_nothing_else():
    other = type(CURRENT)("other", default=None)
    other.set("the app's")
    with ThreadPoolExecutor(1) as pool:
        with hooks.attached(FakeTap()):
            for value in ("first", "second", None):
                with working_for(value):
                    assert pool.submit(CURRENT.get).result() == value
            with working_for("last"):
                assert pool.submit(other.get).result() is None
                assert pool.submit(dict, job=1, func=2).result() == {"job": 1, "func": 2}
        assert pool.submit(CURRENT.get).result() is None


def test_multiprocessings_thread_pool_carries_it_too(tap):
    def current(*_):
        return CURRENT.get()

    with multiprocessing.pool.ThreadPool(1) as pool, working_for("case"):
        got = [pool.apply(current), pool.apply_async(func=current).get()]
        for spread in (pool.map, pool.starmap, pool.imap, pool.imap_unordered):
            got += spread(current, [()])
    assert got == ["case"] * 6


@pytest.mark.slow
def test_a_pool_of_processes_is_left_alone(tap):
    with multiprocessing.get_context("spawn").Pool(1) as pool, working_for(threading.Lock()):
        assert pool.map(abs, [-1]) == [1]


FRESH = """
import sys
from types import SimpleNamespace
from pytest_evalgate.watch import hooks

def loaded():
    return {name.split(".")[-1] for name in sys.modules} & {
        "httpx", "httpx2", "urllib3", "aiohttp", "wrapt", "flow"
    }

asked, finders = [], list(sys.meta_path)
with hooks.attached(SimpleNamespace(wants=asked.append)):
    assert not loaded(), loaded()
    import urllib3
    assert loaded() == {"urllib3", "wrapt", "flow"}, loaded()
    urllib3.PoolManager().request("POST", sys.argv[1], body=b"{}")
assert asked == sys.argv[1:]
assert type(vars(urllib3.HTTPConnectionPool)["urlopen"]) is type(loaded)
assert type(urllib3.__loader__) is type(urllib3.__spec__.loader) is type(hooks.__loader__)
assert sys.meta_path == finders
"""


@pytest.mark.slow
def test_a_library_is_wrapped_when_the_app_imports_it_and_not_before(server):
    command = [sys.executable, "-c", FRESH, f"{server.url}/chat"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_mock_beneath_us_is_watched(server):
    import httpx

    reply = httpx.Response(200, content=b"mock")
    mocked = mock.patch.object(httpx.HTTPTransport, "handle_request", return_value=reply)
    with mocked, hooks.attached(tap := FakeTap()), connect("httpx") as client:
        assert client.post(f"{server.url}/chat").body == b"mock"
    assert (tap.flight.heard, tap.flight.ending) == (b"mock", "complete")


def test_a_transport_with_no_network_is_not(tap):
    import httpx

    with httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(204))) as client:
        assert client.post("http://127.0.0.1/v1/chat", json={}).status_code == 204
    assert tap.flights == []


@contextmanager
def telemetry(name, server, folder):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    module, kind = {
        "httpx": ("httpx", "HTTPXClientInstrumentor"),
        "requests": ("urllib3", "URLLib3Instrumentor"),
        "aiohttp": ("aiohttp_client", "AioHttpClientInstrumentor"),
    }[name.split("-")[0]]
    instrumentor = getattr(import_module(f"opentelemetry.instrumentation.{module}"), kind)()
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    instrumentor.instrument(tracer_provider=provider, skip_dep_check=True)
    try:
        yield lambda: len(spans.get_finished_spans())
    finally:
        instrumentor.uninstrument()


@contextmanager
def cassette(name, server, folder):
    import vcr

    with vcr.use_cassette(str(folder / "cassette.yaml"), record_mode="all") as recorded:
        yield lambda: len(recorded)


@contextmanager
def routes(name, server, folder):
    import respx

    with respx.mock as router:
        route = router.post(f"{server.url}/chat").respond(content=SAID)
        yield lambda: route.call_count


PAIRS = [
    *(
        (n, c)
        for n in (telemetry, cassette)
        for c in ("httpx", "httpx-async", "requests", "aiohttp")
    ),
    *((routes, c) for c in ("httpx", "httpx-async")),
]


@pytest.mark.slow
@pytest.mark.parametrize("we_leave_first", [True, False])
@pytest.mark.parametrize("we_come_first", [True, False])
@pytest.mark.parametrize(("neighbour", "name"), PAIRS)
def test_in_any_order(server, tmp_path, neighbour, name, we_come_first, we_leave_first):
    def ask():
        earlier = len(tap.flights)
        with connect(name) as client:
            assert client.post(f"{server.url}/chat").body == SAID
        assert all((f.heard, f.ending) == (SAID, "complete") for f in tap.flights)
        return len(tap.flights) - earlier

    import_module("vcr.patch")  # which keeps for good the methods that it finds on import
    before, tap = patchable(), FakeTap()
    # vcrpy puts its methods in place of ours, and on leaving puts back what it found.
    replaces = neighbour is cassette and name != "requests"
    with ExitStack() as ours, ExitStack() as theirs:
        if we_come_first:
            ours.enter_context(hooks.attached(tap))
        their_count = theirs.enter_context(neighbour(name, server, tmp_path))
        if not we_come_first:
            ours.enter_context(hooks.attached(tap))
        assert (ask(), their_count()) == (0 if replaces and we_come_first else 1, 1)
        if we_leave_first:
            ours.close()
            assert (ask(), their_count()) == (0, 2)
        else:
            theirs.close()
            assert ask() == (0 if replaces and not we_come_first else 1)
    assert ask() == 0
    if not (neighbour is cassette and we_come_first and we_leave_first):
        assert all(unchanged(before))
    with hooks.attached(tap):
        assert ask() == 1
    assert all(unchanged(before))


def test_a_wrapper_that_another_kept_neither_misses_a_call_nor_repeats_it(server):
    import httpx

    tap = FakeTap()
    with hooks.attached(tap):
        kept = httpx.HTTPTransport.handle_request
    keeper = mock.patch.object(httpx.HTTPTransport, "handle_request", lambda *args: kept(*args))
    with keeper, connect("httpx") as client:
        client.post(f"{server.url}/chat")
        assert tap.flights == []
        with hooks.attached(tap):
            client.post(f"{server.url}/chat")
    assert tap.flight.heard == SAID
