"""The rules by which an expression is simplified as it is made. Each keeps every bit of the result.

A definition is written once for all its operands. These rules reduce it to what one instruction
does, so that `IMAD.WIDE`'s low word is a 32-bit product, and `SHF` by an immediate a plain shift.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sassprobe.ir.evaluate import evaluate
from sassprobe.ir.expr import FALSE, RULES, TRUE, Expr, Op, Rule, concat, const, make, select

_COMMUTATIVE = frozenset((Op.ADD, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.EQ))
_BITWISE = frozenset((Op.AND, Op.OR, Op.XOR, Op.NOT))
_LOW_BITS_SUFFICE = frozenset((Op.ADD, Op.SUB, Op.MUL))
_SHALLOW = 3  # how far a rule looks into its arguments, so that long chains cost little


def _ones(width: int) -> int:
    return (1 << width) - 1


def _merged_constants(op: Op, a: Expr, b: Expr) -> Expr | None:
    """(x op 1) op 2 is x op (1 op 2)."""
    if b.op is Op.CONST and a.op is op and a.args[1].op is Op.CONST:
        return make(op, a.width, (a.args[0], make(op, a.width, (a.args[1], b))))
    return None


def _add(a: Expr, b: Expr) -> Expr | None:
    if b.value == 0:
        return a
    for first, second in ((a, b), (b, a)):
        if second.op is Op.SUB and second.args[0].value == 0:
            return first - second.args[1]
    if b.value == 1 and a.op is Op.NOT:
        return -a.args[0]
    return _merged_constants(Op.ADD, a, b)


def _sub(a: Expr, b: Expr) -> Expr | None:
    if b.value is not None:
        return a + -b.value
    return a.like(0) if a is b else None


def _mul(a: Expr, b: Expr) -> Expr | None:
    if b.value in (0, 1):
        return a if b.value else b
    return _merged_constants(Op.MUL, a, b)


def _are_complements(a: Expr, b: Expr) -> bool:
    return (a.op is Op.NOT and a.args[0] is b) or (b.op is Op.NOT and b.args[0] is a)


def _and(a: Expr, b: Expr) -> Expr | None:
    if a is b or b.value == _ones(a.width):
        return a
    if b.value == 0 or _are_complements(a, b):
        return a.like(0)
    return _merged_constants(Op.AND, a, b)


def _or(a: Expr, b: Expr) -> Expr | None:
    if a is b or b.value == 0:
        return a
    if b.value == _ones(a.width) or _are_complements(a, b):
        return a.like(-1)
    return _merged_constants(Op.OR, a, b)


def _xor(a: Expr, b: Expr) -> Expr | None:
    if a is b:
        return a.like(0)
    if b.value in (0, _ones(a.width)):
        return ~a if b.value else a
    if a.op is Op.NOT or b.op is Op.NOT:
        return ~(~a ^ b) if a.op is Op.NOT else ~(a ^ ~b)
    return _merged_constants(Op.XOR, a, b)


def _not(a: Expr) -> Expr | None:
    return a.args[0] if a.op is Op.NOT else None


def _logical_shift(a: Expr, amount: Expr) -> Expr | None:
    if amount.value == 0 or a.value == 0:
        return a
    return a.like(0) if (amount.value or 0) >= a.width else None


def _arithmetic_shift(a: Expr, amount: Expr) -> Expr | None:
    if amount.value == 0 or a.value == 0:
        return a
    return a.ashr(a.width - 1) if (amount.value or 0) >= a.width else None


def _concat(high: Expr, low: Expr) -> Expr | None:
    if high.value == 0:
        return low.zext(high.width + low.width)
    are_of_one = high.op is Op.EXTRACT and low.op is Op.EXTRACT and high.args[0] is low.args[0]
    if are_of_one and high.detail == low.detail + low.width:
        return low.args[0].bits(low.detail, high.width + low.width)
    if low.op is Op.CONCAT and (merged := _concat(high, low.args[0])) is not None:
        return concat(merged, low.args[1])
    return None


def _select(condition: Expr, a: Expr, b: Expr) -> Expr | None:
    if a is b or condition is TRUE:
        return a
    if condition is FALSE:
        return b
    if condition.op is Op.NOT:
        return select(~condition, b, a)
    if a.op is Op.SELECT and a.args[0] is condition:  # as two instructions with one guard give
        return select(condition, a.args[1], b)
    if b.op is Op.SELECT and b.args[0] is condition:
        return select(condition, a, b.args[2])
    if a.width == 1 and a.op is Op.CONST:
        return condition | b if a is TRUE else ~condition & b
    if a.width == 1 and b.op is Op.CONST:
        return ~condition | a if b is TRUE else condition & a
    return None


def _eq(a: Expr, b: Expr) -> Expr | None:
    if a is b:
        return TRUE
    if b.value is None:
        return None
    if a.width == 1:
        return a if b.value else ~a
    if a.op is Op.ZEXT:
        return FALSE if b.value >> a.args[0].width else a.args[0].eq(b.value)
    if a.op is Op.SELECT and all(side.op is Op.CONST for side in a.args[1:]):
        return select(a.args[0], a.args[1].eq(b), a.args[2].eq(b))
    return None


def _ult(a: Expr, b: Expr) -> Expr | None:
    return FALSE if a is b or b.value == 0 or a.value == _ones(a.width) else None


def _slt(a: Expr, b: Expr) -> Expr | None:
    return FALSE if a is b else None


def _extension(op: Op) -> Rule:
    def rule(width: int, args: tuple[Expr, ...], _: Any) -> Expr | None:
        (x,) = args
        if x.width == width:
            return x
        return make(x.op, width, x.args) if x.op in (op, Op.ZEXT) else None

    return rule


def _is_widened(x: Expr, depth: int = _SHALLOW) -> bool:
    """Whether it is made of narrower values, so that taking some of its bits gives less work."""
    if x.op in (Op.ZEXT, Op.SEXT, Op.CONCAT):
        return True
    is_transparent = x.op in _BITWISE or x.op in _LOW_BITS_SUFFICE
    return is_transparent and depth > 0 and any(_is_widened(a, depth - 1) for a in x.args)


def _extract(width: int, args: tuple[Expr, ...], low: int) -> Expr | None:
    (x,) = args
    if width == x.width:
        return x
    if x.op is Op.EXTRACT:
        return x.args[0].bits(x.detail + low, width)
    if x.op in (Op.ZEXT, Op.SEXT):
        return _bits_of_extension(x, low, width)
    if x.op is Op.CONCAT:
        return _bits_of_concat(x.args[0], x.args[1], low, width)
    if x.op in (Op.SHL, Op.LSHR, Op.ASHR) and (amount := x.args[1].value) is not None:
        return _bits_of_shift(x.op, x.args[0], amount, low, width)
    if x.op is Op.SELECT and all(side.op in (Op.CONST, Op.CONCAT) for side in x.args[1:]):
        return select(x.args[0], x.args[1].bits(low, width), x.args[2].bits(low, width))
    if (x.op in _BITWISE or (x.op in _LOW_BITS_SUFFICE and low == 0)) and _is_widened(x):
        return make(x.op, width, tuple(argument.bits(low, width) for argument in x.args))
    return None


def _bits_of_extension(x: Expr, low: int, width: int) -> Expr:
    (inner,), is_signed = x.args, x.op is Op.SEXT
    if low + width <= inner.width:
        return inner.bits(low, width)
    if width == inner.width:
        return inner.ashr(low) if is_signed else inner >> low
    if low >= inner.width:
        return inner.sign.sext(width) if is_signed else const(0, width)
    return inner.bits(low, inner.width - low).extend(width, is_signed)


def _bits_of_concat(upper: Expr, lower: Expr, low: int, width: int) -> Expr:
    if low + width <= lower.width:
        return lower.bits(low, width)
    if low >= lower.width:
        return upper.bits(low - lower.width, width)
    if upper.width == lower.width == width:
        return (upper << width - low) | (lower >> low)
    from_lower = lower.width - low
    return concat(upper.bits(0, width - from_lower), lower.bits(low, from_lower))


def _bits_of_shift(op: Op, x: Expr, amount: int, low: int, width: int) -> Expr | None:
    if op is Op.SHL:
        if low >= amount:
            return x.bits(low - amount, width)
        return x.bits(0, width) << amount - low
    if low + amount + width <= x.width:
        return x.bits(low + amount, width)
    top, excess = x.bits(x.width - width, width), low + amount + width - x.width
    return top.ashr(excess) if op is Op.ASHR else top >> excess


def _of_arguments(rule: Callable[..., Expr | None]) -> Rule:
    return lambda _width, args, _detail: rule(*args)


_PARTICULAR: dict[Op, Rule] = {
    Op.ADD: _of_arguments(_add),
    Op.SUB: _of_arguments(_sub),
    Op.MUL: _of_arguments(_mul),
    Op.AND: _of_arguments(_and),
    Op.OR: _of_arguments(_or),
    Op.XOR: _of_arguments(_xor),
    Op.NOT: _of_arguments(_not),
    Op.SHL: _of_arguments(_logical_shift),
    Op.LSHR: _of_arguments(_logical_shift),
    Op.ASHR: _of_arguments(_arithmetic_shift),
    Op.CONCAT: _of_arguments(_concat),
    Op.SELECT: _of_arguments(_select),
    Op.EQ: _of_arguments(_eq),
    Op.ULT: _of_arguments(_ult),
    Op.SLT: _of_arguments(_slt),
    Op.ZEXT: _extension(Op.ZEXT),
    Op.SEXT: _extension(Op.SEXT),
    Op.EXTRACT: _extract,
}


def _rule_for(op: Op) -> Rule:
    particular, commutes = _PARTICULAR.get(op), op in _COMMUTATIVE

    def rule(width: int, args: tuple[Expr, ...], detail: Any) -> Expr | None:
        if args[0].op is Op.CONST:
            if all(argument.op is Op.CONST for argument in args):
                numbers, widths = [a.detail for a in args], [a.width for a in args]
                return const(evaluate(op, width, numbers, widths, detail), width)
            if commutes:  # a constant goes second, where the rules look for it
                return make(op, width, args[::-1])
        return particular(width, args, detail) if particular else None

    return rule


RULES.update({op: _rule_for(op) for op in Op})
RULES[Op.APPLY] = lambda _width, _args, _detail: None
