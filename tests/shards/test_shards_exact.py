"""Shards and executors give the result of one process, on seeded random gates."""

import contextlib
import json
import random
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context

import pytest

from pytest_evalgate import Output, controls, metric, metrics
from tests.shards.test_shards import merge, shards

PASSAGE = "passage "


def draw(*key):
    return random.Random(repr(key)).random()


@dataclass(frozen=True)
class Bot:
    """Its noise depends on the case, arm and repeat alone, and so on no order or process."""

    seed: int
    skill: float
    errors: float
    version: int = 0

    def __call__(self, case, arm):
        def luck(of):
            return draw(self.seed, self.version, case.id, arm.name, arm.repeat, of)

        if luck("error") < self.errors:
            raise ValueError(f"cannot handle {case.id}")
        found = luck("search") < self.skill + 0.05 * arm.config["top_k"]
        ranking = arm.ranking(lambda: [case.id, "a", "b"] if found else ["a", "b", "c"])
        contexts = []
        if draw(self.seed, case.id) < 0.9:  # some questions need no search
            contexts = arm.contexts(lambda: [PASSAGE + case.expected if found else "nothing"])
        knows = any(context.endswith(case.expected) for context in contexts)
        text = case.expected if knows else "I don't know." if luck("refusal") < 0.2 else "mistake"
        return Output(text, contexts=contexts, ranking=ranking, usage={"total_tokens": len(text)})


def fussy(case, output):
    if draw(case.id, output.text) < 0.02:
        raise KeyError(case.id)
    return len(output.text) / 20


def polite(case, output):
    return bool(output.text)


def length(case, output):
    return "long" if len(output.text) > 7 else "short"


def keep_one(case, items):
    return items[:1]


CONTROLS = [
    controls.gold_answer(),
    controls.oracle_evidence(),
    controls.verbatim({"nothing": "less"}),
    controls.drop_contexts(),
    controls.swap_contexts(),
    controls.reverse_ranking(),
    controls.swap_answers(),
    controls.custom("starved", expect="down", config={"top_k": -12}),
    controls.custom("cut", expect="not_worse", ranking=keep_one),
]


def random_gate(project, seed):
    """Records a baseline, and then changes the system. Returns the flags to run it with."""
    rng = random.Random(seed)
    size, groups = rng.choice([7, 16, 33, 60]), rng.choice([0, 0, 12, 25])
    cases = [
        {"id": f"q{i}", "input": f"question {i}", "expected": f"answer{i}", "tags": [f"t{i % 2}"]}
        | {"relevant": {f"q{i}": 1}, "evidence": [f"{PASSAGE}answer{i}"] * (rng.random() < 0.7)}
        | ({"group": f"g{rng.randrange(groups)}"} if groups and size > 7 else {})
        for i in range(size)
    ]
    bot = Bot(seed, skill=rng.choice([0.4, 0.75]), errors=0)
    listed = [metrics.exact_match(), metrics.ndcg(k=3), metrics.tokens(), polite]
    project.record(
        bot,
        cases=cases,
        metrics=[*listed, metric(fussy)],
        config={"top_k": 3},
        repeats=rng.choice([1, 1, 2]),
        seed=rng.randrange(3),
        store_outputs="full",
        max_error_rate=0.1,
    )
    cases[rng.randrange(size)]["must_pass"] = rng.random() < 0.4
    project.gate(
        replace(
            bot,
            version=1,
            skill=rng.choice([bot.skill, -0.1]),
            errors=rng.choice([0, 0.04, 0.04, 0.15]),
        ),
        metrics=[*listed, metric(version=rng.choice([1, 2]))(fussy)],
        controls=rng.sample(CONTROLS, 3),
        configs=rng.choice([{}, {"wide": {"top_k": 6}}]),
        factors=rng.choice([{}, {}, {"top_k": [1, 3]}]),
        slices=rng.choice([[], [length]]),
        gated_slices=rng.choice([[], ["t0"]]),
        early_stop=rng.choice(["controls", True, False]),
    )
    return ["--evalgate", *["--evalgate-fast"] * (rng.random() < 0.3)]


def untimed(result):
    def without(entry):
        timed = ("latency", "costs", "records_hash")
        return {key: value for key, value in entry.items() if key not in timed}

    return json.loads(json.dumps(result), object_hook=without)


def seeds(quick, slow):
    return [*range(quick), *(pytest.param(n, marks=pytest.mark.slow) for n in range(quick, slow))]


@pytest.mark.parametrize("seed", seeds(2, 60))
def test_merged_shards_are_the_result_of_one_process(project, seed):
    flags = random_gate(project, seed)
    whole = project.run(*flags)
    merged = merge(project, *shards(project, 2 + seed % 4, *flags))
    assert untimed(merged.result) == untimed(whole.result)


def assert_same_on(executor, project, seed):
    flags = random_gate(project, seed)
    alone = project.run(*flags)
    project.gate(executor=executor)
    assert untimed(project.run(*flags).result) == untimed(alone.result)


@pytest.mark.parametrize("seed", seeds(1, 20))
def test_a_thread_pool_gives_the_result_of_one_process(project, seed):
    with ThreadPoolExecutor(4) as pool:
        assert_same_on(pool, project, seed)


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as pool:
        yield pool


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20, 32))
def test_a_process_pool_gives_the_result_of_one_process(project, processes, seed):
    assert_same_on(processes, project, seed)


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    from distributed import Client, LocalCluster

    on_loopback = {"host": "127.0.0.1", "dashboard_address": None}
    with contextlib.chdir(tmp_path_factory.mktemp("dask")):  # tracebacks name files from there
        cluster = LocalCluster(n_workers=2, **on_loopback)
    with cluster, Client(cluster) as client:
        yield client.get_executor()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(32, 38))
def test_a_dask_cluster_gives_the_result_of_one_process(project, dask, seed):
    assert_same_on(dask, project, seed)
