"""Ranges and bounds as terms. They mean what they do for `equals`, in `distances.py`."""

from __future__ import annotations

import struct
from dataclasses import dataclass

from sassprobe.backends.layouts import Lane
from sassprobe.ir.expr import FALSE, Expr, const, select
from sassprobe.ir.floats import BFLOAT, DOUBLE, HALF, SINGLE, Format
from sassprobe.prover.terms import all_of
from sassprobe.rules.steps import Bounds
from sassprobe.sass.datatypes import Rounding

_FORMATS = {("f", 2): HALF, ("b", 2): BFLOAT, ("f", 4): SINGLE, ("f", 8): DOUBLE}


def rank(lane: Lane, bits: Expr) -> Expr:
    """As `Lane.rank`."""
    sign = 1 << bits.width - 1
    if lane.mantissa:
        return select(bits.sign, ~bits, bits ^ sign)
    return bits ^ sign if lane.kind == "i" else bits


def unrank(lane: Lane, place: Expr) -> Expr:
    sign = 1 << place.width - 1
    return select(place.sign, place ^ sign, ~place) if lane.mantissa else rank(lane, place)


def _double(number: float) -> Expr:
    return const(struct.unpack("<Q", struct.pack("<d", number))[0], 64)


def _distance(a: Expr, b: Expr) -> Expr:
    return select(a.lt(b), b - a, a - b)


def _beyond(error: Expr, reference: Expr, bounds: Bounds) -> Expr:
    """Of doubles. It also holds where only the rounding of `equals`' quotient would let it pass."""
    allowed = [_double(bounds["abs"])] if "abs" in bounds else []
    if "rel" in bounds:
        allowed.append(
            DOUBLE.multiply(_double(bounds["rel"]), DOUBLE.absolute(reference), Rounding.DOWN)
        )
    return all_of(DOUBLE.less(most, error) for most in allowed)


def _floats_exceed(of: Format, bounds: Bounds, a: Expr, b: Expr) -> Expr:
    x, y = of.absolute(a), of.absolute(b)
    is_same = a.eq(b) | (x | y).eq(0) | (of.is_nan(a) & of.is_nan(b))
    if bounds == {"ulp": 0}:
        return ~is_same
    ours, theirs = (side if of == DOUBLE else of.convert(side, DOUBLE) for side in (a, b))
    is_far = _beyond(DOUBLE.absolute(DOUBLE.add(ours, DOUBLE.negated(theirs))), theirs, bounds)
    if "ulp" in bounds:
        steps = int(min(bounds["ulp"], (1 << of.width) - 1))
        # A difference could have either sign, and then a sweep would have no interval for it.
        on_one_side = x.gt(y + steps) | y.gt(x + steps) if steps < of.sign_bit else FALSE
        is_far &= select(a.sign ^ b.sign, (x + y).gt(steps), on_one_side)
    return ~is_same & (x.ge(of.infinity) | y.ge(of.infinity) | is_far)


def _integers_exceed(lane: Lane, bounds: Bounds, a: Expr, b: Expr) -> Expr:
    steps = DOUBLE.from_integer(_distance(rank(lane, a), rank(lane, b)), signed=False)
    return a.ne(b) & _beyond(steps, DOUBLE.from_integer(b, lane.kind == "i"), bounds)


@dataclass(frozen=True, eq=False)
class Exceeding:
    """Calling it says whether a value is too far from the reference's. No two NaNs are."""

    lane: Lane
    bounds: Bounds

    @property
    def format(self) -> Format | None:
        return _FORMATS.get((self.lane.kind, self.lane.size))

    def __call__(self, value: Expr, reference: Expr) -> Expr:
        if self.format:
            return _floats_exceed(self.format, self.bounds, value, reference)
        return _integers_exceed(self.lane, self.bounds, value, reference)


def exceeding(lane: Lane, bounds: Bounds) -> Exceeding | None:
    """For a `Claim`."""
    return Exceeding(lane, bounds) if bounds else None
