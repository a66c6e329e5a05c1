"""The system under test: hybrid search over a memory of facts, and a small reader."""

from collections.abc import Sequence
from functools import cache

import bm25s
import numpy as np
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
READER = "google/flan-t5-small"
FUSION_OFFSET = 60  # the usual constant of reciprocal rank fusion
SCORE_DECIMALS = 5  # drops the last bits of a score, which can differ between machines
LONGEST_ANSWER = 24  # tokens


@cache
def _embedder():
    return SentenceTransformer(EMBEDDER)


@cache
def _reader():
    return AutoTokenizer.from_pretrained(READER), AutoModelForSeq2SeqLM.from_pretrained(READER)


def _terms(texts: list[str]) -> list[list[str]]:
    return bm25s.tokenize(texts, stopwords="en", return_ids=False, show_progress=False)


def _best_first(scores: np.ndarray) -> np.ndarray:
    return np.argsort(-scores.round(SCORE_DECIMALS), kind="stable")


class Memory:
    def __init__(self, facts: Sequence[str]) -> None:
        self.facts = list(facts)
        self.bm25 = bm25s.BM25(dtype="float64")
        self.bm25.index(_terms(self.facts), show_progress=False)
        self.vectors = _embedder().encode(self.facts, normalize_embeddings=True)

    def search(self, question: str, k: int) -> list[str]:
        """The k best facts, by reciprocal rank fusion of BM25 and cosine similarity."""
        [terms] = _terms([question])
        dense = self.vectors @ _embedder().encode(question, normalize_embeddings=True)
        fused = np.zeros(len(self.facts))
        for scores in (self.bm25.get_scores(terms), dense):
            fused[_best_first(scores)] += 1 / (FUSION_OFFSET + 1 + np.arange(len(fused)))
        return [self.facts[i] for i in _best_first(fused)[:k]]


def read(question: str, contexts: Sequence[str]) -> str:
    tokenizer, model = _reader()
    context = "\n".join(contexts)
    prompt = f"Answer the question from the context.\n\nContext: {context}\n\nQuestion: {question}"
    tokens = tokenizer(prompt, return_tensors="pt")
    [answer] = model.generate(**tokens, max_new_tokens=LONGEST_ANSWER, do_sample=False)
    return tokenizer.decode(answer, skip_special_tokens=True)
