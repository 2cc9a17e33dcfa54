"""What the floating-point definitions share: operands, flushing, clamping and ordering."""

from __future__ import annotations

from sassprobe.ir.expr import FALSE, TRUE, Expr, select
from sassprobe.ir.floats import DOUBLE, NEAREST, Format
from sassprobe.sass.datatypes import Rounding
from sassprobe.sass.kinds import Comparison, Relation
from sassprobe.sass.operands import Operand
from sassprobe.semantics.lifting import Lifting

_ROUNDINGS = {"RZ": Rounding.ZERO, "RM": Rounding.DOWN, "RP": Rounding.UP}
_WHOLE_ROUNDINGS = {"TRUNC": Rounding.ZERO, "FLOOR": Rounding.DOWN, "CEIL": Rounding.UP}


def rounding_of(at: Lifting) -> Rounding:
    return _ROUNDINGS.get(at.which("RZ RM RP") or "", NEAREST)


def whole_rounding_of(at: Lifting) -> Rounding:
    return _WHOLE_ROUNDINGS.get(at.which("TRUNC FLOOR CEIL") or "", NEAREST)


def with_sign(x: Expr, of: Format, operand: Operand) -> Expr:
    """After the operand's bars and its minus."""
    x = of.absolute(x) if operand.is_absolute else x
    return of.negated(x) if operand.sign else x


def element(at: Lifting, operand: Operand, width: int) -> Expr:
    """The part of an operand that a selector such as .H1 or .B2 chooses, or else its lowest."""
    if not operand.suffixes:
        return at.raw(operand, width)
    selectors = {8: ("B0", "B1", "B2", "B3"), 16: ("H0", "H1")}.get(width, ())
    if len(operand.suffixes) > 1 or operand.suffixes[0] not in selectors:
        at.refuse(f"the operand {operand.text}")
    return at.raw(operand).split(width)[selectors.index(operand.suffixes[0])]


def real(at: Lifting, operand: Operand, of: Format) -> Expr:
    return with_sign(element(at, operand, of.width), of, operand)


def flushed_if(flushes: bool, x: Expr, of: Format) -> Expr:
    return of.flushed(x) if flushes else x


def saturated(x: Expr, of: Format) -> Expr:
    """Clamped to [+0, 1]. A NaN gives +0."""
    return select(x.gt(of.infinity), 0, x.min(of.power_of_two(0)))


def rectified(x: Expr) -> Expr:
    """ReLU, of a result whose NaN has no sign."""
    return select(x.sign, 0, x)


def quieted(x: Expr, of: Format) -> Expr:
    return x | 1 << of.fraction_bits - 1


def passing_nans(result: Expr, *operands: Expr) -> Expr:
    """FP64 gives the first of these operands that is a NaN, made quiet, or else its own NaN."""
    passed = result.like(DOUBLE.sign_bit | DOUBLE.infinity)
    for operand in reversed(operands):
        passed = select(DOUBLE.is_nan(operand), operand, passed)
    return select(result.eq(DOUBLE.nan), quieted(passed, DOUBLE), result)


def in_order(x: Expr) -> Expr:
    """A signed integer that sorts as the number does, with -0 before +0. It is its own inverse."""
    return x ^ x.ashr(x.width - 1) >> 1


def extreme(of: Format, a: Expr, b: Expr, is_minimum: Expr, passes_nan: bool = False) -> Expr:
    """A NaN loses to any number, unless it `passes_nan`."""
    chosen = select(in_order(a).lt(in_order(b), signed=True).eq(is_minimum), a, b)
    if passes_nan:
        return select(of.is_nan(a) | of.is_nan(b), of.nan, chosen)
    return select(of.is_nan(b), select(of.is_nan(a), of.nan, a), select(of.is_nan(a), b, chosen))


def extreme_by_modifiers(at: Lifting, of: Format, values: list[Expr], stored: list[Expr]) -> Expr:
    """`stored` are the values before their bars and signs, from which .XORSIGN takes the sign."""
    (is_minimum,) = at.predicates
    values = [flushed_if(at.has("FTZ"), x, of) for x in values]
    result, previous = values[0], stored[0]
    for value, bits in zip(values[1:], stored[1:], strict=True):
        result = extreme(of, result, value, is_minimum, at.has("NAN"))
        if at.has("XORSIGN"):
            signed = of.absolute(result) | ((previous ^ bits) & of.sign_bit)
            previous = result = select(of.is_nan(result), result, signed)
    return result


def compared(at: Lifting, of: Format, a: Expr, b: Expr) -> Expr:
    at.accept("LT LE GT GE EQ NE LTU LEU GTU GEU EQU NEU NUM NAN T F")
    kind = at.kind(Comparison)
    a, b = (flushed_if(at.has("FTZ"), x, of) for x in (a, b))
    less, equal, greater = of.less(a, b), of.equal(a, b), of.less(b, a)
    if kind.or_unordered:  # then it is the opposite of the opposite relation
        opposites = {
            Relation.LT: greater | equal,
            Relation.LE: greater,
            Relation.GT: less | equal,
            Relation.GE: less,
            Relation.EQ: less | greater,
            Relation.NE: equal,
        }
        return ~opposites[kind.relation]
    is_ordered = of.equal(a, a) & of.equal(b, b)
    return {
        Relation.LT: less,
        Relation.LE: less | equal,
        Relation.GT: greater,
        Relation.GE: greater | equal,
        Relation.EQ: equal,
        Relation.NE: less | greater,
        Relation.ORDERED: is_ordered,
        Relation.UNORDERED: ~is_ordered,
        Relation.ALWAYS: TRUE,
        Relation.NEVER: FALSE,
    }[kind.relation]
