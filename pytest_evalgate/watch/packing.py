"""Stores what repeats in JSON values once, as readable JSON, and puts the values together again.

    "@NAME"               the shared value of that name
    {"@text": [...]}      these texts, joined
    {"@list": [...]}      these lists, joined
    {"@events": [...]}    a run of a stream's events. A text stands in every event, and a pair
                          ["Hello you", "5 4"] gives each event its next so many characters.

A text or key of the user's that starts with @ gets a second one.

Each value is cut into a tree by its own content alone, and a node is named after its content. So
a new value can make a node worth sharing, but never renames one, and other lines stay as they are.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import accumulate, chain, groupby, pairwise, repeat
from typing import Any, Literal

# Paragraphs, lines, sentences or JSON's fields, and words, each with the size of text that is left
# whole. In a reply's JSON a line break is still an escape.
_CUTS = [
    (re.compile(r"(\n\n|\\n\\n)"), 64),
    (re.compile(r"(\n|\\n)"), 64),
    (re.compile(r'([.?!:;\]] |[。！？：；]|[}"],)'), 64),
    (re.compile(r"([ ,，、])"), 200),
]
_STREAM = re.compile(r'data:|event:|id:|:|\{"')
_QUOTE = re.compile(r'"(?<!\\")')
# JSON would read these two halves back as one character.
_BETWEEN_SURROGATES = re.compile("(?<=[\ud800-\udbff])(?=[\udc00-\udfff])")
_SMALLEST, _REFERENCE, _LINE = 48, 24, 60  # characters: worth a line, and what sharing costs

_Kind = Literal["leaf", "object", "list", "@text", "@list", "@events"]  # @list: a run of items


def checksum(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).hexdigest()


@dataclass(slots=True, eq=False)
class _Node:
    kind: _Kind
    value: Any  # a leaf's value, or an object's keys
    parts: Sequence["_Node"]
    name: str
    size: int
    uses: int = 0  # by distinct nodes: what repeats only because its parent does is not shared

    @property
    def shared(self) -> bool:
        return self.size >= _SMALLEST and (self.uses - 1) * self.size > (
            self.uses * _REFERENCE + _LINE
        )


def pack(values: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    """The values with references in them, and the shared values by name."""
    trees, shared = _Trees(), dict[str, Any]()
    roots = [trees.of(value) for value in values]
    for root in roots:
        root.uses += 1
    return [_written(root, shared) for root in roots], shared


class _Trees:
    """Equal content gets the same node."""

    def __init__(self) -> None:
        self._known: dict[Any, _Node] = {}

    def of(self, value: Any) -> _Node:
        if isinstance(value, str):
            return self._known.get(value) or self._stream(value) or self._text(value)
        if isinstance(value, dict):
            return self._branch("object", list(map(self.of, value.values())), tuple(value))
        if isinstance(value, list | tuple):
            return self._branch("list", self._grouped("@list", list(map(self.of, value))))
        key = (repr(value),)  # 1, 1.0 and True are equal
        if key not in self._known:
            self._known[key] = _Node("leaf", value, (), checksum(key[0]), len(key[0]))
        return self._known[key]

    def _branch(self, kind: _Kind, parts: Sequence[_Node], keys: tuple[str, ...] = ()) -> _Node:
        key = (kind, keys, *parts)
        if (node := self._known.get(key)) is None:
            size, name = sum(map(len, keys)), f"{kind}{keys}"
            for part in parts:
                part.uses += 1
                size += part.size + 2
                name += part.name
            node = self._known[key] = _Node(kind, keys, parts, checksum(name), size)
        return node

    def _grouped(self, kind: _Kind, parts: list[_Node]) -> list[_Node]:
        """In groups of about four, and groups of those, which end where a part's name says.

        A run that recurs, such as a conversation so far, is then a few nodes wherever it stands.
        """
        for level in range(12):
            if len(parts) <= 4:
                break
            ends = [n for n, part in enumerate(parts[:-1], 1) if part.name[level] < "4"]
            parts = [
                parts[start] if end - start == 1 else self._branch(kind, parts[start:end])
                for start, end in pairwise([0, *ends, len(parts)])
            ]
        return parts

    def _joined(self, parts: list[_Node]) -> _Node:
        parts = self._grouped("@text", parts)
        return parts[0] if len(parts) == 1 else self._branch("@text", parts)

    def _text(self, text: str, coarsest: int = 0) -> _Node:
        if (node := self._known.get(text)) is not None:
            return node
        for level in range(coarsest, len(_CUTS)):
            cut, whole = _CUTS[level]
            if len(text) > whole and len(found := cut.split(text)) > 1:
                # A passage's line break stays apart from it, since the last passage has none.
                apart = level < 2 and len(text) > 100 * (len(found) // 2)
                pieces = found if apart else map(str.__add__, found[::2], [*found[1::2], ""])
                node = self._joined([self._text(p, level + 1) for p in pieces if p])
                break
        else:
            node = _Node("leaf", text, (), checksum(f'"{text}'), len(text))
        self._known[text] = node
        return node

    def _stream(self, text: str) -> _Node | None:
        if not _STREAM.match(text) or text.count("\n") < 4:
            return None
        end = next((end for end in ("\r\n\r\n", "\n\n") if end in text), "\n")
        *events, rest = text.split(end)
        parts = []
        # Events of one type have their quotes in the same places, and differ between a few.
        for _, alike in groupby(map(_QUOTE.split, events), lambda row: (len(row), row[0])):
            rows = list(alike)
            if len(rows) >= 4 and len(envelope := _envelope(rows, end)) > 1:
                parts.append(self._branch("@events", [self.of(envelope)]))
            else:
                parts += [self._text('"'.join(row) + end) for row in rows]
        node = self._known[text] = self._joined([*parts, self._text(rest)])
        return node


def _envelope(rows: Sequence[Sequence[str]], end: str) -> list[Any]:
    """The operand of "@events". What differs is joined, so that the reply reads as one text."""
    found: list[Any] = [""]
    for column in zip(*rows, strict=True):
        if column.count(column[0]) == len(column):
            found[-1] += column[0] + '"'
            continue
        # The start of a timestamp goes into the envelope, but not the space before each word.
        start = os.path.commonprefix(column)  # noqa: RUF071
        skip = len(start) if len(start) >= 4 else 0
        found[-1] += start[:skip]
        cells = [cell[skip:] for cell in column]
        found += [["".join(cells), " ".join(map(str, map(len, cells)))], '"']
    found[-1] = found[-1][:-1] + end
    return found


def _written(node: _Node, shared: dict[str, Any]) -> Any:
    if not node.shared:
        return _spelled(node, shared)
    if node.name not in shared:
        shared[node.name] = _spelled(node, shared)
    return f"@{node.name}"


def _spelled(node: _Node, shared: dict[str, Any]) -> Any:
    if node.kind == "leaf":
        return _literal(node.value) if isinstance(node.value, str) else node.value
    if node.kind == "object":
        pairs = zip(node.value, node.parts, strict=True)
        return {_escaped(key): _written(part, shared) for key, part in pairs}
    if node.kind == "@events":
        return {"@events": _written(node.parts[0], shared)}
    text = node.kind == "@text"
    join: _Kind = "@text" if text else "@list"

    def plain(part: _Node) -> bool:
        return part.kind == "leaf" and not part.shared if text else part.kind != join

    pieces: list[Any] = []
    for is_plain, run in groupby(_unshared(node, join), plain):
        if not is_plain:
            pieces += [_written(part, shared) for part in run]
        elif text:
            pieces.append(_literal("".join(part.value for part in run)))
        else:
            pieces.append([_written(part, shared) for part in run])
    return {join: pieces} if len(pieces) > 1 else pieces[0] if pieces else []


def _unshared(node: _Node, join: _Kind) -> Iterator[_Node]:
    """Its parts, with the groups that nothing else uses dissolved."""
    for part in node.parts:
        if part.kind == join and not part.shared:
            yield from _unshared(part, join)
        else:
            yield part


def _literal(text: str) -> Any:
    if text.isascii() or len(pieces := _BETWEEN_SURROGATES.split(text)) == 1:
        return _escaped(text)
    return {"@text": list(map(_escaped, pieces))}


def _escaped(text: str) -> str:
    return f"@{text}" if text.startswith("@") else text


class Unpacker:
    """Builds each shared value once, so the values that it returns have parts in common.

    `room` is how many characters it may put together in all. A list's item counts as eight.
    """

    def __init__(self, shared: Mapping[str, Any], room: int) -> None:
        self._packed = dict(shared)
        self._built: dict[str, tuple[Any, int]] = {}
        self._room = room

    def unpack(self, packed: Any) -> tuple[Any, int]:
        """The value and its size written out. ValueError, if it can't be built."""
        try:
            return self._value(packed)
        except (LookupError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError("a shared value is missing, or has the wrong shape") from error

    def spend(self, size: int) -> None:
        if size > self._room:
            raise ValueError("the values expand too far")
        self._room -= size

    def _value(self, packed: Any) -> tuple[Any, int]:
        if type(packed) is str:
            if packed[:1] != "@":
                return packed, len(packed)
            if packed[1] == "@":
                return packed[1:], len(packed)
            if packed not in self._built:
                # Taken out first, so that a cycle ends here, and a failure is not tried again.
                self._built[packed] = self._value(self._packed.pop(packed[1:]))
            return self._built[packed]
        if type(packed) is list:
            items, size = [], 8 * len(packed)
            for item, more in map(self._value, packed):
                items.append(item)
                size += more
            return items, size
        return self._object(packed) if type(packed) is dict else (packed, 0)

    def _object(self, packed: dict[str, Any]) -> tuple[Any, int]:
        fields, size = {}, 0
        for key, item in packed.items():
            if type(item) is str and "@" not in key and item[:1] != "@":  # most are, so be quick
                fields[key] = item
                size += 8 + len(key) + len(item)
                continue
            if key[:1] == "@" and key[1] != "@":
                return self._joined(key, *self._value(item))
            fields[key[1:] if key[:1] == "@" else key], more = self._value(item)
            size += 8 + len(key) + more
        return fields, size

    def _joined(self, kind: str, parts: Any, size: int) -> tuple[Any, int]:
        if kind == "@list":
            self.spend(8 * (len(parts) + sum(map(len, parts))))
            return list(chain.from_iterable(parts)), size
        self.spend(size)
        if kind == "@text":
            return "".join(parts), size
        if kind != "@events":
            raise LookupError(kind)
        events = parts[1][1].count(" ") + 1
        self.spend(more := events * sum(len(part) + 8 for part in parts))
        columns = [repeat(p, events) if type(p) is str else _cells(*p) for p in parts]
        return "".join(chain.from_iterable(zip(*columns, strict=True))), size + more


def _cells(text: str, lengths: str) -> list[str]:
    ends = list(accumulate(map(int, lengths.split(" ")), initial=0))
    if "-" in lengths or ends[-1] != len(text):
        raise ValueError("the lengths don't add up to the text")
    return [text[start:end] for start, end in pairwise(ends)]
