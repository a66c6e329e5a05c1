"""Finds the text that many prompts share.

They are compared in units: lines, sentences and labels, so that a word that cases share by chance
is not taken for the template.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, pairwise

from pytest_evalgate.records.prompts import GAP
from pytest_evalgate.text.differences import UNSPACED
from pytest_evalgate.watch.differences import CLOCK, RANDOM_ID

_NEVER_SHARED = re.compile(f"{GAP}|{RANDOM_ID}|{CLOCK}")
_UNIT = re.compile(
    r"<[^<>\n\0]{1,80}>|[^\s\0](?:[^\n\0<.?!:\]。！？：]+|[.?!:\]](?!\s))*[.?!:\]。！？：]?"
)
WORD = re.compile(rf"[{UNSPACED}]|[^\W\d{UNSPACED}]+")
_NUMBER = re.compile(r"\d+")


class Text:
    """A text, and its units apart from what is the case's own."""

    def __init__(self, text: str, own: Iterable[str]) -> None:
        self.raw = masked = text.strip()
        for value in own:
            masked = _blanked(masked, value)
        self.masked = _NEVER_SHARED.sub(lambda found: "\0" * len(found[0]), masked)
        found = [(unit.start(), unit[0].rstrip()) for unit in _UNIT.finditer(self.masked)]
        self.units = [unit for _, unit in found]
        self.spans = [(start, start + len(unit)) for start, unit in found]
        self.has = set(self.units)

    def of(self, run: range) -> str:
        return self.raw[self.spans[run[0]][0] : self.spans[run[-1]][1]]

    def fixed(self, n: int) -> bool:
        """Whether the text begins or ends before unit `n`, or the case's own text stands there."""
        inside = 0 < n < len(self.units)
        return not inside or "\0" in self.masked[self.spans[n - 1][1] : self.spans[n][0]]


def _blanked(text: str, value: str) -> str:
    if len(value) >= 20 or not value.isascii() or value not in text:
        return text.replace(value, "\0" * len(value))
    return re.sub(rf"(?<![0-9A-Za-z]){re.escape(value)}(?![0-9A-Za-z])", "\0" * len(value), text)


def shared_text(texts: Sequence[Text], floating: bool = True) -> str:
    """`floating` keeps text with unknown text on both sides of it, which is the least sure."""
    raws = list({text.raw: None for text in texts})
    counts = Counter(chain.from_iterable(text.has for text in texts))
    # An input such as "refund" also blanks that word in the template, but only in its own case.
    common = {
        unit
        for unit, n in counts.items()
        if 2 * n > len(texts) and all(unit in t.has or unit in t.raw for t in texts)
    }
    model = max(texts, key=lambda text: (len(text.has & common), -len(text.units)))
    pieces, places = [], [0] * len(raws)
    for run in _template_runs(model, texts, common, floating):
        piece = model.of(run)
        found = [raw.find(piece, place) for raw, place in zip(raws, places, strict=True)]
        if min(found) >= 0:
            pieces.append(piece)
            places = [place + len(piece) for place in found]
    if not pieces:
        return GAP if any(raws) else ""
    starts = all(raw.startswith(pieces[0]) for raw in raws)
    ends = all(raw.endswith(pieces[-1]) for raw in raws) and (
        raws == pieces or len(pieces) > 1 or not starts
    )
    return f" {GAP} ".join([""] * (not starts) + pieces + [""] * (not ends)).strip()


def _runs(model: Text, texts: Sequence[Text], common: set[str]) -> Iterator[range]:
    """The longest runs of `model`'s units that stand in every text."""
    raws = {text.raw for text in texts}
    starts = [n for n in range(len(model.units)) if model.fixed(n)]
    for stretch in (range(*ends) for ends in pairwise([*starts, len(model.units)])):
        for shared, numbers in groupby(stretch, lambda n: model.units[n] in common):
            found = list(numbers)
            rest = range(found[0], found[-1] + 1)
            while shared and rest:
                runs = [rest[:n] for n in range(2, len(rest) + 1)]
                n = 1 + bisect_left(runs, True, key=lambda r: not _in_all(model.of(r), raws))
                yield rest[:n]
                rest = rest[n:]


def _in_all(piece: str, raws: Iterable[str]) -> bool:
    return all(piece in raw for raw in raws)


def _template_runs(
    model: Text, texts: Sequence[Text], common: set[str], floating: bool
) -> Iterator[range]:
    """Less a passage that every case retrieved, and less each passage's label."""
    opens, closes, labels = Counter[str](), Counter[str](), set[str]()
    after_shared, before_shared = set[str](), set[str]()
    for text in texts:
        opens.update({u for n, u in enumerate(text.units) if u in common and text.fixed(n)})
        closes.update({u for n, u in enumerate(text.units, 1) if u in common and text.fixed(n)})
        shapes = Counter(_NUMBER.sub("0", unit) for unit in text.units if len(unit) < 80)
        labels.update(shape for shape, n in shapes.items() if n > 1)
        for first, second in filter(common.issuperset, pairwise(text.units)):
            before_shared.add(first)
            after_shared.add(second)
    for run in _runs(model, texts, common):
        first, last = model.units[run[0]], model.units[run[-1]]
        held_left = model.fixed(run.start) and opens[first] > 0.7 * len(texts)
        held_right = model.fixed(run.stop) and closes[last] > 0.7 * len(texts)
        kept = [n for n in run if _NUMBER.sub("0", model.units[n]) not in labels]
        if not kept and not (held_left and held_right):
            continue
        run = range(run.start if held_left else kept[0], run.stop if held_right else kept[-1] + 1)
        # A passage moves about, so in some case it touches the template or another like it.
        apart = first not in after_shared and last not in before_shared
        if held_left or held_right or (floating and apart and _is_prose(model, run)):
            yield run


def _is_prose(text: Text, run: range) -> bool:
    start = text.spans[run[0]][0]
    return text.raw[start - 1 : start] == "\n" and len(WORD.findall(text.of(run))) > 1
