"""Loops that two builds unroll differently are compared for each number of trips in turn.

Once that number is known, so is every branch of the unrolled loops, and both sides are straight.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sassprobe.ir.expr import FALSE, TRUE, Expr, Op, const, walk
from sassprobe.prover.decider import Decider
from sassprobe.prover.run import Run
from sassprobe.prover.terms import Substitution

_MOST_CASES = 40
_TESTS = (Op.EQ, Op.ULT, Op.SLT)


class Case(NamedTuple):
    holds: Expr
    simplified: Substitution  # it keeps every value wherever the case holds


def whole() -> list[Case]:
    return [Case(TRUE, Substitution())]


def trip_cases(
    runs: Sequence[Run], assuming: Expr, roots: Sequence[Expr], decider: Decider
) -> list[Case]:
    """Cases that cover the assumption, and that simplify these terms."""
    ours, theirs = (dict.fromkeys(map(decider.normalised, run.loop_tests)) for run in runs)
    if _looks_of(ours, decider) == _looks_of(theirs, decider):
        return whole()
    conditions = [TRUE]
    for test in theirs | ours:
        split = []
        for condition in conditions:
            both = [condition & test, condition & ~test]
            is_open = all(decider.may_hold(assuming & part) for part in both)
            split += both if is_open else [condition]
        if len(conditions := split) > _MOST_CASES:
            return whole()
    leaves = {term for term in walk(ours | theirs) if term.op in (Op.INPUT, Op.APPLY)}
    within = _made_of(leaves, roots, decider)
    return [Case(holds, _settled(within, assuming & holds, decider)) for holds in conditions]


def _looks_of(tests: Iterable[Expr], decider: Decider) -> list[bytes]:
    """Loops that are unrolled alike may still spell their tests differently."""
    return sorted(decider.samples[decider.plain(test)].tobytes() for test in tests)


def _made_of(leaves: set[Expr], roots: Iterable[Expr], decider: Decider) -> list[Expr]:
    """The inputs and the tests that depend on nothing but these leaves."""
    within: dict[Expr, None] = {}
    for term in walk(roots):
        is_leaf = term.op in (Op.INPUT, Op.APPLY)
        if all(argument in within for argument in term.args) and (
            not is_leaf or decider.normalised(term) in leaves
        ):
            within[term] = None
    return [term for term in within if term.op in (Op.INPUT, *_TESTS)]


def _settled(terms: Sequence[Expr], holds: Expr, decider: Decider) -> Substitution:
    """It replaces those that have just one value."""
    model = decider.example(holds)
    if model is None:
        return Substitution()
    settled = Substitution()
    for term in terms:
        value = const(model[term], term.width)
        differs = settled(term).ne(value)
        if differs is not FALSE and not decider.may_hold(holds & differs):
            settled.replace(term, value)
    return settled
