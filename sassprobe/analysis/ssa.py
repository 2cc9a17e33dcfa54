"""Which instruction's result each one reads, across blocks and back edges.

A register's value at a place has one definition: an instruction, a merge of paths, or the
function's entry. Only the registers that are asked about are worked out.
"""

from __future__ import annotations

import heapq
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from sassprobe.analysis.dominators import Dominators
from sassprobe.analysis.cfg import ENTRY, Graph
from sassprobe.errors import InputError
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.operands import Operand
from sassprobe.sass.operation import Operation

Site = tuple[int, int]  # a node, and the number of an instruction in it
Definition = tuple[int, int, int]  # a site and a register; for a merge, the number is MERGE
MERGE = -1  # at the entry node, this is the value that the function was called with
Guard = tuple[Definition, str] | None  # a predicate's value, and its sign


class UnknownEffects(InputError):
    def __init__(self, operation: Operation, number: int) -> None:
        super().__init__(
            f"the data flow cannot be followed: it is not known which registers "
            f"{operation.mnemonic} at {number * INSTRUCTION_BYTES:#06x} reads and writes"
        )


class Dataflow:
    def __init__(self, graph: Graph, dominators: Dominators, operations: Sequence[Operation]):
        self.graph, self.operations = graph, operations
        self._dominators = dominators
        self._writers: defaultdict[int, list[int]] = defaultdict(list)
        unknown = []
        for number, operation in enumerate(operations):
            if operation.writes is None:
                unknown.append(number)
            else:
                for register in operation.writes:
                    self._writers[register].append(number)
        self._unknown = unknown  # each may write any register
        self._merges: dict[int, set[int]] = {}
        self._at_entry: dict[tuple[int, int], Definition] = {}

    def sites(self, number: int) -> list[Site]:
        return [(node, number) for node in self.graph.nodes_at(number * INSTRUCTION_BYTES)]

    def _writers_of(self, register: int) -> list[int]:
        return (
            sorted(self._writers[register] + self._unknown)
            if self._unknown
            else self._writers[register]
        )

    def before(self, node: int, number: int, register: int) -> Definition:
        """The definition of a register just before an instruction."""
        writers = self._writers_of(register)
        position = bisect_left(writers, number)
        if position and writers[position - 1] >= self.graph.spans[node].start:
            return node, writers[position - 1], register
        return self._entering(node, register)

    def leaving(self, node: int, register: int) -> Definition:
        return self.before(node, self.graph.spans[node].stop, register)

    def _entering(self, node: int, register: int) -> Definition:
        known, spans, parent = self._at_entry, self.graph.spans, self._dominators.parent
        if found := known.get((node, register)):
            return found
        writers, merges, passed = self._writers_of(register), self._merges_of(register), []
        while True:
            passed.append(node)
            if node == ENTRY or node in merges:
                found = node, MERGE, register
                break
            node = parent[node]
            position = bisect_left(writers, spans[node].stop)
            if position and writers[position - 1] >= spans[node].start:
                found = node, writers[position - 1], register
                break
            if found := known.get((node, register)):
                break
        for node in passed:
            known[node, register] = found
        return found

    def _merges_of(self, register: int) -> set[int]:
        if register not in self._merges:
            graph, writers = self.graph, self._writers_of(register)
            nodes: list[int] = []
            position = 0
            while position < len(writers):  # one writer stands for its whole block
                copies = graph.nodes_at(writers[position] * INSTRUCTION_BYTES)
                nodes += copies
                last = graph.spans[copies[0]][-1] if copies else writers[position]
                position = bisect_right(writers, last, position)
            self._merges[register] = self._dominators.meeting_points(nodes)
        return self._merges[register]

    def guard(self, node: int, number: int) -> Guard:
        return self.condition(node, number, self.operations[number].guard)

    def condition(self, node: int, number: int, predicate: Operand | None) -> Guard:
        if predicate is None or predicate.register is None:
            return None
        return self.before(node, number, predicate.register), predicate.sign

    def operation(self, number: int) -> Operation:
        """Raises if its effects are not known."""
        operation = self.operations[number]
        if operation.writes is None:
            raise UnknownEffects(operation, number)
        return operation

    def definitions(self, node: int, number: int, register: int) -> list[Definition]:
        """The instructions whose value of a register this one may read, and perhaps the entry."""
        # A search carries the guard under which the value is still wanted.
        start = self.before(node, number, register), self.guard(node, number)
        found: dict[Definition, None] = {}
        seen, pending = {start}, [start]
        while pending:
            definition, wanted = pending.pop()
            node, number, _ = definition
            earlier: list[tuple[Definition, Guard]] = []
            if number == MERGE and node != ENTRY:
                predecessors = self.graph.predecessors[node]
                earlier = [(self.leaving(each, register), None) for each in predecessors]
            elif number == MERGE or self.operation(number).guard is None:
                found[definition] = None
            else:
                guard = self.guard(node, number)
                if guard is None or wanted != opposite(guard):
                    found[definition] = None
                if guard != wanted:
                    earlier = [(self.before(node, number, register), wanted or opposite(guard))]
            pending += (each for each in earlier if each not in seen)
            seen.update(earlier)
        return list(found)

    def producers(self, site: Site, registers: Sequence[int] | None = None) -> list[Site]:
        """The instructions whose results it reads, or those of some of its registers."""
        wanted = self.operation(site[1]).reads or () if registers is None else registers
        found = (each for register in wanted for each in self.definitions(*site, register))
        return list(dict.fromkeys((node, number) for node, number, _ in found if number != MERGE))

    def uses(self, site: Site) -> dict[Site, int]:
        """Those that read its result, each with the fewest instructions that can lie between."""
        found: dict[Site, int] = {}
        for register in self.operation(site[1]).writes or ():
            for use, distance in self._uses_of(site, register):
                found[use] = min(distance, found.get(use, distance))
        return found

    def users(self, site: Site) -> Iterator[Site]:
        """The same, found one at a time and perhaps twice. The nearest come first."""
        for register in self.operation(site[1]).writes or ():
            yield from (use for use, _ in self._uses_of(site, register))

    def _uses_of(self, site: Site, register: int) -> Iterator[tuple[Site, int]]:
        spans, entered = self.graph.spans, set()
        pending = [(0, site[0], site[1] + 1)]
        is_certain = not self.operations[site[1]].guard  # until a guard comes into it
        while pending:
            distance, node, first = heapq.heappop(pending)
            if first == spans[node].start:
                if node in entered:
                    continue
                entered.add(node)
            for number in range(first, spans[node].stop):
                operation = self.operation(number)
                if register in (operation.reads or ()) and not operation.never_runs:  # noqa: SIM102
                    if is_certain or (*site, register) in self.definitions(node, number, register):
                        yield (node, number), distance + number - first
                if register in (operation.writes or ()):
                    if not operation.guard:
                        break
                    is_certain = False
            else:
                distance += spans[node].stop - first
                for successor in self.graph.successors[node]:
                    heapq.heappush(pending, (distance, successor, spans[successor].start))

    def through_moves(self, site: Site, forwards: bool) -> Iterator[Site]:
        """Its users or its producers, and beyond each one that is a move, that one's too."""
        seen, pending = set(), [site]
        while pending:
            site = pending.pop()
            for other in self.users(site) if forwards else self.producers(site):
                if other not in seen:
                    seen.add(other)
                    yield other
                    if is_copy(self.operations[other[1]]):
                        pending.append(other)

    def longest_chain(self, order: Sequence[Site]) -> list[Site]:
        """Of register dependencies among these sites. No back edge counts, so loops run once."""
        best: dict[Site, tuple[int, Site | None]] = {}
        for site in order:
            links = ((best[each][0], each) for each in self.producers(site) if each in best)
            length, previous = max(links, default=(0, None))
            best[site] = length + 1, previous
        chain, last = [], max(best, key=lambda site: best[site][0], default=None)
        while last:
            chain.append(last)
            last = best[last][1]
        return chain[::-1]


def opposite(guard: Guard) -> Guard:
    return None if guard is None else (guard[0], "" if guard[1] else "!")


def is_copy(operation: Operation) -> bool:
    """A move, also one to or from a uniform register, or a PRMT that changes nothing."""
    if operation.opcode == "PRMT":
        _, low, selector, high = operation.operands
        return selector.value == 0x3210 or (selector.value == 0x7610 and low == high)
    return operation.mnemonic.is_move or operation.opcode == "R2UR"
