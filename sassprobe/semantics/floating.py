"""FP32 and FP64 arithmetic and comparisons. A uniform opcode means what its ordinary twin does."""

from __future__ import annotations

from sassprobe.ir.expr import Expr, const, joined, select
from sassprobe.ir.floats import BFLOAT, DOUBLE, HALF, SINGLE, Format
from sassprobe.sass.datatypes import Rounding
from sassprobe.sass.operands import Kind, Operand
from sassprobe.semantics import reals
from sassprobe.semantics.integer import combined
from sassprobe.semantics.lifting import Lifting, defines
from sassprobe.semantics.meaning import Special

_SCALES = {"D8": -3, "D4": -2, "D2": -1, "M2": 1, "M4": 2, "M8": 3}


def _product(
    at: Lifting, of: Format, a: Expr, b: Expr, addend: list[Expr], rounding: Rounding
) -> Expr:
    if addend:
        return of.fma(a, b, addend[0], rounding)
    if scale := at.which(" ".join(_SCALES)):  # which is part of the exact product
        scaled = DOUBLE.multiply(of.convert(a, DOUBLE), DOUBLE.power_of_two(_SCALES[scale]))
        return DOUBLE.convert(DOUBLE.multiply(scaled, of.convert(b, DOUBLE)), of, rounding)
    return of.multiply(a, b, rounding)


def _flushed_product(result: Expr, doubled: Expr, of: Format) -> Expr:
    """It is flushed if it is tiny when rounded to full precision, as with no least exponent.

    So the least normal number may be flushed too. `doubled` tells: it is twice the exact result,
    rounded in the same way.
    """
    is_tiny = of.absolute(doubled).lt(2 << of.fraction_bits)
    return select(is_tiny, result & of.sign_bit, of.flushed(result))


def arithmetic(at: Lifting, of: Format, values: list[Expr], rounding: Rounding) -> Expr:
    """The sum, the product or the fused multiply-add that the opcode names."""
    adds = "ADD" in at.operation.opcode
    zero_wins = not adds and at.has("FMZ")  # zero times anything, even a NaN, is then +0
    flushes = zero_wins or at.has("FTZ")
    a, b, *addend = (reals.flushed_if(flushes, x, of) for x in values)
    if zero_wins:
        has_zero = of.is_zero(a) | of.is_zero(b)
        a, b = select(has_zero, 0, a), select(has_zero, 0, b)
    if adds:  # a tiny sum is exact
        result = reals.flushed_if(flushes, of.add(a, b, rounding), of)
    else:
        result = _product(at, of, a, b, addend, rounding)
        if flushes:
            doubled = _product(at, of, of.add(a, a), b, [of.add(c, c) for c in addend], rounding)
            result = _flushed_product(result, doubled, of)
    return reals.saturated(result, of) if at.has("SAT") else result


def _operands(at: Lifting, of: Format) -> list[Expr]:
    return [reals.real(at, operand, of) for operand in at.sources]


@defines("FADD FMUL FFMA UFADD UFMUL UFFMA")
def _single(at: Lifting) -> None:
    at.result(arithmetic(at, SINGLE, _operands(at, SINGLE), reals.rounding_of(at)))


@defines("DADD DMUL DFMA")
def _double(at: Lifting) -> None:
    values = _operands(at, DOUBLE)
    stored = [at.raw(operand, 64) for operand in at.sources]
    result = arithmetic(at, DOUBLE, values, reals.rounding_of(at))
    at.result(reals.passing_nans(result, *stored[1:], stored[0]))


def _pair(at: Lifting, operand: Operand) -> list[Expr]:
    """The low and the high value of a packed operand."""
    if operand.kind is Kind.REAL or operand.suffixes == ("F32",):
        return 2 * [reals.real(at, operand._replace(suffixes=()), SINGLE)]
    match operand.suffixes:
        case ("F32x2", "HI_LO" | "LO_HI" as order) | ("F32x2", "HI_LO" | "LO_HI" as order, "NP"):
            words = at.raw(operand, 64).split(32)[:: 1 if order == "HI_LO" else -1]
            low, high = (reals.with_sign(word, SINGLE, operand) for word in words)
            return [low, SINGLE.negated(high) if "NP" in operand.suffixes else high]
    at.refuse(f"the operand {operand.text}")


@defines("FADD2 FMUL2 FFMA2")
def _packed(at: Lifting) -> None:
    columns = zip(*(_pair(at, operand) for operand in at.sources), strict=True)
    rounding = reals.rounding_of(at)
    at.result(joined([arithmetic(at, SINGLE, list(values), rounding) for values in columns]))


@defines("FHADD FHFMA UFHADD UFHFMA")
def _mixed(at: Lifting) -> None:
    """The last operand and the result are FP32, and the other operands have 16 bits."""
    of = BFLOAT if at.has("BF16") else HALF
    *narrow, addend = at.sources
    values = [of.convert(reals.real(at, operand, of), SINGLE) for operand in narrow]
    values.append(reals.real(at, addend, SINGLE))
    at.result(arithmetic(at, SINGLE, values, reals.rounding_of(at)))


@defines("FSWZADD")
def _quad_add(at: Lifting) -> None:
    """Its last operand has two letters for each lane of a quad: keep, negate or zero each term."""
    at.accept("NDV")
    *terms, pattern = at.sources
    if len(pattern.text) != 8 or not set(pattern.text) <= set("PNZ"):
        at.refuse(f"the operand {pattern.text}")

    def term(operand: Operand, letters: str) -> Expr:
        x = at.value(operand)
        choices = [{"P": x, "N": SINGLE.negated(x), "Z": const(0)}[letter] for letter in letters]
        is_odd, is_upper = Special.LANE.word.bit(0), Special.LANE.word.bit(1)
        lower, upper = select(is_odd, *choices[1::-1]), select(is_odd, *choices[:1:-1])
        return select(is_upper, upper, lower)

    values = [term(operand, pattern.text[place::2]) for place, operand in enumerate(terms)]
    at.result(arithmetic(at, SINGLE, values, reals.rounding_of(at)))


@defines("FMNMX UFMNMX FMNMX3")
def _extreme(at: Lifting) -> None:
    stored = [at.raw(operand) for operand in at.sources]
    at.result(reals.extreme_by_modifiers(at, SINGLE, _operands(at, SINGLE), stored))
    at.write_predicates()


@defines("FSEL UFSEL")
def _select(at: Lifting) -> None:
    a, b = _operands(at, SINGLE)
    at.result(reals.flushed_if(at.has("FTZ"), select(at.predicates[0], a, b), SINGLE))


@defines("FSETP UFSETP")
def _compare(at: Lifting) -> None:
    truth = reals.compared(at, SINGLE, *_operands(at, SINGLE))
    at.write_predicates(combined(at, truth), combined(at, ~truth))


@defines("FSET UFSET")
def _set(at: Lifting) -> None:
    truth = combined(at, reals.compared(at, SINGLE, *_operands(at, SINGLE)))
    at.result(select(truth, SINGLE.power_of_two(0) if at.has("BF") else -1, 0))


@defines("DSETP")
def _compare_doubles(at: Lifting) -> None:
    a, b = _operands(at, DOUBLE)
    if which := at.which("MIN MAX"):
        # The first predicate tells whether to take `a`, and the second whether both are NaNs.
        is_greater = reals.in_order(a).gt(reals.in_order(b), signed=True)
        is_ahead = is_greater if which == "MAX" else ~is_greater
        first = ~DOUBLE.is_nan(a) & (is_ahead | DOUBLE.is_nan(b))
        at.write_predicates(combined(at, first), DOUBLE.is_nan(a) & DOUBLE.is_nan(b))
    else:
        truth = reals.compared(at, DOUBLE, a, b)
        at.write_predicates(combined(at, truth), combined(at, ~truth))


@defines("FCHK")
def _check_division(at: Lifting) -> None:
    """Whether a division needs its slow path, as the exponents alone decide."""

    def is_within(number: Expr, least: int, most: int) -> Expr:
        return (number - least).le(most - least)

    a, b = (SINGLE.absolute(x) >> SINGLE.fraction_bits for x in _operands(at, SINGLE))
    is_safe = is_within(a, 25, 254) & is_within(b, 2, 251) & is_within(a - b, -124, 126)
    at.write_predicates(~is_safe)
