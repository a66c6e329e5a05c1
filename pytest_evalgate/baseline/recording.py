"""Replaces a gate's baseline, on request."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from pytest_evalgate.baseline.file import (
    Acceptance,
    Baseline,
    anchor_path,
    baseline_name,
    baseline_text,
    make_baseline,
    read_baseline,
    recorded_as,
    write_baseline,
)
from pytest_evalgate.files.text import NewerFormatError, shown
from pytest_evalgate.gate.base_branch import SECOND_TEST, drops, given_up
from pytest_evalgate.gate.controls import effects_to_record
from pytest_evalgate.gate.liveness import broken_metrics
from pytest_evalgate.gate.pairing import comparable, pair_cases
from pytest_evalgate.gate.regression import run_tests
from pytest_evalgate.gate.verdict import with_findings
from pytest_evalgate.records.codec import digest
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Finding, GateResult, Kind
from pytest_evalgate.records.runs import GateRuns
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.text.words import count, listing

NOTHING_RECORDED = Finding.of("note", Kind.NOT_RECORDED, "nothing was recorded")
_NEEDS_EVERY_CASE = "A baseline needs a whole run, of every case."
_OF_THE_RUN = {
    Kind.SET_UP,
    Kind.BUDGET,
    Kind.SMOKE,
    Kind.SHARD,
    Kind.SHARDS_MISMATCH,
    Kind.NEEDS_KEY,
}


def old_baseline(path: Path) -> Baseline | None:
    """A damaged one may be recorded over, and one from a later release may not."""
    try:
        return read_baseline(path)
    except NewerFormatError:
        raise
    except InputError:
        return None


def _anchor_of(result: GateResult, path: Path) -> Baseline | None:
    read = cache(lambda name: old_baseline(anchor_path(path).with_name(baseline_name(name))))
    source = recorded_as(result.id, result.place.parameters, read)
    return read(source) if source else None


def record(
    result: GateResult,
    path: Path,
    settings: Settings,
    *,
    accept: str | None,
    anchor: bool = False,
    to_accept: str | None = None,
) -> GateResult:
    """`to_accept` is the command that records the same with a reason, if that is not pytest."""
    if result.runs is None or any(finding.level == "invalid" for finding in result.findings):
        return with_findings(result, [NOTHING_RECORDED])
    to_accept = to_accept or _accepting(result, "anchor" if anchor else "update")
    run = replace(result.runs.candidate, effects=effects_to_record(result.controls))
    old = old_baseline(path)
    if old and (died := _died(result, result.runs, old)):
        result = _with_death(result, died, None if accept else to_accept)
        if not accept:
            return with_findings(result, [NOTHING_RECORDED])
    old, findings = _to_compare(old, result, path)
    if lost := given_up(old.run, run, settings) if old else []:
        advice = f"A pull request fails on that until it has a reason: {to_accept}"
        what = f"against the old baseline, {listing(lost)}"
        findings.append(Finding.of("warning", Kind.LOWERED, what, "" if accept else advice))
    new = replace(
        make_baseline(result.id, run, settings.store_outputs),
        test=None if result.place.node == result.id else result.place.node,
        parameters=result.place.parameters.get(result.id),
    )
    if accept:
        held = new if anchor else _anchor_of(result, path)
        anchored = held.stamp if held else ""
        stamp = digest([new.stamp, anchored])
        new = replace(new, accepted=Acceptance(reason=accept, stamp=stamp, anchor=anchored))
        findings.append(Finding.of("note", Kind.ACCEPTED, f'the reason is stored: "{accept}"'))
    elif old and old.accepted:
        # Against the scores that it was given for, or small steps would add up under it.
        since = given_up(old.accepted_run, run, settings) if old.accepted.scores else lost
        new = replace(new, accepted=None if since else old.accepted)
        findings += [_lapsed(since, to_accept)] if since and not lost else []
    if old and _same(old, new, settings):
        new = old
        findings.append(Finding.of("note", Kind.BASELINE_UNCHANGED, f"{shown(path)} is unchanged"))
    else:
        new = _keeping_accepted_scores(old, new) if old and not accept else new
        write_baseline(path, new)
        findings.append(Finding.of("note", Kind.RECORDED, f"wrote {shown(path)}", "Commit it."))
    if not anchor:
        findings += _under_anchor(result, new, path, settings)
    else:
        write_baseline(anchor_path(path), new)
        findings.append(
            Finding.of(
                "note", Kind.ANCHOR_RECORDED, f"wrote {shown(anchor_path(path))}", "Commit it."
            )
        )
    return replace(with_findings(result, findings), recorded=True)


def _to_compare(
    old: Baseline | None, result: GateResult, path: Path
) -> tuple[Baseline | None, list[Finding]]:
    """The old baseline if it says anything about this gate, or else why not."""
    if old is None:
        what = "the old baseline could not be read"
        return None, [Finding.of("warning", Kind.BASELINE_UNREADABLE, what)] * path.exists()
    sets = result.place.parameters
    if old.parameters != sets.get(result.id) and old.parameters in sets.values():
        what = "the old baseline was of parameters that have changed places"
        advice = "Its reason, if it had one, is not kept. Record the test's other gates too."
        return None, [Finding.of("note", Kind.PARAMETERS_MOVED, what, advice)]
    return old, []


def _lapsed(lost: list[str], to_accept: str) -> Finding:
    what = f"the stored reason has lapsed: since it was given, {listing(lost)}"
    advice = f"If it is not merged yet, the pull request needs a new one: {to_accept}"
    return Finding.of("warning", Kind.LOWERED, what, advice)


def _accepting(result: GateResult, option: str) -> str:
    test = shlex.quote(result.place.test or ".")
    return f'pytest --evalgate-{option} --evalgate-accept="why" {test}'


def _keeping_accepted_scores(old: Baseline, new: Baseline) -> Baseline:
    """Stored once, when they are first replaced, so that the line never changes again."""
    if new.accepted is None or new.accepted.scores:
        return new
    then, now = old.gated_scores, new.gated_scores
    if all(now.get(name, {}).get(case) == v for name in then for case, v in then[name].items()):
        return new
    return replace(new, accepted=replace(new.accepted, scores=then))


def _died(result: GateResult, runs: GateRuns, old: Baseline) -> list[str]:
    """Gated metrics that are dead, and varied in the old baseline."""
    dead = {metric.name for metric in result.metrics if metric.liveness == "dead" and metric.gated}
    return sorted(broken_metrics(replace(runs, baseline=old.run), dead))


def _with_death(result: GateResult, died: list[str], to_accept: str | None) -> GateResult:
    """In place of the finding that takes them for guards."""
    what = f"{listing(died)} varied in the old baseline, and {'are' if died[1:] else 'is'} now dead"
    advice = "The score is the same on every case, and also for an empty or a wrong output."
    if to_accept:
        advice += f" Check the judge or scorer. If it is rightly constant now, say why: {to_accept}"
    death = Finding.of("invalid" if to_accept else "warning", Kind.DEAD, what, advice, metrics=died)
    kept = [
        f for f in result.findings if f.kind is not Kind.DEAD or set(died).isdisjoint(f.metrics)
    ]
    return with_findings(replace(result, findings=kept), [death])


def _under_anchor(
    result: GateResult, new: Baseline, path: Path, settings: Settings
) -> Iterator[Finding]:
    anchor = _anchor_of(result, path)
    if anchor and (fallen := drops(anchor.run, new.run, settings, SECOND_TEST)):
        advice = f"The gate fails until the anchor is moved too: {_accepting(result, 'anchor')}"
        yield Finding.of(
            "warning", Kind.DROP_AGAINST_ANCHOR, f"against the anchor, {listing(fallen)}", advice
        )


def obstacles_to_recording(saved: GateResult, path: Path, top: Path) -> list[Finding]:
    """What was wrong with the run itself. A fault of the old baseline is no obstacle."""
    if saved.partial not in (None, "shard"):
        what = "that was a smoke run" if saved.partial == "smoke" else "that ran only some cases"
        return [_unrecordable(what, _NEEDS_EVERY_CASE)]
    own = [f for f in saved.findings if f.level == "invalid" and f.kind in _OF_THE_RUN]
    if own:
        return own
    if saved.runs and saved.runs.not_run:
        what = f"that run stopped with {count(len(saved.runs.not_run), 'case')} still to score"
        return [_unrecordable(what, _NEEDS_EVERY_CASE)]
    if saved.runs is None or saved.place.baseline_file is None:
        what = "the file holds no scores from a pytest run of this gate"
        return [_unrecordable(what, "Record it with pytest --evalgate-update.")]
    run = saved.runs.candidate
    if saved.runs.baseline and any(spec.relative for spec in run.metrics):
        trials = (trial for case in run.cases for trial in case.trials if trial.output)
        if not all("self" in trial.against for trial in trials):
            what = "that run did not score its outputs against themselves"
            return [_unrecordable(what, "Only a run with --evalgate-json does.")]
    if path.name != baseline_name(saved.id) or not path.resolve().is_relative_to(top):
        what = f"{saved.place.baseline_file} is not this gate's baseline in this repository"
        return [Finding.of("invalid", Kind.UNRECORDABLE, what)]
    return []


def _unrecordable(what: str, advice: str) -> Finding:
    return Finding.of("invalid", Kind.UNRECORDABLE, what, advice, mended_by_recording=True)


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
                    replace(
                        t,
                        scores={k: v for k, v in t.scores.items() if k not in noise},
                        usage=[bool(t.usage)],
                    )
                    for t in case.trials
                ],
            )
            for case in baseline.cases
        ]
        return baseline_text(replace(baseline, cases=cases))

    return without_noise(old) == without_noise(new)
