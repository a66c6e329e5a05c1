"""A gate's figures at each commit, and where they can't be compared with those before."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_evalgate.baseline.file import Baseline, parse_baseline
from pytest_evalgate.files.text import NewerFormatError, parse_json
from pytest_evalgate.gate.pairing import comparable, pair_cases
from pytest_evalgate.gate.sample import overall
from pytest_evalgate.history.log import Change, Log
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.runs import applies
from pytest_evalgate.text.words import count, listing


@dataclass(frozen=True, slots=True, kw_only=True)
class Version:
    commit: str
    date: str
    subject: str
    cases: int | None = None  # None where there is no baseline to read
    figures: Mapping[str, float | None] = field(default_factory=dict)
    accepted: str | None = None  # only in the commit that gave the reason
    not_comparable: Sequence[str] = ()  # these metrics, with the version before
    notes: Sequence[str] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Timeline:
    id: str
    path: str
    metrics: Mapping[str, str]  # each one's direction
    versions: Sequence[Version]  # oldest first
    earlier: int  # how many more there are


def timeline(log: Log, changes: Sequence[Change], last: int) -> Timeline | None:
    """None if none of these versions is a baseline."""
    kept, earlier = changes[-last:], changes[:-last]
    readable = (_read(log, change) for change in reversed(earlier))
    old = next((found for found in readable if isinstance(found, Baseline)), None)
    versions, metrics = [], dict[str, str]()
    for change in kept:
        version = Version(commit=change.commit, date=change.date, subject=change.subject)
        new = _read(log, change)
        if isinstance(new, str):
            versions.append(replace(version, notes=[new]))
            continue
        versions.append(_described(version, old, new))
        metrics |= {spec.name: spec.direction for spec in _with_history(new)}
        old = new
    if old is None:
        return None
    return Timeline(
        id=old.id, path=kept[-1].path, metrics=metrics, versions=versions, earlier=len(earlier)
    )


def _read(log: Log, change: Change) -> Baseline | str:
    """Or else why there is none."""
    if change.blob is None:
        return "The baseline was deleted."
    if (text := log.text(change.blob)) is None:
        return "This clone lacks the baseline's contents."
    try:
        return parse_baseline(parse_json(text, Path(change.path)), text, Path(change.path))
    except NewerFormatError:
        return "A later release of pytest-evalgate wrote this baseline."
    except InputError:
        return "The baseline is damaged."


def _with_history(baseline: Baseline) -> list[MetricSpec]:
    """A baseline holds a relative metric's score against itself, which is always a tie."""
    return [spec for spec in baseline.metrics if not spec.relative]


def _figure(baseline: Baseline, spec: MetricSpec) -> float | None:
    return overall([case for case in baseline.cases if applies(spec.name, case)], spec)


def _described(version: Version, old: Baseline | None, new: Baseline) -> Version:
    def reason(baseline: Baseline | None) -> tuple[str, str] | None:
        given = baseline and baseline.accepted
        return (given.reason, given.stamp) if given else None

    specs = _with_history(new)
    version = replace(
        version,
        cases=len(new.cases),
        figures={spec.name: _figure(new, spec) for spec in specs},
        accepted=new.accepted.reason if new.accepted and reason(new) != reason(old) else None,
    )
    if old is None:
        return version
    before, pairing = old.run, pair_cases(old.run, new.run)
    kinds = {"added": pairing.added, "edited": pairing.edited, "removed": pairing.removed}
    moved = [f"{count(len(cases), 'case')} {kind}" for kind, cases in kinds.items() if cases]
    changed = [
        spec.name
        for spec in specs
        if (was := before.spec(spec.name))
        and (not comparable(spec, before) or was.revision != spec.revision)
    ]
    notes = [f"Renamed from {old.id}."] * (old.id != new.id)
    if moved:
        notes.append(f"{listing(moved)}: no figure can be compared with the earlier ones.")
    elif changed:
        notes.append(f"{listing(changed)} changed, and can't be compared with earlier figures.")
    return replace(version, not_comparable=[*version.figures] if moved else changed, notes=notes)
