"""What each operator gives for numbers. This defines them; every engine is tested against it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from sassprobe.ir.expr import Op
from sassprobe.ir.floats import Format, Mode
from sassprobe.sass.datatypes import Rounding

_Real = Fraction | float  # only an infinity or a NaN is a float
_TO_WHOLE: dict[Rounding, Callable[[Fraction], int]] = {
    Rounding.NEAREST: round,
    Rounding.ZERO: math.trunc,
    Rounding.DOWN: math.floor,
    Rounding.UP: math.ceil,
}


def signed(number: int, width: int) -> int:
    return number - (number >> width - 1 << width)


def evaluate(op: Op, width: int, args: Sequence[int], widths: Sequence[int], detail: Any) -> int:
    """`widths` are the arguments'."""
    if isinstance(detail, Mode):
        result = _float_result(op, width, args, widths[0], detail)
    else:
        result = _integer_result(op, args, widths, detail)
    return result & (1 << width) - 1


def _integer_result(op: Op, args: Sequence[int], widths: Sequence[int], detail: Any) -> int:
    a, b, width = args[0], args[-1], widths[0]
    match op:
        case Op.ADD:
            return a + b
        case Op.SUB:
            return a - b
        case Op.MUL:
            return a * b
        case Op.AND:
            return a & b
        case Op.OR:
            return a | b
        case Op.XOR:
            return a ^ b
        case Op.NOT:
            return ~a
        case Op.SHL:
            return a << min(b, width)
        case Op.LSHR:
            return a >> min(b, width)
        case Op.ASHR:
            return signed(a, width) >> min(b, width)
        case Op.EXTRACT:
            return a >> int(detail)
        case Op.ZEXT:
            return a
        case Op.SEXT:
            return signed(a, width)
        case Op.CONCAT:
            return a << widths[1] | b
        case Op.SELECT:
            return args[1] if a else args[2]
        case Op.EQ:
            return a == b
        case Op.ULT:
            return a < b
        case Op.SLT:
            return signed(a, width) < signed(b, width)
        case Op.POPCOUNT:
            return a.bit_count()
        case Op.LEADING_ZEROS:
            return width - a.bit_length()
        case Op.REVERSE:
            return int(f"{a:0{width}b}"[::-1], 2)
        case Op.LOOKUP:
            return int(detail.entries[min(a, len(detail.entries) - 1)])
    raise ValueError(f"{op} has no arguments")


def real(bits: int, of: Format) -> _Real:
    """The number that some bits stand for. It does not keep the sign of a zero."""
    magnitude, sign = bits & of.sign_bit - 1, -1 if bits & of.sign_bit else 1
    if magnitude >= of.infinity:
        return sign * math.inf if magnitude == of.infinity else math.nan
    exponent, fraction = divmod(magnitude, 1 << of.fraction_bits)
    significand = fraction + (1 << of.fraction_bits if exponent else 0)
    return sign * significand * Fraction(2) ** (max(exponent, 1) - of.bias - of.fraction_bits)


def rounded(exact: _Real, to: Format, rounding: Rounding, zero_is_negative: bool = False) -> int:
    if isinstance(exact, float):
        return to.nan if math.isnan(exact) else to.infinity | (to.sign_bit if exact < 0 else 0)
    if not exact:
        return to.sign_bit if zero_is_negative else 0
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    if abs(exact) < Fraction(2) ** exponent:
        exponent -= 1
    exponent = max(exponent, 1 - to.bias)
    significand = abs(_TO_WHOLE[rounding](exact / Fraction(2) ** (exponent - to.fraction_bits)))
    magnitude = (exponent + to.bias - 1 << to.fraction_bits) + significand
    reaches_infinity = rounding in (Rounding.NEAREST, Rounding.DOWN if exact < 0 else Rounding.UP)
    largest = to.infinity if reaches_infinity else to.infinity - 1
    return min(magnitude, largest) | (to.sign_bit if exact < 0 else 0)


def _combined(operation: Callable[[Any, Any], _Real], a: _Real, b: _Real) -> _Real:
    """Beside an infinity only a finite number's sign matters, and it may not fit a float."""
    if isinstance(a, float) or isinstance(b, float):
        a, b = (x if isinstance(x, float) else float((x > 0) - (x < 0)) for x in (a, b))
    return operation(a, b)


def _sum(a: _Real, a_is_negative: bool, b: _Real, b_is_negative: bool, mode: Mode) -> int:
    signs = a_is_negative, b_is_negative
    zero_is_negative = any(signs) if mode.rounding is Rounding.DOWN else all(signs)
    return rounded(
        _combined(lambda x, y: x + y, a, b), mode.format, mode.rounding, zero_is_negative
    )


def _float_result(op: Op, width: int, args: Sequence[int], source_width: int, mode: Mode) -> int:
    of, rounding = mode.format, mode.rounding
    if op in (Op.FROM_SIGNED, Op.FROM_UNSIGNED):
        whole = signed(args[0], source_width) if op is Op.FROM_SIGNED else args[0]
        return rounded(Fraction(whole), of, rounding)
    x = [real(bits, of) for bits in args]
    negative = [bool(bits & of.sign_bit) for bits in args]
    match op:
        case Op.FADD:
            return _sum(x[0], negative[0], x[1], negative[1], mode)
        case Op.FMUL | Op.FMA:
            product = _combined(lambda a, b: a * b, x[0], x[1])
            if op is Op.FMUL:
                return rounded(product, of, rounding, negative[0] != negative[1])
            return _sum(product, negative[0] != negative[1], x[2], negative[2], mode)
        case Op.FEQ:
            return x[0] == x[1]
        case Op.FLT:
            return x[0] < x[1]
        case Op.FCONVERT:
            return rounded(x[0], mode.target or of, rounding, negative[0])
    integral = x[0] if isinstance(x[0], float) else Fraction(_TO_WHOLE[rounding](x[0]))
    if op is Op.FROUND:
        return rounded(integral, of, rounding, negative[0])
    least = -(1 << width - 1) if op is Op.TO_SIGNED else 0
    is_nan = isinstance(integral, float) and math.isnan(integral)
    return 0 if is_nan else int(min(max(integral, least), least + (1 << width) - 1))
