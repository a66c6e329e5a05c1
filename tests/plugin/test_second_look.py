"""repeats="auto" in real pytest runs, together with the other features."""
# ruff: noqa: F811

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_evalgate import Output, controls, metrics
from tests.audit.forging import audit_in
from tests.project import ECHO, GATE_FILE, number, questions
from tests.repository import empty_repo  # noqa: F401
from tests.shards.test_shards import evalgate, merge, shards


class Bot:
    """Cases 30 to 39 are right on every other repeat, and `slips` fail on the first alone."""

    def __init__(self, wrong=(), slips=(), noisy=range(30, 40)):
        self.wrong, self.slips, self.noisy, self.calls = wrong, slips, noisy, Counter()

    def __call__(self, case, arm):
        n = number(case)
        self.calls[n] += 1
        unlucky = (n in self.noisy and (n + arm.repeat) % 2) or (n in self.slips and not arm.repeat)
        return f"mistake{n}" if unlucky or n in self.wrong else case.expected


@pytest.fixture
def recorded(project):
    gate = {"cases": questions(40), "metrics": [metrics.exact_match()], "repeats": "auto"}
    project.record_once(__name__, Bot(), **gate)
    return project


def audited(project, ran):
    """The same run, once the audit has agreed with its result."""
    audit = audit_in(project.root, ran.result)
    assert audit.status == 0, audit.output
    return ran


@pytest.mark.parametrize(("noisy", "rounds"), [((), 2), ([7], 4)])
def test_recording_runs_until_it_knows_the_noise(project, noisy, rounds):
    bot = Bot(wrong=[0], noisy=noisy)
    ran = project.record(bot, cases=questions(20), metrics=[metrics.exact_match()], repeats="auto")
    assert bot.calls == dict.fromkeys(range(20), rounds)
    assert audited(project, ran).found("note", "second_look", f"{rounds} times")


def test_with_no_doubt_each_case_runs_once(recorded):
    ran = recorded.check(bot := Bot())
    assert (ran.verdict, bot.calls) == ("pass", dict.fromkeys(range(40), 1))
    assert not ran.findings("second_look")


def test_a_broken_case_is_told_from_a_flaky_one(recorded):
    ran = audited(recorded, recorded.check(bot := Bot(wrong=[3], slips=[5]), max_broken=0))
    assert (ran.verdict, ran.gate["broken"], ran.gate["flaky"]) == ("regressed", ["q03"], ["q05"])
    assert "q03 broke" in ran.gate["headline"]
    assert ran.says("right in 4 of 4 recorded runs, now in 0 of 8")
    assert bot.calls[3] == 8 > bot.calls[0]


def test_further_rounds_catch_a_drop_that_one_run_misses(recorded):
    ran = audited(recorded, recorded.check(Bot(wrong=range(5))))
    assert (ran.verdict, ran.gate["broken"]) == ("regressed", [f"q0{n}" for n in range(5)])
    assert ran.found("note", "second_look", "exact_match")
    assert recorded.check(repeats=1).verdict == "pass"


def test_further_rounds_clear_bad_luck(recorded):
    ran = recorded.check(bot := Bot(slips=range(2)))
    assert (ran.verdict, ran.gate["broken"]) == ("pass", [])
    assert bot.calls[20] > 1


def test_controls_run_once(recorded):
    def task(case, arm):
        return bot(case, arm) if arm.contexts(lambda: ["found"]) else "lost"

    bot = Bot()
    ran = audited(recorded, recorded.record(task, controls=[controls.drop_contexts()]))
    assert ran.control["outcome"] == "detected"
    assert {cost["arm"]: cost["runs"] for cost in ran.gate["costs"]}["drop_contexts"] == 40


def test_a_baseline_of_one_run_still_works_and_says_what_recording_would_gain(recorded):
    recorded.record(repeats=1)
    ran = recorded.check(bot := Bot(wrong=[3]), repeats="auto")
    assert (ran.verdict, set(bot.calls.values())) == ("pass", {1})
    assert ran.found("warning", "one_run_baseline", "--evalgate-update")
    assert recorded.check(Bot(wrong=range(20))).verdict == "regressed"


def test_a_result_that_lacks_rounds_is_not_recorded(recorded):
    before = recorded.baseline.read_bytes()
    assert recorded.check().verdict == "pass"
    refused = evalgate(recorded, "record", recorded.result_file)
    assert (refused.status != 0, recorded.baseline.read_bytes()) == (True, before)
    assert refused.says("1 round", "--evalgate-update")


def test_a_budget_that_ends_the_second_look_is_no_pass_and_resume_goes_on(recorded):
    def task(case, arm):
        return Output(bot(case, arm), usage={"total_tokens": 1})

    bot = Bot(wrong=range(5))
    ran = recorded.check(task, budget={"calls": 60})
    assert (ran.verdict, len(ran.findings("budget"))) == ("invalid", 1)
    for _ in range(3):
        ran = recorded.run("--evalgate", "--evalgate-resume")
        if not ran.findings("budget"):
            break
    assert (ran.verdict, ran.findings("budget")) == ("regressed", [])
    assert bot.calls.total() == 4 * 40 + 5 * 4


def figures(ran):
    return [ran.gate[key] for key in ("verdict", "metrics", "broken", "flaky", "tallies")]


def test_an_executor_and_concurrency_change_nothing(recorded):
    alone = recorded.check(Bot(wrong=range(5), slips=[9]))
    assert figures(recorded.check(concurrency=4)) == figures(alone)
    with ThreadPoolExecutor(3) as pool:
        assert figures(recorded.check(concurrency=1, executor=pool)) == figures(alone)


def test_shards_run_every_round_and_confirm_their_own_cases(recorded):
    recorded.gate(bot := Bot(wrong=[3]), max_broken=0)
    merged = audited(recorded, merge(recorded, *shards(recorded, 2)))
    assert (merged.verdict, merged.gate["broken"]) == ("regressed", ["q03"])
    assert bot.calls == dict.fromkeys(range(40), 4) | {3: 8}


def test_a_shard_that_errors_cut_short_is_no_pass(recorded):
    def task(case, arm):
        failed.append(case.id)
        if len(failed) <= 3:
            raise ValueError("down")
        return bot(case, arm)

    bot, failed = Bot(), []
    recorded.gate(task)
    assert merge(recorded, *shards(recorded, 2)).found("invalid", "shards_mismatch", "1/2")


def test_shards_record_what_one_run_would(recorded):
    before = recorded.baseline.read_bytes()
    recorded.record(repeats=1)
    recorded.gate(repeats="auto")
    assert merge(recorded, *shards(recorded, 2, "--evalgate-update")).status == 0
    assert recorded.baseline.read_bytes() == before


def test_recording_a_worse_system_does_not_hide_it_from_the_base(recorded, empty_repo):
    empty_repo.start()
    recorded.record(Bot(wrong=range(5)))
    assert recorded.check().verdict == "pass"
    assert audited(recorded, empty_repo.check()).found("regressed", "drop_against_base")


def test_nor_a_broken_case(recorded, empty_repo):
    recorded.record(max_broken=0)
    empty_repo.start()
    recorded.record(Bot(wrong=[3]))
    ran = empty_repo.check()
    assert (ran.verdict, ran.gate["broken"]) == ("regressed", ["q03"])


@pytest.mark.slow
def test_workers_give_the_same_result(project):
    project.write(
        GATE_FILE,
        ECHO,
        """
        @gate
        def test_bot(evalgate):
            def task(case, arm):
                unlucky = case.id > "q15" and arm.repeat % 2
                return "wrong" if unlucky else answer(case) if case.id < "q03" else case.expected

            evalgate.run(task, repeats="auto")
        """,
    )
    project.record()
    alone = project.run("--evalgate", env={"BROKEN": "1"})
    shared = project.run("--evalgate", "-n2", plugins=["xdist"], process=True, env={"BROKEN": "1"})
    assert figures(shared) == figures(alone)
    assert shared.gate["broken"] == ["q00", "q01", "q02"]
