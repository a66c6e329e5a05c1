"""One side of `compare`: a baseline, a table of scores, or another tool's results."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_evalgate.baseline.file import parse_baseline
from pytest_evalgate.compare.importers import (
    deepeval,
    inspect_log,
    junit,
    promptfoo,
    pydantic_evals,
    trec,
)
from pytest_evalgate.compare.importers.rows import ScoreSource
from pytest_evalgate.compare.score_table import read_score_table
from pytest_evalgate.files.text import file_error, parse_json, path_is_folder, read_text, shown
from pytest_evalgate.records.errors import InputError, suggest
from pytest_evalgate.records.metric import Metric

_PICKED_PART = re.compile(r"(.+\.json(?:\.gz)?)#(.+)")
_TABLES = (".csv", ".jsonl", ".ndjson", ".yaml", ".yml", ".xlsx", ".xls", ".ods", ".parquet")


def read_scores(
    source: Any, metrics: Sequence[str | Metric], role: str, qrels: trec.Qrels | None = None
) -> ScoreSource:
    """`metrics` picks columns; with none, all are read. `role` is what messages call a list."""
    names = [wanted.name if isinstance(wanted, Metric) else wanted for wanted in metrics]
    if isinstance(source, str | os.PathLike) and (found := _not_a_table(source, metrics, qrels)):
        return _picked(found, names)
    return read_score_table(source, metrics=names, name=role)


def _not_a_table(
    source: str | os.PathLike[str], metrics: Sequence[str | Metric], qrels: trec.Qrels | None
) -> ScoreSource | None:
    path, pick = Path(source), None
    if part := _PICKED_PART.fullmatch(os.fspath(source)):
        path, pick = Path(part[1]), part[2]
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _TABLES:
        return None
    if path_is_folder(path):
        return junit.read_folder(path)
    if suffix == ".eval":
        return import_eval_log(path)
    text = read_text(path)
    if suffix == ".xml" or (suffix != ".json" and text.lstrip().startswith("<")):
        return junit.read_file(path, text)
    if suffix == ".json" or text.lstrip().startswith("{"):
        return _from_json(text, path, pick)
    if qrels is not None:
        return trec.read_run(path, text, qrels, metrics)
    if trec.looks_like_run(text):
        raise file_error(path, None, "this is a TREC run. Give its judgments with --qrels.")
    return None


def _from_json(text: str, path: Path, pick: str | None) -> ScoreSource | None:
    data = parse_json(text, path)
    fields = data if isinstance(data, dict) else {}
    if imported := import_json(fields, path, pick):
        return imported
    if {"format", "gates"} <= fields.keys():
        fix = "Give a file from baselines/, or a table of scores."
        raise file_error(path, None, f"this is a result, which already has its verdict. {fix}")
    if "format" not in fields:
        return None
    run = parse_baseline(data, text, path).run
    columns = [spec.name for spec in run.metrics]
    return ScoreSource(name=shown(path), run=run, columns=columns, layout="baseline, paired by id")


def _picked(source: ScoreSource, names: Sequence[str]) -> ScoreSource:
    if not names or not source.columns:  # with none, every case failed: the gate reports that
        return source
    known = {column.lower(): column for column in source.columns}
    for name in names:
        if name.lower() not in known:
            raise InputError(f"{source.name}: there is no metric {name!r}. {suggest(name, known)}")
    columns = list(dict.fromkeys(known[name.lower()] for name in names))
    left = [column for column in source.columns if column not in columns]
    return replace(source, columns=columns, ignored=[*left, *source.ignored])


def import_json(data: dict[str, Any], path: Path, pick: str | None) -> ScoreSource | None:
    """None if no known tool wrote this. `pick` is what followed # in the path."""
    if promptfoo.recognises(data):
        with _written_by(promptfoo.TOOL, path):
            return promptfoo.read(data, path, pick)
    if pick is not None:
        raise file_error(path, None, f"only promptfoo's results have parts. Drop #{pick}.")
    for tool in (inspect_log, deepeval, pydantic_evals):
        read: Callable[[dict[str, Any], Path], ScoreSource] = tool.read
        if tool.recognises(data):
            with _written_by(tool.TOOL, path):
                return read(data, path)
    return None


def import_eval_log(path: Path) -> ScoreSource:
    with _written_by(inspect_log.TOOL, path):
        return inspect_log.read_archive(path)


@contextmanager
def _written_by(tool: str, path: Path) -> Iterator[None]:
    """These formats have no schema to check against, so a surprise shows as a failed look-up."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        cause = f"no field {error}" if isinstance(error, KeyError) else error
        problem = f"this looks like a result of {tool}, but its layout is unknown ({cause})"
        fix = "Export it again, or write its scores as a CSV with an id column."
        raise file_error(path, None, f"{problem}. {fix}") from None
