"""Under repeats="auto": which cases are broken, which are flaky, and which were fixed."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pytest_evalgate.gate.limits import low_bars
from pytest_evalgate.gate.pairing import comparable, pair_cases
from pytest_evalgate.gate.regression import Comparison
from pytest_evalgate.gate.sample import Pair, same_output
from pytest_evalgate.gate.sensitivity import least_sensitive
from pytest_evalgate.records.metric import ANSWER_RATE, MetricSpec
from pytest_evalgate.records.result import Finding, Kind, Level, Tally
from pytest_evalgate.records.runs import ROUNDS, CaseRun, GateRuns, applies, trial_values
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.text.words import count, listing, number

FEWEST_TRIES = 8  # in a row, to call a case broken among 100; 12 among 800
TALLIES_SHOWN = 5
_ROUNDING = 1e-9
_WORST_FIRST = ("broken", "unconfirmed", "flaky")


def tries_needed(cases: int) -> int:
    """A larger set has more chances of a long run of bad luck."""
    return FEWEST_TRIES + max(0, math.ceil(4 * math.log(max(1, cases) / 100, 8) - _ROUNDING))


def tallies_of(runs: GateRuns, specs: Sequence[MetricSpec]) -> tuple[list[Tally], list[str]]:
    """Each case in doubt, by the metric on which it fares worst, and the ids of the fixed ones.

    A case that was recorded once can confirm nothing, and is left out.
    """
    reference, doubts, fixed = runs.baseline, [], set()
    if reference is None:
        return [], []
    pairs = pair_cases(reference, runs.candidate, by_id=runs.of_tests).pairs
    needed = tries_needed(len(reference.cases))
    for spec in specs:
        if (
            spec.advisory
            or spec.reads == "cost"
            or spec.name == ANSWER_RATE
            or not comparable(spec, reference)
        ):
            continue
        bars = low_bars(reference, spec)
        for before, after in _steady(pairs) if spec.relative else pairs:
            recorded = trial_values(before, spec)
            if len(recorded) < 2 or not applies(spec.name, before, after):
                continue
            bar = bars[after.id]
            if any(lows := _lows(after, spec, bar)):
                lows += _lows(runs.further_tries.get(after.id), spec, bar)
                doubts.append(tally_of(after.id, spec, len(recorded), lows, needed))
            elif _rose(recorded, trial_values(after, spec), spec.sign, bar):
                fixed.add(after.id)
    doubts.sort(key=lambda tally: (_WORST_FIRST.index(tally.state), tally.id))
    worst = {tally.id: tally for tally in reversed(doubts)}
    return [tally for tally in doubts if worst[tally.id] is tally], sorted(fixed - worst.keys())


def _steady(pairs: Sequence[Pair]) -> Sequence[Pair]:
    """A case whose output varies loses a comparison by chance, and often many in a row."""
    same = [pair for pair in pairs if same_output(pair[0])]
    return [pair for pair in same if len(same) == len(pairs) or len(pair[0].trials) >= ROUNDS]


def _lows(case: CaseRun | None, spec: MetricSpec, bar: float) -> list[bool]:
    """For each run with a score, and each that failed, whether it is low."""
    if case is None:
        return []
    unscored = [True for trial in case.trials if trial.error is not None and spec.worst is None]
    return unscored + [(value - bar) * spec.sign <= _ROUNDING for value in trial_values(case, spec)]


def _rose(recorded: Sequence[float], now: Sequence[float], sign: int, bar: float) -> bool:
    """By as much above every recorded run as `bar` is below them."""
    half = min(sign * value for value in recorded) - sign * bar
    best = max(sign * value for value in recorded)
    return bool(now) and all(sign * value - best >= half - _ROUNDING for value in now)


def tally_of(
    case: str, spec: MetricSpec, recorded: int, lows: Sequence[bool], needed: int
) -> Tally:
    right = lows.count(False)
    return Tally(
        id=case,
        metric=spec.name,
        state="flaky" if right else "broken" if len(lows) >= needed else "unconfirmed",
        recorded=recorded,
        right=right,
        runs=len(lows),
    )


def tally_findings(
    tallies: Sequence[Tally], flips: Sequence[str], fixed: int, settings: Settings, red: bool
) -> Iterator[Finding]:
    """`flips` are the cases that were recorded once, and went from best to worst."""
    broken, unconfirmed, flaky = ([t for t in tallies if t.state == s] for s in _WORST_FIRST)
    most = math.inf if settings.max_broken is None else settings.max_broken
    too_many = len(broken) + len(flips) > most
    if broken:
        names = [t.id for t in broken]
        who = (
            f"{', '.join(names[:2])} and others" if unconfirmed and names[2:] else listing(names, 3)
        )
        what = f"{who} broke, {fixed:,} fixed"
        advice = _in_words(broken) + (f" max_broken is {most}." if too_many else "")
        level: Level = "regressed" if too_many else "warning"
        yield Finding.of(
            level,
            Kind.BROKEN_CASES,
            what,
            advice,
            mended_by_recording=too_many,
            metrics=_metrics(broken),
        )
    if unconfirmed:
        what = (
            f"{count(len(unconfirmed), 'case')} fell and "
            f"{'was' if len(unconfirmed) == 1 else 'were'} not tried to the end"
        )
        open_question = not (red or too_many) and len(broken) + len(flips) + len(unconfirmed) > most
        advice = f"{listing([t.id for t in unconfirmed], 5)}."
        advice += f" That could be more than max_broken, {most}, so run it again." * open_question
        level = "invalid" if open_question else "note"
        yield Finding.of(level, Kind.UNCONFIRMED_CASES, what, advice, metrics=_metrics(unconfirmed))
    if flaky:
        what = f"{count(len(flaky), 'case')} fell and recovered"
        yield Finding.of(
            "note", Kind.FLAKY_CASES, what, _in_words(flaky[:3]), metrics=_metrics(flaky)
        )


def _metrics(tallies: Sequence[Tally]) -> list[str]:
    return sorted({tally.metric for tally in tallies})


def _in_words(tallies: Sequence[Tally]) -> str:
    alike = defaultdict(list)
    for t in tallies:
        alike[t.recorded, t.right, t.runs].append(t.id)
    return " ".join(
        f"{listing(ids, 12)}: right in {recorded} of {recorded} recorded runs, now in {right} of "
        f"{runs}."
        for (recorded, right, runs), ids in alike.items()
    )


def round_findings(
    runs: GateRuns, able: Sequence[Comparison], recording: bool
) -> Iterator[Finding]:
    """Why there were more calls than cases, or why there could not be."""
    rounds, said = runs.candidate.whole_rounds, []
    tries = sum(len(case.trials) for case in runs.further_tries.values())
    if recording and rounds > 1:
        noise = "" if rounds >= ROUNDS else ", and no score differed"
        said.append(f"each case ran {rounds} times, to measure the noise{noise}")
    elif rounds > 1:
        why = (
            f"a drop in {listing(runs.doubted, 3)} was plausible"
            if runs.doubted
            else "replayed rounds are free"
            if runs.replies
            else "`margin` and shards take every round"
        )
        said.append(f"each case ran {rounds} times, since {why}")
    if tries:
        said.append(
            f"{count(len(runs.further_tries), 'case')} in doubt took {count(tries, 'more run')}"
        )
    if said:
        yield Finding.of("note", Kind.SECOND_LOOK, "; ".join(said), metrics=runs.doubted)
    if not recording and runs.baseline and runs.baseline.rounds == 1:
        yield _one_run_finding(least_sensitive(able) if able else None)


def _one_run_finding(weakest: Comparison | None) -> Finding:
    gain = "tell a broken case from a flaky one"
    if weakest and not weakest.sample.spec.statistic:
        ahead = weakest.sample.forecast(weakest.corrected_alpha).with_repeats(ROUNDS)
        if (drop := ahead.smallest_drop()) and drop < 0.9 * weakest.mde:
            gain = (
                f"show a drop of about {number(drop)} in {weakest.name}, not "
                f"{number(weakest.mde)}, and {gain}"
            )
    what = 'the baseline ran each case once, so repeats="auto" has no second look to take'
    advice = f"Recording it again would {gain}: pytest --evalgate-update"
    return Finding.of("warning", Kind.ONE_RUN_BASELINE, what, advice)
