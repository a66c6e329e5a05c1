"""Public repeated runs of one system, dealt into a baseline and a candidate.

A draw picks the cases, and gives two different recorded runs of each to the two sides. That keeps
each case's real noise, and leaves out drift of a whole run. A drop fails passes at random.
"""

import csv
import os
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

DATA = Path(os.environ.get("EVALGATE_DATA", Path(__file__).resolve().parents[3] / "shared/data"))
SCORES = DATA / "scores"
FILES = {
    "tau-bench airline": "repeats_taubench_airline.csv",
    "CRUXEval input": "repeats_cruxeval_input.csv",
    "CRUXEval output": "repeats_cruxeval_output.csv",
}
SUITES = (
    ("tau-bench airline", 50),
    ("CRUXEval input", 100),
    ("CRUXEval input", 800),
    ("CRUXEval output", 100),
    ("CRUXEval output", 800),
)


@cache
def repeats(name):
    """As (case, run)."""
    by_case = defaultdict(list)
    with (SCORES / FILES[name]).open(newline="") as file:
        for row in csv.DictReader(file):
            by_case[row["id"]].append(float(row["score"]))
    return np.array(list(by_case.values()))


@dataclass(frozen=True)
class RealCell:
    name: str
    n: int
    drop: float  # in the expected pass rate, made by failing passes at random
    metrics = 1
    runs = 10_000
    test = "t"

    def __str__(self):
        return f"{self.name}, {self.n} cases, drop {self.drop:g}"

    @property
    def groups(self):
        return np.arange(self.n)

    def draw(self, rng, runs):
        scores = repeats(self.name)
        total, trials = scores.shape
        cases = np.array([rng.choice(total, self.n, replace=False) for _ in range(runs)])
        first = rng.integers(trials, size=cases.shape)
        second = (first + rng.integers(1, trials, size=cases.shape)) % trials
        survives = rng.random(cases.shape) >= self.drop / scores.mean()
        return scores[cases, first][:, None], (scores[cases, second] * survives)[:, None]
