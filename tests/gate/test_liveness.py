"""A metric that can't move is flagged, and never makes a gate green."""

from pytest_evalgate.records.result import Kind
from tests.scored import ERROR, Refused, Row, control, put, right, table, varied

KINDS = {Kind.DEAD, Kind.SATURATED, Kind.INSENSITIVE}
SAME = varied(40)
DEAD = {"unmoved": ["judge"], "shows": {"judge.liveness": "dead"}}
SATURATED = {"shows": {"judge.liveness": "saturated"}}


def judged(judge, score=SAME):
    return {"score": score, "judge": judge if isinstance(judge, list) else [judge] * 40}


# fmt: off
ROWS = [
    Row("it varies", judged(SAME), judged(SAME), "pass", unmoved=["judge"],
        shows={"judge.liveness": "unproven"}),
    Row("one case differs", judged(1), judged(right(40, [0])), "pass", unmoved=["judge"],
        shows={"judge.liveness": "unproven"}),
    Row("always best, and the probe moves it", judged(1), judged(1),
        "pass", "note saturated judge", **SATURATED),
    Row("always worst, and the probe moves it", judged(0), judged(0),
        "pass", "warning saturated judge", **SATURATED),
    Row("always best, and a control moves it", judged(1), judged(1),
        "pass", "note saturated judge", controls=[control(judged(0, [0] * 40))],
        unmoved=["judge"], **SATURATED),
    Row("a guard that never fires", judged(1), judged(1), "pass", "warning dead judge", **DEAD),
    Row("a dead measure of quality", judged(1), judged(1), "invalid", "invalid dead judge",
        quality=["judge"], **DEAD),
    Row("a judge that broke high is no improvement", judged(SAME), judged(1),
        "invalid", "invalid dead judge", **DEAD),
    Row("a judge that broke low is no drop", judged(right(40, [0])), judged(0),
        "invalid", "invalid dead judge", floors={"judge": 0.5}, max_broken=0, **DEAD),
    Row("an advisory judge that broke", judged(SAME), judged(1), "pass", "warning dead judge",
        advisory=["judge"], **DEAD),
    Row("a judge that had no scores before", judged(None), judged(1),
        "pass", "warning dead judge", **DEAD),
    Row("refusals and errors are no sign of life", None,
        judged(put(put([1] * 40, Refused(1), range(5)), ERROR, [9])),
        "pass", "warning dead judge", recording=True, **DEAD),
    Row("a dead metric alone passes no gate", right(40), right(40),
        "invalid", "invalid blind", "warning dead score", unmoved=["score"]),
    Row("a system that now fails every case", right(40, [0]), [0] * 40,
        "regressed", "regressed drop score", "warning saturated score"),
    Row("metrics in one state share a finding", judged(1, right(40)), judged(1, right(40)),
        "pass", "note saturated score judge"),
    Row("a constant cost is not flagged", judged(0.5), judged(0.5), "pass", unmoved=["judge"],
        specs={"judge": {"reads": "cost"}}, shows={"judge.liveness": "unproven"}),
    Row("a constant answer rate is not flagged", None, {"score": SAME, "answer_rate": right(40)},
        "pass", unmoved=["answer_rate"], recording=True,
        shows={"answer_rate.liveness": "saturated"}),

    Row("a control moves one metric and not the other", judged(SAME), judged(SAME),
        "pass", "warning insensitive judge", controls=[control(judged(SAME, varied(40, -0.3)))],
        shows={"score.liveness": "proven", "judge.liveness": "insensitive"}),
    Row("a control that moves nothing singles out no metric", judged(SAME), judged(SAME),
        "invalid", "invalid control", controls=[control(judged(SAME))],
        shows={"judge.liveness": "unproven"}),

    Row("constant in both score files", judged(1), judged(1), "pass", "warning dead judge",
        score_files=True),
    Row("constant in the newer score file", judged(SAME), judged(1),
        "pass", "warning saturated judge", score_files=True),
]
# fmt: on


@table(ROWS)
def test_whether_a_metric_is_alive(row, direction):
    row.check(row.decide(direction), KINDS)
