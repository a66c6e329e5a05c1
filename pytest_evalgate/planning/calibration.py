"""Gates runs of one unchanged system against each other, and counts the false alarms."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from pytest_evalgate.gate.limits import broken_cases
from pytest_evalgate.gate.regression import Comparison, compare_all, regressed_names, run_tests
from pytest_evalgate.gate.sample import Pair
from pytest_evalgate.planning.recorded import Reruns
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.runs import applies, mean, trial_values
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.stats.paired import cluster_numbers

THRESHOLD = 0.02  # of a metric's range: the plain rule that the gate is set beside


@dataclass(frozen=True, slots=True, kw_only=True)
class Alarms:
    """How often one rule blocked the unchanged system."""

    rate: float  # over the reshuffles
    low: float  # the 95% interval of `rate`, for the chance in reshuffling
    high: float
    as_run: int  # of the pairs of whole runs


@dataclass(frozen=True, slots=True, kw_only=True)
class NoisyCase:
    id: str
    metric: str
    scores: Sequence[float]  # one for each run


@dataclass(frozen=True, slots=True, kw_only=True)
class Calibration:
    cases: int
    runs: int
    metrics: Sequence[str]
    reshuffles: int
    pairs: int  # of whole runs, each way round
    promised: float
    gate: Alarms
    threshold: Alarms
    any_broken: Alarms
    quiet_threshold: float  # the share of the range at which a threshold keeps to `promised`
    drift: Sequence[str]  # metrics on which whole runs differ by more than chance
    varying: int  # cases whose scores were not the same in every run
    noisiest: Sequence[NoisyCase]
    notes: Sequence[str]


# Large suites get fewer reshuffles, and so a wider interval.
SCORES_TO_COMPARE = 800_000
FEWEST_RESHUFFLES, MOST_RESHUFFLES = 100, 2_000
MOST_PAIRS = 90  # all those of ten runs
DRIFT_ALPHA = 0.01  # over all pairs and metrics
NOISIEST = 10


@dataclass(frozen=True, slots=True)
class _Outcome:
    blocked: bool
    fall: float  # the largest, as a share of its metric's range
    broke: bool


def calibrate(reruns: Reruns) -> Calibration:
    settings = reruns.settings
    rng = np.random.default_rng(settings.seed)
    afforded = SCORES_TO_COMPARE // (len(reruns.cases) * len(reruns.metrics))
    times = min(MOST_RESHUFFLES, max(FEWEST_RESHUFFLES, afforded))
    whole = _pairs_of_runs(reruns.runs, rng)
    as_run, drift, testable = [], set(), False
    for old, new in whole:
        pairs = [(case[old], case[new]) for case in reruns.cases if old in case and new in case]
        as_run.append(_outcome(tested := _tested(pairs, reruns)))
        testable = testable or bool(tested)
        drift |= _drifted(tested, len(whole), settings)
    if not testable:
        raise InputError(
            f"too few cases were run twice: the gate needs {settings.min_paired_samples} scored "
            "cases or groups (min_paired_samples). Add cases."
        )
    shuffled = [_outcome(_tested(pairs, reruns)) for pairs in _reshuffles(reruns, times, rng)]
    both, promised = (shuffled, as_run), settings.alpha / 2
    noisy = _noisy_cases(reruns)
    falls = [outcome.fall for outcome in shuffled]
    return Calibration(
        cases=len(reruns.cases),
        runs=reruns.runs,
        metrics=[spec.name for spec in reruns.metrics],
        reshuffles=times,
        pairs=len(whole),
        promised=promised,
        gate=_alarms(*([o.blocked for o in side] for side in both)),
        threshold=_alarms(*([o.fall > THRESHOLD + 1e-9 for o in side] for side in both)),
        any_broken=_alarms(*([o.broke for o in side] for side in both)),
        quiet_threshold=float(np.quantile(falls, 1 - promised, method="inverted_cdf")),
        drift=sorted(drift),
        varying=len(noisy),
        noisiest=noisy[:NOISIEST],
        notes=reruns.notes,
    )


def _pairs_of_runs(runs: int, rng: np.random.Generator) -> list[tuple[int, int]]:
    if runs * (runs - 1) <= MOST_PAIRS:
        return list(itertools.permutations(range(runs), 2))
    drawn = rng.permutation(runs)[: MOST_PAIRS // 2 + 1].tolist()
    return [pair for a, b in itertools.pairwise(drawn) for pair in ((a, b), (b, a))]


def _reshuffles(reruns: Reruns, times: int, rng: np.random.Generator) -> Iterator[list[Pair]]:
    """Each case gives two of its runs. A group's cases give the same two, as they share luck."""
    clusters = cluster_numbers([next(iter(case.values())).group for case in reruns.cases])
    for _ in range(times):
        orders = rng.random((clusters.max() + 1, reruns.runs)).argsort(axis=1)[clusters].tolist()
        pairs = []
        for case, order in zip(reruns.cases, orders, strict=True):
            old, new = itertools.islice(filter(case.__contains__, order), 2)
            pairs.append((case[old], case[new]))
        yield pairs


def _tested(pairs: Sequence[Pair], reruns: Reruns) -> list[Comparison]:
    return [c for c in run_tests(pairs, reruns.metrics, reruns.settings) if c.sample.enough]


def _drifted(tested: Sequence[Comparison], pairs: int, settings: Settings) -> set[str]:
    """By the t test, whichever gates: the bootstrap would find drift in plain noise."""
    strict = replace(settings, test="t", correction="holm", alpha=2 * DRIFT_ALPHA / pairs)
    return regressed_names(compare_all([replace(c.sample, settings=strict) for c in tested]))


def _outcome(tested: Sequence[Comparison]) -> _Outcome:
    samples = [comparison.sample for comparison in tested if comparison.sample.tag is None]
    falls = [-sample.estimate.mean * sample.spec.sign / sample.span for sample in samples]
    broken = broken_cases(samples, outage=False)
    return _Outcome(bool(regressed_names(tested)), max([0.0, *falls]), bool(broken))


def _alarms(shuffled: Sequence[bool], as_run: Sequence[bool]) -> Alarms:
    """With Clopper and Pearson's interval."""
    alarms, quiet = sum(shuffled), len(shuffled) - sum(shuffled)
    return Alarms(
        rate=alarms / len(shuffled),
        low=float(special.betaincinv(alarms, quiet + 1, 0.025)) if alarms else 0.0,
        high=float(special.betaincinv(alarms + 1, quiet, 0.975)) if quiet else 1.0,
        as_run=sum(as_run),
    )


def _noisy_cases(reruns: Reruns) -> list[NoisyCase]:
    """Each case that varies, under the metric on which it varies most. The noisiest is first."""
    found = []
    for spec in reruns.metrics:
        scores = {
            next(iter(case.values())).id: [
                mean(values) for run in case.values() if (values := trial_values(run, spec))
            ]
            for case in reruns.cases
            if applies(spec.name, *case.values())
        }
        seen = [value for values in scores.values() for value in values]
        ends = seen if spec.low is None or spec.high is None else [spec.low, spec.high]
        span = max(ends, default=0) - min(ends, default=0)
        found += [
            (round(float(np.std(own)) / span, 9), NoisyCase(id=id_, metric=spec.name, scores=own))
            for id_, own in scores.items()
            if len(set(own)) > 1
        ]
    noisiest: dict[str, NoisyCase] = {}
    for _, case in sorted(found, key=lambda one: -one[0]):
        noisiest.setdefault(case.id, case)
    return list(noisiest.values())
