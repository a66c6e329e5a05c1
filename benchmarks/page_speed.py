"""How long the HTML report takes to write, open, search and sort, on made-up cases.

    python benchmarks/page_speed.py [--cases 10000]

It needs Playwright, and `chromium` on the PATH. Each time is a median of five or more.
"""

import argparse
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import sync_playwright

from pytest_evalgate.gate.verdict import decide
from pytest_evalgate.records.case import Output
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import make_result
from pytest_evalgate.records.runs import ArmRun, CaseRun, GateRuns, Trial
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.report.html.render import html_report

METRICS = ("faithfulness", "correctness", "relevancy")
WORDS = [f"word{n}" for n in range(1000)]

# Each is timed in the page, up to the end of the layout that it causes.
ACTIONS = {
    "search": 'const box = q("input"); box.value = "word17 word4"; box.oninput()',
    "sort by id": 'q(".cases thead th:first-child button").click()',
    "sort by a metric": 'q(".cases thead th:last-child button").click()',
    "next page": 'q("[name=next]").click()',
}
TIMED = """() => {
  const q = (selector) => document.querySelector(selector), start = performance.now();
  ACTION;
  document.body.getBoundingClientRect();
  return performance.now() - start;
}"""


def made_up_run(cases: int, best: float, seed: int) -> ArmRun:
    chance = random.Random(seed)

    def text(words: int) -> str:
        return " ".join(chance.choices(WORDS, k=words))

    def case(n: int) -> CaseRun:
        scores = {name: chance.uniform(0, best) for name in METRICS}
        trial = Trial(scores=scores, output=Output(text(40)), reasons={METRICS[0]: text(20)})
        return CaseRun(id=f"case-{n}", question=text(12), tags=[f"tag{n % 20}"], trials=[trial])

    return ArmRun(
        metrics=[MetricSpec(name=m) for m in METRICS], cases=list(map(case, range(cases)))
    )


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the HTML report.")
    parser.add_argument("--cases", type=int, default=10_000)
    cases = parser.parse_args().cases
    chromium = shutil.which("chromium") or sys.exit("Install chromium, and put it on the PATH.")
    runs = GateRuns(baseline=made_up_run(cases, 1.0, 1), candidate=made_up_run(cases, 0.8, 2))
    result = make_result([decide("gate", runs, Settings())])
    times = {"write": [milliseconds(lambda: html_report(result)) for _ in range(5)]}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file = Path(folder) / "report.html"
        print(f"{cases:,} cases, {file.write_bytes(html_report(result).encode()) / 1e6:.1f} MB")
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        for name, action in [*ACTIONS.items()] * 5:
            times.setdefault("open", []).append(milliseconds(lambda: page.goto(file.as_uri())))
            times.setdefault(name, []).append(page.evaluate(TIMED.replace("ACTION", action)))
    for name, taken in times.items():
        print(f"{name:<17}{statistics.median(taken):>6,.0f} ms")


if __name__ == "__main__":
    main()
