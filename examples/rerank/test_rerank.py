"""What does a cross-encoder do to 100 of SciFact's training queries? See README.md."""

import pytest

from examples.rerank import data
from examples.rerank.ranker import PINS, truncated
from pytest_evalgate import controls, metrics


@pytest.mark.evalgate(
    metrics=[metrics.ndcg(k=10)],
    controls=[controls.oracle_evidence()],
    config={"order": "reranked", **PINS},
    configs={"first_stage": {"order": "first_stage"}, "fused": {"order": "fused"}},
    reference="first_stage",
    slices=[truncated],
    store_outputs="none",  # the baseline holds ids and scores, and none of SciFact's text
)
def test_reranker(evalgate, ranker):
    evalgate.run(ranker.rank, cases=data.cases("train", data.TRAINING_QUERIES))
