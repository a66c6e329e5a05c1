"""Gates a support bot. Run it with `pytest --evalgate examples/support`."""

from statistics import fmean

import pytest

from examples.support.bot import search
from examples.support.changes import CONFIG, read
from pytest_evalgate import Output, controls, metric, metrics


@metric(reads="contexts")
def evidence_recall(case, output):
    """Share of the gold passages that reached the reader whole."""
    if not case.evidence:
        return None  # an unanswerable question has nothing to find
    return fmean(any(gold in context for context in output.contexts) for gold in case.evidence)


@pytest.mark.evalgate(
    cases="fixtures/support/cases.jsonl",
    metrics=[metrics.token_f1(), evidence_recall],
    controls=[controls.gold_answer()],  # slips the answer into the contexts: scores must rise
    repeats="auto",  # runs a case again only where there is doubt
    config=CONFIG,
)
def test_support_bot(evalgate):
    def answer(case, arm):
        top_k, chunk_words = arm.config["top_k"], arm.config["chunk_words"]
        contexts = arm.contexts(lambda: search(case.input, top_k=top_k, chunk_words=chunk_words))
        text = read(case.input, contexts, min_coverage=arm.config["min_coverage"])
        return Output(text=text, contexts=contexts)

    evalgate.run(answer)
