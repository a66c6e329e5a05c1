"""The `evalgate` command."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from pytest_evalgate.records.errors import InputError
from pytest_evalgate.report.console import BAD_INPUT, EXIT_WORDS
from pytest_evalgate.text.sanitize import escape_ci_commands, one_line

# Each command's module, and the function there that adds its parser.
_COMMANDS = {
    "init": ("cli.init", "add_to"),
    "compare": ("compare.command", "add_to"),
    "report": ("cli.report", "add_to"),
    "explain": ("cli.explain", "add_to"),
    "history": ("history.command", "add_to"),
    "plan": ("planning.command", "add_plan"),
    "calibrate": ("planning.command", "add_calibrate"),
    "record": ("cli.record", "add_to"),
    "merge": ("cli.merge", "add_to"),
    "judge-check": ("agreement.command", "add_to"),
    "protocol": ("protocol.command", "add_to"),
    "audit": ("cli.audit", "add_to"),
    "cache": ("cli.cache", "add_to"),
}
_REPORTING = ("compare", "merge", "record", "report")
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="evalgate",
        description="A regression gate for LLM and RAG systems. Gates run with pytest --evalgate.",
        epilog=EXIT_WORDS,
    )
    parser.add_argument("--version", action="version", version=version("pytest-evalgate"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    arguments = sys.argv[1:] if arguments is None else arguments
    asked = [name for name in arguments[:1] if name in _COMMANDS]
    for module, adder in (_COMMANDS[name] for name in asked or _COMMANDS):
        getattr(import_module(f"pytest_evalgate.{module}"), adder)(commands.add_parser)
    for name in set(_REPORTING) & commands.choices.keys():
        commands.choices[name].add_argument(
            "-v", "--verbose", action="store_true", default=False, help="print the whole report"
        )
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(options.run(options))
    except InputError as error:
        print(escape_ci_commands(one_line(f"evalgate: {error}")), file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BAD_INPUT
