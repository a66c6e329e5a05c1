"""What the commands print, and their exit statuses."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable

from rich.console import Console

from pytest_evalgate.records.result import Result
from pytest_evalgate.report.annotations import annotations
from pytest_evalgate.report.layout import Line
from pytest_evalgate.report.terminal import terminal_report

AddParser = Callable[..., argparse.ArgumentParser]

BAD_INPUT = 2
EXIT_STATUS = {"pass": 0, "regressed": 1, "invalid": 3}


def print_lines(lines: Iterable[Line]) -> None:
    console = Console(file=sys.stdout, highlight=False)
    for line in lines:
        console.out(line.text, style=" ".join(filter(None, [line.colour, "bold" * line.bold])))


def print_report(result: Result) -> None:
    print_lines(terminal_report(result))
    if os.environ.get("GITHUB_ACTIONS") == "true":
        print_lines(map(Line, annotations(result)))
