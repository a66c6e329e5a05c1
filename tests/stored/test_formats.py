"""What users wrote and stored with a release works in this one. Never remake these files."""

import json
import shutil
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from pytest_evalgate.baseline.file import baseline_text, read_baseline
from pytest_evalgate.cli import main
from pytest_evalgate.files.results import read_result, result_text
from tests.project import strict_json
from tests.repository import commands
from tests.shards.test_shards import evalgate, merge
from tests.stored import surface
from tools.make_schemas import schema_text

STORED = Path(__file__).parent
FIRST = STORED / "format_1"
RESULTS = [*STORED.glob("format_*/result.json"), *STORED.glob("format_*/project/results/*.json")]
BASELINES = list(STORED.glob("format_*/**/baselines/**/*-????????.json"))
PLAIN = "gates.py::test_plain"


def each(paths):
    return pytest.mark.parametrize("path", sorted(paths), ids=lambda p: str(p.relative_to(STORED)))


def lost(new, old, where=""):
    """The old fields that are gone, or have another value."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [w for k, v in old.items() for w in lost(new.get(k, ...), v, f"{where}/{k}")]
    if isinstance(old, list) and isinstance(new, list) and len(new) == len(old):
        return [w for i, v in enumerate(old) for w in lost(new[i], v, f"{where}/{i}")]
    return [] if new == old else [where]


@pytest.fixture
def released(project):
    shutil.copytree(FIRST / "project", project.root, dirs_exist_ok=True)
    return project


@each(STORED.glob("format_*/surface.json"))
@pytest.mark.parametrize("part", surface.PARTS, ids=lambda part: part.__name__)
def test_the_public_surface_only_grows(path, part):
    assert lost(part(), strict_json(path)[part.__name__]) == []


@each(STORED.glob("format_*/surface.json"))
def test_no_public_function_gains_a_required_argument(path):
    def required(described, where=""):
        if isinstance(described, str):
            return {where} if described.endswith("required") else set()
        return {w for name, own in described.items() for w in required(own, f"{where}/{name}")}

    old, new = strict_json(path)["names"], surface.names()
    for name, members in old.items():
        kept = {k: v for k, v in new[name].items() if k in members or isinstance(v, str)}
        assert required(kept) == required(members), name


@each(STORED.glob("format_*/suite.py"))
@pytest.mark.parametrize(("broken", "verdict"), [("0", "pass"), ("10", "regressed")])
def test_a_suite_is_still_gated_by_its_baseline(path, project, broken, verdict):
    shutil.copytree(path.parent / "baselines", project.root / "baselines")
    shutil.copy(path, project.root)
    ran = project.run("--evalgate", "suite.py", env={"BROKEN": broken})
    assert ran.verdict == verdict
    assert {metric["n"] for metric in ran.gate["metrics"]} == {12}


@each(BASELINES)
def test_a_baseline_opens_whole_and_fits_the_schema(path):
    assert lost(json.loads(baseline_text(read_baseline(path))), strict_json(path)) == []
    Draft202012Validator(json.loads(schema_text("baseline"))).validate(strict_json(path))


@each(RESULTS)
def test_a_result_opens_whole_fits_the_schema_and_passes_its_audit(path, tmp_path):
    again = tmp_path / "again.json"
    again.write_text(result_text(read_result(path)), "utf-8")
    assert lost(strict_json(again), strict_json(path)) == []
    Draft202012Validator(json.loads(schema_text("result"))).validate(strict_json(path))
    for command in ("report", "explain", "audit"):
        assert [main([command, str(file)]) for file in (path, again)] == [0, 0]
    assert main(["report", str(path), "-o", str(tmp_path / "page.html")]) == 0


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("no_baseline", ["--evalgate-update"]),
        ("lowered", ["--evalgate-update"]),
        ("outage", ["--evalgate"]),
        ("against_anchor", ["--evalgate", '--evalgate-anchor --evalgate-accept="why"']),
        (
            "against_base",
            ["--evalgate --evalgate-base=main", '--evalgate-anchor --evalgate-accept="why"'],
        ),
        ("part_missing", []),
    ],
)
def test_a_stored_result_still_leads_to_the_right_command(released, name, expected):
    report = evalgate(released, "report", f"results/{name}.json", "-v").output
    assert commands(report) == [f"pytest {options} {PLAIN}" for options in expected]


@pytest.mark.parametrize("name", ["budget", "smoke", "outage", "red_part_1", "confirmation"])
def test_a_stored_result_that_was_not_whole_still_records_nothing(released, name):
    before = released.files()
    assert evalgate(released, "record", f"results/{name}.json").status == 3
    assert released.files() == before


def test_a_stored_result_still_records_its_baseline(released):
    baseline = next(released.root.glob("baselines/plain-*.json"))
    baseline.unlink()
    assert evalgate(released, "record", "results/no_baseline.json").status == 0
    recorded = strict_json(released.root / "baselines" / "anchors" / baseline.name)
    assert lost(strict_json(baseline)["cases"], recorded["cases"]) == []


def test_stored_shards_still_merge(released):
    merged = merge(released, "results/red_part_1.json", "results/red_part_2.json")
    then = strict_json(FIRST / "project/results/merged.json")["gates"][0]
    assert merged.status == 1
    for part in ("verdict", "controls", "broken", "runs"):
        assert lost(merged.gate[part], then[part]) == []
    # That release's figure was too small to be caught 4 times in 5.
    assert lost(merged.gate["metrics"], then["metrics"]) == ["/0/mde", "/1/mde"]
    recorded = merge(released, "results/recording_part_1.json", "results/recording_part_2.json")
    assert (recorded.status, recorded.gate["recorded"]) == (0, True)


def test_a_stored_anchor_still_guards_its_gate(released):
    assert released.run("--evalgate", PLAIN, env={"WRONG": "2"}).verdict == "pass"
    assert released.run("--evalgate-update", PLAIN, env={"WRONG": "7"}).status == 0
    assert released.run("--evalgate", PLAIN, env={"WRONG": "7"}).verdict == "regressed"


def test_a_stored_protocol_is_still_locked_and_counts_its_uses(released):
    assert released.run("--evalgate", "gates.py::test_study").verdict == "pass"
    study = released.run("--evalgate", "--evalgate-confirm", "gates.py::test_study").gate["study"]
    then = strict_json(FIRST / "project/results/confirmation.json")["gates"][0]["study"]
    assert study["use"] == 2
    for part in ("sha256", "terms", "confirmation_ids", "outcome"):
        assert lost(study[part], then[part]) == []
