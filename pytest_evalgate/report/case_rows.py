"""A gate's cases side by side with the baseline's, for the reports that list them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.records.runs import CaseRun, Trial, applies, mean, trial_values

NO_RECORDS = "This result holds no per-case records."

State = Literal[
    "worse", "mixed", "better", "same", "added", "edited", "removed", "not run", "not compared"
]


@dataclass(frozen=True, slots=True)
class Scores:
    """The values that gate. There is a change only where the gate compared the two."""

    before: float | None = None
    after: float | None = None
    change: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseRow:
    case: CaseRun  # from the baseline, if this run lacks it
    state: State
    scores: Mapping[str, Scores]
    # Among repeats, the baseline's best and this run's worst.
    before: Trial | None
    after: Trial | None
    recorded: CaseRun | None = None  # the baseline's


def answer(trial: Trial | None) -> str | None:
    return trial.output.text if trial and trial.output else None


def case_rows(gate: GateResult) -> Iterator[CaseRow]:
    """In the order of this run's cases, then those that it did not get to, then the removed."""
    if gate.runs is None:
        return
    baseline = None if gate.recording else gate.runs.baseline
    specs = gate.runs.candidate.metrics
    compared = {metric.name for metric in gate.metrics if metric.n}
    recorded = {case.id: case for case in baseline.cases} if baseline else {}
    edited = set(gate.edited)
    for case in gate.runs.candidate.cases:
        before = recorded.pop(case.id, None)
        if before is None:
            yield _row(None, case, specs, set(), "added" if baseline else "not compared")
        elif case.id in edited:
            yield _row(before, case, specs, set(), "edited")
        else:
            yield _row(before, case, specs, compared, None)
    for name in gate.runs.not_run:
        yield _row(recorded.pop(name, CaseRun(id=name, trials=())), None, specs, set(), "not run")
    for case in recorded.values():
        yield _row(case, None, specs, set(), "not run" if gate.partial else "removed")


def _row(
    before: CaseRun | None,
    after: CaseRun | None,
    specs: Sequence[MetricSpec],
    compared: set[str],
    state: State | None,
) -> CaseRow:
    scores = {spec.name: _scores(before, after, spec, spec.name in compared) for spec in specs}
    gated = [spec for spec in specs if not spec.advisory]
    case = after or before
    assert case is not None
    return CaseRow(
        case=case,
        state=state or _state(scores, gated),
        scores=scores,
        before=ranked_trials(before, gated)[-1] if before and before.trials else None,
        after=ranked_trials(after, gated)[0] if after and after.trials else None,
        recorded=before,
    )


def _scores(
    before: CaseRun | None, after: CaseRun | None, spec: MetricSpec, compared: bool
) -> Scores:
    if not applies(spec.name, before, after):
        return Scores()
    was, now = (
        mean(values) if case and (values := trial_values(case, spec)) else None
        for case in (before, after)
    )
    if was is None or now is None or not compared:
        return Scores(was, now)
    return Scores(was, now, 0.0 if math.isclose(was, now, rel_tol=1e-12) else now - was)


def _state(scores: Mapping[str, Scores], specs: Sequence[MetricSpec]) -> State:
    gains = [change * s.sign for s in specs if (change := scores[s.name].change) is not None]
    if not gains:
        return "not compared"
    lost, won = any(gain < 0 for gain in gains), any(gain > 0 for gain in gains)
    return "mixed" if lost and won else "worse" if lost else "better" if won else "same"


def ranked_trials(case: CaseRun, specs: Sequence[MetricSpec]) -> Sequence[Trial]:
    """The worst first."""

    def merit(trial: Trial) -> tuple[bool, float]:
        alone = replace(case, trials=[trial])
        return trial.error is None, sum(sum(trial_values(alone, s)) * s.sign for s in specs)

    return sorted(case.trials, key=merit) if len(case.trials) > 1 else case.trials
