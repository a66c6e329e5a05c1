"""A calibration as terminal lines."""

from collections.abc import Iterator

from pytest_evalgate.planning.calibration import THRESHOLD, Alarms, Calibration
from pytest_evalgate.text.layout import Line, fit, labelled, wrap
from pytest_evalgate.text.sections import Section, section_lines
from pytest_evalgate.text.words import count, listing, number


def calibration_report(found: Calibration) -> Iterator[Line]:
    yield from (Line(line, bold=True) for line in wrap(_headline(found)))
    yield Line()
    if found.varying:
        for section in (_rules(found), _noisiest(found)):
            yield from section_lines(section)
            yield Line()
    for label, text in _remarks(found):
        yield from labelled(label, text)


def _headline(found: Calibration) -> str:
    gate = found.gate
    if not found.varying:
        return f"NO NOISE: all {found.cases:,} cases scored the same in {found.runs:,} runs"
    if found.drift:
        return (
            f"DRIFT: whole runs differ in {listing(found.drift, 2)}; "
            f"the gate blocks {gate.as_run} of {found.pairs} pairs"
        )
    start = "TOO MANY FALSE ALARMS" if gate.low > found.promised else "FALSE ALARMS"
    return f"{start}: the gate blocks {gate.rate:.1%} of unchanged runs ({_interval(gate)})"


def _interval(alarms: Alarms) -> str:
    return f"{alarms.low:.1%} to {alarms.high:.1%}"


def _rules(found: Calibration) -> Section:
    rules = {
        "the gate": found.gate,
        f"a mean fell over {100 * THRESHOLD:g} points": found.threshold,
        "any case broke": found.any_broken,
    }
    return Section(
        title="How often each rule blocks this unchanged system",
        header=["rule", "reshuffled", "95% interval", "as run"],
        rows=[
            [rule, f"{own.rate:.1%}", _interval(own), f"{own.as_run} of {found.pairs}"]
            for rule, own in rules.items()
        ],
    )


def _noisiest(found: Calibration) -> Section:
    return Section(
        title=f"The noisiest cases ({found.varying:,} of {found.cases:,} vary)",
        header=["case", "metric", "lowest", "mean", "highest"],
        rows=[
            [
                fit(case.id, 60),
                case.metric,
                *map(number, (min(own), sum(own) / len(own), max(own))),
            ]
            for case in found.noisiest
            if (own := case.scores)
        ],
    )


def _remarks(found: Calibration) -> Iterator[tuple[str, str]]:
    if not found.varying:
        yield "Next", "If these were separate runs, set max_broken=0: any break is then real."
    elif found.drift:
        yield (
            "Drift",
            "Something moved many cases at once, which reshuffling hides. The gate takes that "
            "for a real change. Pin the model and the judge, or set min_delta above the drift.",
        )
    else:
        yield (
            "Meaning",
            f"The gate aims at {found.promised:.1%} or less. To be as quiet, a plain threshold "
            f"would have to allow a fall of {100 * found.quiet_threshold:.1f} points.",
        )
    if found.varying:
        yield (
            "Method",
            f"{count(found.runs, 'run')} of {count(found.cases, 'case')}, on "
            f'{listing(found.metrics)}. "As run" gates one whole run against another. '
            f'"Reshuffled" draws two runs for each case or group, {found.reshuffles:,} times; '
            "its interval holds for these scores. A point is 1% of a metric's range.",
        )
    yield from (("Note", note) for note in found.notes)
