"""GitHub Actions workflow commands that annotate the pull request."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import PurePosixPath, PureWindowsPath

from pytest_evalgate.records.result import CaseChange, GateResult, Kind, Result
from pytest_evalgate.report.wording import (
    cases_to_show,
    first_line,
    next_steps,
    remainder,
    standing,
    worst_first,
)
from pytest_evalgate.text.sanitize import escape_ci_commands, one_line
from pytest_evalgate.text.words import clip, listing, number

MOST_OF_A_LEVEL = 10  # GitHub keeps the first ten errors, and the first ten warnings, of a step
LONGEST_MESSAGE = 4096
LONGEST_TITLE = 255
LONGEST_QUOTE = 400
CASES_OF_A_GATE = 5

# In other files a case's "line" is not one that GitHub can show.
_TEXT_SUFFIXES = (".py", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".yaml", ".yml")


@dataclass(frozen=True, slots=True)
class _Annotation:
    subject: str
    lines: Sequence[str]
    file: str | None = None
    line: int | None = None


def annotations(result: Result) -> Iterator[str]:
    """Failed gates are errors. Dead metrics, then the worst cases, are warnings."""
    gates = [gate for gate in worst_first(result.gates) if gate.fails or standing(gate) == "pass"]
    errors = [_Annotation("the run", [f"INVALID: {reason}"]) for reason in result.reasons]
    errors += [_failure(gate) for gate in gates if gate.fails]
    # In turns, so that every gate shows its worst case before any shows its second.
    turns = zip_longest(*map(_cases, gates))
    warnings = [found for gate in gates for found in _dead_metrics(gate)]
    warnings += [case for turn in turns for case in turn if case]
    cut = []
    for level, found in (("error", errors), ("warning", warnings)):
        yield from (_command(level, annotation) for annotation in found[:MOST_OF_A_LEVEL])
        if left := [clip(annotation.subject, 100) for annotation in found[MOST_OF_A_LEVEL:]]:
            cut.append(f"Left out {len(left):,} of {len(found):,} {level}s: {listing(left, 10)}.")
    if cut:
        limit = f"GitHub shows {MOST_OF_A_LEVEL} annotations of a kind. See the log for the rest."
        yield _command("notice", _Annotation("not all is shown", [limit, *cut]))


def notice(subject: str, text: str) -> str:
    return _command("notice", _Annotation(subject, [text]))


def _failure(gate: GateResult) -> _Annotation:
    deciding = [f for f in gate.findings if f.decides]
    details = [remainder(finding, gate) or finding.text for finding in deciding]
    if worst := [clip(case.id, 60) for case in cases_to_show(gate)]:
        details.append(f"Worst cases: {', '.join(worst[:CASES_OF_A_GATE])}.")
    sentence, commands = next_steps(gate)
    # The details give way, so that the message still ends with what to do.
    share = (LONGEST_MESSAGE // 2) // max(1, len(details))
    said = "\n".join(clip(one_line(detail), max(share, 100)) for detail in details)
    headline = clip(one_line(first_line(gate)), 2 * LONGEST_QUOTE)
    lines = [headline, *clip(said, LONGEST_MESSAGE // 2 + 50).split("\n"), sentence, *commands]
    return _Annotation(gate.id, lines, gate.place.file, gate.place.line)


def _dead_metrics(gate: GateResult) -> Iterator[_Annotation]:
    """One that makes the gate invalid is in the gate's error already."""
    dead = [f.text for f in gate.findings if f.kind is Kind.DEAD and f.level == "warning"]
    if dead:
        yield _Annotation(f"dead metric in {gate.id}", dead, gate.place.file, gate.place.line)


def _cases(gate: GateResult) -> list[_Annotation]:
    file = gate.place.cases_file
    if gate.verdict == "pass" or not file or not _in_repository(file):
        return []
    if not file.lower().endswith(_TEXT_SUFFIXES):
        return []
    return [
        _Annotation(f"case {case.id}", _case_lines(case, gate), file, case.line)
        for case in cases_to_show(gate)[:CASES_OF_A_GATE]
        if case.line
    ]


def _case_lines(case: CaseChange, gate: GateResult) -> list[str]:
    quotes = {
        "Before": case.text_before,
        "Now": case.text_after,
        "Failed": case.error,
        "Why": case.reason,
    }
    return [
        f"{case.metric} {number(case.before)} -> {number(case.after)} in {gate.id}",
        *(f"{label}: {clip(text, LONGEST_QUOTE)}" for label, text in quotes.items() if text),
    ]


def _in_repository(file: str) -> bool:
    return not PureWindowsPath(file).anchor and ".." not in PurePosixPath(file).parts


def _command(level: str, annotation: _Annotation) -> str:
    text = escape_ci_commands("\n".join(map(one_line, filter(None, annotation.lines))))
    properties = {"title": clip(one_line(f"evalgate: {annotation.subject}"), LONGEST_TITLE)}
    if annotation.file and _in_repository(annotation.file):
        line = {"line": str(annotation.line)} if annotation.line else {}
        properties = {"file": one_line(annotation.file), **line, **properties}
    given = ",".join(f"{name}={_in_property(value)}" for name, value in properties.items())
    return f"::{level} {given}::{_escaped(clip(text, LONGEST_MESSAGE))}"


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A")


def _in_property(text: str) -> str:
    return _escaped(escape_ci_commands(text)).replace(":", "%3A").replace(",", "%2C")
