"""Is the answer plain before the last case? Looking early spends a little of alpha."""

import math
from collections.abc import Callable, Set
from dataclasses import replace

from pytest_evalgate.gate.controls import is_detected
from pytest_evalgate.gate.errors import regressed_without_errors, task_errors
from pytest_evalgate.gate.order import Groups
from pytest_evalgate.gate.pairing import comparable, pair_cases
from pytest_evalgate.gate.regression import regressed_names, run_tests
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.runs import ArmRun, CaseRun, ControlRun, GateRuns
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.text.words import count

# Shares of alpha. At 0.05, a look asks for a one-sided p under 0.0005.
EACH_LOOK = 0.02
LAST_LOOK = 0.9


def last_share(looks: int) -> float:
    """A few looks leave the rest of alpha. Many overlap so much that they spend no more."""
    return max(LAST_LOOK, 1 - looks * EACH_LOOK)


def for_a_look(settings: Settings) -> Settings:
    """So far out in the tail, and on so few cases, the bootstrap is far too eager."""
    return replace(settings, test="t") if settings.test == "bootstrap" else settings


def clearly_regressed(run: ArmRun, baseline: ArmRun, settings: Settings) -> bool:
    """Also without the cases that failed: a few errors must not end a run."""
    pairs, settings = pair_cases(baseline, run).pairs, for_a_look(settings)
    specs = [spec for spec in run.metrics if comparable(spec, baseline)]
    regressed = regressed_names(run_tests(pairs, specs, settings, EACH_LOOK))
    if regressed and task_errors(run):
        regressed &= regressed_without_errors(pairs, specs, settings, EACH_LOOK)
    return bool(regressed)


def clearly_detected(
    arm: ControlRun, candidate: ArmRun, baseline: ArmRun | None, settings: Settings
) -> bool:
    if arm.control.expect == "not_worse":  # its point is that nothing falls, which takes all cases
        return False
    runs = GateRuns(candidate=candidate, baseline=baseline)
    return is_detected(arm, runs, for_a_look(settings), EACH_LOOK)


def simulate_stop(
    run: ArmRun,
    stages: Groups,
    can_stop: Callable[[ArmRun], bool],
    allowed_errors: float = math.inf,
) -> tuple[ArmRun | None, int]:
    """What a run that could stop would have kept (None: everything), and how often it looked."""
    reached: set[str] = set()
    for looks, stage in enumerate(stages[:-1], 1):
        reached.update(stage)
        so_far = _only(run, reached)
        if len(task_errors(so_far)) > allowed_errors:  # an outage ends the looking
            return None, looks - 1
        if can_stop(so_far):
            return so_far, looks
    return None, len(stages) - 1


def _only(run: ArmRun, ids: Set[str]) -> ArmRun:
    cases = [case for case in run.cases if case.id in ids]
    tracebacks = {
        source: text
        for source, text in run.tracebacks.items()
        if any(failed_in(case, source) for case in cases)
    }
    return replace(run, cases=cases, tracebacks=tracebacks)


def failed_in(case: CaseRun, source: str) -> bool:
    """`source` is a metric's name, or "" for the task."""
    return any(source in trial.metric_errors for trial in case.trials) if source else case.errored


def stop_finding(runs: GateRuns) -> Finding:
    done = len(runs.candidate.cases)
    return Finding.of(
        "note",
        Kind.STOPPED_EARLY,
        f"stopped early, after {done:,} of {count(done + len(runs.not_run), 'case')}",
        "A stopped estimate overstates the size of a drop. No other arm was run.",
    )
