"""Conversions of one value between integers and the IEEE formats."""

from __future__ import annotations

from sassprobe.ir.expr import Expr, select
from sassprobe.ir.floats import DOUBLE, FORMATS, Format
from sassprobe.sass.datatypes import DataType
from sassprobe.sass.kinds import Conversion
from sassprobe.sass.operands import Kind
from sassprobe.semantics import reals
from sassprobe.semantics.lifting import Lifting, defines


def conversion_of(at: Lifting) -> Conversion:
    kind = at.kind(Conversion)
    at.accept(f"{kind.source.name} {kind.result.name}")
    return kind


def _format(at: Lifting, of: DataType) -> Format:
    return FORMATS.get(str(of)) or at.refuse(f"{at.operation.opcode}.{of}")


def _widened(x: Expr, is_signed: bool = False) -> Expr:
    """To a whole register."""
    return x.extend(max(x.width, 32), is_signed)


def _source(at: Lifting, of: Format) -> Expr:
    (operand,) = at.sources
    return reals.flushed_if(at.has("FTZ"), reals.real(at, operand, of), of)


def _carried_nan(x: Expr, source: Format, to: Format) -> Expr:
    """The sign of a NaN, and as much of its payload as fits."""
    wide = x.zext(64) << 64 - source.width
    payload = wide << 1 + source.exponent_bits >> 64 - to.fraction_bits
    sign = wide >> 64 - to.width & to.sign_bit
    return reals.quieted((sign | payload).bits(0, to.width) | to.infinity, to)


@defines("F2F UF2F")
def _between_floats(at: Lifting) -> None:
    kind = conversion_of(at)
    source, to = _format(at, kind.source), _format(at, kind.result)
    x = _source(at, source)
    # Unlike a product, a result that was rounded up to the least normal number is not flushed.
    result = reals.flushed_if(at.has("FTZ"), source.convert(x, to, reals.rounding_of(at)), to)
    if DOUBLE in (source, to):
        stored = reals.element(at, at.sources[0], source.width)
        result = select(source.is_nan(x), _carried_nan(stored, source, to), result)
    at.result(_widened(result))


@defines("FRND UFRND")
def _to_integral(at: Lifting) -> None:
    of = _format(at, conversion_of(at).source)
    result = of.to_integral(_source(at, of), reals.whole_rounding_of(at))
    if of == DOUBLE:
        result = reals.passing_nans(result, at.raw(at.sources[0], 64))
    at.result(_widened(result))


def to_integer(at: Lifting, x: Expr, source: Format, to: DataType) -> Expr:
    """Saturated, in whole registers. A NaN gives the type's top bit alone, or 0 with .NTZ."""
    rounding = reals.whole_rounding_of(at)
    whole = _widened(source.to_integer(x, to.bits, to.is_signed, rounding), to.is_signed)
    if at.has("NTZ"):
        return whole
    return select(source.is_nan(x), 1 << to.bits - 1, whole)


@defines("F2I UF2I")
def _to_integer(at: Lifting) -> None:
    kind = conversion_of(at)
    source = _format(at, kind.source)
    at.result(to_integer(at, _source(at, source), source, kind.result))


@defines("I2F UI2F I2FP UI2FP")
def _from_integer(at: Lifting) -> None:
    kind, (operand,) = conversion_of(at), at.sources
    if operand.sign or operand.is_absolute:
        at.refuse(f"the operand {operand.text}")
    whole = reals.element(at, operand, kind.source.bits)
    if operand.kind is Kind.INTEGER and whole.width == 64:  # an immediate is the high word
        whole <<= 32
    to = _format(at, kind.result)
    at.result(_widened(to.from_integer(whole, kind.source.is_signed, reals.rounding_of(at))))


def clamped(x: Expr, to: DataType) -> Expr:
    """A signed word, saturated to a narrower type."""
    least = -(1 << to.bits - 1) if to.is_signed else 0
    return x.max(least, signed=True).min(least + (1 << to.bits) - 1, signed=True)


@defines("I2I UI2I")
def _between_integers(at: Lifting) -> None:
    kind, (operand,) = conversion_of(at), at.sources
    if not at.has("SAT") or kind.source.name != "S32":
        at.refuse(str(at.operation.mnemonic))
    at.result(clamped(at.value(operand), kind.result))
