"""A baseline can't be lowered quietly: checks against the base branch and the anchor."""

from collections.abc import Iterator, Sequence

from pytest_evalgate.gate.limits import broken_cases, broken_findings
from pytest_evalgate.gate.pairing import LEAST_KEPT, comparable, pair_cases
from pytest_evalgate.gate.regression import Comparison, movement, run_tests
from pytest_evalgate.gate.sensitivity import lost_score_findings
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.runs import ArmRun, Base, GateRuns
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.text.words import count, listing, number

# The share of alpha for a test that is made beside the gate's own, so that it adds few false
# alarms. A slow decline keeps growing, and a lowered baseline does not go away.
SECOND_TEST = 0.1

NEEDS_A_REASON = "That takes a reason, so that a reviewer sees it."


def _gated(
    before: ArmRun, after: ArmRun, settings: Settings, share: float = 1.0
) -> list[Comparison]:
    specs = [spec for spec in after.metrics if not spec.advisory and comparable(spec, before)]
    return run_tests(pair_cases(before, after).pairs, specs, settings, share)


def drops(before: ArmRun, after: ArmRun, settings: Settings, share: float = 1.0) -> list[str]:
    """Each gated metric that regressed, in words."""
    return [
        f"{movement(s)} ({number(float(s.before.mean()))} to {number(float(s.after.mean()))})"
        for s in (
            c.sample for c in _gated(before, after, settings, share) if c.status == "regressed"
        )
    ]


def given_up(before: ArmRun, after: ArmRun, settings: Settings) -> list[str]:
    """All that takes a reason when `after` replaces `before` as the baseline, in words."""
    tested, pairing = _gated(before, after, settings), pair_cases(before, after)
    broken = broken_cases([comparison.sample for comparison in tested], outage=False)
    too_many = [f.what for f in broken_findings(broken, settings) if f.level == "regressed"]
    unscored = [
        f.what for c in tested for f in lost_score_findings(c, pairing) if f.level == "invalid"
    ]
    return [*(drops(before, after, settings) or too_many), *losses(before, after), *unscored]


def is_weaker(before: ArmRun, after: ArmRun, settings: Settings) -> bool:
    """However slightly."""
    tested = _gated(before, after, settings)
    return bool(losses(before, after)) or any(c.sample.enough and c.fell for c in tested)


def is_resampled(before: ArmRun, after: ArmRun, settings: Settings) -> bool:
    """Whether the scores differ, and luck can explain it."""
    tested = _gated(before, after, settings, SECOND_TEST)
    differ = any(c.sample.change.any() for c in tested)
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


def base_findings(runs: GateRuns, base: Base, settings: Settings) -> Iterator[Finding]:
    if (own := runs.baseline) is None:
        return
    theirs = base.run or own
    if base.accepted is not None:
        lost = given_up(theirs, own, settings)
        what = f"against {base.ref}, {listing(lost) or 'nothing plainly got worse'}"
        yield Finding.of("warning", Kind.ACCEPTED, what, f'The reason given: "{base.accepted}"')
        theirs = own  # the reason covers what was recorded with it, and nothing since
    elif base.run and (lowered := drops(theirs, own, settings, SECOND_TEST)):
        what = f"the baseline file was lowered: against {base.ref}, {listing(lowered)}"
        advice = "This run is not as low. Recording it again replaces the lowered scores."
        yield Finding.of("regressed", Kind.LOWERED, what, advice, mended_by_recording=True)
    yield from loss_findings(theirs, runs, base.ref)


def loss_findings(theirs: ArmRun, runs: GateRuns, ref: str) -> Iterator[Finding]:
    if lost := losses(theirs, runs.candidate, runs.not_run):
        what = f"the gate checks less than on {ref}: {listing(lost)}"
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
