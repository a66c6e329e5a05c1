"""Says what broke, from a gate's per-case records alone."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_evalgate.diagnose.ablation import ablations, changed_settings
from pytest_evalgate.diagnose.attribution import attribution
from pytest_evalgate.diagnose.configs import contrasts, named_configs
from pytest_evalgate.diagnose.factors import grids
from pytest_evalgate.diagnose.ledger import ledger
from pytest_evalgate.diagnose.slices import chosen_tags, collapse_findings, slices
from pytest_evalgate.gate.regression import compare_all, regressed_names
from pytest_evalgate.gate.sample import samples_between
from pytest_evalgate.gate.verdict import with_findings
from pytest_evalgate.records.diagnosis import Diagnosis, Slice
from pytest_evalgate.records.result import GateResult, Kind
from pytest_evalgate.records.runs import ArmRun, GateRuns
from pytest_evalgate.records.settings import Settings


def diagnose(gate: GateResult, settings: Settings) -> GateResult:
    """The gate with its diagnosis, in place of any that it had."""
    runs = gate.runs
    if runs is None:
        return gate
    # Resampling every slice and cell would be slow, and too eager on the small ones.
    settings = replace(settings, test="t", margin=None)
    regressed = [m.name for m in gate.metrics if m.gated and m.status == "regressed"]
    reference = reference_run(runs, settings.reference)
    sliced, tags_left_out = _slices(runs.candidate, reference, regressed, settings)
    diagnosis = Diagnosis(
        reference=settings.reference,
        changed=changed_settings(runs),
        ledger=ledger(runs.candidate, reference),
        slices=sliced,
        tags_left_out=tags_left_out,
        contrasts=contrasts(runs, settings),
        grids=grids(runs, settings),
        ablations=ablations(runs, gate.metrics, settings),
        attribution=attribution(runs, regressed, settings) if settings.attribution else None,
    )
    nothing = Diagnosis(changed=[], slices=[], contrasts=[], grids=[], ablations=[])
    gate = replace(gate, diagnosis=None if diagnosis == nothing else diagnosis)
    kept = [finding for finding in gate.findings if finding.kind is not Kind.COLLAPSED_SLICE]
    warnings = collapse_findings(sliced, settings.reference)
    if warnings or len(kept) < len(gate.findings):
        return with_findings(replace(gate, findings=kept), warnings)
    return gate


def reference_run(runs: GateRuns, name: str | None) -> ArmRun | None:
    return runs.baseline if name is None else named_configs(runs).get(name)


def _slices(
    run: ArmRun, reference: ArmRun | None, regressed: Sequence[str], settings: Settings
) -> tuple[list[Slice], int]:
    tags, left_out = chosen_tags(run, settings.gated_slices)
    if not tags or reference is None:
        return [], 0
    gated = [spec for spec in run.metrics if not spec.advisory]
    samples = samples_between(reference, run, gated, settings)
    fallen = regressed if settings.reference is None else regressed_names(compare_all(samples))
    return slices(samples, tags, fallen), left_out
