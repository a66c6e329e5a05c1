"""What the model-backed metrics and the task of one gate share."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_evalgate.files.project import CACHE_FOLDER
from pytest_evalgate.llm.meter import Meter
from pytest_evalgate.llm.reply import Reply
from pytest_evalgate.llm.warnings import ModelWarnings
from pytest_evalgate.records.cost import Role
from pytest_evalgate.records.metric import Metric
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.settings import Settings

if TYPE_CHECKING:
    from pytest_evalgate.llm.cache import Cache
    from pytest_evalgate.llm.client import Client, RecordedReplies
    from pytest_evalgate.llm.judge import Judge
    from pytest_evalgate.llm.options import ModelOptions


class ModelClients:
    """Nothing is imported, opened or contacted until it is used."""

    def __init__(
        self,
        *,
        root: Path,
        settings: Settings,
        metrics: Sequence[Metric] = (),
        use_cache: bool = True,
    ) -> None:
        self.settings = settings
        self.metrics = metrics
        self._root, self._use_cache = root, use_cache
        self._cache: Cache | None = None
        self.meter = Meter(settings.prices, settings.budget)
        # Under `replay`, set before any client is used.
        self.recorded: Callable[[Role, ModelOptions], RecordedReplies] | None = None
        self._warnings = ModelWarnings()
        self._clients: dict[Role, Client] = {}
        self._lock = threading.RLock()

    @property
    def cache(self) -> "Cache":
        from pytest_evalgate.llm.cache import Cache

        with self._lock:
            self._cache = self._cache or Cache(self._root / CACHE_FOLDER, read=self._use_cache)
            return self._cache

    @property
    def judge(self) -> "Judge":
        """Raises InputError if the `judge` setting and the environment give no usable judge."""
        from pytest_evalgate.llm.judge import Judge

        return Judge(self._client("judge"))

    def chat(
        self,
        messages: str | Sequence[Mapping[str, Any]],
        *,
        repeat: int,
        model: str | None = None,
        **parameters: Any,
    ) -> Reply:
        """A cached, metered chat completion for the system under test.

        The reply names the model as it was asked for, which is how `prices` names it.
        """
        client = self._client("task")
        reply = client.chat(messages, repeat, model, parameters)
        return replace(reply, model=model or client.options.model)

    def findings(self) -> list[Finding]:
        found = list(self._warnings.findings.values())
        if self._cache and self._cache.problem:
            advice = (
                f"The run went on without it: {self.cache.problem}. "
                f"Make {CACHE_FOLDER} writable, or run `evalgate cache --clear`."
            )
            found.append(
                Finding.of("warning", Kind.CACHE, "The cache is damaged or read-only", advice)
            )
        return found

    def served_models(self) -> dict[str, str]:
        """From each model asked for to the name, or names, that the API reported."""
        served = sorted(self._warnings.served.items())
        return {asked: ", ".join(sorted(names)) for asked, names in served}

    def close(self) -> None:
        for client in list(self._clients.values()):
            client.close()
        if self._cache:
            self._cache.close()

    def _client(self, role: Role) -> "Client":
        from pytest_evalgate.llm.client import Client
        from pytest_evalgate.llm.options import read_options

        with self._lock:
            if role not in self._clients:
                options = read_options(self.settings.judge, for_task=role == "task")
                recorded = self.recorded(role, options) if self.recorded else None
                self._clients[role] = Client(
                    role, options, self.cache, self.meter, self._warnings, recorded
                )
            return self._clients[role]
