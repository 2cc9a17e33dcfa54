"""The half of the abstract interpreter that makes predicate masks of truth values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from sassprobe.analysis.lanes import comparisons, exchanges, packing, values
from sassprobe.analysis.lanes.domain import (
    AbstractValue,
    Cause,
    Packed,
    Word,
    lost_in,
    undecided,
    undecided_by,
)
from sassprobe.analysis.lanes.shapes import as_table, has_floats, leaves_of
from sassprobe.analysis.lanes.threads import IN_DOUBT, PredicateMask, Threads, Uniformity
from sassprobe.analysis.lanes.values import BITS, Untraceable, Value
from sassprobe.ir.expr import TRUE, Expr, Op
from sassprobe.semantics.meaning import Ballot, Effect, Result, Shuffle


class NoRule(Exception):
    """The general rule applies: threads with the same inputs get the same result."""


def is_zero(word: Word) -> bool:
    return isinstance(word, Value) and word.constant == 0


class TruthEvaluation(ABC):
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

    @abstractmethod
    def word(self, expr: Expr, index: int = 0) -> Word: ...

    def truth(self, expr: Expr) -> PredicateMask:
        threads = self._threads
        if expr.op is Op.CONST:
            return threads.true if expr is TRUE else threads.false
        try:
            mask = self._truth_by_rule(expr)
        except (NoRule, Untraceable):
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
        raise NoRule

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
                raise NoRule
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
        if isinstance(a, Packed) and is_zero(b) and (op is Op.EQ or is_signed):
            return packing.is_zero(a, threads) if op is Op.EQ else a.bits[-1]
        mask = undecided(lost_in((a, b), self._cause), threads)
        # An index that is tested for equality may well pick out one lane.
        return mask._replace(if_true=IN_DOUBT) if op is Op.EQ and not mask.is_data else mask

    def _truth_in_general(self, expr: Expr) -> PredicateMask:
        inputs = list(map(self._input, leaves_of(expr)))
        return undecided_by(inputs, self._threads)
