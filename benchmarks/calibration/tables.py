"""What the parts share: limits, and how figures are printed."""

import math

import numpy as np

MOST_FALSE_ALARMS = 0.035
THRESHOLD = 0.02 + 1e-9  # a fall of exactly 2 points passes


def table(header, rows):
    print()
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def percent(values):
    """A mean over runs, with its standard error."""
    return f"{100 * np.mean(values):.1f} ± {100 * np.std(values) / math.sqrt(len(values)):.1f}"
