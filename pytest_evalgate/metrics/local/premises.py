"""Finds, in all of an output's contexts, the few sentences that could support a claim.

Entailment models learn from premises of a sentence or two. Shown a paragraph, they miss even a
sentence that was copied from it, and to show them every sentence in turn takes minutes a case.
"""

import math
from collections import Counter
from collections.abc import Sequence
from heapq import nlargest

from pytest_evalgate.metrics.tokenizer import split_sentences, stem, tokenize

_CANDIDATES = 3


class Sources:
    def __init__(self, contexts: Sequence[str]) -> None:
        self._before: dict[str, str] = {}  # each sentence, with the one before it in its context
        for context in contexts:
            sentences = split_sentences(context)
            for before, sentence in zip(["", *sentences], sentences, strict=False):
                self._before.setdefault(sentence, before)
        self.sentences = list(self._before)
        self._terms = [_terms(sentence) for sentence in self.sentences]
        holding = Counter(term for terms in self._terms for term in terms)
        self._rarity = {term: math.log(1 + len(self._terms) / n) for term, n in holding.items()}

    def premises(self, claim: str) -> list[str]:
        """The sentences that share the most rare words with the claim, alone and in two pairs."""
        wanted = _terms(claim)

        def closeness(index: int) -> tuple[float, int]:
            terms = self._terms[index]
            return math.fsum(self._rarity[term] for term in wanted & terms), -len(terms)

        nearest = nlargest(_CANDIDATES, range(len(self.sentences)), key=closeness)
        alone = [self.sentences[index] for index in nearest]
        with_antecedent = f"{self._before[alone[0]]} {alone[0]}".lstrip()
        best_two = " ".join(self.sentences[index] for index in sorted(nearest[:2]))
        return list(dict.fromkeys([*alone, with_antecedent, best_two]))


def _terms(text: str) -> set[str]:
    return set(map(stem, tokenize(text)))
