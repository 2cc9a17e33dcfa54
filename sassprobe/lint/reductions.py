"""Which reduction one instruction is a step of, such as a sum or a maximum."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from sassprobe.sass.datatypes import BF16, F16, DataType, Rounding
from sassprobe.sass.kinds import Arithmetic, Operator, Reduction
from sassprobe.sass.operands import Kind, Operand
from sassprobe.sass.operation import Operation

FIRST_WITH_REDUX = 80  # the arch
BITWISE = (Reduction.AND, Reduction.OR, Reduction.XOR)
# A logical table's results for an old bit of 0 and of 1, other than that bit itself.
_EFFECTS = {(0, 0): Reduction.AND, (1, 1): Reduction.OR, (1, 0): Reduction.XOR}


class Update(NamedTuple):
    reduction: Reduction
    type: DataType


def step_of(operation: Operation, position: int) -> Update | None:
    """What it does to the source at this position, if that is one plain reduction."""
    kind = operation.kind
    if not isinstance(kind, Arithmetic):
        return None
    operand = operation.sources[position]
    is_altered = operand.sign or operand.is_absolute or set(operand.suffixes) - {"reuse", "64"}
    if is_altered or kind.clamps or kind.rounding is not Rounding.NEAREST:
        return None
    if kind.type.elements > 1 and kind.type.element not in (F16, BF16):
        return None
    reduction = _reduction(operation, kind, position)
    return Update(reduction, kind.type) if reduction else None


def _reduction(operation: Operation, kind: Arithmetic, position: int) -> Reduction | None:
    """`position` is that of the old value among the sources."""
    sources = operation.sources
    match kind.operator:
        case Operator.ADD if not kind.shifts_first or position == 1:
            return Reduction.ADD
        case Operator.MULTIPLY_ADD:
            # A fused product of floats rounds once, where an atomic sum of it would round twice.
            is_sum = position in (0, len(sources) - 1) and all(
                factor.kind in (Kind.INTEGER, Kind.REAL) and factor.value == 1
                for factor in sources[1:-1]
            )
            is_addend = kind.type.is_integer and position == 2
            return Reduction.ADD if is_sum or is_addend else None
        case Operator.EXTREME if len(sources) == 2:
            choice = operation.predicates[0]
            if choice.register is None:
                return Reduction.MAX if choice.sign else Reduction.MIN
        case Operator.LOGIC if sources[-1].kind is Kind.INTEGER:
            return _of_table(int(sources[-1].value), sources[:3], position)
    return None


def _of_table(table: int, inputs: Sequence[Operand], position: int) -> Reduction | None:
    """Each old bit must be kept or else cleared, kept or else set, or kept or else flipped."""
    weight, effects = 4 >> position, set()
    for bits in product(*((0,) if operand.is_zero else (0, 1) for operand in inputs)):
        row = (4 * bits[0] + 2 * bits[1] + bits[2]) & ~weight
        effects.add((table >> row & 1, table >> (row | weight) & 1))
    effects.discard((0, 1))
    return _EFFECTS[effects.pop()] if len(effects) == 1 else None
