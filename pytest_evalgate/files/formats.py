"""Turns a file of any supported format, or a list of dicts, into a table."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from pytest_evalgate.files.delimited import read_delimited
from pytest_evalgate.files.json_rows import read_json, read_json_lines
from pytest_evalgate.files.table import Row, Table, brief, not_an_object
from pytest_evalgate.files.text import file_error, read_text
from pytest_evalgate.records.errors import InputError


def read_table(path: Path, header_names: Collection[str]) -> Table:
    """A CSV's header is the row with one of `header_names` (folded) in it."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".csv", ".tsv"):
        return read_delimited(path, "\t" if suffix == ".tsv" else ",", header_names)
    if suffix in (".jsonl", ".ndjson"):
        return read_json_lines(path)
    if suffix == ".json":
        return read_json(path)
    if suffix in (".yaml", ".yml"):
        from pytest_evalgate.files.yaml_rows import read_yaml  # yaml is slow to import

        return read_yaml(path)
    if suffix not in (".xlsx", ".xls", ".ods", ".parquet"):
        read_text(path)  # a missing file or a folder is the likelier mistake
    fix = "Save it as .csv, .tsv, .jsonl, .json or .yaml."
    raise file_error(path, None, f"the file's extension is not one that can be read. {fix}")


def listed(source: Any, name: str) -> list[Any]:
    """The items of an argument that should be a list of dicts."""
    if hasattr(source, "to_dict") and hasattr(source, "columns"):
        raise InputError(f'{name}: this is a data frame. Pass frame.to_dict("records").')
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise InputError(f"{name}: {brief(source)} can't be read. Give a path or a list of dicts.")
    return list(source)


def given_table(items: Iterable[Any], name: str) -> Table:
    table = Table(name=name, rows=[])
    for index, item in enumerate(items):
        if not isinstance(item, Mapping):
            raise table.error(index, not_an_object(item))
        table.rows.append(Row(index, {str(key): value for key, value in item.items()}))
    return table
