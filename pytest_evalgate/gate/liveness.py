"""Is a metric alive? Only what the metric itself measured counts as a sign of life."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set

from pytest_evalgate.gate.pairing import comparable
from pytest_evalgate.records.metric import ANSWER_RATE, MetricSpec
from pytest_evalgate.records.result import ControlResult, Finding, Kind, Level, Liveness
from pytest_evalgate.records.runs import ArmRun, GateRuns, constant_value, own_values
from pytest_evalgate.text.words import listing, number

FEWEST_FOOLED = 5  # and more than half, to show that a judge does not read


def needs_probe(spec: MetricSpec, arms: Sequence[ArmRun]) -> bool:
    """Costs are measured, not judged, and an empty output is a refusal by definition."""
    if spec.reads == "cost" or spec.name == ANSWER_RATE:
        return False
    return constant_value(arms[:1], spec.name) is not None and (
        constant_value(arms, spec.name) is not None
    )


def dead_metrics(runs: GateRuns) -> set[str]:
    arms = runs.arms
    if runs.of_tests:  # any test can fail
        return set()
    if runs.from_score_files and runs.baseline:
        arms.append(runs.baseline)
    constant = {spec.name for spec in runs.candidate.metrics if needs_probe(spec, arms)}
    return constant - set(runs.responded or ())


def broken_metrics(runs: GateRuns, dead: Set[str]) -> set[str]:
    """Dead metrics that can't be rightly constant. Their scores mean nothing."""
    return {
        spec.name
        for spec in runs.candidate.metrics
        if spec.name in dead and (spec.name in runs.quality or _varied_before(spec, runs))
    }


def _varied_before(spec: MetricSpec, runs: GateRuns) -> bool:
    baseline = runs.baseline
    if baseline is None or not comparable(spec, baseline):
        return False
    measured = any(own_values(case, spec.name) for case in baseline.cases)
    return measured and constant_value([baseline], spec.name) is None


def classify(
    runs: GateRuns, dead: Set[str], controls: Sequence[ControlResult]
) -> dict[str, Liveness]:
    moved = {t.metric for control in controls for t in control.targets if t.outcome == "detected"}
    unmoved = {
        target.metric
        for control in controls
        if any(other.outcome == "detected" for other in control.targets)
        for target in control.targets
        if target.outcome == "not_detected"
    }

    def of(spec: MetricSpec) -> Liveness:
        if spec.name in dead:
            return "dead"
        if spec.reads != "cost" and constant_value([runs.candidate], spec.name) is not None:
            return "saturated"
        if spec.name in moved:
            return "proven"
        return "insensitive" if spec.name in unmoved else "unproven"

    return {spec.name: of(spec) for spec in runs.candidate.metrics}


def liveness_findings(
    runs: GateRuns, liveness: Mapping[str, Liveness], broken: Set[str]
) -> Iterator[Finding]:
    """Metrics in the same state share one finding."""
    alike: defaultdict[tuple[Level, Kind, str, str], list[str]] = defaultdict(list)
    for spec in runs.candidate.metrics:
        state = liveness[spec.name]
        if state == "saturated" and spec.relative and _only_ties(spec, runs):
            continue
        if state in ("dead", "saturated", "insensitive") and spec.name != ANSWER_RATE:
            alike[_describe(spec, state, runs, spec.name in broken)].append(spec.name)
    for (level, kind, what, advice), names in alike.items():
        many = len(names) > 1
        words = {"is": "are" if many else "is", "it": "them" if many else "it"}
        said = f"{listing(names, 8)} {what.format_map(words)}"
        yield Finding.of(level, kind, said, advice.format_map(words), metrics=names)


def _only_ties(spec: MetricSpec, runs: GateRuns) -> bool:
    """As an unchanged system should."""
    recorded = [runs.baseline] if runs.baseline and comparable(spec, runs.baseline) else []
    return constant_value([runs.candidate, *recorded], spec.name) is not None


def _describe(
    spec: MetricSpec, state: Liveness, runs: GateRuns, broken: bool
) -> tuple[Level, Kind, str, str]:
    if state == "insensitive":
        advice = "A control moved other metrics and not {it}, so don't rely on {it} alone."
        return "warning", Kind.INSENSITIVE, "{is} insensitive", advice
    value = constant_value([runs.candidate], spec.name)
    always = f"{number(value)} on every case that it scored"
    if state == "dead":
        return _describe_dead(spec, always, runs, broken)
    if runs.from_score_files:
        advice = "The baseline was not. A broken scorer looks like this: check {it}."
        return "warning", Kind.SATURATED, f"{{is}} saturated: now {always}", advice
    if value == spec.best:
        return "note", Kind.SATURATED, f"{{is}} saturated: {always}", "A drop would still show."
    advice = "Other outputs score differently, so check the task and the cases."
    advice = "Check the tests." if runs.of_tests else advice
    advice += _id_example(runs.candidate) if spec.reads == "ranking" else ""
    return "warning", Kind.SATURATED, f"{{is}} saturated: {always}", advice


def _id_example(run: ArmRun) -> str:
    """A ranking that never hits usually names its documents in another way than the cases do."""
    for case in run.cases:
        if case.relevant and (output := case.trials[0].output) and output.ranking:
            ids = f"{output.ranking[0]!r} is ranked, and {next(iter(case.relevant))!r} is relevant"
            return f" Do the ids match? {ids}.".replace("{", "{{").replace("}", "}}")
    return ""


def _describe_dead(
    spec: MetricSpec, always: str, runs: GateRuns, broken: bool
) -> tuple[Level, Kind, str, str]:
    if runs.from_score_files:
        advice = "That may guard nothing: check the scorer."
        return "warning", Kind.DEAD, f"{{is}} dead: {always}, in both runs", advice
    seen = f"The score is {always}, and also for an empty or a wrong output."
    if not broken:
        advice = f"{seen} That suits a guard that never fires; otherwise fix or remove {{it}}."
        return "warning", Kind.DEAD, "{is} dead", advice
    before = " In the baseline it varied." if _varied_before(spec, runs) else ""
    advice = f"{seen}{before} Check the judge or scorer behind {{it}}, or remove {{it}}."
    return "warning" if spec.advisory else "invalid", Kind.DEAD, "{is} dead", advice


def fooled(spec: MetricSpec, scores: Sequence[float]) -> int:
    """How many of the swapped answers or contexts the judge still rated in the better half."""
    return sum(is_good(spec, score) for score in scores)


def is_good(spec: MetricSpec, score: float) -> bool:
    assert spec.best is not None
    assert spec.worst is not None
    return abs(score - spec.best) < abs(score - spec.worst)


def fooled_findings(runs: GateRuns) -> Iterator[Finding]:
    for spec in (spec for spec in runs.candidate.metrics if spec.name in runs.swapped):
        tried = len(scores := runs.swapped[spec.name])
        if (times := fooled(spec, scores)) >= FEWEST_FOOLED and 2 * times > tried:
            given = "answer" if spec.reads == "answer" else "contexts"
            what = f"the judge of {spec.name} can't tell a case's {given} from another's"
            advice = (
                f"Given another case's {given}, it still scored {times} of {tried} well. "
                "Use a stronger judge, and measure it with `evalgate judge-check`."
            )
            level: Level = "warning" if spec.advisory else "invalid"
            yield Finding.of(level, Kind.JUDGE_FOOLED, what, advice, metrics=[spec.name])
