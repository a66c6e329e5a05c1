"""Each tag's cases against the reference, and the slices that a flat mean hides."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from pytest_evalgate.diagnose.shifts import (
    STATUS_MARKS,
    change_cells,
    corrected_shifts,
    part_of,
)
from pytest_evalgate.gate.regression import compare_all, regressed_names
from pytest_evalgate.gate.sample import Sample, samples_between
from pytest_evalgate.records.diagnosis import (
    Diagnosis,
    Slice,
)
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.runs import ArmRun
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.text.sections import Section
from pytest_evalgate.text.words import clip, count, interval, listing, number

MOST_TAGS = 100
COLLAPSE = 0.1  # of the metric's range


def slices_between(
    reference: ArmRun, run: ArmRun, regressed: Sequence[str], settings: Settings
) -> tuple[list[Slice], int]:
    """The slices, and how many tags were left out."""
    tags, left_out = _chosen_tags(run, settings.gated_slices)
    gated = [spec for spec in run.metrics if not (spec.advisory or spec.statistic)]
    samples = samples_between(reference, run, gated, settings)
    fallen = regressed if settings.reference is None else regressed_names(compare_all(samples))
    return _slices(samples, tags, fallen), left_out


def _chosen_tags(run: ArmRun, gated: Collection[str]) -> tuple[set[str], int]:
    """The commonest tags and the gated ones, and how many others there are."""
    sizes = Counter(tag for case in run.cases for tag in set(case.tags))
    commonest = sorted(sizes, key=lambda tag: (-sizes[tag], tag))[:MOST_TAGS]
    tags = {*commonest, *(tag for tag in gated if tag in sizes)}
    return tags, len(sizes) - len(tags)


def _slices(samples: Sequence[Sample], tags: set[str], fallen: Collection[str]) -> list[Slice]:
    """`fallen` names the metrics whose own mean shows a drop, and so hides none."""
    parts = [(tag, whole, part) for whole in samples for tag, part in _parts(whole, tags)]
    shifts = corrected_shifts([part for _, _, part in parts], _cautious_p)
    found = []
    for (tag, whole, part), shift in zip(parts, shifts, strict=True):
        gated = tag in whole.settings.gated_slices
        hidden = not gated and shift.metric not in fallen and part.n < whole.n
        collapsed = hidden and shift.status == "worse" and abs(shift.delta) >= COLLAPSE * whole.span
        found.append(Slice(tag=tag, shift=shift, gated=gated, collapsed=collapsed))
    return found


def _parts(whole: Sample, tags: set[str]) -> Iterator[tuple[str, Sample]]:
    rows: defaultdict[str, list[int]] = defaultdict(list)
    for row, (_, case) in enumerate(whole.pairs):
        for tag in tags.intersection(case.tags):
            rows[tag].append(row)
    for tag in sorted(rows):
        yield tag, part_of(whole, rows[tag])


def _cautious_p(part: Sample) -> float:
    """A few cases that fall alike have no spread, and the t test takes that for certainty.

    No exact test can say more than the chance that all that moved went the same way.
    """
    moved = int(np.count_nonzero(np.bincount(part.clusters, part.change)))
    return max(part.p_value, part.mcnemar_p or 0.0, min(1.0, 0.5 ** (moved - 1)))


def collapse_findings(found: Sequence[Slice], reference: str | None) -> list[Finding]:
    collapsed = sorted((s for s in found if s.collapsed), key=lambda s: s.shift.p_value or 0)
    if not collapsed:
        return []
    tag, shift = clip(collapsed[0].tag, 60), collapsed[0].shift
    against = f" against {reference}" if reference else ""
    what = (
        f"The mean hides that {shift.metric} went from {number(shift.before)} to "
        f"{number(shift.after)}{against} on the {count(shift.n, 'case')} tagged {tag}"
    )
    others = list(dict.fromkeys(s.tag for s in collapsed if s.tag != collapsed[0].tag))
    advice = (
        f"{shift.worse:,} got worse; the interval is {interval(shift.ci_low, shift.ci_high)}. "
        + (f"So did {listing([clip(other, 60) for other in others], 3)}. " if others else "")
        + "A slice fails the gate only if its tag is in gated_slices."
    )
    return [Finding.of("warning", Kind.COLLAPSED_SLICE, what, advice, metrics=[shift.metric])]


def slice_sections(diagnosis: Diagnosis, level: str) -> Iterator[Section]:
    sentences = [
        "Slices are exploratory unless marked gated: a lead to follow, not a verdict. "
        "A mark of worse or better allows for the number of slices; the intervals do not."
    ]
    if diagnosis.tags_left_out:
        sentences.append(f"Left out: the {count(diagnosis.tags_left_out, 'rarest tag')}.")
    for metric in dict.fromkeys(one.shift.metric for one in diagnosis.slices):
        own = [one for one in diagnosis.slices if one.shift.metric == metric]
        own.sort(
            key=lambda s: (
                not s.collapsed,
                not s.gated,
                s.shift.status != "worse",
                -s.shift.worse / s.shift.n,
            )
        )
        yield Section(
            title=f"Slices of {metric}, against {diagnosis.reference_name}",
            sentences=sentences,
            header=["Tag", "Cases", "Change", level, "Got worse", ""],
            rows=list(map(_slice_row, own)),
        )
        sentences = []


def _slice_row(one: Slice) -> list[str]:
    shift = one.shift
    mark = "gated" if one.gated else "COLLAPSED" if one.collapsed else STATUS_MARKS[shift.status]
    return [one.tag, f"{shift.n:,}", *change_cells(shift), f"{shift.worse / shift.n:.0%}", mark]
