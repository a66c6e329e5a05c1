"""One red gate with hostile ids, tags, config, answers, reasons and errors, in every output."""

import json
import re
from xml.etree import ElementTree

from pytest_evalgate import Score
from pytest_evalgate.cli import main
from tests.report.samples import HOSTILE, Page, commands_in, csv_rows, rendered, shown

MARKDOWN_TAGS = "h2 h3 h4 p strong em code pre ul li details summary table thead tbody tr th td"
RAW = re.compile("[\x00-\x09\x0b-\x1f\u202e\ud800-\udfff]")
ALL = " ".join(HOSTILE)


def quality(case, output):
    return Score(output.text == "right", reason=case.input)


def hostile_answer(case):
    print(case.input)
    if case.id == HOSTILE[-1]:
        raise ValueError(ALL)
    return case.input


def test_every_output_shows_it_and_none_obeys_it(project, capsysbinary):
    cases = [{"id": text, "input": text, "tags": [text, "all"]} for text in HOSTILE]
    project.write("cases.jsonl", "\n".join(map(json.dumps, cases)))
    config = {f"k{n}": text for n, text in enumerate(HOSTILE)}
    project.record(
        lambda case: "right", cases="cases.jsonl", metrics=[quality], config=dict.fromkeys(config)
    )
    project.gate(hostile_answer, config=config)
    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "summary.md"}
    ran = project.run("--evalgate", "--junitxml=junit.xml", env=github)
    assert (ran.status, ran.verdict) == (1, "regressed")

    ours = commands_in(ran.output)
    assert [command.level for command in ours] == ["error"] + ["warning"] * 5
    assert all(command.properties["title"].startswith("evalgate: ") for command in ours)
    assert all(set(command.properties) == {"file", "line", "title"} for command in ours)
    assert not RAW.search(ran.report + "".join(command.message for command in ours))

    def report(name, *options):
        capsysbinary.readouterr()
        assert main(["report", str(project.result_file), f"--format={name}", *options]) == 0
        text = capsysbinary.readouterr().out.decode()
        assert commands_in(text) == []
        assert not RAW.search(text)
        return text

    (gate,) = json.loads(report("json"))["gates"]
    assert [case["id"] for case in gate["runs"]["candidate"]["cases"]] == HOSTILE

    assert "[bold red]rich[/] [/nope]" in " ".join(report("text", "-v").split())

    assert report("text")
    summary, markdown = rendered(report("markdown")), rendered(report("markdown", "-v"))
    assert rendered((project.root / "summary.md").read_text("utf-8")).text == summary.text
    assert summary.tags | markdown.tags <= set(MARKDOWN_TAGS.split())
    assert not re.search(r"[@#$]|://|:smile:", summary.prose + markdown.prose)
    for text in HOSTILE[:-1]:
        assert f"Now: {shown(text)}\nWhy: {shown(text)}\n" in markdown.text

    page = Page(report("html"))
    assert (len(page.all("script")), page.all("img")) == (2, [])
    assert {case["id"] for case in page.cases} == set(map(shown, HOSTILE))
    assert HOSTILE[5] in page.text

    rows = csv_rows(report("csv"))
    assert [row["case"].replace("\\", "").lstrip("'") for row in rows] == [
        shown(text).replace("\\", "") for text in HOSTILE
    ]
    cells = [cell for row in rows for name, cell in row.items() if not name.endswith(".change")]
    assert not any(cell.startswith(("=", "@", "+", "-")) for cell in cells)

    (case,) = ElementTree.fromstring(report("junit")).iter("testcase")
    assert [element.tag for element in case] == ["properties", "failure"]
    assert ElementTree.parse(project.root / "junit.xml").findall(".//property")
