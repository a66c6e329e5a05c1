"""A pydantic-evals report, as `EvaluationReportAdapter.dump_json` writes it."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_evalgate.compare.importers.rows import ImportedRow, ScoreSource, gather
from pytest_evalgate.records.codec import digest

TOOL = "pydantic-evals"
_BY_POSITION = re.compile(r"Case \d+")


def recognises(data: dict[str, Any]) -> bool:
    cases = data.get("cases")
    if not isinstance(cases, list):
        return False
    return "failures" in data or any(
        isinstance(case, dict) and {"assertions", "scores"} <= case.keys() for case in cases[:1]
    )


def read(data: dict[str, Any], path: Path) -> ScoreSource:
    gives = defaultdict(set)  # an evaluator may name its results, and give several
    for case in data["cases"]:
        for name, result in _results(case):
            gives[digest(result.get("source"))].add(name)
    attempts = [_scored(case, gives) for case in data["cases"]]
    attempts += map(_failed, data.get("failures") or ())
    on_errors = "pydantic-evals leaves failed cases out of its averages."
    source = gather(attempts, path, TOOL, "name", on_errors)
    labels = dict.fromkeys(name for case in data["cases"] for name in case.get("labels") or ())
    return replace(source, ignored=list(labels))


def _attempt(case: dict[str, Any]) -> ImportedRow:
    name = case.get("source_case_name") or case["name"]  # a repeat is named "q1 [2/3]"
    return ImportedRow(
        name=None if _BY_POSITION.fullmatch(name) else name,
        input=case["inputs"],
        details=case.get("expected_output"),
    )


def _failed(case: dict[str, Any]) -> ImportedRow:
    return replace(_attempt(case), error=case["error_message"])


def _results(case: dict[str, Any]) -> list[tuple[str, Any]]:
    return [*case["assertions"].items(), *case["scores"].items()]


def _scored(case: dict[str, Any], gives: Mapping[str, set[str]]) -> ImportedRow:
    attempt = replace(_attempt(case), answer=case["output"])
    for name, result in _results(case):
        attempt.score(name, result["value"], result.get("reason"))
    for failure in case.get("evaluator_failures") or ():
        for name in sorted(gives.get(digest(failure.get("source"))) or [failure["name"]]):
            attempt.fail(name, failure["error_message"])
    return attempt
