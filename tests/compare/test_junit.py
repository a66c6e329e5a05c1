"""JUnit XML, in the layouts that pytest, jest-junit, Vitest, gotestsum and Surefire write."""

import random
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pytest

from pytest_evalgate import InputError, cli, compare_runs
from pytest_evalgate.compare.sources import read_scores

FAIL, SKIP = '<failure message="wrong city"/>', "<skipped/>"
SUREFIRE = 'xmlns:xsi="urn:xsi" xsi:noNamespaceSchemaLocation="surefire-test-report.xsd"'
JEST, VITEST = 'name="jest tests"', 'name="vitest tests"'


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def case(name, body="", owner="bot", more=""):
    return f"<testcase classname={quoteattr(owner)} name={quoteattr(name)} {more}>{body}</testcase>"


def suite(*cases, name="bot", more=""):
    return f'<testsuite name="{name}" {more}>{"".join(cases)}</testsuite>'


def report(*suites, more="", name="r.xml"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(f"<testsuites {more}>\n{''.join(suites)}\n</testsuites>", "utf-8")
    return name


def twenty(body="", on=0):
    return [case(f"Test{n}", body * (n < on)) for n in range(20)]


def tries(path):
    cases = read_scores(path, [], "current").run.cases
    return {c.id: [t.scores.get("passed", "error") for t in c.trials] for c in cases}


def gate(*suites, more="", **settings):
    before = report(suite(*twenty()), more=more.replace('errors="1"', ""), name="a.xml")
    return compare_runs(baseline=before, current=report(*suites, more=more), **settings)


def test_a_drop_shows_the_assertion_and_a_few_broken_tests_need_a_cap():
    result = gate(suite(*twenty(FAIL, 8)))
    assert (result.verdict, result.metric("passed").current_mean) == ("regressed", 0.6)
    assert (result.worst[0].id, result.worst[0].reason) == ("bot::Test0", "wrong city")
    assert gate(suite(*twenty(FAIL, 1))).verdict == "pass"
    assert gate(suite(*twenty(FAIL, 1)), max_broken=0).verdict == "regressed"
    assert cli.main(["compare", "a.xml", "r.xml", "--max-broken=0"]) == 1


@pytest.mark.parametrize(("skipped", "verdict"), [(2, "pass"), (8, "invalid"), (20, "invalid")])
def test_a_skip_is_an_absent_case(skipped, verdict):
    result = gate(suite(*twenty(SKIP, skipped)))
    assert (result.verdict, result.metric("passed").n) == (verdict, 20 - skipped)
    assert "cases_changed" in [finding.kind for finding in result.findings]


REAL_TESTS = """
import itertools, pytest
turns, set_ups = itertools.count(), itertools.count()
@pytest.fixture
def down(): raise OSError("no server")
@pytest.fixture
def untidy():
    yield
    raise OSError("no server")
def test_right(): pass
def test_wrong(): assert 0
def test_flaky(): assert next(turns) == 2
def test_down(down): pass
def test_wrong_and_untidy(untidy): assert 0
def test_skipped(): pytest.skip()
@pytest.mark.xfail
def test_known(): assert 0
"""


@pytest.mark.parametrize("reruns", [0, 2])
def test_what_pytest_writes(pytester, monkeypatch, reruns):
    """It gives a try that it ran again an entry with no failure in it."""
    pytest.importorskip("pytest_rerunfailures")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(test_bot=REAL_TESTS)
    options = ["-prerunfailures", f"--reruns={reruns}", "--junitxml=r.xml", "--tb=line"]
    pytester.runpytest_inprocess(*options, "-ojunit_suite_name=nightly")
    assert tries("r.xml") == {
        "test_bot::test_right": [1],
        "test_bot::test_wrong": [0] * (reruns + 1),
        "test_bot::test_flaky": [0, 0, 1][: reruns + 1],
        "test_bot::test_down": ["error"] * (reruns + 1),
        "test_bot::test_wrong_and_untidy": [0] * (reruns + 1),
        "test_bot::test_known": [0],
    }
    wrong = read_scores("r.xml", [], "current").run.cases[1]
    assert {trial.reasons["passed"] for trial in wrong.trials} == {"assert 0"}


def test_surefire_s_reruns_in_a_folder():
    Path("reports/module").mkdir(parents=True)
    first = [case("a", "<flakyFailure/><flakyError/>"), case("b", FAIL + "<rerunFailure/>")]
    Path("reports/TEST-bot.xml").write_text(suite(*first, more=SUREFIRE + ' tests="1"'))
    second = case("a", "<error/><rerunError/>", owner="other")
    Path("reports/module/TEST-other.xml").write_text(suite(second, name="other", more=SUREFIRE))
    Path("reports/failsafe-summary.xml").write_text("<failsafe-summary/>")
    assert tries("reports") == {"bot::a": [0, 0, 1], "bot::b": [0, 0], "other::a": [0, 0]}


def test_go_s_reruns_are_repeats_and_a_subtest_s_failure_counts_once():
    table = [case("TestT", FAIL), case("TestT/x"), case("TestT/y", FAIL)]
    own = [case("TestOwn", FAIL), case("TestOwn/x")]
    path = report(suite(case("TestA", FAIL), *table, *own, case("TestA"), more='tests="7"'))
    assert list(tries(path).values()) == [[0, 1], [1], [1], [0], [0], [1]]
    assert read_scores(path, [], "current").findings == []


@pytest.mark.parametrize(
    ("tool", "entry"),
    [
        ("", case("test_b", '<error message="collection failure"/>', "")),
        ("", case("internal", '<error message="internal error"/>', "pytest")),
        ("", '<testcase time="0.1"/>'),
        (JEST, case("c.test.js", "<error/>", "Test suite failed to run")),
        (JEST, case(" Test execution failure: could be caused by test hooks", FAIL)),
        (VITEST, case("other", FAIL, "other")),
        (VITEST, case("hook", FAIL) + case("hook > y", SKIP)),
        ("", case("TestMain", FAIL, "")),
        ("", case("[build failed]", '<error message="Build error"/>')),
        ("", case("Failure", '<error message="Runtime error"/>')),
        ("", case("TestB", '<error message="No test result found"/>')),
        ("", case("TestB", "<failure>--- FAIL: TestB\npanic: no map</failure>")),
        ('errors="1"', ""),
        ("", case("", '<error message="no database"/>')),
        ("", case("initializationError", FAIL)),
    ],
)
def test_tests_that_could_not_run_are_never_green(tool, entry):
    result = gate(suite(*twenty()), suite(entry, name="other"), more=tool)
    assert (result.verdict, result.metric("passed").worse) == ("invalid", 0)
    assert [f.kind for f in result.findings if f.decides] == ["score_file"]
    assert gate(suite(entry, name="other"), more=tool).verdict == "invalid"


def test_a_new_test_that_fails_is_only_listed():
    assert gate(suite(*twenty(), case("TestNew", FAIL))).verdict == "pass"


def test_a_file_that_jest_leaves_out_is_missed_but_a_renamed_one_is_not():
    before = report(suite(*twenty()), suite(case("x"), name="refunds"), more=JEST, name="a.xml")
    result = compare_runs(baseline=before, current=report(suite(*twenty()), more=JEST))
    assert (result.verdict, "refunds" in result.headline) == ("invalid", True)
    renamed = report(suite(*twenty()), suite(case("y"), name="returns"), more=JEST)
    assert compare_runs(baseline=before, current=renamed).verdict == "pass"


@pytest.mark.parametrize(
    "twins",
    [
        [suite(case("x", more='file="a.js"')), suite(case("x", FAIL, more='file="b.js"'))],
        [suite(case("x"), name="a/bot"), suite(case("x", FAIL), name="b/bot")],
        [suite(case("x"), case("x", FAIL))],
    ],
)
def test_namesakes_stay_apart_and_still_pair_when_one_is_new(twins):
    assert sorted(tries(report(*twins, more=JEST)).values()) == [[0], [1]]
    first = twins[0].replace(case("x", FAIL), "")
    before = report(suite(*twenty()), first, more=JEST, name="a.xml")
    found = compare_runs(baseline=before, current=report(suite(*twenty()), *twins, more=JEST))
    assert (found.metric("passed").n, found.metric("passed").worse) == (21, 0)


def test_namesakes_that_nothing_tells_apart_get_a_warning():
    source = read_scores(report(suite(case("x")), suite(case("x", FAIL)), more=JEST), [], "")
    assert [(f.level, "bot::x" in f.text) for f in source.findings] == [("warning", True)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE t [\n<!ENTITY a "x">]><testsuites name="&a;"/>', "r.xml:2: .* an entity"),
        ('<!DOCTYPE t [<!ENTITY a SYSTEM "a.xml">]><testsuites>&a;</testsuites>', "an entity"),
        ("<testsuites>\n<testsuite>", "r.xml:2: not valid XML"),
        ("", "r.xml:1: not valid XML"),
        ("<coverage/>", "no JUnit report"),
        ("<testsuites/>", "has no tests"),
    ],
)
def test_bad_input(text, message):
    Path("r.xml").write_text(text)
    with pytest.raises(InputError, match=message):
        tries("r.xml")


@pytest.mark.slow
def test_reruns_until_a_pass_raise_no_false_alarms():
    """A flaky test stops at its first pass, so the two sides have unequal repeats."""
    draw = random.Random(0)

    def run(name):
        failures = (next((n for n in range(3) if draw.random() < 0.7), 3) for _ in range(40))
        bodies = (
            FAIL + "<rerunFailure/>" * 2 if n == 3 else "<flakyFailure/>" * n for n in failures
        )
        return report(suite(*(case(f"t{i}", body) for i, body in enumerate(bodies))), name=name)

    verdicts = [
        compare_runs(baseline=run("a.xml"), current=run("b.xml")).verdict for _ in range(200)
    ]
    assert verdicts.count("pass") >= 190  # 2.5% is 5, and seldom over 10
