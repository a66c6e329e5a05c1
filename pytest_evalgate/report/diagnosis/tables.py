"""Each part of a diagnosis, as a table."""

from collections.abc import Iterator, Mapping

from pytest_evalgate.records.diagnosis import (
    Ablation,
    Attribution,
    Diagnosis,
    Effect,
    Grid,
    Label,
    Ledger,
    LedgerClass,
    Shift,
    Slice,
)
from pytest_evalgate.records.words import clip, count, interval, listing, number
from pytest_evalgate.report.sections import LinePlot, Section

LABEL_MEANINGS: dict[Label, str] = {
    "OK": "every sentence overlaps the contexts",
    "HALLUCINATION": "a sentence overlaps them too little",
    "RETRIEVAL_MISS": "the contexts lack what was needed",
    "REFUSAL": "the answer is a refusal",
    "UNKNOWN": "the rules can't tell",
}
_STATUS = {"worse": "worse", "better": "better", "unclear": "", "too_few": "too few"}


def reference_name(diagnosis: Diagnosis) -> str:
    return diagnosis.reference or "the baseline"


def class_name(kind: LedgerClass, k: int) -> str:
    return {
        "no_candidate": "no relevant candidate",
        "below_k": f"relevant candidate, none in the top {k}",
        "worse": "hit, but worse",
        "improved": "improved",
        "tied": "tied",
        "no_reference": "hit, with nothing to compare",
    }[kind]


def queries(n: int) -> str:
    return "1 query" if n == 1 else f"{n:,} queries"


def _interval(of: Shift | Effect) -> str:
    return "-" if of.ci_low is None else interval(of.ci_low, of.ci_high)


def _change(of: Shift | Effect) -> list[str]:
    return [number(of.delta, signed=True), _interval(of)]


def ledger_section(ledger: Ledger, reference: str) -> Section:
    moves = ledger.moves
    sentences = [
        f"nDCG@{ledger.k} is {number(ledger.achieved)} on {queries(ledger.n)}; the best order of "
        f"their candidates would give {number(ledger.oracle)}. So {number(ledger.candidate_gap)} "
        f"is lost in the candidates and {number(ledger.ranking_gap)} in the ranking. "
        "The split is arithmetic, not causal."
    ]
    if ledger.reference_ndcg is not None:
        sentences.append(
            f"Against {reference} ({number(ledger.reference_ndcg)}): {ledger.wins:,} won, "
            f"{ledger.ties:,} tied, {ledger.losses:,} lost. Relevant documents: {moves.up:,} moved "
            f"up ({moves.into_top:,} into the top {ledger.k}), {moves.down:,} down "
            f"({moves.out_of_top:,} out of it), {moves.same:,} stayed."
        )
    if ledger.errors:
        sentences.append(f"Left out: {queries(ledger.errors)} on which the task raised.")
    needless = (
        {"no_reference"} if ledger.reference_ndcg is not None else {"worse", "improved", "tied"}
    )
    return Section(
        title="Ranking ledger",
        sentences=sentences,
        header=["Class", "Queries", "Example"],
        rows=[
            [class_name(kind, ledger.k), f"{n:,}", ledger.examples.get(kind, "-")]
            for kind, n in ledger.counts.items()
            if n or kind not in needless
        ],
    )


def slice_sections(diagnosis: Diagnosis, level: str) -> Iterator[Section]:
    sentences = [
        "Slices are exploratory unless marked gated: a lead to follow, not a verdict. "
        "A mark of worse or better allows for the number of slices; the intervals do not."
    ]
    if diagnosis.tags_left_out:
        sentences.append(f"Left out: the {count(diagnosis.tags_left_out, 'rarest tag')}.")
    for metric in dict.fromkeys(one.shift.metric for one in diagnosis.slices):
        own = [one for one in diagnosis.slices if one.shift.metric == metric]
        own.sort(key=lambda s: (not s.collapsed, not s.gated, s.shift.status != "worse"))
        yield Section(
            title=f"Slices of {metric}, against {reference_name(diagnosis)}",
            sentences=sentences,
            header=["Tag", "Cases", "Change", level, "Got worse", ""],
            rows=list(map(_slice_row, own)),
        )
        sentences = []


def _slice_row(one: Slice) -> list[str]:
    shift = one.shift
    mark = "gated" if one.gated else "COLLAPSED" if one.collapsed else _STATUS[shift.status]
    return [one.tag, f"{shift.n:,}", *_change(shift), f"{shift.worse / shift.n:.0%}", mark]


def _shift_row(label: str, shift: Shift) -> list[str]:
    return [
        label,
        number(shift.before),
        number(shift.after),
        *_change(shift),
        _STATUS[shift.status],
    ]


def config_sections(diagnosis: Diagnosis, level: str) -> Iterator[Section]:
    rows: dict[str, list[list[str]]] = {}
    for contrast in diagnosis.contrasts:
        label = f"{contrast.against or 'baseline'} -> {contrast.config or 'candidate'}"
        for shift in contrast.shifts:
            rows.setdefault(shift.metric, []).append(_shift_row(label, shift))
    for metric, own in rows.items():
        header = ["Comparison", "From", "To", "Change", level, ""]
        yield Section(title=f"Configs on {metric}", header=header, rows=own)


def _levels(levels: Mapping[str, str], between: str) -> str:
    return between.join(f"{factor}={clip(level, 30)}" for factor, level in levels.items())


def grid_sections(grid: Grid, level: str) -> Iterator[Section]:
    spreads = [
        f"Over {count(s.levels, 'value')} of {s.factor}, which is random, the mean is "
        f"{number(s.mean)} and ranges from {number(s.low)} to {number(s.high)}."
        for s in grid.spreads
    ]
    yield Section(
        title=f"Factors on {grid.metric} ({count(grid.n, 'case')})",
        sentences=spreads,
        header=["Cell", "Mean"],
        rows=[[_levels(cell.levels, ", "), number(cell.mean)] for cell in grid.cells],
        plot=_interaction_plot(grid),
    )
    if grid.effects:
        sentences = [f"Each is against {_levels(grid.cells[0].levels, ' or ')}."]
        if any(len(effect.levels) > 1 for effect in grid.effects):
            sentences[0] += ' "a x b" is how much b changes the effect of a.'
        yield Section(
            title=f"Effects on {grid.metric}",
            sentences=sentences,
            header=["Effect", "Change", level],
            rows=[[_levels(e.levels, " x "), *_change(e)] for e in grid.effects],
        )


def _interaction_plot(grid: Grid) -> LinePlot | None:
    """The first factor runs along the axis, with a line for each mix of the others."""
    if not grid.cells or len(grid.cells[0].levels) < 2:
        return None
    along, *others = grid.cells[0].levels
    means: dict[tuple[str, ...], dict[str, float]] = {}
    for cell in grid.cells:
        mix = tuple(f"{factor}={cell.levels[factor]}" for factor in others)
        means.setdefault(mix, {})[cell.levels[along]] = cell.mean
    labels = list(dict.fromkeys(cell.levels[along] for cell in grid.cells))
    lines = {", ".join(mix): list(map(own.get, labels)) for mix, own in means.items()}
    return LinePlot(x_title=along, y_title=grid.metric, x_labels=labels, lines=lines)


def ablation_section(ablation: Ablation, level: str) -> Section:
    steps = [("code alone", ablation.code), ("all settings", ablation.all_settings)]
    several = ablation.settings if len(ablation.settings) > 1 else ()
    steps += [(f"{effect.name} alone", effect.alone) for effect in several if effect.alone]
    steps += [(f"{effect.name} last", effect.last) for effect in several if effect.last]
    sentence = '"Code alone" runs today\'s code with the old settings.'
    if several:
        sentence += ' A setting changes "alone" among old values, and "last" among new ones.'
    return Section(
        title=f"Ablation on {ablation.metric}",
        sentences=[sentence],
        header=["Step", "From", "To", "Change", level, ""],
        rows=[_shift_row(label, shift) for label, shift in steps],
    )


def review_sentence(attribution: Attribution) -> str:
    flagged = attribution.counts.get("HALLUCINATION", 0)
    start = f"Word overlap flagged {count(flagged, 'answer')} as unsupported"
    if not attribution.reviews:
        return f"{start}, and it often errs: evalgate explain --review asks a judge."
    rulings = [review.ruling for review in attribution.reviews.values()]
    confirmed, overturned = rulings.count("confirmed"), rulings.count("overturned")
    return (
        f"{start}. The judge confirmed {confirmed:,} and overturned {overturned:,}, "
        f"with {flagged - confirmed - overturned:,} unreviewed."
    )


def attribution_section(attribution: Attribution) -> Section:
    worse = attribution.among_worse
    flagged = [case for case, label in attribution.labels.items() if label == "HALLUCINATION"]
    reviews = attribution.reviews
    confirmed = [case for case in reviews if reviews[case].ruling == "confirmed"]
    failures = [r.reason for r in reviews.values() if r.ruling == "unreviewed" and r.reason]
    sentences = [review_sentence(attribution)] if flagged else []
    if named := confirmed if reviews else flagged:
        sentences.append(f"{'Confirmed' if reviews else 'Flagged'}: {listing(named)}.")
    if failures:
        sentences.append(f"The first review that failed: {failures[0]}")
    return Section(
        title="Attribution",
        sentences=sentences,
        header=["Label", "Cases", *(["Got worse"] if worse else [])],
        rows=[
            [f"{label}: {LABEL_MEANINGS[label]}", f"{n:,}"]
            + ([f"{worse.get(label, 0):,}"] if worse else [])
            for label, n in attribution.counts.items()
        ],
    )
