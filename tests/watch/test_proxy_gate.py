# ruff: noqa: F811
"""Gates on apps that reach their model through `evalgate_proxy`."""

import json
import shutil
from collections import Counter

import pytest

from tests.watch.bot import number_in
from tests.watch.test_apps import (  # noqa: F401
    CASES,
    apps,
    clerk,
    each_gate,
    gate_of,
    server,
)


def needs(program):
    skip = pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")
    return lambda test: pytest.mark.tool(skip(test))


NODE = """
import subprocess
from urllib.request import urlopen

@pytest.fixture(scope="session")
def ask(evalgate_proxy):
    env = os.environ | {"MODEL_URL": evalgate_proxy(os.environ["MODEL_URL"] + "/v1")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["node", "evals/server.mjs"], env=env, **pipes) as node:
        port = int(node.stdout.readline())

        def ask(way, question):
            with urlopen(f"http://127.0.0.1:{port}/{way}", question.encode()) as reply:
                return reply.read().decode()

        yield ask
"""
NODE_GATES = """
@pytest.mark.evalgate
@pytest.mark.parametrize("way", ["plain", "streamed"])
def test_node(evalgate, ask, way):
    evalgate.run(lambda case: ask(way, case.input), **settings(way))

@pytest.mark.evalgate(**settings("crowded", concurrency=8))
def test_crowded(evalgate, ask):
    running = []

    def task(case):
        running.append(case.id)
        answer = ask("streamed", case.input)
        assert (running.pop(), running) == (case.id, [])
        return answer

    evalgate.run(task)
"""


@needs("node")
def test_a_node_server(apps):
    apps.write(NODE, NODE_GATES)
    assert len(apps.prove(["plain", "streamed", "crowded"])) == 3 * CASES


BOTH_CONTROLS = """
BOTH = [controls.swap_replies(), controls.gold_answer(into="prompt")]

@pytest.mark.evalgate
@pytest.mark.parametrize(("way", "replay"), [("plain", False), ("streamed", True)])
def test_node(evalgate, ask, way, replay):
    given = settings(way, 16, controls=BOTH, replay=replay)
    evalgate.run(lambda case: ask(way, case.input), **given)
"""


@needs("node")
def test_both_controls_reach_a_node_server(apps, server):
    def half_unaided(seen):
        number = number_in(seen.user)
        knows = number % 2 or f"[ORACLE FACT] answer{number}" in seen.user
        return f"answer{number}" if knows else f"mistake{number}"

    def controls(gate):
        return [control["outcome"] for control in gate["controls"]]

    server.answer, detected = half_unaided, ["detected"] * 2
    apps.write(NODE, BOTH_CONTROLS)
    recorded, sent = apps.run("--evalgate-update")
    assert Counter(map(gate_of, sent)) == {"plain": 2 * 16, "streamed": 2 * 16}
    apps.forget()
    checked, sent = apps.run("--evalgate")
    assert Counter(map(gate_of, sent)) == {"plain": 2 * 16}
    for ran in (recorded, checked):
        assert each_gate(ran, controls) == {"plain": detected, "streamed": detected}


ORDINARY = """
def test_ordinary(ask):
    assert [ask(way, "question 3") for way in ("plain", "streamed")] == ["answer3"] * 2
"""


@needs("node")
def test_under_plain_pytest_it_only_forwards(apps, project):
    apps.write(NODE, NODE_GATES, ORDINARY)
    before = project.files()
    ran, sent = apps.run()
    assert ("1 passed, 3 skipped" in ran.output, len(sent), project.files()) == (True, 2, before)


CURL = """
import json
import subprocess
from common import KEY, URL, messages

@pytest.mark.evalgate(**settings("curl"))
def test_curl(evalgate, evalgate_proxy):
    def task(case):
        url = evalgate_proxy(f"{URL}/v1") + "/chat/completions"
        body = json.dumps({"model": "gpt-4o-mini", "messages": messages(case.input)})
        headers = ["-H", f"authorization: Bearer {KEY}", "-H", "content-type: application/json"]
        reply = subprocess.check_output(["curl", "-fsS", "--compressed", *headers, "-d", body, url])
        return json.loads(reply)["choices"][0]["message"]["content"]

    evalgate.run(task)
"""


@needs("curl")
def test_curl(apps):
    apps.write(CURL)
    assert len(apps.prove(["curl"])) == CASES


IN_PROCESS = """
from common import URL

@pytest.mark.evalgate(**settings("sdk"))
def test_sdk(evalgate, evalgate_proxy):
    app = import_module("on_openai")
    client = app.client.with_options(base_url=evalgate_proxy(f"{URL}/v1"))
    evalgate.run(lambda case: app.chat(case.input, client))
"""


@pytest.mark.slow
def test_an_sdk_in_this_process_is_not_counted_twice(apps):
    apps.write(IN_PROCESS)
    assert len(apps.replay(["sdk"])) == CASES


# urllib is not watched, so to the gate this is an app in another process.
OUTSIDE = """
import json
from urllib.request import urlopen
from common import URL, messages

@pytest.fixture(scope="session")
def base(evalgate_proxy):
    return evalgate_proxy(f"{URL}/v1")

def ask(base, question):
    body = json.dumps({"model": "gpt-4o-mini", "messages": messages(question)}).encode()
    with urlopen(f"{base}/chat/completions", body) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]

gate = pytest.mark.evalgate(**settings("gate", controls=[]))
"""
FIRST_WORDS = """
from itertools import islice

@gate
def test_it(evalgate, base):
    def task(case):
        body = {"model": "gpt-4o-mini", "messages": messages(case.input), "stream": True}
        with urlopen(f"{base}/chat/completions", json.dumps(body).encode()) as reply:
            events = (json.loads(line[6:]) for line in reply if line.startswith(b"data: {"))
            words = (event["choices"][0]["delta"].get("content", "") for event in events)
            said = "".join(islice(words, 2 if case.id != os.getenv("READS_ON") else None))
        assert case.id != os.getenv("READS_ON") or said.endswith("done")
        return said.split()[0]

    evalgate.run(task)
"""


@pytest.mark.slow
def test_a_stream_that_the_app_closed_is_replayed_until_it_reads_on(apps, project, server):
    server.answer = lambda seen: f"{clerk(seen)} {'and so on ' * 3000}done"
    apps.write(OUTSIDE, FIRST_WORDS)
    apps.run("--evalgate-update")
    assert "done" not in project.baseline.with_suffix(".replies.jsonl").read_text()
    apps.forget()
    ran, sent = apps.run("--evalgate", READS_ON="q3")
    assert ([number_in(seen.user) for seen in sent], ran.gate["errors"]) == ([3], 0)


OTHER_ROUTES = {
    "the task also asks a local model itself": """
@gate
def test_it(evalgate, base):
    local = import_module("on_ollama").generate
    evalgate.run(lambda case: local(case.input) and ask(base, case.input))
""",
    "the judge goes through the proxy": """
@gate
def test_it(evalgate, base):
    judged = dict(metrics=[metrics.answer_correctness()], judge=dict(model="m", base_url=base))
    evalgate.run(lambda case: ask(base, case.input), **judged)
""",
    "a metric goes through the proxy": """
@gate
def test_it(evalgate, base):
    def graded(case, output):
        return output.text == ask(base, case.input)

    evalgate.run(lambda case: ask(base, case.input), metrics=[graded])
""",
    "the fixture is asked for by name": """
@gate
def test_it(evalgate, request):
    base = request.getfixturevalue("base")
    evalgate.run(lambda case: ask(base, case.input))
""",
}


def clerk_and_judge(seen):
    if "response_format" not in seen.json:
        return clerk(seen)
    data = json.loads(seen.user)
    verdict = "correct" if data["answer"] in data["expected"] else "incorrect"
    return json.dumps({"answer_correctness": {"reason": "so", "verdict": verdict}})


@pytest.mark.slow
@pytest.mark.parametrize("route", OTHER_ROUTES)
def test_each_call_is_tied_to_its_case_and_billed_once(apps, server, route):
    server.answer = clerk_and_judge
    apps.write(OUTSIDE, OTHER_ROUTES[route])
    ran, sent = apps.run("--evalgate-update", OPENAI_API_KEY="dummy")
    calls = sum(cost[role]["calls"] for cost in ran.gate["costs"] for role in ("task", "judge"))
    assert (calls, len(ran.findings("untied_calls"))) == (len(sent), 0)
