"""Floating-point formats, and IEEE 754's operations on their bits."""

from __future__ import annotations

from typing import NamedTuple

from sassprobe.ir.expr import Expr, Op, const, make, select
from sassprobe.sass.datatypes import Rounding

NEAREST = Rounding.NEAREST


class Format(NamedTuple):
    """One with a sign, subnormals, infinities and NaNs. Operations take the four below."""

    exponent_bits: int
    fraction_bits: int

    def __str__(self) -> str:
        return f"e{self.exponent_bits}m{self.fraction_bits}"

    @property
    def width(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def sign_bit(self) -> int:
        return 1 << self.width - 1

    @property
    def infinity(self) -> int:
        return (1 << self.exponent_bits) - 1 << self.fraction_bits

    @property
    def nan(self) -> int:
        return self.sign_bit - 1

    def power_of_two(self, exponent: int) -> Expr:
        return const(exponent + self.bias << self.fraction_bits, self.width)

    def absolute(self, x: Expr) -> Expr:
        return x & self.sign_bit - 1

    def negated(self, x: Expr) -> Expr:
        return x ^ self.sign_bit

    def is_nan(self, x: Expr) -> Expr:
        return self.absolute(x).gt(self.infinity)

    def is_infinite(self, x: Expr) -> Expr:
        return self.absolute(x).eq(self.infinity)

    def is_zero(self, x: Expr) -> Expr:
        return self.absolute(x).eq(0)

    def flushed(self, x: Expr) -> Expr:
        """A subnormal becomes the zero of its sign."""
        return select((x & self.infinity).eq(0), x & self.sign_bit, x)

    def _apply(self, op: Op, width: int, rounding: Rounding, *args: Expr) -> Expr:
        if any(argument.width != self.width for argument in args):
            raise TypeError(f"{self} has {self.width} bits")
        return make(op, width, args, Mode(self, rounding))

    def add(self, a: Expr, b: Expr, rounding: Rounding = NEAREST) -> Expr:
        return self._apply(Op.FADD, self.width, rounding, a, b)

    def multiply(self, a: Expr, b: Expr, rounding: Rounding = NEAREST) -> Expr:
        return self._apply(Op.FMUL, self.width, rounding, a, b)

    def fma(self, a: Expr, b: Expr, c: Expr, rounding: Rounding = NEAREST) -> Expr:
        return self._apply(Op.FMA, self.width, rounding, a, b, c)

    def equal(self, a: Expr, b: Expr) -> Expr:
        return self._apply(Op.FEQ, 1, NEAREST, a, b)

    def less(self, a: Expr, b: Expr) -> Expr:
        return self._apply(Op.FLT, 1, NEAREST, a, b)

    def to_integral(self, x: Expr, rounding: Rounding = NEAREST) -> Expr:
        return self._apply(Op.FROUND, self.width, rounding, x)

    def to_integer(self, x: Expr, width: int, signed: bool, rounding: Rounding = NEAREST) -> Expr:
        return self._apply(Op.TO_SIGNED if signed else Op.TO_UNSIGNED, width, rounding, x)

    def from_integer(self, n: Expr, signed: bool, rounding: Rounding = NEAREST) -> Expr:
        op = Op.FROM_SIGNED if signed else Op.FROM_UNSIGNED
        return make(op, self.width, (n,), Mode(self, rounding))

    def convert(self, x: Expr, to: Format, rounding: Rounding = NEAREST) -> Expr:
        is_exact = to.exponent_bits >= self.exponent_bits and to.fraction_bits >= self.fraction_bits
        mode = Mode(self, NEAREST if is_exact else rounding, to)
        return make(Op.FCONVERT, to.width, (const(0, self.width).like(x),), mode)


class Mode(NamedTuple):
    format: Format  # of the floating-point arguments, or of the result if there are none
    rounding: Rounding
    target: Format | None = None  # of a conversion between formats

    def __str__(self) -> str:
        return f"{self.format} {self.rounding.name.lower()} {self.target or ''}".rstrip()


HALF, BFLOAT, SINGLE, DOUBLE = Format(5, 10), Format(8, 7), Format(8, 23), Format(11, 52)
FORMATS = {"F16": HALF, "BF16": BFLOAT, "F32": SINGLE, "F64": DOUBLE}
