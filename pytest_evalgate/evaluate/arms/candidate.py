"""Runs the candidate: the system as it stands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pytest_evalgate.evaluate.arms.stages import Stages, in_order, in_stages
from pytest_evalgate.gate.limits import is_checked, shortfalls
from pytest_evalgate.records.case import Case
from pytest_evalgate.records.codec import to_jsonable
from pytest_evalgate.records.runs import ArmRun, CaseRun
from pytest_evalgate.runner.arm import CANDIDATE, ArmSpec
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.produce import TaskCall, produce
from pytest_evalgate.runner.score import Scoring, score
from pytest_evalgate.runner.slices import with_slice_tags


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    cases: Sequence[Case]
    outputs: Sequence[TaskCall]  # as the task returned them; `run` holds a copy to store
    run: ArmRun
    scoring: Scoring  # for the other arms too
    looks: int
    stopped: bool


def run_candidate(
    cases: Sequence[Case],
    stages: Stages,
    scoring: Scoring,
    can_stop: Callable[[ArmRun], bool] | None,
) -> Steps[Candidate]:
    harness, config = scoring.harness, scoring.harness.settings.config
    plan = ArmSpec(config=config, chat=harness.chat)
    outputs: list[TaskCall] = []

    def run_stage(stage: Sequence[Case]) -> Steps[ArmRun]:
        nonlocal scoring
        made = yield from produce(harness, plan, stage)
        texts = [item.output.text for item in made.items if item.output]
        first = not any(item.output for item in outputs)
        if first and texts and all(text is None for text in texts):  # rankings can't refuse
            scoring = replace(scoring, answer_rate=None)
        outputs.extend(made.items)
        return (yield from with_slice_tags((yield from score(made, scoring)), made.items, scoring))

    with harness.charging(CANDIDATE):
        staged = yield from in_stages(stages, run_stage, can_stop, harness)
    run = in_order(_fully_scored(staged.run), [case.id for case in cases])
    return Candidate(
        cases=cases,
        outputs=outputs,
        run=replace(run, config=scoring.redact(to_jsonable(config))),
        scoring=scoring,
        looks=staged.looks,
        stopped=staged.stopped,
    )


def _fully_scored(run: ArmRun) -> ArmRun:
    """Without the cases whose scoring the budget cut off."""

    def whole(case: CaseRun) -> bool:
        return all(
            trial.error is not None
            or len(trial.scores) + len(trial.metric_errors) >= len(run.metrics)
            for trial in case.trials
        )

    return replace(run, cases=list(filter(whole, run.cases)))


def second_tries(candidate: Candidate) -> Steps[dict[str, CaseRun]]:
    """A must_pass case fails only if it misses twice. The statistics keep its first scores."""
    run, harness = candidate.run, candidate.scoring.harness
    settings = harness.settings
    missed = {
        case.id
        for case in run.cases
        if case.must_pass
        and (shortfalls(case, run.metrics, settings) or not is_checked(case, run.metrics, settings))
    }
    if not missed:
        return {}
    plan = ArmSpec(config=settings.config, chat=harness.chat, second_try=True)
    with harness.charging(CANDIDATE):
        made = yield from produce(harness, plan, [c for c in candidate.cases if c.id in missed])
        again = yield from score(made, candidate.scoring)
    return {case.id: case for case in _fully_scored(again).cases}
