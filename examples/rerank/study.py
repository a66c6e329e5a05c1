"""Runs the reranking study on the training queries: python -m examples.rerank.study"""

import subprocess
import sys

from examples.rerank.data import ROOT

GATE = "examples/rerank/test_rerank.py"
STEPS = {
    "Estimate the cost on 5 queries. The first run downloads two models and embeds the corpus.": [
        *("pytest", "-q", "--evalgate-smoke=5", GATE)
    ],
    "Run the study.": ["pytest", "-q", "--evalgate", GATE],
    "Look at the ledger's example of a loss.": ["pytest_evalgate", "explain"],
}


def main() -> int:
    for number, (title, command) in enumerate(STEPS.items(), 1):
        print(f"\n### {number} of {len(STEPS)}: {title}", flush=True)
        print(f"$ python -m {' '.join(command)}", flush=True)
        if status := subprocess.run([sys.executable, "-m", *command], cwd=ROOT).returncode:
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main())
