"""What users wrote and stored with a release opens whole in this one. Never remake these files."""

import json
import shutil
from pathlib import Path

import pytest

from pytest_evalgate.cli import main
from pytest_evalgate.files.results import read_result, result_text
from tests.project import strict_json

pytestmark = pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("format_*")), ids=lambda folder: folder.name
)


def holds(new, old):
    """Whether every old field is still there, with its value."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize(("broken", "verdict"), [("0", "pass"), ("10", "regressed")])
def test_a_suite_is_still_gated_by_its_baseline(stored, project, broken, verdict):
    shutil.copytree(stored, project.root, dirs_exist_ok=True)
    ran = project.run("--evalgate", "suite.py", env={"BROKEN": broken})
    assert ran.verdict == verdict
    assert {metric["n"] for metric in ran.gate["metrics"]} == {12}


def test_a_result_opens_whole_and_still_passes_its_audit(stored):
    path = stored / "result.json"
    assert holds(json.loads(result_text(read_result(path))), strict_json(path))
    assert [main([command, str(path)]) for command in ("report", "explain", "audit")] == [0, 0, 0]
