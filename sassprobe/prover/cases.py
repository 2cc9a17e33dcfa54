"""Splitting a claim in two, where its sides compute alike for all but one value.

To divide, one build converts the divisor's magnitude to a float as signed and another as unsigned.
That differs only in the sign, and only for the least integer, which is its own magnitude.
"""

from __future__ import annotations

from sassprobe.ir.expr import Expr, Op, make, select, substitute, walk
from sassprobe.prover.claims import Claim


def cases_of(claim: Claim) -> list[Claim]:
    """Claims that together imply this one, or else none."""
    left, right = (dict.fromkeys(walk([side])) for side in claim[:2])
    unshared = (term for term in left | right if (term in left) != (term in right))
    for term in (argument for user in unshared for argument in user.args):
        if (unsigned := as_unsigned(term)) is not None:
            x = term.args[0].args[2]
            cases = {term: unsigned}, {x: x.like(1 << x.width - 1)}
            return [claim.with_sides(substitute(claim[:2], case)) for case in cases]
    return []


def as_unsigned(term: Expr) -> Expr | None:
    """If it converts a magnitude as signed, the other conversion."""
    if term.op is not Op.FROM_SIGNED or (magnitude := term.args[0]).op is not Op.SELECT:
        return None
    x = magnitude.args[2]
    if magnitude is not select(x.lt(0, signed=True), -x, x):
        return None
    return make(Op.FROM_UNSIGNED, term.width, term.args, term.detail)
