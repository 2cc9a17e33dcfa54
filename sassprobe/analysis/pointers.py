"""What a 64-bit address points into, by where its high word comes from."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from sassprobe.analysis.accesses import Access
from sassprobe.analysis.ssa import Site, Ssa, Written
from sassprobe.isa.arch import Arch
from sassprobe.sass import kinds
from sassprobe.sass.kinds import Arithmetic, Move, Operator, Space, SpecialRead
from sassprobe.sass.operands import Kind, Operand

_SHARED_WINDOW = 0x1C  # its high word in constant bank 0, before sm_90
_LONGEST_TRAIL = 40  # instructions


class Parameter(NamedTuple):
    """A kernel's pointer parameter, which points into global memory."""

    offset: int


class Elsewhere(Enum):
    SHARED = auto()
    UNKNOWN = auto()


Roots = frozenset[Parameter | Elsewhere]  # empty for a plain number
_NUMBER: Roots = frozenset()
_SHARED: Roots = frozenset([Elsewhere.SHARED])
_UNKNOWN: Roots = frozenset([Elsewhere.UNKNOWN])


def space_of(roots: Roots) -> Space | None:
    """None unless it is the same on every path."""
    if roots == _SHARED:
        return Space.SHARED
    return Space.GLOBAL if roots and all(isinstance(r, Parameter) for r in roots) else None


def _of_sum(terms: list[Roots]) -> Roots:
    """A parameter that is added to a shared pointer is a plain number."""
    if any(Elsewhere.UNKNOWN in roots for roots in terms):
        return _UNKNOWN
    return _SHARED if _SHARED in terms else _NUMBER.union(*terms)


class Pointers:
    """For a kernel. Any other function's arguments are unknown."""

    def __init__(self, ssa: Ssa, arch: Arch) -> None:
        self._ssa, self._arch = ssa, arch
        self._known: dict[Written, Roots] = {}

    def roots(self, access: Access) -> Roots:
        terms = (term for term in access.operand.terms if "U32" not in term.suffixes)
        return _of_sum([self._of(access.site, term, 1, 0) for term in terms])

    def _of(self, site: Site, operand: Operand, word: int, depth: int) -> Roots:
        if operand.kind is Kind.CONSTANT:
            return self._of_constant(operand, int(operand.value) + 4 * word)
        if operand.kind is Kind.OTHER:
            return {"SR_SWINHI": _SHARED, "SRZ": _NUMBER}.get(operand.text, _UNKNOWN)
        if operand.kind is not Kind.REGISTER or operand.register is None:
            return _NUMBER
        roots = _NUMBER
        for definition in self._ssa.definitions(site, operand.register + word):
            if not isinstance(definition, Written) or depth > _LONGEST_TRAIL:
                return _UNKNOWN
            if definition not in self._known:
                self._known[definition] = _NUMBER  # around a loop, it adds nothing
                self._known[definition] = self._written(definition, depth + 1)
            roots |= self._known[definition]
        return roots

    def _of_constant(self, operand: Operand, offset: int) -> Roots:
        if operand.bank != 0 or operand.terms:
            return _UNKNOWN
        if offset == _SHARED_WINDOW and self._arch.number < 90:
            return _SHARED
        is_high_word = offset >= self._arch.parameters_offset and offset % 8 == 4
        return frozenset([Parameter(offset - 4)]) if is_high_word else _UNKNOWN

    def _written(self, definition: Written, depth: int) -> Roots:
        site = definition.site
        operation = self._ssa.operation(site.number)
        word = definition.register - min(operation.writes or [definition.register])
        sources = operation.sources
        match operation.kind:
            case Arithmetic(operator=Operator.SELECT):
                sides = [self._of(site, source, word, depth) for source in sources]
                return _NUMBER.union(*sides) if all(sides) or not any(sides) else _UNKNOWN
            case Arithmetic(operator=Operator.MULTIPLY_ADD, type=of) if of.is_integer:
                is_sum = sources[1].kind is Kind.INTEGER and sources[1].value == 1 and not word
                sources = [sources[0], sources[2]] if is_sum else sources[2:]
            case Arithmetic(operator=Operator.ADD | Operator.LOGIC, type=of) if of.is_integer:
                sources = sources[1:2] if operation.kind.shifts_first else sources
            case Arithmetic(operator=Operator.SHIFT):
                return _NUMBER
            case Move() if operation.mnemonic.is_move:
                sources = sources[-1:]
            case Move() | SpecialRead() | kinds.Access(space=Space.CONSTANT):
                pass
            case _:
                return _UNKNOWN
        return _of_sum([self._of(site, source, word, depth) for source in sources])
