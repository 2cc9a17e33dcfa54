"""Edge and random operands. They follow from a seed alone, whatever NumPy's version."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassprobe.ir.floats import Format

Bits = NDArray[Any]  # of uint64, which NumPy's stubs lose in arithmetic
Words = NDArray[np.uint32]

WARP = 32


class Random:
    """SplitMix64, `count` values at a time. NumPy's generators do not promise their streams."""

    def __init__(self, seed: int, count: int) -> None:
        self.count = count
        self._position = seed << 40

    def bits(self, width: int = 64) -> Bits:
        state = np.arange(self.count, dtype=np.uint64) + self._position
        self._position += self.count
        state *= 0x9E3779B97F4A7C15
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9
        state = (state ^ state >> 27) * 0x94D049BB133111EB
        return (state ^ state >> 31) >> (64 - width)

    def below(self, limit: int) -> Bits:
        return self.bits(48) % limit

    def pick(self, values: list[int]) -> Bits:
        return np.array(values, np.uint64)[self.below(len(values))]

    def mix(self, *choices: Bits) -> Bits:
        """For each position, the value of one of the choices."""
        return np.stack(choices)[self.below(len(choices)), np.arange(self.count)]


class Integers(NamedTuple):
    width: int

    def edges(self) -> list[int]:
        half, top = 1 << self.width // 2, 1 << self.width - 1
        magnitudes = [0, 1, 2, 7, 8, 16, 31, 32, 33, 63, 64, 127, 128, 255, 256]
        magnitudes += [half // 2 - 1, half // 2, half - 1, half, top - 1, top]
        return sorted({sign * value % (2 * top) for value in magnitudes for sign in (1, -1)})

    def draw(self, random: Random) -> Bits:
        width = self.width
        shifted = random.bits(width) >> random.below(width)
        # Few bits, far apart, lie on the ties of a conversion to floating point.
        kept = random.bits(width) >> random.below(width) | 1
        tie = kept << random.below(width)
        near_edge = random.pick(self.edges()) + random.below(3) - 1
        halves = random.pick(self.edges()) << width // 2 ^ random.pick(self.edges())
        plain = random.bits(width)
        chosen = random.mix(
            plain, plain, shifted, ~shifted, tie, near_edge, halves, random.below(70)
        )
        return chosen & (1 << width) - 1

    def cancelling(self, first: Bits, second: Bits) -> Bits:
        total: Bits = first + second
        return -total


class Floats(Format):
    """A floating-point format, with the operands that test it."""

    def edges(self) -> list[int]:
        unit = 1 << self.fraction_bits  # also the least normal number
        one, infinity = self.bias * unit, self.infinity
        magnitudes = [0, 1, unit // 2, unit - 1, unit, unit + 1, 2 * unit - 1, one - unit]
        magnitudes += [one - 2, one - 1, one, one + 1, one + unit // 2, one + unit + unit // 4]
        magnitudes += [infinity - unit, infinity - 1, infinity]
        magnitudes += [infinity + 1, infinity + unit // 2 + 5, infinity + unit - 1]  # NaNs
        return [sign << self.width - 1 | value for value in magnitudes for sign in (0, 1)]

    def draw(self, random: Random) -> Bits:
        fraction_bits, bias = self.fraction_bits, self.bias
        # A short fraction, give or take one, lies on or beside the ties of a narrower format.
        cleared = random.below(fraction_bits + 1)
        short = random.bits(fraction_bits) >> cleared << cleared
        ones = np.uint64((1 << fraction_bits) - 1) >> cleared << cleared
        fraction = random.mix(random.bits(fraction_bits), short, short, ones)
        # The ends of the integer types and of the narrower floats.
        limits = [-150, -149, -134, -127, -126, -25, -24, -15, -14, -10, -7]
        limits += [6, 7, 8, 14, 15, 16, 23, 30, 31, 32, 52, 62, 63, 64, 127, 128]
        exponent = random.mix(
            random.below(8) + (bias - 3),
            random.below(8) + (bias - 3),
            random.below(min(64, 2 * bias)) + max(bias - 28, 0),
            random.pick([bias + limit for limit in limits if -bias <= limit <= bias]),
            random.mix(random.below(3), 2 * bias - random.below(3), random.below(4) + bias // 2),
        )
        built = random.bits(1) << self.width - 1 | exponent << fraction_bits | fraction
        nudged = built + random.below(3) - 1
        edge = random.pick(self.edges())
        return random.mix(built, built, built, nudged, random.bits(self.width), edge) & self._mask

    @property
    def _mask(self) -> int:
        return (1 << self.width) - 1

    def cancelling(self, first: Bits, second: Bits) -> Bits:
        """About minus the product, so that a fused multiply-add shows the product's low bits."""
        unit, sign = 1 << self.fraction_bits, 1 << self.width - 1
        values = []
        for left, right in zip(first.tolist(), second.tolist(), strict=True):
            product = (left % unit + unit) * (right % unit + unit) // unit
            carry = product // (2 * unit)
            exponent = left % sign // unit + right % sign // unit - self.bias + carry
            magnitude = (exponent * unit + (product >> carry) % unit) % sign
            values.append(~(left ^ right) & sign | magnitude)
        return np.array(values, np.uint64)


KINDS: dict[str, Integers | Floats] = {
    "i16": Integers(16),
    "i32": Integers(32),
    "i64": Integers(64),
    "f16": Floats(5, 10),
    "bf16": Floats(8, 7),
    "f32": Floats(8, 23),
    "f64": Floats(11, 52),
}


def _elements(kind: Integers | Floats, random: Random, turn: int) -> list[Bits]:
    """Three operands: every pair of edges, and then random values, some of them related."""
    first, second, third = (kind.draw(random) for _ in range(3))
    mask, sign = (1 << kind.width) - 1, 1 << kind.width - 1
    close = (first ^ random.pick([0, sign])) + random.pick([0, 0, 1, mask]) & mask
    second = np.where(random.below(8) == 0, close, second)
    related = random.below(4) == 0
    third[related] = kind.cancelling(first[related], second[related]) & mask

    edges = np.roll(np.array(kind.edges(), np.uint64), 7 * turn)
    pairs = np.arange(min(len(edges) ** 2, random.count // 2))
    second[pairs] = edges[pairs % len(edges)]
    first[pairs] = edges[(pairs + pairs // len(edges) + turn) % len(edges)]
    third[pairs] = random.pick(kind.edges())[pairs]
    return [first, second, third]


def operands(kind_name: str, count: int, seed: int) -> Words:
    """A row of eight words for each thread: three 64-bit operands, and two words of random bits.

    An operand of a narrower kind holds several values side by side.
    """
    kind, random = KINDS[kind_name], Random(seed, count)
    rows = np.zeros((count, 4), np.uint64)
    for turn, shift in enumerate(range(0, 64, kind.width)):
        rows[:, :3] |= np.stack(_elements(kind, random, turn), axis=1) << shift
    rows[:, 3] = random.bits()
    return rows.view(np.uint32)
