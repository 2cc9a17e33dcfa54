"""Facts about an expression's shape, which are worked out once for each."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from sassprobe.ir.expr import FALSE, Expr, Op, concat, const, inputs_of, walk
from sassprobe.ir.floats import Mode

_LOGIC = (Op.AND, Op.OR, Op.XOR, Op.NOT)
_COLUMNS = (0xF0, 0xCC, 0xAA)  # each input's own truth table
_REMEMBERED = 4096


@lru_cache(maxsize=_REMEMBERED)
def leaves_of(expr: Expr) -> list[Expr]:
    return inputs_of([expr])


@lru_cache(maxsize=_REMEMBERED)
def has_floats(expr: Expr) -> bool:
    return any(isinstance(part.detail, Mode) or part.op is Op.LOOKUP for part in walk([expr]))


class Logic(NamedTuple):
    table: int  # the first operand is its most significant input
    operands: tuple[Expr, ...]  # always three


@lru_cache(maxsize=_REMEMBERED)
def as_table(expr: Expr) -> Logic:
    """Bitwise logic as one function of three operands, so that each is read only once."""
    operands = list(dict.fromkeys(_operands_of(expr)))
    operands = [o for n, o in enumerate(operands) if o.value is None or ~o not in operands[:n]]
    if len(operands) > len(_COLUMNS):
        operands = list(expr.args)
    columns = dict(zip(operands, _COLUMNS, strict=False))

    def table(part: Expr) -> int:
        if part in columns:
            return columns[part]
        if part.op is Op.CONST:  # the simplifier has folded a NOT into it
            return columns[~part] ^ 0xFF
        a, b = table(part.args[0]), table(part.args[-1])
        return {Op.AND: a & b, Op.OR: a | b, Op.XOR: a ^ b, Op.NOT: a ^ 0xFF}[part.op]

    unused = FALSE if expr.width == 1 else const(0, expr.width)
    return Logic(table(expr), (*operands, unused, unused)[:3])


def _operands_of(expr: Expr) -> list[Expr]:
    if expr.op not in _LOGIC:
        return [expr]
    return [operand for argument in expr.args for operand in _operands_of(argument)]


@lru_cache(maxsize=_REMEMBERED)
def pieces_of(expr: Expr) -> list[Expr]:
    """Those that it is concatenated from, the lowest first. Neighbours in one word are joined."""
    if expr.op is not Op.CONCAT:
        return [expr]
    pieces: list[Expr] = []
    for piece in (*pieces_of(expr.args[1]), *pieces_of(expr.args[0])):
        both = concat(piece, pieces[-1]) if pieces else None
        if both is not None and both.op is not Op.CONCAT:
            pieces[-1] = both
        else:
            pieces.append(piece)
    return pieces


class Funnel(NamedTuple):
    """The word of `upper:lower` that starts at a bit of `lower`."""

    upper: Expr
    lower: Expr
    offset: int


def as_funnel(expr: Expr) -> Funnel | None:
    if expr.op is not Op.OR or expr.width != 32:
        return None
    left, right = expr.args
    if left.op is not Op.SHL or right.op is not Op.LSHR:
        return None
    offset = right.args[1].value
    if offset is None or left.args[1].value != expr.width - offset:
        return None
    return Funnel(left.args[0], right.args[0], offset)
