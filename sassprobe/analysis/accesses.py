"""The table of a function's memory accesses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING

from sassprobe.analysis.ssa import Definition, Guard, Site, Ssa
from sassprobe.sass.effects import access_bytes
from sassprobe.sass.operands import Operand

if TYPE_CHECKING:
    from sassprobe.analysis.lanes.domain import Unknown
    from sassprobe.analysis.lanes.solver import Lanes
    from sassprobe.analysis.lanes.values import Value


class Space(Enum):
    GLOBAL = "global"
    SHARED = "shared"
    LOCAL = "local"
    GENERIC = "generic"


_READ, _WRITE, _BOTH = (True, False), (False, True), (True, True)
_PLACES = {
    **dict.fromkeys(("LDS", "LDSM"), ((Space.SHARED, _READ),)),
    **dict.fromkeys(("STS", "STSM"), ((Space.SHARED, _WRITE),)),
    **dict.fromkeys(("ATOMG", "REDG"), ((Space.GLOBAL, _BOTH),)),
    **dict.fromkeys(("ATOM", "RED"), ((Space.GENERIC, _BOTH),)),
    "ATOMS": ((Space.SHARED, _BOTH),),
    "LDG": ((Space.GLOBAL, _READ),),
    "STG": ((Space.GLOBAL, _WRITE),),
    "LDL": ((Space.LOCAL, _READ),),
    "STL": ((Space.LOCAL, _WRITE),),
    "LD": ((Space.GENERIC, _READ),),
    "ST": ((Space.GENERIC, _WRITE),),
    "LDGSTS": ((Space.SHARED, _WRITE), (Space.GLOBAL, _READ)),
}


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
            places = () if operation.never_runs else _PLACES.get(operation.opcode, ())
            size = access_bytes(operation.mnemonic) if places else 0
            self._at[site] = tuple(
                Access(site, space, *direction, size, operand, self._ssa)
                for (space, direction), operand in zip(places, operation.addresses, strict=False)
            )
        return self._at[site]

    def __iter__(self) -> Iterator[Access]:
        for number, operation in enumerate(self._ssa.operations):
            if operation.opcode in _PLACES:
                for site in self._ssa.sites(number):
                    yield from self.at(site)

    def in_space(self, space: Space) -> list[Access]:
        return [access for access in self if access.space is space]
