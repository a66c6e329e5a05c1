"""Replaces a gate's baseline, on request."""

from dataclasses import replace
from pathlib import Path

from pytest_evalgate.files.baseline import (
    Acceptance,
    Baseline,
    anchor_path,
    baseline_name,
    baseline_text,
    make_baseline,
    read_baseline,
    write_baseline,
)
from pytest_evalgate.files.project import repository_root, root_around
from pytest_evalgate.files.text import shown
from pytest_evalgate.files.versions import NewerFormatError
from pytest_evalgate.gate.control_outcome import effects_to_record
from pytest_evalgate.gate.evidence import evidence_from
from pytest_evalgate.gate.history import drops, losses
from pytest_evalgate.gate.pairing import comparable, pair_cases
from pytest_evalgate.gate.regression import run_tests
from pytest_evalgate.gate.verdict import decide, from_findings, with_findings
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.plain import digest
from pytest_evalgate.records.result import Finding, GateResult
from pytest_evalgate.records.settings import Settings, stored_settings
from pytest_evalgate.records.words import listing

_NOTHING_RECORDED = Finding("note", "Baseline", "nothing was recorded")
_OF_THE_RUN = ("Set-up", "Budget", "Smoke", "Shard", "Shards", "Protocol")
_NEEDS_A_REASON = 'A pull request fails on that unless you add --evalgate-accept="why".'


def old_baseline(path: Path) -> Baseline | None:
    """A damaged one may be recorded over, and one from a later release may not."""
    try:
        return read_baseline(path)
    except NewerFormatError:
        raise
    except InputError:
        return None


def record(
    result: GateResult, path: Path, settings: Settings, *, accept: str | None, anchor: bool = False
) -> GateResult:
    if result.runs is None or any(finding.level == "invalid" for finding in result.findings):
        return with_findings(result, [_NOTHING_RECORDED])
    run = replace(result.runs.candidate, effects=effects_to_record(result.controls))
    new = make_baseline(result.id, run, settings.store_outputs)
    new = replace(new, test=None if result.place.node == result.id else result.place.node)
    old, findings = old_baseline(path), []
    if old is None and path.exists():
        findings.append(Finding("warning", "Baseline", "the old baseline could not be read"))
    given_up = [*drops(old.run, run, settings), *losses(old.run, run)] if old else []
    if given_up:
        what = f"against the old baseline, {listing(given_up)}"
        findings.append(Finding("warning", "Lowered", what, "" if accept else _NEEDS_A_REASON))
    elif old and old.accepted and accept in (None, old.accepted.reason):
        new = replace(new, accepted=old.accepted)  # a reason lapses with the next loss
    if accept:
        stamp = digest(baseline_text(new))
        new = replace(new, accepted=new.accepted or Acceptance(reason=accept, stamp=stamp))
        findings.append(Finding("note", "Accepted", f'the reason is stored: "{accept}"'))
    if old and _same(old, new, settings):
        new = old
        findings.append(Finding("note", "Baseline", f"{shown(path)} is unchanged"))
    else:
        write_baseline(path, new)
        findings.append(Finding("note", "Baseline", f"wrote {shown(path)}", "Commit it."))
    if anchor:
        write_baseline(anchor_path(path), new)
        findings.append(
            Finding("note", "Anchor", f"wrote {shown(anchor_path(path))}", "Commit it.")
        )
    return replace(with_findings(result, findings), recorded=True)


def record_saved(saved: GateResult, folder: Path, *, accept: str | None) -> GateResult:
    """From a result file, into the repository that `folder` is in."""
    top = repository_root(root_around(folder)).resolve()
    path = top / (saved.place.baseline_file or "")
    if (obstacles := _obstacles(saved, path, top)) or saved.runs is None:
        refused = from_findings(saved.id, [*obstacles, _NOTHING_RECORDED])
        return replace(refused, place=saved.place, recording=True)
    settings = stored_settings(saved.settings)
    runs = replace(saved.runs, base=None, anchor=None)
    fresh = decide(saved.id, evidence_from(runs, recording=True, findings=()), settings)
    fresh = replace(fresh, place=saved.place, recording=True, costs=saved.costs)
    return record(fresh, path, settings, accept=accept)


def _obstacles(saved: GateResult, path: Path, top: Path) -> list[Finding]:
    """What was wrong with the run itself. A fault of the old baseline is no obstacle."""
    own = [f for f in saved.findings if f.level == "invalid" and f.topic in _OF_THE_RUN]
    if own:
        return own
    if saved.runs is None or saved.runs.not_run or saved.place.baseline_file is None:
        advice = "Record it with pytest --evalgate-update."
        return [Finding("invalid", "Result", "this is no pytest run of every case", advice)]
    if path.name != baseline_name(saved.id) or not path.resolve().is_relative_to(top):
        what = f"{saved.place.baseline_file} is not this gate's baseline in this repository"
        return [Finding("invalid", "Result", what)]
    return []


def _same(old: Baseline, new: Baseline, settings: Settings) -> bool:
    """Timings differ on every run, and alone are no reason to touch the file."""
    costs = [spec for spec in new.metrics if spec.reads == "cost" and comparable(spec, old.run)]
    tested = run_tests(pair_cases(old.run, new.run).pairs, costs, settings)
    noise = {comparison.name for comparison in tested if comparison.status == "no_change"}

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
