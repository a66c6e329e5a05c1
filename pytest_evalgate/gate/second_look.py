"""repeats="auto": the policies that ask for another round, or for further tries of a few cases."""

import math
from collections.abc import Sequence

from pytest_evalgate.gate.base_branch import held_to
from pytest_evalgate.gate.early_stop import clearly_regressed
from pytest_evalgate.gate.errors import is_outage, lost_scores, with_lost_as_worst
from pytest_evalgate.gate.pairing import comparable, pair_cases
from pytest_evalgate.gate.regression import run_tests
from pytest_evalgate.gate.sample import Sample
from pytest_evalgate.gate.tallies import TALLIES_SHOWN, tallies_of, tries_needed
from pytest_evalgate.gate.verdict import decide
from pytest_evalgate.records.runs import ROUNDS, ArmRun, FollowUp, GateRuns, lacks_rounds
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.text.words import listing

# A drop is plausible while its one-sided p is under these, after rounds 1, 2, and 3 or later.
PLAUSIBLE = (0.4, 0.2, 0.1)


def rounds_to_record(runs: GateRuns, settings: Settings) -> FollowUp | None:
    run = runs.candidate
    return _next_round(runs, settings, "measuring the noise") if lacks_rounds(run) else None


def all_rounds(runs: GateRuns, settings: Settings) -> FollowUp | None:
    """For a part of a gate, which can't see whether the whole is in doubt."""
    wanted = max((reference.rounds for reference in _references(runs).values()), default=ROUNDS)
    if runs.not_run or not runs.candidate.cases or runs.candidate.whole_rounds >= wanted:
        return None
    return _round(runs.candidate, "a shard runs all")


def rounds_in_doubt(runs: GateRuns, settings: Settings) -> FollowUp | None:
    done, doubted = runs.candidate.whole_rounds, []
    references = {name: run for name, run in _references(runs).items() if done < run.rounds}
    for name, reference in references.items():
        views = _views(runs, name)
        if clearly_regressed(views[0].candidate, reference, settings):
            return None
        for view in views:
            doubted += _plausible_drops(view, settings, PLAUSIBLE[min(done, len(PLAUSIBLE)) - 1])
    if names := list(dict.fromkeys(doubted)):
        return _next_round(runs, settings, f"{listing(names, 2)} may have dropped", names)
    # Stopping as soon as a margin is met would meet it by luck more often.
    return _next_round(runs, settings, "for the margin") if references and settings.margin else None


def _references(runs: GateRuns) -> dict[str, ArmRun]:
    base = runs.base.run if runs.base and runs.base.accepted is None else None
    named = {"baseline": runs.baseline, "base": base, "anchor": runs.anchor}
    return {name: run for name, run in named.items() if run}


def _views(runs: GateRuns, reference: str) -> list[GateRuns]:
    """As they are, and, if the run has lost scores, with those as worst."""
    own = held_to(runs, reference)
    return [own, with_lost_as_worst(own, lost)] if (lost := lost_scores(own)) else [own]


def _plausible_drops(runs: GateRuns, settings: Settings, bound: float) -> list[str]:
    run, reference = runs.candidate, runs.baseline
    specs = [spec for spec in run.metrics if not spec.advisory and comparable(spec, reference)]
    tested = run_tests(pair_cases(reference, run).pairs, specs, settings)
    moved = [c for c in tested if c.sample.enough and c.sample.moved]

    def could_matter(sample: Sample) -> bool:
        furthest = -min(end * sample.spec.sign for end in sample.estimate.interval(settings.alpha))
        return furthest >= sample.with_caps.min_delta * (1 - 1e-9)

    # Among several metrics, one is nearly always a little down. The final test asks more too.
    bound *= max(1.0, settings.alpha / 0.05) / math.sqrt(len(moved) or 1)
    return [
        c.name for c in moved if c.fell and c.sample.capped_p / 2 < bound and could_matter(c.sample)
    ]


def _next_round(
    runs: GateRuns, settings: Settings, why: str, doubted: Sequence[str] = ()
) -> FollowUp | None:
    run = runs.candidate
    if runs.not_run or not run.cases or is_outage(run, settings):
        return None
    return _round(run, why, doubted)


def _round(run: ArmRun, why: str, doubted: Sequence[str] = ()) -> FollowUp:
    done = run.whole_rounds
    calls = [(case.id, done) for case in run.cases if len(case.trials) == done]
    return FollowUp("candidate", calls, f"round {done + 1}: {why}", doubted)


def further_tries(runs: GateRuns, settings: Settings, whole: bool = True) -> FollowUp | None:
    """One more of each case in doubt. Once the whole gate is red, only of enough to show."""
    if runs.not_run or (whole and is_outage(runs.candidate, settings)):
        return None
    done = {case.id: len(case.trials) for case in runs.candidate.cases}
    done |= {name: done[name] + len(case.trials) for name, case in runs.further_tries.items()}
    waiting, broken = set[str](), set[str]()
    for name, reference in _references(runs).items():
        views = _views(runs, name) if name != "anchor" else []
        tallies = [tally for view in views for tally in tallies_of(view, view.candidate.metrics)[0]]
        if runs.of_tests and name == "baseline":
            from pytest_evalgate.gate.suites import new_tallies

            tallies += new_tallies(runs, settings)
        needed = tries_needed(len(reference.cases))
        waiting |= {t.id for t in tallies if t.state == "unconfirmed" and done[t.id] < needed}
        broken |= {t.id for t in tallies if t.state == "broken"}
    ids = sorted(waiting, key=lambda case: (-done[case], case))
    too_many = whole and len(ids) + len(broken) > TALLIES_SHOWN
    if too_many and decide("", runs, settings).verdict == "regressed":
        ids = ids[: max(0, TALLIES_SHOWN - len(broken))]
    calls = [(case, done[case]) for case in ids]
    return FollowUp("further_tries", calls, "cases in doubt: broken or flaky?") if calls else None
