"""Settings merge from defaults, pyproject.toml, markers and keywords; a wrong one is an error."""

import pytest

from pytest_evalgate import controls, metrics
from tests.project import ECHO, ECHO_TEST, GATE_FILE, knows, questions

LAYERED = """
pytestmark = pytest.mark.evalgate({module})

@pytest.mark.evalgate({cls})
class TestBot:
    @gate
    @pytest.mark.evalgate({function})
    def test_bot(self, evalgate):
        evalgate.run(answer, {keyword})
"""
LAYERS = ["toml", "module", "cls", "function", "keyword"]


def write_layers(project, **given):
    layers = dict.fromkeys(LAYERS, "") | given
    project.write("pyproject.toml", f"[tool.evalgate]\n{layers.pop('toml')}\n")
    project.write(GATE_FILE, ECHO, LAYERED.format(**layers))


def test_defaults(project):
    write_layers(project)
    defaults = {"alpha": 0.05, "min_effect_size": 0.1, "min_paired_samples": 5}
    defaults |= {"correction": "holm", "max_error_rate": 0.05}
    assert defaults.items() <= project.record().gate["settings"].items()


@pytest.mark.parametrize("last", range(len(LAYERS)), ids=LAYERS)
def test_the_nearest_layer_wins(project, last):
    write_layers(project, **{name: f"alpha=0.1{i}" for i, name in enumerate(LAYERS[: last + 1])})
    assert project.record().gate["alpha"] == float(f"0.1{last}")


def test_a_layer_keeps_what_it_does_not_set(project):
    write_layers(project, toml="floors={answer_rate=0.5}", cls="floors={'exact_match': 0.9}")
    assert project.record().gate["settings"]["floors"] == {"answer_rate": 0.5, "exact_match": 0.9}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_misspelt_setting_names_its_file_and_the_nearest(project, layer):
    write_layers(project, **{layer: "min_efect_size=0.2"})
    ran = project.run("--evalgate-update")
    assert (ran.status, ran.verdict, project.baselines) == (1, "invalid", [])
    where = "pyproject.toml:2" if layer == "toml" else "test_bot.py:"
    assert ran.says(where, "'min_efect_size'", "min_effect_size")
    assert "Traceback" not in ran.output


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        ({"alpha": 5}, "between 0 and 1"),
        ({"repeats": "3"}, "whole number"),
        ({"correction": "bonferroni"}, "'holm' or 'none'"),
        ({"floors": {"token_f": 0.5}}, "Did you mean 'token_f1'"),
        ({"controls": [controls.gold_answer(targets="token_f")]}, "Did you mean 'token_f1'"),
        ({"controls": [controls.gold_answer]}, "gold_answer()"),
        ({"metrics": [metrics.token_f1]}, "token_f1()"),
        ({"metrics": metrics.token_f1()}, "a list"),
        ({"metrics": [metrics.token_f1(), metrics.token_f1()]}, "name="),
        ({"metrics": []}, "no metrics"),
        ({"cases": None}, "no cases"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_value_is_refused_before_any_task_call(project, settings, hint):
    calls = []
    project.gate(
        calls.append, **{"cases": questions(9), "metrics": [metrics.token_f1()]} | settings
    )
    ran = project.run("--evalgate-update")
    assert (ran.status, ran.verdict, calls, project.baselines) == (1, "invalid", [], [])
    assert ran.found("invalid", "set_up", hint)


def test_a_table_named_after_the_package_is_not_ignored(project):
    project.write("pyproject.toml", "[tool.pytest-evalgate]\nmax_broken = 0\n")
    project.write(GATE_FILE, ECHO, ECHO_TEST)
    assert project.run("--evalgate-update").says("[tool.evalgate]")


def test_config_reaches_the_task_and_a_change_of_it_is_named(project):
    def task(case, arm):
        return knows(wrong=range(30 - 10 * arm.config["top_k"]))(case)

    project.record(task, cases=questions(30), metrics=[metrics.exact_match()], config={"top_k": 3})
    ran = project.check(config={"top_k": 1})
    assert ran.verdict == "regressed"
    assert ran.found("note", "config_changed", "top_k", "3 -> 1")


SHARED_GENERATOR = """
@pytest.mark.parametrize("model", ["small", "large"])
@pytest.mark.evalgate(
    cases=({"input": word, "expected": word} for word in "uvwxyz"), metrics=[metrics.exact_match()]
)
def test_bot(evalgate, model):
    evalgate.run(lambda case: case.input)
"""


def test_gates_that_share_a_generator_of_cases_each_get_them_all(project):
    project.write(GATE_FILE, ECHO, SHARED_GENERATOR)
    project.record()
    assert [gate["metrics"][0]["n"] for gate in project.check().result["gates"]] == [6, 6]
