"""Gates on apps that use the real packages, in pytest runs of their own."""

import json
import re
import shutil
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.project import GATE_FILE
from tests.watch.bot import KEY, SYSTEM, number_in
from tests.watch.provider_formats import Answer
from tests.watch.providers import Provider, ToolCall

pytestmark = pytest.mark.slow

CASES = 8
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}
# Some of these packages fetch a tokenizer or a price list, and hide the failure.
ONLY_LOOPBACK = """
import sys
from pathlib import Path

def refuse(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        Path("looked-up.txt").write_text(repr(arguments[0]))
        raise OSError("these tests stay on loopback")

sys.addaudithook(refuse)
"""

# A question names its gate, so that the server can tell whose request it has.
HEAD = f"""
import inspect
import os
from importlib import import_module

import pytest
from pytest_evalgate import controls, metrics

def settings(name, count={CASES}, **changes):
    cases = [
        dict(id=f"q{{n}}", input=f"question {{n}} for {{name}}", expected=f"answer{{n}}")
        | dict(expected_tools=["look_up"])
        for n in range(count)
    ]
    scorers = [metrics.exact_match(), *[metrics.tools_called()] * name.endswith("tools")]
    swap = controls.swap_replies(targets=["exact_match"])
    usual = dict(metrics=scorers, controls=[swap], replay=True, max_broken=0)
    return dict(name=name, cases=cases) | usual | changes
"""
EACH_WAY = """
@pytest.mark.evalgate
@pytest.mark.parametrize("way", os.environ["WAYS"].split())
def test_app(evalgate, way):
    package, function = way.split(".")
    ask = getattr(import_module(f"on_{package}"), function)
    at_once = 4 if inspect.iscoroutinefunction(ask) else 1
    evalgate.run(lambda case: ask(case.input), **settings(way, concurrency=at_once))
"""


def clerk(seen):
    if seen.tool_results:
        return seen.tool_results[-1]
    number = number_in(seen.user)
    return ToolCall("look_up", {"number": number}) if seen.tools else f"answer{number}"


@pytest.fixture
def server():
    def answer(seen):
        provider.gzip = "gzip" in seen.headers.get("accept-encoding", "")  # as the real ones do
        return clerk(seen)

    with Provider(answer) as provider:
        yield provider


class Apps:
    """A project that holds the apps, and the server that they ask."""

    def __init__(self, project, server):
        self.project, self.server = project, server
        self.env = OFFLINE | {"MODEL_URL": server.url, "MODEL_KEY": KEY, "SYSTEM_PROMPT": SYSTEM}
        shutil.copytree(Path(__file__).with_name("apps"), project.root / "evals")
        project.write("conftest.py", ONLY_LOOPBACK)

    def write(self, *parts):
        self.project.write(GATE_FILE, HEAD, *parts)

    def run(self, *args, plugins=(), **env):
        """The run, which must pass, and the requests that reached the server in it."""
        before = len(self.server.requests)
        ran = self.project.run(*args, plugins=plugins, env=self.env | env, process=True)
        assert self.project.files().get("looked-up.txt") is None
        assert ran.status == 0, ran.output
        return ran, self.server.requests[before:]

    def forget(self):
        """As in a fresh clone."""
        shutil.rmtree(self.project.root / ".evalgate_cache")

    def replay(self, names, *args, **options):
        """Record these gates, and run them again for no call. Gives the recording's requests."""
        recorded, sent = self.run("--evalgate-update", *args, **options)
        assert each_gate(recorded, tokens_watched) == {n: tokens_counted(sent, n) for n in names}
        assert each_gate(recorded, means) == {name: {1} for name in names}

        self.forget()
        replayed, again = self.run("--evalgate", *args, **options, MODEL_KEY="placeholder")
        assert Counter(map(gate_of, again)) == {}
        for facts in (scores, tokens_watched):
            assert each_gate(replayed, facts) == each_gate(recorded, facts)
        for ran in (recorded, replayed):
            assert each_gate(ran, outcomes) == {name: {"detected"} for name in names}
            assert each_gate(ran, warnings) == {name: [] for name in names}
        return sent

    def prove(self, names, **options):
        """`replay`, and then a changed system prompt is paid for and named."""
        sent = self.replay(names, **options)
        system = SYSTEM.replace("careful", "cheerful")
        changed, new = self.run("--evalgate", **options, SYSTEM_PROMPT=system)
        assert Counter(map(gate_of, new)) == Counter(map(gate_of, sent))
        assert each_gate(changed, billed) == Counter(map(gate_of, new))
        for name, said in each_gate(changed, changes).items():
            assert re.fullmatch(r"[^\n]*system prompt.*\[-careful-\] ?\{\+cheerful\+\}.*", said), (
                name
            )
        assert changed.says("[-careful-]")
        return sent


@pytest.fixture
def apps(project, server):
    return Apps(project, server)


def gate_of(seen):
    return re.search(r"question \d+ for ([\w.]+)", json.dumps(seen.json))[1]


def each_gate(ran, facts):
    return {gate["id"]: facts(gate) for gate in ran.result["gates"]}


def trials(gate):
    return [trial for case in gate["runs"]["candidate"]["cases"] for trial in case["trials"]]


def tokens_watched(gate):
    """By case, so that a call which was tied to another case shows."""
    return Counter(
        (number, call.get("input_tokens"), call.get("output_tokens"))
        for number, trial in enumerate(trials(gate))
        for call in trial["output"].get("calls", ())
    )


def tokens_counted(sent, name):
    def counted(seen):
        unknown = name.endswith("without_usage")
        return (None, None) if unknown else (seen.words, Answer.of(clerk(seen)).tokens)

    own = [seen for seen in sent if gate_of(seen) == name and "[ORACLE" not in seen.user]
    assert len(own) >= CASES, name
    return Counter((number_in(seen.user), *counted(seen)) for seen in own)


def means(gate):
    return {metric["current_mean"] for metric in gate["metrics"]}


def scores(gate):
    return [(trial["output"]["text"], trial["scores"]) for trial in trials(gate)]


def outcomes(gate):
    return {control["outcome"] for control in gate["controls"]}


def warnings(gate):
    return [finding["what"] for finding in gate["findings"] if finding["level"] == "warning"]


def changes(gate):
    return "\n".join(f["what"] for f in gate["findings"] if f["kind"] == "config_changed")


def billed(gate):
    return sum(cost["task"]["calls"] for cost in gate["costs"])


def ways(**by_package):
    return [f"{package}.{way}" for package, some in by_package.items() for way in some.split()]


def needs(*modules):
    missing = [module for module in modules if find_spec(module) is None]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}: make test-apps")


SDKS = ways(
    openai="""chat azure streamed_without_usage awaited awaited_stream voting responses
    responses_streamed chat_tools responses_tools""",
    anthropic="chat awaited_stream streamed_tools",
    gemini="chat streamed aiohttp_chat aiohttp_stream httpx_stream automatic_tools",
    ollama="generate awaited_stream chat_tools",
    boto3="converse converse_stream converse_tools",
)


def test_the_sdks(apps):
    apps.write(EACH_WAY)
    sent = apps.prove(SDKS, WAYS=" ".join(SDKS))
    calls = {way: CASES * (2 if way.endswith(("tools", "voting")) else 1) for way in SDKS}
    assert Counter(map(gate_of, sent)) == calls  # so the control made none
    assert [name for name, data in apps.project.files().items() if KEY.encode() in data] == []


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(
            ways(litellm="chat to_anthropic streamed_without_usage routed awaited_stream"),
            marks=needs("litellm"),
            id="litellm",
        ),
        pytest.param(
            ways(langchain="chat batched streamed_without_usage awaited agent_tools"),
            marks=needs("langchain", "langchain_openai"),
            id="langchain",
        ),
        pytest.param(
            ways(llamaindex="chat streamed_without_usage agent_tools"),
            marks=needs("llama_index"),
            id="llamaindex",
        ),
        pytest.param(
            ways(pydantic_ai="chat awaited_stream responses_tools"),
            marks=needs("pydantic_ai"),
            id="pydantic_ai",
        ),
    ],
)
def test_a_framework(apps, names):
    apps.write(EACH_WAY)
    sent = apps.prove(names, WAYS=" ".join(names))
    calls = {way: CASES * (2 if way.endswith(("tools", "batched")) else 1) for way in names}
    assert Counter(map(gate_of, sent)) == calls


BEHIND_FASTAPI = """
from fastapi.testclient import TestClient
from on_fastapi import app

@pytest.fixture(scope="session")
def running():
    with TestClient(app) as client:  # its loop's thread starts before any case
        yield client

@pytest.mark.evalgate(**settings("unentered"))
def test_unentered(evalgate):
    client = TestClient(app)
    evalgate.run(lambda case: client.post("/ask", json={"question": case.input}).json()["answer"])

@pytest.mark.evalgate(**settings("threads", concurrency=4))
def test_threads(evalgate, running):
    evalgate.run(lambda case: running.post("/ask", json={"question": case.input}).json()["answer"])

@pytest.mark.evalgate(**settings("lookalike", concurrency=4))
def test_lookalike(evalgate, running):
    def task(case):
        body = {"model": "clerk", "messages": [{"role": "user", "content": case.input}]}
        return running.post("/v1/chat/completions", json=body).json()["answer"]

    evalgate.run(task)

@pytest.mark.evalgate(**settings("streamed_without_usage"))
def test_streamed(evalgate, running):
    evalgate.run(lambda case: running.post("/stream", json={"question": case.input}).text)
"""


@needs("fastapi", "langchain", "langchain_openai")
def test_langchain_behind_fastapis_test_client(apps):
    apps.write(BEHIND_FASTAPI)
    names = ["unentered", "threads", "lookalike", "streamed_without_usage"]
    assert len(apps.prove(names)) == 4 * CASES


INDEXED = """
@pytest.fixture(scope="session")
def ask(pytestconfig):
    return import_module(os.environ["APP"]).indexed(pytestconfig.rootpath / "documents")

@pytest.mark.evalgate(**settings("index"))
def test_index(evalgate, ask):
    evalgate.run(lambda case: ask(case.input))
"""


@pytest.mark.parametrize(
    "app",
    [
        pytest.param("on_langchain", marks=needs("langchain", "langchain_openai")),
        pytest.param("on_llamaindex", marks=needs("llama_index")),
    ],
)
def test_an_index_in_a_fixture_pays_for_a_new_document_alone(apps, project, app, tmp_path):
    apps.write(INDEXED)
    for n in range(CASES):
        project.write(f"documents/{n}.txt", f"question {n} for index " * 9 + f"is on shelf{n}.")
    recorded, sent = apps.run("--evalgate-update", APP=app)
    assert [len(seen.inputs) for seen in sent] == [CASES, *[1, 0] * CASES]

    project.root = shutil.copytree(project.root, tmp_path / "another checkout")
    replayed, sent = apps.run("--evalgate", APP=app)
    assert (sent, outcomes(replayed.gate), warnings(replayed.gate)) == ([], {"detected"}, [])
    for facts in (scores, tokens_watched):
        assert facts(replayed.gate) == facts(recorded.gate)

    project.write("documents/new.txt", "Closed on Sundays.")
    grown, (only,) = apps.run("--evalgate", APP=app)
    assert [text.endswith("Closed on Sundays.") for text in only.inputs] == [True]
    bills = [cost["task"] for cost in grown.gate["costs"]]
    assert (billed(grown.gate), sum(bill["input_tokens"] for bill in bills)) == (1, only.words)


IN_ASYNC_TESTS = """
@pytest.mark.evalgate
@pytest.mark.asyncio(loop_scope="session")  # the apps' clients keep their connections
@pytest.mark.parametrize("way", ["awaited", "awaited_stream", "voting"])
async def test_awaiting(evalgate, way):
    ask = getattr(import_module("on_openai"), way)
    await evalgate.arun(lambda case: ask(case.input), **settings(way, concurrency=4))
"""


def test_parametrized_gates_and_async_tests_under_xdist(apps):
    apps.write(EACH_WAY, IN_ASYNC_TESTS)
    names = ways(openai="chat responses_streamed chat_tools")
    options = {"plugins": ["xdist", "asyncio"], "WAYS": " ".join(names)}
    sent = apps.replay([*names, "awaited", "awaited_stream", "voting"], "-n2", **options)
    assert len(sent) == 8 * CASES


NO_GATE = """
import sys

def test_plain():
    assert import_module("on_ollama").generate("question 3") == "answer3"
    assert [name for name in sys.modules if name.startswith("pytest_evalgate.watch")] == []
"""


def test_a_run_with_no_gate_loads_nothing_that_watches(apps):
    apps.write(EACH_WAY, NO_GATE)
    ran, sent = apps.run(WAYS="ollama.generate")
    assert ("1 passed, 1 skipped" in ran.output, len(sent)) == (True, 1)
