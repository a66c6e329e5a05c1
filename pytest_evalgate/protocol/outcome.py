"""What a run says about its protocol's hypothesis. The verdict stays the gate's own."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from pytest_evalgate.gate.pairing import pair_cases
from pytest_evalgate.gate.sample import Sample, paired_sample
from pytest_evalgate.gate.verdict import with_findings
from pytest_evalgate.protocol.report import study_findings, study_headline
from pytest_evalgate.records.result import Finding, GateResult, Kind
from pytest_evalgate.records.runs import ArmRun
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.records.study import Answer, Study, Terms, Versus
from pytest_evalgate.stats.paired import ROUNDING
from pytest_evalgate.text.words import count


def with_study(gate: GateResult, study: Study, settings: Settings) -> GateResult:
    if gate.partial or gate.runs is None:
        return replace(gate, study=study)
    run, terms, arms = gate.runs.candidate, study.terms, gate.runs.named_configs
    references = {name: arms[name] for name in terms.references if name in arms}
    gate = with_findings(gate, list(_outages(references, terms, settings)))
    # A run that stopped early has no reference arms.
    sound = bool(references) and all(finding.level != "invalid" for finding in gate.findings)
    if sound and (spec := run.spec(terms.primary_metric)):
        comparisons = [
            versus(name, paired_sample(pair_cases(arm, run).pairs, spec, settings), terms)
            for name, arm in references.items()
        ]
        study = replace(study, comparisons=comparisons, outcome=_overall(comparisons))
    if study.split == "confirmation":  # nothing here may become, or fix, the baseline
        findings = [replace(finding, mended_by_recording=False) for finding in gate.findings]
        gate = replace(gate, findings=findings, place=replace(gate.place, baseline_file=None))
    gate = with_findings(gate, list(study_findings(study)))
    return replace(gate, study=study, headline=study_headline(study, gate.headline))


def versus(reference: str, sample: Sample, terms: Terms) -> Versus:
    if not sample.enough:
        return Versus(reference=reference, outcome="undecided", n=sample.n)
    delta, (low, high) = sample.estimate.mean, sample.estimate.interval(terms.alpha)
    least, gain, most = sorted(value * sample.spec.sign for value in (low, delta, high))
    smallest = terms.smallest_change * (1 - ROUNDING)
    outcome: Answer = "undecided"
    if least > 0 and gain >= smallest:
        outcome = "supported"
    elif most < smallest and sample.change.any():  # [0, 0] says nothing of a rare change
        outcome = "ruled_out"
    return Versus(
        reference=reference, outcome=outcome, n=sample.n, delta=delta, ci_low=low, ci_high=high
    )


def _overall(comparisons: list[Versus]) -> Answer:
    outcomes = {one.outcome for one in comparisons}
    if "ruled_out" in outcomes:
        return "ruled_out"
    return "supported" if outcomes == {"supported"} else "undecided"


def _outages(
    references: Mapping[str, ArmRun], terms: Terms, settings: Settings
) -> Iterator[Finding]:
    """An error scores worst, so a reference that is down would be easy to beat."""
    for name, run in references.items():
        trials = [trial for case in run.cases for trial in case.trials]
        errors = [e for t in trials if (e := t.error or t.metric_errors.get(terms.primary_metric))]
        if len(errors) > settings.allowed_errors(len(trials)):
            what = f"reference {name} failed on {len(errors):,} of {count(len(trials), 'run')}"
            advice = f"Fix the cause; --evalgate-resume redoes only those. The first: {errors[0]}"
            yield Finding.of("invalid", Kind.REFERENCE_ERRORS, what, advice)
