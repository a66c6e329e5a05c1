"""What `macro_f1` and `percentile` make of one case, and what they refuse."""

import pytest

from pytest_evalgate import Case, Output, metrics
from pytest_evalgate.records.errors import InputError


@pytest.mark.parametrize(
    ("expected", "text", "labels"),
    [
        ("Card lost", ' "card  lost."\n', ("card lost", "card lost")),
        ("C++", "C#", ("c++", "c#")),
        (".NET", "net", (".net", "net")),
        (3, "3", ("3", "3")),
        (False, "False", ("false", "false")),
        (["refund", "return"], "Return", ("refund", "refund")),
        ("spam", "not spam", ("spam", "not spam")),
    ],
)
def test_the_text_is_the_predicted_label(expected, text, labels):
    score = metrics.macro_f1()(Case(id="1", input="", expected=expected), Output(text))
    assert (score.expected, score.predicted, score.value) == (*labels, labels[0] == labels[1])


def test_a_case_with_no_label_is_not_scored():
    assert metrics.macro_f1()(Case(id="1", input=""), Output("spam")) is None


def test_a_percentile_keeps_all_of_its_metric_but_the_name():
    slow, spent = (
        metrics.percentile(metrics.latency(), 95),
        metrics.percentile(metrics.cost(), 99.9),
    )
    assert (slow.name, slow.spec.advisory, slow.timed) == ("latency_p95", True, True)
    assert (spent.name, spent.spec.advisory, bool(spent.prepare)) == ("cost_p99.9", False, True)
    assert not metrics.percentile(metrics.latency(), 95, advisory=False).spec.advisory


def test_another_percent_under_one_name_is_another_metric():
    def brevity(case, output):
        return 1 / len(output.text)

    low, lower = (metrics.percentile(brevity, percent, name="tail") for percent in (10, 5))
    assert low.spec.fingerprint != lower.spec.fingerprint
    assert low(Case(id="1", input=""), Output("four")) == 0.25


@pytest.mark.parametrize(
    ("metric", "percent", "words"),
    [
        (metrics.latency(), 0.95, "such as 95"),
        (metrics.latency(), 100, "such as 95"),
        (metrics.latency(), "95", "such as 95"),
        (metrics.latency, 95, "parentheses"),
        ("latency", 95, "takes a metric"),
        (metrics.macro_f1(), 95, "whole set"),
        (lambda case, output, before: 1, 95, "two outputs"),
    ],
)
def test_what_has_no_percentile_is_refused(metric, percent, words):
    with pytest.raises(InputError, match=words):
        metrics.percentile(metric, percent)
