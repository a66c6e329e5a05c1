"""Stands in for a pull request: DEMO_CHANGE picks one change to the bot, or none."""

import os
from collections.abc import Callable, Sequence

from examples.support import bot

SETTINGS = {"top_k": 3, "chunk_words": 100, "min_coverage": 0.3}
CHANGES = {
    "tiny-chunks": {"chunk_words": 20},
    "answer-cache": {},  # a change of code alone: see cached_by_question
    "strict-reader": {"min_coverage": 0.6},
    "two-settings": {"top_k": 5, "chunk_words": 20},  # --evalgate-ablate says which one hurts
}


def cached_by_question(reader: Callable[..., str]) -> Callable[..., str]:
    """A deliberate bug: the key leaves out the contexts, so new ones never reach the reader."""
    answers: dict[str, str] = {}

    def cached(question: str, contexts: Sequence[str], *, min_coverage: float) -> str:
        if question not in answers:
            answers[question] = reader(question, contexts, min_coverage=min_coverage)
        return answers[question]

    return cached


CHANGE = os.environ.get("DEMO_CHANGE", "")
if CHANGE and CHANGE not in CHANGES:
    raise ValueError(f"DEMO_CHANGE={CHANGE} is unknown. Unset it, or use: {', '.join(CHANGES)}.")

CONFIG = SETTINGS | CHANGES.get(CHANGE, {})
read = cached_by_question(bot.read) if CHANGE == "answer-cache" else bot.read
