"""Floating-point work that processors lack, in terms of work that they have."""

from __future__ import annotations

from collections.abc import Sequence

from sassprobe.ir.expr import FALSE, Expr, Op, make, select, walk
from sassprobe.ir.floats import BFLOAT, DOUBLE, HALF, SINGLE, Format, Mode
from sassprobe.sass.datatypes import Rounding

_NARROW = (HALF, BFLOAT)


def narrowed(x: Expr, source: Format, to: Format, rounding: Rounding) -> Expr:
    """A finite number's magnitude, rounded to a narrower format, in an expression of x's width.

    The exponent is not limited above, so the caller decides what overflow gives.
    """
    magnitude, fraction_bits = source.absolute(x), source.fraction_bits
    exponent = (magnitude >> fraction_bits).max(1)
    least = source.bias - to.bias + 1  # the source's exponent for the least normal result
    is_subnormal = exponent.lt(least) if least > 1 else FALSE
    # Taking the exponent down to the result's leaves the implicit bit of a subnormal in place.
    scaled = magnitude - (select(is_subnormal, exponent, least) - 1 << fraction_bits)
    extra = select(is_subnormal, least - exponent, 0).min(to.fraction_bits + 2)
    dropped = extra + (fraction_bits - to.fraction_bits)
    all_dropped = (x.like(1) << dropped) - 1
    if rounding is Rounding.NEAREST:
        scaled += (all_dropped >> 1) + (scaled >> dropped & 1)
    elif rounding is not Rounding.ZERO:
        scaled += select(_rounds_away(x, rounding), all_dropped, 0)
    return scaled >> dropped


def _rounds_away(x: Expr, rounding: Rounding) -> Expr:
    return x.sign if rounding is Rounding.DOWN else ~x.sign


def to_narrow(x: Expr, source: Format, to: Format, rounding: Rounding) -> Expr:
    """A conversion to a format with fewer bits of fraction, in integer operations."""
    largest = x.like(to.infinity if rounding is Rounding.NEAREST else to.infinity - 1)
    if rounding in (Rounding.DOWN, Rounding.UP):
        largest += _rounds_away(x, rounding).zext(x.width)
    finite = narrowed(x, source, to, rounding).min(largest)
    signed = select(source.is_infinite(x), to.infinity, finite) | (
        x >> x.width - to.width & to.sign_bit
    )
    return select(source.is_nan(x), to.nan, signed).bits(0, to.width)


def _to_single(x: Expr, source: Format) -> Expr:
    """A NaN stays one, with any payload."""
    wide = x.zext(32)
    if source == BFLOAT:
        return wide << 16
    magnitude = (wide & source.nan) << SINGLE.fraction_bits - source.fraction_bits
    rebias = SINGLE.bias - source.bias << SINGLE.fraction_bits
    # A subnormal is what the least normal number exceeds when given its fraction.
    least = SINGLE.power_of_two(1 - source.bias)
    subnormal = SINGLE.add(magnitude | least, SINGLE.negated(least))
    exponent = wide & source.infinity
    finite = select(exponent.eq(0), subnormal, magnitude + rebias)
    unsigned = select(exponent.eq(source.infinity), magnitude | SINGLE.infinity, finite)
    return unsigned | (wide & source.sign_bit) << 16


def _sum_rounded_to_odd(a: Expr, b: Expr, rounding: Rounding) -> Expr:
    """A double from which rounding once more gives what rounding the exact sum would."""

    def minus(x: Expr, y: Expr) -> Expr:
        return DOUBLE.add(x, DOUBLE.negated(y))

    total = DOUBLE.add(a, b)
    part_of_b = minus(total, a)
    error = DOUBLE.add(minus(a, minus(total, part_of_b)), minus(b, part_of_b))
    is_inexact = DOUBLE.less(error.like(0), DOUBLE.absolute(error))
    truncated = total - ((total ^ error) >> 63)
    if rounding is Rounding.DOWN:  # then an exact zero is negative, unless both terms are positive
        total = select(DOUBLE.is_zero(total), (a | b) & DOUBLE.sign_bit, total)
    return select(is_inexact, truncated | 1, total)


def _integer_rounded_to_odd(n: Expr, is_signed: bool) -> Expr:
    """As a double. Of a large integer, the lowest 11 bits become one sticky bit."""
    if n.width > 32:
        n = n.extend(64, is_signed)
        is_large = (n + (1 << 53)).ge(1 << 54) if is_signed else n.ge(1 << 53)
        n = select(is_large, (n | (n & 0x7FF) + 0x7FF) & ~0x7FF, n)
    return DOUBLE.from_integer(n, is_signed)


def _lowered(op: Op, width: int, args: tuple[Expr, ...], mode: Mode) -> Expr:
    of, rounding, target = mode
    if op is Op.FCONVERT and target:
        x, source = (_to_single(args[0], of), SINGLE) if of in _NARROW else (args[0], of)
        if target in _NARROW:
            return to_narrow(x, source, target, rounding)
        is_same = source == target
        return (
            select(source.is_nan(x), source.nan, x)
            if is_same
            else source.convert(x, target, rounding)
        )
    if of not in _NARROW:
        return make(op, width, args, mode)
    if op in (Op.FROM_SIGNED, Op.FROM_UNSIGNED):
        double = _integer_rounded_to_odd(args[0], op is Op.FROM_SIGNED)
        return to_narrow(double, DOUBLE, of, rounding)
    singles = tuple(_to_single(argument, of) for argument in args)
    if op is Op.FROUND:
        return to_narrow(SINGLE.to_integral(singles[0], rounding), SINGLE, of, Rounding.ZERO)
    if op not in (Op.FADD, Op.FMUL, Op.FMA):
        return make(op, width, singles, Mode(SINGLE, rounding))
    terms = [SINGLE.convert(single, DOUBLE) for single in singles]
    if op is not Op.FADD:  # the product of two narrow numbers is exact
        terms[:2] = [DOUBLE.multiply(terms[0], terms[1])]
    exact = terms[0] if op is Op.FMUL else _sum_rounded_to_odd(terms[0], terms[1], rounding)
    return to_narrow(exact, DOUBLE, of, rounding)


def without_narrow_floats(roots: Sequence[Expr]) -> list[Expr]:
    """The same values, by floating-point operations on singles and doubles alone."""
    new: dict[Expr, Expr] = {}
    for expr in walk(roots):
        args = tuple([new[argument] for argument in expr.args])
        if isinstance(expr.detail, Mode):
            new[expr] = _lowered(expr.op, expr.width, args, expr.detail)
        else:
            new[expr] = expr if args == expr.args else make(expr.op, expr.width, args, expr.detail)
    return [new[root] for root in roots]
