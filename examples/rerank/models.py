"""The two models, each pinned to a revision. They load at their first use."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from examples.rerank.store import remembered

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
REVISIONS = {
    EMBEDDER: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    RERANKER: "233902d25c440f23af6f7d6e94d2946bac0bee0a",
}
MAX_TOKENS = 512  # of a query and a document together
BATCH = 4  # on a CPU, larger batches only add padding
STORE = Path(__file__).parents[2] / ".models" / "rerank.sqlite"


@cache
def embedder():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(EMBEDDER, revision=REVISIONS[EMBEDDER])


@cache
def reranker():
    from sentence_transformers import CrossEncoder

    return CrossEncoder(RERANKER, revision=REVISIONS[RERANKER], max_length=MAX_TOKENS)


def embed(texts: Sequence[str]) -> np.ndarray:
    """A unit vector for each text."""

    def compute(new):
        return embedder().encode(
            new, batch_size=BATCH, normalize_embeddings=True, show_progress_bar=False
        )

    return remembered(STORE, f"{EMBEDDER}@{REVISIONS[EMBEDDER]}", texts, compute)


def read_pairs(query: str, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """For each text, the cross-encoder's score, and whether the pair was too long to read whole."""

    def compute(new):
        scores = reranker().predict(new, batch_size=BATCH, show_progress_bar=False)
        lengths = [len(reranker().tokenizer(*pair, verbose=False)["input_ids"]) for pair in new]
        return zip(scores, lengths, strict=True)

    pin = f"{RERANKER}@{REVISIONS[RERANKER]}:{MAX_TOKENS}"
    scores, lengths = remembered(STORE, pin, [(query, text) for text in texts], compute).T
    return scores, lengths > MAX_TOKENS
