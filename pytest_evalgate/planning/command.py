"""`evalgate plan BASELINE_OR_RESULT [--drop [METRIC=]X]` and `evalgate calibrate FILE...`"""

import argparse
import json
import math
from dataclasses import asdict, replace
from typing import Any

from pytest_evalgate.report.console import AddParser, print_lines
from pytest_evalgate.text.layout import Line
from pytest_evalgate.text.sanitize import escape_ci_commands

_FORMAT = 1


def add_plan(add_parser: AddParser) -> None:
    parser = add_parser(
        "plan",
        help="say how small a drop a gate can show, and how many cases a smaller one takes",
        description="The smallest drop that each metric shows 4 times in 5. Give a result, a "
        "baseline or a score file. Nothing is run.",
        epilog="Exit status: 0 planned, 2 bad input or usage.",
    )
    parser.add_argument("file", metavar="BASELINE_OR_RESULT")
    parser.add_argument(
        "--drop",
        action="append",
        default=[],
        type=_drop,
        metavar="[METRIC=]X",
        help="a drop that you want to catch, in the metric's units; may be repeated",
    )
    add_shared_options(parser)
    parser.set_defaults(run=_run_plan)


def add_shared_options(parser: argparse.ArgumentParser) -> None:
    """Those that `calibrate` has too."""
    add = parser.add_argument
    add("--format", choices=["text", "json"], default="text")
    add("--gate", metavar="ID", help="in a result, the gate with this id, or with this in its id")
    add(
        "--metric",
        dest="metrics",
        action="append",
        default=[],
        metavar="NAME[:lower][:LOW..HIGH][:gated]",
        help="pick a column, as for compare; may be repeated (default: all numbers)",
    )


def print_json(fields: dict[str, Any]) -> None:
    text = json.dumps({"format": _FORMAT, **fields}, indent=1, allow_nan=False)
    print(text.replace("##", "#\\u0023"))


def _drop(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        size = float(value)
    except ValueError:
        size = math.nan
    if not 0 < size < math.inf:
        raise argparse.ArgumentTypeError(
            f"write a number above 0, such as 0.05 or token_f1=0.05, not {text!r}"
        )
    return name.strip(), size


def _run_plan(options: argparse.Namespace) -> int:
    from pytest_evalgate.planning.plan import make_plans
    from pytest_evalgate.planning.plan_report import plan_report
    from pytest_evalgate.planning.recorded import read_recorded

    gates = read_recorded(options.file, options.metrics, options.gate)
    plans = make_plans(gates, dict(options.drop))
    if options.format == "json":
        print_json({"gates": [asdict(plan) for plan in plans]})
        return 0
    lines = [line for plan in plans for line in [Line(), *plan_report(plan, len(plans) > 1)]]
    print_lines(replace(line, text=escape_ci_commands(line.text)) for line in lines[1:])
    return 0


def add_calibrate(add_parser: AddParser) -> None:
    parser = add_parser(
        "calibrate",
        help="measure false alarms on repeated runs of one unchanged system",
        description="Gate runs of one unchanged system against each other. Give a score file, "
        "baseline or result with repeats, or several with a run each. Nothing is run.",
        epilog="Exit status: 0 measured, whatever the rate; 2 bad input or usage.",
    )
    parser.add_argument("files", nargs="+", metavar="FILE")
    add_shared_options(parser)
    parser.set_defaults(run=_run_calibrate)


def _run_calibrate(options: argparse.Namespace) -> int:
    from pytest_evalgate.planning.calibration import calibrate
    from pytest_evalgate.planning.calibration_report import calibration_report
    from pytest_evalgate.planning.recorded import read_reruns

    found = calibrate(read_reruns(options.files, options.metrics, options.gate))
    if options.format == "json":
        print_json(asdict(found))
    else:
        print_lines(
            replace(line, text=escape_ci_commands(line.text)) for line in calibration_report(found)
        )
    return 0
