"""Reads the result files of other evaluation tools. Each is recognised by its shape."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytest_evalgate.files.importers import deepeval, inspect_log, promptfoo, pydantic_evals
from pytest_evalgate.files.importers.attempts import ScoreSource
from pytest_evalgate.files.text import file_error
from pytest_evalgate.records.errors import InputError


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
