"""A slice that falls under a flat mean gets a warning, and fails no gate."""

from pytest_evalgate.diagnose.analyses import diagnose
from pytest_evalgate.records.result import Kind
from tests.scored import Row, Run, table

WARNED = ("pass", "warning collapsed_slice score")


def moved(tagged, rest):
    """From 0.5 on twenty cases that have a tag, and twenty that have none."""
    return [0.5] * 40, Run([tagged] * 20 + [rest] * 20, tags={"zh": range(20)})


ROWS = [
    Row("it falls by over a tenth of the range", *moved(0.39, 0.61), *WARNED),
    Row("it falls by less", *moved(0.41, 0.59), "pass"),
    Row("it rises", *moved(0.9, 0.1), "pass"),
    Row("the mean falls too", *moved(0.1, 0.5), "regressed", "regressed drop score"),
    Row(
        "it is gated",
        *moved(0.1, 0.9),
        "regressed",
        "regressed drop score[zh]",
        gated_slices=["zh"],
    ),
]


@table(ROWS)
def test_when_a_slice_has_collapsed(row, direction):
    row.check(diagnose(row.decide(direction), row.settings), {Kind.COLLAPSED_SLICE})
