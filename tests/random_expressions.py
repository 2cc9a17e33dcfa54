"""Seeded random expressions and inputs, rich in edges."""

import random

import numpy as np

from sassprobe.ir.expr import Expr, concat, const, select

WIDTHS = (1, 4, 8, 16, 24, 32, 32, 32, 33, 64)
BINARY = [
    *(Expr.__add__, Expr.__sub__, Expr.__mul__, Expr.__and__, Expr.__or__, Expr.__xor__),
    *(Expr.__lshift__, Expr.__rshift__, Expr.ashr),
]
UNARY = [Expr.__invert__, Expr.__neg__, Expr.popcount, Expr.leading_zeros, Expr.reverse]


def _number(rng, width):
    near = rng.choice([0, 1 << rng.randrange(width), 1 << width - 1, width, rng.getrandbits(width)])
    return (near + rng.choice([0, 0, 1, -1])) * rng.choice([1, 1, -1]) % (1 << width)


def numbers(seed, width, shape):
    rng = random.Random(seed)
    return np.array([_number(rng, width) for _ in range(np.prod(shape))], np.uint64).reshape(shape)


def floats(seed, of, shape):
    """The bits of zeros, subnormals, ties, infinities, NaNs, and numbers that cancel."""
    rng, top = random.Random(seed), (1 << of.exponent_bits) - 1

    def one():
        scale = rng.choice([0, 0, 7, 15, 31, 63, -14, -24, -126, -133, of.fraction_bits])
        exponent = rng.choice([0, 1, top - 1, top, *[of.bias + scale + rng.randint(-2, 2)] * 8])
        fields = rng.getrandbits(1) << of.exponent_bits | min(max(exponent, 0), top)
        return fields << of.fraction_bits | _number(rng, of.fraction_bits)

    return np.array([one() for _ in range(np.prod(shape))], np.uint64).reshape(shape)


def tree(seed, inputs):
    """The same shape for a seed, whatever the inputs are."""
    rng = random.Random(seed)

    def grow(width, depth):
        other = rng.choice(WIDTHS)
        choice = rng.randrange(9) if depth else rng.randrange(2)
        if choice == 0 and rng.random() < 0.6:
            return const(_number(rng, width), width)
        if choice < 2:
            return resized(rng.choice(inputs), width)
        if choice < 5 and width == 1:
            a, b, signed = grow(other, depth - 1), grow(other, depth - 1), rng.random() < 0.5
            return (
                a.eq(b) if choice == 2 else a.lt(b, signed) if choice == 3 else ~a.bit(0) ^ b.sign
            )
        if choice < 5:
            return rng.choice(BINARY)(grow(width, depth - 1), grow(width, rng.randrange(depth)))
        if choice == 5:
            return select(grow(1, depth - 1), grow(width, rng.randrange(depth)), grow(width, 0))
        if choice == 6 and width > 1:
            low = rng.choice([width // 2, rng.randrange(1, width)])
            return concat(grow(width - low, depth - 1), grow(low, depth - 1))
        if choice == 7:
            return rng.choice(UNARY)(grow(width, depth - 1))
        return resized(grow(other, depth - 1), width)

    def resized(x, width):
        if width > x.width:
            return x.extend(width, rng.random() < 0.5)
        return x.bits(rng.choice([0, x.width - width, rng.randint(0, x.width - width)]), width)

    return grow(rng.choice(WIDTHS), 4)
