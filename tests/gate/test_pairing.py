"""Which cases and metrics are compared with the baseline, and what happens to the rest."""

from dataclasses import replace

from pytest_evalgate.gate.verdict import decide
from pytest_evalgate.records.result import Kind
from pytest_evalgate.records.settings import Settings
from tests.scored import Row, Run, Scene, both_directions, ids, put, right, table, varied

KINDS = {
    Kind.CASES_CHANGED,
    Kind.METRIC_ADDED,
    Kind.METRIC_CHANGED,
    Kind.METRIC_CORRECTED,
    Kind.GATE_LOOSENED,
    Kind.METRIC_MADE_ADVISORY,
    Kind.METRIC_REMOVED,
    Kind.MODEL_MOVED,
    Kind.CONFIG_CHANGED,
}
SAME = varied(30)
TWO = {"score": SAME, "other": SAME}
FALLEN = TWO | {"other": varied(30, -0.3)}
NOTED = ("pass", "warning cases_changed")
TOO_MANY = ("invalid", "invalid cases_changed")
ADVISORY = {"other": {"advisory": True}}
CHANGED = {"other": {"fingerprint": "2"}}


def paired(n, added=(), removed=(), edited=()):
    listed = {"added": ids(added), "removed": ids(removed), "edited": ids(edited)}
    return {"score.n": n, "score.delta": 0, **listed}


def having(**recorded):
    return Run(SAME, recorded=recorded)


STRICT = {"recorded": {"strictness": Settings().strictness()}}
CORRECTED = {"specs": {"score": {"revision": 1}}, **STRICT}

# fmt: off
ROWS = [
    Row("a new tag or must_pass is no edit", right(30),
        Run(right(30), tags={"new": range(30)}, must_pass=[0]), "pass", shows=paired(30)),
    Row("a case is added", SAME, [*SAME, 0], *NOTED, shows=paired(30, added=[30])),
    Row("a case is removed", SAME, Run(SAME, left_out=[0]), *NOTED, shows=paired(29, removed=[0])),
    Row("a case is edited", SAME, Run(put(SAME, 1, [0]), edited=[0]), *NOTED,
        shows=paired(29, edited=[0])),
    Row("a fifth is removed", SAME, SAME[:24], *NOTED),
    Row("over a fifth is removed", SAME, SAME[:23], *TOO_MANY),
    Row("a fifth is edited", SAME, Run(SAME, edited=range(6)), *NOTED),
    Row("over a fifth is edited", SAME, Run(SAME, edited=range(7)), *TOO_MANY),
    Row("edits and removals add up", SAME, Run(SAME[:26], edited=range(3)), *TOO_MANY),
    Row("added cases make up for none", SAME, Run(varied(90), left_out=range(7)), *TOO_MANY),
    Row("any number may be added", SAME, SAME + [0] * 90, *NOTED),
    Row("cases that were not run are not removed", SAME, SAME[:10],
        "invalid", "invalid cases_not_run", not_run=range(10, 30), shows=paired(10)),
    Row("cases that a metric does not apply to", put(right(30), None, range(8)),
        put(right(30, range(20)), None, range(8)), "regressed", "regressed drop score",
        shows={"score.n": 22, "score.errors": 0, "score.not_applicable": 8}),

    Row("a metric is added", SAME, TWO, "pass", "warning metric_added other", shows={"other.n": 0}),
    Row("a metric is removed", TWO, SAME, "invalid", "invalid metric_removed other"),
    Row("an advisory metric is removed", TWO, SAME, "pass", specs=ADVISORY),
    Row("a changed metric is not compared", TWO, Run(FALLEN, specs=CHANGED),
        "invalid", "invalid metric_changed other", shows={"other.n": 0}),
    Row("an advisory metric is changed", TWO, Run(TWO, specs=CHANGED),
        "pass", "warning metric_changed other", specs=ADVISORY),
    Row("a metric is changed and made advisory", TWO, Run(TWO, specs=CHANGED),
        "invalid", "invalid metric_changed other", advisory=["other"]),
    Row("a metric is made advisory", TWO, TWO, "pass", "warning metric_made_advisory other",
        advisory=["other"]),
    Row("a metric stays advisory", TWO, TWO, "pass", specs=ADVISORY),
    Row("a metric with no fingerprint is compared", TWO,
        Run(FALLEN, specs={"other": {"fingerprint": None}}), "regressed", "regressed drop other"),

    Row("the same model", having(models={"a": "a-1"}), having(models={"a": "a-1"}), "pass"),
    Row("another model is asked for", having(models={"a": "a-1"}), having(models={"b": "b-1"}),
        "pass", "note config_changed"),
    Row("another model is served", having(models={"a": "a-1"}), having(models={"a": "a-2"}),
        "pass", "warning model_moved"),
    Row("the same config", having(config={"k": 1}), having(config={"k": 1}), "pass"),
    Row("a setting is changed", having(config={"k": 1}), having(config={"k": 2}),
        "pass", "note config_changed"),
    Row("a setting is added", SAME, having(config={"k": None}), "pass", "note config_changed"),
    Row("a setting is removed", having(config={"k": 1}), SAME, "pass", "note config_changed"),
    Row("a drop in a corrected metric", Run(varied(20), **STRICT),
        Run(varied(20, -0.2), **CORRECTED), "regressed", "regressed drop",
        "warning metric_corrected score"),
    Row("a correction alone", Run(varied(20), **STRICT), Run(varied(20), **CORRECTED), "pass",
        base=Run(varied(20), **STRICT)),
]
# fmt: on


@table(ROWS)
def test_what_is_compared(row, direction):
    row.check(row.decide(direction), KINDS)


@both_directions
def test_the_order_of_the_cases_plays_no_part(direction):
    runs, settings = Scene(SAME, varied(30, -0.2, 0.1, 0), bootstrap=True).build(direction)
    backwards = replace(runs, candidate=replace(runs.candidate, cases=runs.candidate.cases[::-1]))
    assert decide("gate", backwards, settings).metrics == decide("gate", runs, settings).metrics
