"""The report as one page that needs no network. Its templates, style and script are in page/."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

from markupsafe import Markup, escape

from pytest_evalgate.records.result import GateResult, Result
from pytest_evalgate.report import figures, wording
from pytest_evalgate.report.case_rows import NO_RECORDS, case_rows
from pytest_evalgate.report.html import plots
from pytest_evalgate.report.html.cases import cases_json
from pytest_evalgate.report.wording import has_changes
from pytest_evalgate.text.sanitize import one_line


def html_report(result: Result) -> str:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals["lines"] = plots.lines
    style, script = _asset("page.css") + _asset("figures.css"), _asset("cases.js")
    return templates.get_template("page.html").render(
        result=result,
        standing=wording.overall_standing(result),
        tally=wording.tally(result),
        views=[_view(gate) for gate in wording.red_first(result)],
        style=Markup(style),
        script=Markup(script),
        style_hash=_hash(style),
        script_hash=_hash(script),
    )


def _as_text(value: object) -> object:
    """Also where the page is printed to a CI log, which reads `##[` anywhere in a line."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return escape(one_line(value)).replace("##", Markup("#&#35;"))


def _asset(name: str) -> str:
    return (files(__package__) / "page" / name).read_text("utf-8")


def _hash(source: str) -> str:
    """The page's policy allows this very style and script, and nothing else."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _view(gate: GateResult) -> dict[str, Any]:
    specs = gate.runs.candidate.metrics if gate.runs else ()
    rows = list(case_rows(gate))
    compared = {metric.name for metric in gate.metrics if metric.n and has_changes(gate)}
    said = [(f, text) for f in gate.findings if (text := wording.remainder(f, gate))]
    word, _, headline = wording.first_line(gate).partition(": ")
    return {
        "gate": gate,
        "standing": wording.standing(gate),
        "word": word,
        "headline": headline,
        "reasons": [(f, text) for f, text in said if f.decides],
        "notes": [(f, text) for f, text in said if not f.decides],
        "next": wording.next_steps(gate),
        "metrics": figures.metric_section(gate),
        "forest": plots.forest(gate.metrics) if has_changes(gate) else None,
        "spreads": [plots.spread(spec, rows) for spec in specs if spec.name in compared],
        "sections": figures.further_sections(gate),
        "specs": specs,
        "cases": Markup(cases_json(gate, specs, rows)) if rows else None,
        "no_cases": NO_RECORDS,
    }
