"""The side that reports: gathers every gate's result, and sets the exit status from them."""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_evalgate.files.project import repository_root
from pytest_evalgate.files.results import SpooledRecords, keep_last_result, last_result_path
from pytest_evalgate.gate.verdict import with_findings
from pytest_evalgate.plugin.orphans import Census, CensusTaker, inventories, upkeep
from pytest_evalgate.plugin.worker import runs_tests, shared_name
from pytest_evalgate.records.codec import decode
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Finding, GateResult, Kind, Result, make_result
from pytest_evalgate.report.publish import to_github, write_files
from pytest_evalgate.report.terminal import terminal_report
from pytest_evalgate.runner.context import Flags
from pytest_evalgate.text.sanitize import safe_to_print

_FORMATS = ("json", "html", "csv")
MOST_GATES_WITHOUT_SHARING = 3
MOST_SUGGESTIONS = 3

_NO_GATE = (
    "no gate ran. A gate is a test that takes the `evalgate` fixture, or is marked evalcase; "
    "check the paths, -k and -m that were given."
)
_ALL_NEED_A_KEY = (
    'no gate ran: -m "not evalgate_judge" left out those that need a key, as on a fork, which gets '
    "no secrets. Run it from a branch of this repository, or give a gate replay=True."
)
_CRASHED = "a worker crashed before any gate reported. See the error above."
_UNFINISHED = (
    "the run never finished: it is still going, was killed, or pytest refused its command line. "
    "Run it again."
)
_SPLIT = "only some of a gate's tests were selected, and this run needs them all."
_NOTHING_WORSE = "No case was worse in the last run, so none was run."
_USES_GATE = re.compile(r"mark\.eval(gate|case)\b|\bevalgate\.a?run\(")
_STREAM = re.compile(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")


class Controller:
    def __init__(self, config: pytest.Config, flags: Flags, taker: CensusTaker) -> None:
        self._config = config
        self._flags = flags
        self._taker = taker
        self._census: Census | None = None
        self._commands: list[str] = []
        # By each test's address. A later table overrides an earlier one.
        self._pending: dict[str, GateResult] = {}
        self._excused: dict[str, GateResult] = {}
        self._finished: dict[str, GateResult] = {}
        self._records = SpooledRecords()
        self._reasons: list[str] = []
        self._crashed = False
        self._chooses = bool(flags.cases or flags.failed)
        self._none_chosen = False
        self._result: Result | None = None
        self._runs_tests = runs_tests(config)
        self._last = last_result_path(config.invocation_params.dir)
        self._set_aside = self._last.with_suffix(".earlier")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """A killed run writes nothing, so what an earlier one wrote must not speak for it."""
        self._session = session
        if not self._runs_tests:
            return
        earlier = {
            kind: path
            for kind, path in output_paths(self._config).items()
            # /dev/stdout counts as a file when it is redirected to one.
            if path.is_file() and not _STREAM.fullmatch(path.as_posix())
        }
        with contextlib.suppress(InputError):  # it is reported when the real result is written
            write_files(make_result([], [_UNFINISHED]), earlier)
        with contextlib.suppress(OSError):
            self._set_aside.unlink(missing_ok=True)
            if not self._chooses:  # --evalgate-failed reads it while the run goes on
                self._last.replace(self._set_aside)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._reasons.append(f"{report.nodeid} could not be collected. Fix the error above.")
        elif report.skipped and isinstance(report.longrepr, tuple):
            module = self._config.rootpath / report.longrepr[0]
            if module.is_file() and _USES_GATE.search(module.read_text("utf-8", "replace")):
                self._reasons.append(
                    f"{report.nodeid} has gates, and was skipped whole ({report.longrepr[2]}). "
                    "To leave it out on purpose, use --ignore."
                )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        tests = vars(report).pop("evalgate_tests", None)
        self._take_from(report)
        yield
        if tests is not None:
            from pytest_evalgate.plugin.evalcase.reports import log_reports

            log_reports(self._session, report, tests)

    def _take_from(self, report: pytest.TestReport) -> None:
        self._crashed |= str(report.when) == "???"  # how xdist reports a crash
        if pending := vars(report).pop("evalgate_pending", None):
            self._pending = {node: decode(GateResult, g) for node, g in json.loads(pending).items()}
        if (census := vars(report).pop("evalgate_census", None)) and not self._census:
            self._census = decode(Census, json.loads(census))
            self._session.testscollected += self._census.inner_tests
        test = vars(report).pop("evalgate_test", "")
        if excuse := vars(report).pop("evalgate_excuse", None):
            self._excused[test] = decode(GateResult, json.loads(excuse))
        if result := vars(report).pop("evalgate_result", None):
            records = vars(report).pop("evalgate_records", None)
            if test not in self._finished:
                summary = decode(GateResult, json.loads(result))
                self._finished[test] = self._spooled(summary, records)

    def _spooled(self, summary: GateResult, records: str | None) -> GateResult:
        try:
            if records:
                self._records.keep(summary, records)
        except OSError as error:
            self._reasons.append(
                f"the cases' records could not be kept in {tempfile.gettempdir()} "
                f"({error.strerror}). Make room there, or set TMPDIR."
            )
            return replace(summary, runs=None, records_hash=None)
        return summary

    def pytest_unconfigure(self) -> None:
        self._records.close()

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        options = vars(self._config.option)
        if not self._runs_tests:
            return
        mistyped = session.exitstatus == pytest.ExitCode.USAGE_ERROR
        some_cases = self._chooses or any(g.partial == "cases" for g in self._finished.values())
        with contextlib.suppress(OSError):
            if mistyped or some_cases:  # `evalgate record` may still want the last whole run
                self._set_aside.replace(self._last)
            else:
                self._set_aside.unlink()
        if mistyped:
            return
        _redact_warnings(self._config)
        census = self._census or self._taker.census
        gates = _without_clashes(self._pending | self._excused | self._finished, census)
        reasons, remarks = list(dict.fromkeys(self._reasons)), list[str]()
        if self._chooses:
            gates, unknown = self._chosen(gates)
            reasons += unknown
        elif not reasons and session.exitstatus != pytest.ExitCode.INTERRUPTED:
            projects = inventories(census, self._finished, self._config)
            reasons, remarks = upkeep(projects, self._flags, options["evalgate_prune"])
        if any(gate.partial == "cases" for gate in gates) and (
            self._flags.recording or self._flags.shard
        ):
            reasons.append(_SPLIT)
        if not (reasons or gates):
            no_key = "not evalgate_judge" in (options.get("markexpr") or "")
            reasons = [_CRASHED if self._crashed else _ALL_NEED_A_KEY if no_key else _NO_GATE]
        self._result = self._published(
            make_result(gates, reasons, [*remarks, *_false_alarm_warnings(gates)]), some_cases
        )
        red = any(gate.fails for gate in gates)
        green = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        if green and (red or self._result.reasons):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _chosen(self, gates: list[GateResult]) -> tuple[list[GateResult], list[str]]:
        """The gates that had one of the chosen cases, and why the run is invalid if none had."""
        idle = [gate for gate in gates if _had_none_chosen(gate)]
        if len(idle) < len(gates):
            return [gate for gate in gates if not _had_none_chosen(gate)], []
        self._none_chosen = bool(idle)
        said = dict.fromkeys(gate.findings[0].text for gate in idle if self._flags.cases)
        return gates, list(said)[:MOST_SUGGESTIONS]

    def _published(self, result: Result, some_cases: bool) -> Result:
        paths = output_paths(self._config)
        try:
            write_files(result, paths, self._records)
        except InputError as error:
            result = make_result(result.gates, [*result.reasons, str(error)], result.warnings)
        if not some_cases:
            keep_last_result(self._config.invocation_params.dir, result, self._records)
        self._commands = to_github(result, comment=self._config.getoption("evalgate_comment"))
        return result

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._result is None:
            return
        terminalreporter.write_sep("=", "evalgate")
        shown = self._result
        if self._none_chosen:
            shown = make_result([], shown.reasons, [] if shown.reasons else [_NOTHING_WORSE])
        for line in terminal_report(shown, self._config.get_verbosity("evalgate") > 0):
            colour = {line.colour: True} if line.colour else {}
            terminalreporter.write_line(line.text, bold=line.bold, **colour)
        for command in self._commands:
            terminalreporter.write_line(command)


def _had_none_chosen(gate: GateResult) -> bool:
    kinds = [finding.kind for finding in gate.findings]
    return gate.partial == "cases" and not gate.cases and kinds[:1] == [Kind.SOME_CASES]


def _without_clashes(gates: dict[str, GateResult], census: Census) -> list[GateResult]:
    """Two workers can't see that their gates took one name from `run`."""
    owners: dict[str, GateResult] = {}
    checked = []
    roots = {found.address: Path(found.root) for found in census.gates}
    for test, gate in gates.items():
        file = gate.place.baseline_file
        if file and test in roots:  # outside a repository, it is relative to its own project
            file = os.path.normpath(repository_root(roots[test]) / file)
        owner = owners.setdefault(file, gate) if file else gate
        clash = Finding.of(
            "invalid", Kind.SET_UP, shared_name(gate.id, owner.place.test).rstrip(".")
        )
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


def output_paths(config: pytest.Config) -> dict[str, Path]:
    paths = {}
    for kind in _FORMATS:
        option = f"--evalgate-{kind}"
        if (given := config.getoption(option)) is None:
            continue
        path = paths[kind] = config.invocation_params.dir / Path(given).expanduser()
        if path.is_dir() or path.suffix == ".py":  # a forgotten value takes the next argument
            raise pytest.UsageError(f"{option} needs a file to write, not {given!r}: {option}=PATH")
    return paths


def _redact_warnings(config: pytest.Config) -> None:
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    for warning in reporter.stats.get("warnings", ()) if reporter else ():
        warning.message = safe_to_print(warning.message)
