"""Gates BM25 on SciFact's 300 test queries. docs/evidence.md says where to get them.

Unchanged:    pytest --evalgate examples/scifact
Titles only:  SCIFACT_FIELDS=title pytest --evalgate examples/scifact
"""

import os
from pathlib import Path

import pytest

from examples.scifact.bm25 import retriever
from pytest_evalgate import Output, controls, metrics

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("EVALGATE_DATA", ROOT.parent / "shared" / "data")).resolve()
SCIFACT = DATA / "scifact"
FIELDS = os.environ.get("SCIFACT_FIELDS") or "title,text"


@pytest.mark.skipif(
    not SCIFACT.exists(), reason="needs the public data set 'scifact': see docs/evidence.md"
)
@pytest.mark.evalgate(
    cases=SCIFACT,
    metrics=[metrics.ndcg(k=10), metrics.recall(k=10)],
    controls=[controls.oracle_evidence()],
    repeats="auto",
    config={"fields": FIELDS},
    store_outputs="none",  # the baseline holds ids and scores, and none of SciFact's text
)
def test_bm25(evalgate):
    def rank(case, arm):
        bm25 = retriever(SCIFACT, tuple(arm.config["fields"].split(",")))
        return Output(ranking=arm.ranking(lambda: bm25.search(case.input, k=10)))

    evalgate.run(rank)
