"""An earlier run's files never speak for a run that was killed."""

import pytest

from tests.project import ECHO, ECHO_TEST, GATE_FILE, strict_json

FILES = [f"--evalgate-{kind}=out.{kind}" for kind in ("json", "html", "csv")]
KILLS = """
plain = answer

def answer(case):
    if "KILL" in os.environ and case.id == "q10":
        os.kill(os.getpid(), 15)
    return plain(case)
"""


@pytest.fixture
def passed(project):
    project.write(GATE_FILE, ECHO, KILLS, ECHO_TEST)
    project.record()
    assert project.run("--evalgate", *FILES, json=False).status == 0
    return project


def test_a_killed_run_leaves_no_pass_and_can_be_resumed(passed):
    assert passed.run("--evalgate", *FILES, json=False, process=True, env={"KILL": "1"}).status
    assert strict_json(passed.root / "out.json")["verdict"] == "invalid"
    assert not any(b"test_bot" in passed.files()[name] for name in ("out.html", "out.csv"))
    assert not (passed.root / ".evalgate_cache/last-result.json").exists()
    assert passed.run("--evalgate-resume", *FILES, json=False).status == 0
    (gate,) = strict_json(passed.root / "out.json")["gates"]
    assert "resumed" in {finding["kind"] for finding in gate["findings"]}


def test_listing_the_tests_changes_no_file(passed):
    before = passed.files()
    passed.run("--evalgate", "--collect-only", *FILES, json=False)
    assert passed.files() == before


def test_a_mistyped_path_keeps_the_last_run_and_leaves_no_pass(passed):
    assert passed.run("--evalgate", "evlas", *FILES, json=False).status == 4
    assert strict_json(passed.root / "out.json")["verdict"] == "invalid"
    assert (passed.root / ".evalgate_cache/last-result.json").exists()
