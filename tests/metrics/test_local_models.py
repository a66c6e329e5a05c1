"""The local metrics on their real default models."""

import pytest

from pytest_evalgate import Case, Output, metrics
from pytest_evalgate.metrics.local.models import load
from pytest_evalgate.records.errors import RunStopped

pytestmark = pytest.mark.model

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
FACT = "Refunds are paid within nine days."
CASE = Case(id="1", input="How long does a refund take?", expected=FACT)
FILLER = " ".join(f"Shelf {n} of the warehouse holds garden tools." for n in range(70))


def test_similarity_is_the_librarys_own_cosine():
    text = "You get your money back in nine days."
    encoder = load("SentenceTransformer", EMBEDDER)
    cosine = float(encoder.similarity(encoder.encode(text), encoder.encode(FACT)))
    assert metrics.semantic_similarity()(CASE, Output(text)).value == pytest.approx(
        cosine, abs=1e-4
    )


@pytest.mark.parametrize("metric", [metrics.semantic_similarity(), metrics.embedding_relevancy()])
def test_an_answer_scores_above_a_change_of_subject(metric):
    answer = metric(CASE, Output("A refund takes nine days \ud83d")).value
    assert answer > metric(CASE, Output("Penguins live in Antarctica.")).value + 0.5


def test_the_end_of_a_long_text_is_embedded():
    similarity = metrics.semantic_similarity()
    with_facts = similarity(CASE, Output(f"{FILLER} {' '.join([FACT] * 40)}")).value
    assert with_facts > similarity(CASE, Output(FILLER)).value + 0.2


def test_entailment_tells_support_from_contradiction_and_invention():
    texts = ["A refund is paid within nine days.", "Refunds are never paid.", "Shipping is free."]
    supported, *others = (metrics.entailment()(CASE, Output(t, contexts=[FACT])) for t in texts)
    assert supported.value > 0.9
    assert all(score.value < 0.1 for score in others)


def test_a_fact_past_the_models_512_tokens_is_found():
    assert len(load("SentenceTransformer", EMBEDDER).tokenizer.tokenize(FILLER)) > 512
    found, absent = (
        metrics.entailment()(CASE, Output(FACT, contexts=[context])).value
        for context in (f"{FILLER} {FACT}", FILLER)
    )
    assert absent < 0.5 < found


def test_a_model_that_cannot_serve_stops_the_run(tmp_path):
    output = Output(FACT, contexts=[FACT])
    with pytest.raises(RunStopped, match="could not be loaded"):
        metrics.entailment(model=tmp_path)(CASE, output)
    with pytest.raises(RunStopped, match="no 'entailment' label"):
        metrics.entailment(model=EMBEDDER)(CASE, output)


def test_a_static_model_embeds_the_whole_text(tmp_path):
    import numpy as np
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({"?": 0, "north": 1, "east": 2}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.enable_truncation(3)
    weights = np.array([[0, 0], [0, 1], [1, 0]], np.float32)
    SentenceTransformer(modules=[StaticEmbedding(tokenizer, weights)]).save(
        str(tmp_path), create_model_card=False
    )
    similarity = metrics.semantic_similarity(model=tmp_path)
    case = Case(id="1", input="?", expected="north")
    texts = ["north", "east " * 3 + "north " * 4, "unknown"]
    assert [similarity(case, Output(text)).value for text in texts] == [1, 0.8, 0]
