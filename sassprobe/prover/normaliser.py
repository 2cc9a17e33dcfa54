"""Giving equal terms one name. A term is not rewritten: it is replaced by an earlier, equal one.

Terms are found equal by their operands in any order, by the origin of each bit, as polynomials, or
as the least or greatest of the same values.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache
from itertools import count, islice, takewhile

from sassprobe.ir.expr import Expr, Op, const, make
from sassprobe.ir.floats import NEAREST, Format, Mode
from sassprobe.prover.carries import plainer_carry, word_carries
from sassprobe.prover.cases import as_unsigned
from sassprobe.prover.claims import ROUNDS_TWICE_ALIKE
from sassprobe.prover.extremes import Extremes
from sassprobe.prover.floors import Floors
from sassprobe.prover.flushes import is_flush
from sassprobe.prover.polynomials import Polynomials, Sum, key_of
from sassprobe.prover.smt import result_format
from sassprobe.prover.terms import unseen, with_arguments
from sassprobe.prover.work import TERM, Work
from sassprobe.sass.datatypes import Rounding

Bits = tuple[int, ...]  # lowest first. 0 and 1 are themselves, and `bit ^ 1` is a bit's inverse.

_WORD = 32
_COMMUTATIVE = (Op.ADD, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.EQ, Op.FEQ)


class Normaliser:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._normal: dict[Expr, Expr] = {}
        self._first: dict[Hashable, Expr] = {}  # by any of its keys
        self._bits: dict[Expr, Bits] = {}
        self._origins: dict[int, tuple[Expr, int]] = {}  # the first term to have a bit, and where
        self._gates: dict[tuple[int, ...], int] = {}
        self._new_bits = count(2, 2)
        self._polynomials = Polynomials(work, lambda term: self([term])[0], self._first)
        self._floors = Floors()
        self._extremes = Extremes(work, lambda term: self([term])[0])

    def __call__(self, roots: Sequence[Expr]) -> list[Expr]:
        normal = self._normal
        for term in unseen(roots, normal):
            rebuilt = with_arguments(term, tuple([normal[argument] for argument in term.args]))
            if rebuilt is not term:  # simplifying it may have made further terms
                normal[term] = self([rebuilt])[0]
            else:
                self._work.spend(2 * TERM)
                normal[term] = self._earliest(term)
        return [normal[root] for root in roots]

    def _earliest(self, term: Expr) -> Expr:
        if isinstance(term.detail, Mode) and (plainer := _without_idle_step(term)) is not None:
            return self([plainer])[0]
        if (plainer := self._floors.simpler(term)) is not None:
            return self([plainer])[0]
        if (plainer := plainer_carry(term)) is not None:
            return self([plainer])[0]
        bits = self._bits_from(term)
        if bits and term.op is Op.EXTRACT and (nearer := self._from_origin(term, bits)) is not None:
            return self([nearer])[0]
        is_sum = term.op in (Op.OR, Op.XOR) and self._are_apart(term)
        polynomial = self._polynomials.from_arguments(term, is_sum)
        if polynomial is None and (spelt := self._in_arithmetic(term, bits)) is not None:
            polynomial = self._polynomials.of_sum(spelt, term.width)
        keys = [self._operand_key(term)] if term.args else []
        if carries := self(word_carries(term)):
            keys.append(self._operand_key(carries[0] | carries[1]))
        if bits is not None:
            keys.append(bits)
            if term.op is not Op.CONST and max(bits) <= 1:
                return self([const(sum(bit << at for at, bit in enumerate(bits)), term.width)])[0]
        if polynomial is not None:
            keys.append(key_of(polynomial, term.width))
            if term.op is not Op.CONST and set(polynomial) <= {()}:
                return self([const(polynomial.get((), 0), term.width)])[0]
        extreme = self._extremes.from_arguments(term)
        as_high_word = self._polynomials.key_as_high_word(term, polynomial)
        keys += filter(None, [as_high_word, self._polynomials.key_as_carry(term), extreme])
        first = next((self._first[key] for key in keys if key in self._first), term)
        for key in keys:
            self._first.setdefault(key, first)
        if first is term:
            if bits is not None:
                self._set_bits(term, bits)
            if polynomial is not None:
                self._polynomials.known[term] = polynomial
            if extreme is not None:
                self._extremes.known[term] = extreme
        return first

    # Operands

    def _operand_key(self, term: Expr) -> Hashable:
        if term.op in (Op.FADD, Op.FMUL, Op.FMA):
            return term.detail, self._as_fused(term)
        if term.op is Op.FLT:
            return term.op, term.detail, _as_negative_sum(term)
        args = frozenset(term.args) if term.op in _COMMUTATIVE else term.args
        return term.op, term.width, term.detail, args

    def _as_fused(self, term: Expr) -> Hashable:
        """A sum is a product by one plus a term, and a product has a zero added to it."""
        of, (a, b, *_) = term.detail.format, term.args
        one, zero = _identities(term.detail)
        addend = zero if term.op is Op.FMUL else term.args[-1]
        (x, x_sign), (y, y_sign) = _split(a, of), _split(one if term.op is Op.FADD else b, of)
        if one in (x, y):
            return frozenset(((y if x is one else x, x_sign ^ y_sign), _split(addend, of)))
        return frozenset((x, y)), x_sign ^ y_sign, addend

    # Bits

    def clear_bits(self, term: Expr) -> int:
        """A mask of those that are seen to be 0, if it is a normal term."""
        return sum(1 << at for at, bit in enumerate(self._bits.get(term, ())) if bit == 0)

    def _bits_of(self, term: Expr) -> Bits:
        if term not in self._bits:
            self._set_bits(term, tuple([next(self._new_bits) for _ in range(term.width)]))
            self._first[self._bits[term]] = term
        return self._bits[term]

    def _set_bits(self, term: Expr, bits: Bits) -> None:
        self._bits[term] = bits
        for at, bit in enumerate(bits):
            if bit not in self._origins:
                self._origins[bit] = term, at

    def _from_origin(self, part: Expr, bits: Bits) -> Expr | None:
        """A field of a packed word is taken from what was packed, and not from the other fields."""
        origin, at = self._origins[bits[0]]
        if origin is part.args[0] or self._bits[origin][at : at + len(bits)] != bits:
            return None
        return origin.bits(at, len(bits))

    def _in_arithmetic(self, term: Expr, bits: Bits | None) -> Sum | None:
        """Long multiplication cuts words into digits, and widens the digits' products."""
        if term.op is Op.ZEXT and (narrow := term.args[0]).op is Op.MUL:
            lengths = (_significant(self._bits_of(factor)) for factor in narrow.args)
            if sum(lengths) <= narrow.width:
                return [(narrow.args[0].zext(term.width) * narrow.args[1].zext(term.width), 1)]
        return self._as_digit(bits) if bits and term.width >= _WORD and max(bits) > 1 else None

    def _as_digit(self, bits: Bits) -> Sum | None:
        """A run of one word's bits is the difference of two of that word's right shifts."""
        place = next(at for at, bit in enumerate(bits) if bit)
        word, low = self._origins.get(bits[place], (None, 0))
        if word is None or word.width != _WORD or _has_repeats(self._bits[word]):
            return None
        pairs = zip(bits[place:], self._bits[word][low:], strict=False)
        length = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        is_shift = place == 0 and low + length == _WORD
        if is_shift or any(bits[place + length :]):
            return None
        upper, rest = ((word >> amount).zext(len(bits)) for amount in (low, low + length))
        return [(upper, 1 << place), (rest, -1 << place + length)]

    def _bits_from(self, term: Expr) -> Bits | None:
        op, width = term.op, term.width
        if op is Op.CONST:
            return tuple([term.detail >> at & 1 for at in range(width)])
        if op in (Op.AND, Op.OR, Op.XOR, Op.SELECT):
            return self._gated(op, list(map(self._bits_of, term.args)))
        if op is Op.FROM_UNSIGNED:  # it has no sign, and a signed magnitude differs only in that
            return *islice(self._new_bits, width - 1), 0
        if width >= _WORD and (unsigned := as_unsigned(term)) is not None:
            return *self._bits_of(self([unsigned])[0])[:-1], next(self._new_bits)
        if op in (Op.SHL, Op.LSHR, Op.ASHR, Op.MUL):
            return self._shifted(term)
        if op is Op.ADD and self._are_apart(term):
            return tuple(map(max, *map(self._bits_of, term.args)))
        if op not in (Op.NOT, Op.EXTRACT, Op.ZEXT, Op.SEXT, Op.CONCAT, Op.REVERSE):
            return None
        bits = self._bits_of(term.args[0])
        if op is Op.NOT:
            return tuple([bit ^ 1 for bit in bits])
        if op is Op.EXTRACT:
            return bits[term.detail : term.detail + width]
        if op is Op.CONCAT:
            return self._bits_of(term.args[1]) + bits
        if op is Op.REVERSE:
            return bits[::-1]
        return bits + (bits[-1] if op is Op.SEXT else 0,) * (width - len(bits))

    def _are_apart(self, term: Expr) -> bool:
        """Whether no bit can be set in both its arguments, so that adding them carries nothing."""
        a, b = map(self._bits.get, term.args)
        return a is not None and b is not None and not any(map(min, a, b))

    def _shifted(self, term: Expr) -> Bits | None:
        number, width = term.args[1].value, term.width
        if number is None or (term.op is Op.MUL and number.bit_count() != 1):
            return None
        amount = number.bit_length() - 1 if term.op is Op.MUL else min(number, width)
        bits = self._bits_of(term.args[0])
        if term.op in (Op.SHL, Op.MUL):
            return (0,) * amount + bits[: width - amount]
        return bits[amount:] + (bits[-1] if term.op is Op.ASHR else 0,) * amount

    def _gated(self, op: Op, args: list[Bits]) -> Bits:
        self._work.spend(2 * TERM)
        conjunction = self._and
        if op is Op.SELECT:
            (choice,), pairs = args[0], zip(args[1], args[2], strict=True)
            return tuple([a if a == b else self._choose(choice, a, b) for a, b in pairs])
        if op is Op.OR:
            return tuple([conjunction(a ^ 1, b ^ 1) ^ 1 for a, b in zip(*args, strict=True)])
        return tuple(map(conjunction if op is Op.AND else self._xor, *args))

    def _gate(self, *key: int) -> int:
        return self._gates.get(key) or self._gates.setdefault(key, next(self._new_bits))

    def _and(self, a: int, b: int) -> int:
        if a > b:
            a, b = b, a
        if a in (1, b):
            return b
        return 0 if a in (0, b ^ 1) else self._gate(0, a, b)

    def _xor(self, a: int, b: int) -> int:
        inversion, (a, b) = (a ^ b) & 1, sorted((a & ~1, b & ~1))
        if a in (0, b):
            return a ^ b ^ inversion
        gate = self._gate(1, a, b)
        # To XOR it with either again gives the other.
        self._gates.setdefault((1, *sorted((a, gate))), b)
        self._gates.setdefault((1, *sorted((b, gate))), a)
        return gate ^ inversion

    def _choose(self, choice: int, a: int, b: int) -> int:
        """A choice between two inverses is the inverse of a choice, as in wide comparisons."""
        if choice & 1:
            choice, a, b = choice ^ 1, b, a
        a = {choice: 1, choice ^ 1: 0}.get(a, a)
        b = {choice: 0, choice ^ 1: 1}.get(b, b)
        if a <= 1:
            return self._and(choice ^ 1, b ^ a) ^ a
        if b <= 1:
            return self._and(choice, a ^ b) ^ b
        if a & 1:
            return self._choose(choice, a ^ 1, b ^ 1) ^ 1
        return self._and(self._and(choice, a) ^ 1, self._and(choice ^ 1, b) ^ 1) ^ 1


@cache
def _identities(mode: Mode) -> tuple[Expr, Expr]:
    """One, and the zero that keeps the sign of another zero when it is added."""
    of = mode.format
    return of.power_of_two(0), const(0 if mode.rounding is Rounding.DOWN else of.sign_bit, of.width)


def _has_repeats(bits: Bits) -> bool:
    """As a word of sign bits has. Then a bit does not tell where in the word it came from."""
    nonzero = list(filter(None, bits))
    return len(set(nonzero)) < len(nonzero)


def _significant(bits: Bits) -> int:
    """How many there are below the leading zeros."""
    return max((at + 1 for at, bit in enumerate(bits) if bit), default=0)


def _without_idle_step(term: Expr) -> Expr | None:
    """Halves are widened by adding -0, or in two steps. A whole float needs no rounding."""
    of, rounding, target = term.detail
    if term.op is Op.FADD and rounding is not Rounding.DOWN:
        for zero, x in (term.args, term.args[::-1]):
            if zero.value == of.sign_bit and result_format(x) == of:
                return x
    if term.op is Op.FCONVERT and (inner := term.args[0]).op is Op.FCONVERT:
        source = inner.detail.format
        is_exact = all(map(int.__le__, source, of)) and inner.detail.target == of
        if is_exact and source != target:
            return Format.convert(source, inner.args[0], target, rounding)
    if term.op in (Op.TO_SIGNED, Op.TO_UNSIGNED):
        (operand,) = term.args
        bare = operand.args[2] if is_flush(operand, of) else operand
        if bare.op is Op.FROUND and bare.detail.format == of:
            return make(term.op, term.width, bare.args, bare.detail)
        if bare is not operand and rounding in (NEAREST, Rounding.ZERO):
            return with_arguments(term, (bare,))
    if term.op is Op.FCONVERT and rounding is NEAREST:
        return _rounded_once(term.args[0], of, target)
    return None


def _rounded_once(wide: Expr, of: Format, target: Format) -> Expr | None:
    """The narrow operation that is the same as this wide one and a conversion."""
    if wide.op not in ROUNDS_TWICE_ALIKE.get((target, of), ()) or wide.detail != Mode(of, NEAREST):
        return None
    narrow = tuple(x.args[0] if x.op is Op.FCONVERT else of.convert(x, target) for x in wide.args)
    pairs = zip(narrow, wide.args, strict=True)
    if all(x.width == target.width and target.convert(x, of) is widened for x, widened in pairs):
        return make(wide.op, target.width, narrow, Mode(target, NEAREST))
    return None


def _as_negative_sum(comparison: Expr) -> Hashable:
    """`a < b` is `a - b < 0`, since no sum of floats rounds to zero unless it is zero."""
    (less, greater), of = comparison.args, comparison.detail.format
    added, subtracted = [less], [greater]
    if less.op is Op.FADD and greater.value in (0, of.sign_bit) and less.detail.format == of:
        added, subtracted = list(less.args), []
    elif greater.op is Op.FADD and less.value in (0, of.sign_bit) and greater.detail.format == of:
        added, subtracted = [], list(greater.args)
    negated = (_split(x, of) for x in subtracted)
    return frozenset([*(_split(x, of) for x in added), *((x, not sign) for x, sign in negated)])


def _split(x: Expr, of: Format) -> tuple[Expr, bool]:
    """A float, and whether it is negated to give x."""
    if x.op is Op.CONST:
        return of.absolute(x), bool(x.detail & of.sign_bit)
    is_negation = x.op is Op.XOR and x.args[1].value == of.sign_bit
    return (x.args[0], True) if is_negation else (x, False)
