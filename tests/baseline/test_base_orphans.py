"""Gates that come and go, and the baselines that they leave behind."""
# ruff: noqa: F811

import pytest

from tests.project import ECHO, ECHO_TEST, GATE_FILE, GATE_ID, slow, strict_json
from tests.repository import empty_repo  # noqa: F401

pytestmark = pytest.mark.slow

OTHER = "evals/more/test_other.py"
PLAIN = "def test_bot(): pass"


def named(name):
    return f"@pytest.mark.evalgate(name={name!r})" + ECHO_TEST


def languages(*codes):
    test = ECHO_TEST.replace("(evalgate)", "(evalgate, code)")
    return f"@pytest.mark.parametrize('code', {codes})" + test


@pytest.fixture
def start(empty_repo, project):
    def with_gate(source=ECHO_TEST):
        project.write(GATE_FILE, ECHO, source)
        project.write(OTHER, ECHO, ECHO_TEST)
        project.record_once(__name__)
        empty_repo.start()
        return empty_repo

    return with_gate


def test_a_new_gate_passes_with_a_note(start, project):
    repo = start()
    project.write("evals/test_new.py", ECHO, ECHO_TEST)
    assert repo.follow(repo.check(), "--evalgate-update").status == 0
    ran = repo.check()
    assert ran.status == 0
    assert ran.found("note", "new_on_branch")


REMOVALS = {
    "file deleted": (ECHO_TEST, None, GATE_ID),
    "named file deleted": (named("support"), None, "support"),
    "made a plain test": (ECHO_TEST, PLAIN, GATE_ID),
    "no longer collected": (ECHO_TEST, ECHO_TEST.replace("test_bot", "old_bot"), GATE_ID),
    "renamed": (ECHO_TEST, ECHO_TEST.replace("test_bot", "test_chat"), GATE_ID),
    "given a name": (ECHO_TEST, named("support"), GATE_ID),
    "given another name": (named("support"), named("chat"), "support"),
    "one parameter dropped": (languages("en", "zh"), languages("en", "de"), f"{GATE_ID}[zh]"),
}


@pytest.mark.parametrize("kept", [True, False], ids=["baseline kept", "baseline deleted"])
@pytest.mark.parametrize("removal", REMOVALS)
def test_removing_a_gate_takes_a_reason(start, project, removal, kept):
    before, after, gone = REMOVALS[removal]
    repo = start(before)
    (old,) = [path for path in project.baselines if strict_json(path)["id"] == gone]
    project.write(GATE_FILE, ECHO, after) if after else (project.root / GATE_FILE).unlink()
    project.record()
    if not kept:
        old.unlink()
    repo.commit()
    red = repo.check()
    assert (red.status, red.verdict) == (1, "invalid")
    (reason,) = red.result["reasons"]
    assert (gone in reason, "main" in reason, red.says(gone)) == (True, True, True)

    assert repo.follow(red, "prune", why="the product is retired").status == 0
    assert not old.exists()
    stored = strict_json(project.root / "baselines/removed.json")
    assert stored == {"format": 1, "gates": {gone: "the product is retired"}}
    green = repo.check()
    assert green.status == 0
    assert green.says(gone, "the product is retired")
    repo.merge()
    assert not repo.check().result["warnings"]


def test_a_gate_without_its_marker_is_invalid(start, project):
    repo = start()
    project.write(GATE_FILE, ECHO, ECHO_TEST.replace("@gate", ""))
    ran = repo.check()
    assert (ran.verdict, ran.found("invalid", "set_up", "no cases")) == ("invalid", True)


def test_a_rename_that_keeps_the_id_as_its_name_needs_no_reason(start, project):
    repo = start()
    project.write(GATE_FILE, ECHO, named(GATE_ID).replace("def test_bot", "def test_chat"))
    ran = repo.check()
    assert (ran.status, ran.result["warnings"]) == (0, [])


def test_a_removal_accepted_in_an_update_does_not_block_later_branches(start, project):
    repo = start()
    project.write(GATE_FILE, PLAIN)
    repo.accept("retired")
    assert repo.check().status == 0
    repo.merge()
    later = repo.check()
    assert (later.status, len(project.baselines)) == (0, 3)
    repo.follow(later, "prune")
    assert (repo.check().status, len(project.baselines)) == (0, 2)


def test_a_gate_that_came_back_needs_a_new_reason_to_go(start, project):
    repo = start()
    project.write(GATE_FILE, PLAIN)
    repo.follow(repo.check(), "prune")
    repo.merge()
    project.write(GATE_FILE, ECHO, ECHO_TEST)
    ran = repo.check()
    assert ran.says("removed.json", GATE_ID)
    project.record()
    repo.merge()
    project.write(GATE_FILE, PLAIN)
    assert repo.check().verdict == "invalid"


@pytest.mark.parametrize("after", [PLAIN, named("chat")], ids=["deleted", "another name"])
def test_an_orphan_is_listed_and_deleted_only_on_request(start, project, after):
    repo = start(named("support"))
    project.run("--evalgate-anchor")
    project.write("pyproject.toml", '[tool.pytest.ini_options]\ntestpaths = ["evals/more"]')
    project.write(GATE_FILE, ECHO, after)
    notes = project.write("baselines/notes-0123abcd.json", "{}")
    project.run("--evalgate-update", "evals")
    ran = project.run("--evalgate", "evals")
    assert ran.status == 0
    assert [text.count("support-") for text in ran.result["warnings"]] == [1]
    assert ran.says("support-")
    assert len(list(project.root.rglob("support-*"))) == 2
    assert repo.follow(ran, "prune").status == 0
    assert (list(project.root.rglob("support-*")), notes.exists()) == ([], True)


SELECTIONS = [
    ["-k", "other"],
    slow(["-k", "zh"]),
    slow([OTHER]),
    ["evals/more"],
    [f"{GATE_ID}[en]"],
    slow(["--deselect", GATE_ID]),
    ["--ignore", GATE_FILE],
]


@pytest.mark.parametrize("selection", SELECTIONS, ids=" ".join)
def test_selecting_tests_makes_no_orphan(start, project, selection):
    repo = start(languages("en", "zh"))
    ran = repo.check("--evalgate-prune", *selection)
    assert (ran.status, len(project.baselines)) == (0, 3)
    ran = repo.check(*selection)
    assert (ran.status, ran.result["warnings"]) == (0, [])


def test_a_name_given_to_run_is_no_orphan_when_its_test_does_not_run(start, project):
    repo = start(ECHO_TEST.replace("(answer)", "(answer, name='support')"))
    assert repo.check("-k", "other").status == 0
    assert project.run("--evalgate-prune").says("Every baseline has its test")


@pytest.mark.parametrize("selection", [["evals"], ["--ignore=elsewhere"]], ids=" ".join)
def test_a_named_gate_that_moved_out_of_sight_is_not_pruned(start, project, selection):
    repo = start(named("support"))
    (project.root / GATE_FILE).unlink()
    project.write("elsewhere/test_moved.py", ECHO, named("support"))
    project.run("--evalgate-prune", *selection)
    assert len(project.baselines) == 2
    project.record()
    assert repo.check(*selection).status == 0


def test_a_named_gate_deleted_from_the_folder_that_ci_runs_takes_a_reason(start, project):
    repo = start(named("support"))
    (project.root / GATE_FILE).unlink()
    red = repo.check("evals")
    assert red.verdict == "invalid"
    repo.follow(red, "prune")
    assert repo.check("evals").status == 0


@pytest.mark.parametrize("source", ["import missing", "pytest.importorskip('missing')"])
def test_a_file_that_cannot_be_imported_loses_no_baseline(start, project, source):
    start()
    project.write(GATE_FILE, ECHO, source, ECHO_TEST)
    project.run("--evalgate-prune")
    project.run("--evalgate-update", "--evalgate-prune")
    assert len(project.baselines) == 2


def test_collect_only_changes_no_file(start, project):
    start()
    project.write(GATE_FILE, PLAIN)
    before = project.files()
    ran = project.run("--evalgate-prune", "--evalgate-accept=retired", "--collect-only")
    assert ran.says(
        *(path.name for path in project.baselines if strict_json(path)["id"] == GATE_ID)
    )
    assert project.files() == before


def test_a_damaged_list_of_removals_is_named(start, project):
    repo = start()
    project.write("baselines/removed.json", '{"format": 1, "gates": ["x"]}')
    ran = repo.check()
    assert (ran.verdict, ran.says("removed.json:1", "git")) == ("invalid", True)


def test_xdist_finds_the_true_orphan_and_no_other(start, project):
    repo = start(languages("en", "zh", "de"))
    project.write(GATE_FILE, ECHO, languages("en", "de"))
    ran = repo.check("-n2", "-pevalgate", "-k", "en", plugins=["xdist"], process=True)
    (reason,) = ran.result["reasons"]
    assert f"{GATE_ID}[zh]" in reason
    project.run("--evalgate-prune", "-n2", plugins=["xdist"], process=True)
    assert len(project.baselines) == 3
