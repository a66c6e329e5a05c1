r"""AUC and time of `context_overlap()` on three public sets with faithfulness labels.

    python benchmarks/overlap_accuracy.py

Each set is scored whole, and on the sample that docs/evidence.md gives for `entailment()`.
These commands measure that metric, or a judge with `--metric faithfulness`:

    cd $EVALGATE_DATA/faithfulness
    evalgate judge-check ragtruth_qa.jsonl.gz --metric entailment --sample 100 \
        --column label=hallucinated --yes false
    evalgate judge-check mtrag_human.jsonl.gz --metric entailment --sample 60 \
        --column label=faithfulness_median --no 1 --no 2
    evalgate judge-check faithbench.jsonl.gz --metric entailment --sample 60 \
        --column label=worst_label --column output=summary --column contexts=source \
        --yes Consistent --yes Benign --no Unwanted

In MTRAG, faithful is a median rating of 3 or more, of 4. FaithBench's 77 "Questionable" rows are
left out.
"""

import os
import sys
import time
from pathlib import Path

from pytest_evalgate import metrics
from pytest_evalgate.agreement.labels import read_labels
from pytest_evalgate.agreement.measure import check_agreement

DATA = Path(os.environ.get("EVALGATE_DATA", Path(__file__).resolve().parents[2] / "shared/data"))
SUMMARIES = {"label": "worst_label", "output": "summary", "contexts": "source"}
# The file, its columns, the labels for yes and for no, and the sample's size.
SETS = (
    ("ragtruth_qa", {"label": "hallucinated"}, ["false"], [], 100),
    ("mtrag_human", {"label": "faithfulness_median"}, [], ["1", "2"], 60),
    ("faithbench", SUMMARIES, ["Consistent", "Benign"], ["Unwanted"], 60),
)


def main() -> None:
    for name, columns, yes, no, size in SETS:
        path = DATA / "faithfulness" / f"{name}.jsonl.gz"
        if not path.is_file():
            sys.exit(f"{path}: no such file. Set EVALGATE_DATA to the folder with faithfulness/.")
        labels = read_labels(path, columns, yes, no)
        for sample in (size, None):
            found = check_agreement(labels, metrics.context_overlap(), sample=sample)
            auc, counts = found.figures["auc"], found.counts
            print(
                f"{name}, {found.n} rows ({counts.true_yes + counts.false_no} faithful): "
                f"AUC {auc.value:.3f} [{auc.ci_low:.3f}, {auc.ci_high:.3f}]"
            )
        metric, start = metrics.context_overlap(), time.process_time()
        for row in labels.rows:
            metric(row.case, row.output)
        print(f"  {1000 * (time.process_time() - start) / len(labels.rows):.1f} ms of CPU a row")


if __name__ == "__main__":
    main()
