"""An Inspect log, as .json or as an .eval archive."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_evalgate.compare.importers.rows import ImportedRow, ScoreSource, column_name, gather
from pytest_evalgate.compare.importers.zipped_json import ZippedJson
from pytest_evalgate.files.text import file_error
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.runs import overall_mean
from pytest_evalgate.text.words import number

TOOL = "Inspect"
# As in Inspect's value_to_float: correct, partial, incorrect and no answer.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}

Json = dict[str, Any]


def recognises(data: Json) -> bool:
    return isinstance(data.get("eval"), dict) and "task" in data["eval"]


def read(data: Json, path: Path) -> ScoreSource:
    return _read(data, data.get("samples") or (), path)


def read_archive(path: Path) -> ScoreSource:
    with ZippedJson(path) as archive:
        finished = "header.json" in archive.names
        header = archive.read("header.json" if finished else "_journal/start.json")
        names = [n for n in archive.names if n.startswith("samples/") and n.endswith(".json")]
        return _read(header, map(archive.read, names), path)


def _read(header: Json, samples: Iterable[Json], path: Path) -> ScoreSource:
    size = (header["eval"].get("dataset") or {}).get("samples") or 0
    labels: dict[str, bool] = {}  # whether a column has held nothing but text
    attempts, by_position = [], True
    for sample in samples:
        attempts.append(_attempt(sample, labels))
        by_position &= isinstance(sample["id"], int) and 1 <= sample["id"] <= size
    if not attempts:
        fix = "Run the eval to its end, without --no-log-samples."
        raise file_error(path, None, f"this Inspect log has no samples. {fix}")
    ignored = [name for name, is_label in labels.items() if is_label]
    for attempt in attempts:
        if by_position:
            attempt.name, attempt.number = None, attempt.name
        attempt.failures = {k: why for k, why in attempt.failures.items() if k not in ignored}
    source = gather(attempts, path, TOOL, "id", "Inspect leaves errors out of its means.")
    findings = [*source.findings, *_unfinished(header, source), *_other_means(header, source)]
    return replace(source, ignored=ignored, findings=findings)


def _attempt(sample: Json, labels: dict[str, bool]) -> ImportedRow:
    given, output = sample["input"], sample.get("output") or {}
    replies = [_text(choice["message"]) for choice in output.get("choices") or ()]
    attempt = ImportedRow(
        name=str(sample["id"]),
        # Messages have random ids, and a system message is part of what is being tested.
        input=given
        if isinstance(given, str)
        else "\n".join(_text(message) for message in given if message["role"] != "system"),
        details=_details(sample),
        answer=output.get("completion") or next(iter(replies), None),
        error=sample["error"]["message"] if sample.get("error") else None,
    )
    for scorer, score in (sample.get("scores") or {}).items():
        values, reason = score["value"], score.get("explanation")
        for key, value in values.items() if isinstance(values, dict) else [(None, values)]:
            name, value = _column(scorer, key), _as_number(value)
            labels[name] = labels.get(name, True) and isinstance(value, str | list)
            attempt.score(name, value, None if reason == attempt.answer else reason)
    return attempt


def _details(sample: Json) -> list[Any]:
    messages = [] if isinstance(sample["input"], str) else sample["input"]
    parts = [p for m in messages if isinstance(m["content"], list) for p in m["content"]]
    media = [part.get(part["type"]) for part in parts if part["type"] != "text"]
    choices, target = sample.get("choices") or [], sample.get("target")
    # Choices may be shuffled anew in each run, and the target's letter moves with them.
    by_letter = {chr(ord("A") + index): choice for index, choice in enumerate(choices)}
    given = map(str, target if isinstance(target, list) else [target])
    targets = [by_letter.get(one, one) for one in given]
    return [media, sorted(choices), sorted(targets), sample.get("files")]


def _column(scorer: str, key: str | None) -> str:
    return column_name(scorer if key in (None, scorer) else f"{scorer}.{key}")


def _text(message: Json) -> str:
    content = message["content"]
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if part["type"] == "text")


def _as_number(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError):
            return float(_GRADES.get(value, _WORDS.get(value.lower(), value)))
    return value


def _unfinished(header: Json, source: ScoreSource) -> Iterator[Finding]:
    if (status := header.get("status", "started")) != "success":
        what = f"{source.name} is the log of an unfinished run (status {status})"
        yield Finding.of("invalid", Kind.SCORE_FILE, what, "Finish it with inspect eval-retry.")


def _other_means(header: Json, source: ScoreSource) -> Iterator[Finding]:
    """A reducer such as pass_at, or a value_to_float of the user's own, is not applied here."""
    cases = source.run.cases
    if any(t.error is not None or t.metric_errors for case in cases for t in case.trials):
        return
    for score in (header.get("results") or {}).get("scores") or ():
        name = _column(score["scorer"], score["name"])
        theirs = (score["metrics"].get("accuracy") or score["metrics"].get("mean") or {}).get(
            "value"
        )
        ours = overall_mean(cases, MetricSpec(name=name))
        if theirs is not None and ours is not None and not math.isclose(theirs, ours, abs_tol=1e-6):
            what = f"{source.name}: Inspect reports {number(theirs)} for {name}, not {number(ours)}"
            advice = "Here each case counts once, with the plain mean of its epochs."
            yield Finding.of("warning", Kind.SCORE_FILE, what, advice)
