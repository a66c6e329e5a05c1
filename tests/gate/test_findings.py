"""Every kind of finding has a row in a table, and a finding names what the user must look for."""

import re
from importlib import import_module
from pathlib import Path

import pytest

import pytest_evalgate
from pytest_evalgate.gate.verdict import refused_result
from pytest_evalgate.records.result import Kind
from tests.scored import ERROR, METRIC_ERROR, Run, Scene, control, ids, put, right, varied

SAME = varied(30)
TWO = {"score": SAME, "other": SAME}
UPDATE = "--evalgate-update"


def test_every_kind_that_a_rule_gives_is_in_some_row():
    package = Path(pytest_evalgate.__file__).parent
    sources = [*package.glob("gate/*.py"), package / "diagnose/slices.py"]
    text = "".join(path.read_text("utf-8") for path in sources)
    given = {Kind[name] for name in re.findall(r"\bKind\.([A-Z_]+)", text)}
    tables = [
        import_module(f"tests.gate.{p.stem}") for p in Path(__file__).parent.glob("test_*.py")
    ]
    rows = [row for table in tables for row in getattr(table, "ROWS", ())]
    in_rows = {finding.split()[1] for row in rows for finding in row.findings}
    assert given - in_rows == {Kind.SET_UP, Kind.REPLIES_OF_BRANCH}  # these come from the run


def test_a_gate_that_is_refused_is_invalid_with_that_one_finding():
    result = refused_result("gate", "No cases.")
    found = [(finding.level, finding.kind, finding.what) for finding in result.findings]
    assert (result.verdict, found) == ("invalid", [("invalid", Kind.SET_UP, "No cases")])


# fmt: off
FACTS = [
    ("slight_drop", Scene(right(30), right(30, range(5)), test="mcnemar"), ["McNemar"]),
    ("slight_drop", Scene(SAME, varied(30, -0.02), min_delta=0.05), ["min_delta"]),
    ("slight_drop", Scene(SAME, varied(30, -0.3, 0), min_effect_size=1.5), ["min_effect_size"]),
    ("floor", Scene(SAME, SAME, floors={"score": 0.95}), ["floors", "0.95"]),
    ("must_pass", Scene(SAME, Run(SAME, must_pass=[7])), ids([7])),
    ("broken_cases", Scene(right(60), right(60, [7, 8, 9])), ids([7, 8, 9])),
    ("broken_cases", Scene(right(60), right(60, [7]), max_broken=0), ["max_broken", *ids([7])]),
    ("margin", Scene(right(10), right(10), margin=0.05), ["margin", "0.05"]),
    ("max_mde", Scene(right(10), right(10), max_mde=0.1), ["max_mde", "0.484"]),
    ("too_few", Scene(SAME[:4], SAME[:4]), ["min_paired_samples", "score"]),
    *(
        (kind, Scene(SAME, put(SAME, error, failed)), [cause, *ids([7])])
        for kind, error, cause in [
            ("task_errors", ERROR, "ValueError"), ("metric_errors", METRIC_ERROR, "KeyError")
        ]
        for failed in ([7], [7, 8])
    ),
    ("cases_changed", Scene(SAME, Run([*SAME, 1], left_out=[3], edited=[7])), ids([3, 7, 30])),
    ("cases_changed", Scene(SAME, SAME[:23]), [UPDATE]),
    ("metric_added", Scene(SAME, TWO), ["other", UPDATE]),
    ("metric_removed", Scene(TWO, SAME), ["other", UPDATE]),
    ("metric_changed", Scene(TWO, Run(TWO, specs={"other": {"fingerprint": "2"}})),
        ["other", UPDATE]),
    ("control", Scene(right(40, [0]), right(40, [0]), controls=[control(right(40), "up")]),
        ["sabotage", "controls.swap_answers()"]),
    ("accepted", Scene(SAME, SAME, accepted="a cheaper model"), ["a cheaper model"]),
    ("needs_reason", Scene(SAME[:29], SAME[:29], base=SAME), ["main", *ids([29])]),
]
# fmt: on


@pytest.mark.parametrize(("kind", "scene", "facts"), FACTS, ids=[kind for kind, _, _ in FACTS])
def test_a_finding_names_its_cases_settings_and_commands(kind, scene, facts):
    (finding,) = [finding for finding in scene.decide().findings if finding.kind == kind]
    assert [fact for fact in facts if fact not in finding.text] == []


def test_added_cases_and_their_mean_are_in_the_verdict_line():
    result = Scene(right(30), right(42, wrong=range(30, 39))).decide()
    assert result.verdict == "pass"
    assert "12" in result.headline
    assert "0.25" in result.headline


def test_a_drop_that_errors_caused_says_so_among_the_reasons():
    result = Scene(right(40), right(40, errors=range(8)), max_error_rate=0.5).decide()
    assert any("error" in reason or "failed" in reason for reason in result.reasons)


def test_a_pass_names_the_metric_that_would_show_least():
    runs = {"sharp": right(100), "blunt": put(right(100), None, range(90))}
    headline = Scene(runs, runs).decide().headline
    assert ("blunt" in headline, "0.484" in headline, "sharp" in headline) == (True, True, False)
