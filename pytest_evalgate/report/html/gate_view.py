"""One gate's part of the page: what goes on its first screen, and what further down."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from markupsafe import Markup

from pytest_evalgate.diagnose.summary import leads, table_sections
from pytest_evalgate.records.codec import as_text
from pytest_evalgate.records.diagnosis import Diagnosis
from pytest_evalgate.records.metric import ANSWER_RATE, MetricSpec
from pytest_evalgate.records.result import Finding, GateResult, Kind, MetricResult
from pytest_evalgate.records.settings import stored_settings
from pytest_evalgate.report import figures, wording
from pytest_evalgate.report.case_rows import NO_RECORDS, case_rows
from pytest_evalgate.report.html import plots
from pytest_evalgate.report.html.cases import case_table
from pytest_evalgate.report.html.excerpts import with_differences
from pytest_evalgate.text.sanitize import one_line
from pytest_evalgate.text.sections import Section
from pytest_evalgate.text.words import clip, interval_title, listing

TRACE_LINES = 12
SHORT_SETTING = 36  # characters, which its finding has room for
LONGEST_SETTING = 2000

_CHANGES = {Kind.CONFIG_CHANGED, Kind.MODEL_MOVED, Kind.NEW_REQUESTS, Kind.METRIC_CORRECTED}
_ERRORS = {Kind.TASK_ERRORS, Kind.METRIC_ERRORS, Kind.DROP_BY_ERRORS, Kind.CONTROL_ERRORS}
# Notes that say what the run was for, and those that say why a gate is red.
_OUTCOMES = {
    *(Kind.RECORDED, Kind.BASELINE_UNCHANGED, Kind.NOT_RECORDED, Kind.ANCHOR_RECORDED),
    *(Kind.SMOKE, Kind.PROJECTED_COST, Kind.SHARD, Kind.SOME_CASES, Kind.NEW_TESTS),
    *(Kind.HYPOTHESIS, Kind.VERSUS, Kind.CLASSES_MOVED, Kind.ACCEPTED),
}
_CLUES = {Kind.SAME_REPLIES, Kind.LEFT_ITS_PATH, Kind.BROKEN_CASES, Kind.CASES_CHANGED}
_EDITS = re.compile(r"\[-(.*?)-\]|\{\+(.*?)\+\}")


@dataclass(frozen=True, slots=True)
class Said:
    label: str
    level: str
    pieces: Sequence[tuple[str, str]]  # each an element, "del", "ins" or none, and its text
    command: str | None = None


@dataclass(frozen=True, slots=True)
class MetricRow:
    cells: Sequence[str]
    tone: str
    floor: str
    worse: int
    link: str | None  # the filter that shows those cases


def gate_view(gate: GateResult, room_for_text: int) -> dict[str, Any]:
    outage = gate.verdict == "invalid" and 2 * gate.errors > gate.cases  # its figures are no scores
    metrics = [] if outage else [m for m in gate.metrics if _says_something(m, gate)]
    shown = {metric.name for metric in metrics}
    specs = gate.runs.candidate.metrics if gate.runs and not outage else ()
    specs = [spec for spec in specs if spec.name != ANSWER_RATE or ANSWER_RATE in shown]
    compares = wording.has_changes(gate) and not outage
    compared = {metric.name for metric in metrics if metric.n and compares}
    chosen = gate.partial in ("cases", "added")
    rows = [row for row in case_rows(gate) if row.after or not chosen]
    table = case_table(gate, specs, rows, room_for_text)
    section = figures.metric_section(replace(gate, metrics=metrics))
    columns = {spec.name for spec in specs}
    ranking, further = _sections(gate, outage)
    worst = table.first[0][0] if rows and gate.verdict == "regressed" else None
    return {
        "gate": gate,
        "untrusted": gate.verdict == "invalid" and not chosen,
        "summary": list(_summary(gate)),
        "settings": list(_long_settings(gate)),
        "has_worst": bool(worst and (worst.state in ("worse", "mixed") or gate.worst)),
        "outage": outage,
        "errors_decide": outage or any(f.decides and f.kind in _ERRORS for f in gate.findings),
        "traces": [
            (source, wording.trace_lines(trace, TRACE_LINES), wording.trace_lines(trace, 10**6))
            for source, trace in gate.tracebacks.items()
        ],
        "notes": list(_said([f for f in gate.findings if not _on_top(f, gate)], gate)),
        "next": wording.next_steps(gate),
        "metrics": section,
        "metric_rows": [
            _metric_row(metric, cells, gate, metric.name in columns and bool(rows))
            for metric, cells in zip(metrics, section.rows, strict=True)
        ],
        "caveats": list(_caveats(specs)),
        "forest": plots.forest(metrics) if compares else None,
        "spreads": [plots.spread(spec, rows) for spec in specs if spec.name in compared and rows],
        "ranking": ranking,
        "sections": further,
        "specs": specs,
        "noun": "Test" if gate.runs and gate.runs.of_tests else "Case",
        "table": table if rows else None,
        "data": (Markup(table.figures), Markup(table.texts)),
        "no_cases": NO_RECORDS,
    }


def _says_something(metric: MetricResult, gate: GateResult) -> bool:
    """`answer_rate` does not, where nothing refused."""
    if metric.name.partition("[")[0] != ANSWER_RATE or len(gate.metrics) == 1:
        return True
    named = any(finding.decides and metric.name in finding.metrics for finding in gate.findings)
    return named or not {metric.baseline_mean, metric.current_mean} <= {None, 1}


def _on_top(finding: Finding, gate: GateResult) -> bool:
    if gate.verdict == "regressed" and finding.kind in (*_CLUES, Kind.SATURATED):
        return finding.decides or finding.kind in _CLUES  # that all cases fell alike is no news
    return finding.level != "note" or finding.kind in _CHANGES | _OUTCOMES


def _summary(gate: GateResult) -> Iterator[Said]:
    """Why it is red, what changed, where to look, and then the warnings."""
    top = [finding for finding in gate.findings if _on_top(finding, gate)]
    rest = [finding for finding in top if not finding.decides]
    yield from _said([finding for finding in top if finding.decides], gate)
    yield from _said([finding for finding in rest if finding.kind in _CHANGES], gate)
    yield from (Said(one.topic, "note", [("", one.text)], one.command) for one in leads(gate))
    rest = [finding for finding in rest if finding.kind not in _CHANGES]
    yield from _said(sorted(rest, key=lambda finding: finding.level == "warning"), gate)


def _said(findings: Sequence[Finding], gate: GateResult) -> Iterator[Said]:
    for finding in findings:
        if text := wording.remainder(finding, gate):
            has_edits = finding.kind in (Kind.CONFIG_CHANGED, Kind.LEFT_ITS_PATH)
            parts = _EDITS.split(text) if has_edits else [text]
            pieces = [(("", "del", "ins")[n % 3], part) for n, part in enumerate(parts) if part]
            yield Said(wording.label(finding), finding.level, pieces)


def _long_settings(gate: GateResult) -> Iterator[tuple[str, str, str]]:
    """Such as a prompt: its name, and its text before and now."""
    if not (gate.runs and gate.runs.baseline):
        return
    old, new = gate.runs.baseline.config, gate.runs.candidate.config
    for name in (name for name in new if name in old and old[name] != new[name]):
        texts = as_text(old[name]), as_text(new[name])
        if max(map(len, texts)) > SHORT_SETTING:
            before, now = with_differences(*texts, LONGEST_SETTING)
            yield name, clip(before, LONGEST_SETTING), clip(now, LONGEST_SETTING)


def _metric_row(
    metric: MetricResult, cells: Sequence[str], gate: GateResult, has_column: bool
) -> MetricRow:
    levels = [f.level for f in gate.findings if f.kind is Kind.FLOOR and metric.name in f.metrics]
    fell = metric.status == "regressed"
    if "regressed" in levels or (fell and metric.gated and gate.verdict == "regressed"):
        tone = "regressed"
    elif levels or fell or metric.liveness == "dead":
        tone = "warning"
    else:
        tone = "pass" if metric.status == "improved" and gate.verdict != "invalid" else "plain"
    floor = (gate.settings.get("floors") or {}).get(metric.name)
    limit = "floor" if metric.direction == "higher" else "limit"
    link = quote(f"worse:{one_line(metric.name)}", safe="") if has_column and metric.worse else None
    return MetricRow(cells, tone, "" if floor is None else f"{limit} {floor:g}", metric.worse, link)


def _caveats(specs: Sequence[MetricSpec]) -> Iterator[str]:
    if whole := [spec.name for spec in specs if spec.statistic]:
        yield f"For {listing(whole)} the figure is of the whole set, and no mean of its cases."
    if relative := [spec.name for spec in specs if spec.relative]:
        yield (
            f"For {listing(relative)} an output is scored against the baseline's, "
            "so the score before is that of a tie."
        )


def _sections(gate: GateResult, outage: bool) -> tuple[Section | None, list[Section]]:
    """The ranking, and the tables that go under the cases."""
    if outage:
        return None, [section for section in [figures.cost_section(gate)] if section.rows]
    diagnosis, ranking = gate.diagnosis or Diagnosis(), None
    if gate.runs and gate.runs.variants:
        from pytest_evalgate.diagnose.ranking import ranked, ranking_section

        # A result of the first release holds none.
        rules = replace(stored_settings(gate.settings), test="t", margin=None)
        if rows := diagnosis.ranking or ranked(gate.runs, rules):
            level = interval_title(gate.alpha)
            ranking = ranking_section(Diagnosis(ranking=rows), level, width=None)
            grids = [grid for grid in diagnosis.grids if grid.metric in rows[0].quality]
            contrasts = diagnosis.contrasts if diagnosis.reference else ()
            diagnosis = replace(diagnosis, contrasts=contrasts, grids=grids)
    signs = {metric.name: 1 if metric.direction == "higher" else -1 for metric in gate.metrics}
    order = list(dict.fromkeys(one.shift.metric for one in diagnosis.slices))
    slices = sorted(
        diagnosis.slices,
        key=lambda s: (order.index(s.shift.metric), s.shift.delta * signs.get(s.shift.metric, 1)),
    )
    moved = {one.shift.metric for one in slices if one.shift.worse or one.shift.better}
    slices = [one for one in slices if one.shift.metric in moved]
    tables = table_sections(replace(diagnosis, slices=slices, ranking=()), gate.alpha)
    return ranking, [*tables, *figures.further_sections(replace(gate, diagnosis=None))]
