"""What the commands print, and their exit statuses."""

import argparse
import sys
from collections.abc import Callable, Iterable

from rich.console import Console

from pytest_evalgate.records.result import Result
from pytest_evalgate.report.publish import to_github
from pytest_evalgate.report.terminal import terminal_report
from pytest_evalgate.text.layout import Line

AddParser = Callable[..., argparse.ArgumentParser]

BAD_INPUT = 2
EXIT_STATUS = {"pass": 0, "regressed": 1, "invalid": 3}
EXIT_WORDS = "Exit status: 0 pass, 1 regressed, 2 bad input or usage, 3 invalid."


def print_lines(lines: Iterable[Line]) -> None:
    console = Console(file=sys.stdout, highlight=False)
    for line in lines:
        console.out(line.text, style=" ".join(filter(None, [line.colour, "bold" * line.bold])))


def print_report(result: Result, verbose: bool = False) -> None:
    print_lines(terminal_report(result, verbose))
    print_lines(map(Line, to_github(result, comment=False)))
