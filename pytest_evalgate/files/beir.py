"""Reads a BEIR folder's judged queries. The corpus is the retriever's business."""

from dataclasses import replace
from pathlib import Path

from pytest_evalgate.files.case_fields import read_grade
from pytest_evalgate.files.table import CellError, Row, Table, folded, label, read_table
from pytest_evalgate.files.text import file_error
from pytest_evalgate.records.errors import suggest

_QRELS_HEADER = ("queryid", "corpusid", "score")


def read_beir(folder: Path, split: str) -> Table:
    """The rows of queries.jsonl that `split` judges, each with `relevant` added."""
    queries_path = _plain_or_gzipped(folder / "queries.jsonl")
    if queries_path is None:
        fix = "Give a case file, or a BEIR folder with queries.jsonl and qrels/."
        raise file_error(folder, None, f"this is a folder with no queries.jsonl. {fix}")
    qrels = read_table(_qrels_path(folder, split), _QRELS_HEADER)
    grades, lines = _judgements(qrels)
    queries = read_table(queries_path, ())
    rows = []
    for row in queries.rows:
        try:
            query = label(row.values.get("_id", row.values.get("id")))
        except CellError as error:
            raise queries.error(row.position, f"'_id' {error}") from None
        if query in grades:
            rows.append(Row(row.position, {**row.values, "relevant": grades[query]}))
            lines.pop(query, None)
    for query, line in lines.items():
        problem = f"query {query!r} is judged but is not in {queries_path.name}"
        raise qrels.error(line, f"{problem}. Add it there, or delete its judgements.")
    return replace(queries, rows=rows)


def _plain_or_gzipped(path: Path) -> Path | None:
    return next((p for p in (path, path.with_name(path.name + ".gz")) if p.is_file()), None)


def _qrels_path(folder: Path, split: str) -> Path:
    wanted = folder / "qrels" / f"{split}.tsv"
    if path := _plain_or_gzipped(wanted):
        return path
    splits = {path.name.partition(".tsv")[0] for path in wanted.parent.glob("*.tsv*")}
    fix = f"Set split=. {suggest(str(split), splits)}" if splits else "Add the judgements there."
    raise file_error(wanted, None, f"no such file. {fix}")


def _judgements(qrels: Table) -> tuple[dict[str, dict[str, int]], dict[str, int]]:
    """Each query's grades, and the line of its first one."""
    names = {folded(name): name for name in qrels.rows[0].values} if qrels.rows else {}
    if not names.keys() >= set(_QRELS_HEADER):
        fix = "Write the header query-id, corpus-id, score, with tabs, and a judgement a line."
        raise qrels.error(qrels.header_line, f"these are not BEIR judgements. {fix}")
    columns = [names[name] for name in _QRELS_HEADER]
    grades: dict[str, dict[str, int]] = {}
    lines: dict[str, int] = {}
    for row in qrels.rows:
        query, document, score = (row.values[column].strip() for column in columns)
        if not query or not document:
            raise qrels.error(row.position, "an id is blank. Fill it in, or delete the line.")
        try:
            grade = read_grade(score)
        except CellError as error:
            raise qrels.error(row.position, f"'score' {error}") from None
        if grades.setdefault(query, {}).setdefault(document, grade) != grade:
            problem = f"query {query!r} already has another grade for document {document!r}"
            raise qrels.error(row.position, f"{problem}. Keep one of the two.")
        lines.setdefault(query, row.position)
    return grades, lines
