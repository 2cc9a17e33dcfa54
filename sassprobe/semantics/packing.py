"""Conversions that pack two results into a register, or unpack two, down to FP8, FP6 and FP4."""

from __future__ import annotations

from typing import NamedTuple

from sassprobe.ir.expr import Expr, concat, joined, select
from sassprobe.ir.floats import BFLOAT, FORMATS, HALF, NEAREST, SINGLE, Format
from sassprobe.ir.softfloat import narrowed
from sassprobe.sass.datatypes import Rounding
from sassprobe.sass.operands import Operand
from sassprobe.semantics import reals
from sassprobe.semantics.convert import clamped, conversion_of, to_integer
from sassprobe.semantics.lifting import Lifting, defines


class _Small(NamedTuple):
    """A format of at most 8 bits. Only E5M2 has infinities, and only it and E4M3 have NaNs."""

    layout: Format
    largest: int  # the greatest finite magnitude
    stored_bits: int


_SMALL = {
    "E5M2": _Small(Format(5, 2), 0x7B, 8),
    "E4M3": _Small(Format(4, 3), 0x7E, 8),
    "E3M2": _Small(Format(3, 2), 0x1F, 8),
    "E2M3": _Small(Format(2, 3), 0x1F, 8),
    "E2M1": _Small(Format(2, 1), 0x7, 4),
}
_TF32 = Format(8, 10)
_SCALE = "E8"  # UE8M0: an exponent alone
_SCALE_NAN = 0xFF


def _to_small(x: Expr, source: Format, to: _Small, rectifies: bool) -> Expr:
    """It saturates. Where the format has no NaN, a NaN gives the largest number."""
    single = source.convert(x, SINGLE) if source != SINGLE else x
    magnitude = narrowed(single, SINGLE, to.layout, NEAREST).min(to.largest)
    signed = select(single.sign, 0 if rectifies else magnitude | to.layout.sign_bit, magnitude)
    return select(SINGLE.is_nan(single), to.layout.nan, signed).bits(0, to.stored_bits)


def _from_small(code: Expr, source: _Small) -> Expr:
    """To FP16, which holds every value exactly."""
    layout, code = source.layout, code.zext(32)
    if layout.exponent_bits == HALF.exponent_bits:
        half = (code << 8).bits(0, 16)
        return select(HALF.is_nan(half), HALF.nan, half)
    magnitude = code & layout.nan
    # With its fields in FP16's places, a value is too small by the difference of the biases.
    shifted = (magnitude << HALF.fraction_bits - layout.fraction_bits).bits(0, 16)
    scale = SINGLE.power_of_two(HALF.bias - layout.bias)
    half = SINGLE.convert(SINGLE.multiply(HALF.convert(shifted, SINGLE), scale), HALF)
    signed = select(code.bit(layout.width - 1), HALF.negated(half), half)
    return select(magnitude.gt(source.largest), HALF.nan, signed)


def _to_scale(x: Expr, source: Format, rounding: Rounding, is_finite: bool) -> Expr:
    """The sign is dropped. The least scale is half of the least normal number."""
    magnitude, unit = source.absolute(x), 1 << source.fraction_bits
    if rounding is Rounding.UP:
        magnitude = select(magnitude.le(unit // 2), 0, magnitude + (unit - 1))
    exponent = (magnitude >> source.fraction_bits).min(_SCALE_NAN - is_finite)
    return select(source.is_nan(x), _SCALE_NAN, exponent).bits(0, 8)


def _from_scale(code: Expr) -> Expr:
    unit = 1 << BFLOAT.fraction_bits
    return select(code.eq(_SCALE_NAN), BFLOAT.nan, (code.zext(16) * unit).max(unit // 2))


def _to_wide(at: Lifting, x: Expr, to: Format) -> Expr:
    """From FP32 to FP16, BF16 or TF32."""
    rounding = Rounding.ZERO if at.has("RZ") else NEAREST
    if to == _TF32:
        unused = SINGLE.fraction_bits - _TF32.fraction_bits
        finite = narrowed(x, SINGLE, _TF32, rounding) << unused | (x & SINGLE.sign_bit)
        result, largest = select(SINGLE.is_nan(x), _TF32.nan << unused, finite), 1 << unused
        to = SINGLE
    else:
        result, largest = SINGLE.convert(x, to, rounding), 1
    if at.has("SATFINITE"):
        result = select(to.is_infinite(result), result - largest, result)
    return reals.rectified(result) if at.has("RELU") else result


def _narrow(at: Lifting, x: Expr, source: Format, to: str) -> Expr:
    if to in _SMALL and at.has("SATFINITE"):
        return _to_small(x, source, _SMALL[to], at.has("RELU"))
    if to == _SCALE and (rounding := reals.rounding_of(at)) in (Rounding.ZERO, Rounding.UP):
        return _to_scale(x, source, rounding, at.has("SATFINITE"))
    if to in ("F16", "BF16", "TF32") and source == SINGLE:
        return _to_wide(at, x, FORMATS.get(to, _TF32))
    at.refuse(str(at.operation.mnemonic))


def _unpacked(at: Lifting, source: str, to: str) -> Expr:
    (operand,) = at.sources
    if (source, to) == (_SCALE, "BF16"):
        return joined(list(map(_from_scale, reals.element(at, operand, 16).split(8))))
    if source not in _SMALL or to != "F16":
        at.refuse(str(at.operation.mnemonic))
    small = _SMALL[source]
    codes = reals.element(at, operand, 2 * small.stored_bits).split(small.stored_bits)
    halves = [_from_small(code, small) for code in codes]
    return joined(list(map(reals.rectified, halves)) if at.has("RELU") else halves)


def _merged(at: Lifting, packed: Expr, other: Operand) -> Expr:
    """The rest of the register comes from the low end of another, or from its high end."""
    kept = 32 - packed.width
    is_high = other.suffixes in (("H1",), (str(kept),))
    word = at.value(other._replace(suffixes=()) if is_high else other)
    if not kept:
        return packed
    return concat(word.bits(32 - kept if other.suffixes == ("H1",) else 0, kept), packed)


@defines("F2FP UF2FP")
def _pack_floats(at: Lifting) -> None:
    kind, operands = conversion_of(at), at.sources
    mode = at.which("PACK_AB PACK_B MERGE_C PACK_AB_MERGE_C UNPACK_B UNPACK_B_MERGE_C") or ""
    if mode == "UNPACK_B":
        at.result(_unpacked(at, kind.source.name, kind.result.name))
        return
    source = FORMATS.get(kind.source.name) or at.refuse(str(at.operation.mnemonic))
    merges = mode.endswith("MERGE_C")
    words = [at.value(operand) for operand in (operands[:-1] if merges else operands)]
    values = joined(words[::-1]).split(source.width)
    packed = joined([_narrow(at, x, source, kind.result.name) for x in values])
    if packed.width > 32 or merges == (packed.width == 32):
        at.refuse(str(at.operation.mnemonic))
    at.result(_merged(at, packed, operands[-1]) if merges else packed)


@defines("F2IP UF2IP")
def _pack_floats_as_integers(at: Lifting) -> None:
    to, (high, low, other) = conversion_of(at).result, at.sources
    wholes = [to_integer(at, at.value(x), SINGLE, to).bits(0, to.bits) for x in (low, high)]
    if to.is_signed and at.has("RELU"):
        wholes = [whole.max(0, signed=True) for whole in wholes]
    at.result(_merged(at, joined(wholes), other))


@defines("I2IP UI2IP")
def _pack_integers(at: Lifting) -> None:
    to, (high, low, other) = conversion_of(at).result, at.sources
    wholes, clamp = [at.value(low), at.value(high)], at.which("SAT SATRELU")
    if clamp == "SATRELU":
        wholes = [whole.max(0, signed=True) for whole in wholes]
    if clamp:
        wholes = [clamped(whole, to) for whole in wholes]
    at.result(_merged(at, joined([whole.bits(0, to.bits) for whole in wholes]), other))
