import random
import re
from dataclasses import replace

import pytest

from pytest_evalgate.records.case import Output
from pytest_evalgate.records.runs import Trial
from tests.report.browser import chromium, ids, in_view, show  # noqa: F401
from tests.report.samples import HOSTILE, green, invalid, judged, red, run_of, shown
from tests.scored import gate, varied

# ruff: noqa: F811 (the fixtures are imported)
pytestmark = pytest.mark.browser

# The lowest contrast between any text and what lies behind it, by the formula of WCAG 2.
CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  const light = (colour) => {
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((v) => v / 255)
      .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (e) => {
    const colour = getComputedStyle(e).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(e.parentElement) : colour;
  };
  const texts = [...document.querySelectorAll("main *")].filter((e) => e.textContent.trim());
  const ratios = texts.map((e) => light(getComputedStyle(e).color) / light(behind(e)));
  return [light(behind(document.body)), Math.min(...ratios.map((r) => Math.max(r, 1 / r)))];
}"""
LABEL = "(cell) => getComputedStyle(cell, '::before').content"


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_a_case_shows_both_answers_and_the_reason(show):
    first = show(red()).locator(".case-table tbody").first.inner_text()
    for said in ("q29", "worse", "0.900 → 0.127", "old answer 29", "new answer 29", "reason 29"):
        assert said in first


def test_search_and_filters_work_together_by_keyboard(show):
    page = show(red())
    press(page, "/")
    page.keyboard.type("REASON 2")
    assert ids(page) == [*(f"q{i}" for i in range(29, 19, -1)), "q12", "q2"]
    press(page, "Tab", "Tab", "e")
    assert ids(page) == ["q28", "q26", "q24", "q22", "q20", "q12", "q2"]
    press(page, "Shift+Tab", "b")
    assert (ids(page), page.get_by_role("status").inner_text()) == ([], "No case matches.")
    press(page, "/", "Control+a", "Delete")
    assert ids(page) == ["q0"]


def test_columns_sort_both_ways_and_back_by_keyboard(show):
    page = show(red())
    press(page, "/", "Tab", "Tab", "Tab", "Enter")
    assert ids(page)[:12] == [f"q{i}" for i in range(12)]
    press(page, "Tab", "Tab", "Space", "Space")
    assert ids(page)[:3] == ["q0", "q1", "q2"]
    assert page.locator("[aria-sort=descending]").all_text_contents() == ["score"]
    press(page, "Space")
    assert (ids(page)[0], page.locator("[aria-sort]").count()) == ("q29", 0)


def test_cases_with_no_change_sort_last_either_way(show):
    page = show(judged(run_of([0.5] * 6, "old"), run_of([0.1, None, 0.9, 0.3, 0.2, 0.4], "new")))
    for order in ("043521", "253401"):
        page.get_by_role("button", name="score").click()
        assert ids(page) == [f"q{i}" for i in order]


def test_a_case_opens_and_pages_turn_by_keyboard(show):
    page = show(red(n=45))
    assert not page.get_by_text("gold 44").is_visible()
    press(page, "/", *["Tab"] * 6, "Enter")
    assert page.get_by_text("gold 44").is_visible()
    press(page, *["Tab"] * 21, "Enter")
    assert page.locator(":focus").inner_text() == ids(page)[0] == "q24"
    assert "q24" in in_view(page)
    press(page, *["Tab"] * 21, "Enter", *["Tab"] * 6, "Enter")
    assert (len(ids(page)), page.get_by_role("status").inner_text()) == (5, "41 to 45 of 45")
    press(page, "Shift+Tab", "Enter")
    assert page.get_by_role("status").inner_text() == "21 to 40 of 45"


def test_each_gate_has_its_own_table_and_a_folded_one_opens_from_the_list(show):
    page = show(green(), invalid(), red())
    page.get_by_role("link", name="fine").press("Enter")
    page.locator("#gate-3 tbody button").first.wait_for()
    page.locator("#gate-3 input").fill("q3")
    assert (len(ids(page.locator("#gate-1"))), ids(page.locator("#gate-3"))) == (20, ["q3"])


def test_light_and_dark_are_both_legible(show):
    page = show(red(), invalid(), green())
    light_page, light_contrast = page.evaluate(CONTRAST)
    page.emulate_media(color_scheme="dark")
    dark_page, dark_contrast = page.evaluate(CONTRAST)
    assert dark_page < 0.1 < 0.9 < light_page
    assert min(light_contrast, dark_contrast) >= 4.5


def test_a_phone_needs_no_sideways_scroll_to_see_the_plot(show):
    page = show(red("a_long_name_" * 20), green())
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    box = page.locator(".forest tbody svg").first.bounding_box()
    assert 0 < box["x"] < box["x"] + box["width"] < 360


def test_hostile_text_is_shown_and_runs_nothing(show):
    before, after = (run_of([score] * len(HOSTILE), "") for score in (1.0, 0.0))

    def hostile(run):
        cases = []
        for case, text in zip(run.cases, HOSTILE, strict=True):
            trial = Trial(
                scores=case.trials[0].scores, output=Output(text), reasons={"score": text}
            )
            cases.append(replace(case, id=text, tags=[text], question=text, trials=[trial]))
        return replace(run, cases=cases)

    page = show(judged(hostile(before), hostile(after), name=" ".join(HOSTILE)))
    assert set(ids(page)) == set(map(shown, HOSTILE))
    texts = page.locator("td .texts dd").all_text_contents()
    assert texts.count(HOSTILE[5]) == 3
    assert texts.count("two\nlines\nand\\rmore") == 3
    for text in HOSTILE[5:12]:
        page.locator("input").fill(text.split("\x1b")[0] or "[31m")
        page.get_by_role("button", name=shown(text), exact=True).click()
        page.reload()
        assert page.locator("[aria-expanded=true]").all_text_contents() == [shown(text)]
    assert (page.evaluate("window.forged"), page.locator("img").count()) == (None, 0)


def test_cases_from_a_score_file_have_nothing_to_open(show):
    page = show(gate([0.9] * 6, [0.1, 0.2] * 3))
    assert (len(ids(page)), page.locator(".case-table tbody button").count()) == (6, 0)


def changed(before, now):
    def run(score, text):
        plain = run_of([score] * 6, "")
        trials = [Trial(scores={"score": score}, output=Output(text))]
        return replace(plain, cases=[replace(case, trials=trials) for case in plain.cases])

    return judged(run(1, before), run(0, now))


def marks(page, tag):
    return page.locator(".case-table tbody").first.locator(tag).all_text_contents()


@pytest.mark.parametrize("sentences", [20, 400])
def test_one_changed_word_is_marked_and_found_however_long_the_text(show, sentences):
    filler = "".join(f"Sentence {n} says nothing much. " for n in range(sentences))
    page = show(changed(*(f"{filler}You have {n} days. {filler}" for n in (30, "fourteen"))))
    assert (marks(page, "del"), marks(page, "ins")) == (["30"], ["fourteen"])
    assert "You have fourteen days" in in_view(page)
    page.locator("input").fill("FOURTEEN")
    assert (len(ids(page)), marks(page, "mark")) == (6, ["fourteen"])
    folded = len(marks(page, "dd")[2])
    page.locator("tbody button").first.click()
    assert (marks(page, "ins"), len(marks(page, "dd")[2]) > 4 * folded) == (["fourteen"], True)


@pytest.mark.parametrize(
    ("before", "now", "gone", "added"),
    [
        ("退款需要三十天。", "退款需要十四天。", ["三"], ["四"]),
        ("yes", "yes\n", [], ["\n"]),
        ("Refunds take nine days.", "", ["Refunds take nine days."], []),
        ("We ship to the EU and the UK.", "Nobody knows what the price is today.", [], []),
    ],
)
def test_differences_are_marked_where_they_help(show, before, now, gone, added):
    page = show(changed(before, now))
    assert (marks(page, "del"), marks(page, "ins")) == (gone, added)


def test_the_marks_are_the_fewest_that_turn_one_text_into_the_other(show):
    def longest_shared(a, b):
        row = [0] * (len(b) + 1)
        for word in a:
            last = row[:]
            for n, other in enumerate(b):
                row[n + 1] = last[n] + 1 if word == other else max(row[n], last[n + 1])
        return row[-1]

    chance = random.Random(0)
    pairs = [[chance.choices("abc", k=chance.randrange(12)) for _ in "ab"] for _ in range(300)]
    found = show(red()).evaluate("(all) => all.map((p) => edits(...p).map((s) => [...s]))", pairs)
    for pair, places in zip(pairs, found, strict=True):
        a, b = (
            [w for n, w in enumerate(s) if n not in p] for s, p in zip(pair, places, strict=True)
        )
        assert (a, len(a)) == (b, longest_shared(*pair))


def test_right_to_left_text_starts_at_the_right_and_keeps_its_marks(show):
    text = "\u2067שלום עולם\u2069"
    page = show(changed(text, text))
    block = page.locator("td dd").nth(1)
    assert block.text_content() == text
    middle = (
        "(e) => { const r = new Range(); r.selectNodeContents(e); return r.getClientRects()[0].x }"
    )
    box = block.bounding_box()
    assert block.evaluate(middle) > box["x"] + box["width"] / 2


def six_noisy_metrics():
    chance = random.Random(1)
    before, after = (
        {f"metric_{n}": [chance.uniform(0.3, 1) for _ in range(60)] for n in range(6)} for _ in "ab"
    )
    after["metric_4"] = [score - 0.01 - n / 250 for n, score in enumerate(before["metric_4"])]
    return gate(before, after)


def test_the_metric_that_fell_orders_the_cases_and_each_has_a_filter(show):
    result = six_noisy_metrics()
    page = show(result)
    assert ids(page)[:2] == ["c00059", "c00058"]
    assert "worse on metric_4 (60)" in page.locator("option").all_text_contents()
    worse = result.metric("metric_1").worse
    page.locator(".forest tbody tr").nth(1).get_by_role("link").click()
    page.get_by_text(f"1 to 20 of {worse}").wait_for()
    losses = page.locator("td[data-label=metric_1] b").all_text_contents()
    assert sorted(losses, key=float) == losses


def test_the_address_holds_the_view_through_a_reload_and_back(show):
    page = show(green(), red(n=90))

    def view():
        chosen = [page.locator(f"#gate-1 {part}").input_value() for part in ("input", "[name=tag]")]
        return ids(page), chosen, page.locator("[aria-expanded=true]").all_text_contents()

    page.locator("#gate-1 input").fill("answer")
    page.locator("#gate-1 [name=tag]").select_option("odd")
    assert "worse on score (44)" in page.locator("option").all_text_contents()
    page.get_by_role("button", name="Case").click()
    page.get_by_role("button", name="Next").click()
    folded = view()
    page.get_by_role("button", name="q51").click()
    assert (opened := view())[1:] == (["answer", "odd"], ["q51"])
    page.reload()
    assert (view(), "gold 51" in in_view(page)) == (opened, True)
    page.go_back()
    page.locator("[aria-expanded=true]").wait_for(state="detached")
    assert view() == folded


@pytest.mark.parametrize(
    ("address", "first"),
    [("#gate=2&case=q3", "q0"), ("#gate=1&page=99&sort=x", "q9"), ("#gate=9&q=%zz", "q29")],
)
def test_a_link_opens_a_folded_gate_and_a_stale_one_does_no_harm(show, address, first):
    page = show(green(), red(), at=address)
    assert ids(page.locator("#gate-2" if "gate=2" in address else "#gate-1"))[0] == first


def test_with_no_verdict_nothing_is_green_or_red(show):
    coloured = """() => [...document.querySelectorAll(".gate *")].filter((e) =>
      ["--green", "--red"].some((name) => getComputedStyle(e).getPropertyValue("--tone") ===
        getComputedStyle(e).getPropertyValue(name))).length"""
    better = judged(run_of(varied(30), "old"), run_of(varied(30, 0.2, 0.3, -0.01), "new"))
    assert show(better).evaluate(coloured) > 30
    page = show(replace(better, verdict="invalid"))
    assert (page.evaluate(coloured), "do not rely on" in in_view(page)) == (0, True)


def test_on_a4_every_row_and_column_is_on_the_paper(show):
    page = show(six_noisy_metrics())
    page.evaluate(
        "() => { onbeforeprint = () => (n = document.querySelectorAll('.live tbody').length) }"
    )
    pages = len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="A4")))
    assert (page.evaluate("n"), len(ids(page)), pages > 2) == (60, 20, True)
    page.emulate_media(media="print", color_scheme="dark")
    assert page.locator("td[data-label=metric_5]").first.evaluate(LABEL) == '"metric_5"'
    page.set_viewport_size({"width": 703, "height": 1000})  # A4, less the margins
    cut = """() => [...document.querySelectorAll("main, .card, .scroll")].filter((e) =>
      e.scrollWidth > e.clientWidth + 1 || e.scrollHeight > e.clientHeight + 1).length"""
    paper, contrast = page.evaluate(CONTRAST)
    assert (page.evaluate(cut), paper > 0.9, contrast >= 4.5) == (0, True, True)


def test_without_a_script_it_has_the_figures_and_the_worst_cases(show):
    page = show(red(), script=False)
    said = page.locator("main").inner_text()
    assert [text in said for text in ("REGRESSED", "new answer 29", "Search")] == [
        True,
        True,
        False,
    ]
