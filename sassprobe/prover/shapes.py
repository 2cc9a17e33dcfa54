"""Which boxes of inputs are alike, as the binades of a float are to a product.

A term's shape in a box is a number for the function `value at input i - value at input 0`, modulo
its width. Where the numbers are equal, so are the functions. In general a shape follows from the
arguments' shapes and first values. The rules here say when less of those first values matters.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import count
from typing import NamedTuple

import numpy as np

from sassprobe.ir.expr import Expr, Op
from sassprobe.ir.floats import NEAREST, Format, Mode
from sassprobe.prover.intervals import Interval, evaluated, interval_of, with_lower_bits
from sassprobe.prover.native import Row
from sassprobe.prover.smt import result_format
from sassprobe.prover.terms import takes_floats
from sassprobe.sass.datatypes import Rounding
from sassprobe.toolkit.cache import Cache

CONSTANT, COUNTING = 0, 1  # the shapes of a constant, and of the input


class Shaped(NamedTuple):
    """A term, in each box."""

    interval: Interval
    first: Row  # its value at the box's first input
    shape: Row

    @property
    def is_constant(self) -> Row:
        return np.equal(self.shape, CONSTANT)


# Where it holds, and all that the shape then depends on, besides the arguments' shapes.
Dependence = tuple[Row | bool, Sequence[Row]]
# Where it holds, and the shape that the term then has.
Likeness = tuple[Row, Row | int]


class Shapes:
    def __init__(self, store: Cache) -> None:
        self._store, self._numbers = store, count(COUNTING + 1)

    def of(self, term: Expr, args: Sequence[Shaped]) -> Shaped:
        interval = interval_of(term, [x.interval for x in args], self._store)
        first = evaluated(term, [x.first for x in args], self._store)
        # For each box: the rule, the arguments' shapes, and what else matters by that rule.
        keys = np.zeros((1 + len(args) + 2 * len(args), len(first)), np.uint64)
        keys[1 : 1 + len(args)] = [x.shape for x in args]
        rules = (True, [x.first for x in args]), *_dependences(term, args, interval)
        for number, (holds, rows) in enumerate(rules):
            rest = np.zeros((2 * len(args), len(first)), np.uint64)
            for at, row in enumerate(rows):
                rest[at] = row
            np.copyto(keys[0], number, where=holds)
            np.copyto(keys[1 + len(args) :], rest, where=holds)
        listed = np.ascontiguousarray(keys.T).view(f"V{8 * len(keys)}").ravel().tolist()
        numbers = dict(zip(listed, self._numbers, strict=False))
        shape = np.array([numbers[key] for key in listed], np.uint64)
        for holds, same in (*_likenesses(term, args), (interval.is_point, CONSTANT)):
            shape = np.where(holds, same, shape)
        shape[reduce(np.logical_and, (x.is_constant for x in args))] = CONSTANT
        interval = interval.where(shape != CONSTANT, Interval(first, first, term.width))
        return Shaped(interval, first, shape)


def _dependences(term: Expr, args: Sequence[Shaped], result: Interval) -> Iterator[Dependence]:
    """Where several hold, the last is taken."""
    op, a, b = term.op, args[0], args[-1]
    if op in (Op.ADD, Op.SUB, Op.NOT):
        yield True, []
    elif op in (Op.MUL, Op.SHL):
        yield b.is_constant, [b.first]
    elif op is Op.AND:
        yield b.is_constant, [b.first, a.first & with_lower_bits(b.first)]
    elif op is Op.LSHR:
        dropped = a.first - (a.first >> b.first << b.first)
        yield b.is_constant & a.interval.has_one_sign, [b.first, dropped]
    elif op in (Op.EXTRACT, Op.ZEXT):
        yield a.interval.has_one_sign, [a.first & (1 << (term.detail or 0)) - 1]
    elif op is Op.SELECT:
        yield True, [a.first, args[1].first - b.first]
    elif op in (Op.EQ, Op.ULT, Op.SLT, Op.FEQ, Op.FLT):
        sign = a.first >> term.args[0].width - 1 if op is Op.FLT else np.zeros_like(a.first)
        yield _compare_as_bits(term, a, b), [a.first - b.first, sign]
    elif takes_floats(term) and (to := result_format(term)):
        yield from _of_rounded(term, args, result, to)


def _compare_as_bits(term: Expr, a: Shaped, b: Shaped) -> Row:
    """Whether both have one and the same sign, so that only their difference matters."""
    width = term.args[0].width
    greatest = term.detail.format.infinity if takes_floats(term) else (1 << width - 1) - 1
    are_numbers = a.interval.is_within(0, greatest) & b.interval.is_within(0, greatest)
    holds: Row = are_numbers & ((a.first ^ b.first) >> width - 1 == 0)
    return holds


def _of_rounded(
    term: Expr, args: Sequence[Shaped], result: Interval, to: Format
) -> Iterator[Dependence]:
    """Rounding is the same for both signs, unless it is up or down, and in all normal binades."""
    mode: Mode = term.detail
    of, has_addend = mode.format, term.op in (Op.FADD, Op.FMA)
    signs = [x.first >> of.width - 1 for x in args]
    cancels = reduce(np.bitwise_xor, signs) * np.uint64(has_addend)
    if mode.rounding in (Rounding.DOWN, Rounding.UP):
        cancels = reduce(lambda high, low: high << 1 | low, signs)
    magnitudes = [x.first & of.nan for x in args]

    def all_within(least: int, greatest: int) -> Row:
        return reduce(np.logical_and, (x.interval.is_within(least, greatest) for x in args))

    yield all_within(0, of.infinity) & result.is_within(0, to.infinity), [cancels, *magnitudes]
    if term.op is not Op.FROUND:
        exponents = [magnitude >> of.fraction_bits for magnitude in magnitudes]
        gap = (sum(exponents[:-1]) - exponents[-1]) * np.uint64(has_addend)
        fractions = [magnitude & (1 << of.fraction_bits) - 1 for magnitude in magnitudes]
        # The least and the greatest normal number may stand for an underflow or an overflow.
        is_normal = result.is_within((1 << to.fraction_bits) + 1, to.infinity - 2)
        are_normal = all_within(1 << of.fraction_bits, of.infinity - 1)
        yield are_normal & is_normal, [cancels << 32 ^ gap & 0xFFFFFFFF, *fractions]


def _likenesses(term: Expr, args: Sequence[Shaped]) -> Iterator[Likeness]:
    op, a, b = term.op, args[0], args[-1]
    if op is Op.ADD:
        yield from ((b.is_constant, a.shape), (a.is_constant, b.shape))
    elif op is Op.SUB:
        yield from ((b.is_constant, a.shape), (a.shape == b.shape, CONSTANT))
    elif op in (Op.AND, Op.OR, Op.XOR):
        for x, mask in ((a, b), (b, a)):
            changed = ~mask.first if op is Op.AND else mask.first
            yield mask.is_constant & (changed & x.interval.varying == 0), x.shape
    elif op is Op.SELECT:
        yield a.is_constant, np.where(a.first, args[1].shape, b.shape)
    elif op in (Op.EQ, Op.ULT, Op.SLT, Op.FEQ, Op.FLT):
        yield _compare_as_bits(term, a, b) & (a.shape == b.shape), CONSTANT
    elif op is Op.FROUND:
        of = term.detail.format
        yield a.interval.is_within(of.power_of_two(of.fraction_bits).detail, of.infinity), a.shape
    elif op is Op.FMA:
        yield _is_absorbed(term.detail, args[:2], b), b.shape
    elif op is Op.FADD:
        of = term.detail.format
        yield _is_absorbed(term.detail, [a], b), b.shape
        yield _is_absorbed(term.detail, [b], a), a.shape
        are_opposite = (a.shape == b.shape) & (a.first ^ b.first == of.sign_bit)
        yield are_opposite & a.interval.is_within(0, of.infinity - 1), CONSTANT


def _is_absorbed(mode: Mode, factors: Sequence[Shaped], addend: Shaped) -> Row:
    """Whether their product is zero, or under a quarter of the last place of a nonzero addend."""
    of = mode.format

    def exponent(bits: Row) -> Row:
        return ((bits & of.nan) >> of.fraction_bits).astype(np.int64) - of.bias

    are_finite = addend.interval.is_within(1, of.infinity - 1)
    is_zero = np.zeros_like(are_finite)
    above, sign = 0, addend.first  # the product is below 2^above
    for factor in factors:
        are_finite &= factor.interval.is_within(0, of.infinity - 1)
        is_zero |= factor.interval.is_within(0, 0)
        above, sign = above + exponent(factor.interval.high) + 1, sign ^ factor.first
    is_small = above <= exponent(addend.interval.low) - of.fraction_bits - 2
    if mode.rounding is not NEAREST:
        is_small &= (sign & of.sign_bit == 0) & (mode.rounding is Rounding.ZERO)
    absorbed: Row = are_finite & (is_zero | is_small)
    return absorbed
