"""What `judge-check` prints."""

from collections.abc import Iterator

from pytest_evalgate.agreement.figures import FEWEST_GROUPS, Estimate
from pytest_evalgate.agreement.measure import Agreement
from pytest_evalgate.text.layout import Line, labelled, wrap
from pytest_evalgate.text.words import clip, count

_GLOSSES = {
    "kappa": ("kappa", "0 is chance, 1 is perfect"),
    "balanced_accuracy": ("balanced accuracy", "0.5 is chance"),
    "auc": ("AUC", "0.5 is chance; needs no threshold"),
    "precision": ("precision", "of its yeses, the share labelled yes"),
    "recall": ("recall", "of the labels' yeses, the share found"),
}
_FEWEST_OF_A_LABEL = 10
# The least kappa for each word. Such bands are a convention.
_STRENGTHS = ((0.8, "very well"), (0.6, "well"), (0.4, "moderately"), (0.0, "weakly"))


def meaning(found: Agreement) -> str:
    """One or two sentences that stand without the figures."""
    counts, kappa = found.counts, found.figures["kappa"]
    yes, no = counts.true_yes + counts.false_no, counts.true_no + counts.false_yes
    if not found.valid:
        return f"INVALID: {_why_invalid(found)}"
    if not counts.true_yes + counts.false_yes or not counts.true_no + counts.false_no:
        word = "yes" if counts.true_yes else "no"
        return f"{found.metric} says {word} to every row, so at this threshold it tells nothing."
    if (kappa.ci_low if kappa.ci_low is not None else kappa.value or 0) <= 0:
        verdict = "is not shown to agree with the labels better than chance"
    else:
        strength = next(word for least, word in _STRENGTHS if (kappa.value or 0) >= least)
        verdict = f"agrees {strength} with the labels"
    return (
        f"{found.metric} {verdict}. It says no to {counts.false_no:,} of the "
        f"{count(yes, 'row')} labelled yes, and yes to {counts.false_yes:,} of the {no:,} "
        "labelled no."
    )


def _why_invalid(found: Agreement) -> str:
    if found.n and found.figures["auc"].value is None:
        return "the rows that were scored all have one label. Score more rows."
    columns = "Check that the file has the columns that it reads, or name them with --column."
    if not found.errors:
        return f"{found.metric} applies to no row. {columns}"
    rows = count(found.n + found.errors + found.not_applicable, "row")
    fix = "See the first error." if found.n else f"See the first error. {columns}"
    return f"{found.metric} failed on {found.errors:,} of {rows}. {fix}"


def agreement_report(found: Agreement) -> Iterator[Line]:
    yield from (Line(text, None if found.valid else "red", True) for text in wrap(meaning(found)))
    yield Line()
    if found.valid:
        yield Line(f"{'':17} {'value':>6} {'95% interval':>16}")
        for name, estimate in found.figures.items():
            title, gloss = _GLOSSES[name]
            yield Line(f"{title:17} {_cells(estimate)}  {gloss}")
        yield Line()
    yield from labelled("Rows", _rows(found))
    side = "more" if found.direction == "higher" else "less"
    yield from labelled("Yes", f"A score of {found.threshold:g} or {side} counts as yes.")
    yield from labelled("Columns", ", ".join(f"{f}={c}" for f, c in found.columns.items()))
    if found.first_error:
        yield from labelled("Error", clip(found.first_error, 600), "red")
    for warning in [*_cautions(found), *found.warnings]:
        yield from labelled("Warning", warning, "yellow")


def _cells(estimate: Estimate) -> str:
    value = "-" if estimate.value is None else f"{estimate.value:.3f}"
    ends = "-" if estimate.ci_low is None else f"[{estimate.ci_low:.3f}, {estimate.ci_high:.3f}]"
    return f"{value:>6} {ends:>16}"


def _rows(found: Agreement) -> str:
    others = {
        "labelled neither yes nor no": found.left_out,
        "outside the sample": found.not_sampled,
        "to which the metric does not apply": found.not_applicable,
    }
    scored = f"{found.n:,} scored, in {count(found.groups, 'group')}"
    parts = [scored, count(found.errors, "error"), *(f"{n:,} {w}" for w, n in others.items() if n)]
    return "; ".join(parts) + "."


def _cautions(found: Agreement) -> Iterator[str]:
    if not found.valid:
        return
    if found.groups < FEWEST_GROUPS:
        yield f"Intervals need {FEWEST_GROUPS} groups or more. Label more rows."
    counts = found.counts
    rarer, word = min(
        (counts.true_yes + counts.false_no, "yes"), (counts.true_no + counts.false_yes, "no")
    )
    if rarer < _FEWEST_OF_A_LABEL:
        yield (
            f"The figures rest on {count(rarer, 'row')} labelled {word}, so they are less sure "
            "than their intervals say. Score more such rows."
        )
    if (highest := found.figures["auc"].ci_high or found.figures["auc"].value or 0) < 0.5:
        yield (
            f"AUC is {highest:.2f} at most, so the labels may be the wrong way round. "
            "Yes must mark the rows that should score well: see --yes and --no."
        )
