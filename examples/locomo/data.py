"""LoCoMo's conversations as a memory of facts, and its questions as cases."""

import gzip
import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

QUESTIONS_PER_CONVERSATION = 12
ADVERSARIAL = 5  # the category whose questions have no answer


@dataclass(frozen=True)
class Conversation:
    id: str
    facts: dict[str, list[str]]  # each extracted fact, with the turns that it came from
    cases: list[dict[str, Any]]


def read_conversations(path: Path) -> list[Conversation]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [_conversation(sample) for sample in json.load(file)]


def _conversation(sample: dict[str, Any]) -> Conversation:
    talk = sample["conversation"]
    # Many questions ask when, so each turn and fact carries the day of its session.
    days = {s: talk[f"{s}_date_time"].partition(" on ")[2] for s in talk if s[-1].isdigit()}
    turns = {
        turn["dia_id"]: f"({day}) {turn['speaker']}: {turn['text']}"
        for session, day in days.items()
        for turn in talk[session]
    }
    facts = {
        # A source is one turn's id, a list of ids, or several in one string.
        f"({day}) {fact}": [turns[i] for i in re.findall(r"D\d+:\d+", str(source)) if i in turns]
        for session, day in days.items()
        for observed in sample["observation"][f"{session}_observation"].values()
        for fact, source in observed
    }
    return Conversation(sample["sample_id"], facts, _chosen_cases(sample, turns))


def _chosen_cases(sample: dict[str, Any], turns: dict[str, str]) -> list[dict[str, Any]]:
    """Chosen by the hash of their ids, so that no score has a say."""
    cases = [
        {
            "id": f"{sample['sample_id']}/{index}",
            "group": sample["sample_id"],
            "input": qa["question"],
            "expected": str(qa["answer"]),
            "evidence": [turns[i] for i in qa["evidence"]],
            "tags": [f"category={qa['category']}"],
        }
        for index, qa in enumerate(sample["qa"])
        if qa["category"] != ADVERSARIAL and qa["evidence"] and turns.keys() >= set(qa["evidence"])
    ]
    cases.sort(key=lambda case: hashlib.sha256(case["id"].encode()).digest())
    return cases[:QUESTIONS_PER_CONVERSATION]
