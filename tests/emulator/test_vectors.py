"""The machine code of each operator gives what the evaluator does."""

import ctypes

import numpy as np
import pytest
import random_expressions as expressions

from sassprobe.emulator.computing import Place, Storage, compute
from sassprobe.emulator.native.language import Arena
from sassprobe.emulator.state import ALL_LANES, LANES, ROW_BYTES
from sassprobe.ir.expr import Table, const, joined, substitute, variable
from sassprobe.ir.floats import BFLOAT, DOUBLE, HALF, SINGLE
from sassprobe.sass.datatypes import Rounding

STEP = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
WORDS = [variable(number) for number in range(6)]
SLOW = pytest.mark.slow


@pytest.fixture
def agrees(toolkit):
    def check(values, columns):
        """`columns` has a row for each of WORDS, and whole warps of columns."""
        words = [word for value in values for word in value.zext(64).split(32)]
        outputs = [
            (Place(Storage.ROW, ROW_BYTES * n), word) for n, word in enumerate(words, len(WORDS))
        ]
        address, operands = compute(
            outputs, lambda w: Place(Storage.ROW, ROW_BYTES * w.detail), toolkit.cache
        )
        arena = Arena()
        rows = arena.bytes(ROW_BYTES * (len(WORDS) + len(words))).view(np.uint32).reshape(-1, LANES)
        for warp in np.split(columns, columns.shape[1] // LANES, axis=1):
            rows[: len(WORDS)] = warp
            STEP(address)(
                rows.ctypes.data, arena.holding(np.array(operands, np.uint64)).address, ALL_LANES
            )
            for lane in rows.T.tolist():
                expected = substitute(words, dict(zip(WORDS, map(const, lane), strict=False)))
                for number, (got, wanted) in enumerate(
                    zip(lane[len(WORDS) :], expected, strict=True)
                ):
                    assert got == wanted.value, (
                        values[number // 2],
                        list(map(hex, lane[: len(WORDS)])),
                    )

    return check


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 300), marks=SLOW)], ids=str)
def test_integer_operators(agrees, seeds):
    for seed in seeds:
        agrees(
            [expressions.tree(seed, WORDS[:3])],
            expressions.numbers(seed, 32, (6, LANES)).astype("u4"),
        )


def test_a_table(agrees):
    tables = [
        Table(f"{width} bits", width, lambda w=width: [3**n % (1 << w) for n in range(40)])
        for width in (9, 64)
    ]
    indices = [WORDS[0], WORDS[0] & 31, WORDS[1].bits(0, 6)]
    agrees(
        [table[index] for table in tables for index in indices],
        expressions.numbers(0, 32, (6, 64)).astype("u4"),
    )


@pytest.mark.parametrize(
    "rounding", [Rounding.NEAREST, *(pytest.param(mode, marks=SLOW) for mode in list(Rounding)[1:])]
)
@pytest.mark.parametrize("of", [HALF, BFLOAT, SINGLE, DOUBLE], ids=str)
def test_floating_point(agrees, of, rounding):
    a, b, c = (joined(WORDS[first : first + 2]).bits(0, of.width) for first in (0, 2, 4))
    values = [of.add(a, b, rounding), of.multiply(a, b, rounding), of.fma(a, b, c, rounding)]
    values += [of.equal(a, b), of.less(a, b), of.to_integral(a, rounding)]
    values += (of.convert(a, to, rounding) for to in (HALF, BFLOAT, SINGLE, DOUBLE))
    values += (
        of.to_integer(a, width, signed, rounding)
        for width in (8, 32, 64)
        for signed in (True, False)
    )
    wholes = [joined(WORDS[:2]).bits(0, width) for width in (8, 32, 64)]
    from_integers = [
        of.from_integer(n, signed, rounding) for n in wholes for signed in (True, False)
    ]
    for tested, numbers in (
        (values, expressions.floats(1, of, (3, 192))),
        (from_integers, expressions.numbers(1, 64, (3, 96))),
    ):
        agrees(
            tested,
            np.stack([numbers, numbers >> np.uint64(32)], axis=1).reshape(6, -1).astype("u4"),
        )
