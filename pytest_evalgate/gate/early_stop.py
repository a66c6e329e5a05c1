"""Is the answer plain before the last case? Looking early spends a little of alpha."""

import math
from collections.abc import Callable, Set
from dataclasses import replace

from pytest_evalgate.gate import faults
from pytest_evalgate.gate.control_outcome import is_detected
from pytest_evalgate.gate.evidence import Evidence
from pytest_evalgate.gate.liveness import needs_probe
from pytest_evalgate.gate.order import Groups
from pytest_evalgate.gate.pairing import comparable, pair_cases
from pytest_evalgate.gate.regression import regressed_names, run_tests
from pytest_evalgate.records.result import Finding
from pytest_evalgate.records.run import CaseRun, Run
from pytest_evalgate.records.runs import ControlRun, Runs
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.records.words import count

# Shares of alpha. At 0.05, a look asks for a one-sided p under 0.0005.
EACH_LOOK = 0.02
LAST_LOOK = 0.9


def last_share(looks: int) -> float:
    """A few looks leave the rest of alpha. Many overlap so much that they spend no more."""
    return max(LAST_LOOK, 1 - looks * EACH_LOOK)


def for_a_look(settings: Settings) -> Settings:
    """So far out in the tail, and on so few cases, the bootstrap is far too eager."""
    return replace(settings, test="t") if settings.test == "bootstrap" else settings


def plainly_regressed(run: Run, baseline: Run, settings: Settings) -> bool:
    """Also without the cases that failed: a few errors must not end a run."""
    pairs, settings = pair_cases(baseline, run).pairs, for_a_look(settings)
    specs = [spec for spec in run.metrics if comparable(spec, baseline)]
    regressed = regressed_names(run_tests(pairs, specs, settings, EACH_LOOK))
    if regressed and faults.task_errors(run):
        regressed &= faults.regressed_without_errors(pairs, specs, settings, EACH_LOOK)
    return bool(regressed)


def plainly_detected(
    arm: ControlRun, candidate: Run, baseline: Run | None, settings: Settings
) -> bool:
    if arm.control.expect == "not_worse":  # its point is that nothing falls, which takes all cases
        return False
    constant = {s.name for s in candidate.metrics if needs_probe(s, [candidate, arm.run])}
    evidence = Evidence(candidate=candidate, baseline=baseline)
    return is_detected(arm, evidence, constant, for_a_look(settings), EACH_LOOK)


def replay(
    run: Run, stages: Groups, is_plain: Callable[[Run], bool], allowed_errors: float = math.inf
) -> tuple[Run | None, int]:
    """What a run that could stop would have kept (None: everything), and how often it looked."""
    reached: set[str] = set()
    for looks, stage in enumerate(stages[:-1], 1):
        reached.update(stage)
        so_far = _only(run, reached)
        if len(faults.task_errors(so_far)) > allowed_errors:  # an outage ends the looking
            return None, looks - 1
        if is_plain(so_far):
            return so_far, looks
    return None, len(stages) - 1


def _only(run: Run, ids: Set[str]) -> Run:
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


def stop_finding(runs: Runs) -> Finding:
    done = len(runs.candidate.cases)
    return Finding(
        "note",
        "Stopped",
        f"stopped early, after {done:,} of {count(done + len(runs.not_run), 'case')}",
        "A stopped estimate overstates the size of a drop. No other arm was run.",
    )
