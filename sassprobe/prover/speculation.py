"""Cheaper tests that hold wherever a goal does. Most of a goal's terms are for rare inputs."""

from __future__ import annotations

from collections.abc import Callable, Collection

from sassprobe.ir.expr import FALSE, TRUE, Expr, Op, select, walk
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


def goal_or_dependence(goal: Expr, idle: Collection[Expr]) -> Expr:
    """It does without some inputs, and also holds wherever their values could reach the goal.

    Where paths meet, a register may keep an old value on a path that no input takes.
    """
    new: dict[Expr, Expr] = {}
    depends: dict[Expr, Expr] = {}
    for term in walk([goal]):
        args, reached = ([of[argument] for argument in term.args] for of in (new, depends))
        new[term] = term.like(0) if term in idle else with_arguments(term, tuple(args))
        depends[term] = TRUE if term in idle else any_of(reached)
        if depends[term] is FALSE:
            continue
        if term.op is Op.SELECT:
            depends[term] = reached[0] | select(args[0], reached[1], reached[2])
        elif term.width == 1 and term.op in (Op.AND, Op.OR):
            pairs = zip(args, reached, strict=True)
            depends[term] &= ~any_of(
                x.eq(term.op is Op.OR) & ~is_reached for x, is_reached in pairs
            )
    return new[goal] | depends[goal]
