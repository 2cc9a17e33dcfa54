"""Where an indexed read of a constant bank starts.

Once a cubin is linked, the address of a `__constant__` array is a plain number: in the read's
operand, or in whichever earlier instruction adds it to the index. This finds those numbers.
"""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.ssa import Site, Ssa, Written
from sassprobe.errors import InputError
from sassprobe.sass.data import LITERAL_BANK, Section
from sassprobe.sass.kinds import Access, Arithmetic, Move, Operator
from sassprobe.sass.operands import Kind, Operand
from sassprobe.sass.operation import Operation

_MOST_STEPS, _MOST_SUMS = 150, 32
_AND = 0xC0  # LOP3's table for its first two sources


class Addend(NamedTuple):
    """A number that an instruction adds to an address."""

    number: int  # of the instruction
    position: int  # of the operand
    value: int


class Sum(NamedTuple):
    """An address on one path, apart from its index and from what loops add to it."""

    addends: tuple[Addend, ...] = ()
    has_index: bool = False
    is_opaque: bool = False  # a term that is not known could be an address, and not only an index

    @property
    def total(self) -> int:
        return sum(addend.value for addend in self.addends)

    @property
    def base(self) -> Addend:
        """The addend that is likeliest to be a variable's address."""
        return max(reversed(self.addends), key=lambda addend: addend.value)


_ZERO, _INDEX, _OPAQUE = [Sum()], [Sum((), True)], [Sum((), True, True)]


def sums_of(body: Body, number: int, position: int, literals: Section | None) -> list[Sum] | None:
    """The ways in which a constant operand's address is made, or None if they are not known."""
    operand = body.operations[number].operands[position]
    offset = [Sum((Addend(number, position, int(operand.value)),))]
    found = []
    try:
        for site in body.ssa.sites(number):
            walk = _Walk(body.ssa, literals)
            sums = _added([offset, *(walk.register(site, term) for term in operand.terms)])
            found += _added([sums, _INDEX]) if walk.met_a_loop else sums
    except InputError:
        return None
    return found or None


def _added(terms: list[list[Sum]]) -> list[Sum]:
    sums: list[Sum] = []
    for choice in product(*terms):
        addends = tuple(addend for term in choice for addend in term.addends)
        has_index = any(term.has_index for term in choice)
        sums.append(Sum(addends, has_index, any(term.is_opaque for term in choice)))
        if len(sums) > _MOST_SUMS:
            raise InputError("the address is made in too many ways")
    return sums


def _signed(value: int) -> int:
    return (value + 2**31) % 2**32 - 2**31


class _Walk:
    """Backwards through moves, additions and selections."""

    def __init__(self, ssa: Ssa, literals: Section | None) -> None:
        self._ssa, self._literals = ssa, literals
        self._path: set[Site] = set()
        self._steps, self.met_a_loop = 0, False

    def register(self, site: Site, operand: Operand) -> list[Sum]:
        if operand.register is None:
            return _ZERO
        sums: list[Sum] = []
        for definition in self._ssa.definitions(site, operand.register):
            if not isinstance(definition, Written):
                sums += _OPAQUE
            elif definition.site in self._path:
                self.met_a_loop = True
            else:
                self._path.add(definition.site)
                sums += self._result(definition)
                self._path.remove(definition.site)
        return list(dict.fromkeys(sums))

    def _result(self, definition: Written) -> list[Sum]:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise InputError("the address takes too many steps to make")
        site = definition.site
        operation = self._ssa.operation(site.number)
        if (operation.writes or ())[:1] != (definition.register,):
            return _OPAQUE
        kind, sources = operation.kind, _source_positions(operation)
        if isinstance(kind, Move):
            return self._operand(site, sources[0 if len(sources) <= 2 else -1])
        if isinstance(kind, Access) and operation.operands[sources[0]].kind is Kind.CONSTANT:
            return self._operand(site, sources[0])
        if not isinstance(kind, Arithmetic) or not kind.type.is_integer:
            return _OPAQUE
        if kind.operator is Operator.SELECT:
            return [found for source in sources for found in self._operand(site, source)]
        added = _added_positions(operation, kind, sources)
        if added is None:
            return _OPAQUE
        is_plain = added == sources and not operation.predicates
        return _added([_ZERO if is_plain else _INDEX, *(self._operand(site, p) for p in added)])

    def _operand(self, site: Site, position: int) -> list[Sum]:
        operands = self._ssa.operations[site.number].operands
        operand = operands[position]
        if operand.sign:
            return _INDEX
        if operand.kind is Kind.REGISTER:
            return self.register(site, operand)
        if operand.kind is Kind.INTEGER:
            value = int(operand.value)
        elif operand.bits is not None and operands[position - 1].bits == 0:
            value = operand.bits  # ptxas also moves a number as two halves
        elif operand.bank == LITERAL_BANK and self._literals and not operand.terms:
            value = int.from_bytes(self._literals.read(int(operand.value), 4), "little")
        else:
            return _OPAQUE
        return [Sum((Addend(site.number, position, _signed(value)),))]


def _source_positions(operation: Operation) -> list[int]:
    pairs = enumerate(zip(operation.operands, operation.roles or (), strict=False))
    return [
        position
        for position, (operand, role) in pairs
        if not role.is_written and operand.kind is not Kind.PREDICATE
    ]


def _added_positions(
    operation: Operation, kind: Arithmetic, sources: list[int]
) -> list[int] | None:
    """The sources that it adds as they are. What it scales or masks is an index."""
    values = [operation.operands[position].value for position in sources]
    if kind.operator is Operator.ADD:
        return sources[1:2] if kind.shifts_first else sources
    if kind.operator is Operator.MULTIPLY_ADD:
        return [sources[0], sources[2]] if values[1] == 1 else sources[2:]
    if kind.operator in (Operator.MULTIPLY, Operator.SHIFT):
        return []
    return [] if kind.operator is Operator.LOGIC and values[-1] == _AND else None
