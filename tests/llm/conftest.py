import openai
import pytest

from pytest_evalgate.llm import outage, retry
from pytest_evalgate.llm.clients import ModelClients
from pytest_evalgate.records.settings import Settings
from tests.llm.loopback import Server


@pytest.fixture(autouse=True, scope="session")
def sdk_loaded():
    """Pytester forgets what a run imported, and the SDK would then not know its own errors."""
    with openai.OpenAI(api_key="none", base_url="http://127.0.0.1") as client:
        assert client.chat.completions


@pytest.fixture(autouse=True)
def no_real_judge(monkeypatch):
    for name in ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT"):
        monkeypatch.delenv(name, raising=False)
    for name in ("OPENAI_BASE_URL", "EVALGATE_JUDGE_MODEL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server(monkeypatch):
    """The environment's judge, with retries that do not keep a test waiting."""
    server = Server()
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("EVALGATE_JUDGE_MODEL", "judge")
    monkeypatch.setattr(retry, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(outage, "LONGEST_WAIT", 0.01)
    yield server
    server.stop()


@pytest.fixture
def start(tmp_path):
    """Each `start()` is one run's services, over the same cache."""
    started = []

    def services(metrics=(), use_cache=True, **settings):
        started.append(
            ModelClients(
                root=tmp_path, settings=Settings(**settings), metrics=metrics, use_cache=use_cache
            )
        )
        return started[-1]

    yield services
    for each in started:
        each.close()
