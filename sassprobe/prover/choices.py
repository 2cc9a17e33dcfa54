"""Chains of choices among floats, such as a running maximum, where any NaN is as good as another.

One side may keep the first NaN and the other the last. Then no link of one chain equals a link of
the other, and so the merger finds nothing. Here links are merged if they differ only in their NaNs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from sassprobe.ir.expr import Expr, Op, select, walk
from sassprobe.prover.claims import Claim, with_one_nan
from sassprobe.prover.solver import Outcome
from sassprobe.prover.terms import takes_floats, with_arguments

if TYPE_CHECKING:
    from sassprobe.prover.decider import Decider

_SHORT_CHAIN = 8  # a solver needs no help with so few choices


def with_choices_merged(decider: Decider, claim: Claim, facts: list[Expr], units: float) -> Claim:
    """It holds for the same inputs as the claim."""
    of = claim.exceeds and claim.exceeds.format
    links = _links(claim.a), _links(claim.b)
    if not of or min(map(len, links)) <= _SHORT_CHAIN:
        return claim

    def look_of(link: Expr) -> bytes:
        return decider.samples[with_one_nan(link, of)].tobytes()

    by_look = {look_of(link): link for link in walk([claim.a]) if link in links[0]}
    exact: dict[Expr, Expr] = {}
    loose: dict[Expr, Expr] = {}  # a NaN where the term is one, and its value everywhere else
    for term in walk([claim.b]):
        ignores_nans = takes_floats(term) and term.detail.format == of
        args = tuple((loose if ignores_nans else exact)[argument] for argument in term.args)
        exact[term] = loose[term] = with_arguments(term, args)
        if term.op is not Op.SELECT or term not in links[1]:
            continue
        loose[term] = select(args[0], *map(loose.__getitem__, term.args[1:]))
        # A link that looks like the one before it is a choice for inputs that no sample has.
        other = by_look.get(look_of(term))
        if other is not None and other not in loose[term].args:
            a, b = (decider.normalised(with_one_nan(x, of)) for x in (other, loose[term]))
            if decider.attempt(Claim(a, b), facts, units) is not Outcome.IMPOSSIBLE:
                return claim
            loose[term] = other
    return claim._replace(b=decider.normalised(loose[claim.b]))


def _links(root: Expr) -> set[Expr]:
    """The root, and all that it is chosen from."""
    links = {root}
    for term in reversed(list(walk([root]))):
        if term in links and term.op is Op.SELECT:
            links.update(term.args[1:])
    return links
