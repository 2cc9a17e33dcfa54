"""The instructions in which two functions differ, side by side, whatever their order."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.ssa import Written
from sassprobe.compare.forms import Forms, Freedom, freedom_of
from sassprobe.errors import InputError
from sassprobe.sass.instruction import INSTRUCTION_BYTES

_DEEPEST = 12  # steps back through the data flow, to find where alike instructions differ
_MOST_MATCHED = 3000  # more differing instructions than this are simply put side by side


class Pair(NamedTuple):
    """The numbers of an old instruction and a new one. Either may be missing."""

    old: int | None
    new: int | None
    in_main_loop: bool
    is_rewired: bool = False  # it is the same instruction, on other values or in another order


class _Side:
    def __init__(self, body: Body, with_tables: bool) -> None:
        self.body, self.main = body, set[int]()
        self.sources: list[tuple[tuple[int, int], ...]] = []
        listing = body.code.listing()
        self.opcodes = [instruction.opcode for instruction in listing]
        self.fillers = set[int]()
        try:
            forms = Forms(body, with_tables)
            self.fillers, self.forms = forms.fillers, forms.texts
            if main := body.loops.main:
                self.main = {address // INSTRUCTION_BYTES for address in main.region.addresses()}
            self.sources = list(self._sources())
        except InputError:
            self.forms = list(map(str, listing))
        self.numbers = [number for number in range(len(listing)) if number not in self.fillers]
        self.labels: list[Hashable] = list(self.forms)

    def _sources(self) -> Iterator[tuple[tuple[int, int], ...]]:
        """What each instruction reads, and for an ordered one the ordered one before it."""
        ssa, last_ordered = self.body.ssa, None
        for number, operation in enumerate(self.body.operations):
            sources: list[tuple[int, int]] = []
            for site in ssa.sites(number)[:1]:
                for register in operation.reads or ():
                    read = ssa.definitions(site, register)
                    writers = sorted(d.site.number for d in read if isinstance(d, Written))
                    sources += (
                        (writer, (ssa.operation(writer).writes or ()).index(register))
                        for writer in writers
                    )
            if freedom_of(operation) is Freedom.NONE and number not in self.fillers:
                sources += [] if last_ordered is None else [(last_ordered, -1)]
                last_ordered = number
            yield tuple(sources)

    def look_further_back(self) -> None:
        if self.sources:
            self.labels = [
                hash((label, *((self.labels[writer], word) for writer, word in sources)))
                for label, sources in zip(self.labels, self.sources, strict=True)
            ]


def _unmatched(
    olds: Sequence[int], news: Sequence[int], before: Sequence[Hashable], after: Sequence[Hashable]
) -> tuple[list[int], list[int], list[tuple[int, int]]]:
    """The olds and the news that have no like on the other side, and the pairs that do."""
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for old in olds:
        waiting[before[old]].append(old)
    left, pairs = [], []
    for new in news:
        if same := waiting.get(after[new]):
            pairs.append((same.popleft(), new))
        else:
            left.append(new)
    return sorted(old for same in waiting.values() for old in same), left, pairs


def _side_by_side(
    olds: list[int], news: list[int], old: _Side, new: _Side
) -> Iterator[tuple[int | None, int | None]]:
    if len(olds) + len(news) > _MOST_MATCHED:
        yield from zip_longest(olds, news)
        return
    opcodes = [old.opcodes[n] for n in olds], [new.opcodes[n] for n in news]
    for _, a, b, c, d in SequenceMatcher(None, *opcodes, autojunk=False).get_opcodes():
        yield from zip_longest(olds[a:b], news[c:d])


def _pairs(old: _Side, new: _Side) -> Iterator[Pair]:
    for in_main in (True, False):
        olds, news = ([n for n in s.numbers if (n in s.main) is in_main] for s in (old, new))
        olds, news, _ = _unmatched(olds, news, old.labels, new.labels)
        olds, news, rewired = _unmatched(olds, news, old.forms, new.forms)
        yield from (Pair(a, b, in_main) for a, b in _side_by_side(olds, news, old, new))
        yield from (Pair(a, b, in_main, True) for a, b in rewired)


def align(before: Body, after: Body, with_tables: bool) -> list[Pair]:
    """The main loop's come first. There are none if only the paths between blocks differ."""
    old, new = _Side(before, with_tables), _Side(after, with_tables)
    for _ in range(_DEEPEST):
        old.look_further_back()
        new.look_further_back()
        if pairs := list(_pairs(old, new)):
            return pairs
    return []
