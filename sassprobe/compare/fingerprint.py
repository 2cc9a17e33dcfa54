"""One digest for all the ways to write a function that differ only in the names of registers,
addresses in the code, and the order of independent instructions.

What has an effect is spelt out in its order, and then what those read, breadth first. So a value is
numbered by how it is reached, and not by its register or its place.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator

from sassprobe.analysis.body import Body
from sassprobe.analysis.cfg import ENTRY
from sassprobe.analysis.ssa import Definition, Entry, Guard, Phi, Site, Written, opposite
from sassprobe.compare.forms import Forms, Freedom, freedom_of
from sassprobe.errors import InputError
from sassprobe.isa.opcodes import OpcodeSet, group
from sassprobe.sass.kinds import Branch, Flow, Mma
from sassprobe.sass.operands import FIRST_PREDICATE, STACK_POINTER, Kind

_RETURNED = (STACK_POINTER, *range(4, 16))  # what a caller may read, by the calling convention
_WGMMA_WAITS_AND_FENCES = OpcodeSet(["WARPGROUP"])
_SCOREBOARD_OR_BARRIER = re.compile(r"S?B\d+")


def fingerprint(body: Body, forms: Forms) -> bytes:
    """Where the data flow cannot be followed, any difference in the text is one."""
    try:
        tokens = list(_Speller(body, forms).tokens())
    except InputError:
        tokens = [(str(i), i.targets, i.immediate) for i in body.code.listing()]
        tokens += forms.reads.spellings, forms.reads.pointers, forms.member_masks
    return hashlib.sha256(ascii(tokens).encode()).digest()


class _Speller:
    def __init__(self, body: Body, forms: Forms) -> None:
        self._body, self._ssa, self._graph = body, body.ssa, body.graph
        self._forms, self._fillers, self._masks = forms.texts, forms.fillers, forms.member_masks
        self._nodes = {ENTRY: 0}  # numbered by the edges that lead to them
        order = [ENTRY]
        for node in order:
            for successor in self._graph.successors[node]:
                if successor not in self._nodes:
                    self._nodes[successor] = len(order)
                    order.append(successor)
        self._numbers: dict[Site | Phi | Entry, int] = {}
        self._pending: list[Site | Phi | Entry] = []
        self._eras: dict[Site, tuple[int, int]] = {}
        self._names: dict[str, int] = {}
        self._in_flight = {
            register
            for operation in body.operations
            if isinstance(operation.kind, Mma) and operation.kind.is_asynchronous
            for register in (*(operation.reads or ()), *(operation.writes or ()))
            if register < FIRST_PREDICATE
        }

    def tokens(self) -> Iterator[object]:
        free: list[tuple[int, str, Site]] = []
        for node, name in self._nodes.items():
            yield [self._nodes[successor] for successor in self._graph.successors[node]]
            free += ((name, self._forms[site.number], site) for site in self._take_ordered(node))
        yield len(self._pending)
        yield from self._spell_pending()
        for _, _, site in sorted(free):  # those whose results nothing reads
            if site not in self._numbers:
                self._number(site)
                yield from self._spell_pending()
        reached = {number for node in self._nodes for number in self._graph.spans[node]}
        reached |= self._fillers
        yield sorted(form for number, form in enumerate(self._forms) if number not in reached)

    def _take_ordered(self, node: int) -> Iterator[Site]:
        """Numbers those that keep their order, and yields the others."""
        regroupings = waits = 0
        for number in self._graph.spans[node]:
            operation, site = self._ssa.operation(number), Site(node, number)
            freedom = freedom_of(operation)
            if number in self._fillers:
                continue
            if freedom is Freedom.NONE:
                self._number(site)
                regroupings += operation.opcode in group("regrouping") or number in self._masks
                waits += operation.opcode in _WGMMA_WAITS_AND_FENCES
                continue
            # The registers of a wgmma hold its results only after a wait.
            used = (*(operation.reads or ()), *(operation.writes or ())) if waits else ()
            self._eras[site] = (
                regroupings if freedom is Freedom.IN_ITS_GROUP else 0,
                0 if self._in_flight.isdisjoint(used) else waits,
            )
            yield site

    def _number(self, item: Site | Phi | Entry) -> int:
        if item not in self._numbers:
            self._numbers[item] = len(self._numbers)
            self._pending.append(item)
        return self._numbers[item]

    def _spell_pending(self) -> Iterator[object]:
        for item in self._pending:  # which grows meanwhile
            yield self._instruction(item) if isinstance(item, Site) else self._merge(item)
        self._pending.clear()

    def _instruction(self, site: Site) -> object:
        ssa, operation = self._ssa, self._body.operations[site.number]
        reads = operation.reads or ()
        returns = isinstance(operation.kind, Branch) and operation.kind.flow is Flow.RETURN
        if returns and not self._graph.is_in_subroutine(site.node):
            reads += _RETURNED
        mask = self._masks.get(site.number)
        members = mask.operand if mask else None
        if members and members.register is not None:
            reads += (members.register,)
        guard = ssa.guard(site) if operation.guard else None
        named = (o.text for o in operation.operands if o.kind is Kind.OTHER)
        return (
            self._nodes[site.node],
            self._forms[site.number],
            self._eras.get(site),
            bool(members and members.is_zero),
            [self._value(ssa.before(site, register), guard) for register in reads],
            [
                self._names.setdefault(text, len(self._names))
                for text in filter(_SCOREBOARD_OR_BARRIER.fullmatch, named)
            ],
        )

    def _merge(self, definition: Phi | Entry) -> object:
        node, register = definition.node, definition.register
        if node == ENTRY:  # a kernel finds nothing in its registers, and a function its arguments
            return "entry", None if self._body.function.is_kernel else register
        arriving = sorted(self._graph.predecessors[node], key=self._nodes.__getitem__)
        values = [self._value(self._ssa.leaving(before, register), None) for before in arriving]
        return "merge", self._nodes[node], values

    def _value(self, definition: Definition, holds: Guard | None) -> list[int]:
        """Its writer, and behind a guarded one the value that may still be there."""
        ssa, spelt = self._ssa, list[int]()
        while True:
            if not isinstance(definition, Written):
                return [*spelt, self._number(definition)]
            site, register = definition
            writer = ssa.operation(site.number)
            spelt += self._number(site), (writer.writes or ()).index(register)
            guard = ssa.guard(site) if writer.guard else None
            if guard is None or guard == holds:
                return spelt
            definition, holds = ssa.before(site, register), holds or opposite(guard)
