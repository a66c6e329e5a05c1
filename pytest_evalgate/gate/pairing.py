"""Which cases and metrics the two runs have in common, and what changed around them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_evalgate.records.codec import as_text
from pytest_evalgate.records.metric import ANSWER_RATE, MetricSpec
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.runs import ArmRun, CaseRun, applies
from pytest_evalgate.text.words import clip, count, listing

# With less of the baseline left than this, the rest is a different test.
LEAST_KEPT = 0.8


@dataclass(frozen=True, slots=True, kw_only=True)
class Pairing:
    pairs: Sequence[tuple[CaseRun, CaseRun]]  # baseline and current, in the order of their ids
    added: Sequence[CaseRun]
    edited: Sequence[CaseRun]
    removed: Sequence[CaseRun]

    def scored_now(self, name: str) -> list[CaseRun]:
        """Every current case, paired or not, to which this metric applies."""
        paired = [after for before, after in self.pairs if applies(name, before, after)]
        return paired + [case for case in (*self.added, *self.edited) if applies(name, case)]


def pair_cases(
    baseline: ArmRun | None, current: ArmRun, not_run: Sequence[str] = (), *, by_id: bool = False
) -> Pairing:
    """`by_id` pairs edited cases too: a test that passed must not break along with an edit."""
    unmatched = {case.id: case for case in baseline.cases} if baseline else {}
    for case_id in not_run:
        unmatched.pop(case_id, None)
    pairs, added, edited = [], [], []
    for case in sorted(current.cases, key=lambda case: case.id):
        before = unmatched.pop(case.id, None)
        if before is None:
            added.append(case)
        elif not by_id and _differ(before.hash, case.hash):
            edited.append(case)
        else:
            pairs.append((before, case))
    return Pairing(pairs=pairs, added=added, edited=edited, removed=list(unmatched.values()))


def _differ(before: str | None, after: str | None) -> bool:
    return before is not None and after is not None and before != after


def comparable(spec: MetricSpec, baseline: ArmRun | None) -> bool:
    recorded = baseline.spec(spec.name) if baseline else None
    return recorded is not None and not _differ(recorded.fingerprint, spec.fingerprint)


def case_findings(pairing: Pairing, not_run: int, fix: str) -> Iterator[Finding]:
    kinds = {"added": pairing.added, "edited": pairing.edited, "removed": pairing.removed}
    changes = "; ".join(
        f"{len(cases):,} {kind} ({listing([case.id for case in cases], 3)})"
        for kind, cases in kinds.items()
        if cases
    )
    kept = len(pairing.pairs) + not_run
    recorded = kept + len(pairing.edited) + len(pairing.removed)
    fields = ", in every field but tags, group and must_pass" if pairing.edited else ""
    if kept < LEAST_KEPT * recorded:
        yield Finding.of(
            "invalid",
            Kind.CASES_CHANGED,
            f"only {kept:,} of the baseline's {count(recorded, 'case')} could be paired",
            f"{changes}. At least {LEAST_KEPT:.0%} must be unchanged{fields}. {fix}",
            mended_by_recording=True,
        )
    elif changes:
        yield Finding.of(
            "warning", Kind.CASES_CHANGED, changes, "These are left out of the comparison."
        )


def metric_findings(baseline: ArmRun, current: ArmRun, fix: str) -> Iterator[Finding]:
    for spec in current.metrics:
        recorded = baseline.spec(spec.name)
        if recorded is None:
            advice = f"It is not compared until the baseline has it. {fix}"
            yield Finding.of(
                "warning",
                Kind.METRIC_ADDED,
                f"{spec.name} is not yet recorded",
                advice,
                mended_by_recording=True,
                metrics=[spec.name],
            )
        elif not comparable(spec, baseline):
            parts = "refusal detector" if spec.name == ANSWER_RATE else "version, range or settings"
            yield Finding.of(
                "warning" if spec.advisory and recorded.advisory else "invalid",
                Kind.METRIC_CHANGED,
                f"{spec.name} has changed since the baseline",
                f"With a different {parts}, its old and new scores can't be compared. {fix}",
                mended_by_recording=True,
                metrics=[spec.name],
            )
        elif spec.advisory and not recorded.advisory:
            what = f"{spec.name} was gated in the baseline and is now advisory"
            yield Finding.of(
                "warning",
                Kind.METRIC_MADE_ADVISORY,
                what,
                "It can no longer fail the gate.",
                metrics=[spec.name],
            )
    for recorded in baseline.metrics:
        if not recorded.advisory and current.spec(recorded.name) is None:
            yield Finding.of(
                "invalid",
                Kind.METRIC_REMOVED,
                f"{recorded.name} is gated in the baseline but missing now",
                f"Put it back, or drop it on purpose. {fix}",
                mended_by_recording=True,
                metrics=[recorded.name],
            )


def corrected_findings(
    reference: ArmRun | None, current: ArmRun, findings: Sequence[Finding]
) -> list[Finding]:
    """For a red gate, whose reference holds scores from before a metric's correction."""
    red = [f for f in findings if f.level == "regressed" and f.mended_by_recording]
    names = [
        spec.name
        for spec in current.metrics
        if reference and (old := reference.spec(spec.name)) and old.revision < spec.revision
        # Broken cases need not name their metric, and a slice's name starts with it.
        if not spec.advisory
        if any(n.partition("[")[0] == spec.name for f in red for n in f.metrics or [spec.name])
    ]
    what = f"{listing(names)} {'have' if names[1:] else 'has'} been corrected since the baseline"
    advice = (
        "The drop may come from that. Record again with pytest --evalgate-update on the unchanged "
        "system, and then test your change."
    )
    return [Finding.of("warning", Kind.METRIC_CORRECTED, what, advice, metrics=names)] * bool(names)


def model_findings(baseline: ArmRun, current: ArmRun) -> Iterator[Finding]:
    # One that is only gone, or only new, may belong to an arm that did not run.
    gone, new = (
        sorted(baseline.models.keys() - current.models),
        sorted(current.models.keys() - baseline.models),
    )
    if gone and new:
        yield Finding.of("note", Kind.CONFIG_CHANGED, f"model {listing(gone)} -> {listing(new)}")
    for asked, served in current.models.items():
        if (before := baseline.models.get(asked, served)) != served:
            what = f"{asked} is now served as {served}; in the baseline it was {before}"
            advice = "The provider may have moved the model, and the scores with it."
            yield Finding.of("warning", Kind.MODEL_MOVED, what, advice)


def config_findings(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[Finding]:
    def show(config: Mapping[str, Any], key: str) -> str:
        return clip(json.dumps(config[key], ensure_ascii=False), 40) if key in config else "unset"

    def change(key: str) -> str:
        sides = [as_text(side[key]) for side in (before, after) if key in side]
        if len(sides) < 2 or max(map(len, sides)) <= 38:
            return f"{key} {show(before, key)} -> {show(after, key)}"
        from pytest_evalgate.text.differences import word_diff

        return f'{key}: "{word_diff(sides[0], sides[1], 100)}"'

    changes = [
        change(key)
        for key in {**after, **before}
        if key not in before or key not in after or before[key] != after[key]
    ]
    if changes:
        yield Finding.of("note", Kind.CONFIG_CHANGED, ", ".join(changes))
