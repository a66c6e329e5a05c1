"""The history as a table for a terminal."""

from collections.abc import Iterator

from rich.cells import cell_len

from pytest_evalgate.history.timeline import Timeline, Version
from pytest_evalgate.text.layout import MARGIN, WIDTH, Line, aligned, fit, wrap
from pytest_evalgate.text.sanitize import one_line
from pytest_evalgate.text.words import count, number

_SHORTEST_SUBJECT = 20


def table(gate: Timeline) -> Iterator[Line]:
    def cells(version: Version) -> list[str]:
        figures = [
            number(version.figures.get(name)) + ("*" if name in version.not_comparable else " ")
            for name in gate.metrics
        ]
        cases = "-" if version.cases is None else f"{version.cases:,}"
        return [version.commit[:7], version.date, cases, *figures]

    names = [f"{one_line(name)} " for name in gate.metrics]
    head, *rows = aligned([["commit ", "date      ", "cases", *names], *map(cells, gate.versions)])
    room = max(_SHORTEST_SUBJECT, WIDTH - cell_len(head) - 1)
    yield Line(one_line(gate.id), bold=True)
    if gate.earlier:
        yield Line(left_out(gate))
    yield Line(head.rstrip())
    for version, row in zip(gate.versions, rows, strict=True):
        yield Line(f"{row} {fit(version.subject, room)}".rstrip())
        if version.accepted is not None:
            yield from (Line(line, "yellow") for line in _under(f"Accepted: {version.accepted}"))
        for note in version.notes:
            starred = bool(version.not_comparable) and note is version.notes[-1]
            yield from map(Line, _under("* " * starred + note))


def left_out(gate: Timeline) -> str:
    every = gate.earlier + len(gate.versions)
    return (
        f"The last {len(gate.versions):,} of {count(every, 'version')}; --last {every} shows all."
    )


def _under(text: str) -> Iterator[str]:
    return wrap(text, " " * MARGIN, " " * MARGIN)
