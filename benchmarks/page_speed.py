"""How long the HTML report takes to write, open, search and sort, on made-up cases.

    python benchmarks/page_speed.py [--cases 10000] [--against OTHER_CHECKOUT]

It needs Playwright, and `chromium` on the PATH. Each time is a median of five or more.
With --against, that checkout's page of the same cases is timed too, turn by turn.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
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
    "sort by id": 'q(".tools + .scroll th:first-child button").click()',
    "sort by a metric": 'q(".tools + .scroll th:last-child button").click()',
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


def write(cases: int, file: Path) -> None:
    """Prints how long it took."""
    runs = GateRuns(baseline=made_up_run(cases, 1.0, 1), candidate=made_up_run(cases, 0.8, 2))
    result = make_result([decide("gate", runs, Settings())])
    print(statistics.median(milliseconds(lambda: html_report(result)) for _ in range(5)))
    file.write_bytes(html_report(result).encode())


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the HTML report.")
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--against", type=Path, help="another checkout of this project")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.write:
        return write(given.cases, given.write)
    chromium = shutil.which("chromium") or sys.exit("Install chromium, and put it on the PATH.")
    roots = {
        "this": Path(__file__).parents[1],
        **({"other": given.against} if given.against else {}),
    }
    times: dict[str, dict[str, list[float]]] = {side: defaultdict(list) for side in roots}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        files = {side: Path(folder) / f"{side}.html" for side in roots}
        for side, file in files.items():
            command = [sys.executable, __file__, f"--cases={given.cases}", f"--write={file}"]
            said = subprocess.check_output(
                command, env=os.environ | {"PYTHONPATH": str(roots[side])}
            )
            times[side]["write"].append(float(said))
            print(f"{side}: {given.cases:,} cases, {file.stat().st_size / 1e6:.1f} MB")
        browser = playwright.chromium.launch(executable_path=chromium)
        for name, action in [*ACTIONS.items()] * 5:
            for side, file in files.items():
                page = browser.new_page()
                # The page's own processor time holds still on a busy machine.
                meter = page.context.new_cdp_session(page)
                meter.send("Performance.enable", {"timeDomain": "threadTicks"})
                times[side]["open"].append(milliseconds(partial(page.goto, file.as_uri())))
                used = {
                    m["name"]: m["value"] for m in meter.send("Performance.getMetrics")["metrics"]
                }
                times[side]["open, in CPU time"].append(1000 * used["TaskDuration"])
                times[side][name].append(page.evaluate(TIMED.replace("ACTION", action)))
                page.close()
    print(f"{'ms':<19}" + "".join(f"{side:>8}" for side in roots))
    for name in times["this"]:
        medians = (statistics.median(times[side][name]) for side in roots)
        print(f"{name:<19}" + "".join(f"{median:>8,.0f}" for median in medians))
    return None


if __name__ == "__main__":
    main()
