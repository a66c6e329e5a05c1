"""Checks a pytest-evalgate result against its own per-case records: python audit.py RESULT.

This file needs only the standard library and shares no code with the gate, so it can be read and
run anywhere. Exit status: 0 truthful (whatever the verdict), 1 false, 2 unreadable.
"""

import argparse
import hashlib
import json
import math
import re
import sys
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate, product
from pathlib import Path
from statistics import NormalDist, median_low
from typing import Any, TextIO

Json = dict[str, Any]
Specs = Sequence[Json]  # metrics
Pairs = Sequence[tuple[Json, Json]]  # one case, before and after
Groups = Sequence[Sequence[int]]  # the rows of each group of cases
Ground = tuple[str, str]  # "regressed" or "invalid", and why

NORMAL = NormalDist()
RATE, PASSED = "answer_rate", "passed"
KEPT = 0.8  # of the baseline's cases, and of a metric's scores, must be left
# Shares of alpha: for an early look; the least after them; for a test beside the gate's own.
EACH_LOOK, LAST_LOOK, SECOND_TEST = 0.02, 0.9, 0.1
# Under repeats="auto": the one-sided p that calls for another round, after rounds 1, 2 and 3.
PLAUSIBLE = (0.4, 0.2, 0.1)
STATES = ("broken", "unconfirmed", "flaky")  # of a case in doubt, worst first
VIEWS = ("raw", "as_worst", "answered_only", "as_correct")
BESIDE_TEXT = ("ranking", "tool_calls", "meta")
LOST_SCORES, BEYOND_MARGIN = "lost too many of its scores", "may be worse by more than its margin"
HIDDEN, UNTRIED = "were the lost scores the worst", "cases in doubt were not tried to the end"
CLASSES = ("no_candidate", "below_k", "worse", "improved", "tied", "no_reference")
# Kinds of finding that the records decide. Any other, such as a spent budget, leaves no record.
DECIDED_KINDS = """no_baseline blind cases_changed cases_not_run control control_not_applied dead
task_errors metric_errors control_errors floor margin metric_changed metric_removed must_pass
reference_errors empty_slice too_few unproven lost_scores max_mde judge_fooled metric_unused
unconfirmed_cases new_tests"""
# Release 0.1.0 stored only a finding's label. A result may have either, and both count.
DECIDED_LABELS = """Baseline Blind Cases Control Dead Errors Floor Margin Metric Reference Required
Slice Unproven Unscored Weak"""
DECIDED = {*DECIDED_KINDS.split(), *DECIDED_LABELS.split(), "Too few"}
MANGLED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
MOST_SHOWN = 20  # false claims of one gate
FIX = "Give the file that pytest --evalgate-json=PATH or evalgate compare --format json wrote."
NOT_CHECKED = """\
Not checked: whether the scores suit the outputs; wording, costs, worst cases,
pass@k, cases_needed, the status of exploratory slices, contrasts, grids,
ablations and attribution. Figures from seeded draws are only held to loose
bounds. The hash has no key: records and settings that were all rewritten to
agree pass, except where a baseline or lock file shows otherwise."""


# Distributions.


def solve(too_low: Callable[[float], bool], low: float, high: float, steps: int = 60) -> float:
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (middle, high) if too_low(middle) else (low, middle)
    return low


@cache
def beta_cdf(x: float, y: float, a: float, b: float) -> float:
    """I_x(a, b), by the continued fraction of DLMF 8.17.22. `y` is 1 - x, without its rounding."""
    if x <= 0 or y <= 0:
        return float(x > 0)
    if x * (b + 1) > y * (a + 1):
        return 1 - beta_cdf(y, x, b, a)
    fraction, c, d = 1.0, 1.0, 0.0
    for step in range(1, 10_000):
        m = step // 2
        term = x * (-(a + m) * (a + b + m) if step % 2 else m * (b - m))
        term /= (a + step - 1) * (a + step)
        c, d = (1 + term / c) or 1e-300, 1 / ((1 + term * d) or 1e-300)
        fraction *= c * d
        if abs(c * d - 1) < 1e-15:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log(y) - log_beta) / (a * fraction)


def t_p(t: float, df: float) -> float:
    """The two-sided p."""
    return beta_cdf(df / (df + t * t), t * t / (df + t * t), df / 2, 0.5)


@cache
def t_critical(df: float, alpha: float) -> float:
    return math.exp(solve(lambda log_t: t_p(math.exp(log_t), df) > alpha, -40, 60))


@cache
def t_shift(df: float, alpha: float) -> float:
    """The noncentrality at which the t test has 80% power, by the series of Lenth (1989)."""
    t = t_critical(df, alpha)
    x, y = t * t / (df + t * t), df / (df + t * t)

    def missed(shift: float) -> float:
        rate, reach = shift * shift / 2, 10 * shift + 30
        step = max(1, int(shift / 5))  # the terms are smooth, so a wide sum can skip some
        terms = (
            math.exp(k / 2 * math.log(rate) - rate - math.lgamma(k / 2 + 1))
            * beta_cdf(x, y, (k + 1) / 2, df / 2)
            for k in range(max(0, int(2 * rate - reach)), int(2 * rate + reach), step)
        )
        return NORMAL.cdf(-shift) + step * sum(terms) / 2

    return solve(lambda shift: missed(shift) > 0.2, 0, 2 * t + 2, steps=28)


def mcnemar(better: int, worse: int) -> float:
    fewer, more = sorted((better, worse))
    return min(1.0, 2 * beta_cdf(0.5, 0.5, more, fewer + 1)) if more else 1.0


def tango_drop(better: int, worse: int, n: int, alpha: float) -> float:
    """The largest share of net losses inside Tango's (1998) score interval."""

    def inside(drop: float) -> bool:
        b = better + worse + (2 * n - better + worse) * drop
        rate = (b + math.sqrt(max(0, b * b - 8 * n * worse * drop * (1 + drop)))) / (4 * n)
        error = math.sqrt(max(0, n * (2 * rate - drop * (1 + drop))))
        return better - worse + n * drop <= -NORMAL.inv_cdf(alpha / 2) * error

    return solve(inside, (worse - better) / n, 1)


def most_p(gap: float, variance: float, largest: float) -> float:
    """Bernstein's bound on the two-sided p of a sum, with room for the luck of 2,000 draws."""
    spread = 2 * variance + 2 * largest * abs(gap) / 3
    tail = 1.0 if abs(gap) < 1e-9 else math.exp(-gap * gap / spread) if spread else 0.0
    return min(1.0, 2 * (tail + 5 * math.sqrt(tail / 2000) + 0.001))


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = dict[float, float](), 0.0
    for rank, p in enumerate(sorted(p_values)):
        adjusted[p] = highest = max(highest, min(1.0, p * (len(p_values) - rank)))
    return [adjusted[p] for p in p_values]


def estimate(change: Sequence[float], groups: Groups) -> tuple[float, float, float, float]:
    """The mean, the SD, the CR2 error, and Bell and McCaffrey's degrees of freedom."""
    n, delta = len(change), mean_change(change)
    shares = [len(group) / n for group in groups]
    weights = [share * share / (1 - share) for share in shares]
    total = math.fsum(weights)
    df = 1 / math.fsum(s * s + w * (total - w) for s, w in zip(shares, weights, strict=True))
    off = [one - delta for one in change]
    if max(map(abs, off)) <= 1e-9 * max(map(abs, change)):
        return delta, 0.0, 0.0, df
    variance = math.fsum(u * u / (1 - s) for u, s in zip(sums(off, groups), shares, strict=True))
    return delta, math.sqrt(math.fsum(u * u for u in off) / (n - 1)), math.sqrt(variance) / n, df


def mean_change(change: Sequence[float]) -> float:
    delta = math.fsum(change) / (len(change) or 1)
    return delta if abs(delta) > 1e-12 * max(map(abs, change), default=0) else 0.0


def sums(numbers: Sequence[float], groups: Groups) -> list[float]:
    return [math.fsum(numbers[row] for row in group) for group in groups]


def mean_p(delta: float, _: float, error: float, df: float) -> float:
    return t_p(delta / error, df) if error else float(not delta)


def effect_size(delta: float, sd: float, *_: float) -> float | None:
    return delta / sd if sd else None if delta else 0.0


def cap_losses(loss: list[float], groups: Groups) -> list[float]:
    """Of all ways to cut losses back, the one with the largest t. `loss` itself if none helps."""
    totals, sizes = sums(loss, groups), [len(group) for group in groups]
    eases = [1 - size / len(loss) for size in sizes]  # CR2 divides a group's square by this

    def levelled(target: float) -> tuple[float, list[float]]:
        """For this mean, the error is least when one cap holds each residual over its ease."""
        levels = [(t - size * target) / e for t, size, e in zip(totals, sizes, eases, strict=True)]
        below, rest = 0.0, math.fsum(eases)
        for level, ease in sorted(zip(levels, eases, strict=True)):
            if level >= (cap := -below / rest):
                break
            below, rest = below + level * ease, rest - ease
        return cap, [min(level, cap) for level in levels]

    def t_rises(target: float) -> bool:
        cap, levels = levelled(target)
        slope = math.fsum(size * (cap - level) for size, level in zip(sizes, levels, strict=True))
        variance = math.fsum(e * level * level for e, level in zip(eases, levels, strict=True))
        return target * slope <= variance * (1 + 1e-9)

    if (most := mean_change(loss)) <= 0 or t_rises(most):
        return loss
    best = most * math.exp(solve(lambda log: t_rises(most * math.exp(log)), -30, 0, steps=40))
    best = max(best, min(total / size for total, size in zip(totals, sizes, strict=True)))
    capped = list(loss)
    for group, total, ease, level in zip(groups, totals, eases, levelled(best)[1], strict=True):
        lost = {row: loss[row] for row in group if loss[row] > 0}
        cut = max(0.0, total - len(group) * best - level * ease) / (math.fsum(lost.values()) or 1)
        for row in lost:
            capped[row] *= 1 - cut
    return capped


def swap_p(gains: Sequence[float]) -> float:
    """Over every way to turn the signs, in whole steps. Past the 100 largest, the sum is normal."""
    least = 1e-9 * max(map(abs, gains), default=0)
    if not (gains := sorted((gain for gain in gains if abs(gain) > least), key=abs)):
        return 1.0
    step = mean([abs(gain) for gain in gains[-100:]]) / 64
    sizes = [max(1, int(abs(gain) / step + 0.501)) for gain in gains]
    against = sum(size for size, gain in zip(sizes, gains, strict=True) if gain < 0)
    chances, rest = [1.0], sizes[:-100]
    for size in sizes[-100:]:
        pad = [0.0] * size
        chances = [(a + b) / 2 for a, b in zip(chances + pad, pad + chances, strict=True)]
    if not rest:
        return min(1.0, 2 * math.fsum(chances[: against + 1]))
    centre, spread = 2 * against + rest[0] - sum(rest), math.sqrt(2) * math.hypot(*rest)
    return min(1.0, sum(c * math.erfc((2 * k - centre) / spread) for k, c in enumerate(chances)))


def binomial(n: int, share: float) -> Iterator[tuple[int, float]]:
    """Each count that is at all likely, with its chance."""
    if share >= 1:
        yield n, 1.0
        return
    reach, whole = 6 * math.sqrt(n * share) + 6, math.lgamma(n + 1)
    for k in range(max(0, int(n * share - reach)), min(n, int(n * share + reach)) + 1):
        ways = whole - math.lgamma(k + 1) - math.lgamma(n - k + 1)
        yield k, math.exp(ways + k * math.log(share) + (n - k) * math.log1p(-share))


# Claims.


@dataclass
class Loose:
    """Stands for a figure that came from seeded draws, which are not repeated here."""

    fits: Callable[[float], bool]


def agrees(claimed: Any, own: Any) -> bool:
    if isinstance(own, Loose):
        return type(claimed) in (int, float) and own.fits(claimed)
    if type(own) is float and type(claimed) in (int, float):
        return math.isclose(claimed, own, rel_tol=1e-6, abs_tol=1e-9)
    return claimed == own and isinstance(claimed, bool) == isinstance(own, bool)


def name_of(item: Any) -> Any:
    named = item if isinstance(item, dict) else {}
    keys = [key for key in ("name", "id", "metric", "tag", "reference") if key in named]
    return named[keys[0]] if keys else item


def brief(value: Any) -> str:
    shown = [name_of(item) for item in value] if isinstance(value, list) else value
    text = json.dumps(shown, ensure_ascii=False, default=lambda _: "a bound that it breaks")
    return text if len(text) <= 160 else f"{text[:157]}..."


def falsehoods(path: str, claimed: Any, own: Any) -> Iterator[str]:
    """Of an object, only the keys in `own` are checked."""
    if isinstance(own, dict) and isinstance(claimed, dict):
        for key, value in own.items():
            yield from falsehoods(f"{path}.{key}".lstrip("."), claimed.get(key), value)
    elif isinstance(own, list) and isinstance(claimed, list) and len(own) == len(claimed):
        for index, (theirs, ours) in enumerate(zip(claimed, own, strict=True)):
            label = name_of(ours) if isinstance(ours, dict) else index
            yield from falsehoods(f"{path}[{label}]", theirs, ours)
    elif not agrees(claimed, own):
        yield f"{path}: claimed {brief(claimed)}, recomputed {brief(own)}"


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()


def records_hash(gate: Json) -> str:
    records = {"runs": gate.get("runs"), "settings": gate.get("settings")}
    return sha256(json.dumps(records, sort_keys=True, separators=(",", ":")))


def first_true(**conditions: Any) -> str:
    return next(name for name, holds in conditions.items() if holds)


def is_of(finding: Json, *kinds_or_labels: str) -> bool:
    return finding.get("kind") in kinds_or_labels or finding["topic"] in kinds_or_labels


def verdict_of(levels: Iterable[str]) -> str:
    seen = set(levels)
    return "regressed" if "regressed" in seen else "invalid" if "invalid" in seen else "pass"


# Scores.


def mean(values: Sequence[float]) -> float:
    """Equal values give back that value exactly."""
    return float(values[0]) if min(values) == max(values) else math.fsum(values) / len(values)


def keyed(items: Iterable[Json], key: str = "name") -> dict[Any, Json]:
    return {item[key]: item for item in items}


def ends(spec: Json) -> tuple[Any, Any, int]:
    """The worst score, the best, and the sign of a gain. An open end is None."""
    low, high = spec["low"], spec["high"]
    return (low, high, 1) if spec["direction"] == "higher" else (high, low, -1)


def gated(specs: Specs) -> list[Json]:
    return [spec for spec in specs if not spec["advisory"]]


def of_quality(specs: Specs) -> list[Json]:
    return [spec for spec in gated(specs) if spec["reads"] != "cost"]


def misses(value: float, mark: float, spec: Json) -> bool:
    return (mark - value) * ends(spec)[2] > 1e-9


def setting(rules: Json, key: str, spec: Json) -> Any:
    return rules[key].get(spec["name"]) if isinstance(rules[key], dict) else rules[key]


def is_first(rules: Json) -> bool:
    """Release 0.1.0 did not store `repeats`. Its results are held to its own, fewer rules."""
    return "repeats" not in rules


def is_auto(rules: Json) -> bool:
    return rules.get("repeats") == "auto"


def span_of(spec: Json, seen: Iterable[float]) -> float:
    """The width of the range; where that is open, of the scores seen."""
    if None not in (spec["low"], spec["high"]):
        return float(spec["high"] - spec["low"])
    seen = [*seen] or [0.0]
    return float(max(seen) - min(seen) or abs(max(seen)) or 1)


def first_given(*choices: Any) -> Any:
    return next((choice for choice in choices if choice is not None), None)


def trials(cases: Iterable[Json]) -> list[Json]:
    return [trial for case in cases for trial in case["trials"]]


def score(trial: Json, spec: Json) -> Any:
    return trial.get("scores", {}).get(spec["name"])


def failures(cases: Iterable[Json], metric: str | None = None) -> int:
    """Of the task, or of this metric."""
    if metric is None:
        return sum(trial.get("error") is not None for trial in trials(cases))
    return sum(metric in trial.get("metric_errors", ()) for trial in trials(cases))


def too_many(errors: int, cases: Iterable[Json], rules: Json) -> bool:
    rate = rules["max_error_rate"]
    return bool(errors > max(rate > 0, rate * len(trials(cases)) + 1e-9))


def refusal_counts(case: Json, spec: Json) -> bool:
    return bool(case.get("calls_for_answer")) and spec["reads"] == "answer"


def values(case: Json, spec: Json, view: str = "as_worst") -> list[float]:
    """One for each repeat that has a score in this view of refusals."""
    (worst, best, _), found = ends(spec), []
    for trial in case["trials"]:
        failed, value = trial.get("error") is not None, score(trial, spec)
        if trial.get("refused") and refusal_counts(case, spec) and view != "raw":
            value = first_given(best if view == "as_correct" else worst, value)
            value = None if view == "answered_only" else value
        value = (None if view == "answered_only" else worst) if failed else value
        found += [] if value is None else [value]
    return found


def measured(tries: Iterable[Json], spec: Json) -> list[float]:
    """Only what the metric itself returned."""
    own = (score(trial, spec) for trial in tries if spec["name"] not in trial.get("ruled", ()))
    return [value for value in own if value is not None]


def has_score(tries: Iterable[Json], spec: Json) -> bool:
    return any(score(trial, spec) is not None for trial in tries)


def applies(spec: Json, *sides: Json) -> bool:
    """Unless the metric declined the case, and never scored it."""
    tries = trials(sides)
    return has_score(tries, spec) or all(spec["name"] not in t.get("scores", ()) for t in tries)


def mean_over(cases: Iterable[Json], spec: Json, view: str = "as_worst") -> Any:
    means = [mean(found) for case in cases if (found := values(case, spec, view))]
    return mean(means) if means else None


def variety(runs: Iterable[Json], spec: Json) -> int:
    """How many different values the metric measured: 0, 1, or 2 for more."""
    seen = [value for run in runs for value in measured(trials(run["cases"]), spec)]
    return bool(seen) + any(not math.isclose(value, seen[0], rel_tol=1e-12) for value in seen)


def alike(old: Json | None, new: Json, key: str) -> bool:
    """A score file has no hashes or fingerprints, and goes with anything."""
    return old is not None and len({old.get(key), new.get(key)} - {None}) < 2


def pairs_of(before: Json | None, after: Json, key: str = "hash") -> Pairs:
    old = keyed(before["cases"] if before else (), "id")
    ordered = sorted(after["cases"], key=lambda case: case["id"])
    return [(old[new["id"]], new) for new in ordered if alike(old.get(new["id"]), new, key)]


def shared_metrics(before: Json | None, after: Json) -> list[Json]:
    old = keyed(before["metrics"] if before else ())
    return [spec for spec in after["metrics"] if alike(old.get(spec["name"]), spec, "fingerprint")]


def texts(case: Json) -> list[str | None]:
    return [(trial.get("output") or {}).get("text") for trial in case["trials"]]


def held_to(gate: Json, name: str) -> Json:
    """With each relative metric's scores against "base" or "anchor", and no claimed figures."""
    runs = gate["runs"]
    relative = {spec["name"] for spec in runs["candidate"]["metrics"] if spec.get("relative")}

    def trial(t: Json) -> Json:
        if (theirs := t.get("against", {}).get(name)) is None:
            return t
        scores = {k: v for k, v in t.get("scores", {}).items() if k not in relative} | theirs
        errors = {*t.get("metric_errors", ()), *relative} - theirs.keys()
        return t | {"scores": scores, "metric_errors": errors}

    def case(old: Json) -> Json:
        return old | {"trials": [*map(trial, old["trials"])]}

    held = {"candidate": runs["candidate"] | {"cases": [*map(case, runs["candidate"]["cases"])]}}
    for key in ("second_tries", "further_tries"):
        held[key] = {case_id: case(tries) for case_id, tries in runs.get(key, {}).items()}
    responded = {"responded": [*(runs["responded"] or ()), *relative]} if relative else {}
    return gate | {"runs": runs | held | responded, "metrics": (), "elsewhere": True}


def tries_needed(cases: int) -> int:
    return 8 + max(0, math.ceil(4 * math.log(max(1, cases) / 100, 8) - 1e-9))


class Sample:
    """One metric on the pairs that have a score on both sides."""

    def __init__(self, pairs: Pairs, spec: Json, rules: Json, read: Any = None, tag: Any = None):
        self.spec, self.rules, self.tag, self.gated = spec, rules, tag, not spec["advisory"]
        self.name = f"{spec['name']}[{tag}]" if tag else spec["name"]
        self.claim: Json = {}
        self.worst, self.best, self.sign = ends(spec)
        pairs = pairs if read else [pair for pair in pairs if applies(spec, *pair)]
        read = read or self.reader(pairs)
        rows = [(pair, [read(case, spec) for case in pair]) for pair in pairs]
        self.pairs = [pair for pair, sides in rows if all(sides)]
        self.repeats = [sides for _, sides in rows if all(sides)]
        self.before, self.after = ([mean(sides[i]) for sides in self.repeats] for i in (0, 1))
        self.means = list(zip(self.before, self.after, strict=True))
        self.change = [0.0 if math.isclose(b, a, rel_tol=1e-12) else a - b for b, a in self.means]
        groups = defaultdict(list)
        for row, (old, new) in enumerate(self.pairs):
            groups[new.get("group") or old.get("group") or row].append(row)
        self.groups = list(groups.values())
        self.n = len(self.pairs)
        self.enough = len(self.groups) >= rules["min_paired_samples"]
        self.worse = sum(change * self.sign < 0 for change in self.change)
        self.better = sum(change * self.sign > 0 for change in self.change)
        seen = {*self.before, *self.after} or {0.0}
        self.bounded = None not in (self.worst, self.best)
        self.binary = self.bounded and seen <= {self.worst, self.best}
        self.exact = self.binary and len(self.groups) == self.n  # fit for McNemar and Tango
        self.test = "t" if rules["test"] == "mcnemar" and not self.exact else rules["test"]
        self.span, self.delta = span_of(spec, seen), mean_change(self.change)
        self.levels = [mean(side) for side in (self.before, self.after) if side]
        self.fell, self.moved = self.delta * self.sign < 0, any(self.change)
        self.at_worst = set(self.before) == {self.worst}

    def reader(self, pairs: Pairs) -> Callable[[Json, Json], list[float]]:
        return values

    def adopt(self, key: str, own: Any, otherwise: Any = None) -> Any:
        """Rules are applied to a claimed figure that holds, so that rounding can't tip a tie."""
        if key in self.claim and agrees(self.claim[key], own):
            return self.claim[key]
        return otherwise if isinstance(own, Loose) else own

    def drawn_p(self, key: str, most: float) -> Any:
        """An unclaimed p from draws is tried at each end of what it could be."""
        if (p := self.adopt(key, Loose(lambda p: 0 <= p <= most))) is None:
            self.rules.get("guessed", set()).add(key)
        return first_given(p, 0 if "eager" in self.rules else most)

    @cached_property
    def spread(self) -> tuple[float, float, float, float]:
        return estimate(self.change, self.groups)

    @property
    def dz(self) -> Any:
        return self.adopt("dz", effect_size(*self.spread))

    def t_interval(self, alpha: float) -> list[float]:
        half = self.spread[2] * t_critical(self.spread[3], alpha)
        return [self.delta - half, self.delta + half]

    def most_bootstrap_p(self, value: float) -> float:
        """For resampled means as far out as `value`."""
        totals = sums([change - value for change in self.change], self.groups)
        centre = mean(totals)
        off = [abs(one - centre) for one in totals]
        return most_p(math.fsum(totals), math.fsum(one * one for one in off), max(off))

    def bootstrap_end(self, side: int) -> Any:
        def fits(end: float) -> bool:
            outward = (end - self.delta) * side
            reach = max((change - self.delta) * side for change in self.change) * (1 + 1e-9)
            likely = 0 < outward <= reach and self.most_bootstrap_p(end) >= alpha
            return likely or agrees(end, self.delta)

        alpha, key = self.rules["alpha"], "bootstrap_high" if side > 0 else "bootstrap_low"
        return self.adopt(key, Loose(fits), self.t_interval(alpha)[side > 0])

    @cached_property
    def interval(self) -> list[float]:
        if self.test == "bootstrap":
            return [self.bootstrap_end(-1), self.bootstrap_end(1)]
        return self.t_interval(self.rules["alpha"])

    @cached_property
    def p(self) -> Any:
        if self.test == "bootstrap":
            return self.drawn_p("p_value", self.most_bootstrap_p(0))
        own = mean_p(*self.spread) if self.test == "t" else mcnemar(self.better, self.worse)
        return self.adopt("p_value", own)

    @cached_property
    def losses(self) -> list[float]:
        return [-change * self.sign for change in self.change]

    @cached_property
    def capped(self) -> list[float]:
        return cap_losses(self.losses, self.groups)

    @cached_property
    def capped_p(self) -> Any:
        """No lower than the sign test could give; on few or uneven groups, than it does give."""
        if self.capped is self.losses:
            return self.p
        least = 0.5 ** (len(self.groups) - 1)
        uneven = self.spread[3] < 0.8 * (len(self.groups) - 1)
        sizes = sums([abs(loss) for loss in self.losses], self.groups)
        nets = zip(sums(self.losses, self.groups), sizes, strict=True)
        lost = Counter(net > 0 for net, size in nets if abs(net) > 1e-12 * size)
        if len(self.groups) < 30 or uneven or lost.total() < 10:
            least = mcnemar(lost[False], lost[True]) if lost[True] > lost[False] else 1.0
            least *= 2 if uneven and lost[False] else 1
        return min(self.p, max(mean_p(*estimate(self.capped, self.groups)), least))

    @property
    def capped_dz(self) -> Any:
        alone = [[row] for row in range(self.n)]
        capped = cap_losses(self.losses, alone) if len(self.groups) < self.n else self.capped
        return self.dz if capped is self.losses else effect_size(*estimate(capped, alone))

    @cached_property
    def with_caps(self) -> "Sample":
        """The same cases, had no repeat lost more than its case's capped loss."""
        raised, sign = {}, self.sign
        for row, (_, new) in enumerate(self.pairs):
            if self.capped[row] < self.losses[row] * (1 - 1e-9) > 0:
                bar = sign * self.before[row] - self.capped[row]
                raised[id(new)] = [sign * max(sign * one, bar) for one in self.repeats[row][1]]

        def read(case: Json, spec: Json) -> list[float]:
            return raised.get(id(case)) or values(case, spec)

        # A result does not give this one's permutation p, but `p_capped` says that it was low.
        rules = self.rules | ({} if self.claim.get("p_capped") is None else {"eager": True})
        return Sample(self.pairs, self.spec, rules, read) if raised else self

    @cached_property
    def permutation_p(self) -> Any:
        equal = all(len(old["trials"]) == len(new["trials"]) for old, new in self.pairs)
        if equal or self.spec.get("relative"):
            return None
        variance = largest = 0.0
        for old, new in self.repeats:
            pool, centre = old + new, mean(old + new)
            squares = sum((value - centre) ** 2 for value in pool)
            variance += squares / (len(pool) - 1) * (1 / len(old) + 1 / len(new))
            largest = max(largest, max(pool) - min(pool))
        return self.drawn_p("permutation_p", most_p(self.delta * self.n, variance, largest))

    @property
    def min_delta(self) -> Any:
        given, cost = setting(self.rules, "min_delta", self.spec), self.spec["reads"] == "cost"
        named = given if isinstance(self.rules["min_delta"], dict) else None
        usual = 0.1 * abs(self.levels[0]) if cost else 0.001 * self.span
        return first_given(named, self.spec["min_delta"], given, usual)

    @property
    def margin(self) -> Any:
        return setting(self.rules, "margin", self.spec) if self.gated and not self.tag else None

    @property
    def largest_drop(self) -> float:
        alpha: float = self.rules["alpha"]
        if self.exact:
            return self.span * tango_drop(self.better, self.worse, self.n, alpha)
        drop = max(-end * self.sign for end in self.t_interval(alpha))
        if 2 * (self.better + self.worse) >= self.n:
            return drop
        unseen = 1 - math.pow(alpha / 2, 1 / len(self.groups))  # breaks too rare to have shown
        return max(drop, self.span * unseen - self.delta * self.sign)

    @cached_property
    def rerun_noise(self) -> tuple[float, float]:
        """From the baseline's repeats: the variance of a difference, and the design effect."""
        if self.spec.get("relative"):  # where the outputs differ, a case may win or lose
            varying = sum(len({*texts(old)}) > 1 for old, _ in self.pairs)
            return varying / self.n * (self.span / 2) ** 2, 1.0
        squares, together = 0.0, defaultdict[tuple[int, int], float](float)
        for number, group in enumerate(self.groups):
            for row in group:
                times = len(old := self.repeats[row][0])
                for repeat, value in enumerate(old if times > 1 else ()):
                    off = (value - self.before[row]) * math.sqrt(2 / (times * (times - 1)))
                    squares += off * off
                    together[number, repeat] += off
        if not squares:
            return 0.0, 1.0
        repeated = sum(len(old) > 1 for old, _ in self.repeats)
        return squares / repeated, max(1.0, sum(u * u for u in together.values()) / squares)

    @property
    def noise(self) -> str:
        if self.pairs[0][0] is self.pairs[0][1]:  # a recording
            return "repeats" if any(len(old) > 1 for old, _ in self.repeats) else "none"
        auto = is_auto(self.rules) and not self.spec.get("relative")
        return "repeats" if auto and self.rerun_noise[0] else "differences"

    def breaks_needed(self, alpha: float, test: str) -> int:
        """How many cases must break, were the rest unchanged."""
        n, least_dz = self.n, self.rules["min_effect_size"]
        bar = max(t_critical(self.spread[3], alpha), least_dz * math.sqrt(n))
        seen = (k for k in range(n) if math.sqrt(k * (n - 1) / (n - k)) > bar)
        return next((k for k in seen if test != "mcnemar" or mcnemar(0, k) < alpha), n)

    def slip(self, alpha: float, bar: float, error: float) -> float:
        """The drop in every case that is significant, and over `bar`, 4 times in 5."""
        return max(t_shift(self.spread[3], alpha) * error, bar + NORMAL.inv_cdf(0.8) * error)

    def first_mde(self, alpha: float) -> float:
        _, sd, error, _ = self.spread
        drop = max(self.slip(alpha, self.rules["min_effect_size"] * sd, error), self.min_delta)
        if self.binary or not error:  # it falls by whole cases
            drop = max(drop, self.span * self.breaks_needed(alpha, self.test) / self.n)
        return float(min(drop, self.span) if self.bounded else drop)

    def smallest_drop(self, alpha: float) -> float | None:
        """That the t test catches 4 times in 5, if any."""
        (_, sd, error, df), n, least_dz = self.spread, self.n, self.rules["min_effect_size"]
        variance, design = sd * sd, n * (error / sd) ** 2 if sd else 1.0
        if self.noise == "repeats":
            variance, design = self.rerun_noise
        room, size, least, t = math.inf, self.span, self.min_delta, t_critical(df, alpha)
        if self.worst is not None:  # a case that breaks loses all that it had
            had = [(before - self.worst) * self.sign for before in self.before]
            if (room := mean(had)) <= 0:
                return None
            size = mean([one * one for one in had]) / room
        scores = {value for old, new in self.repeats for value in old + new}
        if variance and not scores <= {self.worst, self.best}:
            bar = max(least_dz * math.sqrt(variance), least)
            drop = self.slip(alpha, bar, math.sqrt(design * variance / n))
            return drop if drop <= min(room, 1e6 * (math.sqrt(variance) + least)) else None

        def missed(drop: float) -> bool:
            """It falls by whole cases, whose number is a matter of chance."""
            noise, power = variance * max(0.0, 1 - drop / room), 0.0
            wobble = math.sqrt(design * noise / n)
            for broken, chance in binomial(n, drop / size):
                fall = size * broken / n
                own = max(0.0, fall * (size - fall))
                by_p = t * math.sqrt((own + design * noise) / (n - 1))
                by_dz = least_dz * math.sqrt((own + noise) * n / (n - 1))
                excess = fall - max(by_p, by_dz, least * (1 - 1e-9))
                power += chance * (NORMAL.cdf(excess / wobble) if wobble else excess > 0)
            return power < 0.8

        high = min(room, 1e6 * (math.sqrt(variance) + least + size))
        if missed(high):
            return None
        while not missed(high / 2):
            high /= 2
        return solve(missed, high / 2, high, steps=22)

    def mde(self, alpha: float) -> Any:
        if is_first(self.rules):
            drop = self.first_mde(alpha)
        elif self.test == "mcnemar":  # which needs a few more cases than the t test
            more = self.breaks_needed(alpha, "mcnemar") - self.breaks_needed(alpha, "t")
            drop = (self.smallest_drop(alpha) or self.span) + self.span * more / self.n
            drop = min(drop, self.span)
        else:
            drop = self.smallest_drop(alpha) or self.span
        # The gate's search ends at one part in a million, and is less exact far out in the tail.
        slack = 1e-6 * (2 + t_critical(self.spread[3], alpha))
        return self.adopt("mde", Loose(lambda mde: math.isclose(mde, drop, rel_tol=slack)), drop)

    def counts(self, alpha: float, capped: bool = False) -> bool:
        """Whether a significant change passes the other conditions."""
        dz, tested = (self.capped_dz, self.with_caps) if capped else (self.dz, self)
        return bool(
            (dz is None or abs(dz) > self.rules["min_effect_size"])
            and abs(self.delta) >= tested.min_delta * (1 - 1e-9)
            and not (self.fell and self.margin is not None and self.largest_drop <= self.margin)
            and (tested.permutation_p or 0) < alpha
        )

    def figures(self, before: str, after: str) -> Json:
        """What a metric, a control's target and a slice all report."""
        found: Json = dict.fromkeys([before, after, "delta", "ci_low", "ci_high", "p_value"])
        if self.n:
            found |= {before: self.levels[0], after: self.levels[1], "delta": self.delta}
        if self.enough:
            found |= {"ci_low": self.interval[0], "ci_high": self.interval[1], "p_value": self.p}
        return found | {"n": self.n}

    def other_tests(self, resampled: bool) -> Json:
        binary, resampled = self.binary and self.enough, resampled and self.enough
        resampled = resampled and self.test != "swap"
        low, high = (self.bootstrap_end(side) if resampled else None for side in (-1, 1))
        found = {"bootstrap_low": low, "bootstrap_high": high}
        return found | {"mcnemar_p": mcnemar(self.better, self.worse) if binary else None}


class WholeSet(Sample):
    """A figure that is no mean. `scores` has each run's bearing on it, from both sides pooled."""

    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        self.test, self.binary, self.exact = "swap", False, False
        self.enough &= 0.5 ** (len(self.groups) - 1) < self.rules["alpha"]
        if self.n:
            old, new = self.levels = [self.level(0), self.level(1)]
            self.delta = 0.0 if math.isclose(old, new, rel_tol=1e-12) else new - old
            self.fell, self.moved = self.delta * self.sign < 0, bool(self.delta)
            self.at_worst = old == self.worst

    def level(self, side: int) -> float:
        raise NotImplementedError

    def pooled_scores(self) -> list[list[float]]:
        raise NotImplementedError

    def drop_for(self, shift: float, variance: float) -> float:
        raise NotImplementedError

    def drop_if(self, share: float) -> float:
        raise NotImplementedError

    def influence(self) -> list[float]:
        return self.scores.change

    @cached_property
    def scores(self) -> Sample:
        rows = zip(self.pooled_scores(), self.repeats, strict=True)
        queue = iter(
            [part for own, (old, _) in rows for part in (own[: len(old)], own[len(old) :])]
        )
        found = Sample(self.pairs, self.spec, self.rules, lambda *_: next(queue))
        found.claim = self.claim
        return found

    @cached_property
    def spread(self) -> tuple[float, float, float, float]:
        return self.delta, 0.0, *estimate(self.influence(), self.groups)[2:]

    @cached_property
    def interval(self) -> list[float]:
        reach = self.span if self.bounded else math.inf
        return [max(-reach, min(reach, end)) for end in self.t_interval(self.rules["alpha"])]

    @cached_property
    def p(self) -> Any:
        way = (self.delta > 0) - (self.delta < 0)
        return self.adopt(
            "p_value", swap_p([way * d for d in sums(self.scores.change, self.groups)])
        )

    @cached_property
    def capped(self) -> list[float]:
        return self.losses

    @property
    def capped_dz(self) -> Any:
        return None

    @cached_property
    def permutation_p(self) -> Any:
        return self.scores.permutation_p

    @cached_property
    def rerun_noise(self) -> tuple[float, float]:
        return self.scores.rerun_noise

    @property
    def largest_drop(self) -> float:
        drop = max(-end * self.sign for end in self.interval)
        if 2 * (self.better + self.worse) >= self.n:
            return drop
        unseen = self.drop_if(1 - math.pow(self.rules["alpha"] / 2, 1 / len(self.groups)))
        return max(drop, unseen - self.delta * self.sign)

    def smallest_drop(self, alpha: float) -> float | None:
        measured = self.noise == "repeats"
        variance = math.prod(self.rerun_noise) / self.n if measured else self.scores.spread[2] ** 2
        shift = t_critical(self.spread[3], alpha) + NORMAL.inv_cdf(0.8)
        drop: float = max(self.drop_for(shift, variance), self.min_delta) or 0.001 * self.span
        room = math.inf if self.worst is None else abs(self.levels[0] - self.worst)
        return drop if drop <= room and 0.5 ** (len(self.groups) - 1) < alpha else None


class MacroF1(WholeSet):
    def __init__(self, pairs: Pairs, spec: Json, *given: Any, **named: Any) -> None:
        self.due: dict[str, str] = {}
        for old, new in pairs:
            plain = [" ".join(text.casefold().split()) for text in new.get("expected", ())]
            known = [label[0] for case in (new, old) for label in self.labels(case, spec)]
            known += [text.rstrip(" \"'`*.\u3002").lstrip(" \"'`*") or text for text in plain]
            self.due |= {new["id"]: known[0]} if known else {}
        super().__init__(
            [pair for pair in pairs if pair[1]["id"] in self.due], spec, *given, **named
        )

    @staticmethod
    def labels(case: Json, spec: Json) -> list[list[str]]:
        return [own for t in case["trials"] if (own := t.get("labels", {}).get(spec["name"]))]

    @cached_property
    def expected(self) -> list[str]:
        return [self.due[new["id"]] for _, new in self.pairs]

    def said(self, row: int, side: int) -> list[str | None]:
        """An error, a refusal or a lost score is a miss, with no label."""
        due, labels = self.expected[row], self.labels(self.pairs[row][side], self.spec)
        wrong = (got for _, got in labels if got != due)
        return [due if one == self.best else next(wrong, None) for one in self.repeats[row][side]]

    def classes(self, said: Sequence[Sequence[str | None]]) -> dict[Any, tuple[float, float]]:
        """Each one's F1, and its cases and predictions together."""
        hits, total = defaultdict[Any, float](float), defaultdict[Any, float](float)
        for due, runs in zip(self.expected, said, strict=True):
            total[due] += 1
            hits[due] += runs.count(due) / len(runs)
            for got in runs:
                total[got] += 1 / len(runs)
        return {label: (2 * hits[label] / total[label], total[label]) for label in hits}

    def level(self, side: int) -> float:
        classes = self.classes([self.said(row, side) for row in range(self.n)])
        return mean([f1 for f1, _ in classes.values()])

    def pooled_scores(self) -> list[list[float]]:
        pooled = [self.said(row, 0) + self.said(row, 1) for row in range(self.n)]
        classes = self.classes(pooled)

        def bearing(due: str, got: str | None) -> float:
            f1, total = classes.get(got, (0.0, 1.0))
            return (2 * (got == due) - f1) / total * self.n / len(classes)

        rows = zip(self.expected, pooled, strict=True)
        return [[bearing(due, got) for got in runs] for due, runs in rows]

    def weight(self, cases: float) -> float:
        """What a miss costs among so many cases of the rarest classes, where a mean's is 1."""
        support = Counter(self.expected)
        sizes = sorted(support[label] for label in self.expected)[: math.ceil(cases)]
        return self.n / len(support) * mean([1 / size for size in sizes]) + 0.5

    def drop_for(self, shift: float, variance: float) -> float:
        own = shift * shift * self.weight(shift * shift) / self.n
        return (own + math.sqrt(own * own + 4 * shift * shift * variance)) / 2

    def drop_if(self, share: float) -> float:
        return min(1.0, share * self.weight(share * self.n))


class Percentile(WholeSet):
    def reader(self, pairs: Pairs) -> Callable[[Json, Json], list[float]]:
        """On an open range, a failure lies one width beyond the worst score seen."""
        seen = [value for pair in pairs for case in pair for value in values(case, self.spec)]
        if self.worst is not None or not seen:
            return values
        worst = self.sign * (min(self.sign * value for value in seen) - span_of(self.spec, seen))
        return lambda case, spec: values(case, spec) + [worst] * failures([case])

    @property
    def share(self) -> float:
        return float(self.spec["statistic"].removeprefix("p")) / 100

    @cached_property
    def ranked(self) -> list[tuple[list[float], list[float]]]:
        """Each side's runs in order, and where each ends if every case weighs the same."""
        found = []
        for side in zip(*self.repeats, strict=True):
            most = max(map(len, side))
            runs = sorted((value, most / len(own)) for own in side for value in own)
            found.append(([value for value, _ in runs], [*accumulate(w for _, w in runs)]))
        return found

    def level(self, side: int, share: float | None = None) -> float:
        runs, ends = self.ranked[side]
        whole, part = divmod(
            (round(ends[-1]) - 1) * min(1, max(0, first_given(share, self.share))), 1
        )
        low, high = (runs[min(bisect_left(ends, whole + k + 1e-6), len(runs) - 1)] for k in (0, 1))
        return float(low + (high - low) * part)

    @property
    def tail(self) -> tuple[int, float]:
        """Its side, and how many of both runs' cases it holds."""
        size = max(2 * self.n * min(self.share, 1 - self.share), min(10, self.n))
        return 1 if self.share >= 0.5 else -1, size

    def pooled_scores(self) -> list[list[float]]:
        """1 in the outer half of the tail, falling evenly to 0 at one and a half tails."""
        (way, size), tied = self.tail, defaultdict[float, float](float)
        for old, new in self.repeats:
            for value in old + new:
                tied[value] += 2 / len(old + new)

        def area(depth: float) -> float:
            depth = min(depth, 1.5 * size)
            return depth - max(0, depth - size / 2) ** 2 / (2 * size)

        depth, scores = 0.0, {}
        for value in sorted(tied, reverse=way > 0):
            scores[value] = way * round((area(depth + tied[value]) - area(depth)) / tied[value], 9)
            depth += tied[value]
        return [[scores[value] for value in old + new] for old, new in self.repeats]

    def influence(self) -> list[float]:
        reach = 2 * math.sqrt(self.share * (1 - self.share) / self.n)
        low, high = max(0, self.share - reach), min(1, self.share + reach)
        slopes = [
            (self.level(side, high) - self.level(side, low)) / (high - low) for side in (0, 1)
        ]

        def part(runs: list[float], side: int) -> float:
            at = self.levels[side]
            return slopes[side] * mean([(value > at) + (value == at) / 2 for value in runs])

        return [part(new, 1) - part(old, 0) for old, new in self.repeats]

    def drop_for(self, shift: float, variance: float) -> float:
        way, size = self.tail
        more = (shift**2 + math.sqrt(shift**4 + 4 * shift**2 * variance * self.n**2)) / 2
        depths = max(0, size - more), size + min(more, 2 * size)
        near, far = (self.level(0, (way > 0) - way * depth / (2 * self.n)) for depth in depths)
        return abs(near - far)

    def drop_if(self, share: float) -> float:
        return abs(self.level(1, self.share - self.sign * share) - self.levels[1])


def sample_of(pairs: Pairs, spec: Json, rules: Json, **named: Any) -> Sample:
    kind = {None: Sample, "macro_f1": MacroF1}.get(spec.get("statistic"), Percentile)
    return kind(pairs, spec, rules, **named)


def overall(cases: Iterable[Json], spec: Json, rules: Json) -> Any:
    if not spec.get("statistic"):
        return mean_over(cases, spec)
    return first_given(*sample_of([(case, case) for case in cases], spec, rules).levels)


# The gate's rules.

Tested = dict[Sample, Json]


def run_tests(pairs: Pairs, specs: Specs, rules: Json, share: float, claims: Any = ()) -> Tested:
    """Each metric, and then each gated one on each gated slice."""
    samples = [sample_of(pairs, spec, rules) for spec in specs]
    for tag in dict.fromkeys(rules["gated_slices"]):
        tagged = [pair for pair in pairs if tag in pair[1].get("tags", ())]
        samples += [sample_of(tagged, spec, rules, tag=tag) for spec in gated(specs)]
    for sample in samples:
        sample.claim = keyed(claims).get(sample.name, {})
    joint = [s for s in samples if s.enough and s.gated and rules["correction"] == "holm"]
    family = [s for s in joint if s.moved]
    adjusted = dict(zip(family, holm([s.p for s in family]), strict=True))
    alpha = rules["alpha"] * share

    def outcome(s: Sample) -> Json:
        if not s.enough:
            return {"status": "too_few", "p_adjusted": None, "p_capped": None}
        found = {"p_adjusted": s.adopt("p_adjusted", adjusted.get(s, s.p)), "p_capped": None}
        if found["p_adjusted"] < alpha and s.counts(alpha):
            return found | {"status": "regressed" if s.fell else "improved"}
        if s.fell and not is_first(rules) and s.capped_p < alpha * (1 + 1e-6):
            # A metric that only lost takes no share of alpha here: a cap could leave nothing of it.
            rivals = [other for other in joint if s in joint and other is not s and other.better]
            p = s.adopt("p_capped", holm([one.capped_p for one in (s, *rivals)])[0])
            if p < alpha and s.counts(alpha, capped=True):
                return found | {"status": "regressed", "p_capped": p}
        return found | {"status": "no_change"}

    return {sample: outcome(sample) for sample in samples}


def moved(tested: Tested, status: str = "regressed") -> set[str]:
    return {s.name for s in tested if s.gated and tested[s]["status"] == status}


def target(s: Sample, arm: Json, significant: bool, recorded: Json | None) -> Json:
    """One metric under a control."""
    found = s.figures("candidate_mean", "control_mean") | s.other_tests(resampled=True)
    if not s.enough:
        blank = dict.fromkeys([*found, "room", "expected_effect"])
        return blank | {"metric": s.name, "n": s.n, "outcome": "inconclusive"}
    if s.bounded and not is_first(s.rules):
        found |= {end: max(-s.span, min(s.span, found[end])) for end in ("ci_low", "ci_high")}
    expect, given = arm["control"]["expect"], arm["control"]["effect"]
    way, limit = (-s.sign, s.worst) if expect == "down" else (s.sign, s.best)
    room, effect = None if limit is None else abs(limit - s.levels[0]), s.delta * way
    expected, room_then = given or max(0.15 * s.span, 5 * s.min_delta), s.span / 2
    if recorded and given is None:
        expected = max(recorded["at_least"], min(expected, recorded["effect"]))
        room_then = recorded["room"]
    expected *= min(1.0, room / room_then) if room is not None and room_then else 1.0
    guard, ruled_out = expect == "not_worse", max(end * way for end in s.interval) < expected
    outcome = first_true(
        detected=significant and effect > 0 and effect >= 5 * s.min_delta,
        level=guard and not (significant and -effect >= s.min_delta > 0),
        no_headroom=not guard and room is not None and room <= 0.15 * s.span + 1e-9,
        not_detected=(guard or ruled_out) and not arm["stopped_early"],
        inconclusive=True,
    )
    return found | {"metric": s.name, "outcome": outcome, "room": room, "expected_effect": expected}


def target_rank(control: Json, found: Json) -> tuple[bool, int]:
    """The first target speaks for the control. One is enough, unless they were named."""
    order = ["detected", "inconclusive", "not_detected", "no_headroom"]
    if control["expect"] == "not_worse":
        order = ["not_detected", "detected", "level", "inconclusive"]
    elif control["targets"]:
        order = ["not_detected", "inconclusive", "no_headroom", "detected"]
    return found["delta"] is None and not control["targets"], order.index(found["outcome"])


def same_answers(first: Json, second: Json) -> bool:
    def said(trial: Json) -> list[Any]:
        output = trial.get("output") or {}
        return [output.get("text"), *(output.get(key) or None for key in BESIDE_TEXT)]

    own, other = ([said(trial) for trial in case["trials"]] for case in (first, second))
    return own[: len(other)] == other and all(answer[0] is not None for answer in own)


def recorded_runs(baseline: Json, spec: Json) -> tuple[dict[str, list[float]], float]:
    """Each case's scores, signed so that more is better, and half the range."""
    runs = {case["id"]: own for case in baseline["cases"] if (own := values(case, spec))}
    half = span_of(spec, (value for own in runs.values() for value in own)) / 2
    return {case: [value * ends(spec)[2] for value in own] for case, own in runs.items()}, half


def with_lost_as_worst(runs: Json, baseline: Json) -> tuple[Json, Json] | None:
    """The runs and the baseline with the worst score in each gap, if the run has a gap."""
    run, twins, closed = runs["candidate"], defaultdict(list), {}
    for case in run["cases"] + baseline["cases"]:
        twins[case["id"]].append(case)
    for spec in of_quality(run["metrics"]):
        worst, _, sign = ends(spec)
        tried = (*run["cases"], *runs["second_tries"].values())
        due = trials(case for case in tried if applies(spec, *twins[case["id"]]))
        if all((score(t, spec) if t.get("error") is None else worst) is not None for t in due):
            continue
        if worst is None:  # an open range ends one width beyond the worst score seen
            seen = [v for both in twins.values() for c in both for v in values(c, spec)] or [0.0]
            worst = sign * (min(sign * value for value in seen) - span_of(spec, seen))
        closed[spec["name"]] = spec | {"low" if sign > 0 else "high": worst}

    def fill(case: Json) -> Json:
        due = {name: s for name, s in closed.items() if applies(s, *twins[case["id"]])}

        def scores(t: Json) -> Json:
            return {name: first_given(score(t, s), ends(s)[0]) for name, s in due.items()}

        tries = [t | {"scores": t.get("scores", {}) | scores(t)} for t in case["trials"]]
        return case | {"trials": tries}

    if not closed:
        return None
    specs = [closed.get(spec["name"], spec) for spec in run["metrics"]]
    filled = {"candidate": run | {"metrics": specs, "cases": [*map(fill, run["cases"])]}}
    for key in ("second_tries", "further_tries"):
        filled[key] = {name: fill(case) for name, case in runs.get(key, {}).items()}
    before = baseline | {"cases": [*map(fill, baseline["cases"])]}
    return runs | filled | {"controls": []}, before


class Figures:
    """The figures that a gate's records give against one baseline, at a share of alpha."""

    def __init__(self, gate: Json, baseline: Json | None, rules: Json, share: float) -> None:
        self.gate, self.baseline, self.rules, self.share = gate, baseline, rules, share
        self.runs, run = gate["runs"], gate["runs"]["candidate"]
        self.cases, self.specs, self.not_run = run["cases"], run["metrics"], self.runs["not_run"]
        self.pairs, self.shared = pairs_of(baseline, run), shared_metrics(baseline, run)
        self.old = keyed(baseline["cases"] if baseline else (), "id")
        self.partner = {new["id"]: old for old, new in self.pairs}
        self.outage = too_many(failures(self.cases), self.cases, rules)
        self.tested = run_tests(self.pairs, self.shared, rules, share, gate["metrics"])

        responded, before = self.runs["responded"], [baseline] if baseline else []
        arms = [run, *(arm["run"] for arm in self.runs["controls"])]
        arms += before if responded is None else []  # score files have no probe
        self.flat = keyed(s for s in self.specs if s["reads"] != "cost" and variety([run], s) == 1)
        constant = {name for name, spec in self.flat.items() if variety(arms, spec) == 1}
        self.of_tests = bool(self.runs.get("of_tests"))
        self.dead = set() if self.of_tests else constant - {RATE, *(responded or ())}
        varied = [s["name"] for s in self.shared if self.dead and variety(before, s) > 1]
        self.meaningless = self.dead & {*varied, *self.runs["quality"]}
        self.sound = [spec for spec in self.specs if spec["name"] not in self.meaningless]
        self.whole = [s for s in self.tested if s.gated and not s.tag and s.spec in self.sound]
        # A test that breaks along with an edit is still broken.
        self.twins = pairs_of(baseline, run, "id") if self.of_tests else self.pairs
        self.controls = [self.control(arm) for arm in self.runs["controls"]]

    def scored(self, spec: Json, cases: Iterable[Json]) -> list[Json]:
        return [case for case in cases if applies(spec, case, self.partner.get(case["id"], case))]

    def counts(self, case: Json) -> bool:
        """An outage breaks no floor and no case."""
        return not (self.outage and failures([case]))

    def under_control(self, case: Json, spec: Json) -> list[float]:
        """Only what the metric measured. Release 0.1.0 added the worst score for a refusal."""
        own, worst = measured(case["trials"], spec), ends(spec)[0]
        counted = is_first(self.rules) and refusal_counts(case, spec)
        if not counted or spec["name"] in self.dead or worst is None:
            return own
        return own + [worst for t in case["trials"] if t.get("refused") and not measured([t], spec)]

    def control_samples(self, arm: Json) -> list[Sample]:
        control, own = arm["control"], keyed(self.cases, "id")
        listed = [spec for spec in gated(self.specs) if spec["name"] != RATE]
        specs = [spec for spec in listed if spec["reads"] in arm["moves"]]
        if control["targets"]:
            specs = [spec for spec in self.specs if spec["name"] in control["targets"]]
        elif not specs and not control["plants_answer"]:
            specs = [spec for spec in listed if spec["reads"] != "cost"]
        pairs = [(own[case["id"]], case) for case in arm["run"]["cases"]]
        if control["plants_answer"]:  # only a changed answer is credited
            pairs = [(old, old if same_answers(old, new) else new) for old, new in pairs]
        return [sample_of(pairs, spec, self.rules, read=self.under_control) for spec in specs]

    def control(self, arm: Json) -> Json:
        control, name = arm["control"], arm["control"]["name"]
        samples = [] if arm["why_not_applied"] else self.control_samples(arm)
        claims = keyed(keyed(self.gate["controls"]).get(name, {}).get("targets", ()), "metric")
        for sample in samples:
            sample.claim = claims.get(sample.name, {})
        p_values = [sample.p if sample.enough else 1.0 for sample in samples]
        tests = zip(samples, p_values if control["targets"] else holm(p_values), strict=True)
        recorded = self.baseline["effects"].get(name, {}) if self.baseline else {}
        targets = [target(s, arm, p < self.rules["alpha"], recorded.get(s.name)) for s, p in tests]
        targets.sort(key=lambda found: target_rank(control, found))
        otherwise = "not_applied" if arm["why_not_applied"] else "inconclusive"
        found = {"name": name, "outcome": targets[0]["outcome"] if targets else otherwise}
        found |= {"expect": control["expect"], "stopped_early": arm["stopped_early"]}
        return found | {"errors": failures(arm["run"]["cases"]), "targets": targets}

    def liveness(self, name: str) -> str:
        outcomes = [{t["metric"]: t["outcome"] for t in c["targets"]} for c in self.controls]
        own = {one.get(name) for one in outcomes if "detected" in one.values()}
        flat = {"dead": name in self.dead, "saturated": name in self.flat}
        moves = {"proven": "detected" in own, "insensitive": "not_detected" in own}
        return first_true(**flat, **moves, unproven=True)

    def mde(self, s: Sample) -> Any:
        """At the part of alpha that the other metrics would leave it in a drop."""
        holm = self.rules["correction"] == "holm" and s.gated
        others = [o for o in self.tested if holm and o.enough and o.gated and o is not s]
        if is_first(self.rules):
            rivals = [
                any(o.change) or not (any(s.change) or o.spec["name"] == RATE) for o in others
            ]
        else:
            rivals = [bool(o.better or o.rerun_noise[0]) for o in others]
        return s.mde(self.rules["alpha"] * self.share / (1 + sum(rivals)))

    def metric(self, s: Sample, outcome: Json) -> Json:
        spec, name = s.spec, s.spec["name"]
        cases = [case for case in self.cases if not s.tag or s.tag in case.get("tags", ())]
        scored, views = self.scored(spec, cases), None
        a_mean = name != RATE and not spec.get("statistic")
        if a_mean and any(refusal_counts(case, spec) for case in scored):
            views = {view: mean_over(scored, spec, view) for view in VIEWS}
            raw = views["raw"]
            views["inflation"] = None if raw is None else views["as_correct"] - raw
        found = {"name": s.name, "slice": s.tag, "gated": s.gated, "direction": spec["direction"]}
        found |= {"worse": s.worse, "better": s.better, "refusals": views, **outcome}
        found |= s.figures("baseline_mean", "current_mean")
        found |= s.other_tests(self.rules["bootstrap"] or s.test == "bootstrap")
        return found | {
            "current_mean": s.levels[1] if s.n else overall(scored, spec, self.rules),
            "span": s.span if s.n else None,
            "dz": s.dz if s.enough else None,
            "mde": self.mde(s) if s.enough else None,
            "noise": s.noise if s.enough and not is_first(self.rules) else None,
            "permutation_p": s.permutation_p if s.enough else None,
            "largest_drop": s.largest_drop if s.enough and s.margin is not None else None,
            "groups": len(s.groups) if len(s.groups) < s.n else None,
            "liveness": self.liveness(name),
            "errors": failures(cases, name),
            "not_applicable": len(cases) - len(scored),
        }

    def flips(self, way: int, most_recorded: float = math.inf) -> set[str]:
        """The cases that went from best to worst (-1), or from worst to best (1)."""
        found = set()
        for whole in (s for s in self.whole if s.name != RATE):
            s = sample_of(self.twins, whole.spec, self.rules) if self.of_tests else whole
            for (_, case), means, (old, _) in zip(s.pairs, s.means, s.repeats, strict=True):
                went = means[::way] == (s.worst, s.best) and len(old) <= most_recorded
                found |= {case["id"]} if went and (way > 0 or self.counts(case)) else set()
        return found

    def failing(self) -> Iterator[str]:
        """On an open range, where a failure has no worst score to take."""
        specs = [s for s in of_quality([s.spec for s in self.whole]) if ends(s)[0] is None]
        for old, new in () if self.outage or is_first(self.rules) else self.twins:
            failed = specs and failures([new]) == len(new["trials"]) and not failures([old])
            if failed and any(values(old, spec) for spec in specs):
                yield new["id"]

    def tallies(self, baseline: Json) -> tuple[list[Json], set[str]]:
        """The cases that fell half the range below every recorded run, and those that rose."""
        doubts, risen, further = [], set(), self.runs.get("further_tries", {})
        needed = tries_needed(len(self.old))
        # On a relative metric, only a case whose recorded outputs were all one.
        same = [pair for pair in self.twins if len({*texts(pair[0])}) == 1]
        steady = [p for p in same if len(same) == len(self.twins) or len(p[0]["trials"]) >= 4]
        for spec in of_quality([s.spec for s in self.whole if s.name != RATE]):
            (worst, _, sign), (recorded, half) = ends(spec), recorded_runs(baseline, spec)
            for old, new in steady if spec.get("relative") else self.twins:
                if len(then := recorded.get(new["id"], [])) < 2 or not applies(spec, old, new):
                    continue
                tries = [new, *filter(None, [further.get(new["id"])])]
                now = [[value * sign for value in values(case, spec)] for case in tries]
                lows = [[value <= min(then) - half + 1e-9 for value in own] for own in now]
                if any(lows[0]) or (worst is None and failures([new])):
                    right = sum(own.count(False) for own in lows)
                    runs = sum(map(len, lows)) + (failures(tries) if worst is None else 0)
                    state = first_true(flaky=right, broken=runs >= needed, unconfirmed=True)
                    tally = {"id": new["id"], "metric": spec["name"], "state": state}
                    doubts.append(tally | {"recorded": len(then), "right": right, "runs": runs})
                elif now[0] and min(now[0]) >= max(then) + half - 1e-9:
                    risen.add(new["id"])
        doubts.sort(key=lambda tally: (STATES.index(tally["state"]), tally["id"]))
        first = keyed(reversed(doubts), "id")
        return [tally for tally in doubts if first[tally["id"]] is tally], risen - first.keys()

    @cached_property
    def new_tests(self) -> dict[str, str]:
        """The state of each that has failed. They are new to the gate's own baseline alone."""
        spec, found, gate = keyed(gated(self.specs)).get(PASSED), dict[str, str](), self.gate
        if not (spec and self.of_tests and self.baseline) or self.outage or self.not_run:
            return found
        listed = any(is_of(finding, "new_tests") for finding in gate["findings"])
        if gate.get("elsewhere") or (against_other(gate) and not listed):
            return found
        needed = tries_needed(len(self.old)) if is_auto(self.rules) else 1
        for case in (case for case in self.cases if case["id"] not in self.old):
            tries = filter(None, [case, self.runs.get("further_tries", {}).get(case["id"])])
            lows = [value == ends(spec)[0] for one in tries for value in values(one, spec)]
            state = first_true(flaky=not all(lows), broken=len(lows) >= needed, unconfirmed=True)
            found |= {case["id"]: state} if any(lows) else {}
        return found

    @cached_property
    def states(self) -> Json:
        broken, tallies = {*self.flips(-1), *self.failing()}, list[Json]()
        fixed = set() if is_first(self.rules) else self.flips(1)
        if is_auto(self.rules) and self.baseline and not self.outage:
            tallies, risen = self.tallies(self.baseline)
            once = {old["id"] for old, _ in self.twins if len(old["trials"]) == 1}
            broken = broken & once | self.flips(-1, most_recorded=1)  # no tally can confirm these
            broken |= {tally["id"] for tally in tallies if tally["state"] == "broken"}
            fixed = fixed & once | risen
        found = {"broken": sorted(broken), "fixed": sorted(fixed), "tallies": tallies}
        states = {tally["id"]: tally["state"] for tally in tallies} | self.new_tests
        return found | {"flaky": sorted(case for case in states if states[case] == "flaky")}

    def figures(self) -> Json:
        new = [spec for spec in self.specs if spec not in self.shared]
        tested = self.tested | run_tests((), new, self.rules | {"gated_slices": ()}, 1)
        order = sorted(tested, key=lambda s: math.inf if s.tag else self.specs.index(s.spec))
        ids = sorted(case["id"] for case in self.cases)
        present = {*ids, *self.not_run}
        return {
            "metrics": [self.metric(sample, tested[sample]) for sample in order],
            "controls": self.controls,
            "cases": len(self.cases),
            "errors": failures(self.cases),
            **self.states,
            "added": [case for case in ids if self.baseline and case not in self.old],
            "edited": [case for case in ids if case in self.old and case not in self.partner],
            "removed": [case for case in self.old if case not in present],
            "alpha": self.rules["alpha"],
            "test_alpha": self.rules["alpha"] * self.share,
        }


class Decision(Figures):
    """The verdict that follows from those figures."""

    def grounds(self) -> list[Ground]:
        found = [*self.drops(), *self.limits(), *self.must_pass()]
        found += [("invalid", why) for why in (*self.faults(), *self.mismatches())]
        if self.not_run:
            planned = found and self.runs["stopped_early"]
            unused = [c["name"] for c in self.controls if c["outcome"] == "not_applied"]
            whys = ["some cases were not run", *(f"control {c} is not_applied" for c in unused)]
            return found if planned else [("invalid", why) for why in whys]
        found += [("invalid", why) for why in self.control_faults()]
        found = found or [("invalid", f"{why}, {HIDDEN}") for why in self.hidden()]
        weak = () if "invalid" in dict(found) else self.weaknesses()
        for case, state in self.new_tests.items():
            found += [("regressed", f"the new test {case} fails")] * (state == "broken")
            found += [("invalid", UNTRIED)] * (state == "unconfirmed")
        return found + [("invalid", why) for why in weak]

    @cached_property
    def views(self) -> list["Decision"]:
        """This one and, if the run has lost scores, one in which they are the worst."""
        filled = self.baseline and with_lost_as_worst(self.runs, self.baseline)
        if not filled or self.gate["recording"] or is_first(self.rules):
            return [self]
        gate = self.gate | {"runs": filled[0], "metrics": ()}
        return [self, Decision(gate, filled[1], self.rules, self.share)]

    def hidden(self) -> Iterator[str]:
        for view in self.views[1:]:
            found = [*view.drops(), *view.limits(), *view.must_pass()]
            yield from (why for level, why in found if level == "regressed")
            yield from view.beyond_margin()

    def plausible_drops(self, rounds: int) -> Iterator[str]:
        """Those that call for another round, after this many."""
        alpha: float = self.rules["alpha"]
        changed = [s for s in self.tested if s.gated and s.enough and s.moved]
        bound = PLAUSIBLE[min(rounds, 3) - 1] * max(1, alpha / 0.05) / math.sqrt(len(changed) or 1)
        for s in (s for s in changed if s.fell and s.capped_p / 2 < bound):
            furthest = max(-end * s.sign for end in s.t_interval(alpha))
            if furthest >= s.with_caps.min_delta * (1 - 1e-9):
                yield f"a drop in {s.name} was plausible"

    def drops(self) -> list[Ground]:
        names = moved({s: found for s, found in self.tested.items() if s.spec in self.sound})
        if names and self.outage:  # the drop must also show without the cases that failed
            clean = [pair for pair in self.pairs if not failures(pair)]
            names &= moved(run_tests(clean, [s.spec for s in self.whole], self.rules, self.share))
        return [("regressed", f"{name} got worse") for name in sorted(names)]

    def limits(self) -> Iterator[Ground]:
        spare = first_given(self.rules["max_broken"], math.inf) - len(self.states["broken"])
        if spare < 0:
            yield "regressed", "more cases broke than max_broken"
        elif spare < sum(tally["state"] == "unconfirmed" for tally in self.states["tallies"]):
            yield "invalid", UNTRIED
        floors = {} if self.not_run else self.rules["floors"]
        for spec, name in product(self.sound, floors):
            if not (named := re.fullmatch(re.escape(spec["name"]) + r"(?s:\[(.*)\])?", name)):
                continue
            cases = [case for case in self.cases if named[1] in (None, *case.get("tags", ()))]
            reached = overall(filter(self.counts, self.scored(spec, cases)), spec, self.rules)
            if reached is None:
                yield "invalid", f"{name} has a floor but no scores"
            elif misses(reached, floors[name], spec) and not spec["advisory"]:
                yield "regressed", f"{name} misses its floor"

    def must_pass(self) -> Iterator[Ground]:
        key, again = "must_pass_threshold", self.runs["second_tries"]
        by_name = isinstance(self.rules[key], dict)
        specs = [spec for spec in gated(self.sound) if by_name or spec["reads"] != "cost"]
        named = self.rules[key] if by_name else {}
        specs = [spec for spec in specs if spec["name"] in named or not spec.get("relative")]
        marks = [(s, first_given(setting(self.rules, key, s), ends(s)[1])) for s in specs]
        last_tries = [again.get(case["id"], case) for case in self.cases if case.get("must_pass")]
        # With no mark, a case must not fall from its lowest recorded run by half the range, or
        # halfway to the worst score.
        open_ended = [
            (spec, *recorded_runs(self.baseline, spec))
            for spec, mark in marks
            if mark is None and spec["reads"] != "cost" and spec in self.shared
            if last_tries and self.baseline and not is_first(self.rules)
        ]
        for case in filter(self.counts, last_tries):
            held = [(s, m, values(case, s)) for s, m in marks if m is not None and applies(s, case)]
            listed = [own for spec, _, own in held if spec["name"] != RATE]
            for spec, recorded, half in open_ended:
                if case["id"] in recorded and applies(spec, case):
                    (worst, _, sign), lowest = ends(spec), min(recorded[case["id"]])
                    fall = half if worst is None else min(half, (lowest - sign * worst) / 2)
                    held.append((spec, sign * (lowest - fall), values(case, spec)))
            if any(own and misses(mean(own), mark, spec) for spec, mark, own in held):
                yield "regressed", f"must_pass case {case['id']} failed"
            elif not listed or not all(listed):
                yield "invalid", f"must_pass case {case['id']} has no score"

    def faults(self) -> Iterator[str]:
        if self.outage:
            yield "the task failed too often"
        for name, spec in keyed(gated(self.specs)).items():
            swapped, (worst, best, _) = self.runs.get("swapped", {}).get(name, ()), ends(spec)
            fooled = sum(abs(value - best) < abs(value - worst) for value in swapped)
            if fooled >= 5 and 2 * fooled > len(swapped):
                yield f"the judge of {name} was fooled by a swap"
            if too_many(failures(self.cases, name), self.cases, self.rules):
                yield f"{name} failed too often"
            if name in self.meaningless:
                yield f"{name} is dead"
        for s in self.whole:
            had = [new for old, new in self.pairs if has_score(old["trials"], s.spec)]
            compared = {new["id"] for _, new in s.pairs}
            if sum(new["id"] in compared or applies(s.spec, new) for new in had) < KEPT * len(had):
                yield f"{s.name} {LOST_SCORES}"

    def mismatches(self) -> Iterator[str]:
        if self.baseline is None:
            yield "there is no baseline"
            return
        if len(self.pairs) + len(self.not_run) < KEPT * len({*self.old, *self.not_run}):
            yield "too few of the baseline's cases could be paired"
        for old in self.baseline["metrics"]:
            new = keyed(self.specs).get(old["name"])
            if new not in self.shared and gated([old, new or old]):
                yield f"{old['name']} has changed, or is missing"

    def control_faults(self) -> Iterator[str]:
        for arm, found in zip(self.runs["controls"], self.controls, strict=True):
            cases, outcome = arm["run"]["cases"], found["outcome"]
            starved = any(failures(cases, t["metric"]) > t["n"] for t in found["targets"])
            failing = starved or too_many(found["errors"], cases, self.rules)
            if outcome.startswith("not_") or (failing and outcome in ("inconclusive", "level")):
                yield f"control {found['name']} is {outcome}" + ", with errors" * failing
        required = self.rules["require_control"] and not self.of_tests
        if required and all(c["outcome"] != "detected" for c in self.controls):
            yield "no control was detected"

    def weaknesses(self) -> Iterator[str]:
        testable = [s for s in self.whole if s.enough]
        probed = self.runs["responded"] is not None or is_first(self.rules)  # unlike score files
        relative = (spec["name"] for spec in self.specs if spec.get("relative"))
        unable = {RATE, *(self.dead if probed else relative)}
        few = [s for s in self.whole if self.of_tests and s.name == PASSED and s.n and not s.enough]
        if few:  # `max_broken` alone gates
            if few[0].before.count(few[0].best) <= first_given(self.rules["max_broken"], math.inf):
                yield "too few tests could break"
        elif all(s.name in unable or s.at_worst for s in testable):
            yield "no gated metric could have fallen" if testable else "there are too few pairs"
        for tag in self.rules["gated_slices"]:
            if not any(s.enough for s in self.tested if s.tag == tag):
                yield f"the gated slice {tag} has too few pairs"
        for s in (s for s in self.whole if not s.n and s.name in self.runs["quality"]):
            answered = (case for case in self.cases if not failures([case]))
            if not is_first(self.rules) and not any(applies(s.spec, case) for case in answered):
                yield f"{s.name} scores no case"
        for s in self.unmoved():
            if (most := setting(self.rules, "max_mde", s.spec)) is not None and self.mde(s) > most:
                yield f"{s.name} is weaker than max_mde"
        yield from self.beyond_margin()

    def unmoved(self) -> list[Sample]:
        whole = () if self.gate["recording"] else self.whole
        return [s for s in whole if s.enough and self.tested[s]["status"] != "regressed"]

    def beyond_margin(self) -> list[str]:
        doubted = (s for s in self.unmoved() if s.margin and s.largest_drop > s.margin)
        return [f"{s.name} {BEYOND_MARGIN}" for s in doubted]


def base_run(runs: Json) -> Json | None:
    """The base branch's baseline, if this branch has another and gives no reason."""
    return runs["base"]["run"] if runs["base"] and runs["base"]["accepted"] is None else None


def second_test(before: Json, after: Json, rules: Json) -> Tested:
    """Of two stored runs, which say nothing on a relative metric."""
    specs = [spec for spec in shared_metrics(before, after) if not spec.get("relative")]
    return run_tests(pairs_of(before, after), specs, rules, SECOND_TEST)


def history_grounds(gate: Json, rules: Json, share: float) -> Iterator[Ground]:
    """Against the base branch's baseline, and the anchor."""
    runs = gate["runs"]
    run, own, theirs, anchor = runs["candidate"], runs["baseline"], base_run(runs), runs["anchor"]
    if theirs and not runs["not_run"]:
        for level, why in Decision(held_to(gate, "base"), theirs, rules, share).grounds():
            if level == "regressed" or why.endswith((LOST_SCORES, BEYOND_MARGIN, HIDDEN)):
                yield level, f"against the base branch, {why}"
    if anchor and not runs["not_run"]:
        against = Decision(held_to(gate, "anchor"), anchor, rules, share * SECOND_TEST)
        if moved(against.tested) and "regressed" in dict(against.grounds()):
            yield "regressed", "it is worse than the anchor"
    if theirs and own and moved(second_test(theirs, own, rules)):
        yield "regressed", "the baseline was lowered"
    if runs["base"] and (old := theirs or own):
        kept = (b for a, b in pairs_of(old, run) if b.get("must_pass") or not a.get("must_pass"))
        cases = keyed(old["cases"], "id").keys() - {*keyed(kept, "id"), *runs["not_run"]}
        if cases or keyed(gated(old["metrics"])).keys() - keyed(gated(shared_metrics(old, run))):
            yield "invalid", "it checks less than the base branch does"


def against_other(gate: Json) -> bool:
    """Whether the base branch's baseline or the anchor may have taken the place of its own."""
    runs = gate["runs"]
    others = filter(None, (base_run(runs), runs["anchor"]))
    return gate["verdict"] == "regressed" and runs["baseline"] in others


def is_second_test(gate: Json) -> bool:
    """Against the anchor, or a new baseline that differs from the base branch's by luck."""
    own, theirs = gate["runs"]["baseline"], base_run(gate["runs"])
    tested = second_test(theirs, own, gate["settings"]) if theirs and own else {}
    differ = any(s.gated and s.moved for s in tested)
    if theirs and own and any(spec.get("relative") for spec in gated(own["metrics"])):
        pairs = pairs_of(theirs, own)
        differ |= any(first_given(*texts(old)) != first_given(*texts(new)) for old, new in pairs)
    return (differ and not moved(tested, "improved")) or against_other(gate)


def rounds_of(run: Json) -> int:
    return median_low([len(case["trials"]) for case in run["cases"]] or [0])


def lacks_rounds(run: Json) -> bool:
    """A recording takes 4 rounds, or 2 if no score but a cost differs between them."""
    specs = [spec for spec in run["metrics"] if spec["reads"] != "cost"]

    def said(t: Json) -> tuple[Any, ...]:
        text = (t.get("output") or {}).get("text") if any(s.get("relative") for s in specs) else ""
        return t.get("error") is None, bool(t.get("refused")), text, *(score(t, s) for s in specs)

    steady = all(len(set(map(said, case["trials"]))) == 1 for case in run["cases"])
    return rounds_of(run) < (2 if steady else 4)


def calls_due(own: Decision) -> Iterator[str]:
    """Under repeats="auto": why the run, had it the budget, would have gone on."""
    gate, runs, rules = own.gate, own.runs, own.rules
    # A result against another reference has not kept its own baseline, which may have ended it.
    if own.not_run or own.outage or not own.cases or against_other(gate):
        return
    if gate["recording"] or (gate["study"] and gate["study"]["use"]):
        yield from ["the noise was not yet measured"] * lacks_rounds(runs["candidate"])
        return
    done, passed = min(len(case["trials"]) for case in own.cases), gate["verdict"] == "pass"
    others = {"base": base_run(runs), "anchor": runs["anchor"]}
    each = [own, *(Decision(held_to(gate, n), run, rules, 1) for n, run in others.items() if run)]
    for one in (one for one in each if passed and one.baseline is not runs["anchor"]):
        yield from (why for view in one.views for _, why in view.limits() if why == UNTRIED)
    each = [one for one in each if one.baseline and done < rounds_of(one.baseline)]
    # A drop that is beyond doubt needs no more rounds.
    look = rules | {"eager": True, "test": rules["test"].replace("bootstrap", "t")}
    if passed or not any(moved(run_tests(one.pairs, one.shared, look, EACH_LOOK)) for one in each):
        yield from (why for one in each for view in one.views for why in view.plausible_drops(done))
        yield from ["a margin takes every round"] * bool(each and rules["margin"])


# The diagnosis.


def ndcg(repeats: Sequence[dict[str, int]], grades: dict[str, int], k: int) -> float:
    """The mean over repeats. Each gives the rank of the relevant documents that it ranked."""

    def gain(ranks: dict[str, int]) -> float:
        return math.fsum(grades.get(d, 0) / math.log2(r + 1) for d, r in ranks.items() if r <= k)

    ideal = gain(ranks_in(sorted(grades, key=lambda d: -grades[d]), grades))
    return mean([gain(ranks) / (ideal or 1) for ranks in repeats])


def ranks_in(order: Iterable[str], grades: dict[str, int]) -> dict[str, int]:
    return {d: rank for rank, d in enumerate(dict.fromkeys(order), 1) if d in grades}


def ledger_row(case: Json, old: Sequence[Json], k: int) -> Json | None:
    outputs = [trial.get("output") or {} for trial in case["trials"]]
    outputs = [output for output in outputs if "ranking" in output and "candidates" in output]
    if not case.get("relevant") or not outputs:
        return None
    grades = {document: grade for document, grade in case["relevant"].items() if grade > 0}
    now = [ranks_in(output["ranking"], grades) for output in outputs]
    then = [trial["ranks"] for trial in old if trial.get("ranks") is not None]
    pools = (grades.keys() & {*output["candidates"], *output["ranking"]} for output in outputs)
    best = [ranks_in(sorted(pool, key=lambda d: -grades[d]), grades) for pool in pools]
    row: Json = {"oracle": ndcg(best, grades, k), "achieved": ndcg(now, grades, k), "moves": []}
    outcome = "no_reference"
    if then:
        row["before"], sides = ndcg(then, grades, k), (then[0], now[0])
        gain = row["achieved"] - row["before"]
        outcome = first_true(improved=gain > 1e-9, worse=gain < -1e-9, tied=True)
        row["moves"] = [[side.get(d, math.inf) for side in sides] for d in {*then[0], *now[0]}]
    kind = "no_candidate" if not row["oracle"] else "below_k" if not row["achieved"] else outcome
    return row | {"outcome": outcome, "class": kind}


def ledger(run: Json, reference: Json | None, claim: Json) -> Json | None:
    depths = (re.fullmatch(r"ndcg@([1-9]\d*)", spec["name"]) for spec in run["metrics"])
    k = next((int(found[1]) for found in depths if found), 10)
    old = {new["id"]: was["trials"] for was, new in pairs_of(reference, run)}
    rows = {c["id"]: row for c in run["cases"] if (row := ledger_row(c, old.get(c["id"], ()), k))}
    if not rows:
        return None
    oracle, achieved = (mean([row[key] for row in rows.values()]) for key in ("oracle", "achieved"))
    before = [row["before"] for row in rows.values() if "before" in row]
    outcomes = Counter(row["outcome"] for row in rows.values())
    classes = {case: row["class"] for case, row in rows.items()}
    left_out = (case for case in run["cases"] if case.get("relevant") and case["id"] not in rows)
    draws = {c: sha256(f"evalgate-example:{c}".encode(errors="replace").decode()) for c in rows}
    examples = {classes[c]: c for c in sorted(rows, key=draws.__getitem__, reverse=True)}
    moves = dict.fromkeys(["up", "same", "down", "into_top", "out_of_top"], 0)
    for then, now in (move for row in rows.values() for move in row["moves"]):
        moves[first_true(up=now < then, down=now > then, same=True)] += 1
        moves["into_top"] += now <= k < then
        moves["out_of_top"] += then <= k < now
    found: Json = {"k": k, "n": len(rows), "achieved": achieved, "oracle": oracle, "moves": moves}
    found |= {"candidate_gap": 1 - oracle, "ranking_gap": oracle - achieved}
    found |= {"wins": outcomes["improved"], "ties": outcomes["tied"], "losses": outcomes["worse"]}
    return found | {
        "errors": sum(failures([case]) > 0 for case in left_out),
        "reference_ndcg": mean(before) if before else None,
        "counts": dict.fromkeys(CLASSES, 0) | Counter(classes.values()),
        "examples": dict.fromkeys(CLASSES) | examples,
        "classes": dict.fromkeys(claim.get("classes", ())) | classes,
    }


def configs(runs: Json) -> dict[str, Json]:
    return {arm["name"]: arm["run"] for arm in runs["variants"] if arm["kind"] == "config"}


def diagnosis(runs: Json, rules: Json, claim: Json) -> Json:
    run, name, rules = runs["candidate"], rules["reference"], rules | {"test": "t"}
    reference = runs["baseline"] if name is None else configs(runs).get(name)
    sizes = Counter(tag for case in run["cases"] for tag in set(case.get("tags", ())))
    tags = {*sorted(sizes, key=lambda tag: (-sizes[tag], tag))[:100], *rules["gated_slices"]}
    tagged, slices = defaultdict(list), []
    for pair in pairs_of(reference, run):
        for tag in tags.intersection(pair[1].get("tags", ())):
            tagged[tag].append(pair)
    means = [spec for spec in gated(shared_metrics(reference, run)) if not spec.get("statistic")]
    for spec, tag in product(means, sorted(tagged)):
        if (s := Sample(tagged[tag], spec, rules)).n:
            shift = {"metric": s.name, "worse": s.worse, "better": s.better}
            shift |= s.figures("before", "after")
            slices.append({"tag": tag, "gated": tag in rules["gated_slices"], "shift": shift})
    found = {"slices": slices, "tags_left_out": len(sizes.keys() - tags) if reference else 0}
    return found | {"ledger": ledger(run, reference, claim.get("ledger") or {})}


# Protocols.


def held_out(case: Json, rule: Json) -> bool:
    if rule["share"] is None:
        return rule["tag"] in case.get("tags", ())
    draw = sha256(f"evalgate-confirmation:{case.get('group') or case['id']}")
    return bool(int(draw[:8], 16) < rule["share"] * 2**32)


def references(gate: Json) -> dict[str, Json]:
    names = gate["study"]["terms"]["references"] if gate["study"] else ()
    return {name: configs(gate["runs"])[name] for name in names if name in configs(gate["runs"])}


def reference_grounds(gate: Json) -> Iterator[Ground]:
    for name, arm in references(gate).items():
        cases, metric = arm["cases"], gate["study"]["terms"]["primary_metric"]
        if too_many(failures(cases) + failures(cases, metric), cases, gate["settings"]):
            yield "invalid", f"reference {name} failed too often"


def versus(name: str, s: Sample, terms: Json) -> Json:
    found: Json = {"reference": name, "n": s.n, "outcome": "undecided"}
    if not s.enough:
        return found | dict.fromkeys(["delta", "ci_low", "ci_high"])
    low, high = s.t_interval(terms["alpha"])
    least, gain, most = sorted(value * s.sign for value in (low, s.delta, high))
    smallest = terms["smallest_change"] * (1 - 1e-12)
    if least > 0 and gain >= smallest:
        found["outcome"] = "supported"
    elif most < smallest and any(s.change):
        found["outcome"] = "ruled_out"
    return found | {"delta": s.delta, "ci_low": low, "ci_high": high}


def hypothesis(gate: Json, arms: dict[str, Json]) -> Json:
    run, terms, rules = gate["runs"]["candidate"], gate["study"]["terms"], gate["settings"]
    spec = keyed(run["metrics"])[terms["primary_metric"]]
    found = [
        versus(name, sample_of(pairs_of(arms[name], run), spec, rules), terms) for name in arms
    ]
    order = ["ruled_out", "undecided", "supported"]
    outcome = min((one["outcome"] for one in found), key=order.index, default=None)
    return {"comparisons": found, "outcome": outcome}


# The audit.


def essence(run: Json, left_out: set[str]) -> list[Any]:
    """What a verdict takes from a baseline, but for these metrics."""

    def rest(by_metric: Json) -> Json:
        return {name: value for name, value in by_metric.items() if name not in left_out}

    def trial(t: Json) -> list[Any]:
        refused = RATE not in left_out and bool(t.get("refused"))
        return [rest(t.get("scores", {})), rest(t.get("labels", {})), t.get("error"), refused]

    keys = ("id", "hash", "group", "calls_for_answer", "must_pass")
    cases = [[*(c.get(k) or None for k in keys), *map(trial, c["trials"])] for c in run["cases"]]
    effects = {control: rest(effect) for control, effect in run["effects"].items()}
    return [cases, rest(keyed(run["metrics"])), effects, run.get("strictness") is None]


class Audit:
    """One gate's false claims, and what else its reader should know."""

    def __init__(self, gate: Json, folders: Sequence[Path], same_commit: bool) -> None:
        self.gate: Json = {"study": None, "flaky": [], "fixed": [], "tallies": [], **gate}
        self.runs: Json = gate.get("runs") or {}
        self.folders, self.false, self.notes = folders, list[str](), list[str]()
        self.unconfirmed = self.false if same_commit else self.notes

    def check(self, path: str, claimed: Any, own: Any) -> None:
        self.false += falsehoods(path, claimed, own)

    def require(self, holds: Any, otherwise: str) -> None:
        self.false += [] if holds else [otherwise]

    def run(self) -> None:
        gate = self.gate
        self.check("records_hash", gate.get("records_hash"), records_hash(gate))
        deciding = [f for f in gate["findings"] if f["level"] in ("regressed", "invalid")]
        reasons = [f"{f['what']}. {f['advice']}".rstrip() for f in deciding]
        self.check("reasons", gate["reasons"], reasons)
        agreed = verdict_of(f["level"] for f in deciding) == gate["verdict"]
        self.require(agreed, "verdict: its own findings give another")
        if gate["expected_failure"]:
            self.notes.append("It claims to be an xfail, which no record shows.")
        if not self.runs:
            empty: Json = {"metrics": [], "controls": [], "diagnosis": None, "partial": None}
            self.check("", gate, {"verdict": "invalid", "cases": 0, **empty})
            self.notes.append("It has no records, and claims that it could not run.")
            return
        self.check_records()
        confirming = gate["study"] and gate["study"]["use"]
        sought = self.runs["baseline"] or any(is_of(f, "no_baseline", "Baseline") for f in deciding)
        if gate["shard"] or not (sought or gate["recording"] or confirming):
            self.check_part()
        else:
            self.check_whole([f for f in deciding if f["level"] == "invalid"])
        if gate["study"]:
            self.check_study(gate["study"])
        if self.runs["baseline"] and not confirming:
            self.check_baseline(gate["place"]["baseline_file"], self.runs["baseline"])

    def check_records(self) -> None:
        runs, run = self.runs, self.runs["candidate"]
        arms = [run, runs["baseline"], *(arm["run"] for arm in runs["controls"] + runs["variants"])]
        for cases in (arm["cases"] for arm in arms if arm):
            self.require(len(keyed(cases, "id")) == len(cases), "runs: a case is there twice")
            self.require(all(case["trials"] for case in cases), "runs: a case has no trials")
        if is_first(self.gate["settings"]):
            self.notes.append("It has the form of release 0.1.0, and is held to that one's rules.")
            later = [runs.get(key) for key in ("doubted", "further_tries", "swapped")]
            later += [arm.get("strictness") for arm in arms if arm]
            self.require(not any(later), "settings: repeats is missing, yet the records are newer")
        if runs["responded"] is not None or self.gate["place"]["baseline_file"]:  # from pytest
            scored = {name for trial in trials(run["cases"]) for name in trial.get("scores", ())}
            for name in sorted(scored - keyed(run["metrics"]).keys()):
                self.false.append(f"runs: {name} has scores, but is not among the metrics")

    def check_part(self) -> None:
        """A shard or a smoke run, which has no verdict to give."""
        gate, cases = self.gate, len(self.runs["candidate"]["cases"])
        found = {} if gate["shard"] else Figures(gate, None, gate["settings"], 1).figures()
        metrics = [metric | {"liveness": "unproven"} for metric in found.get("metrics", ())]
        self.check("", gate, {"verdict": "invalid", "cases": cases, "metrics": metrics})
        self.require(not (gate["study"] or {}).get("outcome"), "study.outcome: a part has none")

    def decide(self, rules: Json) -> tuple[Decision, list[Ground]]:
        gate, runs = self.gate, self.runs
        share = own_share = max(LAST_LOOK, 1 - runs["looks"] * EACH_LOOK)
        if gate["test_alpha"] < rules["alpha"] * share / 2 and is_second_test(gate):
            own_share *= SECOND_TEST
        baseline = runs["candidate" if gate["recording"] else "baseline"]
        own = Decision(gate, baseline, rules, own_share)
        return own, [*own.grounds(), *history_grounds(gate, rules, share), *reference_grounds(gate)]

    def check_whole(self, invalid: list[Json]) -> None:
        gate, rules = self.gate, self.gate["settings"] | {"guessed": set()}
        decision, grounds = self.decide(rules)
        # A recording also asks the old baseline whether a dead metric used to vary.
        decided = DECIDED - ({"dead", "Dead"} if gate["recording"] and decision.dead else set())
        trusted = [("invalid", f["what"]) for f in invalid if not is_of(f, *decided)]
        verdict = verdict_of(dict(grounds + trusted))
        eager = verdict  # were every draw that the result does not report at its lowest
        if rules["guessed"]:
            eager = verdict_of(dict(self.decide(rules | {"eager": True})[1] + trusted))
        why = [why for level, why in grounds if level == verdict] or ["nothing is against it"]
        claim = f"verdict: claimed {brief(gate['verdict'])}, recomputed {brief(verdict)}"
        self.require(gate["verdict"] in (verdict, eager), f"{claim}: {'; '.join(why[:5])}")
        if eager != verdict:
            self.notes.append(f"Seeded draws could make it {verdict} or {eager}: UNCONFIRMED.")
        self.check("", gate, decision.figures() | {"partial": None})
        if is_auto(rules) and not any(is_of(f, "budget") for f in invalid):
            for due in dict.fromkeys(calls_due(decision)):
                self.false.append(f"runs: calls that were due are missing: {due}")
        self.notes += [f"Taken on trust: {why}." for _, why in trusted if not grounds]
        if gate["recording"]:
            self.require(not self.runs["baseline"], "recording: claimed, but it has a baseline")
            self.notes.append("It is a recording, which is compared with nothing.")
        if gate["diagnosis"] or not gate["recording"]:
            found = gate["diagnosis"] or {"slices": [], "tags_left_out": 0}
            self.check("diagnosis", found, diagnosis(self.runs, rules, found))
        if gate["study"]:
            spoilt = not all(is_of(f, "set_up", "Set-up") for f in invalid)
            spoilt |= "invalid" in dict(grounds) and not against_other(gate)
            self.check("study", gate["study"], hypothesis(gate, {} if spoilt else references(gate)))

    def check_study(self, study: Json) -> None:
        cases, kept = self.runs["candidate"]["cases"], set(study["confirmation_ids"])
        terms, confirming = study["terms"], study["split"] == "confirmation"
        others = (arm["run"]["cases"] for arm in self.runs["controls"] + self.runs["variants"])
        sides = {held_out(case, terms["confirmation"]) for case in cases}
        sides |= {case["id"] in kept for arm in (cases, *others) for case in arm}
        self.check("study.sha256", study["sha256"], sha256(study["text"]))
        claim = f"study.split: claimed {brief(study['split'])}"
        self.require(sides <= {confirming}, f"{claim}, but cases of the other split ran")
        self.require(confirming == bool(study["use"]), f"{claim}, with use {brief(study['use'])}")
        if confirming:
            ran = sorted([*keyed(cases, "id"), *self.runs["not_run"]])
            self.check("study.confirmation_ids", study["confirmation_ids"], ran)
            first = configs(self.runs).get(terms["references"][0])
            self.require(self.runs["baseline"] == first, "runs.baseline: not the first reference")
            self.check("runs.looks", self.runs["looks"], 0)
        if confirming and (study["use"] or 0) > 1:
            mark, gate = f"REUSED (use {study['use']})", self.gate
            marked = mark in gate["headline"] and any(mark in text for text in gate["warnings"])
            self.require(marked, f"headline and warnings: they must say {mark}")
        name = f"{study['protocol_file']}.lock"
        lines = [line.strip() for line in self.read(name).split("\n") if line.strip()]
        if len(lines) < max(1, study["lock_lines"]):
            self.unconfirmed.append(f"{name} is missing or older: terms and uses are UNCONFIRMED.")
        else:
            self.check_lock(study, lines, name)

    def check_lock(self, study: Json, lines: list[str], name: str) -> None:
        """The file only grows, so its first lines are as the run saw them."""
        entries, count = [json.loads(line) for line in lines], study["lock_lines"]
        seen, before = entries[:count], len(self.false)
        locked = keyed(seen, "event").get("lock", {})
        own = {"sha256": locked.get("sha256"), "terms": locked.get("terms")}
        own["lock_sha256"] = sha256("".join(f"{line}\n" for line in lines[:count]))
        if study["use"] and seen:
            own["use"] = sum(entry["event"] == "use" for entry in seen)
            ids = sha256("".join(f"{case}\n" for case in study["confirmation_ids"]))
            use = {"event": "use", "gate": self.gate["id"], "ids_sha256": ids}
            use["sha256"] = study["sha256"]
            self.check(f"{name}:{count}", use, {key: seen[-1].get(key) for key in use})
            finishes = keyed((entry for entry in entries if entry["event"] == "finish"), "use")
            if study["outcome"] and own["use"] in finishes:
                own["outcome"] = finishes[own["use"]]["outcome"]
        self.check("study", study, own)
        if len(self.false) == before:
            uses = sum(entry["event"] == "use" for entry in entries)
            self.notes.append(f"It matches {name}. Uses of the confirmation split so far: {uses}.")

    def check_baseline(self, name: str | None, own: Json) -> None:
        problem = f"{name or 'A baseline file'} is not at hand: the baseline is UNCONFIRMED."
        with suppress(*MANGLED):
            file = json.loads(self.read(name))
            # With full outputs, a changed metric has scored the baseline again.
            changed = keyed(own["metrics"]).keys() - keyed(shared_metrics(file, own))
            again = changed if file["outputs"] == "full" else set()
            # So has a corrected one, from the text alone.
            stored = keyed(file["metrics"] if file["outputs"] != "none" else ())
            for metric, spec in keyed(own["metrics"]).items():
                was = stored.get(metric, spec).get("revision", 0)
                again |= {metric} if was < spec.get("revision", 0) else set()
            if file["id"] == self.gate["id"] and essence(file, again) == essence(own, again):
                rescored = f", but for its new scores of {', '.join(sorted(again))}" * bool(again)
                self.notes.append(f"Its baseline matches {name}{rescored}.")
                return
            problem = f"Its baseline DIFFERS from {name}: recorded again since, or forged."
        if against_other(self.gate):
            self.notes.append("Its figures are against the base branch or the anchor: UNCONFIRMED.")
        else:
            self.unconfirmed.append(problem)

    def read(self, name: str | None) -> str:
        for path in (folder / name for folder in self.folders if name):
            with suppress(OSError, ValueError):
                if path.is_file():
                    return path.read_text("utf-8-sig")
        return ""


def read_result(path: Path) -> Json:
    def no_constant(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON")

    def no_twins(items: list[tuple[str, Any]]) -> Json:
        if len(found := dict(items)) < len(items):
            raise ValueError("a key is given twice")
        return found

    result = json.loads(path.read_bytes(), object_pairs_hook=no_twins, parse_constant=no_constant)
    if not isinstance(result, dict) or not isinstance(result.get("gates"), list):
        raise ValueError("it has no list of gates")
    if not agrees(result.get("format"), 1):
        raise ValueError(f"this audit reads format 1, not {brief(result.get('format'))}")
    return result


def say(stream: TextIO, text: str) -> None:
    """Text from the file can't move a cursor, or speak to a CI runner."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text).replace("##", "#\\#")
    print(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding), file=stream)


def trouble(error: BaseException) -> str:
    words = str(getattr(error, "strerror", error))
    return f"{words} is missing" if isinstance(error, KeyError) else words


def findings(result: Json, folders: Sequence[Path], same_commit: bool) -> tuple[int, list[str]]:
    """How many claims are false, and the lines that say so. Damage alone raises."""
    levels = [gate["verdict"] for gate in result["gates"]]
    verdict = verdict_of(levels + ["invalid"] * bool(result["reasons"] or not levels))
    lines = [f"FALSE  {claim}" for claim in falsehoods("verdict", result["verdict"], verdict)]
    false, damage = len(lines), None
    for gate in result["gates"]:
        one = Audit(gate, folders, same_commit)
        try:
            one.run()
        except MANGLED as error:
            damage = ValueError(f"gate {gate['id']} is damaged ({trouble(error)})")
            one.notes.append(f"The rest is damaged, and was not checked: {trouble(error)}.")
        false += len(one.false)
        more = [f"and {len(one.false) - MOST_SHOWN:,} more"] * (len(one.false) > MOST_SHOWN)
        lines += ["", f"Gate {gate['id']}: {gate['verdict']}"]
        lines += [f"  FALSE  {claim}" for claim in one.false[:MOST_SHOWN] + more]
        lines += [f"  Note   {note}" for note in one.notes]
    if damage and not false:
        raise damage
    return false, lines


def audit(path: Path, same_commit: bool = False) -> int:
    """Print what is false in this result file, and return the exit status."""
    try:
        result, folders = read_result(path), [Path.cwd(), *Path.cwd().parents]
        false, lines = findings(result, [*folders, *path.resolve().parents], same_commit)
    except (OSError, *MANGLED) as error:
        say(sys.stderr, f"evalgate: {path} can't be audited: {trouble(error)}. {FIX}")
        return 2
    truthful = f"TRUTHFUL: the verdict, {result['verdict']}, follows from the records"
    head = f"FALSE: {false:,} of its claims did not hold" if false else truthful
    for line in (head, *lines, "", *NOT_CHECKED.splitlines()):
        say(sys.stdout, line)
    return int(false > 0)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT.json")
    words = "the run was on this checkout: a baseline or lock that differs or is missing is false"
    parser.add_argument("--same-commit", action="store_true", help=words)


if __name__ == "__main__":
    command = argparse.ArgumentParser(description=__doc__)
    add_arguments(command)
    options = command.parse_args()
    sys.exit(audit(options.result, options.same_commit))
