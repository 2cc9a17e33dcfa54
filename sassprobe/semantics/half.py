"""Arithmetic and comparisons on pairs of FP16 or BF16 values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from sassprobe.ir.expr import Expr, joined, select
from sassprobe.ir.floats import BFLOAT, HALF, NEAREST, SINGLE, Format
from sassprobe.sass.datatypes import Rounding
from sassprobe.sass.operands import Kind, Operand
from sassprobe.semantics import reals
from sassprobe.semantics.floating import arithmetic
from sassprobe.semantics.integer import combined
from sassprobe.semantics.lifting import Lifting, defines


class _Half(NamedTuple):
    stored: Expr
    value: Expr  # after its operand's bars and sign


def _format(at: Lifting) -> Format:
    if not at.has("BF16_V2"):
        return HALF
    if modifier := at.which("FTZ FMZ SAT"):  # nvdisasm prints them, and the GPU traps
        at.refuse(f"{at.operation.opcode}.{modifier}")
    return BFLOAT


def _swizzled(at: Lifting, operand: Operand, of: Format) -> list[Expr]:
    word = at.raw(operand)
    low, high = word.split(16)
    match operand.suffixes:
        case ():
            return [low, high]
        case ("H0_H0",):
            return [low, low]
        case ("H1_H1",):
            return [high, high]
        case ("H0_NH1",):
            return [of.negated(high), low]
        case ("F32",) if of == HALF:
            narrow = SINGLE.convert(word, HALF, Rounding.ZERO)
            return [narrow, narrow]
    at.refuse(f"the operand {operand.text}")


def _pairs(at: Lifting, of: Format) -> Iterator[list[_Half]]:
    """The low and the high half of each source. An immediate is printed as two, the high first."""
    operands = iter(at.sources)
    for operand in operands:
        if operand.kind is Kind.REAL:
            high, low = operand, next(operands, None) or at.refuse(f"the operand {operand.text}")
            yield [_Half(x, x) for x in (at.raw(low, 16), at.raw(high, 16))]
        else:
            yield [_Half(x, reals.with_sign(x, of, operand)) for x in _swizzled(at, operand, of)]


def _columns(at: Lifting, of: Format) -> list[list[Expr]]:
    """The low halves of all the sources, and then the high ones."""
    return [[half.value for half in column] for column in zip(*_pairs(at, of), strict=True)]


@defines("HADD2 HMUL2 HFMA2")
def _arithmetic(at: Lifting) -> None:
    at.accept("MMA")  # the pipe that runs it
    of = _format(at)
    columns = _columns(at, of)
    if at.operation.opcode == "HADD2" and at.has("F32"):
        singles = [of.convert(reals.flushed_if(at.has("FTZ"), x, of), SINGLE) for x in columns[0]]
        at.result(arithmetic(at, SINGLE, singles, NEAREST))
        return
    results = [arithmetic(at, of, values, NEAREST) for values in columns]
    if at.has("RELU"):
        (rectifies,) = at.predicates or [at.guard.like(1)]
        results = [select(rectifies, reals.rectified(x), x) for x in results]
    at.result(joined(results))


@defines("HMNMX2 VHMNMX")
def _extreme(at: Lifting) -> None:
    of = _format(at)
    results = []
    for column in zip(*_pairs(at, of), strict=True):
        stored, values = map(list, zip(*column, strict=True))
        results.append(reals.extreme_by_modifiers(at, of, values, stored))
    at.result(joined(results))
    at.write_predicates()


@defines("HSET2")
def _set(at: Lifting) -> None:
    of = _format(at)
    true = of.power_of_two(0) if at.has("BF") else of.power_of_two(0).like(-1)
    truths = [combined(at, reals.compared(at, of, a, b)) for a, b in _columns(at, of)]
    at.result(joined([select(truth, true, 0) for truth in truths]))


@defines("HSETP2")
def _compare(at: Lifting) -> None:
    of = _format(at)
    first, second = (reals.compared(at, of, a, b) for a, b in _columns(at, of))
    if at.has("H_AND"):
        first, second = first & second, ~(first & second)
    at.write_predicates(combined(at, first), combined(at, second))
