import errno
import gzip
import os
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_evalgate.files import text
from pytest_evalgate.files.text import parse_json, read_text, shown
from pytest_evalgate.records.errors import InputError


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_bom_line_endings_and_gzip_make_no_difference():
    data = "\ufeffcafé\r\nb\rc\n".encode()
    Path("a.txt").write_bytes(data)
    Path("a.txt.GZ").write_bytes(gzip.compress(data))
    assert read_text(Path("a.txt")) == read_text(Path("a.txt.GZ")) == "café\nb\nc\n"


def test_paths_under_the_current_directory_are_shown_relative(tmp_path):
    assert shown(tmp_path / "a.csv") == "a.csv"
    assert shown(tmp_path.parent / "a.csv") == str(tmp_path.parent / "a.csv")


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", "id\ncafé".encode("cp1252"), "a.csv:2: .*Save it as UTF-8"),
        ("a.csv", "id".encode("utf-16"), "a.csv:1: .*Save it as UTF-8"),
        ("a.csv", "id".encode("utf-16-le"), "a.csv:1: .*NUL.*UTF-8"),
        ("a.gz", b"plain", "a.gz: the gzip data is broken"),
        ("a.gz", gzip.compress(b"x" * 99, mtime=0)[:-9], "a.gz: the gzip data is broken"),
        ("a.csv", b"id\r\n1\r\n<<<<<<< HEAD\r\n2\r\n", "a.csv:3: .*merge-conflict markers"),
        ("a.yaml", b"<<<<<<< HEAD\n", "a.yaml:1: .*merge-conflict markers"),
        ("a.json", b"```json\n[]\n```", "a.json:1: .*code fence"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(name, data, message):
    Path(name).write_bytes(data)
    with pytest.raises(InputError, match=f"^{message}"):
        read_text(Path(name).absolute())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("case.jsonl", r"no such file\. Did you mean cases.jsonl\?"),
        ("nowhere/x.csv", r"no such file\. Check the path"),
        (".", "this is a folder"),
        ("x" * 300, "can't be read"),
    ],
)
def test_a_bad_path_is_named_with_its_cause(name, message):
    Path("cases.jsonl").touch()
    with pytest.raises(InputError, match=message):
        read_text(Path(name))


@pytest.mark.parametrize(("name", "pack"), [("a.csv", bytes), ("a.csv.gz", gzip.compress)])
def test_the_size_limit_holds_also_once_unpacked(monkeypatch, name, pack):
    monkeypatch.setattr(text, "MAX_BYTES", 2**20)
    Path(name).write_bytes(pack(b"x" * 2**20))
    assert len(read_text(Path(name))) == 2**20
    Path(name).write_bytes(pack(b"x" * (2**20 + 1)))
    with pytest.raises(InputError, match="limit of 1 MB"):
        read_text(Path(name))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('{"a": 1,\n}', "1[01]: not valid JSON.*trailing comma"),
        ('{"a": 1\n"b": 2}', r"11: not valid JSON \(Expecting ',' delimiter at column 1\)"),
        ('{"a": "b', r"10: not valid JSON \(Unterminated string starting at column 7\)"),
        ("{'a': 1}", "10: .*double quotes"),
        ("// note\n{}", "10: .*delete any comment"),
        ("{}\n{}", "11: .*Extra data"),
        ("", "10: the file is empty"),
        ("{\n<<<<<<< HEAD\n}", "11: .*merge-conflict markers"),
        ("{\n=======\n}", "11: .*merge-conflict markers"),
        ('{"b": {"b": 1}, "a": 1, "a": 2}\n', "10: the key 'a' is given twice"),
        ('[\n{"id": "q7", "a": 1, "a": 2}]', " the key 'a' is given twice, .* 'id': 'q7'"),
        pytest.param("[\n" * 101 + "]" * 101, " values are nested more than", id="deep-lines"),
        pytest.param("[" * 101 + "]" * 101, "10: .*nested more than 100", id="deep"),
        pytest.param("[" * 200_000, "10: .*nested more than 100", id="very-deep"),
        pytest.param("9" * 5000, "10: a number has too many digits", id="long-number"),
    ],
)
def test_bad_json_is_named_at_its_line(source, message):
    with pytest.raises(InputError, match=f"^a.json:{message}"):
        parse_json(source, Path("a.json"), line=10)


def test_json_at_the_depth_limit_is_read():
    assert len(parse_json("[" * 100 + "]" * 99 + ", []]", Path("a.json"))) == 2


@pytest.mark.parametrize("name", ["c.jsonl", "c.csv.gz"])
def test_a_git_lfs_pointer_is_named(name):
    Path(name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    with pytest.raises(InputError, match=r"Git LFS pointer.*git lfs pull"):
        read_text(Path(name))


@pytest.mark.parametrize(
    ("code", "fix"),
    [
        (errno.EFBIG, "Raise the limit"),
        (errno.ENOSPC, "Free some space"),
        (errno.EDQUOT, "Free some space"),
        (errno.EACCES, "Check its path and permissions"),
    ],
)
def test_a_failed_write_gets_its_own_fix_and_leaves_the_old_file(tmp_path, code, fix):
    def pieces():
        yield "new"
        raise OSError(code, os.strerror(code))

    Path("a").write_text("old")
    with pytest.raises(InputError, match=rf"\({os.strerror(code)}\)\. {fix}[^.]*\.$"):
        text.write_atomically(Path("a"), pieces())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_a_file_is_not_written_in_a_folder_for_its_owner_alone(monkeypatch):
    """Windows turns the mode 0o700 into an ACL, which a file keeps when it is moved."""
    modes, mkdir = [], os.mkdir
    monkeypatch.setattr(os, "mkdir", lambda path, mode: (modes.append(mode), mkdir(path, mode)))
    text.write_atomically(Path("a"), "new")
    assert (set(modes), Path("a").read_text()) == ({0o777}, "new")


@pytest.mark.parametrize("writes", ["a file", "the cache"])
def test_at_no_moment_of_a_write_would_a_kill_leave_something_for_git_to_show(tmp_path, writes):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    folder, shown_at = tmp_path / "out", {}

    def look(*_):
        state = frozenset((path, path.stat().st_size) for path in folder.rglob("*"))
        if state not in shown_at:
            status = ["git", "status", "--porcelain", "--untracked-files=all"]
            shown_at[state] = subprocess.check_output(status, cwd=tmp_path, text=True)

    sys.setprofile(look)
    try:
        if writes == "a file":
            text.write_atomically(folder / "baseline.json", "{}")
        else:
            text.make_ignored_folder(folder / "cache")
    finally:
        sys.setprofile(None)
    assert len(shown_at) >= 3
    assert set(shown_at.values()) <= {"", "?? out/baseline.json\n"}
