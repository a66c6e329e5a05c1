"""The report for a job summary or a pull-request comment."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_evalgate.diagnose.ranking import ranking_section
from pytest_evalgate.records.result import CaseChange, Finding, GateResult, MetricResult, Result
from pytest_evalgate.report.figures import further_sections, metric_section
from pytest_evalgate.report.markdown_text import collapsible, fenced, inline, table
from pytest_evalgate.report.wording import (
    MANY_GATES,
    Said,
    brief,
    cases_to_show,
    first_line,
    label,
    next_steps,
    overall_standing,
    red_first,
    remainder,
    standing,
    tally,
    trace_lines,
)
from pytest_evalgate.text.layout import split_command
from pytest_evalgate.text.sections import Section
from pytest_evalgate.text.words import count, interval_title, listing, number

WORST_SHOWN = 3
MOST_ROWS = 50
LONGEST_QUOTE = 300
TRACEBACK_LINES = 30

# What is kept when not everything fits, from the most needed.
_PARTS = (
    "verdict",
    "reasons",
    "next steps",
    "metrics",
    "notes",
    "worst cases",
    "tracebacks",
    "further cases",
    "further tables",
)
_ROOM_TO_SAY_WHAT_WAS_CUT = 500
_SIGNS = {"pass": "✅", "regressed": "❌", "invalid": "⚠️"}
_NO_VERDICT = "⚪"


@dataclass(frozen=True, slots=True)
class _Block:
    part: str
    text: str
    gate: int = -1  # its place in the report; -1 for the run as a whole
    urgent: bool = True


def markdown_report(result: Result, limit: int | None = None, verbose: bool = False) -> str:
    """At most `limit` bytes of UTF-8, and so no more characters. Empty if nothing fits."""
    blocks = list(_opening(result))
    many = len(result.gates) >= MANY_GATES
    for index, gate in enumerate(red_first(result)):
        parts = _gate(gate) if verbose or gate.partial else _briefly(gate, many)
        blocks += [_Block(part, text, index, gate.fails) for part, text in parts if text]
    if limit is None or sum(_size(block.text) for block in blocks) <= limit:
        return _joined([block.text for block in blocks])
    kept = _most_needed(blocks, limit - _ROOM_TO_SAY_WHAT_WAS_CUT)
    if 0 not in kept:  # the first block has the verdict
        last = f"evalgate: {overall_standing(result).upper()}. Cut to fit: see the log.\n"
        return last if len(last) <= limit else ""
    cut = [block for index, block in enumerate(blocks) if index not in kept]
    return _joined([*(blocks[index].text for index in sorted(kept)), _what_was_cut(cut)])


def _size(text: str) -> int:
    return len(text.encode()) + len("\n\n")


def _joined(texts: Sequence[str]) -> str:
    return "\n\n".join(texts) + "\n"


def _most_needed(blocks: Sequence[_Block], room: int) -> set[int]:
    """All that is said of the failed gates comes before any of the others."""
    kept: set[int] = set()
    named = {-1}
    for index, block in sorted(
        enumerate(blocks), key=lambda item: (not item[1].urgent, _PARTS.index(item[1].part))
    ):
        if _size(block.text) <= room and (block.part == "verdict" or block.gate in named):
            room -= _size(block.text)
            kept.add(index)
            named.add(block.gate)
    return kept


def _what_was_cut(cut: Sequence[_Block]) -> str:
    whole = {block.gate for block in cut if block.part == "verdict" and block.gate >= 0}
    gates: defaultdict[str, set[int]] = defaultdict(set)
    for block in cut:
        if block.gate >= 0 and block.gate not in whole:
            gates[block.part].add(block.gate)
    losses = [count(len(whole), "whole gate")] if whole else []
    losses += [f"{part} of {count(len(gates[part]), 'gate')}" for part in _PARTS if part in gates]
    losses += ["messages about the run"] if any(block.gate < 0 for block in cut) else []
    return f"**Cut to fit:** {listing(losses, len(losses))}. See the log, or the HTML report."


def _opening(result: Result) -> Iterator[_Block]:
    if len(result.gates) != 1 or result.reasons:
        yield _Block(
            "verdict", f"## evalgate: {overall_standing(result).upper()} ({tally(result)})"
        )
    yield from (_Block("reasons", f"**INVALID:** {_words(reason)}") for reason in result.reasons)
    yield from (_Block("notes", _words(warning)) for warning in result.warnings)


def _briefly(gate: GateResult, many: bool) -> Iterator[tuple[str, str]]:
    said, sign = brief(gate), _SIGNS.get(standing(gate), _NO_VERDICT)
    if many and gate.verdict == "pass":
        yield "verdict", f"{sign} {inline(gate.id)}: {inline(first_line(gate))}"
        yield (
            "notes",
            _items([one for one in (*said.changes, *said.notes) if one.level == "warning"]),
        )
        return
    yield "verdict", f"### {sign} {inline(first_line(gate))}\nin {inline(gate.id)}"
    yield "reasons", _items(said.changes) if gate.fails else ""
    yield "metrics", _metrics(gate, said.metrics) if said.metrics else ""
    notes = said.notes if gate.fails else [*said.changes, *said.notes]
    worst = [_case_list([said.case], "**Worst:** ")] if said.case else []
    yield "reasons" if gate.fails else "notes", "\n".join(filter(None, [_items(notes), *worst]))
    if gate.diagnosis and gate.diagnosis.ranking and gate.verdict == "pass":
        yield (
            "further tables",
            _section(ranking_section(gate.diagnosis, interval_title(gate.alpha))),
        )
    yield "tracebacks", fenced(said.trace) if said.trace else ""
    yield "next steps", fenced(said.commands) if said.commands else ""


def _items(said: Sequence[Said]) -> str:
    return "\n".join(f"- **{inline(one.label)}:** {inline(one.text)}" for one in said)


def _gate(gate: GateResult) -> Iterator[tuple[str, str]]:
    heading = f"### {_SIGNS.get(standing(gate), _NO_VERDICT)} {inline(first_line(gate))}"
    yield "verdict", f"{heading}\n\nin {inline(gate.id)}"
    yield "metrics", _metrics(gate) if gate.metrics else ""
    for finding in gate.findings:
        yield "reasons" if finding.decides else "notes", _finding(finding, gate)
    yield from _worst(cases_to_show(gate))
    sentence, commands = next_steps(gate)
    yield "next steps", f"**Next:** {inline(sentence)}\n\n{fenced(commands)}" if commands else ""
    for source, trace in gate.tracebacks.items():
        lead = inline(f"The first error in {source or 'the task'}:")
        lines = trace_lines(trace, TRACEBACK_LINES)
        yield "tracebacks", collapsible("Traceback", f"{lead}\n\n{fenced(lines)}")
    if further := further_sections(gate):
        yield "further tables", collapsible("More figures", "\n\n".join(map(_section, further)))


def _metrics(gate: GateResult, only: Sequence[MetricResult] = ()) -> str:
    section = metric_section(gate, only)
    rows = [
        [f"**{cell}**" if cell and row[-1] == "REGRESSED" else cell for cell in map(inline, row)]
        for row in section.rows
    ]
    figures = table(section.header, rows, range(1, len(section.header) - 1))
    return "\n\n".join([figures, *map(inline, section.sentences)])


def _finding(finding: Finding, gate: GateResult) -> str:
    text = remainder(finding, gate)
    return f"**{inline(label(finding))}:** {_words(text)}" if text else ""


def _words(text: str) -> str:
    words, command = split_command(text)
    return f"{inline(words)}\n\n{fenced([command])}" if command else inline(words)


def _worst(cases: Sequence[CaseChange]) -> Iterator[tuple[str, str]]:
    if cases:
        yield "worst cases", f"**Worst cases**\n\n{_case_list(cases[:WORST_SHOWN])}"
    if more := cases[WORST_SHOWN:]:
        yield "further cases", collapsible(count(len(more), "more case"), _case_list(more))


def _case_list(cases: Sequence[CaseChange], lead: str = "") -> str:
    lines = []
    for case in cases:
        scores = f"{inline(case.metric, 100)} {number(case.before)} → {number(case.after)}"
        lines.append(f"- {lead}**{inline(case.id, 100) or '(blank)'}** {scores}")
        quotes = {
            "Asked": case.question,
            "Before": case.text_before,
            "Now": case.text_after,
            "Failed": case.error,
            "Why": case.reason,
        }
        lines += [
            f"  - {name}: {inline(text, LONGEST_QUOTE) or '*empty*'}"
            for name, text in quotes.items()
            if text is not None
        ]
    return "\n".join(lines)


def _section(section: Section) -> str:
    parts = [f"#### {inline(section.title)}", *map(inline, section.sentences)]
    if rows := [list(map(inline, row)) for row in section.rows[:MOST_ROWS]]:
        header = list(map(inline, section.header))
        parts.append(table(header, rows, range(1, max(map(len, rows)))))
    if len(section.rows) > MOST_ROWS:
        parts.append(f"The HTML report has {count(len(section.rows) - MOST_ROWS, 'more row')}.")
    return "\n\n".join(parts)
