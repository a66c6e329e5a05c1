"""One gate, one baseline, four pull requests. Run `python -m examples.support.demo`."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PYTEST_ARGUMENTS = ["--evalgate", "examples/support", "-q", "--no-header", "--tb=no"]


class PullRequest(NamedTuple):
    change: str  # the value of DEMO_CHANGE
    title: str
    expected_verdict: str
    explanation: str


PULL_REQUESTS = [
    PullRequest(
        "",
        "Nothing changed",
        "pass",
        "A support bot answers customers' questions from a shop's help centre.\n"
        "It is the same bot that recorded the baseline, so the gate should pass.",
    ),
    PullRequest(
        "tiny-chunks",
        "Smaller chunks, to save tokens",
        "regressed",
        "The articles are now cut into tiny chunks, which splits sentences in two.\n"
        "The gate should report a regression, and name the setting and the worst cases.",
    ),
    PullRequest(
        "answer-cache",
        "A cache keyed by the question alone",
        "invalid",
        "No score moves, but new contexts no longer reach the reader. The control hands\n"
        "it the right answer and nothing improves, so the gate should not go green.",
    ),
    PullRequest(
        "strict-reader",
        "A reader that refuses more",
        "regressed",
        'The bot says "I don\'t know." more often, which looks good if refusals count as\n'
        "correct. The gate should report a regression, and show that inflation.",
    ),
]


def run_gate(change: str) -> str:
    """Runs pytest, which prints its own report, and returns the verdict."""
    with TemporaryDirectory() as folder:
        result = Path(folder) / "result.json"
        subprocess.run(
            [sys.executable, "-m", "pytest", *PYTEST_ARGUMENTS, f"--evalgate-json={result}"],
            cwd=ROOT,
            env=os.environ | {"DEMO_CHANGE": change},
            check=False,
        )
        if not result.exists():
            return "no result"
        return json.loads(result.read_text(encoding="utf-8"))["verdict"]


def introduce(number: int, pull_request: PullRequest) -> None:
    variable = f"DEMO_CHANGE={pull_request.change} " if pull_request.change else ""
    print(f"\n### {number} of {len(PULL_REQUESTS)}: {pull_request.title}")
    print(pull_request.explanation)
    print(f"\n$ {variable}pytest --evalgate examples/support", flush=True)


def main() -> int:
    verdicts = {}
    for number, pull_request in enumerate(PULL_REQUESTS, start=1):
        introduce(number, pull_request)
        verdicts[pull_request] = run_gate(pull_request.change)

    print("\n### Summary")
    for pull_request, verdict in verdicts.items():
        expected = pull_request.expected_verdict
        remark = "as expected" if verdict == expected else f"WRONG: expected {expected}"
        print(f"{pull_request.title:<38}{verdict:<11}{remark}")
    return int(any(verdict != each.expected_verdict for each, verdict in verdicts.items()))


if __name__ == "__main__":
    sys.exit(main())
