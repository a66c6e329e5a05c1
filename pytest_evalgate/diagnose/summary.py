"""What reports show of a diagnosis: the few things that matter most, and then its tables."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from pytest_evalgate.records.diagnosis import Ablation, Attribution, Diagnosis, Label, Shift
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.text.layout import MARGIN, Line, labelled
from pytest_evalgate.text.sanitize import one_line
from pytest_evalgate.text.sections import Section, section_lines
from pytest_evalgate.text.words import clip, count, interval_title, listing, number, queries

STUDY_ROWS = 16


def diagnosis_sections(gate: GateResult) -> list[Section]:
    if gate.diagnosis is None:
        return []
    sentences = [" ".join(filter(None, [lead.text, lead.command])) for lead in leads(gate)]
    summary = [Section(title="What broke", sentences=sentences)] if sentences else []
    return [*summary, *table_sections(gate.diagnosis, gate.alpha)]


def table_sections(diagnosis: Diagnosis, alpha: float) -> Iterator[Section]:
    level = interval_title(alpha)
    if diagnosis.ablations:
        from pytest_evalgate.diagnose.ablation import ablation_section

        yield from (ablation_section(ablation, level) for ablation in diagnosis.ablations)
    if diagnosis.ledger:
        from pytest_evalgate.diagnose.ledger import ledger_section

        yield ledger_section(diagnosis.ledger, diagnosis.reference_name)
    if diagnosis.ranking:
        from pytest_evalgate.diagnose.ranking import ranking_section

        yield ranking_section(diagnosis, level)
    if diagnosis.contrasts or diagnosis.grids:
        from pytest_evalgate.diagnose.configs import config_sections
        from pytest_evalgate.diagnose.factors import grid_sections

        # The ranking says the same in one table, but nothing of a reference that was asked for.
        if not diagnosis.ranking or diagnosis.reference:
            yield from config_sections(diagnosis, level)
        for grid in diagnosis.grids:
            yield from grid_sections(grid, level)
    if diagnosis.attribution:
        from pytest_evalgate.diagnose.attribution import attribution_section

        yield attribution_section(diagnosis.attribution)
    if diagnosis.slices:
        from pytest_evalgate.diagnose.slices import slice_sections

        yield from slice_sections(diagnosis, level)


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


def ranking_lines(gate: GateResult) -> Iterator[Line]:
    """What a brief report adds where other configs were asked for."""
    if gate.diagnosis and gate.diagnosis.ranking and gate.verdict == "pass":
        from pytest_evalgate.diagnose.ranking import ranking_section

        section = ranking_section(gate.diagnosis, interval_title(gate.alpha))
        yield from (Line(), *section_lines(section, STUDY_ROWS))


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


MOST_LEADS = 3
# A slice is worth naming when its cases lost this many times as much as the others did.
_STANDS_OUT = 2

_STAGES: dict[Label, str] = {
    "RETRIEVAL_MISS": "lacked the right context",
    "REFUSAL": "refused",
    "HALLUCINATION": "said what the contexts may not support",
    "OK": "had the right context",
    "UNKNOWN": "show no clear stage",
}
_LOOK_AT = {"RETRIEVAL_MISS": "the retriever", "OK": "the prompt or the model"}


@dataclass(frozen=True, slots=True)
class Lead:
    topic: str
    text: str
    command: str | None = None


def leads(gate: GateResult) -> list[Lead]:
    if gate.diagnosis is None or gate.verdict != "regressed":
        return []
    return list(islice(_leads(gate, gate.diagnosis), MOST_LEADS))


def _leads(gate: GateResult, diagnosis: Diagnosis) -> Iterator[Lead]:
    if diagnosis.ablations:
        yield Lead("Cause", _causes(diagnosis))
    elif len(diagnosis.changed) > 1:
        text = f"{len(diagnosis.changed)} settings changed at once, so no single one can be blamed."
        if test := gate.place.test:
            command = f"pytest --evalgate --evalgate-ablate {shlex.quote(test)}"
            yield Lead("Cause", f"{text} To try them apart:", command)
        else:
            yield Lead("Cause", text)
    if (ledger := diagnosis.ledger) and ledger.losses:
        yield Lead(
            "Ranking",
            f"{queries(ledger.losses)} lost and {ledger.wins:,} won against "
            f"{diagnosis.reference_name}. Now {ledger.counts.get('no_candidate', 0):,} of "
            f"{ledger.n:,} have no relevant candidate, and {ledger.counts.get('below_k', 0):,} "
            f"have one but none in the top {ledger.k}.",
        )
    if diagnosis.attribution and diagnosis.attribution.among_worse:
        yield Lead("Stage", _stage(diagnosis.attribution))
    if diagnosis.reference is None:
        yield from islice(_slices(gate, diagnosis), 1)


def _moved(shift: Shift) -> str:
    return f"from {number(shift.before)} to {number(shift.after)}"


def _causes(diagnosis: Diagnosis) -> str:
    """Metrics that fell for the same reason are not listed one by one."""
    traced = [one for one in diagnosis.ablations if one.cause]
    if not traced:
        return "The ablation traces drops against the baseline, and no metric shows one."
    distinct: dict[tuple[str | None, frozenset[str]], Ablation] = {}
    for one in [one for one in traced if one.cause != "unclear"] or traced:
        distinct.setdefault((one.cause, frozenset(one.culprits)), one)
    tried = {effect.name for effect in traced[0].settings}
    untried = [name for name in diagnosis.changed if name not in tried]
    return " ".join(_cause(one, untried) for one in islice(distinct.values(), 2))


def _cause(ablation: Ablation, untried: list[str]) -> str:
    metric, code = ablation.metric, ablation.code
    rest = "the code, the data or the model"
    if untried:
        rest = f"{listing(untried)}, which could not be put back, or at {rest}"
    if ablation.cause == "code":
        tried = listing([effect.name for effect in ablation.settings])
        return (
            f"Not {tried if untried else 'the settings'}: with the old values too, "
            f"{metric} goes {_moved(code)}. Look at {rest}."
        )
    text = _settings_cause(ablation, metric, list(ablation.culprits))
    if code.status == "worse":
        text += f" With the old values it still goes {_moved(code)}, so look at {rest} too."
    return text


def _settings_cause(ablation: Ablation, metric: str, culprits: list[str]) -> str:
    effects = {effect.name: effect for effect in ablation.settings}
    if ablation.cause == "unclear":
        return f"The ablation can't tie the drop in {metric} to a setting. More cases may."
    if ablation.cause == "together":
        if any(effects[name].alone is None for name in culprits):
            return (
                f"It is {listing(culprits)}: putting back any one of them fixes some of {metric}."
            )
        both = "both" if len(culprits) == 2 else "all of"
        return f"It takes {both} {listing(culprits)}: none of them alone clearly hurts {metric}."
    alone = {n: s for n in culprits if (s := effects[n].alone) and s.status == "worse"}
    if ablation.cause == "each":
        sizes = [f"{name} ({number(shift.delta, signed=True)})" for name, shift in alone.items()]
        return f"More than one setting hurts {metric} on its own: {listing(sizes)}."
    name = culprits[0]
    shift = alone.get(name) or effects[name].last or ablation.all_settings
    how = "alone" if alone else "on top of the others"
    text = f"It was {name}: changing it {how} takes {metric} {_moved(shift)}."
    adding = [n for n, e in effects.items() if n != name and e.last and e.last.status == "worse"]
    return text + (f" With it, {listing(adding)} adds to the harm." if adding else "")


def _stage(attribution: Attribution) -> str:
    from pytest_evalgate.diagnose.attribution import review_sentence

    worse = attribution.among_worse
    order = sorted((label for label in worse if worse[label]), key=lambda label: -worse[label])
    parts = [f"{worse[label]:,} {_STAGES[label]}" for label in order]
    text = f"Of the {count(sum(worse.values()), 'case')} that got worse, {listing(parts)}."
    if order[0] in _LOOK_AT and 2 * worse[order[0]] > sum(worse.values()):
        text += f" Look at {_LOOK_AT[order[0]]} first."
    return f"{text} {review_sentence(attribution)}" if worse.get("HALLUCINATION") else text


def _slices(gate: GateResult, diagnosis: Diagnosis) -> Iterator[Lead]:
    regressed = {metric.name: metric for metric in gate.metrics if metric.status == "regressed"}
    for one in sorted(diagnosis.slices, key=lambda one: one.shift.p_value or 0):
        shift, whole = one.shift, regressed.get(one.shift.metric)
        if shift.status != "worse" or not whole or whole.delta is None or whole.n <= shift.n:
            continue
        rest = round((whole.delta * whole.n - shift.delta * shift.n) / (whole.n - shift.n), 9)
        if rest / shift.delta <= 1 / _STANDS_OUT:
            yield Lead(
                "Where",
                f"{shift.metric} changed by {number(shift.delta, signed=True)} on the "
                f"{count(shift.n, 'case')} tagged {clip(one.tag, 60)}, and by "
                f"{number(rest, signed=True)} on the rest{'' if one.gated else ' (exploratory)'}.",
            )
