"""The baseline file: one for each gate, one case to a line."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence, Set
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
from pytest_evalgate.gate.base_branch import controls_of, rules_of
from pytest_evalgate.records.case import Output
from pytest_evalgate.records.codec import LATER, ShapeError, decode, defaults, digest, encode
from pytest_evalgate.records.control import ControlSpec
from pytest_evalgate.records.cost import ModelCall
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.prompts import Prompt
from pytest_evalgate.records.runs import (
    ArmRun,
    CaseRun,
    RecordedEffect,
    Trial,
    scored_against,
    trial_values,
)
from pytest_evalgate.records.settings import Settings

BASELINE_FORMAT = 1
FILE_PATTERN = "*-" + "[0-9a-f]" * 8 + ".json"
ANCHORS = "anchors"
REPLIES_SUFFIX = ".replies.jsonl"
_LONGEST_SLUG = 80
_FIX = "Restore the file from git, or record it again with --evalgate-update."


@dataclass(frozen=True, slots=True, kw_only=True)
class Acceptance:
    """Why this baseline may be worse than the one before it."""

    reason: str
    stamp: str  # a hash of the scores that it was given for, so that the same words count anew
    # A hash of the anchor that it was given for. Empty if there was none.
    anchor: str | None = field(default=None, metadata=LATER)
    # Those scores, by metric and case, once a later recording has replaced them.
    scores: Mapping[str, Mapping[str, Sequence[float]]] = field(
        default_factory=dict, metadata=LATER
    )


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
    # A hash of the test's parameters, where the id gives only their position.
    parameters: str | None = field(default=None, metadata=LATER)
    # The deciding settings that are not at their default, and the controls.
    strictness: Mapping[str, Any] | None = field(default=None, metadata=LATER)
    prompts: Sequence[Prompt] = field(default=(), metadata=LATER)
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
            prompts=self.prompts,
            strictness={} if self.strictness is None else _in_full(self.strictness),
        )

    @property
    def accepted_run(self) -> ArmRun:
        """The run that its reason was given for."""
        if not (held := self.accepted and self.accepted.scores):
            return self.run

        def as_it_was(case: CaseRun) -> CaseRun:
            values = {name: by_case.get(case.id, ()) for name, by_case in held.items()}
            trials = [
                Trial(scores={name: v[n] if n < len(v) else None for name, v in values.items()})
                for n in range(max(1, *map(len, values.values())))
            ]
            return replace(case, trials=trials)

        return replace(
            self.run,
            metrics=[spec for spec in self.metrics if spec.advisory or spec.name in held],
            cases=[as_it_was(c) for c in self.cases if any(c.id in ids for ids in held.values())],
        )

    @property
    def gated_scores(self) -> dict[str, dict[str, list[float]]]:
        return {
            spec.name: {case.id: trial_values(case, spec) for case in self.cases}
            for spec in self.metrics
            if not spec.advisory
        }

    @property
    def stamp(self) -> str:
        """A hash of what it checks and scores. Without timings, which differ on every run."""
        steady = [spec.name for spec in self.metrics if spec.reads != "cost"]
        cases = [
            [c.must_pass, c.group, c.tags, [[t.scores.get(s) for s in steady] for t in c.trials]]
            for c in self.cases
        ]
        metrics = [[spec.fingerprint, spec.advisory, spec.min_delta] for spec in self.metrics]
        return digest([self.dataset_hash, metrics, cases, self.strictness])


def _in_full(stored: Mapping[str, Any]) -> dict[str, Any]:
    controls = list(map(encode, controls_of(stored).values()))
    return Settings().strictness() | dict(stored) | {"controls": controls}


def _compact(strictness: Mapping[str, Any]) -> dict[str, Any]:
    usual, plain = Settings().strictness(), encode(defaults(ControlSpec))
    prose = ("shows", "does_not_show")
    controls = [
        {key: value for key, value in control.items() if key not in prose and value != plain[key]}
        for control in strictness.get("controls", ())
    ]
    whole = {**strictness, "controls": controls}
    return {name: value for name, value in whole.items() if value != usual.get(name)}


def recorded_as(
    gate_id: str, parameters: Mapping[str, str], read: Callable[[str], Baseline | None]
) -> str | None:
    """The id under which this gate's parameters were recorded. None if they are a new set.

    `parameters` is as in `Place`. Every recorded set stays some gate's reference: one that no gate
    has now was edited, and the gate that took its place is held to it.
    """
    own = read(gate_id) if parameters else None
    if not parameters or (own and own.parameters in (None, parameters[gate_id])):
        return gate_id
    free = {name: found.parameters for name in parameters if (found := read(name))}
    matched: dict[str, str] = {}
    ways: list[Callable[[str, str], bool]] = [
        lambda now, then: now == then and free[then] == parameters[now],
        lambda now, then: free[then] == parameters[now],
        lambda now, then: now == then,
        lambda now, then: True,
    ]
    for fits in ways:
        for now in (name for name in parameters if name not in matched):
            if then := next((name for name in free if fits(now, name)), None):
                matched[now] = then
                del free[then]
    edited = any(
        getattr(read(then), "parameters", "") != parameters[now] for now, then in matched.items()
    )
    # Beside an edited set, nothing shows which of the two is the new one.
    return matched.get(gate_id, gate_id if edited or not own else None)


def baseline_name(gate_id: str) -> str:
    """The hash keeps apart ids that differ only in case or punctuation."""
    slug = re.sub(r"[^a-z0-9]+", "-", gate_id.lower().replace(".py::", "-"))
    slug = slug[-_LONGEST_SLUG:].strip("-") or "gate"
    hashed = hashlib.sha256(gate_id.encode("utf-8", "backslashreplace")).hexdigest()
    return f"{slug}-{hashed[:8]}.json"


def anchor_path(baseline_path: Path) -> Path:
    return baseline_path.parent / ANCHORS / baseline_path.name


def replies_path(baseline_path: Path) -> Path:
    return baseline_path.with_suffix(REPLIES_SUFFIX)


def make_baseline(
    gate_id: str,
    run: ArmRun,
    store_outputs: Literal["none", "text", "full"],
    classes: Set[str] = frozenset(),
) -> Baseline:
    """Leaves out whatever differs between identical runs, or says nothing about the scores."""

    run = scored_against(run, "self")
    classes = {*classes, *(p[0] for c in run.cases for t in c.trials for p in t.labels.values())}

    def stored(trial: Trial) -> Trial:
        return replace(
            trial,
            # A prediction that is no class may be any text.
            labels={n: [due, got * (got in classes)] for n, (due, got) in trial.labels.items()},
            against={},
            output=_stored_output(trial.output, store_outputs),
            error=trial.error and trial.error.partition(":")[0],
            metric_errors=dict.fromkeys(trial.metric_errors, "failed"),
            reasons={},
        )

    gated = run.strictness.get("gated_slices", ())
    cases = [
        replace(
            case,
            trials=[stored(trial) for trial in case.trials],
            question=None,
            expected=(),
            evidence=(),
            relevant={},
            tags=sorted({tag for tag in case.tags if tag in gated}),
            line=None,
            log=None,
        )
        for case in sorted(run.cases, key=lambda case: case.id)
    ]
    return Baseline(
        format=BASELINE_FORMAT,
        id=gate_id,
        dataset_hash=dataset_hash(cases),
        config=dict(sorted(run.config.items())),
        outputs=store_outputs,
        models=run.models,
        prompts=run.prompts,
        strictness=_compact(run.strictness) if run.strictness else None,
        metrics=run.metrics,
        effects=run.effects,
        cases=cases,
    )


def dataset_hash(cases: Sequence[CaseRun]) -> str:
    return digest([[case.id, case.hash] for case in cases])


def _stored_output(output: Output | None, store_outputs: str) -> Output | None:
    if output is None or store_outputs == "none":
        return None
    if store_outputs == "full":
        calls = [replace(call, seconds=0.0, replayed=False) for call in output.calls]
        return replace(output, latency=None, calls=calls)
    # An agent's path, to show where a later run leaves it.
    path = [
        ModelCall(tool_calls=call.tool_calls)
        for call in output.calls
        if call.reply or call.tool_calls
    ]
    path = path if any(call.tool_calls for call in path) else []
    return None if output.text is None else Output(output.text, calls=path)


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
        fix = "Or record it again with --evalgate-update."
        if b"\n=======" in path.read_bytes():
            fix = f"If both sides added cases, --evalgate-add fixes it. {fix}"
        raise InputError(f"{error} {fix}") from None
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
    try:
        rules_of(baseline.run.strictness)
        set(baseline.run.strictness.get("slices", ()))
    except (InputError, ShapeError, TypeError):
        line = text.count("\n", 0, text.find('"strictness"')) + 1
        raise file_error(path, line, f"these are no valid settings. {_FIX}") from None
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
