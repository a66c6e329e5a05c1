"""What `wrap` does for any package. test_wrapping_packages.py has the real ones."""

import re
from types import SimpleNamespace

import pytest

from pytest_evalgate import Case, InputError, Output, metrics

# Stands in for autoevals' base class, which is known by its name.
Scorer = type("Scorer", (), {"__module__": "autoevals.score"})


class HTTPSCheck(Scorer):
    def __init__(self, **settings):
        vars(self).update(settings, seen=[])

    def eval(self, output, expected=None, bonus=0, **more):
        self.seen.append(output)
        score = (output == expected) + bonus
        return SimpleNamespace(score=score, error=None, metadata={"rationale": str(self.seen)})


def fingerprint(**settings):
    return metrics.wrap(HTTPSCheck(**settings)).spec.fingerprint


def test_each_try_has_its_own_copy_and_the_best_counts():
    scorer, case = HTTPSCheck(), Case(id="q", input="?", expected=["a", "b"])
    metric = metrics.wrap(scorer)
    scores = [metric(case, Output(text)) for text in "bc"]
    assert [(s.value, s.reason) for s in scores] == [(1, "['b']"), (0, "['c']")]
    assert (metric.name, metric.builtin, scorer.seen) == ("https_check", False, [])
    assert metrics.wrap(scorer, direction="lower")(case, Output("b")).value == 0


def test_options_override_what_is_read():
    metric = metrics.wrap(
        HTTPSCheck(), name="x", range=(0, 3), advisory=True, arguments={"bonus": 2}
    )
    assert (metric.name, metric.spec.high, metric.spec.advisory) == ("x", 3, True)
    assert metric(Case(id="q", input="?", expected="a"), Output("a")).value == 3
    assert metrics.wrap(HTTPSCheck(), version=2).spec.fingerprint != fingerprint()


@pytest.mark.parametrize(
    ("settings", "matters"),
    [
        (lambda n: {"criteria": f"rule {n}"}, True),
        (lambda n: {"_limit": n}, True),
        (lambda n: {"extra_args": {"max_tokens": n}}, True),
        (lambda n: {"judge": SimpleNamespace(model=f"m{n}")}, True),
        (lambda n: {"wanted": re.compile(f"a{n}")}, True),
        (lambda n: {"inner": HTTPSCheck(limit=n)}, True),
        (lambda n: {"extra_args": {"api_key": f"k{n}", "base_url": f"host{n}"}}, False),
        (lambda n: {"judge": SimpleNamespace(model="m", key=n, address=n)}, False),
        (lambda n: {"auth": f"sk-A{n}" + "0" * 30}, False),
        (lambda n: {"lock": object(), "hook": lambda: n}, False),
    ],
)
def test_the_fingerprint(settings, matters):
    assert (fingerprint(**settings(1)) != fingerprint(**settings(2))) == matters


@pytest.mark.parametrize("unknown", [None, "Factuality", len, SimpleNamespace(score=1), dict])
def test_an_unknown_kind_is_one_clear_error(unknown):
    with pytest.raises(InputError, match=r"no single-turn scorer of DeepEval.*\(case, output\)"):
        metrics.wrap(unknown)
