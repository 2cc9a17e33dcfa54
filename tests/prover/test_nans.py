"""Seeing through the steps that only change a NaN must change no value."""

import random
from types import SimpleNamespace

import pytest

from sassprobe.backends.layouts import edge_values
from sassprobe.ir.expr import FALSE, const, joined, select, variable
from sassprobe.ir.floats import DOUBLE, HALF, SINGLE
from sassprobe.prover.claims import Claim
from sassprobe.prover.nans import NanSteps
from sassprobe.prover.normaliser import Normaliser
from sassprobe.prover.terms import Model
from sassprobe.prover.work import Work
from sassprobe.sass.datatypes import Rounding
from sassprobe.semantics import reals
from sassprobe.semantics.floating import arithmetic


def plus_zero(x, of):
    total = of.add(const(of.sign_bit, of.width), x)
    return reals.passing_nans(total, x) if of is DOUBLE else total


def random_term(choose, of, leaves, depth):
    if not depth:
        return choose(leaves)
    a, b = (random_term(choose, of, leaves, depth - choose([1, 1, depth])) for _ in range(2))
    makers = [
        lambda: plus_zero(a, of),
        lambda: plus_zero(of.negated(a), of),
        lambda: of.absolute(a),
        lambda: of.flushed(a),
        lambda: of.multiply(a, b),
        lambda: a + b,
        lambda: select(of.less(a, b), a, b),
        lambda: select(of.is_nan(a), a, b),
        lambda: select(of.is_nan(a) | b.sign, a + 1, a ^ b),
        lambda: reals.extreme(of, a, b, const(1, 1)),
    ]
    return choose(makers)()


@pytest.mark.parametrize("of", [HALF, SINGLE, DOUBLE], ids=str)
def test_values_stay_the_same(of):
    choose, leaves = random.Random(1).choice, [variable(name, of.width) for name in "xy"]
    nans = [of.infinity + 1, of.sign_bit + of.infinity + 5, of.nan]
    values = [*edge_values("f", of.width // 8), *nans * 10]
    terms = [random_term(choose, of, leaves, 4) for _ in range(60)]
    plain = NanSteps()(terms)
    assert sum(a is not b for a, b in zip(terms, plain, strict=True)) > 10
    for _ in range(25):
        model = Model({leaf: choose(values) for leaf in leaves})
        assert [model[term] for term in terms] == [model[term] for term in plain]


def test_a_folded_negation_has_the_terms_of_an_unfolded_one():
    x, y = variable("x", 32), variable("y", 32)
    folded, unfolded = SINGLE.negated(x), plus_zero(SINGLE.negated(x), SINGLE)
    assert NanSteps()([SINGLE.multiply(unfolded, y)])[0] is SINGLE.multiply(folded, y)


def test_only_a_nan_that_arithmetic_gave_may_be_any_nan():
    x, y, is_moved = variable("x", 32), variable("y", 32), variable("is moved", 1)
    reference = joined([select(is_moved, x, plus_zero(x, SINGLE)), y])
    claim = NanSteps().loosened(Claim(joined([y, y]), reference))

    def holds(moved, ours, theirs):
        return not Model({is_moved: moved, y: ours, x: theirs})[claim.fails]

    minus_one, minus_two = 0xFFFFFFFF, 0xFFFFFFFE  # as floats, both are NaNs
    assert holds(0, minus_one, minus_two)
    assert not holds(1, minus_one, minus_two)
    assert not holds(0, 1, minus_two)
    assert not holds(0, minus_one, 1)


@pytest.mark.parametrize("rounding", [Rounding.NEAREST, Rounding.DOWN])
@pytest.mark.parametrize("of", [HALF, SINGLE], ids=str)
@pytest.mark.parametrize("opcode", ["FMUL", "FFMA"])
def test_a_flushed_product_keeps_its_value_and_forgets_its_order(opcode, of, rounding):
    at = SimpleNamespace(
        operation=SimpleNamespace(opcode=opcode), has="FTZ".__eq__, which=lambda _: None
    )
    leaves = x, y, z = [variable(name, of.width) for name in "xyz"]
    product, swapped = (
        arithmetic(at, of, [*factors, *[z] * (opcode == "FFMA")], rounding)
        for factors in ((of.negated(x), y), (of.negated(y), x))
    )
    plain = NanSteps()([product, swapped])
    assert len(set(Normaliser(Work())(plain))) == 1
    least, one = 1 << of.fraction_bits, of.power_of_two(0).value
    values = [0, 1, least, least + 1, one - 1, one - 2, one, of.infinity - 1, of.infinity + 1]
    choose = random.Random(1).choice
    for _ in range(400):
        model = Model({leaf: choose(values) | choose([0, of.sign_bit]) for leaf in leaves})
        assert model[plain[0]] == model[product]


def test_comparisons_of_sums_and_of_bounded_floats_keep_their_truth():
    of, choose = SINGLE, random.Random(2).choice
    x, y = leaves = [variable(name, 32) for name in "xy"]
    zero, one = const(0), of.power_of_two(0)
    at_least_one = of.fma(x, x, one)
    numbers = [x, y, zero, one, of.add(x, y), at_least_one, of.multiply(x, y), of.add(x, one)]
    numbers += [change(n) for n in numbers for change in (of.negated, of.absolute)]
    truths = [of.less(a, b) for a in numbers for b in numbers]
    normalised = Normaliser(Work())
    normal = normalised(truths)
    assert normalised([of.less(at_least_one, one)]) == [FALSE]
    assert len(set(normalised([of.less(of.add(x, y), zero), of.less(x, of.negated(y))]))) == 1
    values = [*edge_values("f", 4), *[of.infinity, of.sign_bit + of.infinity, of.nan] * 10]
    for _ in range(20):
        model = Model({leaf: choose(values) for leaf in leaves})
        assert [model[truth] for truth in truths] == [model[truth] for truth in normal]
