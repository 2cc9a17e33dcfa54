"""Making several easy questions of a hard one, and one question of several that are alike."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sassprobe.ir.expr import Expr, Op, inputs_of, substitute, variable, walk
from sassprobe.prover.claims import Claim
from sassprobe.prover.terms import is_product, needed_bits
from sassprobe.prover.work import TERM, Work

_FEW_BITS = 6  # enough for the amount of any shift


@dataclass(frozen=True)
class _Anonymous:
    number: int


def anonymous(goal: Expr) -> Expr:
    """It is the same for goals that differ only in their inputs' names, as two lanes' do."""
    leaves = enumerate(inputs_of([goal]))
    return substitute([goal], {leaf: variable(_Anonymous(n), leaf.width) for n, leaf in leaves})[0]


def one_of_each_form(claims: Iterable[Claim], work: Work) -> list[Claim]:
    """If nothing is assumed of the inputs, the others hold if these do."""
    distinct: dict[Expr, Claim] = {}
    for claim in claims:
        if claim.a is not claim.b:
            work.spend(TERM * sum(1 for _ in walk(claim[:2])) / 2)
            distinct.setdefault(anonymous(claim.fails), claim)
    return list(distinct.values())


def input_bits(goal: Expr) -> int:
    return sum(mask.bit_count() for mask in needed_bits(goal)[1].values())


def by_small_input(goal: Expr, masks: Mapping[Expr, int]) -> list[Expr]:
    """The goal for each value of an input that has few needed bits, if a product reads that.

    A product by a constant is far easier, and a power of two is only a shift.
    """
    factors = set(inputs_of(term for term in walk([goal]) if _has_unknown_factors(term)))
    small = [leaf for leaf in masks if leaf in factors and masks[leaf].bit_count() <= _FEW_BITS]
    if not small or len(masks) == 1:
        return []
    leaf, numbers = small[0], [0]
    for bit in range(leaf.width):
        if masks[leaf] >> bit & 1:
            numbers += [number | 1 << bit for number in numbers]
    return [substitute([goal], {leaf: leaf.like(number)})[0] for number in numbers]


def _has_unknown_factors(term: Expr) -> bool:
    return is_product(term) and term.args[1].op is not Op.CONST
