"""Rows from CSV and TSV files, as spreadsheets save them and people type them."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pytest_evalgate.files.table import Row, Table, brief, file_table, folded
from pytest_evalgate.files.text import MAX_BYTES, file_error, read_text

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 30  # lines
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_PANDAS_NAMELESS = re.compile(r"Unnamed: \d+(\.\d+)?")

Record = tuple[int, list[str]]  # its first line, and its cells


class _Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]

    @property
    def padded(self) -> bool:
        """Whether the file is typed as `id, input`, so that space around a cell means nothing."""
        return any(cell.startswith(" ") for cell in self.cells[1:])


def read_delimited(path: Path, usual_delimiter: str, header_names: Collection[str]) -> Table:
    text = read_text(path)
    delimiters = usual_delimiter + _DELIMITERS.replace(usual_delimiter, "")
    if stated := _SEP_LINE.match(text):
        delimiters, text = stated[1], text[stated.end() - 1 :]
    previous_limit = csv.field_size_limit(MAX_BYTES)
    try:
        header = _find_header(text, delimiters, header_names)
        records = list(_records(text, header, path))
    finally:
        csv.field_size_limit(previous_limit)
    if not records:
        return file_table(path, [])
    names = _column_names(records[0], path)
    # Files joined end to end repeat the header.
    body = [record for record in records[1:] if record[1] != records[0][1] or len(names) == 1]
    _check_widths(body, names, header.delimiter, path)
    _check_nameless(body, names, path)
    named = [(index, name) for index, name in enumerate(names) if name]
    rows = [Row(line, {name: cells[index] for index, name in named}) for line, cells in body]
    return file_table(path, rows, header_line=records[0][0])


def _find_header(text: str, delimiters: str, header_names: Collection[str]) -> _Header:
    """The first line with a known name, if the lines above are narrower; else the first line."""
    above: list[list[_Header]] = []
    for line, content in enumerate(islice(io.StringIO(text), _HEADER_WITHIN), start=1):
        if not content.strip(delimiters + ' \t\n"'):
            continue
        readings = [_Header(line, mark, _split(content, mark)) for mark in delimiters]
        known = [
            reading
            for reading in readings
            if any(folded(cell).strip('"') in header_names for cell in reading.cells)
        ]
        if known:
            header = max(known, key=_filled)
            titles = (earlier[readings.index(header)] for earlier in above)
            if all(_filled(title) < max(_filled(header), 2) for title in titles):
                return header
        above.append(readings)
    return max(above[0], key=_filled) if above else _Header(1, delimiters[0], [])


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter))


def _filled(header: _Header) -> int:
    return sum(bool(cell.strip()) for cell in header.cells)


def _records(text: str, header: _Header, path: Path) -> Iterator[Record]:
    lines = islice(io.StringIO(text), header.line - 1, None)
    padded = header.padded
    reader = csv.reader(lines, delimiter=header.delimiter, strict=True, skipinitialspace=padded)
    line = header.line
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, [cell.strip(" ") for cell in cells] if padded else cells
            line = header.line + reader.line_num
    except csv.Error:
        problem = "a quote opened in this row is not closed at the end of its cell"
        fix = 'Put quotes around the whole cell, and write "" for a quote inside it.'
        raise file_error(path, line, f"{problem}. {fix}") from None


def _column_names(header: Record, path: Path) -> list[str]:
    line, cells = header
    names = ["" if _PANDAS_NAMELESS.fullmatch(cell) else cell.strip() for cell in cells]
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise file_error(path, line, f"two columns are named {name!r}. Rename or delete one.")
        seen.add(name)
    return names


def _check_widths(body: list[Record], names: list[str], delimiter: str, path: Path) -> None:
    needed = max((index + 1 for index, name in enumerate(names) if name), default=0)
    # A blank cell too many is harmless on every row. On one row it shows that the cells moved.
    all_alike = len({len(cells) for _, cells in body}) == 1
    mark = {",": "comma", ";": "semicolon", "\t": "tab"}.get(delimiter, repr(delimiter))
    for line, cells in body:
        if len(cells) < needed:
            fix = f"Add a {mark} for each blank cell, or delete the line if it is a note."
        elif len(cells) > len(names) and (not all_alike or "".join(cells[len(names) :]).strip()):
            fix = f"Put quotes around a cell that holds a {mark}."
            if delimiter == ",":
                fix += " Write decimals with a point."
        else:
            continue
        count = f"{len(cells)} cell{'s' * (len(cells) != 1)}"
        raise file_error(path, line, f"this row has {count}, and the header {len(names)}. {fix}")


def _check_nameless(body: list[Record], names: list[str], path: Path) -> None:
    """Nameless columns must be empty, except those that come first: pandas writes its index so."""
    first_named = next((index for index, name in enumerate(names) if name), 0)
    nameless = [index for index in range(first_named, len(names)) if not names[index]]
    for line, cells in body if nameless else ():
        for index in nameless:
            if index >= len(cells):
                break
            if cells[index].strip():
                problem = f"column {index + 1} holds {brief(cells[index])} but has no name"
                raise file_error(path, line, f"{problem}. Name it in the header, or delete it.")
