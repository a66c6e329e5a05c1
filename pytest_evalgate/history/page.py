"""The history as one page that needs no network, in the style of the report's."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import pairwise

import jinja2
from markupsafe import Markup

from pytest_evalgate.history.table import left_out
from pytest_evalgate.history.timeline import Timeline, Version
from pytest_evalgate.report.html.render import as_page_text, asset, policy_hash
from pytest_evalgate.text.words import number

# In pixels down a plot, and in percent across it.
_TOP, _BOTTOM = 12, 112
_LEFT, _RIGHT = 18, 97


@dataclass(frozen=True, slots=True)
class _Point:
    x: float
    y: float
    version: Version


@dataclass(frozen=True, slots=True, kw_only=True)
class _Plot:
    points: Sequence[_Point]
    joins: Sequence[tuple[_Point, _Point]]
    breaks: Sequence[float]  # where the figures on the two sides can't be compared
    levels: Sequence[tuple[float, float]]  # the height and the value of each grid line


def page(gates: Sequence[Timeline], warning: str | None) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        finalize=as_page_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    own = (files(__package__) / "page.css").read_text("utf-8")
    style = asset("page.css") + asset("figures.css") + own
    return templates.get_template("page.html").render(
        gates=gates,
        warning=warning,
        style=Markup(style),
        style_hash=policy_hash(style),
        plot_of=plot_of,
        number=number,
        left_out=left_out,
    )


def plot_of(gate: Timeline, name: str) -> _Plot | None:
    values = {
        index: value
        for index, version in enumerate(gate.versions)
        if (value := version.figures.get(name)) is not None
    }
    if not values:
        return None
    low, high, steps = min(values.values()), max(values.values()), len(gate.versions) - 1

    def x(index: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (index / steps if steps else 0.5), 2)

    def y(value: float) -> float:
        share = (value - low) / (high - low) if high > low else 0.5
        return round(_BOTTOM - (_BOTTOM - _TOP) * share, 1)

    points = {i: _Point(x(i), y(value), gate.versions[i]) for i, value in values.items()}
    cuts = {i for i, version in enumerate(gate.versions) if i and name in version.not_comparable}
    return _Plot(
        points=list(points.values()),
        joins=[(points[a], points[b]) for a, b in pairwise(points) if b == a + 1 and b not in cuts],
        breaks=[x(index - 0.5) for index in sorted(cuts)],
        levels=[(y(value), value) for value in sorted({low, high})],
    )
