"""The seeded order of cases, on which early stopping, shards and borrowing controls agree."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from typing import Protocol

Groups = Sequence[Sequence[str]]  # case ids

FIRST_LOOKS = (10, 15, 20, 30, 45, 68, 100)  # after these, each is half as large again
GROWTH = 1.5


class Grouped(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def group(self) -> str | None: ...


def seeded_groups(cases: Iterable[Grouped], seed: int) -> Groups:
    """A case with no group is a group of its own. The file's order plays no part."""
    groups: dict[str, list[str]] = {}
    for case in cases:
        name = f"case {case.id}" if case.group is None else f"group {case.group}"
        groups.setdefault(name, []).append(case.id)

    def draw(name: str) -> bytes:
        return hashlib.sha256(f"{seed} {name}".encode("utf-8", "backslashreplace")).digest()

    return [sorted(groups[name]) for name in sorted(groups, key=draw)]


def stages(groups: Groups) -> Groups:
    """The cases between one look and the next."""
    looks = list(FIRST_LOOKS)
    while looks[-1] < len(groups):
        looks.append(math.ceil(looks[-1] * GROWTH))
    starts = [0, *(look for look in looks if look < len(groups))]
    return [
        [case for group in groups[start:end] for case in group]
        for start, end in zip(starts, [*starts[1:], len(groups)], strict=True)
    ]


def _couples(groups: Groups) -> list[Groups]:
    """Groups two by two; the last three where their number is odd."""
    starts = list(range(0, max(1, len(groups) - 1), 2))
    return [groups[a:b] for a, b in zip(starts, [*starts[1:], len(groups)], strict=True)]


def partners(groups: Groups) -> dict[str, str]:
    """For each case, one of another group to borrow from. Both are always in the same shard."""
    units = groups if len(groups) > 1 else [[case] for group in groups for case in group]
    return {
        case: couple[index - 1][place % len(couple[index - 1])]
        for couple in _couples(units)
        for index, group in enumerate(couple)
        for place, case in enumerate(group)
    }


def shard_cases(groups: Groups, index: int, count: int) -> set[str]:
    """`index` counts from 1."""
    couples = _couples(groups)[index - 1 :: count]
    return {case for couple in couples for group in couple for case in group}
