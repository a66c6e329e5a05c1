"""`evalgate explain [RESULT.json] [--gate ID] [--case ID] [--review]`"""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from pytest_evalgate.files.project import project_settings, root_around
from pytest_evalgate.files.results import last_result_path, read_result
from pytest_evalgate.files.text import file_error, shown
from pytest_evalgate.records.errors import InputError, suggest
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.records.settings import Settings, merge_settings
from pytest_evalgate.report.console import AddParser, print_lines
from pytest_evalgate.report.explain import explained_case, explained_gate
from pytest_evalgate.report.wording import worst_first
from pytest_evalgate.text.layout import Line
from pytest_evalgate.text.sanitize import escape_ci_commands
from pytest_evalgate.text.words import clip


def add_to(add_parser: AddParser) -> None:
    parser = add_parser(
        "explain",
        help="say what broke: ledger, slices, configs, ablations and attribution",
        description="Break a result down. The task is not run again.",
        epilog="Exit status: 0 explained, whatever the verdict; 2 bad input or usage.",
    )
    add = parser.add_argument
    add("result", nargs="?", type=Path, metavar="RESULT.json", help="(default: the last run's)")
    add("--gate", metavar="ID", help="only the gates with this id, or with this in their id")
    add("--case", metavar="ID", help="show all of one case: contexts, calls, logs and each run")
    add("--review", action="store_true", help="ask the judge about the flagged answers")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    root = root_around(Path.cwd())
    path = options.result or last_result_path(Path.cwd())
    if options.result is None and not path.exists():
        raise InputError(
            f"there is no last run in {shown(path)}. Run pytest --evalgate, or give a result file."
        )
    gates = worst_first(read_result(path).gates)
    if not gates:
        raise file_error(path, None, "no gate ran, so there is nothing to explain.")
    if options.gate is not None:
        gates = _named(gates, options.gate)
    if options.case is not None:
        gates = _holding(gates, options.case)
    gates = [_diagnosed(gate, path) for gate in gates]
    if options.review:
        gates = _reviewed(gates, root, options.case)
    blocks = [
        explained_gate(gate) if options.case is None else _case(gate, options.case)
        for gate in gates
    ]
    lines = [line for block in blocks for line in [Line(), *block]][1:]
    print_lines(replace(line, text=escape_ci_commands(line.text.rstrip())) for line in lines)
    return 0


def _named(gates: Sequence[GateResult], name: str) -> list[GateResult]:
    found = [g for g in gates if g.id == name] or [g for g in gates if name in g.id]
    if not found:
        raise InputError(f"there is no gate {name!r}. {suggest(name, (g.id for g in gates))}")
    return found


def _holding(gates: Sequence[GateResult], case_id: str) -> list[GateResult]:
    ids = [[case.id for case in gate.runs.candidate.cases] if gate.runs else [] for gate in gates]
    if found := [gate for gate, own in zip(gates, ids, strict=True) if case_id in own]:
        return found
    known = [id_ for own in ids for id_ in own]
    hint = clip(suggest(case_id, known), 200) if known else "The result holds no cases."
    raise InputError(f"no case {case_id!r} was run. {hint}")


def _diagnosed(gate: GateResult, path: Path) -> GateResult:
    """Worked out afresh. Only a judge's rulings, which were paid for, are kept from the file."""
    from pytest_evalgate.diagnose.analyses import diagnose
    from pytest_evalgate.diagnose.review import with_reviews

    known = Settings().rules()
    rules = {name: value for name, value in gate.settings.items() if name in known}
    saved = gate.diagnosis.attribution if gate.diagnosis else None
    # Attribution is switched off to save time in a run. Here it was asked for.
    settings = merge_settings([(shown(path), rules | {"attribution": True})])
    return with_reviews(diagnose(gate, settings), saved.reviews if saved else {})


def _reviewed(gates: Sequence[GateResult], root: Path, case_id: str | None) -> list[GateResult]:
    from pytest_evalgate.diagnose.review import review
    from pytest_evalgate.llm.clients import ModelClients

    with closing(
        ModelClients(root=root, settings=merge_settings(project_settings(root)))
    ) as clients:
        return [review(gate, clients, only=case_id) for gate in gates]


def _case(gate: GateResult, case_id: str) -> Iterator[Line]:
    from pytest_evalgate.diagnose.attribution import unsupported_sentences
    from pytest_evalgate.watch.reading import call_facts

    assert gate.runs
    case = next(case for case in gate.runs.candidate.cases if case.id == case_id)
    return explained_case(gate, gate.runs, case, unsupported_sentences(case), call_facts)
