from xml.etree import ElementTree

from pytest_evalgate.report.junit import junit_properties, junit_report
from tests.report.samples import excused, green, invalid, judged, red, result_of, run_of


def test_the_properties_are_the_figures_at_full_precision():
    gate = red()
    properties = dict(junit_properties(gate))
    assert properties["evalgate.verdict"] == "regressed"
    for field in ("n", "delta", "ci_low", "ci_high", "p_value", "mde"):
        assert float(properties[f"evalgate.metric.score.{field}"]) == getattr(
            gate.metrics[0], field
        )


def test_a_figure_that_does_not_exist_is_left_out():
    properties = dict(junit_properties(judged(None, run_of([0.25, 0.75], "new"))))
    assert properties["evalgate.metric.score.current_mean"] == "0.5"
    assert "evalgate.metric.score.delta" not in properties
    assert "None" not in properties.values()


def test_only_what_turns_the_check_red_is_a_failure_or_an_error():
    result = result_of(red(), invalid(), green(), *excused(), reasons=["not collected"])
    (suite,) = ElementTree.fromstring(junit_report(result))
    outcomes = {c.get("name"): [e.tag for e in c if e.tag != "properties"] for c in suite}
    assert outcomes == {
        "the run": ["error"],
        "bot": ["failure"],
        "unset": ["error"],
        "fine": [],
        **{name: ["skipped"] for name in ("known", "quick", "part")},
    }
    assert [suite.get(n) for n in ("tests", "failures", "errors", "skipped")] == list("7123")
    assert "pytest --evalgate t.py::bot" in suite.find("testcase/failure").text
    assert suite.find(".//property[@name='evalgate.partial']").get("value") == "smoke"
