"""One spelling for arithmetic that flushes subnormals, whatever the order and signs of operands."""

from __future__ import annotations

from sassprobe.ir.expr import Expr, Op, select
from sassprobe.ir.floats import Format
from sassprobe.prover.terms import with_arguments


def is_signing(term: Expr, of: Format) -> bool:
    masks = {Op.XOR: of.sign_bit, Op.OR: of.sign_bit, Op.AND: of.sign_bit - 1}
    return term.op in masks and term.args[1].value == masks[term.op]


def is_flush(term: Expr, of: Format) -> bool:
    return term.op is Op.SELECT and term is of.flushed(term.args[2])


def flushed_result(term: Expr, of: Format) -> Expr | None:
    """The x of a term that is either x flushed, or the zero of x's sign, as a product is."""
    if term.op is Op.SELECT and is_flush(term.args[2], of):
        x = term.args[2].args[2]
        return x if term.args[1] is x & of.sign_bit else None
    return None


def flushed(x: Expr, of: Format) -> Expr:
    """It flushes only once, and before any change of sign."""
    if is_signing(x, of):
        return with_arguments(x, (flushed(x.args[0], of), x.args[1]))
    return x if is_flush(x, of) or flushed_result(x, of) is not None else of.flushed(x)


def plainly_flushed(term: Expr, of: Format) -> Expr:
    """A term with the same value.

    Whether a product is tiny is defined by doubling its first factor. Doubling the other gives the
    same result, so this asks both, and then the order of the factors no longer shows.
    """
    if is_flush(term, of):
        return flushed(term.args[2], of)
    product = flushed_result(term, of)
    if product is None or product.op not in (Op.FMUL, Op.FMA) or product.detail.format != of:
        return term
    a, b, *addend = product.args

    def is_tiny(doubled: Expr, other: Expr) -> Expr:
        args = of.add(doubled, doubled), other, *(of.add(c, c) for c in addend)
        return of.absolute(with_arguments(product, args)).lt(2 << of.fraction_bits)

    if term.args[0] is not is_tiny(a, b):
        return term
    if Op.CONST in (a.op, b.op):
        return select(is_tiny(a, b) if a.op is Op.CONST else is_tiny(b, a), *term.args[1:])
    x, y, sign = of.absolute(a), of.absolute(b), (a ^ b) & of.sign_bit
    return select(is_tiny(x, y | sign) & is_tiny(y, x | sign), *term.args[1:])
