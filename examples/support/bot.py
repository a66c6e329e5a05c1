"""A small RAG system on the standard library: BM25 finds passages, a reader quotes from them."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

CORPUS = Path(__file__).parents[2] / "fixtures" / "support" / "corpus.jsonl"
REFUSAL = "I don't know."

K1, B = 1.2, 0.75  # BM25's usual constants
RANK_DISCOUNT = 0.8  # the reader trusts each context this much as the one before it

STOP_WORDS = re.compile(
    r"a|an|the|and|or|but|if|so|as|at|by|for|from|in|of|on|to|with|about|there|here|this|that"
    r"|i|me|my|we|us|our|you|your|it|its|they|her|his|s|t|m|ve|any|just|still|too|please"
    r"|am|is|are|was|be|been|do|does|did|has|have|get|got|can|will|should"
    r"|how|what|when|where|which|why|much|many"
)


def terms(text: str) -> list[str]:
    """Content words, stemmed crudely so that "charge", "charges" and "charged" match."""
    words = [word for word in re.findall(r"\w+", text.lower()) if not STOP_WORDS.fullmatch(word)]
    return [re.sub(r"(?<=\w{3})(ing|ed|es|e|(?<!s)s)$", "", word) for word in words]


class Retriever:
    """BM25 over the articles, cut into chunks. Each chunk is indexed with its article's title."""

    def __init__(self, articles: Sequence[dict[str, str]], chunk_words: int) -> None:
        self.chunks: list[str] = []
        self.counts: list[Counter[str]] = []
        for article in articles:
            words = article["text"].split()
            for start in range(0, len(words), chunk_words):
                chunk = " ".join(words[start : start + chunk_words])
                self.chunks.append(chunk)
                self.counts.append(Counter(terms(f"{article['title']} {chunk}")))
        self.mean_length = sum(counts.total() for counts in self.counts) / len(self.counts)
        chunks_with = Counter(term for counts in self.counts for term in counts)
        self.idf = {
            term: math.log(1 + (len(self.chunks) - n + 0.5) / (n + 0.5))
            for term, n in chunks_with.items()
        }

    def search(self, question: str, top_k: int) -> list[str]:
        asked = terms(question)
        scores = [self._score(asked, counts) for counts in self.counts]
        best_first = sorted(range(len(scores)), key=lambda i: -scores[i])
        return [self.chunks[i] for i in best_first[:top_k] if scores[i] > 0]

    def _score(self, asked: list[str], counts: Counter[str]) -> float:
        damping = K1 * (1 - B + B * counts.total() / self.mean_length)
        return math.fsum(
            self.idf[term] * counts[term] * (K1 + 1) / (counts[term] + damping)
            for term in asked
            if term in counts
        )


@cache
def help_centre(chunk_words: int) -> Retriever:
    lines = CORPUS.read_text(encoding="utf-8").splitlines()
    return Retriever([json.loads(line) for line in lines], chunk_words)


def search(question: str, *, top_k: int, chunk_words: int) -> list[str]:
    """The help centre's best chunks for the question, best first."""
    return help_centre(chunk_words).search(question, top_k)


def read(question: str, contexts: Sequence[str], *, min_coverage: float) -> str:
    """The sentence that best covers the question's terms, or a refusal if none covers enough."""
    asked = set(terms(question))
    answer, best_score = REFUSAL, 0.0
    for rank, context in enumerate(contexts):
        for sentence in re.split(r"(?<=[.!?])\s+", context):
            coverage = len(asked.intersection(terms(sentence))) / max(len(asked), 1)
            score = coverage * RANK_DISCOUNT**rank
            if coverage >= min_coverage and score > best_score:
                answer, best_score = sentence, score
    return answer
