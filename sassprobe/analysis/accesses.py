"""The table of a function's memory accesses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

from sassprobe.analysis.ssa import Definition, Guard, Site, Ssa
from sassprobe.isa.opcodes import known_opcodes
from sassprobe.sass import kinds
from sassprobe.sass.classify import kind_of
from sassprobe.sass.instruction import Mnemonic
from sassprobe.sass.kinds import Copy, InstructionKind, Space
from sassprobe.sass.operands import Operand

if TYPE_CHECKING:
    from sassprobe.analysis.lanes.domain import Unknown
    from sassprobe.analysis.lanes.solver import Lanes
    from sassprobe.analysis.lanes.values import Value

_ADDRESSED_BY_THREAD = (Space.GLOBAL, Space.SHARED, Space.LOCAL, Space.GENERIC, Space.CLUSTER)
COSTS = {"conflicts": Space.SHARED, "sectors": Space.GLOBAL}  # each with the space that has it


class Side(NamedTuple):
    space: Space
    reads: bool
    writes: bool
    size: int


@cache
def sides_of(kind: InstructionKind) -> tuple[Side, ...]:
    """One for each address that a thread gives. A copy's destination comes first."""
    if isinstance(kind, kinds.Access) and kind.space in _ADDRESSED_BY_THREAD:
        return (Side(kind.space, kind.reads, kind.writes, kind.bytes),)
    if isinstance(kind, Copy) and kind.bytes:
        destination = Side(kind.destination, kind.reduction is not None, True, kind.bytes)
        if kind.source is None:
            return (destination,)
        return destination, Side(kind.source, True, False, kind.bytes)
    return ()


def has_cost(name: str, mnemonic: Mnemonic) -> bool:
    return any(side.space is COSTS[name] for side in sides_of(kind_of(mnemonic)))


def opcodes_with_cost(name: str) -> list[str]:
    return sorted(opcode for opcode in known_opcodes() if has_cost(name, Mnemonic(opcode, ())))


@dataclass(frozen=True, eq=False)
class Access:
    """One side of an instruction that each thread runs with an address of its own."""

    site: Site
    space: Space
    reads: bool
    writes: bool  # an atomic does both
    size: int  # the bytes that one thread moves
    operand: Operand
    _ssa: Ssa

    @cached_property
    def guard(self) -> Guard | None:
        return self._ssa.guard(self.site)

    @cached_property
    def base(self) -> tuple[Definition, ...]:
        """The values that its offset is added to."""
        registers = (term.register for term in self.operand.terms)
        return tuple(self._ssa.before(self.site, r) for r in registers if r is not None)

    @property
    def offset(self) -> int:
        return int(self.operand.value)

    def address(self, lanes: Lanes) -> Value | Unknown:
        """Its low 32 bits, in each thread."""
        return lanes.address(self.site, self.operand)


class Accesses:
    """In the order of their addresses, and once for each call of their subroutine."""

    def __init__(self, ssa: Ssa) -> None:
        self._ssa = ssa
        self._at: dict[Site, tuple[Access, ...]] = {}

    def at(self, site: Site) -> tuple[Access, ...]:
        """A copy has two: its destination, then its source."""
        if site not in self._at:
            operation = self._ssa.operations[site.number]
            sides = () if operation.never_runs else sides_of(operation.kind)
            self._at[site] = tuple(
                Access(site, *side, operand, self._ssa)
                for side, operand in zip(sides, operation.addresses, strict=False)
            )
        return self._at[site]

    def __iter__(self) -> Iterator[Access]:
        for number, operation in enumerate(self._ssa.operations):
            if isinstance(operation.kind, kinds.Access | Copy):
                for site in self._ssa.sites(number):
                    yield from self.at(site)

    def in_space(self, space: Space) -> list[Access]:
        return [access for access in self if access.space is space]
