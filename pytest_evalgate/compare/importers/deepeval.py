"""A DeepEval test run, from its results folder or .deepeval/.latest_test_run.json."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_evalgate.compare.importers.rows import ImportedRow, ScoreSource, column_name, gather
from pytest_evalgate.files.text import file_error
from pytest_evalgate.records.metric import Direction

TOOL = "DeepEval"
# What DeepEval calls a case with no name, and what pytest calls a parameter with no id.
_BY_POSITION = re.compile(r"(conversational_)?test_case_\d+|.*\[(test_case|golden)\d+\]")


def recognises(data: dict[str, Any]) -> bool:
    latest = "testRunData" in data or "testRunLink" in data
    return latest or {"testCases", "metricsScores"} <= data.keys()


def read(data: dict[str, Any], path: Path) -> ScoreSource:
    run = data.get("testRunData", data)
    if "testRunLink" in data and "testCases" not in run:
        problem = "this holds only a link to Confident AI, as it does when DeepEval is logged in"
        fix = "Give .latest_run_full.json beside it, or a file from DEEPEVAL_RESULTS_FOLDER."
        raise file_error(path, None, f"{problem}. {fix}")
    cases = [*run["testCases"], *(run.get("conversationalTestCases") or ())]
    source = gather(map(_attempt, cases), path, TOOL, "name", on_errors="")
    return replace(source, directions=_directions(cases))


def _attempt(case: dict[str, Any]) -> ImportedRow:
    turns = case.get("turns") or []
    said = [turn["content"] for turn in turns if turn["role"] == "user"]
    attempt = ImportedRow(
        name=None if _BY_POSITION.fullmatch(case["name"]) else case["name"],
        input=case["input"] if "input" in case else case.get("scenario") or said,
        details=[case.get(key) for key in ("expectedOutput", "expectedOutcome", "context")],
        answer=turns[-1]["content"] if turns else case.get("actualOutput"),
    )
    for metric in case.get("metricsData") or ():
        if metric.get("error"):
            attempt.fail(metric["name"], metric["error"])
        else:
            attempt.score(metric["name"], metric.get("score"), metric.get("reason"))
    return attempt


def _directions(cases: list[dict[str, Any]]) -> dict[str, Direction]:
    """A metric that succeeds under its threshold is better when lower, as Toxicity once was."""
    seen: defaultdict[str, set[Direction]] = defaultdict(set)
    for metric in (metric for case in cases for metric in case.get("metricsData") or ()):
        score, threshold, success = (metric.get(key) for key in ("score", "threshold", "success"))
        if (
            None not in (score, threshold, success)
            and score != threshold
            and not metric.get("error")
        ):
            seen[column_name(metric["name"])].add(
                "higher" if (score > threshold) == success else "lower"
            )
    return {name: found.pop() for name, found in seen.items() if len(found) == 1}
