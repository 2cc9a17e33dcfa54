"""Operations that round the same exact result, in different ways or to different formats.

What that result is does not matter then, so it becomes an unknown function of the operands. It is
taken as rounded to odd with two more bits than any of the formats. From that, each rounding gives
what it would from the exact result (Boldo and Melquiond, 2008).
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from sassprobe.ir.evaluate import real
from sassprobe.ir.expr import FALSE, Expr, Op, applied, const, select, walk
from sassprobe.ir.floats import DOUBLE, NEAREST, SINGLE, Format
from sassprobe.ir.softfloat import to_narrow
from sassprobe.prover.terms import ARITHMETIC, with_arguments
from sassprobe.sass.datatypes import Rounding

_WHOLE_BITS = 64
_FROM_INTEGERS = (Op.FROM_SIGNED, Op.FROM_UNSIGNED)


class _Whole(NamedTuple):
    value: Expr  # signed, in 64 bits
    greatest: int  # of its magnitude


def is_worth_sharing(terms: Iterable[Expr]) -> bool:
    """Whether these round some result in several ways, or do arithmetic on whole numbers."""
    operations = [term for term in terms if term.op in ARITHMETIC]
    directed = [term.args for term in operations if term.detail.rounding is not NEAREST]
    return len(set(directed)) < len(directed) or any(map(_on_whole_numbers, operations))


def with_shared_results(roots: Sequence[Expr]) -> list[Expr]:
    """For the right choice of the unknown functions, these have the same values."""
    terms = list(walk(roots))
    rounded = {term for term in terms if term.op in (*ARITHMETIC, *_FROM_INTEGERS)}
    widest = DOUBLE if any(term.detail.format == DOUBLE for term in rounded) else SINGLE
    new: dict[Expr, Expr] = {}
    for term in terms:
        new[term] = with_arguments(term, tuple([new[argument] for argument in term.args]))
        if term in rounded:
            new[term] = _from_exact_result(term, new, widest)
    return [new[root] for root in roots]


def finer(of: Format) -> Format:
    return Format(of.exponent_bits, of.fraction_bits + 2)


def _from_exact_result(term: Expr, new: dict[Expr, Expr], widest: Format) -> Expr:
    of, rounding, _ = term.detail
    source = finer(widest)

    def rounded(exact: Expr, is_zero: Expr, zero_is_negative: Expr) -> Expr:
        zero = select(zero_is_negative, const(widest.sign_bit, widest.width), 0)
        if of == widest:
            return select(is_zero, zero, to_narrow(exact, source, of, rounding))
        # Code that rounds to odd gets this very value, and converts it in the same way.
        odd = exact.bits(2, widest.width) | exact.bits(0, 2).ne(0).zext(widest.width)
        return widest.convert(select(is_zero, zero, odd), of, rounding)

    def of_integer(n: Expr, zero_is_negative: Expr) -> Expr:
        return rounded(applied(("whole", source), source.width, n), n.eq(0), zero_is_negative)

    if term.op in _FROM_INTEGERS:
        n = new[term.args[0]]
        if n.width >= _WHOLE_BITS:
            return new[term]
        return of_integer(n.extend(_WHOLE_BITS, term.op is Op.FROM_SIGNED), FALSE)
    a, b, c = (_widened(x, of, widest) for x in _operands(term, new))
    product_is_negative = a.sign ^ b.sign
    is_down = rounding is Rounding.DOWN and term.op is not Op.FMUL
    zero_is_negative = product_is_negative | c.sign if is_down else product_is_negative & c.sign
    if whole := _on_whole_numbers(term, new):
        return of_integer(whole.value, zero_is_negative)
    # The order of factors does not matter, and nor does that of a sum's terms.
    if b is (one := widest.power_of_two(0)):
        a, c = a.min(c), a.max(c)
    elif a is not one:
        a, b = a.min(b), a.max(b)
    exact = applied(("exact", source), source.width, a, b, c)
    return rounded(exact, source.is_zero(exact), zero_is_negative)


def _operands(term: Expr, new: dict[Expr, Expr] | None = None) -> tuple[Expr, Expr, Expr]:
    """Those of an FMA that has the same exact result. A factor of one is the second."""
    of: Format = term.detail.format
    a, b, c, one = term.args[0], term.args[1], term.args[-1], of.power_of_two(0)
    if term.op is Op.FMUL:
        c = const(of.sign_bit, of.width)
    elif term.op is Op.FADD:
        product, c = (b, a) if _is_exact_product(b, of) else (a, b)
        a, b = product.args if _is_exact_product(product, of) else (product, one)
    a, b, c = (new.get(x, x) if new else x for x in ((b, a, c) if a is one else (a, b, c)))
    return a, b, c


def _is_exact_product(x: Expr, of: Format) -> bool:
    """A double holds the product of any two narrower floats."""
    is_of_doubles = x.op is Op.FMUL and x.detail.format == of == DOUBLE
    return is_of_doubles and all(_source_of(factor, of) != DOUBLE for factor in x.args)


def _source_of(x: Expr, of: Format) -> Format:
    """The format from which it was converted, if that was exact."""
    is_conversion = x.op is Op.FCONVERT and x.detail.target == of
    is_exact = is_conversion and all(map(int.__le__, x.detail.format, of))
    source: Format = x.detail.format if is_exact else of
    return source


def _widened(x: Expr, of: Format, to: Format) -> Expr:
    if (source := _source_of(x, of)) != of:
        x = x.args[0]
    return select(to.is_nan(x), to.nan, x) if source == to else source.convert(x, to)


def _on_whole_numbers(term: Expr, new: dict[Expr, Expr] | None = None) -> _Whole | None:
    """The exact result, if the operands are integers that were converted with no loss."""
    a, b, c = (_as_whole(x, term.detail.format, new or {}) for x in _operands(term))
    if not (a and b and c):
        return None
    result = _Whole(a.value * b.value + c.value, a.greatest * b.greatest + c.greatest)
    return result if result.greatest < 1 << _WHOLE_BITS - 1 else None


def _as_whole(x: Expr, of: Format, new: dict[Expr, Expr]) -> _Whole | None:
    if x.op is Op.CONST:
        number = real(x.detail, of)
        is_whole = isinstance(number, Fraction) and number.denominator == 1
        return _Whole(const(int(number), _WHOLE_BITS), abs(int(number))) if is_whole else None
    if x.op not in _FROM_INTEGERS or x.detail.format != of:
        return None
    n, is_signed = x.args[0], x.op is Op.FROM_SIGNED
    bits = _length(n, is_signed)
    if bits > of.fraction_bits + 1:
        return None
    return _Whole(new.get(n, n).extend(_WHOLE_BITS, is_signed), 1 << bits)


def _length(n: Expr, is_signed: bool) -> int:
    """Its magnitude is at most two to this power."""
    number = n.args[-1].value if n.args else None
    if n.op is Op.ZEXT or (n.op is Op.SEXT and is_signed):
        return n.args[0].width
    if number is not None and (n.op is Op.LSHR or (n.op is Op.ASHR and is_signed)):
        return n.width - number
    return number.bit_length() if n.op is Op.AND and number is not None else n.width
