"""What the manual calls `my_app`: a bot whose model knows only what it is shown."""

import contextlib
import os
from types import SimpleNamespace

import httpx

MODEL_URL = os.environ["OPENAI_BASE_URL"]
HTTP = httpx.Client(verify=False)  # loopback and plain HTTP; loading certificates is slow
FACTS = {"Returns?": "30 days", "Shipping?": "4 days"}


def search(question, k=3):
    number = question.split()[-1]
    return ["Welcome.", f"[{FACTS.get(question, f'answer{number}')}]", "Goodbye."][:k]


async def asearch(question):
    return search(question)


def generate(question, contexts, url=MODEL_URL):
    messages = [{"role": "user", "content": f"{' '.join(contexts)}\n\nQuestion: {question}"}]
    reply = HTTP.post(f"{url}/chat/completions", json={"model": "small", "messages": messages})
    return reply.raise_for_status().json()["choices"][0]["message"]["content"]


def ask(question, top_k=3):
    return generate(question, search(question, top_k))


@contextlib.contextmanager
def start_server(model_url):
    yield SimpleNamespace(ask=lambda question: generate(question, search(question), model_url))


def find_ids(question):
    return ["a", "b", f"doc{question.split()[-1]}"]


def rerank(question, ids):
    return sorted(ids, reverse=True)


def run_agent(question):
    return "Yes.", ["locate", {"name": "weather", "arguments": {"city": "Oslo"}}]


def classify(text):
    return "refund" if "money" in text else "other"
