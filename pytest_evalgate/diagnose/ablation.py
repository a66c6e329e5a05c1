"""Which of the changed settings caused a drop, from the cells between the two configs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytest_evalgate.diagnose.shifts import corrected_shifts, shift_row
from pytest_evalgate.gate.sample import samples_between
from pytest_evalgate.records.diagnosis import (
    Ablation,
    Cause,
    SettingEffect,
    Shift,
)
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import MetricResult
from pytest_evalgate.records.runs import ArmRun, GateRuns
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.text.sections import Section

Cells = Mapping[frozenset[str], ArmRun]  # by the settings that have their new values
_Change = tuple[ArmRun | None, ArmRun | None]

_UNSET = object()


def _same(one: Mapping[str, Any], other: Mapping[str, Any], name: str) -> bool:
    return bool(one.get(name, _UNSET) == other.get(name, _UNSET))


def ablations(
    runs: GateRuns, metrics: Sequence[MetricResult], settings: Settings
) -> list[Ablation]:
    """One for each gated metric and gated slice, those that regressed first."""
    variants = [variant for variant in runs.variants if variant.kind == "ablation"]
    if not variants or runs.baseline is None:
        return []
    # A setting with no old value to go back to is in no cell's levels.
    changed, new = list(variants[0].levels), runs.candidate.config
    cells = {
        frozenset(name for name in changed if _same(variant.levels, new, name)): variant.run
        for variant in variants
    }
    found = []
    for metric in sorted(metrics, key=lambda metric: metric.status != "regressed"):
        spec = runs.candidate.spec(metric.name.removesuffix(f"[{metric.slice}]"))
        if spec and metric.gated:
            ids = {c.id for c in runs.candidate.cases if metric.slice in (None, *c.tags)}
            own = {
                new_ones: replace(run, cases=[case for case in run.cases if case.id in ids])
                for new_ones, run in cells.items()
            }
            found.append(_ablation(runs.baseline, own, changed, spec, metric, settings))
    return [one for one in found if one]


def _ablation(
    baseline: ArmRun,
    cells: Cells,
    changed: Sequence[str],
    spec: MetricSpec,
    metric: MetricResult,
    settings: Settings,
) -> Ablation | None:
    def shifts(steps: Sequence[_Change]) -> list[Shift | None]:
        return _step_shifts(steps, spec, settings)

    every = frozenset(changed)
    old, new = cells.get(frozenset()), cells.get(every)
    (code,), (all_settings,) = shifts([(baseline, old)]), shifts([(old, new)])
    if code is None or all_settings is None:
        return None
    alone = shifts([(old, cells.get(frozenset([name]))) for name in changed])
    last = shifts([(cells.get(every - {name}), new) for name in changed])
    effects = [
        SettingEffect(name=name, alone=first, last=final)
        for name, first, final in zip(changed, alone, last, strict=True)
    ]
    regressed = metric.status == "regressed"
    cause, culprits = _cause(code, all_settings, effects) if regressed else (None, [])
    return Ablation(
        metric=metric.name,
        cause=cause,
        culprits=culprits,
        code=code,
        all_settings=all_settings,
        settings=effects,
    )


def _step_shifts(
    steps: Sequence[_Change], spec: MetricSpec, settings: Settings
) -> list[Shift | None]:
    """Corrected for their number, so that a harmless setting is seldom blamed."""
    samples = {
        index: sample
        for index, (before, after) in enumerate(steps)
        if before and after
        for sample in samples_between(before, after, [spec], settings)
    }
    shifts = corrected_shifts(list(samples.values()), lambda sample: sample.p_value)
    found = dict(zip(samples, shifts, strict=True))
    return [found.get(index) for index in range(len(steps))]


def _cause(
    code: Shift, all_settings: Shift, effects: Sequence[SettingEffect]
) -> tuple[Cause, list[str]]:
    def harmful(shifts: Mapping[str, Shift | None]) -> list[str]:
        drops = {name: abs(s.delta) for name, s in shifts.items() if s and s.status == "worse"}
        return sorted(drops, key=lambda name: -drops[name])

    if all_settings.status != "worse":
        return ("code" if code.status == "worse" else "unclear"), []
    alone = harmful({effect.name: effect.alone for effect in effects})
    last = harmful({effect.name: effect.last for effect in effects})
    # Harm that the other new settings undo is no part of this drop, unless it is all there is.
    culprits = [name for name in alone if name in last or not last] or last
    if len(culprits) < 2:
        return ("one" if culprits else "unclear"), culprits
    return ("each" if culprits[0] in alone else "together"), culprits


def ablation_section(ablation: Ablation, level: str) -> Section:
    steps = [("code alone", ablation.code), ("all settings", ablation.all_settings)]
    several = ablation.settings if len(ablation.settings) > 1 else ()
    steps += [(f"{effect.name} alone", effect.alone) for effect in several if effect.alone]
    steps += [(f"{effect.name} last", effect.last) for effect in several if effect.last]
    sentence = '"Code alone" runs today\'s code with the old settings.'
    if several:
        sentence += ' A setting changes "alone" among old values, and "last" among new ones.'
    return Section(
        title=f"Ablation on {ablation.metric}",
        sentences=[sentence],
        header=["Step", "From", "To", "Change", level, ""],
        rows=[shift_row(label, shift) for label, shift in steps],
    )
