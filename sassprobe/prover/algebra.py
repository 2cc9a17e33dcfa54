"""Integer terms as polynomials over the whole numbers, in the bits of their inputs.

Dropping low bits is a floor, and so is a carry. Where a polynomial's bounds do not settle its
floor, that becomes a further unknown, with one name however it is spelt. This proves long
multiplications, sums of fields that share a word, and counts of bits, all of which defeat solvers.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from math import prod

from sassprobe.ir.expr import Expr, Op, walk
from sassprobe.prover.terms import is_product
from sassprobe.prover.work import MONOMIAL, Work

Monomial = int  # a bit for each unknown in a product
Polynomial = dict[Monomial, int]  # a coefficient for each. It is never changed once it is made.
_ONE: Polynomial = {0: 1}
_BITWISE = (Op.AND, Op.OR, Op.XOR)
_SHIFTS = (Op.SHL, Op.LSHR, Op.ASHR)
_CARRYING = (Op.ADD, Op.SUB, Op.MUL, Op.ULT, Op.POPCOUNT)


class TooLarge(Exception):
    pass


def suits_algebra(a: Expr, b: Expr) -> bool:
    """Whether they differ in how they multiply or count bits, and have the same unknowns."""
    unshared = [term for term in _parts(a) ^ _parts(b) if term.args]
    is_hard = (is_product(term) or term.op is Op.POPCOUNT for term in unshared)
    return all(map(_is_computed, unshared)) and any(is_hard)


def _parts(root: Expr) -> set[Expr]:
    """The terms that make up its polynomial."""
    parts = {root}
    for term in reversed(list(walk([root]))):
        if term in parts and _is_computed(term):
            parts.update(term.args)
    return parts


def _is_computed(term: Expr) -> bool:
    """Otherwise each of its bits is an unknown."""
    if term.op in _SHIFTS:
        return term.args[1].op is Op.CONST
    wiring = Op.NOT, Op.EXTRACT, Op.ZEXT, Op.SEXT, Op.CONCAT
    return term.op in (*_CARRYING, *_BITWISE, *wiring)


def are_equal_polynomials(a: Expr, b: Expr, units: float, work: Work) -> bool:
    """False says nothing."""
    algebra = Algebra(units / MONOMIAL)
    try:
        return algebra.are_equal(a, b)
    except (TooLarge, RecursionError):
        return False
    finally:
        work.spend(min(algebra.steps * MONOMIAL, units))


def _unknowns_in(monomial: Monomial) -> Iterator[Monomial]:
    while monomial:
        yield (lowest := monomial & -monomial)
        monomial ^= lowest


class Algebra:
    """No unknown is ever negative."""

    def __init__(self, most_steps: float) -> None:
        self.steps, self._most_steps = 0, most_steps
        self._unknowns: dict[Hashable, Monomial] = {}
        self._greatest: dict[Monomial, int] = {}  # of those that may exceed 1
        self._large = 0  # all of those
        self._floors: dict[Monomial, tuple[Polynomial, int]] = {}  # of what, over which power of 2
        self._gates: dict[Monomial, Polynomial] = {}  # what each is, which is always 0 or 1
        self._possible: dict[Expr, int] = {}  # the bits that may be set
        self._bit_by_bit: set[Expr] = set()  # the terms whose bits are found with no floors
        self._bits: dict[tuple[Expr, int], Polynomial] = {}
        self._values: dict[Expr, Polynomial] = {}
        self._uppers: dict[tuple[Expr, int], Polynomial] = {}

    def are_equal(self, a: Expr, b: Expr) -> bool:
        for term in walk([a, b]):
            self._classify(term)
        difference = self._sum((self._value(a), 1), (self._value(b), -1))
        for gate in reversed(self._gates):
            difference = self._replaced(difference, gate, self._gates[gate])
        return not any(coefficient % (1 << a.width) for coefficient in difference.values())

    # Terms

    def _classify(self, term: Expr) -> None:
        possible = [self._possible[argument] for argument in term.args]
        self._possible[term] = _possible_bits(term, possible) & (1 << term.width) - 1
        if not _is_computed(term) or self._has_plain_bits(term):
            self._bit_by_bit.add(term)

    def _has_plain_bits(self, term: Expr) -> bool:
        if term.op in _CARRYING and _left_shift(term) is None:
            return False
        is_gate = term.op in _BITWISE and term.args[1].op is not Op.CONST and not self._adds(term)
        is_of_truths = term.op is not Op.CONCAT and term.args[0].width == 1
        return is_gate or is_of_truths or self._bit_by_bit.issuperset(term.args)

    def _adds(self, term: Expr) -> bool:
        """As an OR of words does that have no bit in common."""
        a, b = term.args[0], term.args[-1]
        return term.op in (Op.OR, Op.XOR) and not self._possible[a] & self._possible[b]

    def _value(self, term: Expr) -> Polynomial:
        """Equal to the term modulo 2^width. For a comparison, it is exact."""
        if term not in self._values:
            self._values[term] = self._computed(term)
        return self._values[term]

    def _computed(self, term: Expr) -> Polynomial:
        if term.op is Op.CONST:
            return self._sum((_ONE, term.detail - (term.detail >> term.width - 1 << term.width)))
        is_signed = term.op in (Op.SEXT, Op.ASHR) and _is_computed(term)
        if term in self._bit_by_bit and not is_signed:
            return self._field(term, 0, term.width)
        a, b = term.args[0], term.args[-1]
        if term.op in (Op.ADD, Op.SUB) or self._adds(term):
            sign = -1 if term.op is Op.SUB else 1
            return self._sum((self._value(a), 1), (self._value(b), sign))
        match term.op:
            case Op.MUL:
                return self._product(self._value(a), self._value(b))
            case Op.NOT:
                return self._sum((_ONE, -1), (self._value(a), -1))
            case Op.SHL:
                return self._sum((self._value(a), 1 << b.detail))
            case Op.EXTRACT:
                return self._upper(a, term.detail)
            case Op.CONCAT:
                return self._sum((self._value(a), 1 << b.width), (self._field(b, 0, b.width), 1))
            case Op.ZEXT:
                return self._field(a, 0, a.width)
            case Op.LSHR:
                return self._field(a, b.detail, a.width - b.detail)
            case Op.SEXT | Op.ASHR:
                return self._signed_field(a, b.detail if term.op is Op.ASHR else 0)
            case Op.ULT if a.op is Op.ADD and b in a.args:  # it is the sum's carry
                wraps = ((self._upper(x, a.width), -1) for x in a.args)
                return self._sum((self._upper(a, a.width), 1), *wraps)
            case Op.ULT:
                x, y = (self._field(side, 0, side.width) for side in (a, b))
                return self._sum((self._floor(self._sum((x, 1), (y, -1)), a.width), -1))
            case Op.POPCOUNT:
                return self._sum(*((self._bit(a, at), 1) for at in range(a.width)))
        return self._masked(term)

    def _masked(self, term: Expr) -> Polynomial:
        """Of an AND, an OR or an XOR with a constant."""
        x, mask = term.args
        runs = _runs(mask.detail)
        both = self._sum(*((self._field(x, low, length), 1 << low) for low, length in runs))
        if term.op is Op.AND:
            return both
        twice = -2 if term.op is Op.XOR else -1
        return self._sum((self._value(x), 1), (_ONE, mask.detail), (both, twice))

    def _upper(self, term: Expr, low: int) -> Polynomial:
        """The floor of its polynomial over 2^low."""
        if (term, low) not in self._uppers:
            word = self._with_room(term) if low == term.width else None
            self._uppers[term, low] = (
                self._floor(self._value(term), low) if word is None else self._upper(word, low)
            )
        return self._uppers[term, low]

    def _with_room(self, term: Expr) -> Expr | None:
        """The word to which it adds a short number, if that cannot wrap around.

        The sum's own bounds would not show that, where the short number is a difference of floors.
        """
        if term.op is not Op.ADD:
            return None
        short, word = sorted(term.args, key=self._possible.__getitem__)
        most, width = self._possible[short], term.width
        is_exact = short.op in (Op.ZEXT, Op.AND, Op.LSHR)  # its polynomial, and not only modulo
        if most >> width // 2 or not is_exact:
            return None
        _, greatest = self._bounds(self._field(word, 0, width))
        return word if greatest + most < 1 << width else None

    def _field(self, term: Expr, low: int, length: int) -> Polynomial:
        """Some of its bits as an unsigned number, exactly."""
        if term in self._bit_by_bit:
            places = (at for at in range(length) if self._possible[term] >> low + at & 1)
            return self._sum(*((self._bit(term, low + at), 1 << at) for at in places))
        if term.op is Op.ULT:
            return self._value(term)
        if term.op is Op.EXTRACT:
            return self._field(term.args[0], term.detail + low, length)
        above = self._upper(term, low + length)
        return self._sum((self._upper(term, low), 1), (above, -1 << length))

    def _signed_field(self, term: Expr, low: int) -> Polynomial:
        """Its bits from this one up as a signed number, exactly."""
        length = term.width - low
        if term in self._bit_by_bit:
            whole, excess = self._field(term, low, length), self._bit(term, term.width - 1)
        else:
            raised = self._sum((self._value(term), 1), (_ONE, 1 << term.width - 1))
            whole, excess = self._upper(term, low), self._floor(raised, term.width)
        return self._sum((whole, 1), (excess, -1 << length))

    def _bit(self, term: Expr, at: int) -> Polynomial:
        if not self._possible[term] >> at & 1:
            return {}
        if (term, at) not in self._bits:
            self._count(4)
            self._bits[term, at] = self._new_bit(term, at)
        return self._bits[term, at]

    def _new_bit(self, term: Expr, at: int) -> Polynomial:
        if term.op is Op.CONST:
            return _ONE
        if not _is_computed(term):
            return {self._unknown((term, at)): 1}
        if term not in self._bit_by_bit:
            return self._field(term, at, 1)
        a, b = term.args[0], term.args[-1]
        match term.op:
            case Op.NOT:
                return self._sum((_ONE, 1), (self._bit(a, at), -1))
            case Op.EXTRACT:
                return self._bit(a, term.detail + at)
            case Op.CONCAT:
                return self._bit(b, at) if at < b.width else self._bit(a, at - b.width)
            case Op.AND | Op.OR | Op.XOR:
                return self._gate(term, self._bit(a, at), self._bit(b, at))
        at += b.detail if term.op in (Op.LSHR, Op.ASHR) else -(_left_shift(term) or 0)
        if term.op in (Op.SEXT, Op.ASHR):
            at = min(at, a.width - 1)
        return self._bit(a, at) if 0 <= at < a.width else {}

    def _gate(self, term: Expr, a: Polynomial, b: Polynomial) -> Polynomial:
        if not (a and b):
            return {} if term.op is Op.AND else a or b
        result = self._product(*(x if len(x) <= 2 else self._as_one_bit(x) for x in (a, b)))
        if term.op is not Op.AND:
            result = self._sum((a, 1), (b, 1), (result, -2 if term.op is Op.XOR else -1))
        # Two carries are often added as their OR and their AND, whose products must cancel.
        is_plain = term.width == 1 or len(result) <= 1 or result in (a, b)
        return result if is_plain else self._as_one_bit(result)

    def _as_one_bit(self, bit: Polynomial) -> Polynomial:
        """As an unknown of its own, it is seen to be at most 1."""
        gate = self._unknown(frozenset(bit.items()))
        self._gates.setdefault(gate, bit)
        return {gate: 1}

    # Polynomials

    def _count(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self._most_steps:
            raise TooLarge

    def _unknown(self, name: Hashable) -> Monomial:
        return self._unknowns.setdefault(name, 1 << len(self._unknowns))

    def _sum(self, *parts: tuple[Polynomial, int]) -> Polynomial:
        """Of polynomials, each times a number."""
        self._count(sum(len(part) + 1 for part, _ in parts))
        return _collected((m, c * factor) for part, factor in parts for m, c in part.items())

    def _product(self, a: Polynomial, b: Polynomial) -> Polynomial:
        """A bit is its own square. A monomial cannot hold the square of any other unknown."""
        self._count(2 * len(a) * len(b))
        if any(m & n & self._large for m in a if m & self._large for n in b):
            raise TooLarge
        return _collected((m | n, c * d) for m, c in a.items() for n, d in b.items())

    def _replaced(self, within: Polynomial, unknown: Monomial, by: Polynomial) -> Polynomial:
        self._count(len(within) // 8)
        if not (multiple := {m ^ unknown: c for m, c in within.items() if m & unknown}):
            return within
        rest = {m: c for m, c in within.items() if not m & unknown}
        return self._sum((rest, 1), (self._product(multiple, by), 1))

    def _bounds(self, polynomial: Polynomial) -> tuple[int, int]:
        least = greatest = polynomial.get(0, 0)
        for monomial, coefficient in polynomial.items():
            if monomial & self._large:
                large = _unknowns_in(monomial & self._large)
                coefficient *= prod(self._greatest[unknown] for unknown in large)
            if monomial and coefficient < 0:
                least += coefficient
            elif monomial:
                greatest += coefficient
        return least, greatest

    def _floor(self, polynomial: Polynomial, power: int) -> Polynomial:
        """Of its quotient by 2^power. Whole multiples come out, and what remains may be small."""
        if not power:
            return polynomial
        self._count(3 * len(polynomial))
        for nearer in (1 << power - 1) - 1, 0:  # the remainders nearest to 0, then positive ones
            whole = _collected((m, c + nearer >> power) for m, c in polynomial.items())
            rest = _collected((m, c - (whole.get(m, 0) << power)) for m, c in polynomial.items())
            least, greatest = (bound >> power for bound in self._bounds(rest))
            if least == greatest:
                return self._sum((whole, 1), (_ONE, least))
        return self._sum((whole, 1), (self._floor_of_remainder(rest, power, greatest), 1))

    def _floor_of_remainder(self, rest: Polynomial, power: int, greatest: int) -> Polynomial:
        if not any(coefficient & 1 for monomial, coefficient in rest.items() if monomial):
            return self._floor(_collected((m, c >> 1) for m, c in rest.items()), power - 1)
        # The floor of a sum with a floor is one floor.
        if inner := max((m for m, c in rest.items() if c == 1 and m in self._floors), default=0):
            dividend, lower = self._floors[inner]
            scaled = self._sum((rest, 1 << lower), ({inner: 1}, -1 << lower), (dividend, 1))
            return self._floor(scaled, power + lower)
        floor = self._unknown((frozenset(rest.items()), power))
        self._floors[floor] = rest, power
        if greatest > 1:
            self._greatest[floor] = greatest
            self._large |= floor
        return {floor: 1}


def _collected(parts: Iterable[tuple[Monomial, int]]) -> Polynomial:
    sums: Polynomial = {}
    for monomial, coefficient in parts:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    return {monomial: coefficient for monomial, coefficient in sums.items() if coefficient}


def _left_shift(term: Expr) -> int | None:
    """Its amount, if the term is one or multiplies by a power of two."""
    number = term.args[-1].value
    if term.op is Op.MUL and number is not None and number.bit_count() == 1:
        return number.bit_length() - 1
    return number if term.op is Op.SHL else None


def _possible_bits(term: Expr, args: list[int]) -> int:
    """A mask of those that may be set, from those of its arguments."""
    if term.op is Op.CONST:
        return int(term.detail)
    if not _is_computed(term):
        return -1
    if (amount := _left_shift(term)) is not None:
        return args[0] << amount
    if term.op is Op.LSHR:
        return args[0] >> int(term.args[1].detail)
    if term.op in (Op.OR, Op.XOR, Op.ZEXT):
        return args[0] | args[-1]
    return args[0] & args[1] if term.op is Op.AND else -1


def _runs(mask: int) -> Iterator[tuple[int, int]]:
    """The lowest bit and the length of each run of ones."""
    while mask:
        lowest = mask & -mask
        run = mask & ~(mask + lowest)
        yield lowest.bit_length() - 1, run.bit_count()
        mask ^= run
