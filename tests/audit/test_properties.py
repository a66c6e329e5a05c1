"""Over generated gates: the truth is always accepted, and one changed figure never is."""

import contextlib
import copy
import json
import random
import re

import pytest

from pytest_evalgate import audit
from tests.audit.forging import claim_a_pass, false_claims, forged, rehash
from tests.audit.generated import generated

QUICK = range(80)
SEEDS = [
    QUICK,
    pytest.param(range(80, 300), marks=pytest.mark.slow),
    pytest.param(range(300, 2000), marks=pytest.mark.long),
]
CLAIMS = """metrics controls cases errors broken flaky fixed tallies added removed edited alpha
test_alpha verdict"""
# What docs/rules.md lists as not checked.
UNCHECKED = re.compile(r"pass_(at|hat)_k|cases_needed|slices\.(collapsed|shift\.status)")


def gate_of(seed):
    return generated(seed)["gates"][0]


def leaves(value, path=()):
    if isinstance(value, dict | list) and value:
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from leaves(value[key], (*path, key))
    else:
        yield path, value


def put(data, path, value):
    for key in path[:-1]:
        data = data[key]
    data[path[-1]] = value


def changed(value, drawn):
    if isinstance(value, bool):
        return not value
    if isinstance(value, float):
        return value + (1e4 if drawn else 1e-3 * max(abs(value), 1e-3))
    return value + 1 if isinstance(value, int) else 0.5 if value is None else "forged"


@pytest.mark.parametrize("seeds", SEEDS)
def test_truthful_results_are_accepted(seeds):
    assert {seed: claims for seed in seeds if (claims := false_claims(generated(seed)))} == {}


def test_the_generated_gates_reach_every_kind_of_result():
    gates = [gate_of(seed) for seed in QUICK]
    metrics = [metric for gate in gates for metric in gate["metrics"]]
    assert {gate["verdict"] for gate in gates} == {"pass", "regressed", "invalid"}
    assert len({metric["status"] for metric in metrics}) == 4
    assert len({control["outcome"] for gate in gates for control in gate["controls"]}) == 6
    assert len({tally["state"] for gate in gates for tally in gate["tallies"]}) == 3
    assert len({metric["noise"] for metric in metrics} - {None}) == 3
    for figure in [
        "groups",
        "refusals",
        "permutation_p",
        "p_capped",
        "largest_drop",
        "slice",
        "errors",
    ]:
        assert any(metric[figure] for metric in metrics), figure


def test_no_red_verdict_can_be_turned_into_a_pass():
    for seed in (seed for seed in QUICK if gate_of(seed)["verdict"] != "pass"):
        _, lines = audit.findings(forged(generated(seed), claim_a_pass), [], same_commit=False)
        assert re.search('FALSE  verdict: claimed "pass"|Seeded draws could', "\n".join(lines)), (
            seed
        )


def test_changing_any_one_checked_figure_is_rejected():
    """Each kind of figure is tried where it first has a value, and where it first has none."""
    tried = set()
    for seed in sorted(QUICK, key=lambda seed: gate_of(seed)["cases"]):
        result = copy.deepcopy(generated(seed))
        (gate,) = result["gates"]
        found = gate["diagnosis"] or {}
        claims = {key: gate[key] for key in CLAIMS.split()}
        claims["diagnosis"] = {k: found[k] for k in ("ledger", "slices", "tags_left_out") if found}
        for path, value in leaves(claims):
            name = ".".join(key for key in path if isinstance(key, str))
            kind = (re.sub(r"classes\..*", "classes", name), value is None)
            if kind in tried or UNCHECKED.search(name) or value == {}:
                continue
            tried.add(kind)
            drawn = gate["settings"]["test"] == "bootstrap" or re.search("bootstrap|permut", name)
            put(gate, path, changed(value, drawn))
            assert is_rejected(result), (seed, path)
            put(gate, path, value)
    assert len(tried) > 120


def is_rejected(result):
    try:
        return bool(false_claims(result))
    except audit.MANGLED:  # which the command reports as a file that it can't read
        return True


def test_a_mangled_result_is_never_a_crash(tmp_path):
    drawing, junk = random.Random(0), [None, [], {}, "x", -1, 0, 1e308, True, [None], {"name": 1}]
    statuses, small = set(), [seed for seed in QUICK if gate_of(seed)["cases"] <= 12]
    for seed in drawing.choices(small, k=60):
        result = copy.deepcopy(generated(seed))
        path = drawing.choice([path for path, _ in leaves(result) if "trials" not in path[:-2]])
        put(result, path[: drawing.randint(1, len(path))], drawing.choice(junk))
        with contextlib.suppress(LookupError, TypeError):
            rehash(result["gates"][0])
        (tmp_path / "result.json").write_text(json.dumps(result))
        statuses.add(audit.audit(tmp_path / "result.json"))
    assert statuses == {0, 1, 2}
