"""Results to report on, and readers that take each output apart as its consumer would."""

import csv
import io
import json
import re
from dataclasses import dataclass, replace
from html.parser import HTMLParser

from markdown_it import MarkdownIt

from pytest_evalgate.gate.verdict import decide, refused_result
from pytest_evalgate.records.case import Output
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import Place, make_result
from pytest_evalgate.records.runs import ArmRun, CaseRun, GateRuns, Trial
from pytest_evalgate.records.settings import Settings

HOSTILE = [
    "two\nlines\r\nand\rmore",
    "::error::forged",
    "x\n  ::error file=a,line=1::forged",
    "a ##[error]forged",
    "%0A::warning::forged%25",
    "</script><script>window.forged=1</script><!--",
    '"><img src=x onerror="window.forged=1"></details>',
    "a | b \\| c",
    "`one` ```\n```three",
    "@octocat #1 :smile: $x$",
    "[link](https://example.com) **bold** <b>&amp;",
    "\x1b[31mred\x1b]8;;x\x07\x00",
    "[bold red]rich[/] [/nope]",
    "=1+1",
    "lone \ud83d \ufffe \u202eend",
    "{{ 7 * 7 }}",
]


def shown(text):
    """How a report writes the text on one line."""
    odd = "\n\r\x00\x07\x1b\ud83d\u202e"
    return "".join(ascii(mark)[1:-1] if mark in odd else mark for mark in text)


def run_of(scores, said, **spec):
    cases = [
        CaseRun(
            id=f"q{i}",
            question=f"question {i}",
            expected=[f"gold {i}"],
            tags=["odd" if i % 2 else "even"],
            line=i + 1,
            trials=[
                Trial(
                    scores={"score": score},
                    output=Output(f"{said} answer {i}"),
                    reasons={"score": f"reason {i}"},
                )
            ],
        )
        for i, score in enumerate(scores)
    ]
    return ArmRun(metrics=[MetricSpec(name="score", **spec)], cases=cases)


def judged(baseline, candidate, name="bot", **records):
    evidence = GateRuns(candidate=candidate, baseline=baseline, **records)
    place = Place(test=f"t.py::{name}", file="evals/t.py", line=7, cases_file="evals/cases.jsonl")
    return replace(decide(name, evidence, Settings()), place=place)


def red(name="bot", n=30, **changes):
    """Each case loses more than the one before it, but q0 gains and q1 stays."""
    after = [1.0, 0.9, *(0.9 - 0.8 * i / n for i in range(2, n))]
    return replace(judged(run_of([0.9] * n, "old"), run_of(after, "new"), name), **changes)


def green(name="fine"):
    scores = [i / 10 for i in range(10)]
    return judged(run_of(scores, "old"), run_of(scores, "old"), name)


def invalid(name="unset", **changes):
    place = Place(test=f"t.py::{name}", file="evals/t.py", line=3)
    return replace(refused_result(name, "no baseline"), place=place, **changes)


def excused():
    """Gates that did not pass, and do not turn the check red."""
    return [
        red("known", expected_failure=True),
        invalid("quick", partial="smoke"),
        red("part", verdict="invalid", partial="shard"),
    ]


def result_of(*gates, **more):
    return make_result(gates, **more)


@dataclass
class Command:
    level: str
    properties: dict
    message: str


def commands_in(log):
    """What a GitHub runner would act on, by its documented rules."""

    def decoded(text, *more):
        for code in ("%0D", "%0A", *more, "%25"):
            text = text.replace(code, chr(int(code[1:], 16)))
        return text

    found = []
    for line in re.split("[\r\n]", log):
        if new := re.fullmatch(r"\s*::([\w-]+)(?: (.*?))?::(.*)", line):
            pairs = (pair.split("=", 1) for pair in (new[2] or "").split(",") if pair)
            properties = {name: decoded(value, "%3A", "%2C") for name, value in pairs}
            found.append(Command(new[1], properties, decoded(new[3])))
        elif "##[" in line:
            found.append(Command("legacy", {}, line))
    return found


class Page(HTMLParser):
    """Its elements, its text, and the part of that text which is not code."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.text, self.prose, self.cases, self._last = [], "", "", [], ("", {})
        self.feed(html)
        self.tags = {tag for tag, _ in self.elements}

    def handle_starttag(self, tag, attrs):
        self._last = (tag, dict(attrs))
        self.elements.append(self._last)

    def handle_endtag(self, tag):
        self._last = ("", {})

    def handle_data(self, data):
        if self._last == ("script", {"type": "application/json"}):
            self.cases += json.loads(data)["cases"]
        elif self._last[0] == "template":
            lines = data.split("\n")
            for case, line in zip(self.cases[-len(lines) :], lines, strict=True):
                case |= json.loads(line)
        elif self._last[0] not in ("script", "style"):
            self.text += data
            self.prose += " " if self._last[0] == "code" else data

    def all(self, tag, style=None):
        return [a for t, a in self.elements if t == tag and style in (None, a.get("class"))]


def rendered(markdown):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline="")))
