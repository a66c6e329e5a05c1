"""The hypothesis of fusion.yaml. Only --evalgate-confirm runs the test queries, and records it."""

import pytest

from examples.rerank import data
from examples.rerank.ranker import PINS
from pytest_evalgate import controls, metrics


@pytest.mark.evalgate(
    protocol="examples/rerank/fusion.yaml",
    metrics=[metrics.ndcg(k=10)],
    controls=[controls.oracle_evidence()],
    config={"order": "fused", **PINS},
    configs={"first_stage": {"order": "first_stage"}, "reranked": {"order": "reranked"}},
    store_outputs="none",
)
def test_fusion(evalgate, ranker):
    held_out = [{**case, "tags": ["test"]} for case in data.cases("test")]
    evalgate.run(ranker.rank, cases=data.cases("train", data.TRAINING_QUERIES) + held_out)
