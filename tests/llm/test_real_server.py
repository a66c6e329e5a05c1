"""llama.cpp's server, with a model that is too small to judge, and just able to answer."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest

from examples.shop.app import parse
from pytest_evalgate import Output, controls, metrics
from pytest_evalgate.llm.reply import ModelError
from tests.examples.test_shop import GATE, copy_shop, replayed, run_shop
from tests.llm.asking import ask, spend
from tests.llm.loopback import by_substring
from tests.watch.bot import bill, outputs

pytestmark = [pytest.mark.model, pytest.mark.tool]

SCRIPT = Path(__file__).parents[2] / "tools" / "serve_model.sh"
SECONDS_TO_LOAD = 60
FACTS = {
    "How long do refunds take?": "Refunds take nine days.",
    "Where do you ship?": "We ship only to Canada.",
    "When does the shop open?": "The shop opens at ten.",
    "What does delivery cost?": "Delivery costs five dollars.",
    "How long is the warranty?": "The warranty lasts one year.",
    "How can I pay?": "You can pay only by card.",
}


class Llama(contextlib.ExitStack):
    """The tests share one server. It starts when its URL is asked for, and again after `close`."""

    def __init__(self, log):
        super().__init__()
        self._log, self._url = log, None

    @property
    def url(self):
        if self._url is None:
            self._url = self.enter_context(_serving(self._log))
            self.callback(setattr, self, "_url", None)
        return self._url


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    with Llama(tmp_path_factory.mktemp("llama") / "server.log") as shared:
        yield shared


@contextlib.contextmanager
def _serving(log):
    environment = os.environ | {"PYTHON": sys.executable}
    subprocess.run([SCRIPT, "--set-up"], env=environment, check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        log.open("w") as out,
        subprocess.Popen([SCRIPT, str(port)], env=environment, stdout=out, stderr=out) as process,
    ):
        try:
            deadline = time.monotonic() + SECONDS_TO_LOAD
            while not _is_ready(port):
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _is_ready(port):
    try:
        with urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
            return True
    except OSError:
        return False


@pytest.fixture
def judge(llama):
    return {"base_url": llama.url, "model": "smollm2", "concurrency": 2, "timeout": 300}


def test_the_server_follows_the_schema_and_reports_its_usage(start, judge):
    first, second = start(judge=judge), start(judge=judge)
    verdict = ask(first)
    assert isinstance(verdict, bool)
    assert spend(first).input_tokens > 50 > spend(first).output_tokens > 0
    assert (ask(second), spend(second).calls) == (verdict, 0)


def test_a_real_cut_off_and_a_real_overflow_are_errors(start, judge):
    with pytest.raises(ModelError, match="cut off"):
        ask(start(judge=judge | {"max_tokens": 2}))
    with pytest.raises(ModelError, match="context size"):
        ask(start(judge=judge), "word " * 9000)


def test_a_task_can_chat(start, judge):
    reply = start(judge=judge).chat("What is the capital of France?", repeat=0, temperature=0)
    assert "Paris" in reply.text


def record(project, judge):
    project.gate(
        lambda case: Output(case.expected, contexts=[case.expected]),
        cases=[{"id": asked, "input": asked, "expected": fact} for asked, fact in FACTS.items()],
        metrics=[metrics.faithfulness()],
        controls=[controls.swap_answers()],
        require_control=True,
        judge=judge,
    )
    return project.run("--evalgate-update")


def test_the_gate_does_not_trust_this_judge(project, judge, server):
    """Which wrong scores it gives is not pinned: they turn on the CPU and on batching."""
    ran = record(project, judge=judge)
    assert (ran.status, ran.verdict, project.baselines) == (1, "invalid", []), ran.report
    assert ran.metric("faithfulness")["n"] > 0, ran.report  # it did give scores
    assert ran.gate["controls"][0]["outcome"] != "detected", ran.report

    server.then = by_substring  # the same gate, with a judge that reads
    ran = record(project, judge={})
    assert (ran.status, ran.gate["controls"][0]["outcome"]) == (0, "detected"), ran.report


SHOP_GATE = """\
import pytest
from examples.shop import app

app.LONGEST_ANSWER = 20  # every token takes a while
CASES = [{"id": how, "input": "Can I pay with PayPal?"} for how in ("plain", "streamed")]

def answered(case, output):
    return bool(output.text)

@pytest.mark.evalgate(cases=CASES, metrics=[answered], min_paired_samples=2, replay=True)
def test_shop(evalgate):
    evalgate.run(lambda case: app.ask(case.input, stream=case.id == "streamed"))
"""


def test_an_app_is_recorded_plain_and_streamed_and_replayed_with_no_server(project, llama):
    copy_shop(project)
    project.write(GATE, SHOP_GATE)
    recorded = run_shop(project, url := llama.url, "--evalgate-update")
    assert (recorded.status, bill(recorded)["calls"], replayed(recorded)) == (0, 2, {False})
    calls = [call for output in outputs(recorded) for call in output["calls"]]
    assert [call["request"]["stream"] for call in calls] == [False, True]
    assert calls[0]["input_tokens"] > 50 > calls[0]["output_tokens"] > 0
    answers = [output["text"] for output in outputs(recorded)]
    assert answers == [parse(call["reply"]) for call in calls]

    llama.close()
    assert not _is_ready(urlsplit(url).port)
    shutil.rmtree(project.root / ".evalgate_cache")
    again = run_shop(project, url)
    assert (again.status, bill(again)["calls"], replayed(again)) == (0, 0, {True})
    assert [output["text"] for output in outputs(again)] == answers
