"""The report as one page that needs no network. Its templates, style and script are in page/."""

import base64
import hashlib
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup, escape

from pytest_evalgate.files.results import IN_THE_RESULT, Records
from pytest_evalgate.records.result import GateResult, Result
from pytest_evalgate.report import wording
from pytest_evalgate.report.html import plots
from pytest_evalgate.report.html.gate_view import gate_view
from pytest_evalgate.text.sanitize import one_line

# Characters of the cases' text on one page. A red gate gets a larger share of them.
ROOM_FOR_TEXT = 10_000_000
SHARES_OF_A_RED_GATE = 5


def html_report(result: Result) -> str:
    return "".join(html_pieces(result))


def html_pieces(result: Result, records: Records = IN_THE_RESULT) -> Iterator[str]:
    def shares(gate: GateResult) -> int:
        return SHARES_OF_A_RED_GATE if gate.fails else 1

    def body_of(gate: GateResult) -> dict[str, Any]:
        room = ROOM_FOR_TEXT * shares(gate) // sum(map(shares, result.gates))
        return gate_view(records.whole(gate), room)

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        finalize=as_page_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals.update(lines=plots.lines, scatter=plots.scatter)
    style = "".join(map(asset, ["page.css", "figures.css", "cases.css", "print.css"]))
    script = "".join(map(asset, ["texts.js", "cases.js"]))
    return templates.get_template("page.html").generate(
        result=result,
        standing=wording.overall_standing(result),
        tally=wording.tally(result),
        heads=[_head(gate) for gate in wording.red_first(result)],
        body_of=body_of,
        style=Markup(style),
        script=Markup(script),
        style_hash=policy_hash(style),
        script_hash=policy_hash(script),
    )


def as_page_text(value: object) -> object:
    """Also where the page is printed to a CI log, which reads `##[` anywhere in a line."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return escape(one_line(value)).replace("##", Markup("#&#35;"))


def asset(name: str) -> str:
    return (files(__package__) / "page" / name).read_text("utf-8")


def policy_hash(source: str) -> str:
    """The page's policy allows this very style and script, and nothing else."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _head(gate: GateResult) -> dict[str, Any]:
    word, headline = wording.first_line_parts(gate)
    return {"gate": gate, "standing": wording.standing(gate), "word": word, "headline": headline}
