"""Polynomials, exact results and chains of choices are held to `ir.evaluate`, through `Model`."""

import itertools
import random
from fractions import Fraction
from functools import reduce
from math import prod

import pytest
import random_expressions as expressions

from sassprobe.backends.layouts import Lane
from sassprobe.ir.evaluate import real, rounded, signed
from sassprobe.ir.expr import Op, concat, const, select, variable, walk
from sassprobe.ir.floats import BFLOAT, DOUBLE, HALF, NEAREST, SINGLE
from sassprobe.prover.algebra import Algebra, TooLarge
from sassprobe.prover.bounds import exceeding
from sassprobe.prover.claims import Claim
from sassprobe.prover.decider import Decider
from sassprobe.prover.exact import with_shared_results
from sassprobe.prover.terms import Model
from sassprobe.prover.work import Work
from sassprobe.sass.datatypes import Rounding

A, B, C = (variable(name) for name in "abc")
ROUNDINGS = NEAREST, Rounding.ZERO, Rounding.DOWN, Rounding.UP


def value_of_polynomial(algebra, polynomial, model):
    """It also holds each unknown to the bound that the algebra has for it."""
    numbers = {}

    def value(parts):
        return sum(c * prod(n for u, n in numbers.items() if m & u) for m, c in parts.items())

    for name, unknown in algebra._unknowns.items():
        if unknown in algebra._floors:
            dividend, power = algebra._floors[unknown]
            number = value(dividend) >> power
        else:
            is_gate = unknown in algebra._gates
            number = value(algebra._gates[unknown]) if is_gate else model[name[0]] >> name[1] & 1
        assert 0 <= number <= algebra._greatest.get(unknown, 1)
        numbers[unknown] = number
    return value(polynomial)


def carry_program(seed, inputs):
    """Long arithmetic on words, with its carries, fields and signs."""
    rng, words, width = random.Random(seed), list(inputs), inputs[0].width
    for _ in range(7):
        (x, y, z), cut = rng.choices(words, k=3), rng.randrange(1, width)
        first, second = (x + y).lt(y), (x + y + z).lt(z)
        wide = inputs[0].extend(2 * width, cut % 2) * inputs[1].zext(2 * width) + z.zext(2 * width)
        choices = [
            *(x + y, x - y, z + first.zext(width), x.lt(y).zext(width), *wide.split(width)),
            *((y.le(0) | (x - y).lt(x)).zext(width), (y.le(0) | (x - y).lt(z)).zext(width)),
            (first | second).zext(width) + (first & second).zext(width),
            *(x >> cut, x.ashr(cut), x << cut | y >> width - cut, x * rng.getrandbits(width)),
            *(x & rng.getrandbits(width), x ^ rng.getrandbits(width), x ^ y, ~x, x.popcount()),
            (concat(x, y) + z.zext(2 * width)).bits(cut, width),
        ]
        words.append(rng.choice(choices))
    return words[-1] + words[-2]


@pytest.mark.parametrize("count", [60, pytest.param(600, marks=pytest.mark.slow)])
def test_a_polynomial_has_the_value_of_its_term(count):
    inputs, checked = [variable(name, 6) for name in "abc"], 0
    for seed in range(count):
        term = carry_program(seed, inputs) if seed % 3 else expressions.tree(seed, inputs)
        algebra = Algebra(20_000)
        try:
            assert algebra.are_equal(term, term) and not algebra.are_equal(term, term + 1)
        except TooLarge:
            continue
        checked += 1
        for row in [[63] * 3, *expressions.numbers(seed, 6, (5, 3)).tolist()]:
            model = Model(dict(zip(inputs, row, strict=True)))
            number = value_of_polynomial(algebra, algebra._value(term), model)
            assert number % (1 << term.width) == model[term], seed
    assert checked > count * 3 / 4


def is_proved(claim, toolkit):
    """Otherwise it must be refuted."""
    model = Decider(Work(1500), toolkit.cache).counterexample([claim])
    assert model is None or model[claim.fails]
    return model is None


def test_long_multiplication_needs_each_carry():
    (a0, a1), (b0, b1) = ((x & 0xFFFF, x >> 16) for x in (A, B))
    first, high = a1 * b0 + (a0 * b0 >> 16), (A.zext(64) * B.zext(64)).bits(32, 32)
    second = a0 * b1 + (first & 0xFFFF)
    assert Algebra(1e6).are_equal(a1 * b1 + (first >> 16) + (second >> 16), high)
    assert not Algebra(1e6).are_equal(a1 * b1 + (first + a0 * b1 >> 16), high)
    assert not Algebra(1e6).are_equal(a1 * b1 + (a1 * b0 >> 16) + (second >> 16), high)


def test_counting_bits_needs_room_in_each_field():
    pairs = A - (A >> 1 & 0x55555555)
    fours = (pairs & 0x33333333) + (pairs >> 2 & 0x33333333)
    total = (fours + (fours >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24
    assert Algebra(1e6).are_equal(total, A.popcount())
    assert not Algebra(1e6).are_equal(total & 31, A.popcount())


def to_odd(exact, of):
    """With no regard for the sign of a zero."""
    down, up = (rounded(exact, of, rounding) for rounding in (Rounding.DOWN, Rounding.UP))
    return down if down & 1 else up


def with_true_functions(term, inputs):
    model = Model(inputs)
    for call in (part for part in walk([term]) if part.op is Op.APPLY):
        (kind, of), numbers = call.detail, tuple(model[argument] for argument in call.args)
        if kind == "whole":
            exact = Fraction(signed(numbers[0], 64))
        else:
            widest = DOUBLE if of.exponent_bits == DOUBLE.exponent_bits else SINGLE
            exact = real(widest.fma(*(const(n, widest.width) for n in numbers)).value, widest)
            reals = [real(number, widest) for number in numbers]
            if all(isinstance(x, Fraction) for x in reals):
                exact = reals[0] * reals[1] + reals[2]
        model.applications[call.detail, numbers] = to_odd(exact, of)
    return model[term]


@pytest.mark.parametrize(
    "of",
    [SINGLE, *(pytest.param(f, marks=pytest.mark.slow) for f in (HALF, BFLOAT, DOUBLE))],
    ids=str,
)
def test_each_rounding_follows_from_the_exact_result(of):
    inputs = a, b, c = [variable(name, of.width) for name in "abc"]
    wide = [of.convert(x, DOUBLE) if of != DOUBLE else x for x in inputs]
    small, byte = of.from_integer(a.bits(0, 7), True), of.from_integer(b & 0x7F, False)
    special = itertools.product((0, of.sign_bit, of.power_of_two(0).value, of.nan), repeat=3)
    rows = [*special, *expressions.floats(0, of, (64, 3)).tolist()]
    rows += ([x, of.power_of_two(0).value, x ^ of.sign_bit] for x, _, _ in rows[-8:])
    for number, rounding in enumerate(ROUNDINGS):
        terms = [
            *(of.add(a, c, rounding), of.multiply(a, b, rounding), of.fma(a, b, c, rounding)),
            DOUBLE.add(wide[2], DOUBLE.multiply(*wide[:2]), rounding),
            of.fma(a, b, c, rounding).zext(64) ^ DOUBLE.add(*wide[:2]),
            *(of.fma(small, of.power_of_two(14), byte, rounding), of.add(small, byte, rounding)),
            *(of.multiply(small, byte, rounding), of.from_integer(a.bits(0, 16), True, rounding)),
        ]
        for term in terms:
            (shared,) = with_shared_results([term])
            for row in rows[number::3]:
                given = dict(zip(inputs, row, strict=True))
                assert with_true_functions(shared, given) == Model(given)[term], (term, row)


@pytest.mark.slow
def test_rounding_to_odd_is_no_rounding_to_even(toolkit):
    a, b, c = (SINGLE.convert(x, DOUBLE) for x in (A, B, C))
    down, up = (DOUBLE.add(DOUBLE.multiply(a, b), c, way) for way in ROUNDINGS[2:])
    to_odd, to_even = (select(down.bit(0), *sides) for sides in ((down, up), (up, down)))
    bounds = exceeding(Lane("f", 4), {"ulp": 0})
    assert is_proved(Claim(SINGLE.fma(A, B, C), DOUBLE.convert(to_odd, SINGLE), bounds), toolkit)
    tie = A.eq(0x3F800800) & B.eq(0x3F800800) & C.lt(0x10000000) & C.ne(0)
    claim = Claim(SINGLE.fma(A, B, C), DOUBLE.convert(to_even, SINGLE), bounds)
    assert Decider(Work(20_000), toolkit.cache).counterexample([claim], tie)[claim.fails]


def test_a_running_maximum_may_keep_any_nan_but_must_keep_one(toolkit):
    magnitudes = [SINGLE.absolute(variable(number)) for number in range(12)]
    by_bits = reduce(lambda most, x: most.max(x), magnitudes)

    def by_floats(is_taken):
        return reduce(lambda most, x: select(is_taken(most, x), x, most), magnitudes)

    passing = by_floats(lambda most, x: SINGLE.less(most, x) | SINGLE.is_nan(x))
    # It misses the least NaN.
    flawed = by_floats(lambda most, x: SINGLE.less(most, x) | x.gt(SINGLE.infinity + 1))
    bounds = exceeding(Lane("f", 4), {"ulp": 0})
    assert is_proved(Claim(by_bits, passing, bounds), toolkit)
    assert not is_proved(Claim(by_bits, passing), toolkit)
    assert not is_proved(Claim(by_bits, flawed, bounds), toolkit)
