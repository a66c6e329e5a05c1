"""Reads and writes a file as text or JSON. A failure names the file, the line and the fix."""

import contextlib
import errno
import gzip
import json
import os
import re
import reprlib
import shutil
import zlib
from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pytest_evalgate.records.errors import ExplainedError, InputError

MAX_BYTES = 512 * 2**20
MAX_DEPTH = 100
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep. Flatten them."

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_WRITE_FIXES: dict[int | None, str] = {
    errno.ENOSPC: "Free some space on its disk.",
    errno.EDQUOT: "Free some space on its disk, or raise your quota.",
    errno.EFBIG: "Raise the limit on a file's size (ulimit -f), or write it to another disk.",
}
_CONFLICT_MARKER = re.compile(r"\n(?:<{7}|>{7})(?= |\n|\Z)")


def shown(path: Path | str) -> str:
    """The path as messages give it: relative to the current directory, if it is under it."""
    try:
        return str(Path(path).relative_to(Path.cwd()))
    except (ValueError, OSError):
        return str(path)


def file_error(path: Path, line: int | None, message: str) -> InputError:
    return InputError(f"{shown(path)}{f':{line}' if line else ''}: {message}")


def read_text(path: Path) -> str:
    """A UTF-8 file's text, unpacked if it is named .gz. Every line ending becomes a line feed."""
    data = _read_bytes(path)
    not_utf8 = 'the file is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").'
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise file_error(path, error.object.count(b"\n", 0, error.start) + 1, not_utf8) from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        fix = "Save the file as UTF-8, not UTF-16, or delete the character."
        raise file_error(path, line, f"this line holds a NUL character. {fix}")
    if text.startswith("```"):
        raise file_error(path, 1, "the file is inside a Markdown code fence. Delete the ``` lines.")
    if data.startswith(_LFS_POINTER):
        fix = "Run `git lfs pull`. In GitHub Actions, give actions/checkout `lfs: true`."
        raise file_error(path, None, f"this is a Git LFS pointer, not the file itself. {fix}")
    _refuse_conflict(text, path, 1)
    return text


def _read_bytes(path: Path) -> bytes:
    if path_is_folder(path):
        raise file_error(path, None, "this is a folder. Give the path of a file.")
    try:
        with path.open("rb") as raw:
            is_packed = path.suffix.lower() == ".gz" and not raw.peek().startswith(_LFS_POINTER)
            file = gzip.GzipFile(fileobj=raw) if is_packed else raw
            data = b"" if path.stat().st_size > MAX_BYTES else file.read(MAX_BYTES + 1)
        size = max(len(data), path.stat().st_size)
    except (FileNotFoundError, NotADirectoryError):
        raise missing_file(path) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        fix = "Compress it again, or drop .gz from the name if it is plain text."
        raise file_error(path, None, f"the gzip data is broken ({error}). {fix}") from None
    except OSError as error:
        problem = f"the file can't be read ({error.strerror})"
        raise file_error(path, None, f"{problem}. Check its path and permissions.") from None
    if size > MAX_BYTES:
        problem = f"the file holds more than the limit of {MAX_BYTES // 2**20} MB"
        raise file_error(path, None, f"{problem}. Split it, or leave out long text.")
    return data


def path_is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:  # such as a name that is too long, which opening the file reports
        return False


def missing_file(path: Path) -> InputError:
    try:
        names = {entry.name.lower(): entry for entry in sorted(path.parent.iterdir())}
    except OSError:
        names = {}
    near = get_close_matches(path.name.lower(), names, n=1, cutoff=0.7)
    near = [name for name in near if names[name] != path]
    fix = f"Did you mean {shown(names[near[0]])}?" if near else "Check the path."
    return file_error(path, None, f"no such file. {fix}")


def _refuse_conflict(text: str, path: Path, line: int) -> None:
    if marker := _CONFLICT_MARKER.search("\n" + text):
        fix = "Resolve the conflict, and delete the <<<<<<<, ======= and >>>>>>> lines."
        line += text.count("\n", 0, marker.start())
        raise file_error(path, line, f"the file has merge-conflict markers. {fix}")


class _RepeatedKeyError(Exception):
    pass


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        # The decoder gives a hook no position, so the first pair has to tell which object it is.
        where = f"in the object that starts with {pairs[0][0]!r}: {reprlib.repr(pairs[0][1])}"
        raise _RepeatedKeyError(f"the key {key!r} is given twice, {where}. Keep one of the two.")
    return values


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys)


def parse_json(text: str, path: Path, line: int = 1) -> Any:
    """`text`, which starts on `line` of `path`, as JSON. NaN is allowed; a repeated key is not."""
    try:
        value = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        _refuse_conflict(text, path, line)
        raise file_error(path, line + error.lineno - 1, _not_json(error)) from None
    except ValueError:
        problem = "a number has too many digits. Put it in quotes."
    except _RepeatedKeyError as error:
        problem = str(error)
    except RecursionError:
        problem = TOO_DEEP
    else:
        if text.count("[") + text.count("{") <= MAX_DEPTH or not _too_deep(value):
            return value
        problem = TOO_DEEP
    # These come with no position, so only a text of one line has a line to name.
    raise file_error(path, None if "\n" in text.rstrip() else line, problem)


def _not_json(error: json.JSONDecodeError) -> str:
    if not error.doc.strip():
        return "the file is empty. Restore it, or write it again."
    if error.doc.startswith("=======", error.pos):
        return "the file has merge-conflict markers. Resolve the conflict, and delete this line."
    fix = "Check the double quotes, commas and brackets, and delete any comment or trailing comma."
    return f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno}). {fix}"


def _too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            item
            for parent in level
            for item in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(item, (dict, list))
        ]
        if not level:
            return False
    return True


class NewerFormatError(ExplainedError, InputError):
    """A later release wrote the file. It is whole, so it must not be recorded over."""


def check_format(data: Any, newest: int, text: str, path: Path) -> None:
    version = data.get("format") if isinstance(data, dict) else None
    if isinstance(version, int) and version > newest:
        line = text.count("\n", 0, text.find('"format"')) + 1
        problem = f"the file has format {version}, newer than this release can read ({newest})"
        raise NewerFormatError(str(file_error(path, line, problem)), "Upgrade pytest-evalgate.")


def write_atomically(path: Path, text: str | Iterable[str]) -> None:
    """Whole or not at all. A long text can come in pieces."""
    # A lone surrogate becomes \udXXX, which JSON reads back as the same character.
    data = (
        p.encode("utf-8", "backslashreplace") for p in ([text] if isinstance(text, str) else text)
    )
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout, which can't be replaced
            with path.open("wb") as file:
                file.writelines(data)
        else:
            _replace(path.resolve(), data)
    except OSError as error:
        fix = _WRITE_FIXES.get(error.errno, "Check its path and permissions.")
        problem = f"the file can't be written ({error.strerror})"
        raise file_error(path, None, f"{problem}. {fix}") from None


def _replace(path: Path, data: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Not tempfile's folder: on Windows, only the owner could read a file that was moved out of it.
    folder = path.parent / f".evalgate-{os.urandom(8).hex()}.tmp"
    folder.mkdir()
    try:
        partial = folder / ".git"  # a kill leaves it behind, and git never lists this name
        with partial.open("wb") as file:
            file.writelines(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def make_ignored_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(OSError):  # a read-only cache can still be read
        ignore = folder / ".gitignore"
        if not (ignore.exists() and ignore.stat().st_size):  # release 0.1.0 could leave it empty
            _replace(ignore, [b"*\n"])
