"""The figures as JUnit properties, and a result as a JUnit file."""

from xml.etree import ElementTree

from pytest_evalgate.records.result import GateResult, Result, make_result
from pytest_evalgate.report.terminal import terminal_report
from pytest_evalgate.report.wording import first_line, has_changes
from pytest_evalgate.text.sanitize import escape_ci_commands, one_line

_ALWAYS = ("current_mean", "liveness")
_OF_A_CHANGE = (
    "status",
    "n",
    "baseline_mean",
    "delta",
    "ci_low",
    "ci_high",
    "dz",
    "p_value",
    "p_adjusted",
    "mde",
)
_NOT_IN_XML = {0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"}


def junit_properties(gate: GateResult) -> list[tuple[str, str]]:
    """Named as in the result file. A figure that does not exist is left out."""
    values: dict[str, object] = {
        "id": gate.id,
        "verdict": gate.verdict,
        "partial": gate.partial,
        "headline": gate.headline,
        "cases": gate.cases,
    }
    for metric in gate.metrics:
        for field in _ALWAYS + (_OF_A_CHANGE if has_changes(gate) else ()):
            values[f"metric.{metric.name}.{field}"] = getattr(metric, field)
    for control in gate.controls:
        values[f"control.{control.name}.outcome"] = control.outcome
    return [
        (_text(f"evalgate.{name}"), _text(str(value)))
        for name, value in values.items()
        if value is not None
    ]


def junit_report(result: Result) -> str:
    """A regressed gate is a failure, an invalid one an error, and one that is excused a skip."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="evalgate")
    for reason in result.reasons:
        case = ElementTree.SubElement(suite, "testcase", classname="evalgate", name="the run")
        ElementTree.SubElement(case, "error", message=_text(f"INVALID: {reason}"))
    suite.extend([_test_case(gate) for gate in result.gates])
    suite.set("tests", str(len(suite)))
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _test_case(gate: GateResult) -> ElementTree.Element:
    case = ElementTree.Element("testcase", classname="evalgate", name=_text(gate.id))
    properties = ElementTree.SubElement(case, "properties")
    for name, value in junit_properties(gate):
        ElementTree.SubElement(properties, "property", name=name, value=value)
    if gate.verdict != "pass":
        tag = "failure" if gate.verdict == "regressed" else "error"
        outcome = ElementTree.SubElement(
            case, tag if gate.fails else "skipped", message=_text(first_line(gate))
        )
        outcome.text = "\n".join(
            _text(line.text) for line in terminal_report(make_result([gate]), verbose=True)
        )
    return case


def _text(text: str) -> str:
    return escape_ci_commands(one_line(text)).translate(_NOT_IN_XML)
