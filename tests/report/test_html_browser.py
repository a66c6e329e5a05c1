import shutil
from dataclasses import replace

import pytest

from pytest_evalgate.records.case import Output
from pytest_evalgate.records.runs import Trial
from pytest_evalgate.report.html.render import html_report
from tests.report.samples import HOSTILE, green, invalid, judged, red, result_of, run_of, shown
from tests.scored import gate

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


@pytest.fixture(scope="module")
def chromium():
    sync_api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    program = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(chromium, tmp_path):
    """Opens the report offline. An error, a breach of its policy or a request fails the test."""
    context = chromium.new_context(offline=True)
    context.set_default_timeout(10_000)
    page, file, trouble = context.new_page(), tmp_path / "report.html", []
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("request", lambda request: request.url != file.as_uri() and trouble.append(request))

    def show(*gates):
        file.write_text(html_report(result_of(*gates)), encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield show
    context.close()
    assert trouble == []


def ids(page):
    return page.locator(".cases tbody th").all_text_contents()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_a_case_shows_both_answers_and_the_reason(show):
    first = show(red()).locator(".cases tbody").first.inner_text()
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
    press(page, *["Tab"] * 21, "Enter", "Enter", "Enter")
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
    texts = page.locator(".texts dd").all_text_contents()
    assert texts.count(HOSTILE[5]) == 5
    assert texts.count("two\nlines\nand\\rmore") == 5
    assert (page.evaluate("window.forged"), page.locator("img").count()) == (None, 0)


def test_cases_from_a_score_file_have_nothing_to_open(show):
    page = show(gate([0.9] * 6, [0.1, 0.2] * 3))
    assert (len(ids(page)), page.locator(".cases tbody button").count()) == (6, 0)
