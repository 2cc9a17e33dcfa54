"""What a sweep leaves out is held to running every input, on counts of 16 bits."""

import random

import numpy as np
import pytest
import random_expressions as expressions

from sassprobe.backends.layouts import Lane
from sassprobe.ir.expr import const, select, variable, walk
from sassprobe.ir.floats import BFLOAT, DOUBLE, HALF, SINGLE
from sassprobe.prover.bounds import exceeding
from sassprobe.prover.intervals import Interval
from sassprobe.prover.native import LOW_COUNT
from sassprobe.prover.samples import Samples
from sassprobe.prover.shapes import CONSTANT, COUNTING, Shaped, Shapes
from sassprobe.prover.speculation import goal_or_dependence, goal_or_surprise
from sassprobe.prover.sweeps import Sweep
from sassprobe.prover.terms import Model
from sassprobe.prover.work import Work
from sassprobe.sass.datatypes import Rounding

COUNTS = np.arange(1 << 16, dtype=np.uint64)
ROUNDINGS = Rounding.NEAREST, Rounding.ZERO, Rounding.DOWN, Rounding.UP
X, Y = variable("x"), variable("y")


def every_value(toolkit):
    samples = Samples(Work(10**9), toolkit.cache, len(COUNTS))
    samples.fix({LOW_COUNT: COUNTS})
    return samples


def assert_bounded_and_shaped(roots, box, toolkit):
    """Returns how many boxes of varying terms were found alike."""
    samples, shapes, known, alike = every_value(toolkit), Shapes(toolkit.cache), {}, 0
    for term in walk(roots):
        values = samples[term].astype(np.uint64).reshape(-1, box)
        if term.args:
            known[term] = shapes.of(term, [known[argument] for argument in term.args])
        else:
            ends = Interval(values[:, 0].copy(), values[:, -1].copy(), term.width)
            shape = np.full_like(ends.low, COUNTING if term is LOW_COUNT else CONSTANT)
            known[term] = Shaped(ends, ends.low, shape)
    functions = {}  # by width and shape
    for term, (interval, first, shape) in known.items():
        values = samples[term].astype(np.uint64).reshape(-1, box)
        assert (interval.low <= values.min(1)).all() and (values.max(1) <= interval.high).all()
        assert (first == values[:, 0]).all()
        if interval.greatest_magnitude is not None:
            assert (
                (values & (1 << term.width - 1) - 1).max(1) <= interval.greatest_magnitude
            ).all()
        offsets = values - values[:, :1] & (1 << term.width) - 1
        assert not offsets[shape == CONSTANT].any(), term
        for number, row in zip(shape.tolist(), offsets, strict=True):
            if number != CONSTANT:
                alike += (term.width, number) in functions
                assert functions.setdefault((term.width, number), row.tobytes()) == row.tobytes()
    return alike


def float_program(seed, of, steps):
    """Arithmetic on a float that takes every sign and exponent, with the tricks of real code."""
    rng = random.Random(seed)
    values = [LOW_COUNT.bits(0, 16).zext(of.width) << of.width - 16]
    constants = [const(int(n), of.width) for n in expressions.floats(seed, of, 8)]
    wider = DOUBLE if of == SINGLE else SINGLE
    for _ in range(steps):
        a, rounding, signed = rng.choice(values), rng.choice(ROUNDINGS), rng.random() < 0.5
        b, c = (rng.choice(rng.choice([values, constants])) for _ in range(2))
        product = wider.multiply(of.convert(a, wider), of.convert(b, wider))
        choices = [
            *(of.add(a, b, rounding), of.add(b, of.negated(a), rounding)),
            *(of.multiply(a, b, rounding), of.fma(a, b, c, rounding), of.fma(c, b, a, rounding)),
            *(of.to_integral(a, rounding), wider.convert(product, of, rounding)),
            of.from_integer(of.to_integer(a, 32, signed, rounding), signed, rounding),
            *(of.fma(of.add(a, of.negated(a + 1)), b, c, rounding), of.negated(of.add(a, b))),
            *(of.absolute(a), of.absolute(b) | a & of.sign_bit, of.flushed(a)),
            *(select(of.less(a, b), a, c), select(of.less(b, a), c, a)),
            *(select(of.equal(a, b), c, a), select(a.lt(b, signed), a, c), select(a.eq(b), c, a)),
            *(a + b, a - b, a + (a >> 3 & 1) >> 3 << 3),
        ]
        values.append(rng.choice(choices))
    return values


@pytest.mark.parametrize(
    ("of", "programs"),
    [
        (SINGLE, 6),
        *(pytest.param(of, 25, marks=pytest.mark.slow) for of in (HALF, BFLOAT, SINGLE, DOUBLE)),
    ],
    ids=str,
)
def test_floats_keep_within_their_intervals_and_shapes(of, programs, toolkit):
    binade = 1 << 15 - of.exponent_bits
    found = [
        assert_bounded_and_shaped(float_program(seed, of, 10), binade >> seed % 2, toolkit)
        for seed in range(programs)
    ]
    assert sum(found) > 100 * programs


def test_a_small_addend_still_counts_below_a_power_of_two(toolkit):
    x, almost_one = LOW_COUNT.bits(0, 16), const(0x3BFF, 16)
    terms = [HALF.add(x, almost_one), HALF.fma(almost_one, almost_one, x), HALF.equal(x, x.like(0))]
    assert assert_bounded_and_shaped(terms, 1024, toolkit)


@pytest.mark.parametrize("trees", [6, pytest.param(60, marks=pytest.mark.slow)])
def test_integers_keep_within_their_intervals_and_shapes(trees, toolkit):
    inputs = [LOW_COUNT, LOW_COUNT << 16, LOW_COUNT - 0x8123, LOW_COUNT.bits(0, 16), LOW_COUNT >> 7]
    for seed in range(trees):
        assert_bounded_and_shaped([expressions.tree(seed, inputs)], 256, toolkit)


def test_a_guess_about_choices_hides_no_input(toolkit):
    samples, rng = every_value(toolkit), random.Random(0)
    for seed in range(6):
        *_, a, b = float_program(seed, SINGLE, 20)
        test = goal_or_surprise(a.lt(b), lambda _: rng.choice([True, False, None]))
        assert (samples[test] >= samples[a.lt(b)]).all()


def test_doing_without_an_input_hides_none_of_its_values():
    for seed in range(300):
        a, b = (expressions.tree(n, [X, X, Y]).bit(0) for n in (seed, -seed - 1))
        for goal in (a & b, a | ~b, select(X.bit(0), a, b) & ~a):
            test = goal_or_dependence(goal, [Y])
            for x, y in expressions.numbers(seed, 32, (4, 2)).tolist():
                assert Model({X: x})[test] >= Model({X: x, Y: y})[goal]
    stale = select(X.lt(5), select(X.lt(9), X, Y), X)
    assert not any(Model({X: x})[goal_or_dependence(stale.ne(X), [Y])] for x in range(12))


def swept(goal, toolkit):
    sweep = Sweep(goal, Work(1500), toolkit.cache)
    sweep.plan()
    return sweep.run(cores=2)


def test_a_sweep_tries_every_value_of_its_bits(toolkit):
    def is_at(x, y):
        return (X & 0xF00000FF).eq(x) & (Y & 0x000FFF00).eq(y)

    for x, y in ((0, 0), (0x50000081, 0x00012300), (0xF00000FF, 0x000FFF00)):
        assert swept(is_at(x, y), toolkit).inputs == {X: x, Y: y}
    assert swept(is_at(0x100, 0), toolkit) is None
    assert swept((X & 0x3FFFFFF).ge(0x2FFFFFE), toolkit).inputs == {X: 0x2FFFFFE}


def test_binades_that_are_alike_are_swept_once_and_the_others_too(toolkit):
    narrow = SINGLE.multiply(X, const(0x3DCCCCCD))
    tenth = const(0x3FB999999999999A, 64)
    wide = DOUBLE.convert(DOUBLE.multiply(SINGLE.convert(X, DOUBLE), tenth), SINGLE)
    assert swept(exceeding(Lane("f", 4), {"ulp": 1})(narrow, wide), toolkit) is None
    for wrong in (0x00000007, 0xC2F6E979, 0x7F7FFFFF):
        flawed = select(X.eq(wrong), narrow + 3, narrow)
        assert swept(exceeding(Lane("f", 4), {"ulp": 1})(flawed, wide), toolkit)[X] == wrong


def test_rounding_by_a_magic_constant_needs_its_guard(toolkit):
    magic, magnitude = SINGLE.power_of_two(23), SINGLE.absolute(X)
    rounded = SINGLE.add(SINGLE.add(magnitude, magic), SINGLE.negated(magic)) | X & SINGLE.sign_bit

    def fails(guard):
        ours = select(SINGLE.less(magnitude, guard), rounded, X)
        return ours.ne(SINGLE.to_integral(X)) & ~SINGLE.is_nan(X)

    assert swept(fails(magic), toolkit) is None
    assert swept(fails(magic + 2), toolkit)[X] == magic.value + 1
    assert swept(fails(magic - 1), toolkit)[X] == magic.value - 1
