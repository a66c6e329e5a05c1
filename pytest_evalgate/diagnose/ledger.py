"""The ranking ledger: how much nDCG@k the candidates lose, and how much their order does."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from pytest_evalgate.gate.pairing import pair_cases
from pytest_evalgate.records.case import supplied
from pytest_evalgate.records.diagnosis import (
    Ledger,
    LedgerClass,
    RankMoves,
)
from pytest_evalgate.records.runs import ArmRun, CaseRun, mean
from pytest_evalgate.text.sections import Section
from pytest_evalgate.text.words import number, queries

DEFAULT_K = 10
TIE = 1e-9
EXAMPLE_PREFIX = "evalgate-example:"

Ranks = Mapping[str, int]


@dataclass(frozen=True, slots=True, kw_only=True)
class Query:
    """One query. Its figures are means over the repeats."""

    oracle: float
    achieved: float
    reference: float | None
    ranks: Sequence[Ranks]
    reference_ranks: Sequence[Ranks]

    @property
    def outcome(self) -> LedgerClass:
        if self.reference is None:
            return "no_reference"
        if abs(self.achieved - self.reference) <= TIE:
            return "tied"
        return "improved" if self.achieved > self.reference else "worse"

    @property
    def kind(self) -> LedgerClass:
        if self.oracle == 0:
            return "no_candidate"
        return "below_k" if self.achieved == 0 else self.outcome


def ledger(run: ArmRun, reference: ArmRun | None) -> Ledger | None:
    ranked = [case for case in run.cases if case.relevant and any(_pools(case))]
    if not ranked:
        return None
    depths = (re.fullmatch(r"ndcg@([1-9][0-9]*)", spec.name) for spec in run.metrics)
    k = next((int(found[1]) for found in depths if found), DEFAULT_K)
    before = {after.id: before for before, after in pair_cases(reference, run).pairs}
    entries = {case.id: query_of(case, before.get(case.id), k) for case in ranked}
    classes = {case_id: one.kind for case_id, one in entries.items()}
    counts = Counter(classes.values())
    outcomes = Counter(one.outcome for one in entries.values())
    oracle = mean([one.oracle for one in entries.values()])
    achieved = mean([one.achieved for one in entries.values()])
    references = [one.reference for one in entries.values() if one.reference is not None]
    return Ledger(
        k=k,
        n=len(entries),
        errors=sum(bool(c.relevant) and c.errored and c.id not in entries for c in run.cases),
        achieved=achieved,
        oracle=oracle,
        candidate_gap=1 - oracle,
        ranking_gap=oracle - achieved,
        wins=outcomes["improved"],
        ties=outcomes["tied"],
        losses=outcomes["worse"],
        reference_ndcg=mean(references) if references else None,
        moves=_moves(entries.values(), k),
        counts={kind: counts[kind] for kind in get_args(LedgerClass)},
        examples={
            kind: example(case_id for case_id in classes if classes[case_id] == kind)
            for kind in get_args(LedgerClass)
            if counts[kind]
        },
        classes=classes,
    )


def example(ids: Iterable[str]) -> str:
    """Chosen by hash, so that nobody picks it."""
    return min(
        ids,
        key=lambda id_: hashlib.sha256((EXAMPLE_PREFIX + id_).encode(errors="replace")).digest(),
    )


def query_of(case: CaseRun, before: CaseRun | None, k: int) -> Query:
    grades = {document: grade for document, grade in case.relevant.items() if grade > 0}

    def gain(ranks: Ranks) -> float:
        return math.fsum(grades.get(d, 0) / math.log2(r + 1) for d, r in ranks.items() if r <= k)

    def best_order(documents: Iterable[str]) -> Ranks:
        ordered = sorted(documents, key=grades.__getitem__, reverse=True)
        return {document: rank for rank, document in enumerate(ordered, 1)}

    ideal = gain(best_order(grades)) or 1.0

    def ndcg(repeats: Iterable[Ranks]) -> float:
        return mean([gain(ranks) / ideal for ranks in repeats])

    pools = list(_pools(case))
    now = [ranks for ranks, _ in pools]
    then = [trial.ranks for trial in before.trials if trial.ranks is not None] if before else []
    # A ranked document was evidently a candidate, listed or not. So the oracle is never beaten.
    reachable = ([d for d in grades if d in ranks or d in listed] for ranks, listed in pools)
    return Query(
        oracle=ndcg(map(best_order, reachable)),
        achieved=ndcg(now),
        reference=ndcg(then) if then else None,
        ranks=now,
        reference_ranks=then,
    )


def _pools(case: CaseRun) -> Iterator[tuple[Ranks, Sequence[str]]]:
    for trial in case.trials:
        if trial.ranks is not None and trial.output and supplied(trial.output.candidates):
            yield trial.ranks, trial.output.candidates


def _moves(entries: Iterable[Query], k: int) -> RankMoves:
    """From the first repeat of each side. An unranked document is below every ranked one."""
    moves: Counter[str] = Counter()
    for one in entries:
        for then, now in zip(one.reference_ranks[:1], one.ranks, strict=False):
            for document in {*then, *now}:
                old, new = then.get(document, math.inf), now.get(document, math.inf)
                moves["up" if new < old else "down" if new > old else "same"] += 1
                moves["into_top"] += new <= k < old
                moves["out_of_top"] += old <= k < new
    return RankMoves(**moves)


def class_name(kind: LedgerClass, k: int) -> str:
    return {
        "no_candidate": "no relevant candidate",
        "below_k": f"relevant candidate, none in the top {k}",
        "worse": "hit, but worse",
        "improved": "improved",
        "tied": "tied",
        "no_reference": "hit, with nothing to compare",
    }[kind]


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
