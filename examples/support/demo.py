"""Six pull requests against two small apps. Run `python -m examples.support.demo`."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PYTEST_ARGUMENTS = ["-q", "--no-header", "--tb=no"]
# An SDK won't start with no key. With no URL, the shop falls back on loopback.
NO_MODEL = {"OPENAI_API_KEY": "placeholder", "OPENAI_BASE_URL": ""}


class PullRequest(NamedTuple):
    change: str  # the value of DEMO_CHANGE
    title: str
    expected_verdict: str
    explanation: str
    folder: str = "examples/support"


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
        "correct. The gate should report a regression, and count the refusals as wrong.",
    ),
    PullRequest(
        "",
        "An app on the openai SDK, unchanged",
        "pass",
        "This app knows nothing of the gate. Its model's replies were recorded, so with no\n"
        "server and no key its code still runs. The gate should pass, for 0 calls.",
        "examples/shop",
    ),
    PullRequest(
        "broken-parser",
        "That app, with a broken parser",
        "regressed",
        "It now takes the wrong field of the reply. Its requests are the same, so they are\n"
        "all replayed. The gate should report a regression, for 0 calls.",
        "examples/shop",
    ),
]


def run_gate(pull_request: PullRequest) -> str:
    """Runs pytest, which prints its own report, and returns the verdict."""
    with TemporaryDirectory() as folder:
        result = Path(folder) / "result.json"
        options = ["--evalgate", pull_request.folder, f"--evalgate-json={result}"]
        subprocess.run(
            [sys.executable, "-m", "pytest", *options, *PYTEST_ARGUMENTS],
            cwd=ROOT,
            env=os.environ | NO_MODEL | {"DEMO_CHANGE": pull_request.change},
            check=False,
        )
        if not result.exists():
            return "no result"
        return json.loads(result.read_text(encoding="utf-8"))["verdict"]


def introduce(number: int, pull_request: PullRequest) -> None:
    variable = f"DEMO_CHANGE={pull_request.change} " if pull_request.change else ""
    if pull_request.folder == "examples/shop":
        variable += "OPENAI_API_KEY=placeholder "
    print(f"\n### {number} of {len(PULL_REQUESTS)}: {pull_request.title}")
    print(pull_request.explanation)
    print(f"\n$ {variable}pytest --evalgate {pull_request.folder}", flush=True)


def main() -> int:
    verdicts = {}
    for number, pull_request in enumerate(PULL_REQUESTS, start=1):
        introduce(number, pull_request)
        verdicts[pull_request] = run_gate(pull_request)

    print("\n### Summary")
    for pull_request, verdict in verdicts.items():
        expected = pull_request.expected_verdict
        remark = "as expected" if verdict == expected else f"WRONG: expected {expected}"
        print(f"{pull_request.title:<38}{verdict:<11}{remark}")
    return int(any(verdict != each.expected_verdict for each, verdict in verdicts.items()))


if __name__ == "__main__":
    sys.exit(main())
