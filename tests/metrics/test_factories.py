import re
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest

from pytest_evalgate import Case, InputError, Output, metrics

FACTORIES = {name: getattr(metrics, name) for name in metrics.__all__}
del FACTORIES["percentile"], FACTORIES["wrap"]  # each takes another metric
FACTORIES["regex"] = partial(metrics.regex, "x")
FACTORIES["rubric"] = partial(metrics.rubric, "Polite.")
COSTS = ("calls", "cost", "latency", "tokens")
CASE = Case(id="1", input="?", expected="1", relevant={"a": 1})


def test_factories_import_nothing_heavy():
    program = (
        "import sys; from pytest_evalgate import metrics as m\n"
        "NEEDY = 'percentile', 'regex', 'rubric', 'wrap'\n"
        "[getattr(m, name)() for name in m.__all__ if name not in NEEDY]\n"
        "m.json_schema({'type': 'object'}); m.json_schema('missing.json'); m.regex('x')\n"
        "m.rubric('Polite.')\n"
        "print({'numpy', 'scipy', 'yaml', 'jsonschema', 'rich', 'openai'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


@pytest.mark.parametrize("kind", FACTORIES)
def test_every_factory_takes_a_name_and_can_be_advisory(kind):
    metric = FACTORIES[kind](name="mine", advisory=True)
    assert (metric.name, metric.spec.advisory, metric.builtin) == ("mine", True, True)


# A judged metric needs its judge first, and an output with no tool_calls has called none.
@pytest.mark.parametrize(
    "kind", [k for k, make in FACTORIES.items() if not make().judged and "tool" not in k]
)
def test_a_metric_names_the_field_that_it_misses(kind):
    metric = FACTORIES[kind](name="mine")
    cost = "latency" if kind == "latency" else "usage"
    fields = {"answer": "text", "ranking": "ranking", "cost": cost}
    field = fields[metric.spec.reads]
    with pytest.raises(ValueError, match=rf"mine reads output\.{field}.*Output\({field}="):
        metric(replace(CASE, expected="B") if kind == "choice" else CASE, Output())


def test_guards_and_formats_are_not_measures_of_quality():
    others = {kind for kind, factory in FACTORIES.items() if not factory().quality}
    assert others == {"json_schema", "regex", "rubric", "judged_refusal", "preference", *COSTS}
    assert not metrics.contains("x").quality
    assert not metrics.contains(absent=True).quality


def test_latency():
    metric = metrics.latency()
    spec = metric.spec
    assert (spec.low, spec.high, spec.direction, spec.advisory) == (0, None, "lower", True)
    assert metric(CASE, Output(latency=0.25)) == 0.25


def test_whatever_changes_scores_changes_the_fingerprint():
    variants = [
        *FACTORIES.values(),
        partial(metrics.exact_match, normalize=False),
        partial(metrics.contains, "x"),
        partial(metrics.contains, absent=True),
        partial(metrics.contains, whole_words=False),
        partial(metrics.regex, "y"),
        partial(metrics.regex, "x", absent=True),
        partial(metrics.regex, "x", flags=re.I),
        partial(metrics.json_schema, {"type": "array"}),
        partial(metrics.json_schema, "a.json"),
        partial(metrics.json_schema, "a.json", version=2),
        partial(metrics.numeric, abs_tol=1),
        partial(metrics.numeric, rel_tol=1),
        partial(metrics.numeric, pick="first"),
        partial(metrics.recall, 5),
        partial(metrics.recall, min_grade=2),
    ]
    assert len({variant(name="same").spec.fingerprint for variant in variants}) == len(variants)
    assert metrics.ndcg(advisory=True).spec.fingerprint == metrics.ndcg().spec.fingerprint


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (partial(metrics.ndcg, 0), "k must be a whole number"),
        (partial(metrics.mrr, "10"), "k=None"),
        (partial(metrics.map, min_grade=0), "min_grade must be"),
        (partial(metrics.contains, ""), "Leave it out"),
        (partial(metrics.contains, ["a", 1]), "non-empty string"),
        (partial(metrics.contains, absent="no"), "absent must be True or False"),
        (partial(metrics.regex, "("), "re.escape"),
        (partial(metrics.regex, b"x"), "must be text"),
        (partial(metrics.regex, "x", flags="i"), "re.IGNORECASE"),
        (partial(metrics.json_schema, dict), "model_json_schema"),
        (partial(metrics.json_schema, '{"type": "object"}'), "must be a dict or the path"),
        (partial(metrics.numeric, abs_tol=-1), "abs_tol must be"),
        (partial(metrics.numeric, rel_tol=float("nan")), "rel_tol must be"),
        (partial(metrics.numeric, pick="middle"), '"first" or "last"'),
        (partial(metrics.token_f1, name=""), "name must be text"),
    ],
)
def test_a_bad_argument_names_the_fix(call, message):
    with pytest.raises(InputError, match=message):
        call()
