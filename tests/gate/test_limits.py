"""The rules that need no statistics: floors, cases that must pass, and broken cases."""

from pytest_evalgate.records.result import Kind
from tests.scored import ERROR, METRIC_ERROR, Refused, Row, Run, ids, put, right, table, varied

KINDS = {Kind.FLOOR, Kind.MUST_PASS, Kind.BROKEN_CASES}
SAME = varied(30)
THREE_WRONG = right(30, wrong=range(3))
THREE_DOWN = right(30, errors=range(3))
TWO = {"score": SAME, "other": SAME}
UNSCORED = {"score": SAME, "other": [None] * 30}
UNDER_FLOOR = ("regressed", "regressed floor score")
FAILS = ("regressed", "regressed must_pass")
UNCHECKED = ("invalid", "invalid must_pass")
OUTAGE = ("invalid", "invalid task_errors")


def vital(score, **others):
    """One more case, which must pass, and its scores on other metrics."""
    columns = {"score": score, **others}
    return Run({name: [*SAME, last] for name, last in columns.items()}, must_pass=[30])


def again(score):
    return Run([*SAME, score], left_out=range(30))


# fmt: off
ROWS = [
    Row("at the floor", THREE_WRONG, THREE_WRONG, "pass", floors={"score": 0.9}),
    Row("under the floor", THREE_WRONG, THREE_WRONG, *UNDER_FLOOR, floors={"score": 0.901}),
    Row("a drop too small to test, to the floor", right(30), THREE_WRONG,
        "pass", "warning broken_cases", floors={"score": 0.9}),
    Row("a drop too small to test, through the floor", right(30), THREE_WRONG,
        *UNDER_FLOOR, "warning broken_cases", floors={"score": 0.95}),
    Row("under the floor in a recording", None, THREE_WRONG, *UNDER_FLOOR,
        floors={"score": 0.95}, recording=True),
    Row("added cases count towards the floor", right(30), right(40, range(30, 40)), *UNDER_FLOOR,
        floors={"score": 0.8}),
    Row("an advisory metric under its floor", TWO, TWO, "pass", "warning floor other",
        floors={"other": 0.9}, advisory=["other"]),
    Row("a floor with no scores", UNSCORED, UNSCORED, "invalid", "invalid floor other",
        floors={"other": 0.5}),
    Row("an allowed error counts towards the floor", SAME, put(SAME, ERROR, [0]), *UNDER_FLOOR,
        floors={"score": 0.49}),
    Row("an outage breaks no floor and no case", right(30), THREE_DOWN, *OUTAGE,
        floors={"score": 0.95}, max_broken=0),
    Row("a whole outage leaves the floor unsaid", right(30), [ERROR] * 30, *OUTAGE,
        floors={"score": 0.95}),

    Row("must_pass at its best", SAME, vital(1), "pass"),
    Row("must_pass under its best", SAME, vital(0.99), *FAILS),
    Row("must_pass as low as in the baseline", vital(0.5), vital(0.5), *FAILS),
    Row("must_pass at its threshold", SAME, vital(0.8), "pass", must_pass_threshold=0.8),
    Row("must_pass over its threshold", SAME, vital(0.9), "pass", must_pass_threshold=0.8),
    Row("must_pass under its threshold", SAME, vital(0.79), *FAILS, must_pass_threshold=0.8),
    Row("a threshold for each metric", TWO, vital(1, other=0.6), "pass",
        must_pass_threshold={"other": 0.6}),
    Row("a metric with no threshold needs its best", TWO, vital(0.9, other=0.6), *FAILS,
        must_pass_threshold={"other": 0.6}),
    Row("must_pass ignores an advisory metric", TWO, vital(1, other=0), "pass", advisory=["other"]),
    Row("must_pass ignores a cost", TWO, vital(1, other=0), "pass",
        specs={"other": {"reads": "cost"}}),
    Row("must_pass holds a cost that is named", TWO, vital(1, other=0), *FAILS,
        specs={"other": {"reads": "cost"}}, must_pass_threshold={"other": 0.5}),
    Row("must_pass ignores a metric that does not apply", TWO, vital(1, other=None), "pass"),
    Row("must_pass misses in one repeat", SAME, vital([1, 1, 0]), *FAILS),
    Row("must_pass refuses", SAME, vital(Refused(1)), *FAILS),
    Row("must_pass misses once", SAME, vital(0.9), "pass", "warning must_pass",
        second_tries=again(1)),
    Row("must_pass misses twice", SAME, vital(0.9), *FAILS, second_tries=again(0.9)),
    Row("must_pass raises twice", SAME, vital(ERROR), *FAILS, second_tries=again(ERROR)),
    Row("must_pass in an outage", right(30), Run(THREE_DOWN, must_pass=[0]), *OUTAGE),
    Row("must_pass with no metric that applies", SAME, vital(None), *UNCHECKED),
    Row("must_pass with one metric that failed", TWO, vital(1, other=METRIC_ERROR), *UNCHECKED),
    Row("must_pass with an answer rate alone", vital(1, answer_rate=1), vital(None, answer_rate=1),
        *UNCHECKED),
    Row("must_pass scored on the second try", SAME, vital(METRIC_ERROR), "pass",
        second_tries=again(1)),

    Row("broken cases are listed on a pass", right(60), right(60, wrong=[7, 8, 9]),
        "pass", "warning broken_cases", shows={"broken": ids([7, 8, 9])}),
    Row("as many as max_broken", right(30), THREE_WRONG, "pass", "warning broken_cases",
        max_broken=3),
    Row("more than max_broken", right(30), THREE_WRONG, "regressed", "regressed broken_cases",
        max_broken=2),
    Row("mended cases are not broken", THREE_WRONG, right(30), "pass", max_broken=0),
    Row("nearly the worst is not broken", right(30), put(right(30), 0.01, [0]), "pass",
        max_broken=0),
    Row("nearly the best does not break", put(right(30), 0.99, [0]), right(30, [0]), "pass",
        max_broken=0),
    Row("an allowed error breaks its case", right(30), right(30, errors=[0]),
        "regressed", "regressed broken_cases", max_broken=0),
    Row("an advisory metric breaks no case", TWO | {"other": right(30)},
        TWO | {"other": THREE_WRONG}, "pass", max_broken=0, advisory=["other"]),
    Row("the answer rate breaks no case", {"score": SAME, "answer_rate": right(30)},
        {"score": SAME, "answer_rate": THREE_WRONG}, "pass", max_broken=0),
]
# fmt: on


@table(ROWS)
def test_floors_must_pass_and_broken_cases(row, direction):
    row.check(row.decide(direction), KINDS)
