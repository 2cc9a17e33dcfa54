"""The high words and the quotients of an index, in a warp in which it does not wrap around.

Every division of integers becomes the high word of a product, and perhaps a shift. Where only the
run knows the divisor, it is taken to be so large that most warps have one quotient.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.bits import may_be_an_index
from sassprobe.analysis.lanes.domain import Strided, Unknown, Word
from sassprobe.analysis.lanes.evaluation import Evaluation
from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.analysis.lanes.values import BITS, Value
from sassprobe.ir.evaluate import signed
from sassprobe.ir.expr import Expr, Op
from sassprobe.isa.occupancy import WARP

MOST_EDGES = 2  # in one warp, for one test
_SHARED = values.unknown(Uniformity.WARP)


class Slope(NamedTuple):
    """How a value changes from lane to lane, in its worst warp."""

    edges: int  # how many lanes differ from the one before
    is_monotonic: bool  # but for one step back
    span: int


@lru_cache(maxsize=1024)
def slope_of(value: Value) -> Slope:
    if value.variation is not Uniformity.LANE:
        return Slope(0, True, 0)
    rises = np.diff(value.cases.reshape(-1, WARP), axis=1).view(np.int32)
    ups, downs = (rises > 0).sum(axis=1), (rises < 0).sum(axis=1)
    span = np.abs(rises.astype(np.int64)).sum(axis=1).max()
    turns = np.minimum(ups, downs).max()
    return Slope(int((ups + downs).max()), bool(turns < MOST_EDGES), int(span))


def as_index(word: object) -> Value | None:
    """The word itself, if it is the same in a warp's lanes, or rises or falls along them."""
    is_known = isinstance(word, Value) and word.uniformity is not Uniformity.LANE
    return word if isinstance(word, Value) and is_known and slope_of(word).is_monotonic else None


def varies_under(assumptions: Assumption, word: object) -> bool:
    """Whether it is known to differ between lanes, and rests on one of these."""
    if not isinstance(word, Value) or word.variation is not Uniformity.LANE:
        return False
    return bool(int(assumptions) & int(word.assumptions))


def is_coordinate(word: object) -> bool:
    """Whether it is what a division by a run-time size has left of a flat index."""
    return varies_under(Assumption.LONG_ROWS, word)


class Quotients(Evaluation):
    def _word_by_rule(self, expr: Expr, index: int) -> Word:
        word = super()._word_by_rule(expr, index)
        if not isinstance(word, Unknown) or word.is_data:
            return word
        if index == 1 and expr.op is Op.MUL:
            return self._high_product(expr) or word
        if index == 1 and expr.op in (Op.ADD, Op.SUB):
            return self._high_sum(expr) or word
        if expr.op in (Op.LSHR, Op.ASHR):
            return self._scaled_quotient(expr) or word
        return word

    def _shifted_right(self, value: Value, amount: int, is_signed: bool) -> Value:
        is_open = value.alignment < amount and as_index(value)
        if is_open and 2 * slope_of(value).span < 1 << amount:
            return _SHARED
        return super()._shifted_right(value, amount, is_signed)

    def _high_product(self, expr: Expr) -> Value | None:
        factors = [as_index(self.word(argument)) for argument in expr.args]
        by_lane = [f for f in factors if f and f.variation is Uniformity.LANE]
        if None in factors or len(by_lane) != 1 or not may_be_an_index(by_lane[0]):
            return None
        side = 1 - factors.index(by_lane[0])
        factor = factors[side]
        assert factor
        if factor.constant is None:
            self.assumptions |= Assumption.LONG_ROWS
            return _SHARED
        is_signed = expr.args[1 - side].op is Op.SEXT
        scale = signed(factor.constant, BITS) if is_signed else factor.constant
        cases = by_lane[0].cases
        rises = (cases - cases[:, :1]).view(np.int32).astype(np.int64)
        scaled = (rises * scale >> BITS).astype(np.uint32)
        return values.of(scaled, 0, Uniformity.WARP, by_lane[0].family)

    def _high_sum(self, expr: Expr) -> Value | None:
        """The lanes have the same carry, or else it only rounds a quotient."""
        lows = (self.word(argument) for argument in expr.args)
        a, b = (self.word(argument, 1) for argument in expr.args)
        if not (isinstance(a, Value) and isinstance(b, Value)):
            return None
        if not all(isinstance(low, Strided) or as_index(low) for low in lows):
            return None
        total = values.add(a, b) if expr.op is Op.ADD else values.subtract(a, b)
        return values.add(total, _SHARED)

    def _scaled_quotient(self, expr: Expr) -> Value | None:
        """The last step of a division by multiplying. Any other shift may pick a lane's bit."""
        shifted, amount = (as_index(self.word(argument)) for argument in expr.args)
        if not (shifted and amount) or amount.variation is Uniformity.LANE:
            return None
        return _SHARED if Assumption.LONG_ROWS in shifted.assumptions else None
