"""Remakes docs/report.png: the top of the HTML report of the demo, with its chunks made tiny.

    python tools/screenshot.py

It needs Playwright, and `chromium` on the PATH.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]
PICTURE = ROOT / "docs" / "report.png"
WIDTH = 1080


def main() -> None:
    chromium = shutil.which("chromium") or sys.exit("Install chromium, and put it on the PATH.")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = Path(folder) / "report.html"
        gate = ["--evalgate", f"--evalgate-html={report}", "examples/support"]
        ran = subprocess.run(
            [sys.executable, "-m", "pytest", *gate],
            cwd=ROOT,
            env=os.environ | {"DEMO_CHANGE": "tiny-chunks"},
            capture_output=True,
            text=True,
        )
        if ran.returncode != 1 or not report.exists():
            sys.exit(f"The demo did not give a red report:\n{ran.stdout}{ran.stderr}")
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": WIDTH, "height": 800})
        page.goto(report.as_uri())
        last = page.locator(".worst")
        box = last.bounding_box()
        area = {"x": 0, "y": 0, "width": WIDTH, "height": box["y"] + box["height"] + 9}
        page.screenshot(path=PICTURE, full_page=True, clip=area)
    print(f"Wrote {PICTURE.relative_to(ROOT)} ({PICTURE.stat().st_size // 1024} KiB).")


if __name__ == "__main__":
    main()
