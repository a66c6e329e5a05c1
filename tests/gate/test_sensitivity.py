"""A gate that could not have seen a drop does not pass."""

from pytest_evalgate.records.result import Kind
from tests.scored import METRIC_ERROR, Row, Run, put, right, table, varied

KINDS = {
    Kind.BLIND,
    Kind.TOO_FEW,
    Kind.EMPTY_SLICE,
    Kind.SMALL_SLICE,
    Kind.LOST_SCORES,
    Kind.MAX_MDE,
    Kind.MARGIN,
    Kind.SMALL_SUITE,
    Kind.TEST_REPLACED,
    Kind.EAGER_TEST,
}
SAME = varied(30)
TWO = {"score": SAME, "other": SAME}
SPARSE = TWO | {"other": put(SAME, None, range(26))}
TOO_FEW = ("invalid", "invalid too_few score")
WEAK = ("invalid", "invalid max_mde score")
MISSED = ("invalid", "invalid margin score")
EAGER = ("pass", "warning eager_test")


def unchanged(name, run, *expected, **scene):
    return Row(name, run, run, *expected, **scene)


def many(metrics):
    return {f"m{index}": varied(201) for index in range(metrics)}


# fmt: off
ROWS = [
    unchanged("five pairs", SAME[:5], "pass"),
    unchanged("four pairs", SAME[:4], *TOO_FEW),
    Row("as many as min_paired_samples", SAME, varied(30, -0.3), "regressed", "regressed drop",
        min_paired_samples=30),
    Row("fewer than min_paired_samples", SAME, varied(30, -0.3), *TOO_FEW, min_paired_samples=31,
        shows={"score.status": "too_few"}),
    unchanged("five groups", Run(right(60), group_size=12), "pass"),
    Row("four groups", right(60), Run(right(60, range(10)), group_size=15), *TOO_FEW,
        shows={"score.groups": 4}),
    unchanged("too few for one metric of two", SPARSE, "pass", "warning too_few other"),
    unchanged("too few for an advisory metric", SPARSE, "pass", advisory=["other"]),
    Row("no metric applies", None, [None] * 30, *TOO_FEW, recording=True),
    Row("a baseline at its worst", [0] * 30, SAME, "invalid", "invalid blind"),
    Row("a baseline with one case to lose", right(30, range(29)), SAME, "pass"),
    unchanged("the answer rate alone could fall", {"score": [0] * 30, "answer_rate": right(30)},
        "invalid", "invalid blind"),
    Row("an invalid run is not called weak too", SAME[:10], SAME[:4],
        "invalid", "invalid cases_changed"),

    unchanged("a gated slice of five", Run(SAME, tags={"zh": range(5)}), "pass",
        gated_slices=["zh"]),
    unchanged("a gated slice of four", Run(SAME, tags={"zh": range(4)}),
        "invalid", "invalid too_few score[zh]", gated_slices=["zh"]),
    unchanged("a gated slice of none", Run(SAME, tags={"zh": range(5)}),
        "invalid", "invalid empty_slice", gated_slices=["en"]),

    Row("a lost score that could hide nothing", SAME, put(SAME, None, [0]),
        "pass", "warning lost_scores score"),
    Row("lost scores that could hide a drop", SAME, put(SAME, None, range(6)),
        "invalid", "invalid lost_scores score", "warning lost_scores score"),
    Row("so could a metric's errors", right(60), put(right(60, range(3)), METRIC_ERROR, [58, 59]),
        "invalid", "invalid lost_scores score"),
    Row("a metric's errors that could not", right(60), put(right(60), METRIC_ERROR, [58, 59]),
        "pass"),
    Row("over a fifth is lost", SAME, put(SAME, None, range(7)),
        "invalid", "invalid lost_scores score"),
    Row("an advisory metric loses its scores", TWO, SPARSE, "pass", advisory=["other"]),
    unchanged("scores that were never there", put(SAME, None, range(20)), "pass"),

    unchanged("ten cases can't meet max_mde", right(10), *WEAK, max_mde=0.1),
    unchanged("a hundred can", right(100), "pass", max_mde={"score": 0.1}),
    # Four of ten must break, and do 4 times in 5 if each breaks with a chance of 0.484.
    unchanged("just under max_mde", right(10), "pass", max_mde=0.484),
    unchanged("just over max_mde", right(10), *WEAK, max_mde={"score": 0.483}),
    unchanged("one metric on 30 cases", right(30), "pass", max_mde=0.18),
    unchanged("a steady one takes no alpha from it", {"score": right(30), "other": right(30)},
        "pass", max_mde={"score": 0.18}),
    Row("a noisy one does", {"score": right(30), "other": SAME},
        {"score": right(30), "other": varied(30, 0.1, -0.1)}, *WEAK, max_mde={"score": 0.18}),
    unchanged("a gated slice too small to guard", Run(right(60), tags={"zh": range(6)}),
        "pass", "warning small_slice score[zh]", gated_slices=["zh"]),
    unchanged("a listed measure scores no case", TWO | {"other": [None] * 30},
        "invalid", "invalid metric_unused other", "warning too_few other", quality=["other"]),
    Row("max_mde only warns in a recording", None, right(10), "pass", "warning max_mde score",
        max_mde=0.1, max_broken=0, recording=True),
    Row("a drop that shows is not called weak", right(10), right(10, range(8)),
        "regressed", "regressed drop", max_mde=0.1, margin=0.05),

    unchanged("ten cases can't meet a margin", right(10), *MISSED, margin=0.05),
    unchanged("a hundred meet it", right(100), "pass", margin=0.05),
    Row("not if three of them break", right(100), right(100, range(3)), *MISSED, margin=0.05),
    Row("three that are mended meet it", right(100, range(3)), right(100), "pass", margin=0.05),
    # The interval of this change ends at -0.048.
    Row("noise inside the margin", SAME, varied(30, -0.11, 0.09), "pass", margin=0.049),
    Row("noise beyond the margin", SAME, varied(30, -0.11, 0.09), *MISSED, margin=0.047),
    # Thirty unchanged cases leave room for 0.116 of them to break unseen.
    Row("one slip, and room for rare breaks", [0.6] * 30, [0.3] + [0.6] * 29, *MISSED, margin=0.12),
    Row("one gain, and room for rare breaks", [0.6] * 30, [0.9] + [0.6] * 29, "pass", margin=0.12),
    Row("a margin only warns in a recording", None, right(10), "pass", "warning margin score",
        margin=0.05, max_broken=0, recording=True),

    Row("over 5% could break unnoticed", None, right(59), "pass", "warning small_suite",
        recording=True),
    Row("5% could break unnoticed", None, right(60), "pass", recording=True),
    Row("a small suite with max_broken", None, right(10), "pass", recording=True, max_broken=0),

    unchanged("McNemar's test on pass/fail scores", right(30), "pass", test="mcnemar"),
    unchanged("McNemar's test on graded scores", SAME, "pass", "note test_replaced score",
        test="mcnemar"),
    unchanged("McNemar's test on groups", Run(right(30), group_size=2),
        "pass", "note test_replaced score", test="mcnemar"),
    unchanged("the bootstrap on 200 cases", varied(200), *EAGER, test="bootstrap"),
    unchanged("the bootstrap on 201 cases and five metrics", many(5), "pass", test="bootstrap"),
    unchanged("the bootstrap on six metrics", many(6), *EAGER, test="bootstrap"),
]
# fmt: on


@table(ROWS)
def test_whether_the_gate_could_have_seen_a_drop(row, direction):
    row.check(row.decide(direction), KINDS)
