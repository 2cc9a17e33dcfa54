"""The instructions in which two functions differ, side by side, whatever their order."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.ssa import Definition, Phi, Ssa, Written
from sassprobe.compare.forms import Forms, Freedom, freedom_of
from sassprobe.errors import InputError
from sassprobe.sass.instruction import INSTRUCTION_BYTES

_DEEPEST = 12  # steps back through the data flow, to find where alike instructions differ
_MOST_MATCHED = 1000  # more differing instructions than this are simply put side by side

_Value = int | Phi  # an instruction is known by its number
_Source = tuple[_Value, int]  # with which of its results is read


class Pair(NamedTuple):
    """The numbers of an old instruction and a new one. Either may be missing."""

    old: int | None
    new: int | None
    in_main_loop: bool
    is_rewired: bool = False  # it is the same instruction, on other values or in another order


class _Side:
    """Each instruction has a label, which takes in more of what it reads with each step back."""

    def __init__(self, body: Body, with_tables: bool) -> None:
        listing, forms = body.code.listing(), Forms(body, with_tables)
        self.opcodes = [instruction.opcode for instruction in listing]
        self.numbers = [number for number in range(len(listing)) if number not in forms.fillers]
        self.main = set[int]()
        self._sources: dict[_Value, list[_Source]] = {}
        try:
            self.forms = forms.texts
            if main := body.loops.main:
                self.main = {address // INSTRUCTION_BYTES for address in main.region.addresses()}
            self._sources = _sources(body.ssa, self.numbers)
        except InputError:
            self.forms = [f"{instruction} {instruction.immediate}" for instruction in listing]
        self.labels: dict[_Value, Hashable] = dict(enumerate(self.forms))

    def look_further_back(self) -> None:
        earlier, self.labels = self.labels, dict(self.labels)
        for value, sources in self._sources.items():
            read = [(earlier.get(source), result) for source, result in sources]
            inputs = frozenset(read) if isinstance(value, Phi) else tuple(read)
            self.labels[value] = hash((earlier.get(value), inputs))


def _sources(ssa: Ssa, numbers: Sequence[int]) -> dict[_Value, list[_Source]]:
    """What each instruction and phi reads, and for an ordered instruction the one before it."""
    sources: dict[_Value, list[_Source]] = {}
    phis: list[Phi] = []

    def source(definition: Definition) -> Iterator[_Source]:
        if isinstance(definition, Written):
            writer = definition.site.number
            yield writer, (ssa.operation(writer).writes or ()).index(definition.register)
        elif isinstance(definition, Phi):
            phis.append(definition)
            yield definition, 0

    last_ordered = None
    for number in numbers:
        operation = ssa.operations[number]
        sources[number] = []
        for site in ssa.sites(number)[:1]:
            for register in operation.reads or ():
                sources[number] += source(ssa.before(site, register))
        if freedom_of(operation) is Freedom.NONE:
            sources[number] += [] if last_ordered is None else [(last_ordered, -1)]
            last_ordered = number
    while phis:
        if (phi := phis.pop()) not in sources:
            arriving = (
                ssa.leaving(node, phi.register) for node in ssa.graph.predecessors[phi.node]
            )
            sources[phi] = [found for definition in arriving for found in source(definition)]
    return sources


def _unmatched(
    olds: Sequence[int],
    news: Sequence[int],
    before: Mapping[_Value, Hashable] | Sequence[str],
    after: Mapping[_Value, Hashable] | Sequence[str],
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
