"""What the model-backed metrics and the task of one gate share."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_evalgate.files.project import CACHE_FOLDER
from pytest_evalgate.llm.cache import Cache
from pytest_evalgate.llm.meter import Meter, Role
from pytest_evalgate.llm.options import read_options
from pytest_evalgate.llm.reply import Reply
from pytest_evalgate.llm.warnings import ModelWarnings
from pytest_evalgate.records.metric import Metric
from pytest_evalgate.records.result import Finding
from pytest_evalgate.records.settings import Settings

if TYPE_CHECKING:
    from pytest_evalgate.llm.client import Client
    from pytest_evalgate.llm.judge import Judge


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
        self.cache = Cache(root / CACHE_FOLDER, read=use_cache)
        self.meter = Meter(settings.prices, settings.budget)
        self._notices = ModelWarnings()
        self._clients: dict[Role, Client] = {}
        self._lock = threading.Lock()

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
        """A cached, metered chat completion for the system under test."""
        return self._client("task").chat(messages, repeat, model, parameters)

    def findings(self) -> list[Finding]:
        found = list(self._notices.findings.values())
        if self.cache.problem:
            advice = (
                f"The run went on without it: {self.cache.problem}. "
                f"Make {CACHE_FOLDER} writable, or run `evalgate cache --clear`."
            )
            found.append(Finding("warning", "Cache", "The cache is damaged or read-only", advice))
        return found

    def served_models(self) -> dict[str, str]:
        """From each model asked for to the name, or names, that the API reported."""
        served = sorted(self._notices.served.items())
        return {asked: ", ".join(sorted(names)) for asked, names in served}

    def close(self) -> None:
        for client in list(self._clients.values()):
            client.close()
        self.cache.close()

    def _client(self, role: Role) -> "Client":
        from pytest_evalgate.llm.client import Client

        with self._lock:
            if role not in self._clients:
                options = read_options(self.settings.judge, for_task=role == "task")
                self._clients[role] = Client(role, options, self.cache, self.meter, self._notices)
            return self._clients[role]
