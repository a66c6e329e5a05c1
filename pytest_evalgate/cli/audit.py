"""`evalgate audit RESULT.json`"""

import argparse

from pytest_evalgate.audit import add_arguments, audit
from pytest_evalgate.report.console import AddParser


def add_to(add_parser: AddParser) -> None:
    parser = add_parser(
        "audit",
        help="check a result's figures and verdict against its records",
        description="Work out a result's figures and verdict again from its per-case records, "
        "with code that shares nothing with the gate.",
        epilog="Exit status: 0 truthful, whatever the verdict; 1 false; 2 bad input or usage.",
    )
    add_arguments(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    return audit(options.result, options.same_commit)
