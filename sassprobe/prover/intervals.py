"""The least and the greatest value of a term, as unsigned bits, in many boxes of inputs at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from sassprobe.ir.expr import Expr, Op, Table
from sassprobe.ir.floats import Format, Mode
from sassprobe.prover.native import Row, on_rows
from sassprobe.prover.terms import ARITHMETIC, takes_floats
from sassprobe.toolkit.cache import Cache

WIDEST = 64  # of the terms that have intervals
_BITWISE = {Op.AND: np.bitwise_and, Op.OR: np.bitwise_or, Op.XOR: np.bitwise_xor}


class Interval(NamedTuple):
    """Each row has a 64-bit number for each box."""

    low: Row
    high: Row
    width: int
    # Of a float that arithmetic gives. It is known even where the sign is not.
    greatest_magnitude: Row | None = None

    @property
    def span(self) -> Row:
        return self.high - self.low

    @property
    def is_point(self) -> Row:
        return np.equal(self.low, self.high)

    @property
    def has_one_sign(self) -> Row:
        return np.less(self.low ^ self.high, 1 << self.width - 1)

    @property
    def varying(self) -> Row:
        """A mask of the bits that may differ within a box."""
        return with_lower_bits(self.low ^ self.high)

    @property
    def most(self) -> Row:
        """The greatest magnitude of a float."""
        mask = _ones(self.width - 1)
        known = mask if self.greatest_magnitude is None else self.greatest_magnitude
        return np.where(self.has_one_sign, self.high & mask, known)

    def is_within(self, least: int, greatest: int) -> Row:
        """Whether a float has one sign, and a magnitude between these."""
        mask = _ones(self.width - 1)
        return self.has_one_sign & (self.low & mask >= least) & (self.high & mask <= greatest)

    def where(self, holds: Row, other: Interval | None = None) -> Interval:
        """Elsewhere it is the other, or else any value."""
        low, high = other[:2] if other else (np.uint64(0), _ones(self.width))
        return self._replace(
            low=np.where(holds, self.low, low), high=np.where(holds, self.high, high)
        )


def _ones(width: int) -> np.uint64:
    return np.uint64((1 << width) - 1)


def with_lower_bits(row: Row) -> Row:
    """Every bit below a set bit is set too."""
    for distance in (1, 2, 4, 8, 16, 32):
        row = row | row >> distance
    return row


def evaluated(term: Expr, arguments: Sequence[Row], store: Cache) -> Row:
    """The term's operator, on rows of 64-bit numbers."""
    pairs = zip(arguments, term.args, strict=True)
    rows = [row.astype(np.uint32) if argument.width <= 32 else row for row, argument in pairs]
    return on_rows(term, rows, store).astype(np.uint64, copy=False)


def interval_of(term: Expr, args: Sequence[Interval], store: Cache) -> Interval:
    """It holds the term's value wherever the arguments' intervals hold theirs."""

    def at(*rows: Row) -> Row:
        return evaluated(term, rows, store)

    if isinstance(term.detail, Mode):
        return _of_float_operator(term, args, at)
    if (found := _of_integer_operator(term, args)) is not None:
        return found
    values = at(*(argument.low for argument in args))
    are_points = reduce(np.logical_and, (argument.is_point for argument in args))
    otherwise = _product(args[0], args[1]) if term.op is Op.MUL else None
    return Interval(values, values, term.width).where(are_points, otherwise)


def _of_integer_operator(term: Expr, args: Sequence[Interval]) -> Interval | None:
    a, b, width, mask = args[0], args[-1], term.width, (1 << term.width) - 1
    match term.op:
        case Op.ADD:
            return _starting(a.low + b.low, width, a.span, b.span)
        case Op.SUB:
            return _starting(a.low - b.high, width, a.span, b.span)
        case Op.NOT:
            return _inverted(a)
        case Op.AND if a.greatest_magnitude is not None and term.args[1].value == mask >> 1:
            magnitude = Interval(np.zeros_like(a.low), a.greatest_magnitude, width)
            return _bitwise(term.op, a, b).where(a.has_one_sign, magnitude)
        case Op.XOR if a.greatest_magnitude is not None and term.args[1].value == mask // 2 + 1:
            return _bitwise(term.op, a, b)._replace(greatest_magnitude=a.greatest_magnitude)
        case Op.AND | Op.OR | Op.XOR:
            return _bitwise(term.op, a, b)
        case Op.SHL:
            low = a.low << b.low & _ones(width)
            fits = b.is_point & (a.span <= _ones(width) - low >> b.low)
            return Interval(low, low + (a.span << b.low), width).where(fits)
        case Op.LSHR:
            return _shifted_right(a, b)
        case Op.ASHR:
            negative = _inverted(_shifted_right(_inverted(a), b))
            either = negative.where(a.low >> width - 1 == 1, _shifted_right(a, b))
            return either.where(a.has_one_sign)
        case Op.EXTRACT:
            low = a.low >> term.detail
            return _starting(low, width, (a.high >> term.detail) - low)
        case Op.ZEXT:
            return Interval(a.low, a.high, width)
        case Op.SEXT:
            added = _ones(width) - _ones(a.width)
            low, high = (end + (end >> a.width - 1) * added for end in (a.low, a.high))
            return Interval(low, high, width)
        case Op.CONCAT:
            return Interval(a.low << b.width | b.low, a.high << b.width | b.high, width)
        case Op.SELECT:
            return _chosen(a, args[1], b)
        case Op.EQ:
            overlap = (a.low <= b.high) & (b.low <= a.high)
            return _truth(overlap & a.is_point & b.is_point, overlap)
        case Op.ULT | Op.SLT:
            if term.op is Op.SLT:
                a, b = (_starting(x.low + (1 << x.width - 1), x.width, x.span) for x in (a, b))
            return _truth(a.high < b.low, a.low < b.high)
        case Op.LOOKUP:
            least_from, greatest_until = _extremes_of(term.detail)
            first, last = (np.minimum(end, len(least_from) - 1) for end in (a.low, a.high))
            entries = _entries(term.detail)[first]
            between = Interval(least_from[first], greatest_until[last], width)
            return Interval(entries, entries, width).where(first == last, between)
    return None


def _chosen(condition: Interval, a: Interval, b: Interval) -> Interval:
    hull = Interval(np.minimum(a.low, b.low), np.maximum(a.high, b.high), a.width)
    either = hull.where(~condition.is_point, a.where(condition.low == 1, b))
    if a.greatest_magnitude is None and b.greatest_magnitude is None:
        return either
    most = np.maximum(a.most * condition.high, b.most * (1 - condition.low))
    return either._replace(greatest_magnitude=most)


def _truth(must: Row, may: Row) -> Interval:
    return Interval(must.astype(np.uint64), may.astype(np.uint64), 1)


def _starting(low: Row, width: int, *spans: Row) -> Interval:
    """From a number that is taken modulo 2^width. Any value, if the spans wrap around."""
    low = high = low & _ones(width)
    fits = np.ones(len(low), bool)
    for span in spans:
        fits &= span <= _ones(width) - high
        high = high + span
    return Interval(low, high, width).where(fits)


def _inverted(a: Interval) -> Interval:
    return Interval(a.high ^ _ones(a.width), a.low ^ _ones(a.width), a.width)


def _shifted_right(a: Interval, amount: Interval) -> Interval:
    return Interval(a.low >> amount.high, a.high >> amount.low, a.width)


def _bitwise(op: Op, a: Interval, b: Interval) -> Interval:
    in_a, in_b, apply = a.varying, b.varying, _BITWISE[op]
    if op is Op.XOR:
        low, high = (a.low ^ b.low) & ~(in_a | in_b), a.low ^ b.low | in_a | in_b
    else:
        low, high = apply(a.low & ~in_a, b.low & ~in_b), apply(a.low | in_a, b.low | in_b)
    if op is Op.OR:
        low = np.maximum(low, np.maximum(a.low, b.low))
    # A constant that treats all the varying bits alike keeps their order, or reverses it.
    varying = in_a | in_b
    met = np.where(b.is_point, b.low, a.low) & varying
    is_monotone = (a.is_point | b.is_point) & ((met == 0) | (met == varying))
    ends = apply(a.low, b.low), apply(a.high, b.high)
    between = Interval(np.minimum(*ends), np.maximum(*ends), a.width)
    return between.where(is_monotone, Interval(low, high, a.width))


def _product(a: Interval, b: Interval) -> Interval:
    """A factor whose sign is set throughout a box is taken as negative, which is nearer to 0."""
    factors, size = [], np.ones(len(a.low))
    for x in (a, b):
        extension = (x.low >> x.width - 1) * ~_ones(x.width)
        factors.append([(end | extension).view(np.int64) for end in (x.low, x.high)])
        is_ordered = factors[-1][0] <= factors[-1][1]
        size = size * np.where(is_ordered, np.abs(np.array(factors[-1], float)).max(0), 2.0**64)
    corners = np.array([x * y for x, y in product(*factors)])
    low, high = corners.min(0).view(np.uint64), corners.max(0).view(np.uint64)
    return _starting(low, a.width, high - low).where(np.less(size, 2.0**62))


@cache
def _entries(table: Table) -> Row:
    return np.array(table.entries, np.uint64)


@cache
def _extremes_of(table: Table) -> tuple[Row, Row]:
    """The least entry from each index on, and the greatest up to it."""
    entries = _entries(table)
    return np.minimum.accumulate(entries[::-1])[::-1], np.maximum.accumulate(entries)


def _of_float_operator(term: Expr, args: Sequence[Interval], at: Callable[..., Row]) -> Interval:
    """The result is monotone in each argument, for every rounding, so its extremes are at corners.

    While no argument changes its sign, so are the zeros and infinities that make a NaN.
    """
    of: Format = term.detail.format
    is_valid, has_nan = args[0].has_one_sign, np.zeros(len(args[0].low), bool)
    for x in args if takes_floats(term) else ():
        is_valid &= x.is_within(0, of.infinity)
        has_nan |= x.is_within(of.infinity + 1, of.nan)
    ends = [[x.low] if x.is_point.all() else [x.low, x.high] for x in args]
    if term.op in ARITHMETIC and not is_valid.all():  # as after the residual of a Newton step
        is_valid |= reduce(np.logical_and, (x.most < of.infinity for x in args))
        ends = [_signed_ends(x, of) if len(e) > 1 else e for x, e in zip(args, ends, strict=True)]
    corners = [at(*corner) for corner in product(*ends)]
    found = Interval(reduce(np.minimum, corners), reduce(np.maximum, corners), term.width)
    if term.op is Op.FEQ and term.args[0] is not term.args[1]:
        a, b = args  # If their bits are apart, they are equal only as zeros, which are corners.
        are_apart = (a.high < b.low) | (b.high < a.low)
        return found.where(has_nan | is_valid & (are_apart | a.is_point & b.is_point))
    if term.op is Op.FEQ:
        return _truth(is_valid, ~has_nan)
    if term.width == 1 or term.op in (Op.TO_SIGNED, Op.TO_UNSIGNED):
        return found.where(has_nan | is_valid & found.has_one_sign)
    mask = _ones(term.width - 1)
    greatest = np.where(is_valid, reduce(np.maximum, (corner & mask for corner in corners)), mask)
    is_known = has_nan | is_valid & found.has_one_sign
    return found.where(is_known)._replace(greatest_magnitude=greatest)


def _signed_ends(x: Interval, of: Format) -> list[Row]:
    ends = (x.low, x.most), (x.high, x.most | of.sign_bit)
    return [np.where(x.has_one_sign, own, widest) for own, widest in ends]
