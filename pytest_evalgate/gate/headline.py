"""The first line of a report, which has to stand alone."""

from collections.abc import Sequence

from pytest_evalgate.gate.pairing import Pairing
from pytest_evalgate.gate.regression import Comparison
from pytest_evalgate.records.result import Finding
from pytest_evalgate.records.runs import applies, overall_mean
from pytest_evalgate.text.words import count, listing, number


def failure_headline(findings: Sequence[Finding]) -> str:
    """From the findings that decide the verdict, all of one level."""
    whats = [f"control {f.what}" if f.topic == "Control" else f.what for f in findings]
    if findings[0].level == "regressed":
        return listing(whats, 2 if len(whats) > 3 else 3)
    return whats[0] + (f", and {count(len(whats) - 1, 'more problem')}" if whats[1:] else "")


def pass_headline(able: Sequence[Comparison], proven: bool, recording: bool) -> str:
    """It names the least sensitive metric, so that the line never promises too much."""
    drops = [(c.sample.detectable_drop(c.corrected_alpha), c.sample) for c in able]
    drop, sample = max(drops, key=lambda found: found[0] / found[1].span)
    way = "drop" if sample.spec.direction == "higher" else "rise"
    seen = f"a {way} of {number(drop)} in {sample.spec.name} would show"
    start = "baseline recorded" if recording else "no drop detected"
    if not recording and any(c.margin is not None and c.fell for c in able):
        start = "no drop beyond the margin"
    return f"{start}{'' if proven else ', unproven'}; {seen}"


def case_count(pairing: Pairing, comparisons: Sequence[Comparison]) -> str:
    whole = not (pairing.added or pairing.edited or pairing.removed)
    text = count(len(pairing.pairs), "case" if whole else "paired case")
    if not pairing.added:
        return text
    text += f"; {len(pairing.added):,} added"
    for spec in (c.sample.spec for c in comparisons if c.gated):
        added = [case for case in pairing.added if applies(spec.name, case)]
        if (average := overall_mean(added, spec)) is not None:
            return f"{text}, with {spec.name} {number(average)}"
    return text
