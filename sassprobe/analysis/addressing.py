"""The instructions that only work out addresses."""

from __future__ import annotations

from sassprobe.analysis.ssa import Definition, Phi, Ssa, Written
from sassprobe.sass.kinds import Access, Arithmetic, Move, Space, SpecialRead
from sassprobe.sass.operation import Operation


def _could_address(operation: Operation) -> bool:
    match operation.kind:
        case Arithmetic(type=of):
            return of.is_integer
        case Access(space=space):
            return space is Space.CONSTANT
        case kind:
            return isinstance(kind, Move | SpecialRead) or operation.mnemonic.is_move


def _values_read(operation: Operation) -> list[int]:
    """The registers that it reads for more than an address."""
    in_addresses: set[int] = set()
    elsewhere: set[int] = set()
    for place, operand in enumerate(operation.operands):
        is_address = operand in operation.addresses
        (in_addresses if is_address else elsewhere).update(operation.reads_at(place))
    return [r for r in operation.reads or () if r in elsewhere or r not in in_addresses]


def address_arithmetic(ssa: Ssa) -> set[int]:
    """The numbers of the instructions whose results reach no value, no branch and no guard."""
    operations = ssa.operations
    found = {number for number, operation in enumerate(operations) if _could_address(operation)}
    others = (number for number in range(len(operations)) if number not in found)
    pending = [read for number in others for read in _definitions_read(ssa, number)]
    seen: set[Definition] = set()  # each is followed once, so that the time is linear
    while pending:
        definition = pending.pop()
        if definition in seen:
            continue
        seen.add(definition)
        if isinstance(definition, Phi):
            predecessors = ssa.graph.predecessors[definition.node]
            pending += (ssa.leaving(node, definition.register) for node in predecessors)
        elif isinstance(definition, Written):
            number = definition.site.number
            if ssa.operation(number).guard:  # it may leave the earlier value
                pending.append(ssa.before(definition.site, definition.register))
            if number in found:
                found.remove(number)
                pending += _definitions_read(ssa, number)
    return found


def _definitions_read(ssa: Ssa, number: int) -> list[Definition]:
    sites = ssa.sites(number)
    registers = _values_read(ssa.operation(number)) if sites else []
    return [ssa.before(site, register) for site in sites for register in registers]
