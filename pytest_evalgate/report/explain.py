"""What `evalgate explain` prints: the whole diagnosis of a gate, or all about one case."""

from collections.abc import Iterator, Mapping, Sequence

from pytest_evalgate.diagnose.attribution import LABEL_MEANINGS
from pytest_evalgate.diagnose.ledger import class_name
from pytest_evalgate.diagnose.summary import lead_lines, table_sections
from pytest_evalgate.records.diagnosis import Diagnosis
from pytest_evalgate.records.result import GateResult, Kind
from pytest_evalgate.records.runs import CaseRun, GateRuns, Trial, overall_mean
from pytest_evalgate.report.wording import first_line
from pytest_evalgate.text.layout import Line, labelled, wrap
from pytest_evalgate.text.sanitize import one_line
from pytest_evalgate.text.sections import Section, section_lines
from pytest_evalgate.text.words import clip, listing, number

_LONGEST_TEXT = 1000
_NOTHING = (
    "There is nothing to break down. That takes tags on the cases, outputs with contexts or with "
    "a ranking and candidates, or configs or factors. --case ID shows one case."
)


def explained_gate(gate: GateResult) -> Iterator[Line]:
    yield from (Line(line, bold=True) for line in wrap(first_line(gate), rest="  "))
    yield Line(one_line(f"in {gate.id}"))
    summary = [
        line
        for finding in gate.findings
        if finding.kind in (Kind.CONFIG_CHANGED, Kind.COLLAPSED_SLICE)
        for line in labelled(finding.topic, finding.text)
    ]
    summary += lead_lines(gate)
    if gate.verdict == "regressed" and gate.worst:
        worst = listing([case.id for case in gate.worst], 10)
        summary += labelled("Worst", f"{worst}. --case ID shows one.")
    yield from [Line(), *summary] if summary else ()
    sections = list(table_sections(gate.diagnosis, gate.alpha)) if gate.diagnosis else []
    for section in sections:
        yield from (Line(), *section_lines(section))
    if not sections:
        yield from map(Line, ["", *wrap(_NOTHING)])


def explained_case(
    gate: GateResult, runs: GateRuns, case: CaseRun, unsupported: Sequence[str]
) -> Iterator[Line]:
    """`unsupported` holds the sentences that the overlap rule flagged."""
    yield from (Line(line, bold=True) for line in wrap(f"Case {case.id}"))
    yield from (Line(one_line(f"in {gate.id}")), Line())
    arms = [
        (name, own)
        for name, run in [
            ("baseline", runs.baseline),
            ("candidate", runs.candidate),
            *((variant.name, variant.run) for variant in runs.variants),
            *((control.control.name, control.run) for control in runs.controls),
        ]
        for own in (run.cases if run else ())
        if own.id == case.id
    ]
    facts = [
        *([("Asked", case.question)] if case.question else []),
        *(("Expected", answer) for answer in case.expected),
        *(("Evidence", passage) for passage in case.evidence),
        *([("Tags", ", ".join(case.tags))] if case.tags else []),
        *_diagnosed(gate.diagnosis or Diagnosis(), case.id),
        *(("Flagged", sentence) for sentence in unsupported),
    ]
    if runs.baseline and arms[0][0] == "baseline":
        facts += [
            ("Before", t.output.text) for t in arms[0][1].trials if t.output and t.output.text
        ]
    for trial in case.trials:
        facts += _produced(trial)
    for label, text in facts:
        yield from labelled(label, clip(" ".join(text.split()), _LONGEST_TEXT))
    for index, line in enumerate((case.log or "").splitlines()):
        yield from labelled("" if index else "Printed", line)
    for section in (*_scores(runs, arms), *_ranks(case.relevant, arms)):
        yield from (Line(), *section_lines(section))


def _diagnosed(diagnosis: Diagnosis, case_id: str) -> Iterator[tuple[str, str]]:
    if (ledger := diagnosis.ledger) and case_id in ledger.classes:
        yield "Class", class_name(ledger.classes[case_id], ledger.k)
    if attribution := diagnosis.attribution:
        label = attribution.labels[case_id]
        yield "Label", f"{label}: {LABEL_MEANINGS[label]}"
        if review := attribution.reviews.get(case_id):
            yield "Review", f"{review.ruling}. {review.reason}"


def _produced(trial: Trial) -> Iterator[tuple[str, str]]:
    if trial.error is not None:
        yield "Failed", trial.error
    if output := trial.output:
        if output.text is not None:
            yield "Refused" if trial.refused else "Now", output.text
        yield from (("Context", context) for context in output.contexts)
        if output.ranking:
            yield "Ranking", listing(output.ranking, 10)
    for metric, reason in {**trial.reasons, **trial.metric_errors}.items():
        yield "Why", f"{metric}: {reason}"


def _scores(runs: GateRuns, arms: Sequence[tuple[str, CaseRun]]) -> Iterator[Section]:
    specs = runs.candidate.metrics
    for start in range(0, len(specs), 3):  # as many as fit across
        some = specs[start : start + 3]
        yield Section(
            title="More scores" if start else "Scores",
            header=["Arm", *(spec.name for spec in some)],
            rows=[[name, *(number(overall_mean([own], s)) for s in some)] for name, own in arms],
        )


def _ranks(relevant: Mapping[str, int], arms: Sequence[tuple[str, CaseRun]]) -> Iterator[Section]:
    sentences = [
        f"{name}: {listing(found, 10) or 'none was ranked'}"
        for name, own in arms
        for trial in own.trials
        if trial.ranks is not None
        for found in [[f"{document} at {rank}" for document, rank in trial.ranks.items()]]
    ]
    if sentences:
        total = sum(grade > 0 for grade in relevant.values())
        yield Section(title=f"Ranks of the relevant documents ({total:,})", sentences=sentences)
