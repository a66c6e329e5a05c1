"""A study in plain words, as findings, which every report shows."""

from collections.abc import Iterator

from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.study import Study, Terms, Versus
from pytest_evalgate.text.words import count, interval, interval_title, number

_OUTCOMES = {"supported": "supported", "ruled_out": "ruled out", "undecided": "undecided"}


def study_headline(study: Study, headline: str) -> str:
    """Only a confirmation has anything to add to the gate's own line."""
    if study.use is None:
        return headline
    parts = [_reuse(study)] if study.use > 1 else []
    if study.outcome:
        parts.append(f"hypothesis {_OUTCOMES[study.outcome]}")
        headline = f"against {study.terms.references[0]}, {headline}"
    return "; ".join([*parts, headline])


def study_findings(study: Study) -> Iterator[Finding]:
    terms, held_out = study.terms, count(len(study.confirmation_ids), "case")
    if study.outcome:
        so_far = "" if study.use else ", on exploration cases, which confirm nothing"
        what = f"the hypothesis is {_OUTCOMES[study.outcome]}{so_far}"
        yield Finding.of(
            "note", Kind.HYPOTHESIS, what, f'It says: "{" ".join(terms.hypothesis.split())}"'
        )
    for one in study.comparisons:
        yield Finding.of("note", Kind.VERSUS, *_versus(one, terms))
    if study.use is None:
        yield Finding.of(
            "note", Kind.CONFIRMATION_SPLIT, f"{held_out} were kept back for --evalgate-confirm"
        )
    else:
        if study.use > 1:
            advice = "Its cases have been run before, so this is no test on fresh cases."
            yield Finding.of("warning", Kind.CONFIRMATION_SPLIT, _reuse(study), advice)
        what = f"this is use {study.use} of the {held_out} kept back for confirmation"
        advice = f"The arm {terms.references[0]} stands in as the baseline."
        yield Finding.of(
            "note", Kind.CONFIRMATION_SPLIT, what, f"{advice} Commit {study.protocol_file}.lock."
        )
    for amendment in terms.amendments:
        yield Finding.of(
            "note", Kind.AMENDMENT, f"on {amendment.date}", " ".join(amendment.reason.split())
        )


def _reuse(study: Study) -> str:
    return f"confirmation split REUSED (use {study.use})"


def _versus(one: Versus, terms: Terms) -> tuple[str, str]:
    if one.delta is None:
        return f"{one.reference}: too few cases to compare ({one.n:,})", ""
    what = (
        f"{one.reference}: {terms.primary_metric} {number(one.delta, signed=True)}, "
        f"{interval_title(terms.alpha)} {interval(one.ci_low, one.ci_high)}, n={one.n:,}"
    )
    gain = f"gain of {terms.smallest_change:g}"
    if one.outcome == "supported":
        return what, f"The candidate is better, and the estimate reaches a {gain}."
    if one.outcome == "ruled_out":
        return what, f"A {gain} is ruled out."
    if one.ci_low == one.ci_high == 0:
        return what, "No case differs. Check that the task reads arm.config."
    return what, f"A {gain} is neither shown nor ruled out."
