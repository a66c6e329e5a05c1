"""A TREC run, scored against judgments as `trec_eval -c` scores it."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pytest_evalgate.compare.importers.rows import ScoreSource
from pytest_evalgate.files.case_fields import read_grade
from pytest_evalgate.files.table import CellError, brief, folded
from pytest_evalgate.files.text import file_error, read_text, shown
from pytest_evalgate.metrics import ranking
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import Metric
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.runs import ArmRun, CaseRun, Trial
from pytest_evalgate.text.words import count, listing

Qrels = Mapping[str, dict[str, int]]

_DEFAULT_MEASURES = ("ndcg@10", "map", "recall@100")
_MEASURE = re.compile(r"(ndcg|map|recall|precision|mrr|hit_rate)(?:@(\d{1,9}))?")
_RUN_LINE = re.compile(r"\s*(?:#.*\n\s*)*\S+[ \t]+Q0([ \t]+\S+){3}")


def looks_like_run(text: str) -> bool:
    return _RUN_LINE.match(text[:4000]) is not None


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    for line, content in enumerate(text.split("\n"), start=1):
        if (fields := content.split()) and not fields[0].startswith("#"):
            yield line, fields


def read_qrels(path: Path) -> Qrels:
    """TREC's four columns, or BEIR's three."""
    grades: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for line, fields in _lines(read_text(path)):
        if folded(fields[0]) == "queryid":
            continue
        if len(fields) not in (3, 4):
            fix = "Write each judgment as: query 0 document grade."
            raise file_error(path, line, f"this line has {count(len(fields), 'field')}. {fix}")
        query, document = fields[0], fields[-2]
        try:
            grade = read_grade(fields[-1])
        except CellError as error:
            raise file_error(path, line, f"this line {error}") from None
        if grades[query].setdefault(document, grade) != grade:
            problem = f"query {query!r} already has another grade for document {document!r}"
            raise file_error(path, line, f"{problem}. Keep one of the two.")
    if not grades:
        raise file_error(path, None, "there are no judgments. Add: query 0 document grade.")
    return grades


def read_run(path: Path, text: str, qrels: Qrels, metrics: Sequence[str | Metric]) -> ScoreSource:
    measures = [_measure(wanted) for wanted in metrics or _DEFAULT_MEASURES]
    rankings = _rankings(path, text)
    if rankings.keys().isdisjoint(qrels):
        problem = f"none of its queries is judged (the qrels have {listing(list(qrels), 3)})"
        raise file_error(path, None, f"{problem}. Give a run and qrels of the same queries.")
    name, findings = shown(path), []
    if missing := [query for query in qrels if query not in rankings]:
        what = f"{name} has no results for {len(missing):,} of the {len(qrels):,} judged queries"
        advice = f"As with trec_eval -c, these score 0: {listing(missing)}."
        findings.append(Finding.of("warning", Kind.SCORE_FILE, what, advice))
    if unjudged := [query for query in rankings if query not in qrels]:
        what = f"{name}: queries with no judgments are left out ({listing(unjudged)})"
        findings.append(Finding.of("note", Kind.SCORE_FILE, what))
    cases = [_scored(query, rankings.get(query, []), qrels[query], measures) for query in qrels]
    return ScoreSource(
        name=name,
        run=ArmRun(metrics=[measure.spec for measure in measures], cases=cases),
        columns=[measure.name for measure in measures],
        layout="TREC run, paired by query",
        findings=findings,
    )


def _measure(wanted: str | Metric) -> Metric:
    if isinstance(wanted, Metric) and wanted.spec.reads == "ranking":
        return wanted
    name = wanted.name if isinstance(wanted, Metric) else wanted
    if not (parts := _MEASURE.fullmatch(name.lower())):
        choices = "ndcg, map, recall, precision, mrr or hit_rate, with a cut-off as in ndcg@10"
        raise InputError(f"a TREC run has no measure {name!r}. Give {choices}.")
    measure: Metric = getattr(ranking, parts[1])(k=int(parts[2]) if parts[2] else None)
    return measure


def _rankings(path: Path, text: str) -> dict[str, list[str]]:
    """By score, and ties by document id, both descending. The rank column plays no part."""
    scored = defaultdict(list)
    for line, fields in _lines(text):
        if len(fields) < 6:
            fix = "Write each result as: query Q0 document rank score run-name."
            raise file_error(path, line, f"this line has {count(len(fields), 'field')}. {fix}")
        try:
            score = float(fields[4])
        except ValueError:
            score = math.nan
        if math.isnan(score):
            problem = f"the score {brief(fields[4])} is not a number"
            raise file_error(path, line, f"{problem}. Put the score in the fifth field.")
        scored[fields[0]].append((score, fields[2]))
    return {
        query: list(dict.fromkeys(document for _, document in sorted(results, reverse=True)))
        for query, results in scored.items()
    }


def _scored(
    query: str, documents: list[str], grades: dict[str, int], measures: Sequence[Metric]
) -> CaseRun:
    case, output = Case(id=query, input=query, relevant=grades), Output(ranking=documents)
    ranks = [str(rank) for rank, found in enumerate(documents, 1) if grades.get(found, 0) > 0]
    reason = f"Relevant at rank {listing(ranks)}." if ranks else "Nothing relevant came back."
    trial = Trial(
        scores={measure.name: measure(case, output) for measure in measures},
        output=Output(" ".join(documents[:5])),
        reasons={measure.name: reason for measure in measures},
    )
    return CaseRun(id=query, trials=[trial])
