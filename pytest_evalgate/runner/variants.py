"""Runs the arms that differ from the candidate in their config: configs, factors, ablations."""

import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pytest_evalgate.llm.meter import BudgetSpent
from pytest_evalgate.records.codec import as_text, to_jsonable
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.runs import ArmRun, Variant
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.runner.arm import ArmSpec
from pytest_evalgate.runner.arms import repeated, run_cases
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.context import RunContext
from pytest_evalgate.text.sanitize import HIDDEN, Redact
from pytest_evalgate.text.words import clip, listing

MOST_CELLS = 1000
MOST_SETTINGS_IN_A_FULL_GRID = 4

# How a baseline stores a function, an object or a key. The value itself is lost.
_STAND_IN = re.compile(rf'"<[\w.<> ]+>"|{re.escape(HIDDEN)}')


@dataclass(frozen=True, slots=True)
class VariantSpec:
    name: str
    kind: Literal["config", "factor", "ablation"]
    levels: Mapping[str, Any]


def planned_cells(settings: Settings, redact: Redact) -> list[VariantSpec]:
    if (size := math.prod(map(len, settings.factors.values()))) > MOST_CELLS:
        raise InputError(f"factors make {size:,} cells, and the limit is {MOST_CELLS:,}.")
    cells = [VariantSpec(name, "config", levels) for name, levels in settings.configs.items()]
    for name, values in settings.factors.items():
        if len({as_text(redact(to_jsonable([value]))) for value in values}) < len(values):
            raise InputError(
                f"factor {name} has values that read alike. "
                "Give names, and look the objects up by name in the task."
            )
    grid = _grid(settings.factors) if settings.factors else ()
    return cells + [_cell("factor", levels, redact) for levels in grid]


def ablation_cells(
    old: Mapping[str, Any], config: Mapping[str, Any], redact: Redact
) -> tuple[list[VariantSpec], list[Finding]]:
    """The cells between the baseline's config and the candidate's, both included."""
    new = redact(to_jsonable(config))
    differing = [key for key in {**new, **old} if key not in old or old[key] != new.get(key, ...)]
    lost = [
        k for k in differing if k not in old or k not in new or _STAND_IN.search(json.dumps(old[k]))
    ]
    ends = {key: [old[key], config[key]] for key in differing if key not in lost}
    findings = []
    if lost:
        advice = "The baseline holds no value to go back to, or the setting is gone."
        findings.append(
            Finding.of("warning", Kind.NOT_ABLATED, f"{listing(lost)} can't be ablated", advice)
        )
    if not ends:
        what = "there is nothing to ablate: no setting in `config` can be put back"
        return [], [*findings, Finding.of("note", Kind.NOT_ABLATED, what)]
    if len(ends) <= MOST_SETTINGS_IN_A_FULL_GRID:
        grid = list(_grid(ends))
    else:
        before, now = ({key: pair[end] for key, pair in ends.items()} for end in (0, 1))
        grid = [before, *({**now, key: before[key]} for key in ends), now]
    return [_cell("ablation", levels, redact) for levels in grid], findings


def _grid(factors: Mapping[str, Sequence[Any]]) -> Iterator[dict[str, Any]]:
    for values in itertools.product(*factors.values()):
        yield dict(zip(factors, values, strict=True))


def _cell(
    kind: Literal["factor", "ablation"], levels: Mapping[str, Any], redact: Redact
) -> VariantSpec:
    shown = (f"{key}={clip(redact(as_text(value)), 40)}" for key, value in levels.items())
    return VariantSpec(", ".join(shown), kind, levels)


def run_variants(
    context: RunContext, cells: Sequence[VariantSpec], candidate: ArmRun
) -> Steps[tuple[list[Variant], BudgetSpent | None]]:
    """A cell with the config of an arm that has run is that arm."""
    own, redact = context.settings.config, context.redact
    done = [(dict(own), candidate)]
    variants = []
    for index, cell in enumerate(cells):
        config = {**own, **cell.levels}
        # A task may tell named configs apart by arm.name alone.
        twins = (run for seen, run in done if cell.kind != "config" and _same(seen, config))
        run: ArmRun | None = next(twins, None)
        if run is None:
            spec = ArmSpec(name=cell.name, config=config, serial=index + 1)
            scored = yield from run_cases(
                context, spec, repeated(context.cases, candidate.whole_rounds)
            )
            if scored.spent:  # half a table would mislead
                return [], scored.spent
            run = replace(scored.run, config=redact(to_jsonable(config)))
            done += [(config, run)] if cell.kind != "config" else []
        levels = redact(to_jsonable(cell.levels))
        variants.append(Variant(name=cell.name, kind=cell.kind, levels=levels, run=run))
    return variants, None


def _same(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return first.keys() == second.keys() and all(
        first[key] is second[key] or repr(first[key]) == repr(second[key]) for key in first
    )
