"""Turns other tools' layouts into rows with an input column. Only for a table that has none."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pytest_evalgate.files.table import NOT_A_LIST, Row, Table, folded
from pytest_evalgate.records.errors import InputError

# In an object of columns, these name a column whose items each go by the singular.
_PLURALS = {
    "questions": "question",
    "queries": "query",
    "prompts": "prompt",
    "userinputs": "user_input",
    "texts": "text",
    "ids": "id",
    "targets": "target",
}
_WRAPPERS = ("item", "row")  # OpenAI's evals; Hugging Face's viewer
_INPUT_NAMES = ("request", "userquery", "userquestion", "usermessage", "questions")


def from_columns(table: Table, inputs: Collection[str], fields: Collection[str]) -> Table:
    """The rows of one object that holds columns. `inputs` and `fields` are folded column names."""
    [whole] = table.rows
    given = {_PLURALS.get(folded(key), key): key for key in whole.values}
    given = given if len(given) == len(whole.values) else {key: key for key in whole.values}
    # The user may name a column as it is written.
    given = {key if folded(key) in fields else name: key for name, key in given.items()}
    columns = {name: whole.values[key] for name, key in given.items()}
    lead = next(
        (n for n in columns if folded(n) in inputs and _is_column(given[n], columns[n])), ""
    )
    if not lead or "tests" in columns:
        raise _not_columns(table, whole)
    keys = list(columns[lead] if isinstance(columns[lead], Mapping) else range(len(columns[lead])))
    for name, column in list(columns.items()):
        is_list = isinstance(column, list)
        if isinstance(columns[lead], Mapping):
            fits = isinstance(column, Mapping) and column.keys() <= columns[lead].keys()
        else:
            fits = is_list and len(column) == len(keys)
        if not fits and (is_list or folded(name) in fields):
            problem = f"{given[name]!r} does not hold one value for each of the {len(keys)} in"
            fix = "Give every column one value a case, with null where there is none."
            raise table.error(None, f"{problem} {given[lead]!r}. {fix}")
        if not fits:  # such as the set's name, or its corpus
            del columns[name]
    has_own_ids = not all(str(key).isdigit() for key in keys)

    typed = whole.as_typed and {name: whole.as_typed[given[name]] for name in columns}

    def cells(own: Mapping[str, Any], key: Any) -> dict[str, Any]:
        found = {n: c.get(key) if isinstance(c, Mapping) else c[key] for n, c in own.items()}
        return {"id": key, **found} if has_own_ids else found

    rows = [
        Row(index, cells(columns, key), typed and cells(typed, key))
        for index, key in enumerate(keys)
    ]
    return Table(name=table.name, rows=rows)  # a row has an index, and no line of its own


def _is_column(name: str, value: Any) -> bool:
    if isinstance(value, Mapping):  # by pandas' index or by id, and not one case's named inputs
        return folded(name) in _PLURALS or all(str(key).isdigit() for key in value)
    return isinstance(value, list)


def _not_columns(table: Table, whole: Row) -> InputError:
    if "tests" in whole.values and "prompts" in whole.values:
        return _tests_elsewhere(table)
    fix = 'For an object of columns, name the input with columns={"input": ...}.'
    return table.error(whole.position, f"{NOT_A_LIST} {fix}")


def _tests_elsewhere(table: Table) -> InputError:
    problem = "this promptfoo config holds no tests of its own"
    return table.error(None, f"{problem}. Give the file that its `tests` names.")


def unwrapped(table: Table) -> Table:
    """The rows that lie inside each row: SQuAD's questions, or one under `item` or `row`."""
    if all(_objects(row.values, "paragraphs") or _objects(row.values, "qas") for row in table.rows):
        return _mapped(table, _questions)
    for name in _WRAPPERS:
        if all(isinstance(row.values.get(name), Mapping) for row in table.rows):
            for row in table.rows:
                if row.values.get("truncated_cells"):
                    problem = "Hugging Face's viewer cut this row short"
                    raise table.error(row.position, f"{problem}. Export it with to_json().")
            return _mapped(table, lambda values: iter([values[name]]))  # noqa: B023
    return table


def _objects(values: Mapping[str, Any], name: str) -> bool:
    items = values.get(name)
    return isinstance(items, list) and all(isinstance(item, Mapping) for item in items)


def _questions(values: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """As Hugging Face gives them: each with its article's title and its paragraph."""
    inner = next((name for name in ("paragraphs", "qas") if _objects(values, name)), None)
    if inner is None:
        yield values
        return
    shared = {key: values[key] for key in ("title", "context") if key in values}
    for item in values[inner]:
        yield from _questions({**shared, **item})


def _mapped(
    table: Table, rows_of: Callable[[Mapping[str, Any]], Iterator[Mapping[str, Any]]]
) -> Table:
    rows = []
    for row in table.rows:
        typed = rows_of(row.as_typed) if row.as_typed else None
        rows += [Row(row.position, v, next(typed) if typed else None) for v in rows_of(row.values)]
    return replace(table, rows=rows)


def with_input(table: Table, taken: Collection[str]) -> Table:
    """With an `input` made of what the layout gives in its place. `taken` hold other fields."""
    names = list(dict.fromkeys(name for row in table.rows for name in row.values))
    free = [name for name in names if folded(name) not in taken]
    if "vars" in names:
        for row in table.rows:
            if not isinstance(row.values.get("vars"), Mapping) or not row.values["vars"]:
                fix = "Write them in this file, as in vars: {question: ...}."
                raise table.error(row.position, f"`vars` must hold this test's inputs. {fix}")
        keys = {key for row in table.rows for key in row.values["vars"]}
        return _mapped(table, lambda values: iter([_from_vars(values, len(keys) == 1)]))
    if "tests" in table.beside and "prompts" in table.beside:
        raise _tests_elsewhere(table)
    if any(name.lower().startswith("__expected") for name in names):  # promptfoo's CSV
        parts = {name: name for name in free if not name.startswith("__")}
    elif any(name.startswith("output_") for name in names):  # LangSmith's CSV
        parts = {name: name.removeprefix("input_") for name in free if name.startswith("input_")}
    else:
        parts = {name: name for name in free if folded(name) in _INPUT_NAMES}
        texts = (isinstance(row.values.get(name), str) for row in table.rows for name in parts)
        parts = parts if len(parts) == 1 and ("request" in parts or all(texts)) else {}
    return _mapped(table, lambda values: iter([_gathered(values, parts)])) if parts else table


def _from_vars(values: Mapping[str, Any], is_single: bool) -> Mapping[str, Any]:
    given = values["vars"]
    return {**values, "input": next(iter(given.values())) if is_single else given}


def _gathered(values: Mapping[str, Any], parts: Mapping[str, str]) -> Mapping[str, Any]:
    own = {key: values.get(name) for name, key in parts.items()}
    rest = {name: value for name, value in values.items() if name not in parts}
    return {"input": own if len(own) > 1 else next(iter(own.values())), **rest}
