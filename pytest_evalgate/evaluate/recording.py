"""Reads a gate's baseline, and replaces it on request."""

from collections.abc import Iterator
from dataclasses import replace

from pytest_evalgate.evaluate.setup import Job
from pytest_evalgate.files.baseline import (
    Baseline,
    baseline_text,
    make_baseline,
    read_baseline,
    write_baseline,
)
from pytest_evalgate.files.text import shown
from pytest_evalgate.files.versions import NewerFormatError
from pytest_evalgate.gate.control_outcome import effects_to_record
from pytest_evalgate.gate.pairing import comparable, pair_cases
from pytest_evalgate.gate.regression import Comparison, compare_all, movement
from pytest_evalgate.gate.sample import paired_sample
from pytest_evalgate.gate.verdict import with_findings
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Finding, GateResult
from pytest_evalgate.records.run import Run
from pytest_evalgate.records.words import listing


def load_baseline(job: Job) -> tuple[Baseline | None, list[Finding]]:
    path = job.baseline_path
    if not path.exists():
        advice = f"Record {shown(path)} with --evalgate-update, and commit it."
        missing = Finding("invalid", "Baseline", "no baseline", advice, mended_by_recording=True)
        return None, [] if job.recording else [missing]
    try:
        return read_baseline(path), []
    except InputError as error:
        if not job.recording or isinstance(error, NewerFormatError):
            raise
        return None, [Finding("warning", "Baseline", "the old baseline could not be read")]


def record(job: Job, result: GateResult, run: Run, old: Baseline | None) -> GateResult:
    path = shown(job.baseline_path)
    if any(finding.level == "invalid" for finding in result.findings):
        return with_findings(result, [Finding("note", "Baseline", "nothing was recorded")])
    run = replace(run, effects=effects_to_record(result.controls))
    new = make_baseline(job.id, run, job.settings.store_outputs)
    changes = _changes(old.run, run, job) if old else []
    if old and _same(old, new, changes):
        findings = [Finding("note", "Baseline", f"{path} is unchanged")]
    else:
        write_baseline(job.baseline_path, new)
        findings = [
            *_drop_warning(changes),
            Finding("note", "Baseline", f"wrote {path}", "Commit it."),
        ]
    return replace(with_findings(result, findings), recorded=True)


def _changes(old: Run, new: Run, job: Job) -> list[Comparison]:
    pairs = pair_cases(old, new).pairs
    specs = [spec for spec in new.metrics if comparable(spec, old)]
    return compare_all([paired_sample(pairs, spec, job.settings) for spec in specs])


def _same(old: Baseline, new: Baseline, changes: list[Comparison]) -> bool:
    """Timings differ on every run, and alone are no reason to touch the file."""
    noise = {c.name for c in changes if c.sample.spec.reads == "cost" and c.status == "no_change"}

    def without_noise(baseline: Baseline) -> str:
        cases = [
            replace(
                case,
                trials=[
                    replace(t, scores={k: v for k, v in t.scores.items() if k not in noise})
                    for t in case.trials
                ],
            )
            for case in baseline.cases
        ]
        return baseline_text(replace(baseline, cases=cases))

    return without_noise(old) == without_noise(new)


def _drop_warning(changes: list[Comparison]) -> Iterator[Finding]:
    if drops := [movement(c.sample) for c in changes if c.gated and c.status == "regressed"]:
        yield Finding("warning", "Lowered", f"against the old baseline, {listing(drops)}")
