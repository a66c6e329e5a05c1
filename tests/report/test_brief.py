"""The report that is read in thirty seconds: how long it is, and that it names the cause."""

import itertools
from dataclasses import replace

import pytest

from pytest_evalgate import Output, cli, controls
from pytest_evalgate.files.results import read_result
from pytest_evalgate.report.markdown import markdown_report
from pytest_evalgate.report.wording import brief
from tests.project import GATE_FILE, knows, number, questions
from tests.scored import Scene, right
from tests.watch.bot import GATE, Bot, knowing
from tests.watch.providers import Provider


def briefly(project, task=None, option="--evalgate", **settings):
    """The run, once the terminal's and the summary's reports are within their lines."""
    project.gate(task, **settings)
    ran = project.run(option, verbose=False)
    summary = markdown_report(read_result(project.result_file))
    most = 6 if ran.verdict == "pass" else 25
    assert len(ran.report.rstrip().splitlines()) <= most
    assert len([line for line in summary.splitlines() if line]) <= most
    ran.summary = summary
    return ran


def noisy(broken=()):
    turns = itertools.count()

    def task(case):
        flaky = number(case) % 10 == 1 and (next(turns) * 7) % 5 < 2
        return "wrong" if flaky or number(case) in broken else case.expected

    return task


def test_a_noisy_pass_lists_no_case_and_a_broken_one_stands_out(project):
    settings = {"repeats": "auto", "max_broken": 0, "controls": [controls.swap_answers()]}
    briefly(project, noisy(), "--evalgate-update", **GATE | {"cases": questions(100)}, **settings)
    ran = briefly(project)
    assert (ran.verdict, "q" in ran.report.replace("question", ""), ran.says("swap_answers")) == (
        "pass",
        False,
        True,
    )
    ran = briefly(project, noisy(broken=[44]))
    assert ran.says("q44", "0 of 8", "--evalgate-case=q44")
    assert "q44" in ran.report.splitlines()[0]


def test_a_changed_prompt_and_a_broken_parser_are_named(project):
    with Provider(knowing()) as server:
        bot = Bot(server.url)
        briefly(project, bot, "--evalgate-update", **GATE, replay=True)
        assert briefly(project).says("20 were replayed")
        ran = briefly(project, replace(bot, system=bot.system.replace("quote it", "be brief")))
        assert (ran.says("[-quote it", "{+be brief", "$0.000"), ran.findings("same_replies")) == (
            True,
            [],
        )
        assert "be brief" in ran.summary
        assert briefly(project, replace(bot, parse=lambda text: text[1:])).found(
            "note", "same_replies"
        )


def test_a_long_setting_shows_the_words_that_changed(project):
    prompt = "You answer questions about the shop, from the articles that you are given. Be {}."
    project.record(knows([0]), **GATE, config={"prompt": prompt.format("exact")})
    ran = briefly(project, knows(range(15)), config={"prompt": prompt.format("brief")})
    assert ran.says("[-exact-]{+brief+}")


def test_configs_are_ranked_in_one_table(project):
    def task(case, arm):
        return knows(range(arm.config["wrong"]))(case)

    configs = {"large": {"wrong": 0}, "small": {"wrong": 15}}
    project.record(task, **GATE, config={"wrong": 1}, configs=configs)
    rows = [line.split() for line in project.run("--evalgate", verbose=False).report.splitlines()]
    names = [
        name
        for row in rows
        if len(row) < 12
        for name in ("large", "default", "small")
        if name in "".join(row[:2])
    ]
    assert names == ["large", "default", "small"]


def test_a_wrecked_retriever_is_named(project):
    def task(wrecked):
        def answer(case):
            found = "The shop opens at nine." if wrecked else f"It is {case.expected}."
            return Output(found.split()[-1], contexts=[found])

        return answer

    project.record(task(False), **GATE)
    assert briefly(project, task(True)).says("20 lacked the right context")


def test_an_outage_shows_its_error_and_no_scores(project):
    project.record(knows([0]), **GATE)
    ran = briefly(project, knows(raises=range(20)))
    assert (ran.says("cannot handle q00", "raise ValueError"), "exact_match" in ran.report) == (
        True,
        False,
    )


def test_a_blind_judge_is_named_and_nothing_is_called_improved(project):
    blind = []

    def judge(case, output):
        return bool(blind) or output.text == case.expected

    project.record(
        knows(range(10)), **GATE | {"metrics": [judge]}, controls=[controls.swap_answers()]
    )
    blind.append(True)
    ran = briefly(project)
    assert (ran.verdict, "judge" in ran.report.splitlines()[0]) == ("invalid", True)
    assert "improved" not in ran.report + ran.summary


def test_many_metrics_and_slices_still_fit(project):
    def fields(case, output):
        return {f"m{n}": (output.text == case.expected) * (n + 1) / 30 for n in range(30)}

    cases = [case | {"tags": [f"t{n % 4}"]} for n, case in enumerate(questions(40))]
    settings = {"gated_slices": ["t0", "t1"], "floors": {"fields.m3": 0.1}, "max_broken": 0}
    project.record(knows([0]), cases=cases, metrics=[fields], **settings)
    assert (
        briefly(project, knows(range(30)), config={"prompt": "word " * 200}).verdict == "regressed"
    )


def test_a_warning_that_calls_for_action_stays_in_a_pass(project):
    project.record(knows([0]), **GATE)
    assert briefly(project, cases=questions(22)).found("warning", "cases_changed", "q20")


def test_many_gates_take_a_line_each(project):
    source = """
        import pytest
        from pytest_evalgate import metrics
        from tests.project import knows, questions

        @pytest.mark.parametrize("n", range(6))
        @pytest.mark.evalgate(cases=questions(9), metrics=[metrics.exact_match()], share_alpha=True)
        def test_bot(evalgate, n):
            evalgate.run(knows([0]))
    """
    project.write(GATE_FILE, source)
    project.record()
    lines = project.run("--evalgate", verbose=False).report.split("\n\n")[0].splitlines()
    assert [line.split()[:2] for line in lines] == [
        ["PASS", f"{GATE_FILE}::test_bot[{n}]"] for n in range(6)
    ]


def test_answer_rate_gets_a_row_only_once_it_has_moved():
    scores = {"score": right(30), "answer_rate": right(30)}
    worse = scores | {"score": right(30, range(20))}
    assert [metric.name for metric in brief(Scene(scores, worse).decide()).metrics] == ["score"]


@pytest.mark.parametrize("arguments", [[], ["--case", "q03"]])
def test_explain_works_after_a_pass(project, monkeypatch, capsys, arguments):
    def task(case):
        return Output(case.expected, contexts=["a passage"], tool_calls=["find"], meta={"step": 7})

    project.record_once("explained", task, **GATE, repeats=2)
    assert project.run("--evalgate", json=False).status == 0
    monkeypatch.chdir(project.root)
    capsys.readouterr()
    assert cli.main(["explain", *arguments]) == 0
    said, facts = (
        capsys.readouterr().out,
        ["a passage", "find", "step: 7", "Run 2"] if arguments else ["exact_match"],
    )
    assert [fact for fact in facts if fact not in said] == []
