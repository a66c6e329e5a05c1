"""BM25 over the corpus of a BEIR folder, with bm25s."""

import gzip
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import bm25s
import numpy as np

SCORE_DECIMALS = 6  # drops the last bits of a score, which can differ between machines


def read_corpus(folder: Path) -> list[dict[str, str]]:
    """The documents of corpus.jsonl, or of corpus.jsonl.gz."""
    plain = folder / "corpus.jsonl"
    path, opener = (plain, open) if plain.exists() else (folder / "corpus.jsonl.gz", gzip.open)
    with opener(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def tokenize(texts: list[str]) -> list[list[str]]:
    return bm25s.tokenize(texts, stopwords="en", return_ids=False, show_progress=False)


class Retriever:
    def __init__(self, documents: Sequence[dict[str, str]], fields: Sequence[str]) -> None:
        # Ties keep this order, which is trec_eval's: by id, descending.
        documents = sorted(documents, key=lambda document: document["_id"], reverse=True)
        self.ids = [document["_id"] for document in documents]
        texts = [" ".join(document[field] for field in fields) for document in documents]
        self.index = bm25s.BM25(dtype="float64")
        self.index.index(tokenize(texts), show_progress=False)

    def search(self, query: str, k: int) -> list[str]:
        """Ids of the k best documents that share a term with the query, best first."""
        [terms] = tokenize([query])
        if not terms:
            return []
        # bm25s's own top k leaves the order of ties to the platform.
        scores = self.index.get_scores(terms).round(SCORE_DECIMALS)
        best_first = np.argsort(-scores, kind="stable")[:k]
        return [self.ids[i] for i in best_first if scores[i] > 0]


@cache
def retriever(folder: Path, fields: tuple[str, ...]) -> Retriever:
    """Built once for each choice of fields, and shared between arms."""
    return Retriever(read_corpus(folder), fields)
