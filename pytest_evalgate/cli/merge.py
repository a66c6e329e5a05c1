"""`evalgate merge PART.json...`"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pytest_evalgate.files.results import read_result, write_result
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import GateResult, make_result, overall_verdict
from pytest_evalgate.records.settings import stored_settings
from pytest_evalgate.report.console import EXIT_STATUS, EXIT_WORDS, AddParser, print_report


def add_to(add_parser: AddParser) -> None:
    parser = add_parser(
        "merge",
        help="join the results of --evalgate-shard, and give the verdict",
        description="Join the result files of every shard into the result that one process would "
        "have given. If the shards ran under --evalgate-update, record the baselines.",
        epilog=EXIT_WORDS,
    )
    parser.add_argument("parts", type=Path, nargs="+", metavar="PART.json")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="PATH", help="write the result as JSON"
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from pytest_evalgate.saved import record_saved
    from pytest_evalgate.shards import merge_gate
    from pytest_evalgate.watch.reading import explained
    from pytest_evalgate.watch.replaying import with_replies_of_saved

    def merged(parts: Sequence[GateResult]) -> GateResult:
        gate = merge_gate(parts)
        if gate.study is None:
            return gate
        from pytest_evalgate.protocol.outcome import with_study

        return with_study(gate, gate.study, stored_settings(gate.settings))

    if options.output and options.output.resolve() in [part.resolve() for part in options.parts]:
        raise InputError(f"{options.output} is one of the parts. Give -o another path.")
    parts = [read_result(path) for path in options.parts]
    by_id = defaultdict(list)
    for gate in (gate for part in parts for gate in part.gates):
        by_id[gate.id].append(gate)
    gates = [
        with_replies_of_saved(record_saved(gate, Path.cwd(), accept=None), Path.cwd())
        if gate.recording and gate.runs
        else explained(gate)
        for gate in map(merged, by_id.values())
    ]
    reasons = list(dict.fromkeys(reason for part in parts for reason in part.reasons))
    warnings = list(dict.fromkeys(warning for part in parts for warning in part.warnings))
    result = make_result(gates, reasons, warnings)
    if options.output:
        write_result(options.output, result)
    print_report(result, options.verbose)
    red = [gate.verdict for gate in gates if gate.fails] + ["invalid" for _ in reasons]
    return EXIT_STATUS[overall_verdict(red)]
