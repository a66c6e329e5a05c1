"""The page as a document. test_html_browser.py drives it."""

import json
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_evalgate.records.case import Output
from pytest_evalgate.records.cost import ModelCall
from pytest_evalgate.records.result import MetricResult
from pytest_evalgate.records.runs import Trial
from pytest_evalgate.report import figures
from pytest_evalgate.report.case_rows import case_rows
from pytest_evalgate.report.html import render
from pytest_evalgate.report.html.excerpts import as_chat, with_differences
from pytest_evalgate.report.html.plots import Axis, forest, lines, scatter, spread
from pytest_evalgate.report.html.render import html_report
from pytest_evalgate.text.sections import LinePlot, ScatterPlot, Section
from tests import scored
from tests.diagnose.built import cell, config, diagnosed, tagged
from tests.report.samples import Page, excused, green, invalid, judged, red, result_of, run_of


def page_of(*gates, **more):
    return Page(html_report(result_of(*gates, **more)))


def test_the_verdict_comes_first_and_then_what_fell_and_what_to_do():
    gate = red()
    text = page_of(gate).text
    order = [f"REGRESSED {gate.headline}", "Metrics", "--evalgate-accept", "28 worse, 1"]
    assert sorted(order, key=text.index) == order


def test_it_refers_to_nothing_outside_and_its_policy_allows_nothing_else():
    page = page_of(red(), green())
    targets = [a[name] for _, a in page.elements for name in ("src", "href") if name in a]
    assert all(target.startswith(("#", "data:")) for target in targets)
    (policy,) = (meta["content"] for meta in page.all("meta") if "http-equiv" in meta)
    assert policy.startswith("default-src 'none';")
    assert "unsafe" not in policy


def test_only_red_gates_start_open_and_they_come_first():
    page = page_of(green(), *excused(), invalid(), red())
    assert ["open" in fold for fold in page.all("details")] == [True] * 2 + [False] * 4


def test_gates_with_no_figures_say_what_there_is():
    assert "Set-up" not in page_of(invalid()).text  # the first line has said it
    assert "INVALID no baseline" in page_of(invalid()).text
    assert "check -k" in page_of(reasons=["check -k"]).text
    assert "no per-case records" in page_of(red(runs=None)).text
    unrecorded = page_of(judged(None, run_of([0.25, 0.75], "new")))
    assert "0.500" in unrecorded.text
    assert (len(unrecorded.cases), unrecorded.all("svg")) == (2, [])


def test_a_gated_slice_has_a_mark_but_no_histogram_or_column():
    gate = red()
    part = replace(gate.metrics[0], name="score[odd]", slice="odd")
    page = page_of(replace(gate, metrics=[*gate.metrics, part]))
    assert (len(page.all("circle", "dot")), len(page.all("figure"))) == (2, 1)
    assert {len(case["scores"]) for case in page.cases} == {1}


def test_cases_start_with_the_worst_also_beyond_those_that_the_gate_names():
    assert [c["id"] for c in page_of(red()).cases] == [f"q{i}" for i in [*range(29, 1, -1), 0, 1]]


def test_a_case_with_no_answer_shows_its_ranks_or_its_error():
    run = run_of([1.0, 1.0], "")
    trials = [Trial(ranks={"d4": 3}), Trial(error="Timeout")]
    cases = [replace(case, trials=[t]) for case, t in zip(run.cases, trials, strict=True)]
    shown = page_of(judged(None, replace(run, cases=cases))).cases
    said = [dict(case["texts"])["Now"] for case in shown]
    assert said == ["Relevant: d4 at rank 3", "The task failed: Timeout"]


@given(st.lists(st.floats(-1e15, 1e15), min_size=1))
def test_an_axis_has_a_few_ticks_that_cover_its_values(values):
    ticks = [float(label) for _, label in Axis(values).ticks]
    slack = 1e-8 * max(1, *map(abs, values))
    assert 2 <= len(ticks) <= 7
    assert ticks[0] - slack <= min(values) <= max(values) <= ticks[-1] + slack


def test_the_forest_puts_worse_on_the_left_in_shares_of_each_range():
    def metric(delta, span, **more):
        ends = {"ci_low": delta - span / 10, "ci_high": delta + span / 10}
        return MetricResult(name="m", status="regressed", delta=delta, span=span, **ends, **more)

    drawn = forest(
        [
            metric(-0.2, 1),
            metric(-0.8, 4),
            metric(0.2, 1, direction="lower"),
            metric(900, 1, gated=False),
            MetricResult(name="new", status="too_few"),
        ]
    )
    at = {label: place for place, label in drawn.axis.ticks}
    assert drawn.marks == [[at["-0.3"], at["-0.2"], at["-0.1"]]] * 3 + [[100] * 3, []]
    assert at["-0.1"] < at["0"] < 100


def test_the_histogram_counts_every_compared_case_once():
    after = [1.0, 1.0, 0.8, 0.51, 0.5, 0.45]
    gate = judged(*(run_of(scores, "", direction="lower") for scores in ([0.5] * 6, after)))
    bars = spread(gate.runs.candidate.metrics[0], list(case_rows(gate)))
    assert [n for n, _ in bars.worse] == [1, 0, 0, 0, 0, 1, 0, 0, 0, 2]
    assert ([n for n, _ in bars.better], bars.same) == ([1] + [0] * 9, 1)
    assert bars.ends == ("+0.500", "-0.500")


def test_a_missing_value_breaks_a_line():
    plot = LinePlot(x_title="k", y_title="f1", x_labels="abcd", lines={"x": [0, 0.5, None, 1]})
    assert lines(plot).stretches == {"x": [[(12.5, 0), (37.5, 50)], [(87.5, 100)]]}


@pytest.mark.parametrize("values", [[0.2, 0.4], [0.3, 0.3], [None, None]])
def test_each_line_of_a_section_has_its_own_shape_or_dash(monkeypatch, values):
    named = {f"line {n}": values for n in range(12)}
    plot = LinePlot(x_title="top_k", y_title="f1", x_labels=["1", "3"], lines=named)
    monkeypatch.setattr(figures, "further_sections", lambda _: [Section(title="2x2", plot=plot)])
    page = page_of(red())
    dashes = [svg["class"].split()[-1] for svg in page.all("svg") if "viewbox" in svg]
    shapes = [path["d"] for path in page.all("path", "marker")[-12:]]
    assert len(set(zip(dashes, shapes, strict=True))) == 12
    assert "f1 by top_k" in page.text


def test_a_page_that_is_short_of_room_keeps_the_text_that_a_reader_would_open(monkeypatch):
    scores = [1] * 10 + [0.5] * 60 + [0] * 30
    before = run_of([0.5] * 100, "old")
    now = run_of(scores, "new")
    failed = replace(now.cases[50], trials=[replace(now.cases[50].trials[0], refused=True)])
    gate = judged(before, replace(now, cases=[*now.cases[:50], failed, *now.cases[51:]]))

    def page(room):
        monkeypatch.setattr(render, "ROOM_FOR_TEXT", room)
        shown = Page(html_report(result_of(gate)))
        assert [len(case["scores"]) for case in shown.cases] == [1] * 100
        return {int(case["id"][1:]) for case in shown.cases if case["texts"]}, shown.text

    whole, said = page(10**6)
    assert (len(whole), "only the scores" in said) == (100, False)
    kept, said = page(2000)
    assert {50, *range(70, 100)} <= kept <= {50, *range(70, 100), *range(10)}
    assert f"only the scores of {100 - len(kept)} cases, none of which got worse" in said
    kept, said = page(0)
    assert kept == {int(case.id[1:]) for case in gate.worst}
    assert "only the scores of 80 cases, 10 of which got worse" in said


def with_outputs(run, *outputs, **fields):
    """Every case gets a run with each of these."""
    trials = [[replace(case.trials[0], output=output) for output in outputs] for case in run.cases]
    cases = [replace(c, trials=own, **fields) for c, own in zip(run.cases, trials, strict=True)]
    return replace(run, cases=cases)


def first_case(before, now, **fields):
    old = with_outputs(run_of([1] * 6, ""), *before)
    return page_of(judged(old, with_outputs(run_of([0] * 6, ""), now, **fields))).cases[0]


def test_a_case_has_its_contexts_evidence_and_log():
    now = Output("a", contexts=["Other.", "Refunds take\nnine days. So."])
    case = first_case([Output("b")], now, evidence=["refunds take nine days", "No."], log="hello")
    assert case["details"] == [
        ["Evidence (in context 2)", "refunds take nine days"],
        ["Evidence (no context has all of it)", "No."],
        ["Context 1", "Other."],
        ["Context 2", "Refunds take\nnine days. So."],
        ["Log", "hello"],
    ]


def test_contexts_take_no_room_from_answers(monkeypatch):
    now = with_outputs(run_of([0] * 100, ""), Output("new", contexts=["x" * 1000]))
    monkeypatch.setattr(render, "ROOM_FOR_TEXT", 150_000)
    cases = page_of(judged(run_of([1] * 100, "old"), now)).cases
    assert all(dict(case["texts"])["Now"] == "new" for case in cases)
    assert [case["details"][0][0] for case in cases] == ["Context 1"] * 30 + ["Details"] * 70


def path(*names):
    steps = [[{"name": name, "arguments": {"b": 2, "a": "x"}}] for name in names]
    return Output("Done.", calls=[*(ModelCall(tool_calls=step) for step in steps), ModelCall()])


def test_an_agent_is_set_beside_the_recorded_run_that_it_follows_furthest():
    case = first_case([path("other"), path("find", "cancel", "tell")], path("find", "transfer"))
    assert case["calls"] == [
        ['1. find(a="x", b=2)'] * 2,
        ['2. cancel(a="x", b=2)', '2. transfer(a="x", b=2)'],
        ['3. tell(a="x", b=2)', "3. (answers)"],
        ["4. (answers)", ""],
    ]


def test_a_long_path_is_cut_around_the_step_where_it_parts():
    calls = first_case([path(*"a" * 90, *"b" * 90)], path(*"a" * 90, *"c" * 90))["calls"]
    assert (len(calls), calls[0][0], calls[-1][1]) == (42, "(70 earlier steps)", "(71 later steps)")
    assert [step[:5] for step in calls[21]] == ["91. b", "91. c"]


@pytest.mark.parametrize("seed", range(20))
def test_every_change_in_a_long_text_is_kept(seed):
    chance = random.Random(seed)
    old = [f"w{chance.randrange(500)}" for _ in range(20_000)]
    new, added = list(old), [f"NEW{n}" for n in range(chance.randint(1, 8))]
    for word in added:
        at = chance.randrange(len(new))
        new[at : at + chance.choice([0, 1, 30])] = [f"+{word}"]
    before, now = with_differences(" ".join(old), " ".join(new))
    assert max(len(before), len(now)) <= 5000
    assert [word for word in added if word not in now or word in before] == []


def test_chat_input_reads_as_a_chat_even_when_it_was_cut():
    parts = [{"type": "text", "text": "Hi"}]
    chat = json.dumps(
        [{"role": "system", "content": "Be kind."}, {"role": "user", "content": parts}]
    )
    assert as_chat(chat) == as_chat(f'{{"messages": {chat}}}') == "system: Be kind.\nuser: Hi"
    assert as_chat(chat[:59]) == 'system: Be kind.\n{"role": "user"'
    assert [as_chat(other) for other in ('[{"a": 1}]', "[{", "Hi")] == ['[{"a": 1}]', "[{", "Hi"]


def test_an_unchanged_flaky_case_shows_tallies_and_no_false_break():
    def run(*scores):
        trials = [Trial(scores={"score": s}, output=Output("yes" if s else "no")) for s in scores]
        plain = run_of([1] * 6, "")
        return replace(plain, cases=[replace(case, trials=trials) for case in plain.cases])

    case = page_of(judged(run(1, 1, 0), run(0, 1, 1))).cases[0]
    assert dict(case["texts"])["Before"] == dict(case["texts"])["Now"]
    assert case["reasons"] == [
        ["Runs (score)", "right in 2 of 3 runs before, and in 2 of 3 runs now"]
    ]
    assert case["details"] == [["In 2 of 3 runs before", "yes"], ["In 2 of 3 runs now", "yes"]]


def test_a_missed_floor_marks_its_row_and_puts_the_lowest_first():
    scores = scored.right(20, wrong=[7, 9])
    page = page_of(scored.gate(scores, scores, floors={"score": 0.95}))
    assert (len(page.all("tr", "regressed")), "score floor 0.95" in page.text) == (1, True)
    assert [case["id"] for case in page.cases[:2]] == scored.ids([7, 9])


def test_the_worst_slice_comes_first():
    tags = [["a"]] * 20 + [["b"]] * 20
    before = tagged(scored.run_of(scored.varied(40)), tags)
    now = tagged(scored.run_of(scored.varied(20, -0.1) + scored.varied(20, -0.3)), tags)
    slices = page_of(diagnosed(before, now)).text.partition("Slices of")[2]
    assert slices.index("\n  b20") < slices.index("\n  a20")


def test_configs_and_a_grid_make_one_ranking_with_a_plot():
    def run(shift, cost):
        return with_outputs(run_of(scored.varied(20, shift), ""), Output("", usage={"cost": cost}))

    configs = [config(f"model{n}", run(n / 20, 0.01 * n)) for n in range(1, 5)]
    cells = [cell(scored.varied(20, -k * p / 50), k=k, p=p) for k in (1, 2) for p in (3, 4)]
    page = page_of(diagnosed(run(0, 0.1), run(0, 0.1), [*configs, *cells]))
    ranking = page.text.partition("Ranked by score")[2].partition("Config")[2]
    order = ["model4", "model1", "default", "k=1, p=3", "k=2, p=4"]
    assert sorted(order, key=ranking.index) == order
    assert (len(page.all("circle", "point")), len(page.all("circle", "point beaten"))) == (4, 1)
    assert len(page.all("table")) <= 5


def test_prices_far_apart_get_a_log_scale_and_no_name_covers_another():
    points = [("big", 0.1, 0.9), ("twin", 0.09, 0.9), ("third", 0.095, 0.9), ("tiny", 0.001, 0.5)]
    drawn = scatter(ScatterPlot(x_title="cost", y_title="f1", points=points))
    assert drawn.x_ticks == [(0, "0.001"), (50, "0.01"), (100, "0.1")]
    assert [(dot.label, dot.below) for dot in drawn.dots] == [
        ("big", False),
        ("twin", True),
        ("", False),
        ("tiny", False),
    ]


@pytest.mark.parametrize(
    ("spec", "said"), [({"statistic": "p95"}, "no mean of its"), ({"relative": True}, "a tie")]
)
def test_a_figure_that_is_no_plain_mean_says_so(spec, said):
    before, now = (run_of(scored.varied(60, by), "", **spec) for by in (0, -0.2))
    assert said in page_of(judged(before, now)).text
