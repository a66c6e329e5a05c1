"""`evalgate judge-check LABELS`"""

import argparse
import json
import math
import os
import sys
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path

from pytest_evalgate.records.errors import InputError, RunStopped
from pytest_evalgate.report.console import EXIT_STATUS, AddParser, print_lines
from pytest_evalgate.text.sanitize import escape_ci_commands, one_line, redactor

_FORMAT = 1


def add_to(add_parser: AddParser) -> None:
    parser = add_parser(
        "judge-check",
        help="measure how well a metric agrees with your labels",
        description="Score each output in LABELS, and compare the scores with the labels. LABELS "
        "is CSV, TSV, JSONL, JSON or YAML, with the columns output and label, and what else the "
        "metric reads: input, expected, contexts. The label is yes for a good output, or for a "
        "refusal with --metric refusal.",
        epilog="Exit status: 0 measured, however low the agreement; 2 bad input or usage; "
        "3 not measured, as with too many errors.",
    )
    add = parser.add_argument
    add("labels", metavar="LABELS", type=Path)
    add(
        "--metric",
        default="faithfulness",
        metavar="NAME",
        help="a built-in metric, refusal, or module:function (default: faithfulness)",
    )
    add("--format", choices=["text", "json"], default="text")
    add(
        "--column",
        action="append",
        default=[],
        type=_column,
        metavar="FIELD=NAME",
        help="the column that holds a field, such as label=verdict; may be repeated",
    )
    for word in ("yes", "no"):
        text = f"a label that means {word}; may be repeated"
        add(f"--{word}", action="append", default=[], metavar="VALUE", help=text)
    add(
        "--threshold",
        type=float,
        metavar="X",
        help="the worst score that counts as yes (default: the middle of the metric's range)",
    )
    add("--sample", type=int, metavar="N", help="score N rows, chosen by the hash of their ids")
    parser.set_defaults(run=run)


def _column(text: str) -> tuple[str, str]:
    field, _, name = text.partition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"write FIELD=NAME, such as label=verdict, not {text!r}")
    return field, name


def run(options: argparse.Namespace) -> int:
    from pytest_evalgate.agreement.labels import read_labels
    from pytest_evalgate.agreement.measure import check_agreement
    from pytest_evalgate.agreement.named_metric import named_metric
    from pytest_evalgate.agreement.report import agreement_report, meaning

    if options.sample is not None and options.sample < 2:
        raise InputError("--sample must be 2 or more.")
    if options.threshold is not None and not math.isfinite(options.threshold):
        raise InputError("--threshold must be a finite number.")
    labels = read_labels(options.labels, dict(options.column), options.yes, options.no)
    redact = redactor(os.environ)
    try:
        with redirect_stdout(sys.stderr):  # what a metric prints must not spoil the JSON
            found = check_agreement(
                labels,
                named_metric(options.metric),
                threshold=options.threshold,
                sample=options.sample,
                terminal=sys.stderr if sys.stderr.isatty() else None,
            )
    except RunStopped as stop:
        print(escape_ci_commands(one_line(redact(f"evalgate: {stop}"))), file=sys.stderr)
        return EXIT_STATUS["invalid"]
    found = replace(found, first_error=redact(found.first_error))
    if options.format == "json":
        data = {"format": _FORMAT, "meaning": meaning(found), **asdict(found)}
        print(json.dumps(data, indent=1, allow_nan=False).replace("##", "#\\u0023"))
    else:
        print_lines(
            replace(line, text=escape_ci_commands(line.text)) for line in agreement_report(found)
        )
    return 0 if found.valid else EXIT_STATUS["invalid"]
