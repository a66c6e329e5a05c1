"""Named configs against the baseline and the reference, and the candidate against each."""

from collections.abc import Iterator

from pytest_evalgate.diagnose.shifts import shift_of, shift_row
from pytest_evalgate.gate.regression import compare_all
from pytest_evalgate.gate.sample import samples_between
from pytest_evalgate.records.diagnosis import (
    Contrast,
    Diagnosis,
)
from pytest_evalgate.records.runs import ArmRun, GateRuns
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.text.sections import Section


def contrasts(runs: GateRuns, settings: Settings) -> list[Contrast]:
    configs, reference = runs.named_configs, settings.reference

    def contrast(
        config: str | None, after: ArmRun, against: str | None, before: ArmRun
    ) -> Contrast:
        samples = samples_between(before, after, runs.candidate.metrics, settings)
        shifts = [shift_of(comparison) for comparison in compare_all(samples)]
        return Contrast(config=config, against=against, shifts=shifts)

    found = []
    for name, run in configs.items():
        if runs.baseline:
            found.append(contrast(name, run, None, runs.baseline))
        if reference in configs and reference != name:
            found.append(contrast(name, run, reference, configs[reference]))
        found.append(contrast(None, runs.candidate, name, run))
    return [one for one in found if one.shifts]


def config_sections(diagnosis: Diagnosis, level: str) -> Iterator[Section]:
    rows: dict[str, list[list[str]]] = {}
    for contrast in diagnosis.contrasts:
        label = f"{contrast.against or 'baseline'} -> {contrast.config or 'default'}"
        for shift in contrast.shifts:
            rows.setdefault(shift.metric, []).append(shift_row(label, shift))
    for metric, own in rows.items():
        header = ["Comparison", "From", "To", "Change", level, ""]
        yield Section(title=f"Configs on {metric}", header=header, rows=own)
