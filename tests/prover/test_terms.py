"""Everything that reasons about terms is held to `ir.evaluate`, through `Model`."""

import itertools
import random
from functools import partial

import numpy as np
import pytest
import random_expressions as expressions

from sassprobe.backends.distances import worst_of
from sassprobe.backends.layouts import Lane, edge_values
from sassprobe.ir.expr import (
    FALSE,
    TRUE,
    Expr,
    Op,
    Table,
    applied,
    concat,
    const,
    make,
    select,
    substitute,
    variable,
)
from sassprobe.ir.floats import BFLOAT, DOUBLE, HALF, SINGLE, Mode
from sassprobe.prover.bounds import exceeding
from sassprobe.prover.claims import ROUNDS_TWICE_ALIKE, Claim
from sassprobe.prover.conditions import ALWAYS, Conditions, negated
from sassprobe.prover.decider import Decider
from sassprobe.prover.normaliser import Normaliser
from sassprobe.prover.samples import Samples
from sassprobe.prover.solver import BITWUZLA, CVC5, Outcome, solve
from sassprobe.prover.terms import Model, all_of, any_of, needed_bits
from sassprobe.prover.work import OutOfWork, Work
from sassprobe.sass.datatypes import Rounding
from sassprobe.semantics.reals import extreme

INPUTS = [variable(name, width) for name, width in (("a", 32), ("b", 32), ("c", 64), ("d", 8))]
FORMATS = HALF, BFLOAT, SINGLE, DOUBLE
PLENTY = 10**9


def models(seed, inputs, count):
    columns = [expressions.numbers(f"{seed} {leaf}", leaf.width, count).tolist() for leaf in inputs]
    return [Model(dict(zip(inputs, row, strict=True))) for row in zip(*columns, strict=True)]


def float_terms(of, a, b, c):
    yield from (of.equal(a, b), of.less(a, b))
    for rounding in (Rounding.NEAREST, Rounding.ZERO, Rounding.DOWN, Rounding.UP):
        yield from (of.add(a, b, rounding), of.multiply(a, b, rounding), of.fma(a, b, c, rounding))
        yield of.to_integral(a, rounding)
        yield from (of.convert(a, other, rounding) for other in FORMATS if other != of)
        for width, signed in ((8, True), (16, False), (32, True), (32, False), (64, True)):
            yield of.to_integer(a, width, signed, rounding)
            yield of.from_integer(a.sext(64).bits(0, width), signed, rounding)


def float_cases(of, count):
    """Each operation on edge values. The first cases are all the pairs of zeros and a NaN."""
    inputs = [variable(name, of.width) for name in "abc"]
    special = [(a, b, b) for a, b in itertools.product((0, of.sign_bit, of.infinity + 1), repeat=2)]
    for number, term in enumerate(dict.fromkeys(float_terms(of, *inputs))):
        rows = [*special, *expressions.floats(number, of, (count, 3)).tolist()]
        yield term, [Model(dict(zip(inputs, row, strict=True))) for row in rows]


def assert_encoded(term, cases, solver, toolkit):
    """The solver must allow the evaluator's results, and no others."""
    given, agreements = [], []
    for number, model in enumerate(cases):
        renamed = {leaf: variable((str(leaf), number), leaf.width) for leaf in model.inputs}
        given += (new.eq(model[leaf]) for leaf, new in renamed.items())
        agreements.append(substitute([term], renamed)[0].eq(model[term]))
    for holds, expected in ((all_of(agreements), Model), (~all_of(agreements), Outcome)):
        found = solve(all_of([*given, holds]), solver, PLENTY, Work(PLENTY), toolkit.cache)
        assert isinstance(found, expected) and found is not Outcome.UNDECIDED, term


@pytest.mark.parametrize(
    "of",
    [SINGLE, *(pytest.param(f, marks=pytest.mark.slow) for f in (HALF, BFLOAT, DOUBLE))],
    ids=str,
)
def test_the_solver_computes_floats_as_the_evaluator_does(of, toolkit):
    # BF16 is spelt out by `ir/softfloat.py`, which has tests of its own, and that is slow.
    for term, cases in list(float_cases(of, 10))[:: 11 if of == BFLOAT else 1]:
        assert_encoded(term, cases, BITWUZLA, toolkit)


def test_the_solver_adds_a_constant_zero_as_the_evaluator_does(toolkit):
    x = variable("x", 16)
    cases = [Model({x: number}) for number in (0, 0x8000, 1, 0xBC01, 0xFC00, 0xFC01)]
    roundings = Rounding.NEAREST, Rounding.ZERO, Rounding.DOWN, Rounding.UP
    for zero, rounding in itertools.product((0, 0x8000), roundings):
        assert_encoded(HALF.add(x, x.like(zero), rounding), cases, BITWUZLA, toolkit)


@pytest.mark.slow
def test_so_do_its_circuits_when_it_cannot_fold_constants(toolkit):
    for term, cases in float_cases(HALF, 12):
        if BFLOAT not in term.detail:
            wrong = (
                all_of([*(x.eq(n) for x, n in m.inputs.items()), term.ne(m[term])]) for m in cases
            )
            found = solve(any_of(wrong), BITWUZLA, PLENTY, Work(PLENTY), toolkit.cache)
            assert found is Outcome.IMPOSSIBLE, term


@pytest.mark.parametrize(
    ("solver", "trees"), [(BITWUZLA, 80), (CVC5, 15)], ids=["bitwuzla", "cvc5"]
)
def test_the_solvers_compute_integers_as_the_evaluator_does(solver, trees, toolkit):
    look_up = Table("primes", 8, lambda: [2, 3, 5, 7, 11])[INPUTS[3]]
    for seed, term in enumerate([look_up, *(expressions.tree(n, INPUTS) for n in range(trees))]):
        assert_encoded(term, models(seed, INPUTS, 3), solver, toolkit)


def test_normalising_keeps_every_value():
    normalised, cases = Normaliser(Work(PLENTY)), models(0, INPUTS, 6)
    for seed in range(1200):  # one normaliser, so that each tree may meet the earlier ones
        term = expressions.tree(seed, INPUTS)
        (normal,) = normalised([term])
        assert [model[normal] for model in cases] == [model[term] for model in cases], term


def test_normalising_keeps_every_carry():
    normalised, rng, cases = Normaliser(Work(PLENTY)), random.Random(0), models(1, INPUTS, 12)
    a, b, c, _ = INPUTS
    for _ in range(40):
        words = [a, b, *c.split(32), const(rng.choice([1, 4, -1]))]
        for _ in range(8):
            w, x, y, z = rng.choices(words, k=4)
            shift, carry = rng.choice([1, 2, 30, 31]), rng.choice([x + y, x]).lt(y)
            wide = concat(w, x) + y.extend(64, rng.random() < 0.5) * z.zext(64)
            words += rng.choice([[x + y, w + z + carry.zext(32)], [x - y, w - (~carry).zext(32)]])
            words += rng.choice(
                [wide.split(32), [~x, x * y], [x.ashr(shift), x << shift | y >> shift]]
            )
        for term in (*words, *map(concat, words[1:], words)):
            (normal,) = normalised([term])
            assert normal is term or all(model[normal] == model[term] for model in cases), term


@pytest.mark.slow
def test_normalising_keeps_wide_carries_borrows_and_choices():
    normalised, rng = Normaliser(Work(PLENTY)), random.Random(0)
    inputs = [variable(name) for name in "abcd"]
    rows = rng.sample(list(itertools.product((0, 1, 2**31, 2**32 - 2, 2**32 - 1), repeat=4)), 80)
    cases = [Model(dict(zip(inputs, row, strict=True))) for row in rows]
    for _ in range(60):
        w, x, y, z = rng.choices([*inputs, inputs[0] + inputs[1], -inputs[2]], k=4)
        product, addend = w.zext(64) * x.zext(64), concat(y, z)
        truths = [(product + addend).lt(part) for part in (product, addend, concat(z, y))]
        truths += (
            (x + y).lt(x),
            (x + y).lt(y),
            (x + y).lt(z),
            y.eq(0) | (x - y).lt(rng.choice([x, y])),
        )
        for _ in range(8):
            picked = rng.sample(truths, 2)
            truths.append(select(*rng.choices([*picked, *(~truth for truth in picked)], k=3)))
        high = (~w + (~x.lt(y)).zext(32)) * z + (product + addend).bits(32, 32)
        for term in (*truths, high, concat(high, x - y)):
            (normal,) = normalised([term])
            assert normal is term or all(model[normal] == model[term] for model in cases), term


def test_normalising_keeps_the_integer_of_a_rounded_float():
    normalised, x = Normaliser(Work(PLENTY)), variable("x")
    cases = [Model({x: bits}) for bits in edge_values("f", 4)]
    for first, second, signed in itertools.product(Rounding, Rounding, (False, True)):
        whole = SINGLE.flushed(SINGLE.to_integral(x, first))
        (normal,) = normalised([term := SINGLE.to_integer(whole, 32, signed, second)])
        assert normal is SINGLE.to_integer(x, 32, signed, first)
        assert all(model[normal] == model[term] for model in cases), term
        (normal,) = normalised([term := SINGLE.to_integer(SINGLE.flushed(x), 32, signed, first)])
        assert all(model[normal] == model[term] for model in cases), term


def test_normalising_keeps_the_float_of_a_magnitude():
    normalised, x, y = Normaliser(Work(PLENTY)), variable("x"), variable("y")
    cases = [Model({x: bits, y: 0x1234}) for bits in edge_values("u", 4)]
    magnitude = select(x.lt(0, signed=True), -x, x)
    for of, signed, rounding in itertools.product((HALF, SINGLE), (False, True), Rounding):
        real = of.from_integer(magnitude, signed, rounding)
        for term in (real, of.absolute(real), real & of.sign_bit, x ^ y ^ x, x ^ y ^ ~y):
            (normal,) = normalised([term])
            assert all(model[normal] == model[term] for model in cases), term


def test_normalising_keeps_zeros_and_nans():
    normalised, a, b = Normaliser(Work(PLENTY)), *(variable(name, 16) for name in "ab")
    rows = itertools.product((0, 0x8000, 1, 0x3C01, 0xBC01, 0x7C00, 0xFC01), repeat=2)
    cases = [Model({a: x, b: y}) for x, y in rows]
    factors = [
        a,
        b,
        HALF.negated(a),
        HALF.add(a, b),
        *(const(n, 16) for n in (0, 0x8000, 0x3C00, 0xBC00)),
    ]
    for x, y, rounding in itertools.product(factors, factors, (Rounding.NEAREST, Rounding.DOWN)):
        twice = SINGLE.convert(HALF.convert(x, SINGLE), BFLOAT, rounding)
        fused = (HALF.fma(x, y, z, rounding) for z in (b, *factors[4:6]))
        for term in (HALF.add(x, y, rounding), HALF.multiply(x, y, rounding), twice, *fused):
            (normal,) = normalised([term])
            assert normal is term or all(model[normal] == model[term] for model in cases), term


def test_normalising_keeps_every_digit():
    normalised, rng, cases = Normaliser(Work(PLENTY)), random.Random(0), models(2, INPUTS, 12)
    for _ in range(20):
        words = [*INPUTS[:2], ~INPUTS[0].ashr(31)]
        for _ in range(6):
            (x, y), cut = rng.choices(words, k=2), rng.choice([8, 15, 16, 17])
            low, high = x & (1 << cut) - 1, y >> cut
            words += rng.sample([low, high, low * high, x << cut, low + (y << cut), x + y], 3)
        for x, y in itertools.pairwise(words):
            wide = x.zext(64) * y.zext(64), (x * y).zext(64), x.zext(64) + (y.zext(64) << 16)
            for term in (x, *wide, x.bits(8, 8), x.bits(3, 8), x.popcount()):
                (normal,) = normalised([term])
                assert all(model[normal] == model[term] for model in cases), term


def test_normalising_keeps_every_minimum_and_maximum():
    normalised, rng = Normaliser(Work(PLENTY)), random.Random(0)
    inputs, sign = [variable(name) for name in "abc"], 1 << 31
    edges = 0, sign, 1, sign + 1, 0x7FC00001, 0xFFC00002, 0x7F800000
    rows = rng.sample(list(itertools.product(edges, repeat=3)), 60)
    cases = [Model(dict(zip(inputs, row, strict=True))) for row in rows]
    pickers = [
        *(partial(pick, signed=s) for pick in (Expr.min, Expr.max) for s in (False, True)),
        *(partial(extreme, SINGLE, is_minimum=truth) for truth in (TRUE, FALSE)),
        lambda x, y: (x ^ sign).max(y ^ sign) ^ sign,
        lambda x, y: extreme(SINGLE, x, y, FALSE, passes_nan=True),
    ]
    for _ in range(400):
        first, second = (
            rng.choices(pickers, k=2) if rng.random() < 0.4 else [rng.choice(pickers)] * 2
        )
        x, y, z = rng.choices([*inputs, const(0)], k=3)
        for term in (first(x, y), second(first(x, y), z), second(z, first(x, y))):
            (normal,) = normalised([term])
            assert normal is term or all(model[normal] == model[term] for model in cases), term


def test_normalising_finds_equal_terms():
    a, b, c, _ = INPUTS
    low, high = c.split(32)
    total = low + a * 4
    digits = itertools.product(((a & 0xFFFF, 0), (a >> 16, 16)), ((b & 0xFFFF, 0), (b >> 16, 16)))
    long_product = sum((((x * y).zext(64) << i + j) for (x, i), (y, j) in digits), const(0, 64))
    larger = partial(extreme, SINGLE, is_minimum=FALSE)
    pairs = [
        (long_product, a.zext(64) * b.zext(64)),
        (a.max(b).max(low), low.max(a).max(b.max(a))),
        (larger(larger(const(0), a), b), larger(larger(b, a), const(0))),
        (
            DOUBLE.convert(DOUBLE.add(*(SINGLE.convert(x, DOUBLE) for x in (a, b))), SINGLE),
            SINGLE.add(a, b),
        ),
        (concat(high + a.ashr(30) + total.lt(low).zext(32), total), c + a.sext(64) * 4),
        ((a + b) * (a - b), a * a - b * b),
        ((a >> 8 & 0xFF) * 256, a & 0xFF00),
        (SINGLE.fma(a, SINGLE.power_of_two(0), b), SINGLE.add(b, a)),
        (SINGLE.multiply(SINGLE.negated(a), b), SINGLE.multiply(SINGLE.negated(b), a)),
    ]
    for pair in pairs:
        assert len(set(Normaliser(Work(PLENTY))(pair))) == 1


def test_a_bit_that_is_not_needed_changes_nothing():
    for seed in range(1500):
        term = expressions.tree(seed, INPUTS)
        pruned, masks = needed_bits(term := term.bits(seed % term.width, 1))
        for model in models(seed, INPUTS, 3):
            kept = Model({leaf: model[leaf] & mask for leaf, mask in masks.items()})
            assert kept[pruned] == model[term], term


def test_samples_agree_with_the_evaluator(toolkit):
    samples = Samples(Work(PLENTY), toolkit.cache)
    for seed in range(8):
        term = applied("f", 32, expressions.tree(seed, INPUTS)) + INPUTS[0]
        for sample in range(0, 64, 7):
            assert samples.model(sample, [term])[term] == samples[term][sample]


def test_rounding_twice_is_rounding_once_where_the_prover_says_so():
    for (of, wide), operators in ROUNDS_TWICE_ALIKE.items():
        for op, row in itertools.product(operators, expressions.floats(0, of, (150, 3)).tolist()):
            args = tuple(const(number, of.width) for number in row[: 3 if op is Op.FMA else 2])
            widened = tuple(of.convert(x, wide) for x in args)
            twice = wide.convert(make(op, wide.width, widened, Mode(wide, Rounding.NEAREST)), of)
            assert twice is make(op, of.width, args, Mode(of, Rounding.NEAREST))


def test_an_fma_of_singles_is_not_taken_for_one_of_doubles(toolkit):
    a, b, c = (variable(name) for name in "abc")
    wide = DOUBLE.fma(*(SINGLE.convert(x, DOUBLE) for x in (a, b, c)))
    claim = Claim(SINGLE.fma(a, b, c), DOUBLE.convert(wide, SINGLE))
    tie = all_of([a.eq(0x3F800800), b.eq(0x3F800800), c.lt(0x10000000), c.ne(0)])
    assert Decider(Work(20_000), toolkit.cache).counterexample([claim], tie)[claim.fails]


@pytest.mark.parametrize("lane", [Lane("f", 4), Lane("b", 2), Lane("i", 4), Lane("u", 8)], ids=str)
def test_bounds_mean_what_they_do_for_equals(lane):
    a, b = variable("a", lane.bits), variable("b", lane.bits)
    rng, edges = random.Random(0), edge_values(lane.kind, lane.size)
    for bounds in ({"ulp": 0}, {"ulp": 2}, {"abs": 0.5}, {"rel": 0.25}, {"abs": 1, "ulp": 1}):
        exceeds = exceeding(lane, bounds)(a, b)
        for x in edges:
            for y in (rng.choice(edges), (x + rng.randrange(4)) % (1 << lane.bits)):
                sides = (np.array([number], f"u{lane.size}") for number in (x, y))
                assert Model({a: x, b: y})[exceeds] == worst_of(lane, *sides, bounds).fails


def test_conditions_are_canonical_and_keep_their_truth():
    rng, conditions = random.Random(0), Conditions(Work(PLENTY))
    tests = [variable(number, 1) for number in range(4)]
    cases = [
        Model(dict(zip(tests, row, strict=True))) for row in itertools.product((0, 1), repeat=4)
    ]

    def table(condition):
        return tuple(model[conditions.truth(condition)] for model in cases)

    made = [ALWAYS, *map(conditions.of, tests)]
    for _ in range(300):
        a, b = rng.choice(made), negated(rng.choice(made))
        made.append(both := conditions.both(a, b))
        assert table(both) == tuple(map(min, table(a), table(b)))
        assert tuple(map(min, table(conditions.restricted(a, b)), table(b))) == table(both)
    assert len(set(map(table, made))) == len(set(made))
    for given, (x, y) in itertools.product(made[:40], itertools.permutations(tests[:3], 2)):
        for value in (x & y, ~x & y, x | y, ~x | y):
            plainer, holds = conditions.under(given, value), conditions.truth(given)
            assert all(model[plainer] == model[value] for model in cases if model[holds])
    assert conditions.under(made[1], ~tests[0] & tests[1]) is FALSE


def test_running_out_of_work_is_no_proof(toolkit):
    a, b, *_ = INPUTS
    factors = (a.zext(64) * b.zext(64)).eq(2860486313 * 3367900313)
    with pytest.raises(OutOfWork):
        Decider(Work(150), toolkit.cache).counterexample([Claim(factors, FALSE)])
