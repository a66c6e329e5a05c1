"""A baseline can't be lowered quietly: checks against the base branch and the anchor."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytest_evalgate.gate.controls import DEFAULT_EFFECT
from pytest_evalgate.gate.limits import broken_cases, broken_findings, floors_of
from pytest_evalgate.gate.pairing import LEAST_KEPT, comparable, pair_cases
from pytest_evalgate.gate.regression import Comparison, movement, run_tests
from pytest_evalgate.gate.sample import Pair, Sample, paired_sample
from pytest_evalgate.gate.sensitivity import lost_score_findings
from pytest_evalgate.records.codec import decode
from pytest_evalgate.records.control import ControlSpec
from pytest_evalgate.records.metric import ANSWER_RATE, MetricSpec
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.runs import (
    ArmRun,
    Base,
    CaseRun,
    GateRuns,
    case_against,
    scored_against,
)
from pytest_evalgate.records.settings import Settings, for_metric, stored_settings
from pytest_evalgate.text.words import count, listing, number

# The share of alpha for a test that is made beside the gate's own, so that it adds few false
# alarms. A slow decline keeps growing, and a lowered baseline does not go away.
SECOND_TEST = 0.1

NEEDS_A_REASON = "That takes a reason, so that a reviewer sees it."


def held_to(runs: GateRuns, name: str) -> GateRuns:
    """With "baseline", "base", "anchor" or "self" as the baseline, and the scores against it."""
    if relative := {spec.name for spec in runs.candidate.metrics if spec.relative}:
        second, further = (
            {case.id: case_against(case, relative, name) for case in tries.values()}
            for tries in (runs.second_tries, runs.further_tries)
        )
        runs = replace(
            runs,
            candidate=scored_against(runs.candidate, name),
            controls=[replace(arm, run=scored_against(arm.run, name)) for arm in runs.controls],
            second_tries=second,
            further_tries=further,
        )
        # Losing every comparison with another reference is no sign of a dead metric.
        if name in ("base", "anchor") and runs.responded is not None:
            runs = replace(runs, responded=[*runs.responded, *sorted(relative - {*runs.responded})])
    base = runs.base.run if runs.base else None
    others = {"base": base, "anchor": runs.anchor, "self": runs.candidate}
    return replace(runs, baseline=others.get(name, runs.baseline))


def _gated(
    before: ArmRun, after: ArmRun, settings: Settings, share: float = 1.0, stored: bool = True
) -> list[Comparison]:
    """Two stored runs say nothing on a relative metric, as each was scored against itself."""
    specs = [spec for spec in after.metrics if not spec.advisory and comparable(spec, before)]
    specs = [spec for spec in specs if not (stored and spec.relative)]
    return run_tests(pair_cases(before, after).pairs, specs, settings, share)


def drops(
    before: ArmRun, after: ArmRun, settings: Settings, share: float = 1.0, *, stored: bool = True
) -> list[str]:
    """Each gated metric that regressed, in words."""
    tested = _gated(before, after, settings, share, stored)
    return [
        f"{movement(s)} ({number(s.levels[0])} to {number(s.levels[1])})"
        for s in (c.sample for c in tested if c.status == "regressed")
    ]


def given_up(before: ArmRun, after: ArmRun, settings: Settings) -> list[str]:
    """All that takes a reason when `after` replaces `before` as the baseline, in words."""
    looser = loosened(before, after)
    worse = _got_worse(before, after, settings)
    if looser:  # the new rules may be blind to the very drop that they were loosened for
        worse += _got_worse(before, _tagged_as(before, after), rules_of(before.strictness))
    return list(dict.fromkeys([*worse, *losses(before, after), *looser]))


def _tagged_as(before: ArmRun, after: ArmRun) -> ArmRun:
    pairs = pair_cases(before, after).pairs
    return replace(
        after, cases=[replace(new, tags=old.tags, group=old.group) for old, new in pairs]
    )


def _got_worse(before: ArmRun, after: ArmRun, settings: Settings) -> list[str]:
    tested, pairing = _gated(before, after, settings), pair_cases(before, after)
    broken = broken_cases([comparison.sample for comparison in tested], outage=False)
    too_many = [f.what for f in broken_findings(broken, settings) if f.level == "regressed"]
    unscored = [
        f.what for c in tested for f in lost_score_findings(c, pairing) if f.level == "invalid"
    ]
    return [*(drops(before, after, settings) or too_many), *unscored]


def is_weaker(before: ArmRun, after: ArmRun, settings: Settings) -> bool:
    """However slightly."""
    tested = _gated(before, after, settings)
    return bool(losses(before, after)) or any(c.sample.enough and c.fell for c in tested)


def is_resampled(before: ArmRun, after: ArmRun, settings: Settings) -> bool:
    """Whether the scores differ, and luck can explain it."""
    tested = _gated(before, after, settings, SECOND_TEST)
    differ = any(c.sample.moved for c in tested) or (
        any(spec.relative and not spec.advisory for spec in after.metrics)
        and any(_answer(old) != _answer(new) for old, new in pair_cases(before, after).pairs)
    )
    return differ and all(c.status != "improved" for c in tested)


def losses(before: ArmRun, after: ArmRun, not_run: Sequence[str] = ()) -> list[str]:
    """What `before` checked and `after` no longer does, in words."""
    pairing = pair_cases(before, after, not_run)
    no_longer_held = [new for old, new in pairing.pairs if old.must_pass and not new.must_pass]
    kinds = {
        "removed": pairing.removed,
        "edited": pairing.edited,
        "no longer must_pass": no_longer_held,
    }
    lost = [
        f"{count(len(cases), 'case')} {kind} ({listing([case.id for case in cases], 3)})"
        for kind, cases in kinds.items()
        if cases
    ]
    for old in (spec for spec in before.metrics if not spec.advisory):
        new = after.spec(old.name)
        if new is None or new.advisory or not comparable(new, before):
            how = "removed" if new is None else "made advisory" if new.advisory else "changed"
            lost.append(f"metric {old.name} {how}")
    return lost


def base_findings(runs: GateRuns, base: Base | None, settings: Settings) -> Iterator[Finding]:
    if (own := runs.baseline) is None:
        return
    found = list(_against_base(runs, own, base, settings)) if base else []
    yield from found
    if all(f.kind is not Kind.NEEDS_REASON for f in found) and (
        looser := loosened(own, runs.candidate)
    ):
        what = f"the gate is looser than when its baseline was recorded: {listing(looser, 10)}"
        advice = 'Put that back, or record it with --evalgate-update --evalgate-accept="why".'
        yield Finding.of("warning", Kind.GATE_LOOSENED, what, advice)


def accepted_finding(
    theirs: ArmRun, own: ArmRun, ref: str, reason: str, settings: Settings
) -> Finding:
    lost = listing(given_up(theirs, own, settings), 10) or "nothing clearly got worse"
    what = f"against {ref}, {lost}"
    return Finding.of("warning", Kind.ACCEPTED, what, f'The reason given: "{reason}"')


def _against_base(runs: GateRuns, own: ArmRun, base: Base, settings: Settings) -> Iterator[Finding]:
    theirs = base.run or own
    if base.accepted is not None:
        yield accepted_finding(theirs, own, base.ref, base.accepted, settings)
        # The reason covers what was recorded with it, and nothing since.
        theirs = replace(own, strictness=own.strictness or theirs.strictness)
    elif base.run and (lowered := drops(theirs, own, settings, SECOND_TEST)):
        what = f"the baseline file was lowered: against {base.ref}, {listing(lowered)}"
        advice = "This run is not as low. Recording it again replaces the lowered scores."
        yield Finding.of("regressed", Kind.LOWERED, what, advice, mended_by_recording=True)
    yield from loss_findings(theirs, runs, base.ref)


def loss_findings(theirs: ArmRun, runs: GateRuns, ref: str) -> Iterator[Finding]:
    run = runs.candidate
    if lost := [*losses(theirs, run, runs.not_run), *loosened(theirs, run)]:
        what = f"the gate checks less than on {ref}: {listing(lost, 10)}"
        yield Finding.of(
            "invalid", Kind.NEEDS_REASON, what, NEEDS_A_REASON, mended_by_recording=True
        )


def anchor_findings(runs: GateRuns, anchor: ArmRun) -> Iterator[Finding]:
    run = runs.candidate
    paired = len(pair_cases(anchor, run).pairs) + len(runs.not_run)
    unguarded = [s.name for s in run.metrics if not s.advisory and not comparable(s, anchor)]
    if unguarded or paired < LEAST_KEPT * len(anchor.cases):
        why = f"It does not cover {listing(unguarded)}." if unguarded else "Its cases have changed."
        advice = f"{why} Set a new one with --evalgate-anchor."
        yield Finding.of("warning", Kind.ANCHOR_OUTDATED, "the anchor is out of date", advice)


def rules_of(strictness: Mapping[str, Any]) -> Settings:
    return stored_settings({k: v for k, v in strictness.items() if k not in ("controls", "slices")})


def controls_of(strictness: Mapping[str, Any]) -> dict[str, ControlSpec]:
    specs = (decode(ControlSpec, stored) for stored in strictness.get("controls", ()))
    return {spec.name: spec for spec in specs}


def loosened(before: ArmRun, after: ArmRun) -> list[str]:
    """Each way in which `after`'s gate lets through what `before`'s would not, in words."""
    if not (before.strictness and after.strictness):  # the first release stored none
        return []
    old, new = rules_of(before.strictness), rules_of(after.strictness)
    pairs, found = pair_cases(before, after).pairs, list[str]()
    if before.strictness != after.strictness or before.metrics != after.metrics:
        # On the old scores alone, so that this run's luck has no say. `losses` has other metrics.
        same = [(case, case) for case in before.cases]
        kept = [s for s in after.metrics if not s.advisory and comparable(s, before)]
        specs = [(was, now) for now in kept if (was := before.spec(now.name)) and not was.advisory]
        gated = [paired_sample(same, was, old) for was, _ in specs]
        found += _looser_settings(old, new, gated)
        for sample, (_, now) in zip(gated, specs, strict=True):
            found += _looser_on_metric(sample, replace(sample, spec=now, settings=new))
        found += _weaker_controls(before, after, gated)
    functions = {*before.strictness.get("slices", ())} & {*after.strictness.get("slices", ())}
    for tag in dict.fromkeys(tag for tag in old.gated_slices if tag in new.gated_slices):
        found += _moved_slice(tag, pairs, follows_output=tag.partition("=")[0] in functions)
    return [*dict.fromkeys(found), *_merged_groups(pairs)]


def _change(name: str, old: Any, new: Any) -> str:
    def show(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:g}"
        return "unset" if value is None else json.dumps(value, ensure_ascii=False)

    return f"{name} {show(old)} -> {show(new)}"


def _raised(old: float | None, new: float | None) -> bool:
    """Of a cap, where None is no cap."""
    return old is not None and (new is None or new > old)


def _lowered(old: float | None, new: float | None, sign: int = 1) -> bool:
    return old is not None and (new is None or (new - old) * sign < 0)


_BY_EAGERNESS = ["mcnemar", "t", "bootstrap"]
# Judged metric by metric, or with the controls and slices. `losses` covers `advisory`.
_JUDGED_ELSEWHERE = {
    *("min_delta", "margin", "max_mde", "floors", "must_pass_threshold"),
    *("advisory", "controls", "slices"),
}


def _looser_settings(old: Settings, new: Settings, gated: Sequence[Sample]) -> Iterator[str]:
    # A margin turns the question round: there a higher alpha rules a drop out more easily.
    margins = [for_metric(old.margin, sample.name) is not None for sample in gated]
    seeks_a_drop = bool(old.gated_slices) or not (margins and all(margins))

    def alpha_is_looser(lower: bool) -> bool:
        return seeks_a_drop if lower else any(margins)

    is_looser: dict[str, Callable[[Any, Any], bool]] = {
        "alpha": lambda was, now: alpha_is_looser(now < was),
        "share_alpha": lambda _, now: alpha_is_looser(now),
        "correction": lambda _, now: now == "holm",
        "test": lambda was, now: _BY_EAGERNESS.index(now) < _BY_EAGERNESS.index(was),
        "min_effect_size": _raised,
        # A metric with too few pairs only warns, so a higher bar can take one out of the gate.
        "min_paired_samples": lambda was, now: (
            now < was or any(was <= sample.independent < now for sample in gated)
        ),
        "max_broken": _raised,
        "max_error_rate": _raised,
        "require_control": _lowered,
        "gated_slices": lambda was, now: not set(was) <= set(now),
    }
    before, after = old.strictness(), new.strictness()
    for name, was in before.items():
        # A setting whose direction is not known here takes a reason whichever way it goes.
        rule, now = is_looser.get(name, lambda *_: name not in _JUDGED_ELSEWHERE), after[name]  # noqa: B023
        if was != now and rule(was, now):
            yield _change(name, was, now)


def _looser_on_metric(before: Sample, after: Sample) -> Iterator[str]:
    """By the value in force, which a number, a table, the metric or a default may give."""
    spec, old, new = before.spec, before.settings, after.settings

    def change(setting: str, was: float | None, now: float | None) -> str:
        given = getattr(old, setting), getattr(new, setting)
        if given[0] != given[1] and not any(isinstance(value, Mapping) for value in given):
            return _change(setting, *given)  # the same words for every metric, so said once
        return _change(f"{setting} of {spec.name}", was, now)

    if before.n and after.min_delta > before.min_delta:
        yield change("min_delta", before.min_delta, after.min_delta)
    was, now = for_metric(old.margin, spec.name), for_metric(new.margin, spec.name)
    # A new margin excuses the drops within it, unless min_delta already did.
    if _raised(was, now) or (was is None and now and before.n and now > before.min_delta):
        yield change("margin", was, now)
    if _raised(
        was := for_metric(old.max_mde, spec.name), now := for_metric(new.max_mde, spec.name)
    ):
        yield change("max_mde", was, now)
    for name in floors_of(spec, old):
        if _lowered(old.floors[name], new.floors.get(name), spec.sign):
            yield _change(f"floors of {name}", old.floors[name], new.floors.get(name))
    if _lowered(was := _pass_mark(spec, old), now := _pass_mark(spec, new), spec.sign):
        yield change("must_pass_threshold", was, now)


def _pass_mark(spec: MetricSpec, settings: Settings) -> float | None:
    threshold = settings.must_pass_threshold
    if (spec.reads == "cost" or spec.relative) and not isinstance(threshold, Mapping):
        return None
    chosen = for_metric(threshold, spec.name)
    return spec.best if chosen is None and not spec.relative else chosen


def _weaker_controls(before: ArmRun, after: ArmRun, gated: Sequence[Sample]) -> Iterator[str]:
    listed = [sample for sample in gated if sample.name != ANSWER_RATE]
    controls = controls_of(after.strictness)
    for name, old in controls_of(before.strictness).items():
        if (new := controls.get(name)) is None:
            yield f"control {name} removed"
            continue
        # Every named target must move, so more of them is stricter. With none named, any one will.
        needed = set(old.targets or (sample.name for sample in listed))
        # With no `effect`, it is what was recorded, or a share of the range.
        usual = [recorded.effect for recorded in before.effects.get(name, {}).values()] or [
            DEFAULT_EFFECT * sample.span for sample in listed if sample.n
        ]
        was, now = ([spec.effect] if spec.effect else usual for spec in (old, new))
        weaker = {
            "expect": True,
            "acts_on": set(old.acts_on) != set(new.acts_on),
            "plants_answer": old.plants_answer,
            "targets": not needed <= set(new.targets),
            "effect": min(now, default=0) < max(was, default=0),
        }
        for part in (part for part, counts in weaker.items() if counts):
            values = [getattr(spec, part) for spec in (old, new)]
            if values[0] != values[1] and any(values):
                yield _change(f"control {name}: {part}", *values)


def _moved_slice(tag: str, pairs: Sequence[Pair], follows_output: bool) -> Iterator[str]:
    """A case that joins can dilute a drop. One that is new to the gate is not compared."""
    if follows_output:  # another answer may rightly get another tag
        pairs = [(a, b) for a, b in pairs if _answer(a) is not None and _answer(a) == _answer(b)]
    moves = {
        "left": [new.id for old, new in pairs if tag in old.tags and tag not in new.tags],
        "joined": [new.id for old, new in pairs if tag not in old.tags and tag in new.tags],
    }
    for how, ids in moves.items():
        if ids:
            yield f"{count(len(ids), 'case')} {how} the gated slice {tag} ({listing(ids, 3)})"


def _answer(case: CaseRun) -> str | None:
    return next((trial.output.text for trial in case.trials if trial.output), None)


def _merged_groups(pairs: Sequence[Pair]) -> list[str]:
    """Fewer independent cases see less. Renaming or splitting a group loses nothing."""
    members: dict[str, list[CaseRun]] = {}
    for old, new in pairs:
        if group := new.group or old.group:  # as the test itself groups them
            members.setdefault(group, []).append(old)
    merged = [
        group
        for group, cases in members.items()
        if len({case.group or (case.id,) for case in cases}) > 1
    ]
    return [f"cases regrouped into {listing(merged, 3)}"] if merged else []
