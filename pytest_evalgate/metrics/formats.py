"""Checks on the form of the output's text. They need no expected answer."""

import json
import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pytest_evalgate.metrics.json_text import parse_model_json
from pytest_evalgate.records.case import Case, Output, text_of, whole_text_of
from pytest_evalgate.records.codec import to_jsonable
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import Metric, Score, check_switches, make_spec
from pytest_evalgate.text.words import without_reasoning

_LONGEST_REASON = 200


def regex(
    pattern: str | re.Pattern[str],
    *,
    absent: bool = False,
    flags: int = 0,
    name: str | None = None,
    advisory: bool = False,
) -> Metric:
    """1 if `re.search` finds the pattern in the text; with `absent=True`, if it does not."""
    check_switches("regex", absent=absent, advisory=advisory)
    if not isinstance(source := getattr(pattern, "pattern", pattern), str) or not source:
        raise InputError(f'regex(): pattern must be text, such as r"\\d+", not {pattern!r}.')
    if not isinstance(flags, int):
        raise InputError(f"regex(): flags must come from re, such as re.IGNORECASE, not {flags!r}.")
    try:
        compiled = re.compile(source, flags | getattr(pattern, "flags", 0))
    except (re.error, ValueError, OverflowError) as error:
        raise InputError(
            f"regex(): {source!r} is not a regular expression: {error}. "
            "For literal text, use re.escape() or contains()."
        ) from None
    if name is None:
        name = "not_regex" if absent else "regex"
    settings = {"kind": "regex", "pattern": source, "flags": compiled.flags, "absent": absent}
    spec = make_spec(name, advisory=advisory, settings=settings, revision=int(not absent))

    def score(case: Case, output: Output) -> float:
        said = whole_text_of(output, name) if absent else without_reasoning(text_of(output, name))
        return float(bool(compiled.search(said)) != absent)

    return Metric(spec=spec, function=score, builtin=True)


def json_schema(
    schema: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    *,
    version: int | str = 1,
    name: str = "json_schema",
    advisory: bool = False,
) -> Metric:
    """1 if the text is JSON that fits the schema: a dict, a JSON file's path, or None for any.

    A file's contents are not in the fingerprint, so raise `version` when they change.
    """
    check_switches("json_schema", advisory=advisory)
    source = _schema_source(schema)

    @cache
    def checker() -> Callable[[Any], str | None]:
        if source is None:
            return lambda value: None
        if isinstance(source, Path):
            return _schema_checker(_read_schema(source), str(source))
        return _schema_checker(source, name)

    def score(case: Case, output: Output) -> Score:
        # First, so that a broken schema is reported even when no output is JSON.
        first_problem = checker()
        text = without_reasoning(text_of(output, name))
        try:
            value = parse_model_json(text)
        except ValueError as error:
            return Score(0.0, f"not JSON: {error}")
        problem = first_problem(value)
        return Score(1.0) if problem is None else Score(0.0, problem[:_LONGEST_REASON])

    settings = {"kind": "json_schema", "schema": source}
    spec = make_spec(name, advisory=advisory, version=version, settings=settings, revision=1)
    return Metric(spec=spec, function=score, builtin=True)


def _schema_source(schema: object) -> dict[str, Any] | Path | None:
    if schema is None:
        return None
    if isinstance(schema, Mapping):
        return dict(to_jsonable(schema))
    is_path_text = isinstance(schema, str) and not re.match(r"\s*(\{|\w+://|$)", schema)
    if is_path_text or isinstance(schema, os.PathLike):
        return Path(schema)  # type: ignore[arg-type]
    raise InputError(
        f"json_schema(): schema must be a dict or the path of a local JSON file, not {schema!r}. "
        "For a pydantic model, pass Model.model_json_schema()."
    )


def _read_schema(path: Path) -> Any:
    here = Path.cwd()
    found = next((p for folder in (here, *here.parents) if (p := folder / path).is_file()), None)
    if found is None:
        where = "" if path.is_absolute() else f" in {here} or a folder above it"
        raise InputError(f"{path}: no such schema file{where}. Correct the path in json_schema().")
    try:
        return json.loads(found.read_bytes())
    except json.JSONDecodeError as error:
        raise InputError(f"{found}:{error.lineno}: {error.msg}. Make it valid JSON.") from None
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{found}: {error}. Make it a readable UTF-8 file.") from None


def _schema_checker(schema: Any, origin: str) -> Callable[[Any], str | None]:
    """A function that gives a value's most telling violation of the schema, or None."""
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    if not isinstance(schema, dict):
        raise InputError(f'{origin}: a schema must be an object, such as {{"type": "array"}}.')
    draft = validator_for(schema, default=Draft202012Validator)
    try:
        draft.check_schema(schema)
    except SchemaError as error:
        problem = f"{error.json_path} is not valid JSON Schema: {error.message}"
        raise InputError(f"{origin}: {problem}. Correct the schema.") from None
    # Without a registry of its own, jsonschema downloads whatever a $ref names.
    validator = draft(schema, registry=Registry())

    def first_problem(value: Any) -> str | None:
        try:
            violation = best_match(validator.iter_errors(value))
        except Unresolvable as error:
            raise InputError(
                f"{origin}: $ref {error.ref!r} is not in the schema, and nothing is fetched. "
                'Put its definition under "$defs".'
            ) from None
        return None if violation is None else f"{violation.json_path}: {violation.message}"

    return first_problem
