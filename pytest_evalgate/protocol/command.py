"""`evalgate protocol lock FILE`"""

import argparse
from pathlib import Path

from pytest_evalgate.files.project import root_around
from pytest_evalgate.files.text import shown
from pytest_evalgate.report.console import AddParser, print_lines
from pytest_evalgate.text.layout import Line
from pytest_evalgate.text.sanitize import escape_ci_commands, one_line
from pytest_evalgate.text.words import count


def add_to(add_parser: AddParser) -> None:
    parser = add_parser(
        "protocol",
        help="lock a study's protocol before it is run",
        description="Check a protocol and its data, and record its hash in FILE.lock. "
        "Run it again after each amendment.",
        epilog="Exit status: 0 locked; 2 bad input or usage.",
    )
    parser.add_argument("action", choices=["lock"])
    parser.add_argument("file", type=Path, metavar="FILE", help="the protocol, in YAML")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from pytest_evalgate.protocol import lock as locks
    from pytest_evalgate.protocol.data import check_data
    from pytest_evalgate.protocol.file import read_protocol

    path = options.file.absolute()
    protocol, lock = read_protocol(path), locks.read_lock(path)
    check_data(protocol, root_around(Path.cwd()))
    lockings = lock.of("lock")
    if lockings and lockings[-1].sha256 == protocol.sha256:
        lines = [f"{shown(path)} is already locked."]
    else:
        if lockings:
            locks.check_amended(protocol, lockings[-1])
        entry = locks.LockEntry(
            event="lock", time=locks.now(), sha256=protocol.sha256, terms=protocol.terms
        )
        locks.append(path, entry)
        lines = [f"Locked {shown(path)}.", f"Commit it with {shown(locks.lock_path(path))}."]
    lines.append(f"SHA-256 {protocol.sha256}")
    if uses := len(lock.of("use")):
        lines.append(f"Its confirmation split has been used {count(uses, 'time')}.")
    print_lines(Line(escape_ci_commands(one_line(line))) for line in lines)
    return 0
