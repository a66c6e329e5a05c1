"""Baselines that c33caf0 recorded, where a metric or a case file has been read otherwise since."""

import shutil

import pytest

from tests.conftest import ROOT
from tests.project import slow


def run(project, *args, **how):
    shutil.copytree(ROOT / "tests/stored/format_1/corrected", project.root, dirs_exist_ok=True)
    ran = project.run("gates.py", "--evalgate", *args, **how)
    return {gate["id"].partition("::test_")[2]: gate for gate in ran.result["gates"]}


def kinds(gate):
    return {finding["kind"] for finding in gate["findings"]}


def test_an_unchanged_system_passes_where_there_is_text_to_score_again(project):
    gates = run(project)
    for name in ("days[text]", "nested"):
        assert (gates[name]["verdict"], gates[name]["edited"]) == ("pass", [])
        assert {metric["delta"] for metric in gates[name]["metrics"] if metric["n"]} == {0}
    for name in ("days[none]", "cached"):  # as they were recorded, these scores are better
        assert (gates[name]["verdict"], "metric_corrected" in kinds(gates[name])) == (
            "regressed",
            True,
        )


@pytest.mark.parametrize("name", ["days[text]", slow("nested")])
def test_a_worse_system_still_fails(project, name):
    gate = run(project, "-k", name.partition("[")[0], env={"WORSE": "1"})[name]
    assert (gate["verdict"], "metric_corrected" in kinds(gate)) == ("regressed", False)
