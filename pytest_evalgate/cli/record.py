"""`evalgate record RESULT.json`"""

import argparse
import shlex
from pathlib import Path

from pytest_evalgate.files.results import read_result
from pytest_evalgate.records.errors import InputError, suggest
from pytest_evalgate.records.result import make_result
from pytest_evalgate.report.console import EXIT_STATUS, EXIT_WORDS, AddParser, print_report


def add_to(add_parser: AddParser) -> None:
    parser = add_parser(
        "record",
        help="record baselines from a result file, without running again",
        description="Do what --evalgate-update does, from the file that --evalgate-json wrote. "
        "Run it anywhere in the repository.",
        epilog=EXIT_WORDS,
    )
    add = parser.add_argument
    add("result", type=Path, metavar="RESULT.json")
    add("--gate", action="append", metavar="ID", help="only this gate; may be repeated")
    add("--accept", metavar="WHY", help="the reason for a drop, as for --evalgate-accept")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from pytest_evalgate.saved import record_saved
    from pytest_evalgate.watch.replaying import with_replies_of_saved

    gates = {gate.id: gate for gate in read_result(options.result).gates}
    if not gates:
        raise InputError(f"{options.result} holds no gate. Give the result of a run that had one.")
    for name in (name for name in options.gate or () if name not in gates):
        raise InputError(f"{options.result} has no gate {name!r}. {suggest(name, gates)}")
    if options.accept is not None and not options.accept.strip():
        raise InputError('--accept needs a reason: --accept "why".')
    accept, recorded = options.accept and options.accept.strip(), []
    for name in dict.fromkeys(options.gate or gates):
        only = [f"--gate={name}"] if len(gates) > 1 else []
        again = shlex.join(["evalgate", "record", str(options.result), *only]) + ' --accept="why"'
        gate = record_saved(gates[name], Path.cwd(), accept=accept, to_accept=again)
        recorded.append(with_replies_of_saved(gate, Path.cwd()))
    result = make_result(recorded)
    print_report(result, options.verbose)
    return EXIT_STATUS[result.verdict]
