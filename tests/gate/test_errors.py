"""No case is dropped in silence when the task or a metric fails."""

from pytest_evalgate.records.result import Finding, Kind
from tests.scored import ERROR, METRIC_ERROR, Row, put, right, table, varied

KINDS = {Kind.TASK_ERRORS, Kind.METRIC_ERRORS, Kind.DROP_BY_ERRORS}
ALLOWED = ("pass", "warning task_errors")
OUTAGE = ("invalid", "invalid task_errors")
BY_ERRORS = "warning drop_by_errors score"
TWO = {"score": varied(30), "other": varied(30)}


def failing(count, errors, error):
    return put(right(count), error, range(errors))


# fmt: off
ROWS = [
    *(
        Row(f"{errors} {kind} in {count}, {settings}", right(count), failing(count, errors, error),
            verdict, f"{level} {kind}", **settings)
        for error, kind in [(ERROR, "task_errors"), (METRIC_ERROR, "metric_errors score")]
        for count, errors, settings, verdict, level in [
            (10, 1, {}, "pass", "warning"),
            (10, 2, {}, "invalid", "invalid"),
            (60, 3, {}, "pass", "warning"),
            (60, 4, {"alpha": 0.01}, "invalid", "invalid"),
            (10, 2, {"max_error_rate": 0.2}, "pass", "warning"),
            (10, 3, {"max_error_rate": 0.2}, "invalid", "invalid"),
            (60, 1, {"max_error_rate": 0}, "invalid", "invalid"),
        ]
    ),
    Row("the allowance counts calls, not cases", [[1] * 4] * 10,
        [[ERROR, 1, 1, 1]] * 2 + [[1] * 4] * 8, *ALLOWED, shows={"errors": 2}),
    Row("raising on the hardest cases does not lift the mean", right(30, wrong=range(3)),
        right(30, errors=range(3)), *ALLOWED, max_error_rate=0.2,
        shows={"score.n": 30, "score.current_mean": 0.9}),
    Row("the baseline's errors score worst too", right(20, errors=[3]), right(20), "pass",
        shows={"score.n": 20, "score.baseline_mean": 0.95, "score.current_mean": 1}),
    Row("an error scores the worst end of any range", [5] * 20, [ERROR] + [5] * 19, *ALLOWED,
        specs={"score": {"low": 1, "high": 5}}, shows={"score.current_mean": (1 + 95) / 20}),
    Row("an error has no score where the range has no worst end", [5] * 20, [ERROR] + [5] * 19,
        *ALLOWED, specs={"score": {"low": None, "high": 5}}, shows={"score.n": 19}),

    Row("a drop that allowed errors caused", right(40), right(40, errors=range(8)),
        "regressed", "regressed drop score", "warning task_errors", BY_ERRORS, max_error_rate=0.5),
    Row("a drop that one error too many caused", right(60), right(60, errors=range(4)),
        *OUTAGE, BY_ERRORS),
    Row("every call fails", right(40), [ERROR] * 40, *OUTAGE),
    Row("a real drop beside an allowed error", right(40), right(40, range(1, 30), errors=[0]),
        "regressed", "regressed drop score", "warning task_errors"),
    Row("a real drop beside too many errors", right(40), right(40, range(3, 30), errors=range(3)),
        "regressed", "regressed drop score", "invalid task_errors"),
    Row("the baseline's errors do not hide a real drop", right(100, errors=range(94, 100)),
        right(100, range(30, 36), errors=range(30)),
        "regressed", "regressed drop score", "invalid task_errors"),
    Row("a fault of the run itself", right(30), right(30), "invalid", "invalid budget",
        known=[Finding.of("invalid", Kind.BUDGET, "spent")]),

    Row("a metric's error leaves its case out", right(20), failing(20, 1, METRIC_ERROR),
        "pass", "warning metric_errors score",
        shows={"score.n": 19, "score.errors": 1, "score.current_mean": 1}),
    Row("an advisory metric may fail on any number", TWO,
        TWO | {"other": put(varied(30), METRIC_ERROR, range(20))},
        "pass", "warning metric_errors other", advisory=["other"]),
]
# fmt: on


@table(ROWS)
def test_what_errors_do_to_the_verdict(row, direction):
    row.check(row.decide(direction), KINDS)
