"""Ties each request to a model to the call of a task or metric that made it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, cast
from urllib.parse import urlsplit

from pytest_evalgate.llm.running import OWN_REQUEST
from pytest_evalgate.watch.hooks import CURRENT

if TYPE_CHECKING:
    from pytest_evalgate.watch.flight import Flight
    from pytest_evalgate.watch.library import Library
    from pytest_evalgate.watch.wire import Request

# A request and its whole reply, as the replies file and the cache hold them.
Exchange = dict[str, Any]

APP = "app"


class Script(NamedTuple):
    """What to do with the requests of one call. An executor pickles it."""

    case: str | None = None  # None for those that no running case made
    by: str = APP  # or a metric
    repeat: int = 0
    library: "Library | None" = None  # None unless the gate replays
    recorded: Mapping[str, Exchange] = {}  # by key
    stands_in: int | None = None  # the recorded repeat for one that the file lacks
    of_branch: Mapping[str, Exchange] = {}  # for a run that turns out to have no key
    uses_cache: bool = True
    keeps: bool = False  # its exchanges, for recording or for a control
    private: bool = False  # no file may hold a request
    planted: str | None = None  # goes into the last user message
    given: Sequence[Exchange] | None = None  # these are all the replies there are


@dataclass(slots=True)
class Tape:
    """The requests of one call, as they are made."""

    script: Script
    flights: "list[Flight]" = field(default_factory=list)
    alike: "dict[str, list[Flight]]" = field(default_factory=dict)  # the same request, again
    open: bool = True
    # A replayed reply can't be followed by a live one, or was stored too short. Start again.
    spoilt: bool = False


@dataclass(slots=True)
class Tap:
    untied: list[Tape] = field(default_factory=list)  # the last takes what belongs to no case
    behind_proxy: Tape | None = None  # of the one running case
    fronts_app: bool = False  # that case reaches its app over the network
    proxy_ports: dict[int, int | None] = field(default_factory=dict)  # each with its upstream's
    _own: set[bytes] = field(default_factory=set)  # the judge's requests, on their way to a proxy

    def wants(self, url: str) -> bool:
        from pytest_evalgate.watch.apis import may_be_model_call

        return (bool(self.proxy_ports) or not OWN_REQUEST.get()) and may_be_model_call(url)

    def begin(self, request: "Request") -> "Flight | None":
        from pytest_evalgate.watch.flight import take_off

        tape = self.behind_proxy if request.proxied else cast(Tape | None, CURRENT.get())
        if (OWN_REQUEST.get() or self.proxy_ports) and self._passes(request, tape):
            return None
        if tape is None or not tape.open:
            tape = next(reversed(self.untied), None)
        return take_off(tape, request) if tape else None

    def _passes(self, request: "Request", tape: Tape | None) -> bool:
        """Whether it is counted elsewhere, or is no call of a model after all."""
        from pytest_evalgate.watch.requests import is_loopback

        if request.proxied:
            return request.body in self._own
        port = urlsplit(request.url).port if is_loopback(request.url) else None
        if OWN_REQUEST.get():
            self._own.update([request.body] * (port in self.proxy_ports))
            return True
        # The app may well speak a model's API itself, and its answers must never be replayed.
        to_the_app = self.fronts_app and tape is not None and tape.script.by == APP
        to_a_model = port is None or port in self.proxy_ports.values()
        return port in self.proxy_ports or (to_the_app and not to_a_model)


TAP = Tap()  # one for the process, as the clients that it is attached to are


@contextmanager
def proxies() -> Iterator[Callable[[str], str]]:
    """A function that starts a proxy for an upstream, and gives its URL."""
    from pytest_evalgate.watch.proxy import Proxy

    urls: dict[str, str] = {}

    def start(upstream: str) -> str:
        if upstream not in urls:
            proxy = running.enter_context(closing(Proxy(upstream, TAP)))
            TAP.proxy_ports[proxy.port] = urlsplit(upstream).port
            running.callback(TAP.proxy_ports.pop, proxy.port)
            urls[upstream] = proxy.url
        return urls[upstream]

    with ExitStack() as running:
        yield start
