"""One side of `compare`: a baseline file, or a table of scores."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_evalgate.files.baseline import parse_baseline
from pytest_evalgate.files.scores import read_score_table
from pytest_evalgate.files.text import file_error, parse_json, read_text, shown
from pytest_evalgate.records.errors import suggest
from pytest_evalgate.records.run import Run


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoreSource:
    name: str  # for messages
    run: Run  # a table's has no metrics: how to read its columns is decided from both sides
    columns: list[str]
    ignored: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_scores(source: Any, metrics: Sequence[str] | None, role: str) -> ScoreSource:
    if isinstance(source, str | os.PathLike) and ".json" in map(str.lower, Path(source).suffixes):
        path = Path(source)
        text = read_text(path)
        data = parse_json(text, path) if '"format"' in text else None
        if isinstance(data, dict) and "format" in data:
            return _picked(parse_baseline(data, text, path).run, metrics, path)
    table = read_score_table(source, metrics=metrics, name=role)
    return ScoreSource(
        name=table.name,
        run=Run(metrics=(), cases=table.cases),
        columns=table.columns,
        ignored=table.ignored,
        warnings=table.warnings,
    )


def _picked(run: Run, metrics: Sequence[str] | None, path: Path) -> ScoreSource:
    names = [spec.name for spec in run.metrics]
    for name in metrics or ():
        if name not in names:
            raise file_error(path, None, f"there is no metric {name!r}. {suggest(name, names)}")
    return ScoreSource(name=shown(path), run=run, columns=list(metrics or names))
