"""Static single assignment: which definition of a register each instruction reads.

A register has one definition at each place: an instruction's result, a phi where paths meet, or
its value at the function's entry. Only the registers that are asked about are worked out.
"""

from __future__ import annotations

import heapq
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from sassprobe.analysis.cfg import ENTRY, Graph
from sassprobe.analysis.dominators import Dominators
from sassprobe.errors import InputError
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.kinds import Arithmetic, Move, Operator
from sassprobe.sass.operands import Operand
from sassprobe.sass.operation import Operation


class Site(NamedTuple):
    """An instruction, in one call of its subroutine."""

    node: int
    number: int

    @property
    def address(self) -> int:
        return self.number * INSTRUCTION_BYTES


class Written(NamedTuple):
    """What a register holds after an instruction that writes it, perhaps under a guard."""

    site: Site
    register: int

    @property
    def node(self) -> int:
        return self.site.node


class Phi(NamedTuple):
    """What a register holds where paths with different definitions of it meet."""

    node: int
    register: int
    tag: str = "phi"  # without it, a phi could equal a site


class Entry(NamedTuple):
    """What a register holds when the function starts."""

    register: int

    @property
    def node(self) -> int:
        return ENTRY


Definition = Written | Phi | Entry


class Guard(NamedTuple):
    predicate: Definition
    is_negated: bool


def opposite(guard: Guard | None) -> Guard | None:
    return None if guard is None else Guard(guard.predicate, not guard.is_negated)


class UnknownEffects(InputError):
    def __init__(self, operation: Operation, number: int) -> None:
        super().__init__(
            f"the data flow cannot be followed: it is not known which registers "
            f"{operation.mnemonic} at {number * INSTRUCTION_BYTES:#06x} reads and writes"
        )


class Ssa:
    def __init__(self, graph: Graph, dominators: Dominators, operations: Sequence[Operation]):
        self.graph, self.operations = graph, operations
        self._dominators = dominators
        self._writers: defaultdict[int, list[int]] = defaultdict(list)
        self._unknown: list[int] = []  # each may write any register
        for number, operation in enumerate(operations):
            if operation.writes is None:
                self._unknown.append(number)
            else:
                for register in operation.writes:
                    self._writers[register].append(number)
        self.summarised_calls = {graph.spans[node][-1] for node in graph.summaries}
        self._add_clobbers()
        if self._unknown:
            known, self._writers = self._writers, defaultdict(self._unknown.copy)
            self._writers.update((r, sorted(known[r] + self._unknown)) for r in known)
        self._spans = graph.spans
        self._phis: dict[int, set[int]] = {}
        self._at_start: dict[tuple[int, int], Definition] = {}

    def _add_clobbers(self) -> None:
        """A call that has a summary writes every register that its callees do."""
        graph = self.graph
        calls = {graph.spans[node][-1]: summary for node, summary in graph.summaries.items()}
        for call, summary in calls.items():
            written = [self.operations[n].writes for n in graph.numbers_in(summary.blocks)]
            if None in written:
                self._unknown.append(call)
            for register in {register for writes in written for register in writes or ()}:
                self._writers[register].append(call)
        for writers in (self._unknown, *self._writers.values()) if calls else ():
            writers.sort()

    def sites(self, number: int) -> list[Site]:
        return [Site(node, number) for node in self.graph.copies[number]]

    @cached_property
    def kinds(self) -> set[type]:
        """Those of its instructions."""
        return {type(operation.kind) for operation in self.operations}

    def before(self, site: Site, register: int) -> Definition:
        """The definition of a register just before an instruction."""
        return self._before(site.node, site.number, register)

    def leaving(self, node: int, register: int) -> Definition:
        return self._before(node, self._spans[node].stop, register)

    def _before(self, node: int, number: int, register: int) -> Definition:
        writers = self._writers[register]
        position = bisect_left(writers, number)
        if position and writers[position - 1] >= self._spans[node].start:
            return Written(Site(node, writers[position - 1]), register)
        return self._at_start.get((node, register)) or self._entering(node, register)

    def _entering(self, node: int, register: int) -> Definition:
        known, spans, parent = self._at_start, self._spans, self._dominators.parent
        found: Definition | None
        writers, phis, passed = self._writers[register], self._phis_of(register), []
        while True:
            passed.append(node)
            if node == ENTRY or node in phis:
                found = Entry(register) if node == ENTRY else Phi(node, register)
                break
            node = parent[node]
            position = bisect_left(writers, spans[node].stop)
            if position and writers[position - 1] >= spans[node].start:
                found = Written(Site(node, writers[position - 1]), register)
                break
            if found := known.get((node, register)):
                break
        for node in passed:
            known[node, register] = found
        return found

    def _phis_of(self, register: int) -> set[int]:
        if register not in self._phis:
            copies = self.graph.copies
            nodes = {node for writer in self._writers[register] for node in copies[writer]}
            self._phis[register] = self._dominators.iterated_frontier(nodes)
        return self._phis[register]

    def guard(self, site: Site) -> Guard | None:
        guard = self.operations[site.number].guard
        return guard and self.condition(site, guard)

    def condition(self, site: Site, predicate: Operand | None) -> Guard | None:
        if predicate is None or predicate.register is None:
            return None
        return Guard(self.before(site, predicate.register), bool(predicate.sign))

    def operation(self, number: int) -> Operation:
        """Raises if its effects are not known."""
        operation = self.operations[number]
        if operation.writes is None:
            raise UnknownEffects(operation, number)
        if number in self.summarised_calls:
            raise InputError(
                "the data flow cannot be followed through the call at "
                f"{number * INSTRUCTION_BYTES:#06x}, since subroutines nest too deeply"
            )
        return operation

    def definitions(self, site: Site, register: int) -> list[Written | Entry]:
        """The results that an instruction may read from a register, and perhaps the entry's."""
        nearest = self.before(site, register)
        if isinstance(nearest, Written) and not self.operation(nearest.site.number).guard:
            return [nearest]
        # A search carries the guard under which the value is still wanted.
        start = nearest, self.guard(site)
        found: dict[Written | Entry, None] = {}
        seen, pending = {start}, [start]
        while pending:
            definition, wanted = pending.pop()
            earlier: list[tuple[Definition, Guard | None]] = []
            if isinstance(definition, Phi):
                predecessors = self.graph.predecessors[definition.node]
                earlier = [(self.leaving(node, register), None) for node in predecessors]
            elif isinstance(definition, Entry) or not self.operation(definition.site.number).guard:
                found[definition] = None
            else:
                guard = self.guard(definition.site)
                if guard is None or wanted != opposite(guard):
                    found[definition] = None
                if guard != wanted:
                    earlier = [(self.before(definition.site, register), wanted or opposite(guard))]
            pending += (search for search in earlier if search not in seen)
            seen.update(earlier)
        return list(found)

    def producers(self, site: Site, registers: Sequence[int] | None = None) -> list[Site]:
        """The instructions whose results it reads, or those of some of its registers."""
        wanted = self.operation(site.number).reads or () if registers is None else registers
        found = (definition for r in wanted for definition in self.definitions(site, r))
        return list(dict.fromkeys(d.site for d in found if isinstance(d, Written)))

    def uses(self, site: Site) -> dict[Site, int]:
        """The readers of its result, each with the fewest instructions that can lie between."""
        found: dict[Site, int] = {}
        for register in self.operation(site.number).writes or ():
            for use, distance in self._uses_of(Written(site, register)):
                found[use] = min(distance, found.get(use, distance))
        return found

    def users(self, site: Site) -> Iterator[Site]:
        """The same, found one at a time and perhaps twice. The nearest come first."""
        for register in self.operation(site.number).writes or ():
            yield from (use for use, _ in self._uses_of(Written(site, register)))

    def _uses_of(self, result: Written) -> Iterator[tuple[Site, int]]:
        site, register = result
        spans, operations, entered = self.graph.spans, self.operations, set()
        pending = [(0, site.node, site.number + 1)]
        is_certain = not self.operations[site.number].guard  # until a guard comes into it
        while pending:
            distance, node, first = heapq.heappop(pending)
            if first == spans[node].start:
                if node in entered:
                    continue
                entered.add(node)
            for number in range(first, spans[node].stop):
                operation = operations[number]
                if operation.writes is None or number in self.summarised_calls:
                    self.operation(number)  # which says why it cannot go on
                if register in (operation.reads or ()) and not operation.never_runs:
                    reader = Site(node, number)
                    if is_certain or result in self.definitions(reader, register):
                        yield reader, distance + number - first
                if register in (operation.writes or ()):
                    if not operation.guard:
                        break
                    is_certain = False
            else:
                distance += spans[node].stop - first
                for successor in self.graph.successors[node]:
                    heapq.heappush(pending, (distance, successor, spans[successor].start))

    def through_moves(self, site: Site, forwards: bool) -> Iterator[Site]:
        """Its users or its producers, and beyond each one that is a move, that one's too.

        A move is followed at once, since most callers stop at the first that is no move.
        """
        neighbours = self.users if forwards else self.producers
        seen, pending = set(), [iter(neighbours(site))]
        while pending:
            other = next(pending[-1], None)
            if other is None:
                pending.pop()
            elif other not in seen:
                seen.add(other)
                yield other
                if is_copy(self.operations[other.number]):
                    pending.append(iter(neighbours(other)))

    def longest_chain(self, order: Sequence[Site]) -> list[Site]:
        """Of register dependencies among these sites. No back edge counts, so loops run once."""
        lengths: dict[Site, int] = {}
        previous: dict[Site, Site | None] = {}
        for site in order:
            links = ((lengths[p], p) for p in self.producers(site) if p in lengths)
            length, previous[site] = max(links, default=(0, None))
            lengths[site] = length + 1
        chain, last = [], max(lengths, key=lengths.__getitem__, default=None)
        while last:
            chain.append(last)
            last = previous[last]
        return chain[::-1]


def walk(
    starts: Iterable[Site], steps: Callable[[Site], Iterable[Site]], most: float = math.inf
) -> Iterator[Site]:
    """These and what the steps lead to, the nearest first. It takes no step once it has `most`."""
    found = list(starts)
    for site in found:  # which grows meanwhile
        yield site
        if len(found) < most:
            found += (step for step in steps(site) if step not in found)


def is_copy(operation: Operation) -> bool:
    """A move, also one to or from a uniform register, or a PRMT that changes nothing."""
    kind = operation.kind
    if isinstance(kind, Arithmetic) and kind.operator is Operator.PERMUTE:
        _, low, selector, high = operation.operands
        keeps_bytes = selector.value == 0x3210 or (selector.value == 0x7610 and low == high)
        return keeps_bytes and not operation.modifiers
    return isinstance(kind, Move)
