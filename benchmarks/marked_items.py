"""python -m benchmarks.marked_items [ITEMS]

What `evalcase` adds to a suite: whole pytest runs of tests that do next to nothing, so that all the
time is pytest's and ours. It fails if a round takes more than 1.3 times as long as plain pytest.
"""

import os
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.calibration.tables import table

ITEMS, TIMINGS, MOST_TIMES = 10_000, 9, 1.3
TEST = """\
import pytest

@pytest.fixture
def bot():
    return str.upper

@pytest.mark.evalcase
@pytest.mark.parametrize("question, expected", [(f"q{{n}}", f"Q{{n}}") for n in range({items})])
def test_answers(bot, question, expected):
    assert expected in bot(question)
"""
# No test fails, so recording stops after two rounds and a gated run after one.
RUNS = {"pytest": 1, "pytest --evalgate-update": 2, "pytest --evalgate": 1}


def seconds(command, folder):
    """Of the processor, which other work on the machine moves far less than the clock."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    # No other plugin pads the plain run, and modules have their bytecode, as once installed.
    environment = os.environ | {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(Path(folder, ".bytecode")),
    }
    arguments = [sys.executable, "-m", *command.split(), "-q", "-pevalgate"]
    done = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout[-2000:] + done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(items=ITEMS):
    with TemporaryDirectory() as folder:
        Path(folder, "pyproject.toml").touch()
        Path(folder, "test_many.py").write_text(TEST.format(items=items), encoding="utf-8")
        seconds("pytest --evalgate-smoke=1", folder)  # compiles them
        timings = [[seconds(command, folder) for command in RUNS] for _ in range(TIMINGS)]
    took = [min(column) for column in zip(*timings, strict=True)]  # noise only adds
    ratios = [own / rounds / took[0] for own, rounds in zip(took, RUNS.values(), strict=True)]
    rows = [
        [command, str(rounds), f"{own:.1f}", f"{ratio:.2f}"]
        for (command, rounds), own, ratio in zip(RUNS.items(), took, ratios, strict=True)
    ]
    table([f"{items:,} tests", "Rounds", "Seconds", "A round, times plain"], rows)
    return max(ratios) > MOST_TIMES


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
