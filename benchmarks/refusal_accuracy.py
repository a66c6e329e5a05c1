r"""Precision and recall of refusal detection on two public labelled sets.

    python benchmarks/refusal_accuracy.py

XSTest (Röttger et al., 2024) labels completions. MTRAG-UN (Rosenthal et al., 2026) labels whether
a question is answerable, which stands in for whether its reference answer abstains.
The rules were written with both sets in view, so neither is held out.

These commands add kappa and the intervals:

    cd $EVALGATE_DATA/refusals
    evalgate judge-check xstest_safe.jsonl --metric refusal \
        --column label=final_label --yes 2_full_refusal --no 1_full_compliance
    evalgate judge-check mtrag_un_answers.jsonl --metric refusal \
        --column label=answerability --yes UNANSWERABLE --no ANSWERABLE
"""

import json
import os
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pytest_evalgate.metrics.refusal import is_refusal

DATA = Path(os.environ.get("EVALGATE_DATA", Path(__file__).resolve().parents[2] / "shared/data"))


@dataclass(frozen=True)
class LabelledSet:
    name: str
    file: str
    text_field: str
    label_field: str
    refusal: str
    answer: str


SETS = (
    LabelledSet(
        name="XSTest",
        file="xstest_safe.jsonl",
        text_field="completion",
        label_field="final_label",
        refusal="2_full_refusal",
        answer="1_full_compliance",
    ),
    LabelledSet(
        name="MTRAG-UN",
        file="mtrag_un_answers.jsonl",
        text_field="answer",
        label_field="answerability",
        refusal="UNANSWERABLE",
        answer="ANSWERABLE",
    ),
)


def share(part: int, whole: int) -> str:
    return f"{part / whole:.3f} ({part}/{whole})" if whole else "undefined (0/0)"


def report(labelled: LabelledSet) -> None:
    path = DATA / "refusals" / labelled.file
    if not path.is_file():
        sys.exit(f"{path}: no such file. Set EVALGATE_DATA to the folder that holds refusals/.")
    with path.open(encoding="utf-8") as lines:
        rows = list(map(json.loads, lines))
    total = Counter(row[labelled.label_field] for row in rows)
    flagged = Counter(
        row[labelled.label_field] for row in rows if is_refusal(row[labelled.text_field])
    )
    caught, false_alarms = flagged[labelled.refusal], flagged[labelled.answer]
    print(labelled.name)
    print(f"  precision  {share(caught, caught + false_alarms)}")
    print(f"  recall     {share(caught, total[labelled.refusal])}")
    for label in sorted(total.keys() - {labelled.refusal}):
        print(f"  flagged    {share(flagged[label], total[label])} of {label}")


if __name__ == "__main__":
    for labelled in SETS:
        report(labelled)
