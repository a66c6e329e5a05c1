"""`evalgate calibrate FILE...`"""

import argparse
from dataclasses import asdict, replace

from pytest_evalgate.cli.output import AddParser, print_lines
from pytest_evalgate.cli.plan import add_shared_options, print_json
from pytest_evalgate.report.inert import defused


def add_to(add_parser: AddParser) -> None:
    parser = add_parser(
        "calibrate",
        help="measure false alarms on repeated runs of one unchanged system",
        description="Gate runs of one unchanged system against each other. Give a score file, "
        "baseline or result with repeats, or several with a run each. Nothing is run.",
        epilog="Exit status: 0 measured, whatever the rate; 2 bad input or usage.",
    )
    parser.add_argument("files", nargs="+", metavar="FILE")
    add_shared_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from pytest_evalgate.evaluate.calibrating import calibrate
    from pytest_evalgate.evaluate.calibrating.runs import read_reruns
    from pytest_evalgate.report.calibration import calibration_report

    found = calibrate(read_reruns(options.files, options.metrics, options.gate))
    if options.format == "json":
        print_json(asdict(found))
    else:
        print_lines(replace(line, text=defused(line.text)) for line in calibration_report(found))
    return 0
