"""An app that knows nothing of the gate, and a model that knows its answers."""

import json
import re
from dataclasses import dataclass, field

import genai_prices  # noqa: F401 (pytester forgets what a run imports)
import httpx

from pytest_evalgate import metrics
from tests.audit.forging import audit_in
from tests.project import questions

KEY = "key-0123456789-of-the-app-itself"
SYSTEM = "You are a careful clerk. Read what was found, and quote it."
GATE = {"cases": questions(20), "metrics": [metrics.exact_match()]}
HTTP = httpx.Client(verify=False)  # loopback and plain HTTP; loading certificates is slow


def number_in(text):
    return int(re.search(r"question (\d+)", text)[1])


def knowing(wrong=()):
    def answer(seen):
        number = number_in(seen.user)
        return (
            f"mistake{number}"
            if number in wrong or "be brief" in seen.system
            else f"answer{number}"
        )

    return answer


@dataclass
class Bot:
    url: str
    key: str = KEY
    system: str = SYSTEM
    model: str = "gpt-4o-mini"
    extra: dict = field(default_factory=dict)
    reworded: tuple = ()  # the numbers of the questions that get another prompt
    parse: callable = str.strip

    def __call__(self, case):
        more = " Think first." * (number_in(case.input) in self.reworded)
        return self.parse(self.say(f"Answer this: {case.input}{more}"))

    def request(self, user, *later, **fields):
        messages = [{"role": "system", "content": self.system}, {"role": "user", "content": user}]
        body = {"model": self.model, "messages": [*messages, *later], **self.extra, **fields}
        headers = {"authorization": f"Bearer {self.key}"}
        return {"url": f"{self.url}/v1/chat/completions", "json": body, "headers": headers}

    def message(self, user, *later, **fields):
        reply = HTTP.post(**self.request(user, *later, **fields)).raise_for_status()
        return reply.json()["choices"][0]["message"]

    def say(self, user):
        return self.message(user)["content"]

    def stream(self, user):
        with HTTP.stream("POST", **self.request(user, stream=True)) as reply:
            for line in reply.iter_lines():
                if line.startswith("data: {") and (choices := json.loads(line[6:])["choices"]):
                    yield choices[0]["delta"].get("content") or ""

    def embed(self, texts):
        body = {"model": "text-embedding-3-small", "input": texts}
        reply = HTTP.post(f"{self.url}/v1/embeddings", json=body).raise_for_status()
        return [item["embedding"] for item in reply.json()["data"]]

    def with_tools(self, question, run_tool):
        later, tools = (
            [],
            [{"type": "function", "function": {"name": n}} for n in ("find", "guess")],
        )
        while calls := (message := self.message(question, *later, tools=tools)).get("tool_calls"):
            result = run_tool(calls[0]["function"]["name"])
            later += [message, {"role": "tool", "tool_call_id": calls[0]["id"], "content": result}]
        return message["content"]


def paid(server, run, *arguments, **keywords):
    """The run, and how many requests reached the model in it."""
    before = len(server.requests)
    return run(*arguments, **keywords), len(server.requests) - before


def audited(project, ran):
    audit = audit_in(project.root, ran.result)
    assert audit.status == 0, audit.output
    return ran


def outputs(ran):
    cases = ran.gate["runs"]["candidate"]["cases"]
    return [trial["output"] for case in cases for trial in case["trials"]]


def bill(ran, arm="candidate", role="task"):
    return {cost["arm"]: cost[role] for cost in ran.gate["costs"]}[arm]
