"""A gate whose cases are tests. The audit must agree on every row."""

import pytest

from pytest_evalgate.gate.second_look import further_tries
from pytest_evalgate.records.result import Kind
from tests.audit.forging import claim_a_pass, false_claims, forged, result_of
from tests.scored import ERROR, Row, Run, ids, put, right, table

KINDS = {Kind.NEW_TESTS, Kind.UNPROVEN, Kind.DEAD, Kind.TOO_FEW, Kind.CASES_CHANGED}


def suite(scores, rounds=1, **run):
    return Run({"passed": [s if isinstance(s, list) else [s] * rounds for s in scores]}, **run)


def row(name, baseline, candidate, *expected, tries=None, **scene):
    scene = {"repeats": "auto", "max_broken": 0, "of_tests": True, **scene}
    return Row(
        name, baseline, candidate, *expected, further_tries=tries and suite([tries]), **scene
    )


FAILS = [0] * 7
ALL, THREE = suite(right(20), 2), suite(right(3), 2)
BUT_FIRST = suite(right(20), 2, left_out=[0])
FIRST_FAILS, FAILS_TWICE = suite(right(20, [0])), suite(right(20, [0]), 2)

# fmt: off
ROWS = [
    row("all pass", ALL, suite(right(20)), "pass", unmoved=["passed"], require_control=True,
        shows={"passed.liveness": "saturated"}),
    row("one broke", ALL, FAILS_TWICE, "regressed", "regressed broken_cases", tries=FAILS),
    row("one is flaky", ALL, FAILS_TWICE, "pass", tries=[0, 1], shows={"flaky": ids([0])}),
    row("one broke along with an edit", ALL, suite(right(20, [0]), edited=[0]), "regressed",
        "regressed broken_cases", "warning cases_changed", tries=FAILS, shows={"broken": ids([0])}),
    row("the same with fixed repeats", suite(right(20)), suite(right(20, [0]), edited=[0]),
        "regressed", "regressed broken_cases", "warning cases_changed", repeats=1),
    row("three pass", THREE, suite(right(3)), "pass"),
    row("three are recorded", None, THREE, "pass", recording=True),
    row("one of three broke", THREE, suite([0, 1, 1]), "regressed", "regressed broken_cases",
        tries=FAILS),
    row("three, and no cap", THREE, suite(right(3)), "invalid", "invalid too_few", max_broken=None),
    row("three, and a cap of three", THREE, suite(right(3)), "invalid", "invalid blind",
        max_broken=3),
    row("two that were flaky can't break", suite([[0, 1, 1, 1]] * 2), suite([0, 0]), "invalid",
        "invalid blind"),
    row("a new test passes", BUT_FIRST, suite(right(20)), "pass", "note new_tests"),
    row("a new test fails every try", BUT_FIRST, FIRST_FAILS, "regressed", "regressed new_tests",
        tries=FAILS, max_broken=5),
    row("or can't be set up", BUT_FIRST, suite(put(right(20), ERROR, [0])), "regressed",
        "regressed new_tests", tries=[ERROR] * 7),
    row("or fails its one run", suite(right(20), left_out=[0]), FIRST_FAILS, "regressed",
        "regressed new_tests", repeats=1),
    row("a new test passes once", BUT_FIRST, FIRST_FAILS, "pass", "note new_tests",
        tries=[0, 0, 1], shows={"flaky": ids([0])}),
    row("a new test has tries left", BUT_FIRST, FIRST_FAILS, "invalid", "invalid new_tests",
        tries=[0]),
    row("a failure is recorded", None, suite(right(20, [0]), 2), "pass", "warning new_tests",
        recording=True),
    row("and is then no news to the base", suite(right(20, [0]), 2), FIRST_FAILS, "pass",
        base=BUT_FIRST, anchor=BUT_FIRST),
    row("recording a break hides nothing", FAILS_TWICE, FAILS_TWICE, "regressed",
        "regressed broken_cases", "regressed drop_against_base", base=ALL, tries=FAILS),
]
# fmt: on


@table(ROWS)
def test_tests_as_cases(row, direction):
    result = row.decide(direction)
    row.check(result, KINDS)
    said = " ".join([result.headline, *(finding.text for finding in result.findings)])
    assert not [word for word in ("control", "arm", "unproven") if word in said]
    written = result_of(row, direction)
    assert not false_claims(written)
    assert bool(false_claims(forged(written, claim_a_pass))) is (row.verdict != "pass")


@pytest.mark.parametrize(("tries", "calls"), [(None, 1), ([0] * 6, 1), ([1], 0), (FAILS, 0)])
def test_a_new_test_is_tried_until_it_passes_or_has_failed_enough(tries, calls):
    request = further_tries(*row("", BUT_FIRST, FIRST_FAILS, "", tries=tries).build("higher"))
    assert len(request.calls if request else ()) == calls


def test_a_failing_new_test_leads_the_worst_cases():
    result = row("", BUT_FIRST, FIRST_FAILS, "", tries=FAILS).decide()
    assert [(case.id, case.before, case.after) for case in result.worst] == [("c00000", None, 0)]
