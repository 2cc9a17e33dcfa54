"""One spelling for the carries that ptxas spells in several ways, as in its 64-bit division."""

from __future__ import annotations

from sassprobe.ir.expr import Expr, Op

_WORD, _PAIR = 32, 64


def plainer_carry(term: Expr) -> Expr | None:
    if term.op is Op.AND and term.width == 1:
        return _without_inequality(term)
    return _as_borrow(term) if term.op is Op.OR and term.width == 1 else None


def word_carries(term: Expr) -> tuple[Expr, ...]:
    """If it is the carry out of a wide multiply-add, it is also the OR of these two."""
    if term.op is not Op.ULT:
        return ()
    total, addend = term.args
    is_carry = total.op is Op.ADD and total.width == _PAIR and addend in total.args
    if not is_carry or all(part.op is not Op.MUL for part in total.args):
        return ()
    (a_low, a_high), (b_low, b_high) = (part.split(_WORD) for part in total.args)
    carry, high = (a_low + b_low).lt(b_low).zext(_WORD), a_high + b_high
    return high.lt(b_high), (high + carry).lt(carry)


def _without_inequality(both: Expr) -> Expr | None:
    """It is what remains of a wide comparison whose low words cannot decide."""
    for unequal, less in (both.args, both.args[::-1]):
        if less.op in (Op.ULT, Op.SLT) and unequal is less.args[0].ne(less.args[1]):
            return less
    return None


def _as_borrow(either: Expr) -> Expr | None:
    """SASS may subtract by adding the negation, which carries unless it borrows."""
    for is_zero, wraps in (either.args, either.args[::-1]):
        if wraps.op is Op.ULT and (difference := wraps.args[0]).op is Op.SUB:
            x, y = difference.args
            if wraps.args[1] is x and is_zero in (y.le(0), y.eq(0)):
                return x.ge(y)
    return None
