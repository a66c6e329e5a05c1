"""Three orders of the same frozen candidates: the first stage's, the cross-encoder's, and both."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction

from examples.rerank import models
from examples.scifact.bm25 import Retriever
from pytest_evalgate import Output

RRF_K = 60
DEPTH = 100  # of each retriever's list
CANDIDATES = 50

# For a gate's `config`, so that its baseline and its protocol know what ran.
PINS = {
    **models.REVISIONS,
    "rrf_k": RRF_K,
    "depth": DEPTH,
    "candidates": CANDIDATES,
    "max_tokens": models.MAX_TOKENS,
}


def best_first(scores: Mapping[str, float | Fraction]) -> list[str]:
    """Ties go as in trec_eval: by id, descending."""
    return sorted(scores, key=lambda document: (scores[document], document), reverse=True)


def fuse(*rankings: Sequence[str]) -> list[str]:
    """Reciprocal rank fusion with equal weights (Cormack, Clarke and Büttcher, 2009)."""
    scores = defaultdict(Fraction)  # exact, so that a tie is a tie
    for ranking in rankings:
        for rank, document in enumerate(ranking, 1):
            scores[document] += Fraction(1, RRF_K + rank)
    return best_first(scores)


class Ranker:
    def __init__(self, documents: Sequence[dict[str, str]]) -> None:
        self.texts = {each["_id"]: f"{each['title']} {each['text']}" for each in documents}
        self.bm25 = Retriever(documents, ("title", "text"))
        self.vectors = models.embed(list(self.texts.values()))

    def candidates(self, query: str) -> list[str]:
        cosines = self.vectors @ models.embed([query])[0]
        dense = best_first(dict(zip(self.texts, cosines.tolist(), strict=True)))[:DEPTH]
        return fuse(self.bm25.search(query, DEPTH), dense)[:CANDIDATES]

    def read(self, query: str, documents: Sequence[str]) -> tuple[list[str], set[str]]:
        """The cross-encoder's order, and the documents that it could not read to the end."""
        scores, too_long = models.read_pairs(query, [self.texts[each] for each in documents])
        order = best_first(dict(zip(documents, scores.tolist(), strict=True)))
        return order, {each for each, cut in zip(documents, too_long, strict=True) if cut}

    def rank(self, case, arm) -> Output:
        """The task. Every arm orders the same candidates."""
        first = self.candidates(case.input)
        reranked, cut = self.read(case.input, first)
        orders = {"first_stage": first, "reranked": reranked, "fused": fuse(first, reranked)}
        ranking = arm.ranking(lambda: orders[arm.config["order"]])
        return Output(ranking=ranking, candidates=first, meta={"truncated": sorted(cut)})


def truncated(case, output) -> bool | None:
    """The slice: was a relevant candidate cut short? None where no candidate is relevant."""
    found = case.relevant.keys() & output.candidates
    return bool(found.intersection(output.meta["truncated"])) if found else None
