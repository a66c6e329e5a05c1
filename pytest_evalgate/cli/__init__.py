"""The `evalgate` command."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from pytest_evalgate.cli import (
    audit,
    cache,
    calibrate,
    compare,
    explain,
    init,
    judge_check,
    merge,
    plan,
    protocol,
    record,
    report,
)
from pytest_evalgate.cli.output import BAD_INPUT, EXIT_WORDS
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.report.inert import defused, one_line

_COMMANDS = (
    init,
    compare,
    report,
    explain,
    plan,
    calibrate,
    record,
    merge,
    judge_check,
    protocol,
    audit,
    cache,
)
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="evalgate",
        description="A regression gate for LLM and RAG systems. Gates run with pytest --evalgate.",
        epilog=EXIT_WORDS,
    )
    parser.add_argument("--version", action="version", version=version("pytest-evalgate"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.add_to(commands.add_parser)
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(options.run(options))
    except InputError as error:
        print(defused(one_line(f"evalgate: {error}")), file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BAD_INPUT
