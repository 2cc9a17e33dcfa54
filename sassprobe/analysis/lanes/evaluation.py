"""The abstract interpreter of the expressions in which instructions are defined.

A truth value becomes a predicate mask. Anything wider is worked out a 32-bit word at a time. Of an
operator with no rule here, only this is known: threads with the same inputs get the same result.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.lanes import bits, comparisons, merging, packing, values
from sassprobe.analysis.lanes.domain import (
    AbstractValue,
    Cause,
    Strided,
    Unknown,
    Word,
    lost_in,
    uniformity_of,
)
from sassprobe.analysis.lanes.exact import numbers_of
from sassprobe.analysis.lanes.shapes import as_funnel, as_table, has_floats, leaves_of, pieces_of
from sassprobe.analysis.lanes.threads import PredicateMask, Uniformity
from sassprobe.analysis.lanes.truths import NoRule, TruthEvaluation, is_zero
from sassprobe.analysis.lanes.values import BITS, ZERO, Untraceable, Value, constant
from sassprobe.ir.expr import Expr, Op

CLUSTER_RANK = Value(ZERO.cases, 0)  # known by its identity
_RANK_BITS = 8  # a block's rank in its cluster is the top byte of its shared addresses


def _known(*words: Word) -> Sequence[Value]:
    """Raises unless all of them are traceable."""
    known = [word for word in words if isinstance(word, Value)]
    if len(known) < len(words):
        raise NoRule
    return known


def _value(word: Word) -> Value:
    return _known(word)[0]


class Evaluation(TruthEvaluation):
    """Of one instruction's expressions, given what its inputs hold."""

    def word(self, expr: Expr, index: int = 0) -> Word:
        """Bits beyond the expression's width are zeros."""
        left = expr.width - BITS * index
        if left <= 0:
            return ZERO
        if expr.op is Op.CONST:
            return constant(expr.detail >> BITS * index)
        if expr.width == 1:
            return self._select(self.truth(expr), constant(1), ZERO)
        try:
            result = self._word_by_rule(expr, index)
            if left < BITS and isinstance(result, Value) and result is not CLUSTER_RANK:
                result = bits.masked(result, left)
        except Untraceable as error:
            cause = Cause(self._number, error.reason)
            if error.multiples is None or index:
                return Unknown(cause)
            return Strided(cause, multiples=error.multiples)
        if isinstance(result, Value) and result.assumptions:
            self.assumptions |= int(result.assumptions)
        return result

    def _word_by_rule(self, expr: Expr, index: int) -> Word:
        rule = _WORD_RULES.get(expr.op, Evaluation._word_in_general)
        try:
            return rule(self, expr, index)
        except NoRule:
            return self._word_in_general(expr, index)

    def _word_in_general(self, expr: Expr, index: int) -> Word:
        leaves = leaves_of(expr)
        inputs = list(map(self._input, leaves))
        if (exact := self._exactly(expr, inputs)) is not None:
            return values.exactly(
                lambda *cases: exact(*cases) >> BITS * index, *self._as_values(inputs)
            )
        uniformity = max(uniformity_of(held, self._threads) for held in inputs)
        if uniformity is not Uniformity.LANE:
            return values.unknown(uniformity)
        return lost_in(inputs, self._cause)

    def _exactly(self, expr: Expr, inputs: Sequence[AbstractValue]) -> Callable[..., Any] | None:
        """From its inputs' cases to its own, if they are all known."""
        for held in inputs:
            if not (held.is_exact if isinstance(held, Value) else merging.is_fixed(held)):
                return None
            if isinstance(held, Unknown) or (
                has_floats(expr) and isinstance(held, Value) and held.constant is None
            ):
                return None
        return lambda *cases: numbers_of(expr, dict(zip(leaves_of(expr), cases, strict=True)))

    def _as_values(self, inputs: Sequence[AbstractValue]) -> Sequence[Value]:
        words = (
            self._select(held, constant(1), ZERO) if isinstance(held, PredicateMask) else held
            for held in inputs
        )
        return _known(*words)

    def _select(self, condition: PredicateMask, a: Word, b: Word) -> Word:
        chosen = merging.select(condition, a, b, self._number, self._threads)
        assert not isinstance(chosen, PredicateMask)
        return chosen

    def _bits(self, expr: Expr, low: int, width: int = BITS) -> Word:
        """The word that starts at a bit, perhaps below zero. Only `width` bits need be right."""
        index, offset = divmod(low, BITS)
        lower = self.word(expr, index) if index >= 0 else ZERO
        if not offset:
            return lower
        upper = self.word(expr, index + 1) if offset + width > BITS and index >= -1 else ZERO
        return self._funnel(upper, lower, offset)

    def _funnel(self, upper: Word, lower: Word, offset: int) -> Word:
        if upper is CLUSTER_RANK and offset == _RANK_BITS:
            self.assumptions |= Assumption.OWN_WINDOW
            upper = ZERO
        if isinstance(upper, Strided) and is_zero(lower):
            return Strided(upper.cause, multiples=upper.multiples)
        high, low = _known(upper, lower)
        shifted = self._shifted_right(low, offset, False)
        self.assumptions |= int(shifted.assumptions)
        return values.add(bits.shift_left(high, BITS - offset), shifted)

    def _shifted_right(self, value: Value, amount: int, is_signed: bool) -> Value:
        return bits.shift_right(value, amount, is_signed)

    def _of_input(self, expr: Expr, index: int) -> Word:
        held = self._input(expr)
        assert not isinstance(held, PredicateMask)
        return held

    def _of_sum(self, expr: Expr, index: int) -> Word:
        a, b = (self.word(argument, index) for argument in expr.args)
        if not index and (strided := _with_stride(a, b)):
            return strided
        x, y = _known(a, b)
        is_sum = expr.op is Op.ADD
        total = values.add(x, y) if is_sum else values.subtract(x, y)
        if not index:
            return total
        if index > 1 or (x.is_exact and y.is_exact and self._has_exact_words(expr.args, 0)):
            raise NoRule
        first, second = _known(*map(self.word, expr.args))
        smaller = values.add(first, second) if is_sum else first
        carries = comparisons.less(smaller, second, False, self._threads)
        carry = _value(self._select(carries, constant(1 if is_sum else -1), ZERO))
        return values.add(total, carry)

    def _has_exact_words(self, exprs: Sequence[Expr], index: int) -> bool:
        words = (self.word(expr, index) for expr in exprs)
        return all(isinstance(word, Value) and word.is_exact for word in words)

    def _of_product(self, expr: Expr, index: int) -> Word:
        factor = expr.args[1].value
        if factor is not None and factor.bit_count() == 1:
            return self._bits(expr.args[0], BITS * index - factor.bit_length() + 1)
        if index:
            raise NoRule
        a, b = map(self.word, expr.args)
        return _with_stride(a, b, must_be_uniform=True) or values.multiply(*_known(a, b))

    def _of_logic(self, expr: Expr, index: int) -> Word:
        if funnel := as_funnel(expr):
            return self._funnel(self.word(funnel.upper), self.word(funnel.lower), funnel.offset)
        table, leaves = as_table(expr)
        words = [self.word(leaf, index) for leaf in leaves]
        if packing.is_packed(words):
            return packing.bit_by_bit(
                lambda *flags: self._threads.by_table(table, flags), words, self._threads
            )
        return bits.bitwise(table, *_known(*words))

    def _of_shift(self, expr: Expr, index: int) -> Word:
        shifted, count = expr.args
        amount = _value(self.word(count))
        if count.width > BITS and not is_zero(self.word(count, 1)):
            raise NoRule
        if amount.constant is None:
            if expr.op is not Op.SHL or index or amount.variation is Uniformity.LANE:
                raise NoRule
            value = _value(self.word(shifted))
            if not amount.is_exact:
                return values.multiply(value, values.unknown(values.uniformity_of(amount)))
            power = values.exactly(lambda n: 1 << n.astype("int64").clip(max=BITS), amount)
            return values.multiply(value, power)
        distance = min(amount.constant, expr.width)
        if expr.op is Op.SHL:
            return self._bits(shifted, BITS * index - distance)
        if expr.op is Op.LSHR or BITS * (index + 1) + distance <= expr.width:
            return self._bits(shifted, BITS * index + distance)
        if expr.width != BITS:
            raise NoRule
        return self._shifted_right(_value(self.word(shifted)), distance, True)

    def _of_extract(self, expr: Expr, index: int) -> Word:
        part = self._bits(expr.args[0], expr.detail + BITS * index, expr.width - BITS * index)
        return part if expr.width % BITS == 0 else _value(part)

    def _of_zero_extension(self, expr: Expr, index: int) -> Word:
        return self.word(expr.args[0], index)

    def _of_sign_extension(self, expr: Expr, index: int) -> Word:
        (inner,) = expr.args
        if inner.width > BITS:
            raise NoRule
        low = self.word(inner)
        if inner.width < BITS:
            sign = constant(1 << inner.width - 1)
            low = values.subtract(bits.bitwise(bits.XOR, _value(low), sign, ZERO), sign)
        return self._shifted_right(_value(low), BITS - 1, True) if index else low

    def _of_concatenation(self, expr: Expr, index: int) -> Word:
        parts, start = [], BITS * index
        for piece in pieces_of(expr):
            if -BITS < start < piece.width:
                parts.append(self._bits(piece, start))
            start -= piece.width
        return parts[0] if len(parts) == 1 else values.total(_known(*parts))

    def _of_selection(self, expr: Expr, index: int) -> Word:
        condition = self.truth(expr.args[0])
        if not condition.may or condition.must == self._threads.all:
            return self.word(expr.args[1 if condition.may else 2], index)
        if condition.open and self._exactly(expr, list(map(self._input, leaves_of(expr)))):
            raise NoRule  # that keeps each case with its own choice
        return self._select(condition, *(self.word(side, index) for side in expr.args[1:]))


_WORD_RULES: dict[Op, Callable[[Evaluation, Expr, int], Word]] = {
    Op.INPUT: Evaluation._of_input,
    **dict.fromkeys((Op.ADD, Op.SUB), Evaluation._of_sum),
    Op.MUL: Evaluation._of_product,
    **dict.fromkeys((Op.AND, Op.OR, Op.XOR, Op.NOT), Evaluation._of_logic),
    **dict.fromkeys((Op.SHL, Op.LSHR, Op.ASHR), Evaluation._of_shift),
    Op.EXTRACT: Evaluation._of_extract,
    Op.ZEXT: Evaluation._of_zero_extension,
    Op.SEXT: Evaluation._of_sign_extension,
    Op.CONCAT: Evaluation._of_concatenation,
    Op.SELECT: Evaluation._of_selection,
}


def _with_stride(a: Word, b: Word, must_be_uniform: bool = False) -> Strided | None:
    """The sum or product, if one side has a stride that the other leaves as it is."""
    strided, other = (a, b) if isinstance(a, Strided) else (b, a)
    if not isinstance(strided, Strided) or not isinstance(other, Value):
        return None
    if must_be_uniform and values.uniformity_of(other) is Uniformity.LANE:
        return None
    return Strided(strided.cause, multiples=strided.multiples)
