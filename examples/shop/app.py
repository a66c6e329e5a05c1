"""A shop's assistant on the openai SDK. It knows nothing of the gate."""

import json
import os
import re
from functools import cache
from pathlib import Path

from openai import OpenAI

CORPUS = Path(__file__).parents[2] / "fixtures" / "support" / "corpus.jsonl"
ARTICLES = [json.loads(line) for line in CORPUS.read_text(encoding="utf-8").splitlines()]
LOCAL_SERVER = "http://127.0.0.1:8080/v1"  # `make serve-model`
LONGEST_ANSWER = 200  # characters; a small model may never stop
SYSTEM = (
    "You answer a customer's question from the shop's help articles. Reply in JSON, with the "
    "title of the article that you used, and the sentence of it that answers the question."
)


@cache
def client() -> OpenAI:
    return OpenAI(base_url=os.environ.get("OPENAI_BASE_URL") or LOCAL_SERVER)


def keywords(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"[a-z]{4,}", text.lower())}


def search(question: str) -> list[dict[str, str]]:
    """The two articles that share most keywords with the question. A rare one counts for more."""
    asked = keywords(question)
    shared = [asked & keywords(f"{article['title']} {article['text']}") for article in ARTICLES]
    weight = {word: len(ARTICLES) // sum(word in s for s in shared) for s in shared for word in s}
    best_first = sorted(range(len(ARTICLES)), key=lambda i: -sum(weight[w] for w in shared[i]))
    return [ARTICLES[i] for i in best_first[:2]]


def request(question: str) -> dict:
    articles = search(question)
    found = "\n\n".join(f"{article['title']}\n{article['text']}" for article in articles)
    fields = {
        "article": {"type": "string", "enum": [article["title"] for article in articles]},
        "answer": {"type": "string", "maxLength": LONGEST_ANSWER},
    }
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    return {
        "model": "smollm2",
        "temperature": 0.2,
        "messages": [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": f"{found}\n\nQuestion: {question}"},
        ],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": schema | {"additionalProperties": False}},
        },
    }


def parse(reply: str) -> str:
    return json.loads(reply)["answer"].strip()


def ask(question: str, stream: bool = False) -> str:
    reply = client().chat.completions.create(**request(question), stream=stream)
    if stream:
        return parse("".join(c.delta.content or "" for chunk in reply for c in chunk.choices))
    return parse(reply.choices[0].message.content)
