"""MUFU, bit for bit. Its results are cut, not rounded, and it takes subnormals for zeros."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate

from sassprobe.ir.expr import Expr, Table, joined, select
from sassprobe.ir.floats import DOUBLE, FORMATS, SINGLE, Format
from sassprobe.sass.datatypes import F32, Rounding
from sassprobe.sass.operands import Kind, Operand
from sassprobe.semantics import reals
from sassprobe.semantics.interpolation import OFFSET_BITS, ONE, Interpolator
from sassprobe.semantics.lifting import Lifting, defines

LG2_CLEARED_BITS = 5
# For each exponent at which TANH interpolates: the low bits of the fraction that it does not use,
# and the high bits that choose a row.
TANH_BINADES = {
    -8: (6, 0), -7: (6, 0), -6: (6, 0), -5: (5, 1), -4: (5, 1), -3: (4, 2), -2: (4, 2), -1: (4, 2),
    0: (3, 3), 1: (2, 4), 2: (3, 3),
}  # fmt: skip

_DOUBLE_HIGH = Format(DOUBLE.exponent_bits, 20)  # the high word of a double
_FRACTION_BITS = SINGLE.fraction_bits
_UNIT = 1 << _FRACTION_BITS
_RCP, _RSQ, _SQRT, _EX2, _LG2, _SIN, _TANH = map(
    Interpolator, ("RCP", "RSQ", "SQRT", "EX2", "LG2", "SIN", "TANH")
)


def _fields(x: Expr, of: Format) -> tuple[Expr, Expr]:
    """The exponent without its bias, and the fraction in 23 bits."""
    fraction = x & (1 << of.fraction_bits) - 1
    exponent = (of.absolute(x) >> of.fraction_bits) - of.bias
    return exponent, fraction << _FRACTION_BITS - of.fraction_bits


def _scaled(total: Expr, top: int, exponent: Expr, of: Format) -> Expr:
    """A sum in [2^top, 2^(top + 1)], times 2^exponent. It is zero if it would be subnormal."""
    significand = (total >> ONE + top - of.fraction_bits).bits(0, 32)
    bits = (exponent + (top + of.bias - 1) << of.fraction_bits) + significand
    return select(bits.lt(1 << of.fraction_bits, signed=True), 0, bits)


def _normalised(total: Expr, exponent: Expr | int = 0) -> Expr:
    """Any sum that is not negative, times 2^exponent."""
    whole = SINGLE.from_integer(total, signed=True, rounding=Rounding.ZERO)
    return select(whole.eq(0), 0, whole + (whole.like(exponent) - ONE << _FRACTION_BITS))


def _with_edges(x: Expr, of: Format, result: Expr, at_zero: int, at_infinity: int) -> Expr:
    result = select((x & of.infinity).eq(0), at_zero, result)
    return select(of.is_infinite(x), at_infinity, result)


def _is_negative(x: Expr, of: Format) -> Expr:
    return x.sign & (x & of.infinity).ne(0)


def _reciprocal(x: Expr, of: Format = SINGLE) -> Expr:
    exponent, fraction = _fields(x, of)
    magnitude = _scaled(_RCP.at(fraction << 1), -1, -exponent, of)
    result = _with_edges(x, of, magnitude, of.infinity, 0) | (x & of.sign_bit)
    return select(of.is_nan(x), of.nan, result)


def _root(x: Expr, of: Format, is_reciprocal: bool) -> Expr:
    exponent, fraction = _fields(x, of)
    position, half = (exponent & 1) << _FRACTION_BITS | fraction, exponent.ashr(1)
    total = select(position.eq(0), 1 << ONE, (_RSQ if is_reciprocal else _SQRT).at(position))
    if is_reciprocal:
        magnitude = _with_edges(x, of, _scaled(total, -1, -half, of), of.infinity, 0)
    else:
        magnitude = _with_edges(x, of, _scaled(total, 0, half, of), 0, of.infinity)
    return select(of.is_nan(x) | _is_negative(x, of), of.nan, magnitude | (x & of.sign_bit))


def _fixed_point(x: Expr, fraction_bits: int) -> Expr:
    """The low word of |x| * 2^fraction_bits, cut to a whole number."""
    exponent, fraction = _fields(x, SINGLE)
    shift, significand = exponent + (fraction_bits - _FRACTION_BITS), fraction | _UNIT
    return select(shift.sign, significand >> -shift, significand << shift)


def _power_of_two(x: Expr) -> Expr:
    fixed = _fixed_point(x, _FRACTION_BITS)
    # A negative operand is complemented, which is one too low, unless it is a whole number.
    fixed = select(x.sign, select((fixed & _UNIT - 1).eq(0), -fixed, ~fixed), fixed)
    result = _scaled(_EX2.at(fixed & _UNIT - 1), 0, fixed.ashr(_FRACTION_BITS), SINGLE)
    is_huge = SINGLE.absolute(x).ge(SINGLE.power_of_two(7))
    result = select(is_huge, select(x.sign, 0, SINGLE.infinity), result)
    return select(SINGLE.is_nan(x), SINGLE.nan, result)


def _logarithm(x: Expr) -> Expr:
    exponent, fraction = _fields(x, SINGLE)
    total = (exponent.sext(64) << ONE) + _LG2.at(fraction)
    magnitude = (total ^ total.ashr(63)) & -1 << LG2_CLEARED_BITS
    result = _normalised(magnitude) | (exponent & SINGLE.sign_bit)
    result = select(x.eq(SINGLE.power_of_two(0)), 0, result)
    result = _with_edges(x, SINGLE, result, SINGLE.sign_bit | SINGLE.infinity, SINGLE.infinity)
    return select(SINGLE.is_nan(x) | _is_negative(x, SINGLE), SINGLE.nan, result)


def _sine(x: Expr, is_cosine: bool) -> Expr:
    """The operand is in turns."""
    quarters = _fixed_point(x, _FRACTION_BITS + 2) + is_cosine * _UNIT
    is_mirrored, is_negative = quarters.bit(_FRACTION_BITS), quarters.bit(_FRACTION_BITS + 1)
    magnitude = _normalised(_SIN.at(select(is_mirrored, ~quarters, quarters) & _UNIT - 1))
    is_negative = is_negative if is_cosine else is_negative ^ x.sign
    result = select(is_negative, SINGLE.negated(magnitude), magnitude)
    return select(SINGLE.absolute(x).ge(SINGLE.infinity), SINGLE.nan, result)


def _tanh_layouts() -> list[int]:
    """For each binade, the position at which its rows start, with its unused bits added."""
    starts = accumulate((1 << row_bits for _, row_bits in TANH_BINADES.values()), initial=0)
    layouts = zip(starts, TANH_BINADES.values(), strict=False)
    return [start << OFFSET_BITS | unused_bits for start, (unused_bits, _) in layouts]


_TANH_LAYOUTS = Table("TANH layouts", 32, _tanh_layouts)


def _tanh(x: Expr) -> Expr:
    exponent, fraction = _fields(x, SINGLE)
    least, most = min(TANH_BINADES), max(TANH_BINADES)
    layout = _TANH_LAYOUTS[exponent - least]
    total = _TANH.at((layout & -1 << OFFSET_BITS) + (fraction >> (layout & 31)))
    magnitude = _normalised(total, exponent.min(0, signed=True))
    magnitude = select(exponent.gt(most, signed=True), SINGLE.power_of_two(0), magnitude)
    result = select(exponent.lt(least, signed=True), x, magnitude | (x & SINGLE.sign_bit))
    return select(SINGLE.is_nan(x), SINGLE.nan, result)


_FUNCTIONS: dict[str, Callable[[Expr], Expr]] = {
    "RCP": _reciprocal,
    "RSQ": lambda x: _root(x, SINGLE, is_reciprocal=True),
    "SQRT": lambda x: _root(x, SINGLE, is_reciprocal=False),
    "EX2": _power_of_two,
    "LG2": _logarithm,
    "SIN": lambda x: _sine(x, is_cosine=False),
    "COS": lambda x: _sine(x, is_cosine=True),
    "TANH": _tanh,
}


def _cut(x: Expr, to: Format) -> Expr:
    """Towards zero, except that it overflows to an infinity."""
    narrow = SINGLE.convert(x, to, Rounding.ZERO)
    overflows = SINGLE.absolute(x).ge(SINGLE.power_of_two(to.bias + 1)) & ~SINGLE.is_nan(x)
    return select(overflows, (narrow & to.sign_bit) | to.infinity, narrow)


def _high_word(at: Lifting, operand: Operand) -> Expr:
    if operand.kind is Kind.REAL:
        return at.raw(operand, 64).bits(32, 32)
    return reals.real(at, operand, _DOUBLE_HIGH)


@defines("MUFU")
def _special_function(at: Lifting) -> None:
    (operand,) = at.sources
    if at.has("RCP64H"):
        at.result(_reciprocal(_high_word(at, operand), _DOUBLE_HIGH))
        return
    if at.has("RSQ64H"):
        at.result(_root(_high_word(at, operand), _DOUBLE_HIGH, is_reciprocal=True))
        return
    function = _FUNCTIONS[at.which(" ".join(_FUNCTIONS)) or at.refuse(str(at.operation.mnemonic))]
    of = at.type_among("F16 BF16 F16x2 BF16x2", F32)
    if of == F32:
        at.result(function(reals.real(at, operand, SINGLE)))
        return
    narrow = FORMATS[of.name]
    if of.elements == 1:
        values = [reals.real(at, operand, narrow)]
    else:
        values = at.value(operand).split(narrow.width)
    at.result(joined([_cut(function(narrow.convert(x, SINGLE)), narrow) for x in values]).zext(32))
