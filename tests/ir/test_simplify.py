"""The simplifier changes no result, and the evaluator agrees with NumPy's IEEE arithmetic."""

import numpy as np
import pytest
import random_expressions as expressions

from sassprobe.ir.expr import concat, const, substitute, variable
from sassprobe.ir.floats import DOUBLE, HALF, SINGLE
from sassprobe.sass.datatypes import Rounding


def test_simplifying_keeps_every_value():
    """With constants for inputs, a tree is only evaluated; with variables, the rules rewrite it."""
    inputs = [variable(name) for name in "abc"]
    for seed in range(1500):
        simplified = expressions.tree(seed, inputs)
        for numbers in expressions.numbers(seed, 32, (3, 3)).tolist():
            constants = list(map(const, numbers))
            (evaluated,) = substitute([simplified], dict(zip(inputs, constants, strict=True)))
            assert evaluated is expressions.tree(seed, constants), (seed, simplified)


def test_a_definition_is_reduced_to_what_one_instruction_does():
    a, b = variable("a"), variable("b")
    assert (a.sext(64) * b.sext(64) + concat(a, b)).bits(0, 32) is a * b + b
    assert (a.sext(64) << 28).bits(32, 32) is a.ashr(4)
    assert concat(*reversed(a.split(8))) is a


@pytest.mark.parametrize(("of", "dtype"), [(HALF, "f2"), (SINGLE, "f4"), (DOUBLE, "f8")])
def test_floats_against_numpy(of, dtype):
    bits = expressions.floats(0, of, (2, 400)).astype(dtype.replace("f", "u"))
    x, y = bits.view(dtype)

    def same(operation, expected, to=of):
        results = [
            operation(const(a, of.width), const(b, of.width)).value for a, b in bits.T.tolist()
        ]
        raw = expected.view(expected.dtype.str.replace("f", "u"))
        assert results == np.where(np.isnan(expected), raw.dtype.type(to.nan), raw).tolist()

    with np.errstate(all="ignore"):
        same(of.add, x + y)
        same(of.multiply, x * y)
        same(lambda a, b: of.fma(a, of.power_of_two(0), b), x + y)
        same(lambda a, _: of.convert(a, HALF), x.astype("f2"), HALF)
        for rounding, whole in zip(Rounding, (np.rint, np.trunc, np.floor, np.ceil), strict=True):
            same(lambda a, _, rounding=rounding: of.to_integral(a, rounding), whole(x))
