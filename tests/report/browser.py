"""Fixtures that open a report in Chromium."""

import shutil
from functools import cache
from itertools import product

import pytest

from pytest_evalgate.report.html.render import html_report
from tests.report.samples import result_of

SCREEN = {"width": 1280, "height": 800}
# The text that is wholly in the window, as one reads it.
_IN_VIEW = """() => {
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  let seen = "";
  for (const range = new Range(); texts.nextNode(); ) {
    range.selectNode(texts.currentNode);
    const { top, bottom, height } = range.getBoundingClientRect();
    const shows = height && texts.currentNode.parentElement.checkVisibility();
    if (shows && top >= 0 && bottom <= innerHeight) seen += ` ${texts.currentNode.data}`;
  }
  return seen.replace(/\\s+/g, " ");
}"""


@pytest.fixture(scope="module")
def chromium():
    """Gives the one tab that runs scripts, or the one that runs none. A new tab is slow."""
    sync_api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    program = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield cache(lambda script: browser.new_page(offline=True, java_script_enabled=script))


@pytest.fixture
def show(chromium, tmp_path):
    """Opens the report offline. An error, a breach of its policy or a request fails the test."""
    trouble, pages = [], []
    listeners = {
        "pageerror": lambda error: trouble.append(error),
        "console": lambda said: said.type == "error" and trouble.append(said.text),
        "request": lambda sent: sent.url.startswith(tmp_path.as_uri()) or trouble.append(sent),
    }

    def show(*gates, result=None, at="", script=True):
        page, file = chromium(script), tmp_path / f"report{len(pages)}.html"
        for event, listener in listeners.items() if page not in pages else ():
            page.on(event, listener)
        pages.append(page)
        page.set_default_timeout(10_000)
        page.set_viewport_size(SCREEN)
        page.emulate_media(media="null", color_scheme="light")
        file.write_text(html_report(result or result_of(*gates)), encoding="utf-8")
        page.goto(file.as_uri() + at)
        return page

    yield show
    for page, (event, listener) in product(set(pages), listeners.items()):
        page.remove_listener(event, listener)
    assert trouble == []


def ids(page):
    return page.locator(".case-table tbody th").all_text_contents()


def in_view(page):
    return page.evaluate(_IN_VIEW)
