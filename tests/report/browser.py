"""Fixtures that open a report in Chromium."""

import shutil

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
    sync_api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    program = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(chromium, tmp_path):
    """Opens the report offline. An error, a breach of its policy or a request fails the test."""
    file, trouble, contexts = tmp_path / "report.html", [], []

    def show(*gates, result=None, at="", script=True):
        context = chromium.new_context(offline=True, viewport=SCREEN, java_script_enabled=script)
        context.set_default_timeout(10_000)
        contexts.append(context)
        page = context.new_page()
        page.on("pageerror", trouble.append)
        page.on("console", lambda said: said.type == "error" and trouble.append(said.text))
        page.on("request", lambda sent: sent.url != file.as_uri() and trouble.append(sent))
        file.write_text(html_report(result or result_of(*gates)), encoding="utf-8")
        page.goto(file.as_uri() + at)
        return page

    yield show
    for context in contexts:
        context.close()
    assert trouble == []


def ids(page):
    return page.locator(".case-table tbody th").all_text_contents()


def in_view(page):
    return page.evaluate(_IN_VIEW)
