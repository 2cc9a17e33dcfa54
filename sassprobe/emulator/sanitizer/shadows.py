"""For an expression, another that has a bit set wherever the first depends on an unwritten one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from sassprobe.ir.expr import FALSE, Expr, Op, const, make, select, variable, walk
from sassprobe.ir.floats import Mode
from sassprobe.semantics.meaning import Register, Result

_KEEP_BITS = (Op.EXTRACT, Op.ZEXT, Op.SEXT, Op.CONCAT, Op.REVERSE)
_SHIFTS = (Op.SHL, Op.LSHR, Op.ASHR)


@dataclass(frozen=True, slots=True)
class Shadow:
    of: Expr


@dataclass(frozen=True, slots=True)
class Origin:
    """The pc of the instruction that read the unwritten bits of a register."""

    of: Expr


def _can_be_unwritten(leaf: Expr) -> bool:
    return leaf.op is Op.INPUT and isinstance(leaf.detail, Register | Result)


def any_set(shadows: Iterable[Expr]) -> Expr:
    return reduce(Expr.__or__, (shadow.ne(0) for shadow in dict.fromkeys(shadows)), FALSE)


class Shadows:
    def __init__(self, is_real: bool) -> None:
        """Arithmetic on reals is not followed bit by bit: an element is whole or not at all."""
        self._is_real = is_real
        self._known: dict[Expr, Expr] = {}

    def of(self, expr: Expr) -> Expr:
        if expr not in self._known:
            self._known[expr] = self._work_out(expr)
        return self._known[expr]

    def origin(self, values: Sequence[Expr]) -> Expr:
        """That of the first input that has unwritten bits in the part which is used."""
        origin = const(0)
        for piece in reversed(_pieces(values)):
            leaf = piece if piece.op is Op.INPUT else piece.args[0]
            source = variable(Origin(leaf))
            origin = source if origin.value == 0 else select(self.of(piece).ne(0), source, origin)
        return origin

    def _work_out(self, expr: Expr) -> Expr:
        op, width = expr.op, expr.width
        if not expr.args:
            return variable(Shadow(expr), width) if _can_be_unwritten(expr) else const(0, width)
        if op in _KEEP_BITS and (not self._is_real or op is not Op.EXTRACT or _is_piece(expr)):
            return make(op, width, tuple(map(self.of, expr.args)), expr.detail)
        is_by_predicate = op is Op.SELECT and expr.args[0].op is Op.INPUT
        if (self._is_real and not is_by_predicate) or isinstance(expr.detail, Mode):
            return any_set(map(self.of, _pieces([expr]))).sext(width)
        a, b = expr.args[0], expr.args[-1]
        in_a, in_b = self.of(a), self.of(b)
        match op:
            case Op.NOT:
                return in_a
            case Op.XOR:
                return in_a | in_b
            case Op.AND:  # a written zero decides
                return (in_a | in_b) & (a | in_a) & (b | in_b)
            case Op.OR:
                return (in_a | in_b) & (~a | in_a) & (~b | in_b)
            case Op.ADD | Op.SUB:
                return _and_above(in_a | in_b)
            case Op.MUL if b.value is not None and b.value.bit_count() == 1:  # it is a shift
                return in_a * b
            case Op.MUL:  # the other factor's low zeros move the unwritten bits up
                return _and_above(in_a * (b | in_b) | in_b * (a | in_a))
            case Op.SELECT:
                chosen, in_first = expr.args[1], self.of(expr.args[1])
                return select(in_a, (chosen ^ b) | in_first | in_b, select(a, in_first, in_b))
            case Op.EQ:  # one written bit that differs decides
                unwritten = in_a | in_b
                return unwritten.ne(0) & ((a ^ b) & ~unwritten).eq(0)
        if op in _SHIFTS:
            return make(op, width, (in_a, b)) | in_b.ne(0).sext(width)
        return any_set((in_a, in_b)).sext(width)


def _and_above(shadow: Expr) -> Expr:
    """A carry can reach every bit above the lowest that is unwritten."""
    return shadow | -shadow


def _is_piece(expr: Expr) -> bool:
    return _can_be_unwritten(expr.args[0] if expr.op is Op.EXTRACT else expr)


def _pieces(values: Sequence[Expr]) -> list[Expr]:
    """The inputs that they read, or those parts of them that they take."""
    used = [*values, *(a for node in walk(values) if not _is_piece(node) for a in node.args)]
    return list(dict.fromkeys(filter(_is_piece, used)))
