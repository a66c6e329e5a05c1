"""The baseline file: one for each gate, one case to a line."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pytest_evalgate.files.text import (
    check_format,
    file_error,
    parse_json,
    read_text,
    write_atomically,
)
from pytest_evalgate.records.case import Output
from pytest_evalgate.records.codec import ShapeError, decode, digest, encode
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.runs import ArmRun, CaseRun, RecordedEffect, Trial

BASELINE_FORMAT = 1
FILE_PATTERN = "*-" + "[0-9a-f]" * 8 + ".json"
ANCHORS = "anchors"
_LONGEST_SLUG = 80
_FIX = "Restore the file from git, or record it again with --evalgate-update."


@dataclass(frozen=True, slots=True, kw_only=True)
class Acceptance:
    """Why this baseline may be worse than the one before it."""

    reason: str
    stamp: str  # a hash of the scores that it was given for, so that the same words count anew


@dataclass(frozen=True, slots=True, kw_only=True)
class Baseline:
    format: int
    id: str
    test: str | None = None  # where a gate with a `name` lives
    dataset_hash: str
    accepted: Acceptance | None = None
    outputs: Literal["none", "text", "full"] = "text"
    models: Mapping[str, str] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)
    metrics: Sequence[MetricSpec]
    effects: Mapping[str, Mapping[str, RecordedEffect]] = field(default_factory=dict)
    cases: Sequence[CaseRun]

    @property
    def run(self) -> ArmRun:
        return ArmRun(
            metrics=self.metrics,
            cases=self.cases,
            config=self.config,
            effects=self.effects,
            models=self.models,
        )


def baseline_name(gate_id: str) -> str:
    """The hash keeps apart ids that differ only in case or punctuation."""
    slug = re.sub(r"[^a-z0-9]+", "-", gate_id.lower().replace(".py::", "-"))
    slug = slug[-_LONGEST_SLUG:].strip("-") or "gate"
    hashed = hashlib.sha256(gate_id.encode("utf-8", "backslashreplace")).hexdigest()
    return f"{slug}-{hashed[:8]}.json"


def anchor_path(baseline_path: Path) -> Path:
    return baseline_path.parent / ANCHORS / baseline_path.name


def make_baseline(
    gate_id: str, run: ArmRun, store_outputs: Literal["none", "text", "full"]
) -> Baseline:
    """Leaves out whatever differs between identical runs, or says nothing about the scores."""

    def stored(trial: Trial) -> Trial:
        return replace(
            trial,
            output=_stored_output(trial.output, store_outputs),
            error=trial.error and trial.error.partition(":")[0],
            metric_errors=dict.fromkeys(trial.metric_errors, "failed"),
            reasons={},
        )

    cases = [
        replace(
            case,
            trials=[stored(trial) for trial in case.trials],
            question=None,
            expected=(),
            evidence=(),
            relevant={},
            tags=(),
            line=None,
        )
        for case in sorted(run.cases, key=lambda case: case.id)
    ]
    return Baseline(
        format=BASELINE_FORMAT,
        id=gate_id,
        dataset_hash=digest([[case.id, case.hash] for case in cases]),
        config=dict(sorted(run.config.items())),
        outputs=store_outputs,
        models=run.models,
        metrics=run.metrics,
        effects=run.effects,
        cases=cases,
    )


def _stored_output(output: Output | None, store_outputs: str) -> Output | None:
    if output is None or store_outputs == "none":
        return None
    if store_outputs == "full":
        return replace(output, latency=None)
    return None if output.text is None else Output(output.text)


def baseline_text(baseline: Baseline) -> str:
    def compact(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)

    def entry(key: str, value: Any) -> str:
        if isinstance(value, list) and value:
            return f'"{key}": [\n' + ",\n".join(map(compact, value)) + "\n]"
        return f'"{key}": {compact(value)}'

    return "{\n" + ",\n".join(entry(*item) for item in encode(baseline).items()) + "\n}\n"


def write_baseline(path: Path, baseline: Baseline) -> None:
    write_atomically(path, baseline_text(baseline))


def read_baseline(path: Path) -> Baseline:
    try:
        text = read_text(path)
        data = parse_json(text, path)
    except InputError as error:
        if not path.is_file():
            raise
        raise InputError(f"{error} Or record it again with --evalgate-update.") from None
    return parse_baseline(data, text, path)


def baseline_owner(text: str) -> tuple[str, str] | None:
    """The gate's id and its test, from the head of a file. None if it is no baseline."""
    head, found, _ = text.partition('"dataset_hash"')
    try:
        data = json.loads(head + '"": 0}') if found else {}
        return str(data["id"]), str(data.get("test") or data["id"])
    except (ValueError, KeyError, TypeError):
        return None


def parse_baseline(data: Any, text: str, path: Path) -> Baseline:
    check_format(data, BASELINE_FORMAT, text, path)
    try:
        baseline = decode(Baseline, data)
    except ShapeError as error:
        case = error.path[1] if error.path[:1] == ["cases"] and error.path[1:] else None
        line = _line_of_case(text, data, case) if isinstance(case, int) else 1
        raise file_error(path, line, f"this is no valid baseline: {error}. {_FIX}") from None
    seen = set()
    for index, recorded in enumerate(baseline.cases):
        if (
            problem := "is there twice"
            if recorded.id in seen
            else _flaw(recorded, baseline.metrics)
        ):
            line = _line_of_case(text, data, index)
            raise file_error(path, line, f"case {recorded.id!r} {problem}. {_FIX}")
        seen.add(recorded.id)
    return baseline


def _flaw(case: CaseRun, specs: Sequence[MetricSpec]) -> str | None:
    for trial in case.trials:
        for spec in specs:
            value = trial.scores.get(spec.name)
            if value is not None and not spec.holds(value):
                return f"has {spec.name} {value:g}, which is outside its range"
    return None if case.trials else "has no trials"


def _line_of_case(text: str, data: Any, index: int) -> int | None:
    """None if the file no longer has one case a line, as after a formatter."""
    head, _, cases = text.rstrip().partition('\n"cases": [\n')
    return head.count("\n") + 3 + index if cases.count("\n") == len(data["cases"]) + 1 else None
