"""How tensor cores read their elements, and how each arch adds up the products."""

from __future__ import annotations

from typing import NamedTuple

from sassprobe.ir.floats import BFLOAT, HALF, SINGLE, Format
from sassprobe.sass.datatypes import DataType, Rounding
from sassprobe.sass.kinds import Mma, Scope


class Real(NamedTuple):
    format: Format
    specials: int  # how many of the greatest magnitudes are an infinity or a NaN
    padding: int = 0  # low bits, which are ignored


REALS = {
    "F32": Real(SINGLE, 1 << 23),
    "TF32": Real(Format(8, 10), 1 << 10, padding=13),
    "BF16": Real(BFLOAT, 1 << 7),
    "F16": Real(HALF, 1 << 10),
    "E5M2": Real(Format(5, 2), 1 << 2),
    "E4M3": Real(Format(4, 3), 1),
    "E3M2": Real(Format(3, 2), 0),
    "E2M3": Real(Format(2, 3), 0),
    "E2M1": Real(Format(2, 1), 0, padding=2),
}


def stored_bits(of: DataType) -> int:
    return of.bits if of.is_integer else max(of.bits, 8)


class RealSum(NamedTuple):
    """A result is a chain of blocks along K. Each adds some exact products to the running sum.

    A product's exponent is the sum of its factors', a subnormal has its format's least, and a zero
    has none. The terms are aligned to the greatest exponent, cut towards zero, added exactly, and
    rounded once. A zero result is +0, an overflow is an infinity, and a NaN has all bits but the
    sign.
    """

    block: int  # products
    aligned_bits: int  # the fraction bits that a term keeps
    least_exponent: int  # to which terms are aligned
    result_bits: int  # the fraction bits that the result keeps
    rounding: Rounding


class IntegerSum(NamedTuple):
    """It is exact, and then wraps or saturates."""

    saturates: bool
    counts_differences: bool  # of bits, as XOR does. Their products are their AND.


def real_sum(mma: Mma, sm: int) -> RealSum:
    bits, result = stored_bits(mma.a), REALS[mma.accumulator.name].format
    block_bits, aligned_bits, headroom = (256, 25, 7) if sm >= 90 else (128, 24, 6)
    if bits == 8 and (sm == 89 or mma.scope is Scope.WARPGROUP):
        aligned_bits = 13
    return RealSum(
        block=block_bits // bits,
        aligned_bits=aligned_bits,
        least_exponent=1 - result.bias - headroom,
        result_bits=min(result.fraction_bits, aligned_bits),
        rounding=Rounding.NEAREST if result == HALF else Rounding.ZERO,
    )
