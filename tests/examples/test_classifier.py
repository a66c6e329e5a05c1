"""The classifier example, against its committed baseline."""

import shutil

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.slow


def test_two_lost_classes_are_red_and_named(project, public_data):
    data = public_data("xquad").parent
    shutil.copytree(ROOT / "examples/classifier", project.root / "examples/classifier")
    (project.root / "baselines").mkdir()
    for path in ROOT.glob("baselines/examples-classifier-*"):
        shutil.copy(path, project.root / "baselines")
    env = {"EVALGATE_DATA": str(data), "TOPICS_DROP": "Chloroplast,Kenya"}
    ran = project.run("--evalgate", "examples/classifier", env=env, process=True)
    found = ran.metric("macro_f1")
    assert (ran.verdict, found["status"], found["n"]) == ("regressed", "regressed", 1190)
    assert found["baseline_mean"] == pytest.approx(0.953, abs=0.001)
    (classes,) = (f for f in ran.gate["findings"] if f["kind"] == "classes_moved")
    assert classes["what"].startswith("Chloroplast and Kenya ")
