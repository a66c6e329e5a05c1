"""Runs the reranking study on the training queries: python -m examples.rerank.study"""

import json
import subprocess
import sys

from examples.rerank.data import ROOT

GATE = "examples/rerank/test_rerank.py"
RESULT = "build/scifact.json"


def step(title: str, *command: str) -> None:
    print(f"\n### {title}\n$ python -m {' '.join(command)}", flush=True)
    if status := subprocess.run([sys.executable, "-m", *command], cwd=ROOT).returncode:
        sys.exit(status)


def main() -> None:
    estimate = "Estimate the cost. The first run downloads two models and embeds the corpus."
    step(estimate, "pytest", "-q", "--evalgate-smoke=5", GATE)
    step("Run the study.", "pytest", "-q", "--evalgate", GATE, f"--evalgate-json={RESULT}")
    [gate] = json.loads((ROOT / RESULT).read_text("utf-8"))["gates"]
    loss = gate["diagnosis"]["ledger"]["examples"]["worse"]
    step(
        "Look at the ledger's example of a loss.",
        "pytest_evalgate",
        "explain",
        RESULT,
        "--case",
        loss,
    )


if __name__ == "__main__":
    main()
