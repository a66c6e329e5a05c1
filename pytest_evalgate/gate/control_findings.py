"""One sentence for each control: what it showed, and what it does not prove."""

from collections.abc import Iterator, Sequence

from pytest_evalgate.gate.faults import first_of, is_outage, metric_errors, task_errors
from pytest_evalgate.records.result import ControlResult, Finding, Level, TargetResult
from pytest_evalgate.records.runs import ControlRun
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.records.words import count, interval, number, p_text


def control_findings(
    arms: Sequence[ControlRun], results: Sequence[ControlResult], settings: Settings
) -> Iterator[Finding]:
    for arm, result in zip(arms, results, strict=True):
        yield _sentence(arm, result)
        yield from _error_findings(arm, result, settings)
    if settings.require_control and not any(r.outcome == "detected" for r in results):
        fix = (
            "Mend what each control reports, or add one that this system can show."
            if results
            else "Add a control that this system can show, such as controls.swap_answers()."
        )
        advice = f"require_control is set. {fix}"
        yield Finding("invalid", "Unproven", "no control was detected", advice)


def _figures(target: TargetResult, verb: str = "") -> str:
    return (
        f"{target.metric}{verb} {number(target.delta, signed=True)} "
        f"{interval(target.ci_low, target.ci_high)}, {p_text(target.p_value)}, n={target.n}"
    )


def _sentence(arm: ControlRun, result: ControlResult) -> Finding:
    name, control = result.name, arm.control

    def say(level: Level, what: str, advice: str) -> Finding:
        return Finding(level, "Control", f"{name} {what}", advice)

    if result.outcome == "not_applied":
        return say("invalid", "was not applied", arm.why_not_applied)
    if not result.targets:
        advice = "No gated metric scores the answer. Add one, or name the control's targets=."
        return say("warning", "is inconclusive", advice)
    target = result.targets[0]
    if target.delta is None:
        advice = f"{target.metric} has too few cases or groups under it (n={target.n})."
        return say("warning", "is inconclusive", f"{advice} It needs {target.cases_needed}.")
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
        yield Finding(
            "invalid" if unproven and is_outage(arm.run, settings) else "warning",
            "Errors",
            f"the task failed {count(len(errors), 'time')} under control {result.name}",
            f"{first_of(errors)} Such cases are left out of the control, so mend that.",
        )
    for target in result.targets:
        if errors := metric_errors(arm.run, target.metric):
            yield Finding(
                "invalid" if unproven and len(errors) > target.n else "warning",
                "Errors",
                f"metric {target.metric} failed {count(len(errors), 'time')} "
                f"under control {result.name}",
                f"{first_of(errors)} Such cases are left out of the control, so mend that.",
            )
