"""The parts of examples/rerank, and the whole on a small corpus."""

import numpy as np
import pytest

from examples.rerank import data, models, store
from examples.rerank.ranker import Ranker, fuse, truncated
from examples.scifact.bm25 import read_corpus
from pytest_evalgate import Case, Output, metrics
from pytest_evalgate.protocol.file import read_protocol
from pytest_evalgate.protocol.lock import check_locked, read_lock


def test_fusion_rewards_agreement_and_breaks_ties_by_id():
    # b has 2/62. a and d have 1/61 each, and c has 1/63.
    assert fuse(["a", "b", "c"], ["d", "b"]) == ["b", "d", "a", "c"]


def test_queries_are_grouped_through_a_shared_document():
    relevant = {"1": {"a": 1}, "2": {"b": 1}, "3": {"c": 1}, "4": {"a": 1, "b": 1}}
    assert data.groups(relevant) == {"1": "1", "2": "1", "3": "3", "4": "1"}


@pytest.mark.parametrize(("relevant", "expected"), [("a", True), ("b", False), ("z", None)])
def test_the_slice_is_about_relevant_candidates(relevant, expected):
    output = Output(candidates=["a", "b"], meta={"truncated": ["a"]})
    assert truncated(Case(id="1", input="", relevant={relevant: 1}), output) is expected


def test_the_store_survives_an_interruption_and_keeps_pins_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "CHUNK", 2)
    path, seen = tmp_path / "store.sqlite", []

    def lengths(texts):
        if "stop" in texts:
            raise KeyboardInterrupt
        seen.extend(texts)
        return [[len(text)] for text in texts]

    with pytest.raises(KeyboardInterrupt):
        store.remembered(path, "one", ["a", "bb", "stop"], lengths)
    assert store.remembered(path, "one", ["ccc", "bb", "a"], lengths).tolist() == [[3], [2], [1]]
    store.remembered(path, "two", ["a"], lengths)
    assert seen == ["a", "bb", "ccc", "a"]


def test_the_committed_protocol_is_locked_with_the_examples_pins():
    path = data.ROOT / "examples" / "rerank" / "fusion.yaml"
    protocol = read_protocol(path)
    check_locked(protocol, read_lock(path))
    assert protocol.terms.models == models.REVISIONS
    assert set(protocol.terms.data.values()) > set(data.SHA256.values())


def test_the_study_draws_training_queries_alone_from_pinned_files(public_data, tmp_path):
    assert (data.unpinned(public_data("scifact")), len(data.unpinned(tmp_path))) == ([], 3)
    ids = {case["id"] for case in data.cases("train", data.TRAINING_QUERIES)}
    assert (len(ids), ids & data.judgements("test").keys()) == (100, set())


@pytest.fixture(scope="module")
def loaded():
    """Before pytester starts, which would forget that torch was imported."""
    return models.embedder(), models.reranker()


@pytest.mark.model
def test_the_real_models_rank_a_small_corpus(loaded, public_data, project, tmp_path, monkeypatch):
    monkeypatch.setattr(models, "STORE", tmp_path / "store.sqlite")
    corpus, cases = read_corpus(public_data("scifact")), data.cases("train", 6)
    relevant = {document for case in cases for document in case["relevant"]}
    longest = max(corpus, key=lambda document: len(document["text"]))
    ranker = Ranker([longest, *(document for document in corpus if document["_id"] in relevant)])
    gate = project.record(
        ranker.rank,
        cases=cases,
        metrics=[metrics.ndcg(k=10)],
        config={"order": "reranked"},
        configs={"first_stage": {"order": "first_stage"}, "fused": {"order": "fused"}},
        reference="first_stage",
        slices=[truncated],
    ).gate
    ledger = gate["diagnosis"]["ledger"]
    assert (ledger["n"], ledger["oracle"]) == (6, 1)
    assert min(ledger["achieved"], ledger["reference_ndcg"]) > 0.8  # by chance, about 0.5
    assert np.linalg.norm(ranker.vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert longest["_id"] in ranker.read(cases[0]["input"], [longest["_id"]])[1]
