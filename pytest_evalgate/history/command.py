"""`evalgate history [GATE]`"""

import argparse
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_evalgate.files.project import project_settings, root_around
from pytest_evalgate.files.text import write_atomically
from pytest_evalgate.records.codec import encode
from pytest_evalgate.records.errors import InputError, suggest
from pytest_evalgate.records.settings import merge_settings
from pytest_evalgate.report.console import AddParser, print_lines
from pytest_evalgate.text.layout import Line, wrap
from pytest_evalgate.text.sanitize import escape_ci_commands, one_line

if TYPE_CHECKING:
    from pytest_evalgate.history.timeline import Timeline

_SHALLOW = "This clone is shallow, so earlier versions may be missing: git fetch --unshallow"


def add_to(add_parser: AddParser) -> None:
    parser = add_parser(
        "history",
        help="show each metric by commit",
        description="Show each metric by commit, with the accepted reasons, from the git log of "
        "this project's baselines. Nothing is run.",
        epilog="Exit status: 0 shown, 2 bad input or usage.",
    )
    add = parser.add_argument
    add("gate", nargs="?", default="", metavar="GATE", help="part of a gate's id (default: all)")
    add("--last", type=int, default=30, metavar="N", help="versions of each gate (default: 30)")
    add("--format", choices=["text", "json"], default="text")
    add("--html", type=Path, metavar="PATH", help="also write a page with a plot of each metric")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from pytest_evalgate.history.page import page
    from pytest_evalgate.history.table import table

    if options.last < 1:
        raise InputError(f"--last must be 1 or more, not {options.last}.")
    gates, shallow = _timelines(root_around(Path.cwd()), options.gate, options.last)
    if options.html:
        write_atomically(options.html, page(gates, _SHALLOW if shallow else None))
    if options.format == "json":
        data = {"format": 1, "shallow": shallow, "gates": encode(gates)}
        print(json.dumps(data, indent=2).replace("##", "#\\u0023"))  # a CI log obeys ##[
        return 0
    lines = [line for gate in gates for line in (Line(), *table(gate))][1:]
    if shallow:
        lines += [Line(), *(Line(text, "yellow") for text in wrap(_SHALLOW))]
    if options.html:
        lines += [Line(), Line(one_line(f"Wrote {options.html}"))]
    print_lines(replace(line, text=escape_ci_commands(line.text)) for line in lines)
    return 0


def _timelines(root: Path, wanted: str, last: int) -> tuple[list["Timeline"], bool]:
    from pytest_evalgate.history.log import read_log
    from pytest_evalgate.history.timeline import timeline

    folder = Path(os.path.normpath(root / merge_settings(project_settings(root)).baseline_dir))
    log = read_log(root)
    # A marker may name another folder, so any baseline in the project counts.
    own = [c for c in log.files if any(map(log.place(c[-1]).is_relative_to, (root, folder)))]
    own.sort(key=lambda changes: changes[-1].blob is None)
    gates = [gate for changes in own if (gate := timeline(log, changes, last))]
    if not gates:
        raise InputError(
            "no baseline that can be read is committed on this branch. "
            "Record one with pytest --evalgate-update, and commit it."
        )
    chosen = [g for g in gates if g.id == wanted] or [g for g in gates if wanted in g.id]
    if not chosen:
        raise InputError(f"there is no gate {wanted!r}. {suggest(wanted, [g.id for g in gates])}")
    return chosen, log.shallow
