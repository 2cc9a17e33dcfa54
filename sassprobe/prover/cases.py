"""Splitting a claim in two, where its sides compute alike for all but one value."""

from __future__ import annotations

from sassprobe.ir.expr import Expr, Op, make, select, substitute, walk
from sassprobe.prover.claims import Claim


def cases_of(claim: Claim) -> list[Claim]:
    """Claims that together imply this one, or else none.

    To divide, one build converts the divisor's magnitude to a float as signed and another as
    unsigned. That differs only for the least integer, which is its own magnitude.
    """
    terms = dict.fromkeys(walk(claim[:2]))
    for signed in (term for term in terms if term.op is Op.FROM_SIGNED):
        unsigned = make(Op.FROM_UNSIGNED, signed.width, signed.args, signed.detail)
        if unsigned in terms and (x := _of_magnitude(signed.args[0])) is not None:
            least = x.like(1 << x.width - 1)
            sides = (substitute(claim[:2], case) for case in ({signed: unsigned}, {x: least}))
            return list(map(claim.with_sides, sides))
    return []


def _of_magnitude(term: Expr) -> Expr | None:
    if term.op is not Op.SELECT:
        return None
    x = term.args[2]
    return x if term is select(x.lt(0, signed=True), -x, x) else None
