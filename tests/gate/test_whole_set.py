"""Macro-F1, percentiles and floors on slices. The audit must agree on every row."""

from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import f1_score

from pytest_evalgate.gate.base_branch import loosened
from pytest_evalgate.records.result import Kind
from pytest_evalgate.records.settings import Settings
from tests.audit.forging import claim_a_pass, false_claims, forged, result_of
from tests.scored import ERROR, METRIC_ERROR, Refused, Row, Run, control, gate, put, table, varied

KINDS = {Kind.CLASSES_MOVED, Kind.NEAR_MISS}
# Cases 0 to 4 are of the class "five", and 5 to 14 of "ten".
CLASSES = ["five"] * 5 + ["ten"] * 10 + ["big"] * 45 + ["other"] * 20
FIVE, TEN = range(5), range(5, 15)


def _score(said, due):
    if isinstance(said, list):
        return [_score(one, due) for one in said]
    return said if said in (ERROR, METRIC_ERROR) or isinstance(said, Refused) else int(said == due)


class Labelled(Run):
    """Its scores are the predicted labels."""

    def build(self, direction, shared_specs):
        scores = list(map(_score, self.scores, CLASSES))
        spec = {"score": {"statistic": "macro_f1"}}
        run = Run.build(replace(self, scores=scores), "higher", spec)

        def labelled(case):
            due, said = CLASSES[row := int(case.id[1:])], self.scores[row]
            trials = [
                replace(trial, labels={"score": [due, got]}) if got in CLASSES else trial
                for trial, got in zip(case.trials, np.atleast_1d(said).tolist(), strict=True)
            ]
            return replace(case, trials=trials, expected=[due.title()])

        return replace(run, cases=list(map(labelled, run.cases)))


def lost(cases, to="big", rounds=None, **run):
    said = put(CLASSES, to, cases)
    return Labelled([[one] * rounds for one in said] if rounds else said, **run)


def f1_of(said):
    return f1_score(CLASSES, said, labels=sorted({*CLASSES}), average="macro")


RIGHT, NAMED = lost(()), "warning classes_moved"
P10, LOW = {"score": {"statistic": "p10"}}, range(0, 100, 6)
OPEN_P1 = {"score": {"statistic": "p1", "low": None, "reads": "cost"}}
SMOOTH = [0.5 + i / 400 for i in range(100)]
TAGGED = {"tags": {"billing": range(4)}}

# fmt: off
OF_CLASSES = [
    Row("no change", lost([20], "ten"), lost([20], "ten"), "pass", shows={"score.p_value": 1.0}),
    Row("a class of ten is lost", RIGHT, lost(TEN), "regressed", "regressed drop", NAMED,
        shows={"score.current_mean": f1_of(lost(TEN).scores), "score.p_value": 2 / 2**10}),
    Row("a class of five can't be proved, and is named", RIGHT, lost(FIVE), "pass", NAMED,
        "warning near_miss"),
    Row("a floor holds it", RIGHT, lost(FIVE), "regressed", "regressed floor", NAMED,
        "warning near_miss", floors={"score": 0.9}),
    Row("a class of ten is won", lost(TEN), RIGHT, "pass", shows={"score.status": "improved"}),
    Row("to errors", RIGHT, lost(TEN, ERROR), "regressed", "regressed drop", NAMED,
        max_error_rate=0.5, shows={"score.current_mean": 0.75}),
    Row("to refusals", RIGHT, lost(TEN, Refused(1)), "regressed", "regressed drop", NAMED),
    Row("to a metric that fails", RIGHT, lost(TEN, METRIC_ERROR), "invalid", "invalid lost_scores",
        max_error_rate=0.5),
    Row("a class that fails on both sides still counts", lost(FIVE, ERROR), lost(FIVE, ERROR),
        "pass", max_error_rate=0.5, shows={"score.current_mean": 0.75}),
    Row("in two groups it proves nothing", lost((), group_size=5), lost(TEN, group_size=5), "pass",
        NAMED, shows={"score.p_value": 0.5}),
    Row("against four recorded runs", lost((), rounds=4), lost(TEN), "regressed", "regressed drop",
        NAMED),
    Row("recording again hides nothing", lost(TEN), lost(TEN), "regressed", "regressed drop",
        "regressed drop_against_base", NAMED, base=RIGHT),
    Row("nor from the anchor", lost(TEN), lost(TEN), "regressed", "regressed drop",
        "regressed drop_against_anchor", NAMED, anchor=RIGHT),
    Row("a control", RIGHT, RIGHT, "pass", controls=[control(lost(TEN))],
        shows={"control.outcome": "detected", "target.control_mean": f1_of(lost(TEN).scores)}),
    Row("five cases could never show a drop", lost((), left_out=range(5, 80)),
        lost(FIVE, left_out=range(5, 80)), "invalid", "invalid too_few", NAMED),
]
OF_SCORES = [
    Row("the tail falls, and the mean rises", SMOOTH, put([s + 0.2 for s in SMOOTH], 0.1, LOW),
        "regressed", "regressed drop", specs=P10),
    Row("the top falls, and the tail stays", SMOOTH, put(SMOOTH, 0.6, range(50, 100)), "pass",
        specs=P10, shows={"score.delta": 0.0}),
    Row("all of 20 equal cases fall", [0.9] * 20, [0.3] * 20, "regressed", "regressed drop",
        specs=P10),
    Row("too few fall to be sure", SMOOTH[:30], put(SMOOTH[:30], 0.1, range(26, 30)), "pass",
        "warning near_miss", specs=P10),
    Row("failures lengthen the tail of an open range", SMOOTH, put(SMOOTH, ERROR, LOW), "regressed",
        "regressed drop", specs=OPEN_P1, max_error_rate=0.5),
    Row("a tail that is at its worst can't fall", put(SMOOTH, 0, LOW), [0] * 50 + SMOOTH[50:],
        "invalid", "invalid blind", specs=P10),
    Row("a floor is on the percentile", SMOOTH, SMOOTH, "regressed", "regressed floor", specs=P10,
        floors={"score": 0.55}),
    Row("a slice is under its floor", varied(30), Run(put(varied(30), 0.2, [0, 1]), **TAGGED),
        "regressed", "regressed floor score[billing]",
        floors={"score[billing]": 0.4, "score": 0.4}),
    Row("a slice is over it", varied(30), Run(varied(30), **TAGGED), "pass",
        floors={"score[billing]": 0.4}),
    Row("a slice has no case", varied(30), Run(varied(30), **TAGGED), "invalid", "invalid floor",
        floors={"score[biling]": 0.4}),
]
# fmt: on
ROWS = OF_CLASSES + OF_SCORES


def check(row, direction):
    row.check(row.decide(direction), KINDS)
    written = result_of(row, direction)
    assert not false_claims(written)
    assert bool(false_claims(forged(written, claim_a_pass))) is (row.verdict != "pass")


@pytest.mark.parametrize("row", OF_CLASSES, ids=lambda row: row.name)
def test_macro_f1(row):
    check(row, "higher")


@table(OF_SCORES)
def test_percentiles_and_floors(row, direction):
    if direction == "lower" and row.specs:  # the bad tail is then the other one
        spec, row = row.specs["score"], copy(row)
        row.specs = {"score": spec | {"statistic": f"p{100 - int(spec['statistic'][1:])}"}}
    check(row, direction)


def test_a_pass_names_the_lost_class_and_where_it_went():
    result = Row("", RIGHT, lost(FIVE), "").decide()
    assert "Five lost half or more of its cases" in result.headline
    assert any("Five as Big (0 to 5 cases)" in warning for warning in result.warnings)
    assert -result.metric("score").delta < Row("", RIGHT, RIGHT, "").decide().metric("score").mde


def test_the_audit_finds_a_forged_p_and_a_forged_label():
    result = result_of(Row("", RIGHT, lost(TEN), ""))
    assert false_claims(forged(result, lambda g: g["metrics"][0].update(p_value=0.003)))

    def relabel(gate):
        gate["runs"]["candidate"]["cases"][5]["trials"][0]["labels"]["score"][1] = "other"

    assert false_claims(forged(result, relabel))


def test_lowering_a_slices_floor_loosens_the_gate():
    def with_floor(floor):
        strictness = Settings(floors={"score[billing]": floor}).strictness()
        return Run(varied(20), recorded={"strictness": strictness}).build("higher", {})

    assert loosened(with_floor(0.4), with_floor(0.3)) == ["floors of score[billing] 0.4 -> 0.3"]
    assert not loosened(with_floor(0.4), with_floor(0.5))


LATENCY = {"statistic": "p95", "direction": "lower", "high": None, "reads": "cost"}


def test_a_percentile_is_of_all_runs():
    before, after = np.random.default_rng(0).lognormal(size=(2, 50, 3))
    found = gate(before, after, spec=LATENCY).metric("score")
    assert [found.baseline_mean, found.current_mean] == pytest.approx(
        [np.percentile(before, 95), np.percentile(after, 95)]
    )


@pytest.mark.slow
def test_a_percentiles_interval_holds_the_true_change():
    rng, true = np.random.default_rng(0), np.exp(1.645 * 0.5) * 0.5
    draws = (rng.lognormal(0, 0.5, (2, 200)) for _ in range(200))
    found = [gate(a, 1.5 * b, spec=LATENCY).metric("score") for a, b in draws]
    assert np.mean([m.ci_low <= true <= m.ci_high for m in found]) >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_worse_is_never_greener(seed):
    rng = np.random.default_rng(seed)
    before = rng.lognormal(0, 0.3, 60)
    after, said = 2 * before, put(CLASSES, "big", TEN)
    for _ in range(12):
        after = after * np.where(rng.random(60) < 0.1, 10 ** rng.uniform(0, 6), 1)
        for row in rng.choice(80, 4):
            said[row] = str(rng.choice(sorted({*CLASSES, "none"} - {CLASSES[row]})))
        assert gate(before, after, spec=LATENCY).verdict == "regressed"
        assert Row("", RIGHT, Labelled(said), "").decide().verdict == "regressed"
