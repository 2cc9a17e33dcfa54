"""Integer terms as sums of products, which are equal if the terms are spelt differently.

SASS computes 64 bits in two words, with carries. A high word times 2^32 is a polynomial in whole
words too, in which the carries cancel against the low word.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import reduce
from itertools import product

from sassprobe.ir.expr import Expr, Op
from sassprobe.prover.work import TERM, Work

Factors = tuple[int, ...]  # the numbers of terms, in order
Polynomial = dict[Factors, int]  # a coefficient for each product
Sum = list[tuple[Expr, int]]  # terms, each with its coefficient
_MOST_PRODUCTS, _HIGHEST_DEGREE = 256, 8
_WORD, _PAIR = 32, 64


class _TooLarge(Exception):
    pass


def _collected(parts: Iterable[tuple[Factors, int]], width: int) -> Polynomial:
    sums: Polynomial = {}
    for factors, coefficient in parts:
        sums[factors] = (sums.get(factors, 0) + coefficient) % (1 << width)
    if len(sums) > _MOST_PRODUCTS or max(map(len, sums), default=0) > _HIGHEST_DEGREE:
        raise _TooLarge
    return {factors: coefficient for factors, coefficient in sums.items() if coefficient}


def _scaled(a: Polynomial, factor: int) -> Iterator[tuple[Factors, int]]:
    return ((factors, coefficient * factor) for factors, coefficient in a.items())


def _product(a: Polynomial, b: Polynomial, width: int) -> Polynomial:
    if len(a) * len(b) > _MOST_PRODUCTS:
        raise _TooLarge
    pairs = product(a.items(), b.items())
    return _collected(((tuple(sorted(x + y)), m * n) for (x, m), (y, n) in pairs), width)


def key_of(polynomial: Polynomial, width: int | str) -> Hashable:
    return width, frozenset(polynomial.items())


class Polynomials:
    """Of normal terms. One that is no sum or product is a factor."""

    def __init__(
        self, work: Work, normal: Callable[[Expr], Expr], first: dict[Hashable, Expr]
    ) -> None:
        """`first` has the normaliser's terms by their keys."""
        self._work, self._normal, self._first = work, normal, first
        self.known: dict[Expr, Polynomial] = {}
        self._factors: list[Expr] = []

    def _of(self, term: Expr) -> Polynomial:
        if term not in self.known:
            self.known[term] = {(len(self._factors),): 1}
            self._factors.append(term)
            self._first[key_of(self.known[term], term.width)] = term
        return self.known[term]

    def _of_any(self, term: Expr) -> Polynomial:
        return self._of(self._normal(term))

    def from_arguments(self, term: Expr, is_sum: bool) -> Polynomial | None:
        """`is_sum` if it is known to add its arguments, as an OR of different bits does."""
        if term.op is Op.CONST:
            return _collected([((), term.detail)], term.width)
        try:
            found = self._computed(term, is_sum) if term.args and term.width > 1 else None
        except _TooLarge:
            found = None
        self._work.spend(len(found or ()) * TERM / 8)
        return found

    def of_sum(self, parts: Sum, width: int) -> Polynomial | None:
        try:
            scaled = (
                part for term, factor in parts for part in _scaled(self._of_any(term), factor)
            )
            return _collected(scaled, width)
        except _TooLarge:
            return None

    def _computed(self, term: Expr, is_sum: bool) -> Polynomial | None:
        op, width, first, last = term.op, term.width, term.args[0], term.args[-1]
        if is_sum or op in (Op.ADD, Op.SUB):
            sign = -1 if op is Op.SUB else 1
            return _collected([*self._of(first).items(), *_scaled(self._of(last), sign)], width)
        if op is Op.MUL:
            return _product(self._of(first), self._of(last), width)
        if op is Op.SHL and last.value is not None:
            return _collected(_scaled(self._of(first), 1 << min(last.value, width)), width)
        if op is Op.NOT or (op is Op.ZEXT and first.op is Op.NOT):
            inverted = self._of(first) if op is Op.NOT else self._of_any((~first).zext(width))
            return _collected([((), (1 << first.width) - 1), *_scaled(inverted, -1)], width)
        if op is Op.ZEXT and first.op is Op.OR and all(x.op is Op.ULT for x in first.args):
            a, b = first.args  # a sum of three words has its two carries as their OR and their AND
            parts = (a, 1), (b, 1), (a & b, -1)
            return self.of_sum([(truth.zext(width), sign) for truth, sign in parts], width)
        if op is Op.POPCOUNT:
            return self.of_sum([(bit.zext(width), 1) for bit in first.split(1)], width)
        if op is Op.CONCAT and first.width == last.width == _WORD:
            raised = self._raised(self._of(first))
            return _collected([*raised.items(), *self._of_any(last.zext(_PAIR)).items()], width)
        return None

    def key_as_high_word(self, term: Expr, polynomial: Polynomial | None) -> Hashable | None:
        """It is the same for a sum with a carry as for the high word of the wide sum."""
        try:
            if _is_high_word(term):
                return key_of(self._of_any(_raised(term)), "high")
            if term.op in (Op.ADD, Op.SUB) and term.width == _WORD and polynomial:
                factors = (self._factors[number] for numbers in polynomial for number in numbers)
                if any(_is_high_word(factor) or _carry_in(factor) for factor in factors):
                    return key_of(self._raised(polynomial), "high")
        except _TooLarge:
            pass
        return None

    def key_as_carry(self, term: Expr) -> Hashable | None:
        """A sum is below one of its two addends just if it is below the other."""
        if term.op is not Op.ULT or term.args[0] not in self.known:
            return None
        total, addend = term.args
        if (other := self.of_sum([(total, 1), (addend, -1)], total.width)) is None:
            return None
        return "carry", frozenset(key_of(part, total.width) for part in (self._of(addend), other))

    def _raised(self, word: Polynomial) -> Polynomial:
        """Times 2^32, in 64 bits."""
        parts: list[tuple[Factors, int]] = []
        for factors, coefficient in word.items():
            terms = [self._factors[number] for number in factors]
            terms.sort(key=lambda term: not _carry_in(term))  # it cancels only if it is raised
            first: Polynomial = self._of_any(_raised(terms[0])) if terms else {(): 1 << _WORD}
            others = (self._of_any(term.zext(_PAIR)) for term in terms[1:])
            signed = coefficient - (coefficient >> _WORD - 1 << _WORD)
            parts += _scaled(reduce(lambda a, b: _product(a, b, _PAIR), others, first), signed)
        self._work.spend(len(parts) * TERM)
        return _collected(parts, _PAIR)


def _is_high_word(term: Expr) -> bool:
    shape = term.op, term.width, term.detail
    return shape == (Op.EXTRACT, _WORD, _WORD) and term.args[0].width == _PAIR


def _carry_in(word: Expr) -> tuple[Expr, ...]:
    """If it is 1 where one word is below another and otherwise 0, those words."""
    if word.op is Op.ZEXT and (test := word.args[0]).op is Op.ULT and test.args[0].width == _WORD:
        return test.args
    return ()


def _raised(word: Expr) -> Expr:
    """A word times 2^32."""
    if _is_high_word(word):
        return word.args[0] - word.args[0].bits(0, _WORD).zext(_PAIR)
    if compared := _carry_in(word):
        total, addend = compared
        return addend.zext(_PAIR) + (total - addend).zext(_PAIR) - total.zext(_PAIR)
    if word.op in (Op.LSHR, Op.ASHR) and (amount := word.args[1].value) is not None:
        x, lift = word.args[0], _WORD - amount
        if word.op is Op.ASHR and amount == _WORD - 1:  # it has only the sign
            return x.sext(_PAIR) - x.zext(_PAIR)
        return (x.extend(_PAIR, word.op is Op.ASHR) << lift) - (x << lift).zext(_PAIR)
    return word.zext(_PAIR) << _WORD
