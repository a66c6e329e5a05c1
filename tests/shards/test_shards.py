"""--evalgate-shard and `evalgate merge`."""

import io
from contextlib import chdir, redirect_stderr, redirect_stdout

import pytest

from pytest_evalgate import controls, metrics
from pytest_evalgate.cli import main
from tests.project import Ran, knows, questions, strict_json


def shards(project, count, *flags):
    paths = []
    for index in range(1, count + 1):
        ran = project.run(*flags or ["--evalgate"], f"--evalgate-shard={index}/{count}")
        assert ran.status == 0, ran.output
        paths.append(project.result_file.rename(project.root.parent / f"{index}-{count}.json"))
    return paths


def evalgate(project, *arguments):
    said = io.StringIO()
    with chdir(project.root), redirect_stdout(said), redirect_stderr(said):
        status = main([str(argument) for argument in arguments])
    result = strict_json(project.result_file) if project.result_file.exists() else None
    return Ran(status, f"=== evalgate ===\n{said.getvalue()}", result)


def merge(project, *parts):
    project.result_file.unlink(missing_ok=True)
    return evalgate(project, "merge", *parts, "-o", project.result_file)


@pytest.fixture
def recorded(project):
    project.record_once(
        __name__, knows(wrong=[0]), cases=questions(20), metrics=[metrics.exact_match()]
    )
    return project


def test_a_shard_gives_no_verdict_and_the_merge_does(recorded):
    recorded.gate(knows(wrong=range(12)))
    part = recorded.run("--evalgate", "--evalgate-shard=1/2")
    assert (part.status, part.verdict) == (0, "invalid")
    assert part.found("invalid", "shard", "evalgate merge")
    merged = merge(recorded, *shards(recorded, 2)[::-1])
    assert (merged.status, merged.verdict, merged.metric()["n"]) == (1, "regressed", 20)


def test_shards_run_each_case_once_and_split_no_group(project):
    cases = [case | {"group": f"g{i % 9}"} for i, case in enumerate(questions(30))]
    project.gate(knows(), cases=cases, metrics=[metrics.exact_match()])
    ran = [strict_json(p)["gates"][0]["runs"]["candidate"]["cases"] for p in shards(project, 3)]
    assert sorted(case["id"] for part in ran for case in part) == [case["id"] for case in cases]
    assert sum(len({case["group"] for case in part}) for part in ran) == 9


def test_a_missing_doubled_or_foreign_shard_is_invalid(recorded):
    first, second = shards(recorded, 2)
    whole = recorded.root.parent / "whole.json"
    assert recorded.check().verdict == merge(recorded, first, second).verdict == "pass"
    recorded.run("--evalgate", f"--evalgate-json={whole}", json=False)
    thirds = shards(recorded, 3)
    for parts, why in [
        ([first], ["2/2", "missing"]),
        ([first, second, first], ["1/2", "twice"]),
        ([first, thirds[1]], ["different runs"]),
        ([first, second, whole], ["no shard"]),
    ]:
        merged = merge(recorded, *parts)
        assert (merged.status, merged.verdict) == (3, "invalid")
        assert merged.found("invalid", "shards_mismatch", *why)


@pytest.mark.parametrize(
    "change",
    [
        {"cases": questions(21)},
        {"config": {"k": 2}},
        {"metrics": [metrics.token_f1()]},
        {"seed": 1},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_shard_of_another_gate_setting_is_foreign(recorded, change):
    first = shards(recorded, 2)[0].rename(recorded.root.parent / "earlier.json")
    recorded.gate(**change)
    merged = merge(recorded, first, shards(recorded, 2)[1])
    assert merged.verdict == "invalid"
    assert merged.found("invalid", "shards_mismatch", "different runs")


def test_more_shards_than_cases(project):
    settings = {"metrics": [metrics.exact_match()], "controls": [controls.swap_answers()]}
    project.record(knows(wrong=[0]), cases=questions(6), **settings)
    whole, merged = project.check(), merge(project, *shards(project, 7))
    assert (merged.status, merged.gate["cases"]) == (0, 6)
    assert merged.gate["controls"] == whole.gate["controls"]


def test_recording_through_shards_writes_the_same_baseline(project):
    project.record(
        knows(wrong=[0], raises=[5]),
        cases=questions(24),
        metrics=[metrics.exact_match()],
        controls=[controls.swap_answers()],
    )
    alone = project.baseline.read_bytes()
    project.baseline.unlink()
    parts = shards(project, 3, "--evalgate-update")
    assert merge(project, *parts[:2]).status == 3
    assert not project.baselines
    assert merge(project, *parts).status == 0
    assert project.baseline.read_bytes() == alone


def test_a_drop_in_merged_shards_can_be_accepted(recorded):
    recorded.gate(knows(wrong=range(12)))
    assert merge(recorded, *shards(recorded, 2)).status == 1
    assert evalgate(recorded, "record", recorded.result_file, "--accept", "cheaper").status == 0
    assert strict_json(recorded.baseline)["accepted"]["reason"] == "cheaper"
    assert recorded.check().verdict == "pass"


def test_a_shard_that_spent_its_budget_makes_the_merge_invalid(recorded):
    recorded.gate(budget={"seconds": 0})
    merged = merge(recorded, *shards(recorded, 2))
    assert (merged.status, merged.found("invalid", "budget")) == (3, True)


def test_a_file_that_is_no_result_is_bad_input(recorded):
    merged = merge(recorded, recorded.baseline)
    assert (merged.status, merged.says("this is a baseline, not a result")) == (2, True)


@pytest.mark.parametrize("given", ["0/2", "3/2", "2", "a/b"])
def test_a_bad_shard_is_a_usage_error(recorded, given):
    ran = recorded.run("--evalgate", f"--evalgate-shard={given}")
    assert (ran.status, "from 1/n to n/n" in ran.output) == (4, True)
