"""Puts our wrappers on the HTTP clients and thread pools that the process uses, and takes them off.

Every gate runs this, so it imports a wrapper only once there is something to wrap.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_evalgate.watch.wire import Tap

# What the running code works for. A job in a thread pool gets its submitter's value.
CURRENT: ContextVar[object | None] = ContextVar("evalgate_current", default=None)

_HTTPX = {
    "HTTPTransport.handle_request": "httpx.send",
    "AsyncHTTPTransport.handle_async_request": "httpx.asend",
}
_POOL_METHODS = ("apply_async", "_map_async", "imap", "imap_unordered")
# For each module: its methods, and what in `transports` goes around each. None is `_carry`.
_TARGETS: dict[str, dict[str, Any]] = {
    "httpx": _HTTPX,
    "httpx2": _HTTPX,
    "urllib3": {"HTTPConnectionPool.urlopen": "urllib3.send"},
    "aiohttp": {"ClientSession._request": "aiohttp.send"},
    "concurrent.futures.thread": {"ThreadPoolExecutor.submit": None},
    "multiprocessing.pool": {f"Pool.{name}": None for name in _POOL_METHODS},
}


@contextmanager
def attached(tap: "Tap") -> Iterator[None]:
    """Send model calls through `tap`, until the last of all who entered has left."""
    _HOOKS.enter(tap)
    try:
        for name in _TARGETS:
            if name not in _HOOKS.wrapped and sys.modules.get(name):
                _HOOKS.wrap(name, import_module(name))  # waits, if another thread is importing it
        yield
    finally:
        _HOOKS.leave()


class _Hooks:
    def __init__(self) -> None:
        self.tap: Tap | None = None
        self.wrapped: dict[str, list[tuple[type, str]]] = {}
        self._entries = 0
        self._lock = threading.RLock()

    def enter(self, tap: "Tap") -> None:
        with self._lock:
            self._entries += 1
            if self._entries == 1:
                self.tap = tap
                # A new list: a thread that is walking the old one would skip a finder.
                sys.meta_path = [self, *sys.meta_path]

    def leave(self) -> None:
        with self._lock:
            self._entries -= 1
            if self._entries == 0:
                self.tap = None
                sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
                while self.wrapped:
                    for owner, method in self.wrapped.popitem()[1]:
                        _unwrap(owner, method)

    def wrap(self, name: str, module: ModuleType) -> None:
        import wrapt  # imports stay outside the lock, as its other takers hold import locks

        found = []
        for target, around in _TARGETS[name].items():
            class_name, method = target.split(".")
            owner = getattr(module, class_name, None)
            if isinstance(owner, type) and method in vars(owner):
                found.append((owner, method, _Around(_load(around), module)))
        with self._lock:
            if self._entries == 0:
                return
            for owner, method, around in found:
                chain = _chain(owner, method)
                # Innermost, because OpenTelemetry leaves by peeling off whatever is outermost.
                if not any(map(_is_ours, chain)):
                    ours = wrapt.FunctionWrapper(chain[-1], around)
                    _replace(owner, method, chain, len(chain) - 1, ours)
            self.wrapped[name] = [(owner, method) for owner, method, _ in found]

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _TARGETS:
            return None
        for finder in sys.meta_path:
            if isinstance(finder, _Hooks) or not hasattr(finder, "find_spec"):
                continue
            if spec := finder.find_spec(name, path, target):
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


_HOOKS = _Hooks()


class _Loader:
    """Stands in for a module's loader, to wrap the module as soon as it has run."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _HOOKS.wrap(self._spec.name, module)


class _Around:
    """Does nothing with no tap: another patcher may hold on to it, and even put it back."""

    def __init__(self, function: Callable[..., Any], module: ModuleType) -> None:
        self._function, self._module = function, module

    def __call__(self, method: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        if (tap := _HOOKS.tap) is None:
            return method(*args, **kwargs)
        return self._function(self._module, tap, method, instance, args, kwargs)


def _load(around: str | None) -> Any:
    if around is None:
        return _carry
    file, function = around.split(".")
    return getattr(import_module(f"pytest_evalgate.watch.transports.{file}"), function)


def _chain(owner: type, method: str) -> list[Any]:
    """The wrapt wrappers on a method, outermost first, and then what they wrap."""
    from wrapt import BoundFunctionWrapper, FunctionWrapper

    chain = [vars(owner)[method]]
    while isinstance(chain[-1], (FunctionWrapper, BoundFunctionWrapper)):
        chain.append(chain[-1].__wrapped__)
    return chain


def _is_ours(link: Any) -> bool:
    return isinstance(getattr(link, "_self_wrapper", None), _Around)


def _replace(owner: type, method: str, chain: list[Any], index: int, new: Any) -> None:
    if index:
        chain[index - 1].__wrapped__ = new
    else:
        setattr(owner, method, new)


def _unwrap(owner: type, method: str) -> None:
    chain = _chain(owner, method)
    for index, link in enumerate(chain):
        if _is_ours(link):
            _replace(owner, method, chain, index, link.__wrapped__)


def _carry(module: Any, tap: "Tap", method: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    """Around a pool's method whose first argument is the job."""
    # Pools of processes and of interpreters share these methods, and pickle their jobs.
    threads = isinstance(pool, getattr(module, "ThreadPool", object))
    if threads and type(pool).__name__ != "InterpreterPoolExecutor":
        if args:
            args = (partial(_run_for, CURRENT.get(), args[0]), *args[1:])
        elif "func" in kwargs:
            kwargs = kwargs | {"func": partial(_run_for, CURRENT.get(), kwargs["func"])}
    return method(*args, **kwargs)


def _run_for(value: object, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = CURRENT.set(value)
    try:
        return job(*args, **kwargs)
    finally:
        CURRENT.reset(token)
