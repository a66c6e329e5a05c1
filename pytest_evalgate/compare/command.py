"""`evalgate compare BASELINE CURRENT`"""

import argparse
import sys
from typing import Any

from pytest_evalgate.files.results import result_text
from pytest_evalgate.records.result import make_result
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.report.console import EXIT_STATUS, AddParser, print_report


def add_to(add_parser: AddParser) -> None:
    parser = add_parser(
        "compare",
        help="gate two score files, without pytest",
        description="Gate CURRENT against BASELINE. Each is a baseline file; CSV, TSV or JSONL "
        "with an id column and one column for each metric; a result of promptfoo, Inspect, "
        "DeepEval, Ragas or pydantic-evals; JUnit XML, or a folder of it; or a TREC run.",
        epilog="Exit status: 0 pass, 1 regressed, 2 bad input or usage, 3 invalid.",
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("baseline", metavar="BASELINE")
    add("current", metavar="CURRENT")
    add("--format", choices=["text", "json"], default="text")
    add(
        "--metric",
        dest="metrics",
        action="append",
        metavar="NAME[:lower][:LOW..HIGH][:gated]",
        help="pick a column, and say how to read it; may be repeated (default: all numbers)",
    )
    add("--qrels", metavar="PATH", help="the judgments that score TREC runs")
    add("--alpha", type=float, help="the test's two-sided level (default: 0.05)")
    add("--correction", choices=["holm", "none"], help="for many metrics (default: holm)")
    add("--test", choices=["t", "mcnemar", "bootstrap"], help="the gating test (default: t)")
    add("--bootstrap", action="store_true", help="also give a bootstrap interval")
    add("--min-effect-size", type=float, metavar="DZ", help="(default: 0.1)")
    add("--min-paired-samples", type=int, metavar="N", help="(default: 5)")
    add("--min-delta", type=float, metavar="X", help="the smallest change of interest")
    add("--margin", type=float, metavar="X", help="pass only if a larger drop is ruled out")
    add("--max-mde", type=float, metavar="X", help="invalid if a drop this large would be missed")
    add("--max-broken", type=int, metavar="N", help="cases that may go from best to worst")
    add("--floor", dest="floors", action="append", type=_floor, metavar="NAME=MEAN")
    parser.set_defaults(run=run)


def _floor(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        return name, float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write NAME=MEAN, not {text!r}") from None


def run(options: argparse.Namespace) -> int:
    from pytest_evalgate.compare.comparison import compare_runs

    known = {"baseline", "current", "metrics", "qrels", *Settings().rules()}
    given: dict[str, Any] = {name: value for name, value in vars(options).items() if name in known}
    given["floors"] = dict(given.get("floors", ()))
    result = make_result([compare_runs(**given)])
    if options.format == "json":
        sys.stdout.write(result_text(result))
    else:
        print_report(result, options.verbose)
    return EXIT_STATUS[result.verdict]
