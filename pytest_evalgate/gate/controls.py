"""Did the harness see a control's effect? Each control is compared with this run's candidate."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from pytest_evalgate.gate.errors import first_of, is_outage, metric_errors, task_errors
from pytest_evalgate.gate.sample import Pair, Sample, sample_by
from pytest_evalgate.records.case import Output
from pytest_evalgate.records.codec import to_jsonable
from pytest_evalgate.records.control import ControlSpec
from pytest_evalgate.records.metric import ANSWER_RATE, MetricSpec
from pytest_evalgate.records.result import (
    ControlResult,
    Finding,
    Kind,
    Level,
    Outcome,
    TargetResult,
)
from pytest_evalgate.records.runs import CaseRun, ControlRun, GateRuns, RecordedEffect, own_values
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.stats.paired import holm
from pytest_evalgate.stats.power import cases_needed
from pytest_evalgate.text.words import count, interval, number, p_text

DEFAULT_EFFECT = 0.15  # of the range
LEAST_ROOM = 0.15  # of the range
USUAL_ROOM = 0.5  # of the range: an effect that was not measured is taken to assume this much
LEAST_EFFECT = 5  # times min_delta

# Which target speaks for the control: the first in this order.
_ANY_MAY_MOVE: list[Outcome] = ["detected", "inconclusive", "not_detected", "no_headroom"]
_ALL_MUST_MOVE: list[Outcome] = ["not_detected", "inconclusive", "no_headroom", "detected"]
_NONE_MAY_FALL: list[Outcome] = ["not_detected", "detected", "level", "inconclusive"]


def judge_control(arm: ControlRun, runs: GateRuns, settings: Settings) -> ControlResult:
    control = arm.control
    result = ControlResult(
        name=control.name,
        outcome="not_applied",
        expect=control.expect,
        errors=len(task_errors(arm.run)),
        stopped_early=arm.stopped_early,
    )
    if arm.why_not_applied:
        return result
    tested = _tested(arm, runs, settings)
    if not tested:
        return replace(result, outcome="inconclusive")
    recorded = runs.baseline.effects.get(control.name, {}) if runs.baseline else {}
    targets = [
        _judge_target(sample, control, p < settings.alpha, recorded.get(sample.spec.name))
        for sample, p in tested
    ]
    if arm.stopped_early:  # too soon to say that the other metrics did not move
        targets = [
            replace(t, outcome="inconclusive") if t.outcome == "not_detected" else t
            for t in targets
        ]
    targets.sort(key=lambda target: _rank(target, control, settings))
    return replace(result, outcome=targets[0].outcome, targets=targets)


def is_detected(arm: ControlRun, runs: GateRuns, settings: Settings, share: float) -> bool:
    """At a share of alpha, and with none of the figures."""
    moved = [
        p < settings.alpha * share and _moved_enough(sample, arm.control)
        for sample, p in _tested(arm, runs, settings)
    ]
    return all(moved) if arm.control.targets else any(moved)


def _tested(arm: ControlRun, runs: GateRuns, settings: Settings) -> list[tuple[Sample, float]]:
    pairs = _pairs(arm, runs)
    # Only what the metric itself returned: a score that a rule or an outage set proves nothing.
    samples = [
        sample_by(partial(own_values, name=spec.name), pairs, spec, settings)
        for spec in _target_specs(arm, runs)
    ]
    p_values = [sample.p_value if sample.enough else 1.0 for sample in samples]
    # When any one target is enough, each gets a share of alpha, or noise alone would do.
    adjusted = p_values if arm.control.targets else holm(p_values)
    return list(zip(samples, adjusted, strict=True))


def _moved_enough(sample: Sample, control: ControlSpec) -> bool:
    effect = sample.estimate.mean * toward(control, sample.spec)
    return effect > 0 and effect >= LEAST_EFFECT * sample.min_delta


def _rank(target: TargetResult, control: ControlSpec, settings: Settings) -> tuple[bool, int]:
    order = _ALL_MUST_MOVE if control.targets else _ANY_MAY_MOVE
    order = _NONE_MAY_FALL if control.expect == "not_worse" else order
    # A metric that hardly applies to these cases must not excuse the ones that do.
    unmeasured = target.delta is None and not control.targets
    return unmeasured, order.index(target.outcome)


def _target_specs(arm: ControlRun, runs: GateRuns) -> list[MetricSpec]:
    specs = runs.candidate.metrics
    if arm.control.targets:
        return [spec for spec in specs if spec.name in arm.control.targets]
    gated = [spec for spec in specs if not spec.advisory and spec.name != ANSWER_RATE]
    fitting = [spec for spec in gated if spec.reads in arm.moves]
    if fitting or arm.control.plants_answer:
        return fitting
    return [spec for spec in gated if spec.reads != "cost"]


def _pairs(arm: ControlRun, runs: GateRuns) -> list[Pair]:
    candidates = {case.id: case for case in runs.candidate.cases}
    pairs = [(candidates[case.id], case) for case in sorted(arm.run.cases, key=lambda c: c.id)]
    if not arm.control.plants_answer:
        return pairs
    # A bare function may score the contexts, where the planted answer lifts it by construction.
    return [(own, own if _same_answers(own, case) else case) for own, case in pairs]


def _same_answers(first: CaseRun, second: CaseRun) -> bool:
    def answer(output: Output | None) -> object:
        return output and [
            output.text,
            output.ranking,
            to_jsonable([output.tool_calls, output.meta]),
        ]

    said = [answer(trial.output) for trial in first.trials[: len(second.trials)]]
    wrote_text = all(trial.output and trial.output.text is not None for trial in first.trials)
    return wrote_text and said == [answer(trial.output) for trial in second.trials]


def toward(control: ControlSpec, spec: MetricSpec) -> int:
    """Multiply a change by this to make the expected direction positive."""
    return -spec.sign if control.expect == "down" else spec.sign


def _judge_target(
    sample: Sample, control: ControlSpec, significant: bool, recorded: RecordedEffect | None
) -> TargetResult:
    spec = sample.spec
    if not sample.enough:
        needed = sample.fewest
        return TargetResult(
            metric=spec.name, outcome="inconclusive", n=sample.n, cases_needed=needed
        )
    direction = toward(control, spec)
    start, limit = sample.levels[0], spec.high if direction > 0 else spec.low
    room = None if limit is None else abs(limit - start)
    expected = _expected_effect(sample, control, room, recorded)
    outcome = _outcome(sample, control, significant, room, expected)
    needed = max(sample.n + 1, cases_needed(sample.estimate, expected or 1, sample.settings.alpha))
    reach = math.inf if spec.low is None or spec.high is None else sample.span
    low, high = (max(-reach, min(reach, end)) for end in sample.interval)
    return TargetResult(
        metric=spec.name,
        outcome=outcome,
        n=sample.n,
        candidate_mean=start,
        control_mean=sample.levels[1],
        delta=sample.estimate.mean,
        ci_low=low,
        ci_high=high,
        p_value=sample.p_value,
        mcnemar_p=sample.mcnemar_p,
        bootstrap_low=None if spec.statistic else sample.bootstrap.low,
        bootstrap_high=None if spec.statistic else sample.bootstrap.high,
        room=room,
        expected_effect=expected,
        cases_needed=needed if outcome == "inconclusive" else None,
    )


def _outcome(
    sample: Sample, control: ControlSpec, significant: bool, room: float | None, expected: float
) -> Outcome:
    direction = toward(control, sample.spec)
    effect = sample.estimate.mean * direction
    if significant and _moved_enough(sample, control):
        return "detected"
    if control.expect == "not_worse":
        return "not_detected" if significant and -effect >= sample.min_delta > 0 else "level"
    if room is not None and room <= LEAST_ROOM * sample.span + 1e-9:
        return "no_headroom"
    at_most = max(end * direction for end in sample.interval)
    return "not_detected" if at_most < expected else "inconclusive"


def _expected_effect(
    sample: Sample, control: ControlSpec, room: float | None, recorded: RecordedEffect | None
) -> float:
    effect = control.effect or max(DEFAULT_EFFECT * sample.span, LEAST_EFFECT * sample.min_delta)
    room_then: float | None = USUAL_ROOM * sample.span
    if recorded and control.effect is None:
        # A lucky recording must not set a bar that the same system then misses: above the
        # default, only the near end of its interval is asked for.
        effect, room_then = max(recorded.at_least, min(effect, recorded.effect)), recorded.room
    return effect * min(1.0, room / room_then) if room is not None and room_then else effect


def effects_to_record(controls: Sequence[ControlResult]) -> dict[str, dict[str, RecordedEffect]]:
    def effect(target: TargetResult) -> RecordedEffect:
        near_end = min(abs(target.ci_low or 0), abs(target.ci_high or 0))
        room = None if target.room is None else round(target.room, 6)
        # Rounded, so that another machine's last digit does not rewrite the file.
        return RecordedEffect(
            effect=round(abs(target.delta or 0), 6), at_least=round(near_end, 6), room=room
        )

    return {
        control.name: {t.metric: effect(t) for t in control.targets if t.outcome == "detected"}
        for control in controls
        if not control.stopped_early  # which overstates its effect
    }


def control_findings(
    runs: GateRuns, results: Sequence[ControlResult], settings: Settings
) -> Iterator[Finding]:
    for arm, result in zip(runs.controls, results, strict=True):
        if result.outcome == "not_applied" or not runs.not_run:
            yield _sentence(arm, result)
            yield from _error_findings(arm, result, settings)
    if runs.not_run:
        return
    proven = runs.of_tests or any(r.outcome == "detected" for r in results)
    if settings.require_control and not proven:
        fix = (
            "Fix what each control reports, or add one that this system can show."
            if results
            else "Add a control that this system can show, such as controls.swap_answers()."
        )
        advice = f"require_control is set. {fix}"
        yield Finding.of("invalid", Kind.UNPROVEN, "no control was detected", advice)


def _figures(target: TargetResult, verb: str = "") -> str:
    return (
        f"{target.metric}{verb} {number(target.delta, signed=True)} "
        f"{interval(target.ci_low, target.ci_high)}, {p_text(target.p_value)}, n={target.n}"
    )


def _sentence(arm: ControlRun, result: ControlResult) -> Finding:
    name, control = result.name, arm.control

    def say(level: Level, what: str, advice: str) -> Finding:
        return Finding.of(level, Kind.CONTROL, f"{name} {what}", advice)

    if result.outcome == "not_applied":
        what = f"{name} was not applied"
        return Finding.of("invalid", Kind.CONTROL_NOT_APPLIED, what, arm.why_not_applied)
    if not result.targets:
        advice = "No gated metric scores the answer. Add one, or name the control's targets=."
        return say("warning", "is inconclusive", advice)
    target = result.targets[0]
    if target.delta is None:
        return say("warning", "is inconclusive", _too_few_scores(arm, target))
    if result.outcome == "detected":
        advice = f"{control.shows} This does not prove {control.does_not_show}."
        advice += " It stopped early, which overstates the effect." * result.stopped_early
        return say("note", f"detected: {_figures(target)}", advice)
    if result.outcome == "level":
        advice = "It is not worse, which does not prove that the gate can see a change."
        return say("note", f"is level: {_figures(target)}", advice)
    if result.outcome == "no_headroom":
        advice = f"{_figures(target)}, with {number(target.room)} left to move. "
        if control.expect == "down":
            return say("warning", "has no headroom", advice + "Try controls.gold_answer().")
        advice += "Add a sabotage control, such as controls.swap_answers(), which works here."
        return say("warning", "has no headroom", advice)
    if result.outcome == "inconclusive":
        advice = (
            f"{_figures(target)}. Showing its expected {number(target.expected_effect)} "
            f"takes about {count(target.cases_needed or 0, 'case')}."
        )
        return say("warning", "is inconclusive", advice)
    return say(
        "invalid",
        "was not detected",
        f"{_figures(target, ' changed by')}, {_what_to_check(arm, target)}",
    )


def _too_few_scores(arm: ControlRun, target: TargetResult) -> str:
    advice = f"{target.metric} has too few cases or groups under it (n={target.n})."
    advice += f" It needs {target.cases_needed}."
    if any(target.metric in t.ruled for case in arm.run.cases for t in case.trials):
        advice += (
            "Scores that a rule set, as for a refusal or for no contexts, prove nothing. Try "
            "controls.swap_contexts() or swap_answers()."
        )
    return advice


def _what_to_check(arm: ControlRun, target: TargetResult) -> str:
    control = arm.control
    if control.expect == "not_worse":
        return "where it should be no worse. Check what the control hands the system."
    if "output" in control.acts_on:
        check = "that the metric reads the output"
    elif "config" in control.acts_on:
        check = "that the task acts on arm.config, with no cache in between"
    else:
        steps = " or ".join(f"arm.{hook}()" for hook in control.acts_on)
        check = f"that what {steps} returns reaches the output, with no cache in between"
    way = "worsen" if control.expect == "down" else "improve"
    return (
        f"where it should {way} by {number(target.expected_effect)}. The gate is blind to this "
        f'change, so "no drop" means nothing. Check {check}.'
    )


def _error_findings(
    arm: ControlRun, result: ControlResult, settings: Settings
) -> Iterator[Finding]:
    """Errors can leave too few cases to rule anything out, which must not pass as a warning."""
    unproven = result.outcome in ("inconclusive", "level")
    if errors := task_errors(arm.run):
        yield Finding.of(
            "invalid" if unproven and is_outage(arm.run, settings) else "warning",
            Kind.CONTROL_ERRORS,
            f"the task failed {count(len(errors), 'time')} under control {result.name}",
            f"{first_of(errors)} Such cases are left out of the control, so fix that.",
        )
    for target in result.targets:
        if errors := metric_errors(arm.run, target.metric):
            yield Finding.of(
                "invalid" if unproven and len(errors) > target.n else "warning",
                Kind.CONTROL_ERRORS,
                f"metric {target.metric} failed {count(len(errors), 'time')} "
                f"under control {result.name}",
                f"{first_of(errors)} Such cases are left out of the control, so fix that.",
                metrics=[target.metric],
            )
