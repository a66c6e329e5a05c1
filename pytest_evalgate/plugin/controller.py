"""The side that reports: gathers every gate's result, and sets the exit status from them."""

import json
import os
import re
from pathlib import Path

import pytest

from pytest_evalgate.files.results import write_result
from pytest_evalgate.gate.verdict import with_findings
from pytest_evalgate.plugin.worker import shared_name
from pytest_evalgate.records.codec import decode
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Finding, GateResult, Result, make_result
from pytest_evalgate.report.annotations import annotations
from pytest_evalgate.report.terminal import terminal_report

MOST_GATES_WITHOUT_SHARING = 3

_NO_GATE = (
    "no gate ran. A gate is a test that takes the `evalgate` fixture; "
    "check the paths, -k and -m that were given."
)
_USES_GATE = re.compile(r"mark\.evalgate\b|\bevalgate\.a?run\(")
_RUNS_NO_TEST = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._json_path = _output_path(config, "--evalgate-json")
        # By node id. A later table overrides an earlier one.
        self._planned: dict[str, GateResult] = {}
        self._excused: dict[str, GateResult] = {}
        self._finished: dict[str, GateResult] = {}
        self._reasons: list[str] = []
        self._result: Result | None = None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._reasons.append(f"{report.nodeid} could not be collected. Mend the error above.")
        elif report.skipped and isinstance(report.longrepr, tuple):
            module = self._config.rootpath / report.longrepr[0]
            if module.is_file() and _USES_GATE.search(module.read_text("utf-8", "replace")):
                self._reasons.append(
                    f"{report.nodeid} has gates, and was skipped whole ({report.longrepr[2]}). "
                    "To leave it out on purpose, use --ignore."
                )

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if plan := vars(report).pop("evalgate_plan", None):
            self._planned = {node: decode(GateResult, g) for node, g in json.loads(plan).items()}
        if excuse := vars(report).pop("evalgate_excuse", None):
            self._excused[report.nodeid] = decode(GateResult, json.loads(excuse))
        if result := vars(report).pop("evalgate_result", None):
            self._finished.setdefault(report.nodeid, decode(GateResult, json.loads(result)))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        options = vars(self._config.option)
        if any(options.get(name) for name in _RUNS_NO_TEST):
            return
        if session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        gates = _without_clashes(list((self._planned | self._excused | self._finished).values()))
        reasons = list(dict.fromkeys(self._reasons)) or ([] if gates else [_NO_GATE])
        self._result = make_result(gates, reasons, _false_alarm_warnings(gates))
        try:
            if self._json_path:
                write_result(self._json_path, self._result)
        except InputError as error:
            self._result = make_result(gates, [*reasons, str(error)])
        red = any(gate.fails for gate in gates)
        green = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        if green and (red or self._result.reasons):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._result is None:
            return
        terminalreporter.write_sep("=", "evalgate")
        for line in terminal_report(self._result):
            colour = {line.colour: True} if line.colour else {}
            terminalreporter.write_line(line.text, bold=line.bold, **colour)
        if os.environ.get("GITHUB_ACTIONS") == "true":
            for command in annotations(self._result):
                terminalreporter.write_line(command)


def _output_path(config: pytest.Config, option: str) -> Path | None:
    given = config.getoption(option)
    if given is None:
        return None
    path: Path = config.invocation_params.dir / Path(given).expanduser()
    if path.is_dir() or path.suffix == ".py":  # a forgotten value takes the next argument
        raise pytest.UsageError(f"{option} needs a file to write, not {given!r}: {option}=PATH")
    return path


def _without_clashes(gates: list[GateResult]) -> list[GateResult]:
    """Two workers can't see that their gates took one name from `run`."""
    owners: dict[str, GateResult] = {}
    checked = []
    for gate in gates:
        file = gate.place.baseline_file
        owner = owners.setdefault(file, gate) if file else gate
        clash = Finding("invalid", "Set-up", shared_name(gate.id, owner.place.test).rstrip("."))
        checked.append(gate if owner is gate else with_findings(gate, [clash]))
    return checked


def _false_alarm_warnings(gates: list[GateResult]) -> list[str]:
    unshared = [g for g in gates if g.metrics and not g.settings.get("share_alpha")]
    if len(unshared) <= MOST_GATES_WITHOUT_SHARING:
        return []
    rate = min(1.0, sum(gate.alpha / 2 for gate in unshared))
    return [
        f"With {len(unshared)} gates, up to {rate:.0%} of runs of an unchanged but noisy system "
        "raise a false alarm. Set share_alpha = true in [tool.evalgate] to prevent that."
    ]
