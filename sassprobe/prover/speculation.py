"""A cheaper test that holds wherever a goal does. Most of a goal's terms are for rare inputs."""

from __future__ import annotations

from collections.abc import Callable

from sassprobe.ir.expr import Expr, Op, walk
from sassprobe.prover.terms import any_of, with_arguments


def goal_or_surprise(goal: Expr, usually: Callable[[Expr], bool | None]) -> Expr:
    """It takes each choice the usual way, and also holds if any of those would go the other way.

    `usually` says how a condition mostly comes out, or None if it often goes both ways.
    """
    taken: dict[Expr, Expr] = {}
    needed, surprises = {goal}, []
    terms = list(walk([goal]))
    for term in reversed(terms):
        if term not in needed:
            continue
        if term.op is Op.SELECT and (holds := usually(term.args[0])) is not None:
            taken[term] = term.args[1 if holds else 2]
            needed |= {term.args[0], taken[term]}
            surprises.append((term.args[0], not holds))
        else:
            needed.update(term.args)
    new: dict[Expr, Expr] = {}
    for term in filter(needed.__contains__, terms):
        if term in taken:
            new[term] = new[taken[term]]
        else:
            new[term] = with_arguments(term, tuple([new[argument] for argument in term.args]))
    tests = (new[condition].eq(value) for condition, value in dict.fromkeys(surprises))
    return any_of([new[goal], *tests])
