"""What `evalgate explain` prints: the whole diagnosis of a gate, or all about one case."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from pytest_evalgate.diagnose.attribution import LABEL_MEANINGS
from pytest_evalgate.diagnose.ledger import class_name
from pytest_evalgate.diagnose.summary import lead_lines, table_sections
from pytest_evalgate.records.codec import as_text
from pytest_evalgate.records.cost import ModelCall
from pytest_evalgate.records.diagnosis import Diagnosis
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.records.runs import CaseRun, GateRuns, Trial, overall_mean
from pytest_evalgate.report.figures import metric_section
from pytest_evalgate.report.wording import first_line, label, remainder
from pytest_evalgate.text.layout import Line, labelled, wrap
from pytest_evalgate.text.sanitize import one_line
from pytest_evalgate.text.sections import Section, section_lines
from pytest_evalgate.text.words import clip, listing, number

_LONGEST_TEXT = 1000
_NOTHING = (
    "There is nothing to break down. That takes tags on the cases, outputs with contexts or with "
    "a ranking and candidates, or configs or factors. --case ID shows one case."
)

CallFacts = Callable[[Sequence[ModelCall]], Iterable[tuple[str, str]]]


def explained_gate(gate: GateResult) -> Iterator[Line]:
    yield from (Line(line, bold=True) for line in wrap(first_line(gate), rest="  "))
    yield Line(one_line(f"in {gate.id}"))
    summary = [
        line
        for finding in gate.findings
        if (text := remainder(finding, gate))
        for line in labelled(label(finding), text)
    ]
    summary += lead_lines(gate)
    if gate.worst:
        worst = listing([case.id for case in gate.worst], 10)
        summary += labelled("Worst", f"{worst}. --case ID shows one.")
    yield from [Line(), *summary] if summary else ()
    sections = list(table_sections(gate.diagnosis, gate.alpha)) if gate.diagnosis else []
    for section in [metric_section(gate)] * bool(gate.metrics) + sections:
        yield from (Line(), *section_lines(section))
    if not sections:
        yield from map(Line, ["", *wrap(_NOTHING)])


def explained_case(
    gate: GateResult,
    runs: GateRuns,
    case: CaseRun,
    unsupported: Sequence[str],
    call_facts: CallFacts,
) -> Iterator[Line]:
    """`unsupported` holds the sentences that the overlap rule flagged."""
    yield from (Line(line, bold=True) for line in wrap(f"Case {case.id}"))
    yield from (Line(one_line(f"in {gate.id}")), Line())
    arms = [
        (name, own)
        for name, run in [
            ("baseline", runs.baseline),
            ("now", runs.candidate),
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
    tries = [runs.second_tries.get(case.id), runs.further_tries.get(case.id)]
    trials = [*case.trials, *(trial for more in tries if more for trial in more.trials)]
    told: list[list[tuple[str, str]]] = []
    for place, trial in enumerate(trials, 1):
        own = list(_produced(trial, call_facts))
        scores = ", ".join(f"{name} {number(value)}" for name, value in trial.scores.items())
        again = f". All else is as in run {told.index(own) + 1}." if own in told else ""
        facts += [(f"Run {place}", (scores or "no score") + again)] * (len(trials) > 1)
        facts += [] if again else own
        told.append(own)
    for name, text in facts:
        yield from labelled(name, clip(" ".join(text.split()), _LONGEST_TEXT))
    for index, line in enumerate((case.log or "").splitlines()):
        yield from labelled("" if index else "Printed", line)
    for section in (*_scores(runs, arms), *_ranks(case.relevant, arms)):
        yield from (Line(), *section_lines(section))


def _diagnosed(diagnosis: Diagnosis, case_id: str) -> Iterator[tuple[str, str]]:
    if (ledger := diagnosis.ledger) and case_id in ledger.classes:
        yield "Class", class_name(ledger.classes[case_id], ledger.k)
    if attribution := diagnosis.attribution:
        stage = attribution.labels[case_id]
        yield "Label", f"{stage}: {LABEL_MEANINGS[stage]}"
        if review := attribution.reviews.get(case_id):
            yield "Review", f"{review.ruling}. {review.reason}"


def _produced(trial: Trial, call_facts: CallFacts) -> Iterator[tuple[str, str]]:
    if trial.error is not None:
        yield "Failed", trial.error
    if output := trial.output:
        if output.text is not None:
            yield "Refused" if trial.refused else "Now", output.text
        if "contexts" not in output.from_calls:  # or else they are in its calls
            yield from (("Context", context) for context in output.contexts)
        yield from call_facts(output.calls)
        if "tool_calls" not in output.from_calls:
            yield from (("Tool", as_text(made)) for made in output.tool_calls)
        yield from (("Meta", f"{name}: {as_text(value)}") for name, value in output.meta.items())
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
            header=["Run as", *(spec.name for spec in some)],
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
