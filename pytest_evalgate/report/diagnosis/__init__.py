"""A gate's diagnosis, as tables."""

from collections.abc import Iterator
from dataclasses import replace

from pytest_evalgate.records.diagnosis import Diagnosis
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.report.diagnosis import tables
from pytest_evalgate.report.diagnosis.words import leads
from pytest_evalgate.report.inert import one_line
from pytest_evalgate.report.layout import MARGIN, Line, labelled
from pytest_evalgate.report.section_text import section_lines
from pytest_evalgate.report.sections import Section

STUDY_ROWS = 16


def diagnosis_sections(gate: GateResult) -> list[Section]:
    if gate.diagnosis is None:
        return []
    sentences = [" ".join(filter(None, [lead.text, lead.command])) for lead in leads(gate)]
    summary = [Section(title="What broke", sentences=sentences)] if sentences else []
    return [*summary, *table_sections(gate.diagnosis, gate.alpha)]


def table_sections(diagnosis: Diagnosis, alpha: float) -> Iterator[Section]:
    level = f"{100 * (1 - alpha):.4g}% interval"
    yield from (tables.ablation_section(ablation, level) for ablation in diagnosis.ablations)
    if diagnosis.ledger:
        yield tables.ledger_section(diagnosis.ledger, tables.reference_name(diagnosis))
    yield from tables.config_sections(diagnosis, level)
    for grid in diagnosis.grids:
        yield from tables.grid_sections(grid, level)
    if diagnosis.attribution:
        yield tables.attribution_section(diagnosis.attribution)
    yield from tables.slice_sections(diagnosis, level)


def lead_lines(gate: GateResult) -> Iterator[Line]:
    for lead in leads(gate):
        yield from labelled(lead.topic, lead.text)
        if lead.command:
            yield Line(" " * MARGIN + one_line(lead.command), bold=True)


def diagnosis_lines(gate: GateResult) -> Iterator[Line]:
    """What the terminal report shows of it: the leads of a regression, or a study's tables."""
    diagnosis = gate.diagnosis
    if diagnosis is None:
        return
    is_study = bool(diagnosis.contrasts or diagnosis.grids or diagnosis.ablations)
    if gate.verdict == "regressed":
        yield from lead_lines(gate)
    elif is_study:
        for section in table_sections(_trimmed(diagnosis, gate), gate.alpha):
            yield from (Line(), *section_lines(section, STUDY_ROWS))
        yield Line()
    elif not any(one.collapsed for one in diagnosis.slices):
        return
    if gate.place.test and next(table_sections(diagnosis, gate.alpha), None):
        yield from labelled("More", "evalgate explain")


def _trimmed(diagnosis: Diagnosis, gate: GateResult) -> Diagnosis:
    """Less advisory metrics, attribution, and the slices of a metric on which no case moved."""
    gated = {metric.name for metric in gate.metrics if metric.gated}
    contrasts = [
        replace(contrast, shifts=[shift for shift in contrast.shifts if shift.metric in gated])
        for contrast in diagnosis.contrasts
    ]
    grids = [grid for grid in diagnosis.grids if grid.metric in gated]
    moved = {s.shift.metric for s in diagnosis.slices if s.shift.worse or s.shift.better}
    slices = [one for one in diagnosis.slices if one.shift.metric in moved]
    return replace(diagnosis, contrasts=contrasts, grids=grids, slices=slices, attribution=None)
