"""Every kind of control, and every outcome."""

import pytest

from pytest_evalgate import Output, controls, metric, metrics
from tests.project import knows, number, questions, slow

EXACT = metrics.exact_match()


def cases(count=40):
    return [
        case | {"evidence": [f"gold {case['expected']}"], "relevant": {f"d{i}": 1}}
        for i, case in enumerate(questions(count))
    ]


def rag(misses=20, heeds=None):
    """Retrieval misses the first cases. The reader repeats the first context's last word."""

    def task(case, arm):
        found = [f"note {knows(wrong=range(misses))(case)}"][: arm.config.get("top_k", 1)]
        contexts = arm.contexts(lambda: found)
        read = contexts if heeds is None or number(case) in heeds else found
        return Output(text=read[0].split()[-1] if read else "nothing", contexts=contexts)

    return task


def ranker(case, arm):
    right = f"d{number(case)}"
    order = ["x", right, "y", "z"] if number(case) % 2 else [right, "x", "y", "z"]
    return Output(ranking=arm.ranking(lambda: order))


def run(project, task, control, count=40, listed=(EXACT,), **settings):
    """The control against a baseline that was recorded without it."""
    project.record(task, cases=cases(count), metrics=listed)
    return project.check(controls=[control], early_stop=False, **settings)


@pytest.mark.parametrize(
    ("control", "task", "delta"),
    [
        (controls.gold_answer(), rag(), 0.5),
        (controls.oracle_evidence(), rag(), 0.5),
        (controls.verbatim(lambda note: note.replace("mistake", "answer")), rag(), 0.5),
        (controls.drop_contexts(), rag(), -0.5),
        (controls.swap_contexts(), rag(misses=0), -1),
        (controls.swap_answers(), knows(), -1),
        (controls.custom("none", expect="down", config={"top_k": 0}), rag(), -0.5),
        (controls.custom("gold", expect="up", contexts=lambda c, _: c.evidence), rag(), 0.5),
        (controls.oracle_evidence(), ranker, 0.25),
        (controls.reverse_ranking(), ranker, (1 / 3 + 1 / 4) / 2 - 0.75),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_each_kind_is_detected_with_its_true_effect(project, control, task, delta):
    scorer = metrics.mrr() if task is ranker else EXACT
    ran = run(project, task, control, listed=[scorer], require_control=True)
    assert (ran.verdict, ran.control["outcome"]) == ("pass", "detected")
    target = ran.control["targets"][0]
    assert (target["n"], target["delta"]) == (40, pytest.approx(delta))
    assert target["bootstrap_low"] <= target["delta"] <= target["bootstrap_high"]
    assert "unproven" not in ran.gate["headline"]
    assert ran.found("note", "control", control.name, "n=40")
    assert ran.says(control.does_not_show)


@pytest.mark.parametrize(
    ("control", "task", "count", "outcome", "verdict", "fact"),
    [
        (controls.gold_answer(), knows(range(20)), 40, "not_applied", "invalid", "arm.contexts"),
        (controls.reverse_ranking(), rag(), 40, "not_applied", "invalid", "arm.ranking"),
        (
            controls.custom("few", expect="down", config={"top_k": 0}),
            *(lambda case, arm: case.expected, 40, "not_applied", "invalid", "arm.config"),
        ),
        (controls.verbatim({}), rag(), 40, "level", "pass", "n=40"),
        slow(
            controls.verbatim(lambda note: "noise"), rag(), 40, "not_detected", "invalid", "-0.500"
        ),
        slow(controls.gold_answer(), rag(misses=2), 40, "no_headroom", "pass", "swap_answers()"),
        (controls.gold_answer(), rag(heeds=()), 40, "not_detected", "invalid", "arm.contexts"),
        slow(
            controls.drop_contexts(),
            rag(0, heeds=()),
            40,
            "not_detected",
            "invalid",
            "arm.contexts",
        ),
        slow(controls.gold_answer(), rag(6, heeds=[0, 1]), 12, "inconclusive", "pass", "n=12"),
    ],
    ids=lambda value: getattr(value, "name", value if isinstance(value, str) else ""),
)
def test_the_other_outcomes(project, control, task, count, outcome, verdict, fact):
    ran = run(project, task, control, count)
    assert (ran.control["outcome"], ran.verdict) == (outcome, verdict)
    level = "invalid" if verdict == "invalid" else "note" if outcome == "level" else "warning"
    kind = "control_not_applied" if outcome == "not_applied" else "control"
    assert ran.found(level, kind, control.name, fact)
    if verdict == "pass":
        assert "unproven" in ran.gate["headline"]
        required = project.check(require_control=True)
        assert required.verdict == "invalid"
        assert required.found("invalid", "unproven", "require_control")
        assert not required.found("invalid", "unproven", "swap_answers()")  # it has a control
    if outcome == "inconclusive":
        needed = ran.control["targets"][0]["cases_needed"]
        assert (needed > count, ran.found(level, kind, str(needed))) == (True, True)


def test_gold_answer_puts_its_fact_first_and_swapped_answers_cost_no_call(project):
    seen = []

    def task(case, arm):
        seen.append((case.id, arm.contexts(lambda: ["own"])))
        return rag()(case, arm)

    both = [controls.gold_answer(), controls.swap_answers()]
    project.record(task, cases=cases(), metrics=[EXACT], controls=both)
    assert [contexts for id, contexts in seen if id == "q03"] == [
        ["own"],
        ["[ORACLE FACT] answer3", "own"],
    ]


@pytest.mark.slow
def test_lifting_a_context_metric_proves_nothing(project):
    @metric(reads="contexts")
    def retrieved(case, output):
        return any(case.expected in context for context in output.contexts)

    ran = run(project, rag(heeds=()), controls.gold_answer(), listed=[EXACT, retrieved])
    assert (ran.control["outcome"], ran.verdict) == ("not_detected", "invalid")


def test_a_bare_function_of_the_contexts_does_not_hide_a_blind_reader(project):
    def retrieved(case, output):
        return any(case.expected in context for context in output.contexts)

    ran = run(project, rag(heeds=()), controls.gold_answer(), listed=[EXACT, retrieved])
    assert ran.verdict == "invalid"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("targets", "outcome"), [((), "detected"), (["exact_match", "parity"], "not_detected")]
)
def test_one_target_is_enough_unless_they_are_named(project, targets, outcome):
    def parity(case, output):
        return number(case) % 2

    ran = run(project, rag(), controls.gold_answer(targets=targets), listed=[EXACT, parity])
    assert ran.control["outcome"] == outcome


@pytest.mark.slow
@pytest.mark.parametrize(("effect", "outcome"), [(0.1, "inconclusive"), (0.4, "not_detected")])
def test_the_expected_effect_can_be_set(project, effect, outcome):
    ran = run(project, rag(heeds=[0, 1]), controls.gold_answer(effect=effect))
    assert ran.control["outcome"] == outcome


def test_the_expected_effect_is_the_recorded_one(project):
    project.record(rag(), cases=cases(), metrics=[EXACT], controls=[controls.gold_answer()])
    assert project.check(rag(heeds=range(3))).control["outcome"] == "not_detected"


@pytest.mark.slow
def test_a_system_that_got_better_is_not_punished_for_leaving_less_room(project):
    project.record(rag(30), cases=cases(), metrics=[EXACT], controls=[controls.gold_answer()])
    ran = project.check(rag(8), early_stop=False)
    assert (ran.verdict, ran.control["outcome"]) == ("pass", "detected")
    assert ran.control["targets"][0]["candidate_mean"] == 0.8


@pytest.mark.slow
def test_a_regression_stays_regressed_when_a_control_fails_too(project):
    project.record(rag(5), cases=cases(), metrics=[EXACT], controls=[controls.gold_answer()])
    ran = project.check(rag(25, heeds=()))
    assert (ran.verdict, ran.control["outcome"]) == ("regressed", "not_detected")


def test_a_blind_gate_is_not_recorded(project):
    project.gate(rag(heeds=()), cases=cases(), metrics=[EXACT], controls=[controls.gold_answer()])
    ran = project.run("--evalgate-update")
    assert (ran.status, ran.verdict, project.baselines) == (1, "invalid", [])


@pytest.mark.slow
def test_a_crash_under_sabotage_is_not_taken_for_a_detected_drop(project):
    def task(case, arm):
        return arm.contexts(lambda: [case.expected])[0]

    ran = run(project, task, controls.drop_contexts())
    assert ran.control["outcome"] != "detected"
    assert ran.found("invalid", "control_errors", "IndexError")


def test_a_control_that_fits_no_case_says_what_the_cases_lack(project):
    project.gate(rag(), cases=questions(20), metrics=[EXACT], controls=[controls.oracle_evidence()])
    ran = project.run("--evalgate-update")
    assert (ran.verdict, ran.control["outcome"]) == ("invalid", "not_applied")
    assert ran.found("invalid", "control_not_applied", " evidence")
