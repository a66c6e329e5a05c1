"""--evalgate-confirm: the use of the split is recorded, and the hypothesis gets its outcome."""

import hashlib

import pytest
from scipy import stats

from pytest_evalgate import controls, metric
from pytest_evalgate.cli import main
from tests.protocol.protocol_study import HELD, PROTOCOL, Study

pytestmark = pytest.mark.slow


@pytest.fixture
def study(project, monkeypatch):
    monkeypatch.chdir(project.root)
    made = Study(project)
    assert made.lock() == 0
    return made


def sha256(lines):
    return hashlib.sha256("".join(f"{line}\n" for line in lines).encode()).hexdigest()


def interrupt(study, at):
    def stop(case, arm):
        if case.id == at:
            pytest.exit("interrupted")

    study.before_answering = stop
    study.confirm()
    study.before_answering = lambda case, arm: None
    study.asked.clear()


def test_a_confirmation_runs_its_split_alone_and_needs_no_baseline(study):
    on_record = []
    study.before_answering = lambda case, arm: on_record.append(study.events)
    ran = study.confirm()
    assert (ran.status, set(study.asked), on_record[0]) == (0, set(HELD), ["lock", "use"])
    assert ran.verdict == "pass"
    assert all(fact in ran.gate["headline"] for fact in ("hypothesis", "supported", "old"))
    assert (ran.metric()["baseline_mean"], ran.gate["warnings"]) == (0.4, [])
    found, (locked, use, finish) = ran.gate["study"], study.entries
    assert (found["split"], found["use"], found["lock_lines"]) == ("confirmation", 1, 2)
    assert found["lock_sha256"] == sha256(study.lock_file.read_text().splitlines()[:2])
    assert (found["text"], found["terms"]) == (PROTOCOL, locked["terms"])
    assert (use["gate"], use["ids_sha256"]) == (ran.gate["id"], sha256(HELD))
    assert (finish["event"], finish["use"], finish["outcome"]) == ("finish", 1, "supported")


@pytest.mark.parametrize(
    ("wrong", "each", "outcome", "verdict"),
    [
        ((2, 12, 14), ["supported", "supported"], "supported", "pass"),
        ((2, 12, 5), ["supported", "undecided"], "undecided", "pass"),
        ((2, 12, 1), ["supported", "ruled_out"], "ruled_out", "pass"),
        ((12, 2, 14), ["ruled_out", "undecided"], "ruled_out", "regressed"),
    ],
)
def test_the_hypothesis_must_hold_against_every_reference(study, wrong, each, outcome, verdict):
    study.wrong = dict(zip(study.wrong, wrong, strict=True))
    ran = study.confirm()
    found = ran.gate["study"]
    assert [one["outcome"] for one in found["comparisons"]] == each
    assert (found["outcome"], ran.verdict) == (outcome, verdict)
    assert "--evalgate-update" not in ran.report
    new, *references = ([float(i >= n) for i in range(20)] for n in wrong)
    for one, reference in zip(found["comparisons"], references, strict=True):
        expected = stats.ttest_rel(new, reference).confidence_interval()
        assert (one["ci_low"], one["ci_high"]) == pytest.approx(tuple(expected))


def test_a_sure_gain_below_the_smallest_change_supports_nothing(study):
    study.lock_file.unlink()
    study.lock(PROTOCOL.replace("0.1", "0.55"))
    comparisons = study.confirm().gate["study"]["comparisons"]
    assert [(one["ci_low"] > 0, one["outcome"]) for one in comparisons] == [
        (True, "undecided"),
        (True, "supported"),
    ]


def test_arms_that_never_differ_rule_nothing_out(study):
    study.wrong = dict.fromkeys(study.wrong, 5)
    ran = study.confirm()
    assert (ran.gate["study"]["outcome"], ran.says("No case differs")) == ("undecided", True)


def test_where_lower_is_better_a_fall_is_a_gain(study, project):
    @metric(name="exact_match", direction="lower")
    def mistakes(case, output):
        return output.text == "mistake"

    project.gate(metrics=[mistakes])
    found = study.confirm().gate["study"]
    assert (found["outcome"], found["comparisons"][0]["delta"]) == ("supported", -0.5)


def test_nothing_stops_early(study, project):
    study.wrong["new"] = 20
    project.gate(
        early_stop=True, controls=[controls.custom("cheat", expect="up", config={"prompt": "old"})]
    )
    ran = study.confirm()
    assert (ran.gate["cases"], ran.gate["runs"]["looks"], len(study.asked)) == (20, 0, 80)


def test_a_second_use_is_marked_in_every_report(study, project, tmp_path):
    assert "REUSED" not in study.confirm().report
    page, summary = tmp_path / "report.html", tmp_path / "summary.md"
    ran = project.run(
        *("--evalgate", "--evalgate-confirm", "--evalgate-resume", f"--evalgate-html={page}"),
        env={"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)},
    )
    assert ran.gate["study"]["use"] == 2
    assert ran.found("warning", "confirmation_split", "REUSED", "2")
    for text in (ran.gate["headline"], ran.report, page.read_text(), summary.read_text()):
        assert "REUSED" in text


def test_resuming_is_the_same_use(study):
    interrupt(study, at="q30")
    ran = study.confirm("--evalgate-resume")
    assert (ran.gate["study"]["use"], study.events) == (1, ["lock", "use", "finish"])
    assert len(study.asked) == 50


@pytest.mark.parametrize("how", ["afresh", "edited", "reconfigured"])
def test_starting_again_is_another_use(study, project, how):
    interrupt(study, at="q30")
    project.record()  # an ordinary run in between leaves the confirmation's journal alone
    if how == "edited":
        project.write("prompts.py", "BETTER = True")
    if how == "reconfigured":
        project.gate(config={"prompt": "new", "top_k": 3})
    ran = study.confirm(*["--evalgate-resume"] * (how != "afresh"))
    assert ran.gate["study"]["use"] == 2


@pytest.mark.parametrize("down", ["new", "old", "older"])
def test_an_outage_in_any_arm_gives_no_outcome_until_it_is_resumed(study, down):
    study.before_answering = lambda case, arm: 1 / (arm.config["prompt"] != down)
    ran = study.confirm()
    assert (ran.verdict, ran.gate["study"]["outcome"]) == ("invalid", None)
    study.before_answering = lambda case, arm: None
    found = study.confirm("--evalgate-resume").gate["study"]
    assert (found["use"], found["outcome"]) == (1, "supported")


def test_cases_that_a_baseline_has_seen_are_not_fresh(study, project):
    project.record(protocol=None)
    project.gate(protocol="study.yaml")
    assert study.confirm().found("warning", "confirmation_split", "baseline", "20")


def test_a_confirmation_cannot_be_recorded_as_the_baseline(study, project):
    study.confirm()
    assert (main(["record", str(project.result_file)]), project.baselines) == (3, [])


@pytest.mark.parametrize("other", ["update", "smoke=3", "shard=1/2", "fast", "ablate"])
def test_options_that_would_spoil_a_confirmation_are_refused(study, other):
    ran = study.confirm(f"--evalgate-{other}")
    assert (ran.status, study.events, study.asked) == (pytest.ExitCode.USAGE_ERROR, ["lock"], [])
    assert "--evalgate-confirm does not go with" in ran.output


def test_a_gate_that_cannot_start_does_not_use_the_split(study, project):
    project.gate(configs={"old": {}})
    assert (study.confirm().verdict, study.events) == ("invalid", ["lock"])
    project.gate(protocol=None)
    assert study.confirm().found("invalid", "set_up", "protocol=")
