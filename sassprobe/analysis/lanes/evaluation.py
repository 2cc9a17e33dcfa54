"""The abstract interpreter of the expressions in which instructions are defined.

A truth value becomes a predicate mask. Anything wider is worked out a 32-bit word at a time. Of an
operator with no rule here, only this is known: threads with the same inputs get the same result.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.lanes import bits, comparisons, exchanges, merging, packing, values
from sassprobe.analysis.lanes.domain import (
    AbstractValue,
    Cause,
    Packed,
    Strided,
    Unknown,
    Word,
    lost_in,
    undecided,
    undecided_by,
    uniformity_of,
)
from sassprobe.analysis.lanes.exact import numbers_of
from sassprobe.analysis.lanes.shapes import as_funnel, as_table, has_floats, leaves_of, pieces_of
from sassprobe.analysis.lanes.threads import IN_DOUBT, PredicateMask, Threads, Uniformity
from sassprobe.analysis.lanes.values import BITS, ZERO, Untraceable, Value, constant
from sassprobe.ir.expr import TRUE, Expr, Op
from sassprobe.semantics.meaning import Ballot, Effect, Result, Shuffle

CLUSTER_RANK = Value(ZERO.cases, 0)  # known by its identity
_RANK_BITS = 8  # a block's rank in its cluster is the top byte of its shared addresses


class _NoRule(Exception):
    pass


def _known(*words: Word) -> Sequence[Value]:
    """Raises unless all of them are traceable."""
    known = [word for word in words if isinstance(word, Value)]
    if len(known) < len(words):
        raise _NoRule
    return known


def _value(word: Word) -> Value:
    return _known(word)[0]


def _is_zero(word: Word) -> bool:
    return isinstance(word, Value) and word.constant == 0


class Evaluation:
    """Of one instruction's expressions, given what its inputs hold."""

    def __init__(
        self,
        inputs: Mapping[Expr, AbstractValue],
        effects: Sequence[Effect],
        cause: Cause,
        threads: Threads,
    ) -> None:
        """`cause` is given to a result that differs by lane for no more exact reason."""
        self._inputs, self._effects = dict(inputs), effects
        self._cause, self._number, self._threads = cause, cause.number, threads
        self.assumptions = 0  # that its own steps made

    def of(self, expr: Expr) -> AbstractValue:
        return self.truth(expr) if expr.width == 1 else self.word(expr)

    def _input(self, expr: Expr) -> AbstractValue:
        if expr not in self._inputs:
            effect = self._effects[expr.detail.effect]
            result: Word = values.unknown(Uniformity.WARP)  # a ballot, a reduction or the clock
            if isinstance(effect, Shuffle):
                value, lane = self.word(effect.value), self.word(effect.lane)
                result = exchanges.shuffled(value, lane, self._number, self._threads)
            self._inputs[expr] = result
        return self._inputs[expr]

    # Words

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
        except _NoRule:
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
        if isinstance(upper, Strided) and _is_zero(lower):
            return Strided(upper.cause, multiples=upper.multiples)
        high, low = _known(upper, lower)
        shifted = bits.shift_right(low, offset, False)
        self.assumptions |= int(shifted.assumptions)
        return values.add(bits.shift_left(high, BITS - offset), shifted)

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
            raise _NoRule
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
            raise _NoRule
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
        if count.width > BITS and not _is_zero(self.word(count, 1)):
            raise _NoRule
        if amount.constant is None:
            if expr.op is not Op.SHL or index or amount.variation is Uniformity.LANE:
                raise _NoRule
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
            raise _NoRule
        return bits.shift_right(_value(self.word(shifted)), distance, True)

    def _of_extract(self, expr: Expr, index: int) -> Word:
        part = self._bits(expr.args[0], expr.detail + BITS * index, expr.width - BITS * index)
        return part if expr.width % BITS == 0 else _value(part)

    def _of_zero_extension(self, expr: Expr, index: int) -> Word:
        return self.word(expr.args[0], index)

    def _of_sign_extension(self, expr: Expr, index: int) -> Word:
        (inner,) = expr.args
        if inner.width > BITS:
            raise _NoRule
        low = self.word(inner)
        if inner.width < BITS:
            sign = constant(1 << inner.width - 1)
            low = values.subtract(bits.bitwise(bits.XOR, _value(low), sign, ZERO), sign)
        return bits.shift_right(_value(low), BITS - 1, True) if index else low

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
            raise _NoRule  # that keeps each case with its own choice
        return self._select(condition, *(self.word(side, index) for side in expr.args[1:]))

    # Truth values

    def truth(self, expr: Expr) -> PredicateMask:
        threads = self._threads
        if expr.op is Op.CONST:
            return threads.true if expr is TRUE else threads.false
        try:
            mask = self._truth_by_rule(expr)
        except (_NoRule, Untraceable):
            mask = self._truth_in_general(expr)
        self.assumptions |= int(mask.assumptions)
        return mask

    def _truth_by_rule(self, expr: Expr) -> PredicateMask:
        threads = self._threads
        match expr.op:
            case Op.INPUT:
                held = self._input(expr)
                assert isinstance(held, PredicateMask)
                return held
            case Op.NOT:
                return threads.negated(self.truth(expr.args[0]))
            case Op.AND | Op.OR | Op.XOR:
                table, leaves = as_table(expr)
                return threads.by_table(table, list(map(self.truth, leaves)))
            case Op.SELECT:
                return threads.choose(*map(self.truth, expr.args))
            case Op.EXTRACT:
                index, bit = divmod(expr.detail, BITS)
                return packing.bits_of(self.word(expr.args[0], index), threads)[int(bit)]
            case Op.EQ | Op.ULT | Op.SLT if not has_floats(expr):
                return self._vote(expr) or self._comparison(expr)
        raise _NoRule

    def _vote(self, expr: Expr) -> PredicateMask | None:
        """Lanes that all agree vote as each one would."""
        if expr.op is not Op.EQ or not self._effects:
            return None
        votes, other = map(self._voted_on, expr.args)
        if votes is None or (other is not TRUE and expr.args[1].value != 0):
            return None
        mask = self.truth(votes)
        if self._threads.uniformity_of(mask) is Uniformity.LANE:
            return None
        return mask if other is TRUE else self._threads.negated(mask)

    def _voted_on(self, expr: Expr) -> Expr | None:
        effect = self._effects[expr.detail.effect] if isinstance(expr.detail, Result) else None
        return effect.condition if isinstance(effect, Ballot) else None

    def _comparison(self, expr: Expr) -> PredicateMask:
        """The highest words decide, unless they are equal."""
        threads, width, mask = self._threads, expr.args[0].width, None
        for index in range(-(-width // BITS)):
            a, b = (self.word(argument, index) for argument in expr.args)
            is_signed = expr.op is Op.SLT and BITS * (index + 1) >= width
            if is_signed and width % BITS:
                raise _NoRule
            by_word = self._compare_words(expr.op, a, b, is_signed)
            if mask is None:
                mask = by_word
            elif expr.op is Op.EQ:
                mask = threads.both(by_word, mask)
            else:
                mask = threads.choose(self._compare_words(Op.EQ, a, b, False), mask, by_word)
        assert mask
        return mask

    def _compare_words(self, op: Op, a: Word, b: Word, is_signed: bool) -> PredicateMask:
        threads = self._threads
        if isinstance(a, Value) and isinstance(b, Value):
            if op is Op.EQ:
                return comparisons.equal(a, b, threads)
            mask = comparisons.less(a, b, is_signed, threads)
            self.assumptions |= int(mask.assumptions)
            return mask
        if isinstance(a, Packed) and _is_zero(b) and (op is Op.EQ or is_signed):
            return packing.is_zero(a, threads) if op is Op.EQ else a.bits[-1]
        mask = undecided(lost_in((a, b), self._cause), threads)
        # An index that is tested for equality may well pick out one lane.
        return mask._replace(if_true=IN_DOUBT) if op is Op.EQ and not mask.is_data else mask

    def _truth_in_general(self, expr: Expr) -> PredicateMask:
        inputs = list(map(self._input, leaves_of(expr)))
        return undecided_by(inputs, self._threads)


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
