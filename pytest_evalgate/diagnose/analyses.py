"""Runs each analysis that a gate's records allow. The others are not even imported."""

from collections.abc import Sequence
from dataclasses import fields, replace

from pytest_evalgate.gate.verdict import with_findings
from pytest_evalgate.records.case import supplied
from pytest_evalgate.records.diagnosis import Diagnosis
from pytest_evalgate.records.result import GateResult, Kind
from pytest_evalgate.records.runs import CaseRun, GateRuns
from pytest_evalgate.records.settings import Settings


def diagnose(gate: GateResult, settings: Settings) -> GateResult:
    """The gate with its diagnosis, in place of any that it had."""
    runs = gate.runs
    if runs is None:
        return gate
    # Resampling every slice and cell would be slow, and too eager on the small ones.
    settings, cases = replace(settings, test="t", margin=None), runs.candidate.cases
    regressed = [m.name for m in gate.metrics if m.gated and m.status == "regressed"]
    name = settings.reference
    reference = runs.baseline if name is None else runs.named_configs.get(name)
    found, warnings = Diagnosis(reference=name, changed=_changed_settings(runs)), []
    if any(case.relevant for case in cases):
        from pytest_evalgate.diagnose.ledger import ledger

        found = replace(found, ledger=ledger(runs.candidate, reference))
    if reference and any(case.tags for case in cases):
        from pytest_evalgate.diagnose.slices import collapse_findings, slices_between

        slices, left_out = slices_between(reference, runs.candidate, regressed, settings)
        found = replace(found, slices=slices, tags_left_out=left_out)
        warnings = collapse_findings(slices, name)
    if runs.variants:
        from pytest_evalgate.diagnose.ablation import ablations
        from pytest_evalgate.diagnose.configs import contrasts
        from pytest_evalgate.diagnose.factors import grids
        from pytest_evalgate.diagnose.ranking import ranked

        found = replace(
            found,
            contrasts=contrasts(runs, settings),
            grids=grids(runs, settings),
            ablations=ablations(runs, gate.metrics, settings),
            ranking=ranked(runs, settings),
        )
    if settings.attribution and _retrieves(cases):
        from pytest_evalgate.diagnose.attribution import attribution

        found = replace(found, attribution=attribution(runs, regressed, settings))
    says_something = any(getattr(found, part.name) for part in fields(found))
    gate = replace(gate, diagnosis=found if says_something else None)
    kept = [finding for finding in gate.findings if finding.kind is not Kind.COLLAPSED_SLICE]
    if warnings or len(kept) < len(gate.findings):
        return with_findings(replace(gate, findings=kept), warnings)
    return gate


def _retrieves(cases: Sequence[CaseRun]) -> bool:
    """Prompts that are all alike hold nothing that was retrieved."""
    outputs = [t.output for case in cases for t in case.trials if t.output]
    answers = [o for o in outputs if o.text is not None and supplied(o.contexts)]
    return any("contexts" not in o.from_calls or o.contexts != answers[0].contexts for o in answers)


def _changed_settings(runs: GateRuns) -> list[str]:
    if runs.baseline is None:
        return []
    old, new = runs.baseline.config, runs.candidate.config
    return [name for name in {**new, **old} if old.get(name, ...) != new.get(name, ...)]
