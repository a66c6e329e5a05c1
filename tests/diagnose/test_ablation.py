from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from pytest_evalgate.diagnose.analyses import diagnose
from pytest_evalgate.records.settings import Settings
from tests.diagnose.built import cell, diagnosed, said, tagged
from tests.scored import run_of


def ablated(harm, names="ab", ablate=True):
    """Every setting goes from 0 to 1. `harm` maps the settings at 1 to the drop in the score."""
    rng = np.random.default_rng(0)
    difficulty = rng.uniform(0.7, 0.9, 40)

    def scores(drop):
        return difficulty - drop + rng.normal(0, 0.02, 40)

    mixes = [m for m in product([0, 1], repeat=len(names)) if len(names) <= 4 or m.count(0) < 2]
    levels = [dict(zip(names, m, strict=True)) for m in sorted({*mixes, (0,) * len(names)})]
    cells = [cell(scores(harm({n for n in own if own[n]})), "ablation", **own) for own in levels]
    baseline = replace(run_of(scores(0)), config=levels[0])
    return diagnosed(baseline, replace(cells[-1].run, config=levels[-1]), cells if ablate else ())


@pytest.mark.parametrize(
    ("harm", "names", "cause", "culprits", "words"),
    [
        (lambda new: 0.3 * ("b" in new), "ab", "one", "b", "It was b: changing it alone"),
        (lambda new: 0.3 * ("c" in new), "abcd", "one", "c", "It was c"),
        (lambda new: 0.3 * ("e" in new), "abcdef", "one", "e", "It was e: changing it on top"),
        (lambda new: 0.3 * ("b" in new) - 0.1 * ("a" in new), "ab", "one", "b", "It was b"),
        (lambda new: 0.2 * ("b" in new) * len(new), "ab", "one", "b", "With it, a adds"),
        (lambda new: 0.3 * ({"a", "b"} <= new), "ab", "together", "ab", "It takes both"),
        (lambda new: 0.3 * ({"a", "c"} <= new), "abc", "together", "ac", "It takes both"),
        (lambda new: 0.1 * len(new), "ab", "each", "ab", "More than one setting"),
        (lambda new: 0.3 * bool(new), "ab", "each", "ab", "More than one setting"),
        (lambda new: 0.3, "ab", "code", "", "Not the settings"),
        (
            lambda new: 0.2 + 0.2 * ("a" in new),
            "ab",
            "one",
            "a",
            "With the old values it still goes",
        ),
    ],
)
def test_a_drop_is_traced(harm, names, cause, culprits, words):
    gate = ablated(harm, names)
    (found,) = gate.diagnosis.ablations
    assert (found.cause, sorted(found.culprits)) == (cause, list(culprits))
    assert words in said(gate)
    assert "--evalgate-ablate" not in said(gate)


def test_without_cells_no_setting_is_blamed():
    report = said(ablated(lambda new: 0.3 * ("b" in new), ablate=False))
    assert "no single one can be blamed" in report
    assert "pytest --evalgate --evalgate-ablate test_bot.py::test_bot" in report


@pytest.mark.parametrize(("names", "drop"), [("a", 0.3), ("ab", 0)])
def test_one_setting_or_a_pass_needs_no_ablation(names, drop):
    assert "blamed" not in said(ablated(lambda new: drop, names, ablate=False))


def test_a_gated_slice_is_traced_on_its_own_cases():
    def run(b):
        return [1 - b] * 10 + [b] * 10

    cells = [cell(run(b), "ablation", a=a, b=b) for a, b in product([0, 1], repeat=2)]
    baseline = replace(cells[0].run, config=cells[0].levels)
    candidate = replace(tagged(cells[3].run, [["zh"]] * 10 + [[]] * 10), config=cells[3].levels)
    gate = diagnosed(baseline, candidate, cells)
    part = replace(gate.metrics[0], name="score[zh]", slice="zh", status="regressed")
    found = diagnose(replace(gate, metrics=[*gate.metrics, part]), Settings()).diagnosis.ablations
    assert [(one.metric, one.culprits) for one in found] == [("score[zh]", ["b"]), ("score", [])]
