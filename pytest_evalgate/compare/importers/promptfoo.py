"""The file of `promptfoo eval -o FILE.json`."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from pytest_evalgate.compare.importers.rows import ImportedRow, ScoreSource, column_name, gather
from pytest_evalgate.files.text import file_error, shown
from pytest_evalgate.text.words import clip

TOOL = "promptfoo"
_CRASHED = 2  # a failureReason. `error` is also set when an assertion merely fails.
# The assertions that ask a model or a service. Only some mark its failure with `graderError`.
_GRADED = re.compile(
    r"(not-)?(answer-relevance|classifier|context-.*|conversation-relevance|factuality|g-eval"
    r"|llm-rubric|model-graded-.*|moderation|pi|search-rubric|select-best|similar.*|webhook"
    r"|trajectory:goal-success)"
)
# How promptfoo's providers and graders start a reason that is no verdict.
_NO_VERDICT = re.compile(
    r"(\w+ ){0,2}API (call |response )?error(:| \d)|(\w+ ){0,2}API key is (required|not set)"
    r"|(Ollama|Service|Vertex AI|Webhook) error:|Rate limit exceeded:|Malformed response data:"
    r"|(No output|No embedding|Embedding not found)$|Unknown error fetching |Failed to call "
    r"|Could not perform remote grading|Search rubric evaluation failed:|Error parsing output:"
    r"|Model grader produced a malformed|Invalid (select-best verdict|similarity score):"
)

_Result = dict[str, Any]


def recognises(data: dict[str, Any]) -> bool:
    summary = data.get("results")
    return isinstance(summary, dict) and {"results", "stats"} <= summary.keys()


def read(data: dict[str, Any], path: Path, pick: str | None) -> ScoreSource:
    rows = _one_system(data["results"]["results"], path, pick)
    on_errors = "promptfoo leaves errors out of its named scores."
    return gather(map(_attempt, rows), path, TOOL, "description", on_errors)


def _one_system(rows: list[_Result], path: Path, pick: str | None) -> list[_Result]:
    """A system is a provider with a prompt: one column of promptfoo's table."""
    systems = defaultdict(list)
    for row in rows:
        systems[row["promptIdx"] + 1].append(row)
    chosen = [
        own for number, own in systems.items() if pick in (None, str(number), _provider(own[0]))
    ]
    if len(chosen) == 1 or not rows:
        return chosen[0] if rows else []
    choices = "; ".join(
        f"#{number} is {_provider(own[0])} with prompt {clip(own[0]['prompt']['label'], 40)!r}"
        for number, own in sorted(systems.items())
    )
    problem = "this holds several providers or prompts" if chosen else f"there is no #{pick}"
    raise file_error(path, None, f"{problem}: {choices}. Pick one, as in {shown(path)}#1.")


def _provider(row: _Result) -> str:
    return str(row["provider"].get("label") or row["provider"]["id"])


def _attempt(row: _Result) -> ImportedRow:
    test, grading = row["testCase"], row.get("gradingResult") or {}
    # promptfoo's own variables, such as __repeatIndex, differ between runs.
    given = {k: v for k, v in (test.get("vars") or {}).items() if not k.startswith("_")}
    attempt = ImportedRow(
        name=test.get("description"),
        input=next(iter(given.values())) if len(given) == 1 else given,
        details=[[check.get("type"), check.get("value")] for check in test.get("assert") or ()],
        answer=(row.get("response") or {}).get("output"),
    )
    if row.get("failureReason") == _CRASHED or (row.get("error") and not grading):
        attempt.error = row.get("error") or "the provider failed"
        return attempt
    checks = grading.get("componentResults") or []
    named = row.get("namedScores") or {}
    for metric, value in named.items():
        own = [check for check in checks if (check.get("assertion") or {}).get("metric") == metric]
        _score(attempt, metric, value, own)
    for metric, value in (("pass", row["success"]), ("score", row["score"])):
        if metric not in map(column_name, named):
            _score(attempt, metric, value, checks)
    return attempt


def _grader_failed(check: _Result) -> bool:
    kind, reason = (check.get("assertion") or {}).get("type"), check.get("reason")
    unmarked = _GRADED.fullmatch(str(kind)) and _NO_VERDICT.match(str(reason))
    return bool(unmarked or (check.get("metadata") or {}).get("graderError"))


def _score(attempt: ImportedRow, metric: str, value: Any, checks: list[_Result]) -> None:
    """promptfoo scores 0 when its grader is down, which would read as a regression."""
    if broken := list(filter(_grader_failed, checks)):
        attempt.fail(metric, broken[0].get("reason"))
        return
    telling = [check for check in checks if not check.get("pass")] or checks
    reasons = dict.fromkeys(check.get("reason") for check in telling)
    attempt.score(metric, value, "; ".join(r for r in reasons if r and r != "Assertion passed"))
