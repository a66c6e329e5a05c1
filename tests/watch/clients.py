"""Each HTTP client behind one small, synchronous face."""

import asyncio
import ssl
from functools import cache
from importlib import import_module
from types import SimpleNamespace as Reply

import pytest

from tests.watch.tapped import ASKED, JSON, PATIENCE


@cache
def trusting(certificate):
    """Loading the system's certificates would take most of these tests' time."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if certificate:
        context.load_verify_locations(certificate)
    return context


class Client:
    """`open` gives a reply with `status`, `headers`, `next` (b"" at the end) and `close`."""

    def __init__(self, name, certificate=None):
        self.lib, self.certificate = import_module(name.split("-")[0]), certificate
        self.loop = asyncio.new_event_loop()
        self.run = self.loop.run_until_complete
        self.start()

    def post(self, url, body=ASKED, **options):
        reply = self.open(url, body, **options)
        try:
            reply.body = b"".join(iter(reply.next, b""))
        finally:
            reply.close()
        return reply

    def upload(self, parts):
        return iter(parts)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()
        self.run(self.loop.shutdown_asyncgens())
        self.loop.close()

    def stop(self):
        self.client.close()


class Httpx(Client):
    def start(self):
        self.client = self.lib.Client(verify=trusting(self.certificate))

    def open(self, url, body=ASKED, method="POST", timeout=PATIENCE):
        request = self.client.build_request(
            method, url, content=body, headers=JSON, timeout=timeout
        )
        return self.send(request)

    def send(self, request):
        r = self.client.send(request, stream=True, follow_redirects=True)
        chunks = r.iter_bytes()
        return Reply(
            status=r.status_code, headers=r.headers, next=lambda: next(chunks, b""), close=r.close
        )


class AsyncHttpx(Httpx):
    def start(self):
        self.client = self.lib.AsyncClient(verify=trusting(self.certificate))

    def send(self, request):
        r = self.run(self.client.send(request, stream=True, follow_redirects=True))
        chunks = r.aiter_bytes()

        async def read():
            return await anext(chunks, b"")

        return Reply(
            status=r.status_code,
            headers=r.headers,
            read=read,
            next=lambda: self.run(read()),
            close=lambda: self.run(r.aclose()),
        )

    async def upload(self, parts):
        for part in parts:
            yield part

    def begin(self, url):
        return self.client.post(url, content=ASKED)

    def stop(self):
        self.run(self.client.aclose())


class Requests(Client):
    def start(self):
        self.client = self.lib.Session()

    def open(self, url, body=ASKED, method="POST", timeout=PATIENCE):
        options = {"timeout": timeout, "verify": str(self.certificate or "") or True}
        r = self.client.request(method, url, data=body, headers=JSON, stream=True, **options)
        chunks = r.iter_content(512)
        return Reply(
            status=r.status_code, headers=r.headers, next=lambda: next(chunks, b""), close=r.close
        )


class Aiohttp(Client):
    upload = AsyncHttpx.upload

    def start(self):
        async def session():
            connector = self.lib.TCPConnector(ssl=trusting(self.certificate))
            return self.lib.ClientSession(connector=connector)

        self.client = self.run(session())

    def open(self, url, body=ASKED, method="POST", timeout=PATIENCE):
        timeout = self.lib.ClientTimeout(total=timeout)

        async def send():
            return await self.client.request(method, url, data=body, headers=JSON, timeout=timeout)

        r = self.run(send())
        read = r.content.readany
        return Reply(
            status=r.status,
            headers=r.headers,
            read=read,
            next=lambda: self.run(read()),
            close=r.release,
        )

    async def begin(self, url):
        return await self.client.post(url, data=ASKED)

    def stop(self):
        self.run(self.client.close())


CLIENTS = {
    "httpx": Httpx,
    "httpx-async": AsyncHttpx,
    "httpx2": Httpx,
    "httpx2-async": AsyncHttpx,
    "requests": Requests,
    "aiohttp": Aiohttp,
}


def connect(name, certificate=None):
    return CLIENTS[name](name, certificate)


@pytest.fixture(params=CLIENTS)
def client(request, server):
    with connect(request.param) as connected:
        yield connected
