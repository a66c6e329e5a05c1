"""The two options that every control takes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pytest_evalgate.records.control import Control
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import Metric, metric

Targets = str | Sequence[Any]


def aimed(control: Control, targets: Targets, effect: float | None) -> Control:
    if effect is not None and not (isinstance(effect, int | float) and effect > 0):
        raise InputError(f"Control {control.name}: effect is a size, so give a number above 0.")
    listed = [targets] if isinstance(targets, str | Metric) else targets
    names = tuple(t if isinstance(t, str) else metric(t).name for t in listed)
    return replace(control, targets=names, effect=effect)
