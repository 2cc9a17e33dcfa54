"""The threads of a block, and which of them a predicate is true for."""

from __future__ import annotations

from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassprobe.isa.occupancy import WARP
from sassprobe.sass.launch import Block

WHOLE_WARP = (1 << WARP) - 1


class Spread(IntEnum):
    """Among which threads something is the same."""

    BLOCK = 0
    WARP = 1
    LANE = 2


class Truth(NamedTuple):
    """Masks have a bit for each thread."""

    may: int
    must: int
    spread: Spread = Spread.BLOCK  # among the threads for which it is open
    is_data: bool = False  # it depends on what each thread loaded
    is_guess: bool = False  # its trail was lost, so the lanes may well agree after all

    @property
    def open(self) -> int:
        return self.may & ~self.must


class Threads:
    def __init__(self, block: Block) -> None:
        self.block = block
        self.warps = -(-block.threads // WARP)
        self.count = self.warps * WARP  # the last warp is filled up with threads that never run
        self.all = (1 << self.count) - 1
        self.running = (1 << block.threads) - 1
        self.numbers = np.arange(self.count, dtype=np.uint32)[None]
        self._first_lanes = self.all // WHOLE_WARP
        self.true, self.false = Truth(self.all, self.all), Truth(0, 0)

    @staticmethod
    @cache
    def of(block: Block) -> Threads:
        return Threads(block)

    def index(self, axis: str) -> NDArray[np.uint32]:
        x, y, _ = map(np.uint32, self.block)
        return {"X": self.numbers % x, "Y": self.numbers // x % y, "Z": self.numbers // (x * y)}[
            axis
        ]

    def mask(self, flags: NDArray[np.bool_]) -> int:
        if len(flags) == 1:
            return self.all if flags[0] else 0
        return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")

    def flags(self, mask: int) -> NDArray[np.bool_]:
        packed = np.frombuffer(mask.to_bytes(self.count // 8, "little"), np.uint8)
        return np.unpackbits(packed, bitorder="little").view(np.bool_)

    def first_lanes(self) -> Truth:
        return Truth(self._first_lanes, self._first_lanes)

    def variation(self, mask: int) -> Spread:
        if mask in (0, self.all):
            return Spread.BLOCK
        return Spread.WARP if (mask & self._first_lanes) * WHOLE_WARP == mask else Spread.LANE

    def unknown(self, spread: Spread, is_data: bool = False, is_guess: bool = False) -> Truth:
        return Truth(self.all, 0, spread, is_data, is_guess)

    def spread_of(self, truth: Truth) -> Spread:
        masks = max(self.variation(truth.may), self.variation(truth.must))
        return max(masks, truth.spread) if truth.open else masks

    def negated(self, truth: Truth) -> Truth:
        return Truth(self.all & ~truth.must, self.all & ~truth.may, *truth[2:])

    def both(self, a: Truth, b: Truth) -> Truth:
        may, must = a.may & b.may, a.must & b.must
        still_open, spread, is_data, is_guess = may & ~must, Spread.BLOCK, False, False
        for side in (a, b):
            if deciding := side.open & still_open:
                # If it decides for only some of them, those need not agree with the rest.
                partly = Spread.BLOCK if deciding == still_open else self.variation(deciding)
                spread, is_data = max(spread, side.spread, partly), is_data or side.is_data
                is_guess = is_guess or side.is_guess
        return Truth(may, must, spread, is_data, is_guess)

    def either(self, a: Truth, b: Truth) -> Truth:
        return self.negated(self.both(self.negated(a), self.negated(b)))

    def choose(self, condition: Truth, a: Truth, b: Truth) -> Truth:
        if a == b and not a.open:
            return a
        return self.either(self.both(condition, a), self.both(self.negated(condition), b))

    def one_of(self, a: Truth, b: Truth, choice: Spread) -> Truth:
        if a == b and (not a.open or choice <= a.spread):
            return a
        spread = max(choice, self.spread_of(a), self.spread_of(b))
        is_guess = a.is_guess or b.is_guess or choice is not Spread.BLOCK
        return Truth(a.may | b.may, a.must & b.must, spread, a.is_data or b.is_data, is_guess)

    def splits(self, truth: Truth, active: int) -> bool:
        """Whether it may be true for some of these threads and false for others."""
        groups = [active & truth.must, active & ~truth.may, active & truth.open]
        undecided = groups[-1]
        if sum(map(bool, groups)) > 1:
            return True
        if not undecided or truth.spread is Spread.BLOCK:
            return False
        lowest = (undecided & -undecided).bit_length() - 1
        if truth.spread is Spread.WARP:
            return (undecided.bit_length() - 1) // WARP != lowest // WARP
        return undecided != 1 << lowest
