"""Decides which column of a table holds which field of a case."""

import json
from collections.abc import Collection, Mapping

from pytest_evalgate.files.table import Table, brief, folded
from pytest_evalgate.records.errors import InputError, suggest

# A field's own name wins, then each rank over those after it. A tie is the user's to settle.
_ALIASES = {
    "id": (
        "_id case_id test_id sample_id example_id instance_id uid",
        "question_id query_id qid task_id",
    ),
    "input": ("question query prompt user_input inputs", "messages", "instruction problem", "text"),
    "expected": (
        "expected_output expected_answer expected_response ground_truth ground_truths reference "
        "references reference_answer gold gold_answer correct_answer target ideal",
        "answer answers",  # beside one of the above, this is what some system said
    ),
    "evidence": ("reference_contexts ground_truth_contexts gold_contexts gold_passages",),
    "relevant": ("relevant_ids relevant_docs relevant_doc_ids reference_context_ids qrels",),
    "group": ("group_id",),
    "tags": (),
    "answerable": (),
    "must_pass": (),
    "meta": ("metadata",),
}
FIELDS = tuple(_ALIASES)
_RANKS = {
    field: [{folded(name) for name in rank.split()} for rank in (field, *ranks)]
    for field, ranks in _ALIASES.items()
}


def checked_columns(columns: Mapping[str, str] | None) -> dict[str, str]:
    example = 'Map each field to its column, as in columns={"input": "prompt_text"}.'
    if columns is None:
        return {}
    if not isinstance(columns, Mapping) or not all(isinstance(v, str) for v in columns.values()):
        raise InputError(f"columns={brief(columns)} can't be used. {example}")
    for field, column in columns.items():
        if field not in FIELDS:
            swapped = f"The field comes first: columns={json.dumps({column: str(field)})}."
            fix = swapped if column in FIELDS else suggest(str(field), FIELDS)
            raise InputError(f"columns: a case has no field {field!r}. {fix}")
    return dict(columns)


def header_names(columns: Mapping[str, str]) -> set[str]:
    """Names by which a header can be told from a title."""
    return {*map(folded, columns.values())}.union(*_RANKS["id"], *_RANKS["input"])


def match_columns(table: Table, columns: Mapping[str, str]) -> dict[str, str]:
    """Each column that holds a field, with that field."""
    layouts = dict.fromkeys(tuple(row.values) for row in table.rows)
    names = {name: folded(name) for layout in layouts for name in layout}
    matched: dict[str, str] = {}
    for field, column in columns.items():
        for name in _named(table, names, field, column):
            if matched.setdefault(name, field) != field:
                problem = f"{name!r} is given for both {matched[name]} and {field}"
                raise InputError(f"columns: {problem}. Give each field its own column.")
    for field in FIELDS:
        if field not in columns:
            ranks = [
                [
                    name
                    for name, spelling in names.items()
                    if spelling in rank and name not in matched
                ]
                for rank in _RANKS[field]
            ]
            matched |= dict.fromkeys(_winners(table, layouts, field, ranks), field)
    if "input" not in matched.values():
        free = [name for name in names if name not in matched] or ["..."]
        fix = f"Name one of them input, or pass {_setting('input', free[0])}."
        if table.header_line:
            fix += " If this line is not the header, put the header first."
        raise table.header_error(f"no input column among {_some(names)}. {fix}")
    return matched


def _named(table: Table, names: Mapping[str, str], field: str, column: str) -> list[str]:
    if column in names:
        return [column]
    if found := [name for name, spelling in names.items() if spelling == folded(column)]:
        return found[:1]
    problem = f"{_setting(field, column)} names a column that is not there"
    raise table.header_error(f"{problem}. {suggest(column, names)}")


def _winners(
    table: Table, layouts: Collection[tuple[str, ...]], field: str, ranks: list[list[str]]
) -> list[str]:
    """The best name, and any that stands in for it: rows written by hand may differ in spelling."""
    winners: list[str] = []
    for rank in ranks:
        earlier = set(winners)
        for name in rank:
            beside = {w for layout in layouts if name in layout for w in winners if w in layout}
            if not beside:
                winners.append(name)
            elif not beside & earlier:
                rival = min(beside)
                fix = f"Choose with {_setting(field, rival)} or {_setting(field, name)}."
                raise table.header_error(f"both {rival!r} and {name!r} could be {field}. {fix}")
    return winners


def _setting(field: str, column: str) -> str:
    return f"columns={json.dumps({field: column}, ensure_ascii=False)}"


def _some(names: Collection[str]) -> str:
    return ", ".join(map(brief, list(names)[:12])) + (", ..." if len(names) > 12 else "") or "none"
