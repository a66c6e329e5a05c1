"""Named configs against the baseline and the reference, and the candidate against each."""

from pytest_evalgate.diagnose.shifts import samples_between, shift_of
from pytest_evalgate.gate.regression import compare_all
from pytest_evalgate.records.diagnosis import Contrast
from pytest_evalgate.records.run import Run
from pytest_evalgate.records.runs import Runs
from pytest_evalgate.records.settings import Settings


def named_configs(runs: Runs) -> dict[str, Run]:
    return {variant.name: variant.run for variant in runs.variants if variant.kind == "config"}


def contrasts(runs: Runs, settings: Settings) -> list[Contrast]:
    configs, reference = named_configs(runs), settings.reference

    def contrast(config: str | None, after: Run, against: str | None, before: Run) -> Contrast:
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
