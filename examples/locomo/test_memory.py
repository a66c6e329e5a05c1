"""Gates a conversation memory on 120 LoCoMo questions. README.md has the results.

Unchanged:       pytest --evalgate examples/locomo
A blind reader:  LOCOMO_BLIND=1 pytest --evalgate-update examples/locomo
"""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from examples.locomo.data import read_conversations
from pytest_evalgate import Output, controls, metrics

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("EVALGATE_DATA", ROOT.parent / "shared" / "data")).resolve()
LOCOMO = DATA / "locomo" / "locomo10.json.gz"
# Plants a wiring fault: the contexts are retrieved and reported, but never reach the reader.
BLIND = os.environ.get("LOCOMO_BLIND") == "1"


@pytest.mark.skipif(
    not LOCOMO.exists(), reason="needs the public data set 'locomo': see docs/evidence.md"
)
@pytest.mark.skipif(not find_spec("sentence_transformers"), reason="needs the 'local' extra")
@pytest.mark.evalgate(
    metrics=[metrics.token_f1(), metrics.contains()],
    config={"top_k": 5},
    store_outputs="none",  # the baseline holds ids and scores, and none of LoCoMo's text
    early_stop=False,  # each control runs on every question
)
def test_memory(evalgate):
    from examples.locomo.pipeline import Memory, read  # torch, which collection can do without

    conversations = read_conversations(LOCOMO)
    memories = {talk.id: Memory(talk.facts) for talk in conversations}
    sources = {fact: turns for talk in conversations for fact, turns in talk.facts.items()}

    def answer(case, arm):
        memory = memories[case.group]
        contexts = arm.contexts(lambda: memory.search(case.input, arm.config["top_k"]))
        return Output(text=read(case.input, [] if BLIND else contexts), contexts=contexts)

    evalgate.run(
        answer,
        cases=[case for talk in conversations for case in talk.cases],
        controls=[controls.gold_answer(), controls.verbatim(sources), controls.oracle_evidence()],
    )
