"""How well word overlap finds unsupported answers, on three public sets that people labelled.

    python benchmarks/attribution_accuracy.py

RAGTruth QA (Niu et al., 2024), MTRAG (Katsis et al., 2025) and FaithBench (Bao et al., 2025).
Units and thresholds are compared on the development half. The held-out half sees only the rule
that ships. A question, conversation or source text lies wholly in one half.

Unsupported means a marked span in RAGTruth, a median faithfulness under 3 of 4 in MTRAG, and a
worst label of "Unwanted" in FaithBench. MTRAG's answers with no contexts and FaithBench's
"Questionable" ones are left out. The choice goes by balanced accuracy, as a mean over the sets:
words tie with character 4-grams, and cost less.
"""

import gzip
import hashlib
import json
import os
import sys
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from pytest_evalgate.diagnose import attribution as overlap

DATA = Path(os.environ.get("EVALGATE_DATA", Path(__file__).resolve().parents[2] / "shared/data"))
THRESHOLDS = [step / 20 for step in range(1, 20)]


class Answer(NamedTuple):
    group: str
    text: str
    contexts: list[str]
    unsupported: bool

    @property
    def held_out(self):
        return hashlib.sha256(self.group.encode()).digest()[0] % 2 == 1


def character_fourgrams(words):
    text = " ".join(words)
    return {text[start : start + 4] for start in range(len(text) - 3)}


UNITS = {
    "character bigrams": overlap.character_bigrams,
    "character 4-grams": character_fourgrams,
    "words": set,
    "content words": lambda words: set(words) - overlap.FUNCTION_WORDS,
    "word bigrams": lambda words: set(pairwise(words)),
}


def rows(name):
    path = DATA / "faithfulness" / f"{name}.jsonl.gz"
    if not path.exists():
        sys.exit(f"{path} is missing. See docs/evidence.md.")
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def labelled_sets():
    return {
        "RAGTruth": [
            Answer(str(row["id"]), row["answer"], [row["passages"]], row["hallucinated"])
            for row in rows("ragtruth_qa")
        ],
        "MTRAG": [
            Answer(row["group"], row["answer"], row["contexts"], row["faithfulness_median"] < 3)
            for row in rows("mtrag_human")
            if row["contexts"]
        ],
        "FaithBench": [
            Answer(row["group"], row["summary"], [row["source"]], row["worst_label"] == "Unwanted")
            for row in rows("faithbench")
            if row["worst_label"] != "Questionable"
        ],
    }


def least_overlap(answer, units):
    known = units(overlap.words("\n".join(answer.contexts)))
    claims = [
        units(words)
        for words in map(overlap.words, overlap.statements(answer.text))
        if len(set(words) - overlap.FUNCTION_WORDS) >= overlap.FEWEST_CONTENT_WORDS
    ]
    return min((len(claim & known) / len(claim) for claim in claims), default=1)


def share_flagged(answers, flags, unsupported):
    return fmean(f for a, f in zip(answers, flags, strict=True) if a.unsupported == unsupported)


def balanced_accuracy(answers, flags):
    return (share_flagged(answers, flags, True) + 1 - share_flagged(answers, flags, False)) / 2


def compare_units(sets):
    print("Development half: balanced accuracy, as a mean over the sets")
    print(f"{'unit':<18} {'best threshold':>14} {'accuracy':>9}")
    for name, units in UNITS.items():
        scored = [(own, [least_overlap(answer, units) for answer in own]) for own in sets]
        accuracy = {
            threshold: fmean(
                balanced_accuracy(own, [least < threshold for least in overlaps])
                for own, overlaps in scored
            )
            for threshold in THRESHOLDS
        }
        best = max(accuracy, key=accuracy.get)
        print(f"{name:<18} {best:>14.2f} {accuracy[best]:>9.3f}")


def report(sets):
    print(f"\nHeld-out half: words at {overlap.ENGLISH_THRESHOLD}")
    print("set         answers unsupported flagged precision recall false alarms balanced")
    for name, answers in sets.items():
        flags = [overlap.Contexts(a.contexts).supports(a.text) is False for a in answers]
        precision = fmean(a.unsupported for a, flag in zip(answers, flags, strict=True) if flag)
        print(
            f"{name:<11} {len(answers):>7} {sum(a.unsupported for a in answers):>11} "
            f"{sum(flags):>7} {precision:>9.2f} {share_flagged(answers, flags, True):>6.2f} "
            f"{share_flagged(answers, flags, False):>12.2f} "
            f"{balanced_accuracy(answers, flags):>8.2f}"
        )


if __name__ == "__main__":
    every = labelled_sets()
    compare_units([[a for a in answers if not a.held_out] for answers in every.values()])
    report({name: [a for a in answers if a.held_out] for name, answers in every.items()})
