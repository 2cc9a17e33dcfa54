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


class Uniformity(IntEnum):
    """Among which threads something is the same."""

    BLOCK = 0
    WARP = 1
    LANE = 2


class PredicateMask(NamedTuple):
    """Masks have a bit for each thread."""

    may: int
    must: int
    uniformity: Uniformity = Uniformity.BLOCK  # among the threads for which it is open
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
        self.true, self.false = PredicateMask(self.all, self.all), PredicateMask(0, 0)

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

    def first_lanes(self) -> PredicateMask:
        return PredicateMask(self._first_lanes, self._first_lanes)

    def variation(self, mask: int) -> Uniformity:
        if mask in (0, self.all):
            return Uniformity.BLOCK
        return (
            Uniformity.WARP if (mask & self._first_lanes) * WHOLE_WARP == mask else Uniformity.LANE
        )

    def unknown(
        self, uniformity: Uniformity, is_data: bool = False, is_guess: bool = False
    ) -> PredicateMask:
        return PredicateMask(self.all, 0, uniformity, is_data, is_guess)

    def uniformity_of(self, truth: PredicateMask) -> Uniformity:
        masks = max(self.variation(truth.may), self.variation(truth.must))
        return max(masks, truth.uniformity) if truth.open else masks

    def negated(self, truth: PredicateMask) -> PredicateMask:
        return PredicateMask(self.all & ~truth.must, self.all & ~truth.may, *truth[2:])

    def both(self, a: PredicateMask, b: PredicateMask) -> PredicateMask:
        may, must = a.may & b.may, a.must & b.must
        still_open, uniformity, is_data, is_guess = may & ~must, Uniformity.BLOCK, False, False
        for side in (a, b):
            if deciding := side.open & still_open:
                # If it decides for only some of them, those need not agree with the rest.
                partly = Uniformity.BLOCK if deciding == still_open else self.variation(deciding)
                uniformity, is_data = (
                    max(uniformity, side.uniformity, partly),
                    is_data or side.is_data,
                )
                is_guess = is_guess or side.is_guess
        return PredicateMask(may, must, uniformity, is_data, is_guess)

    def either(self, a: PredicateMask, b: PredicateMask) -> PredicateMask:
        return self.negated(self.both(self.negated(a), self.negated(b)))

    def choose(self, condition: PredicateMask, a: PredicateMask, b: PredicateMask) -> PredicateMask:
        if a == b and not a.open:
            return a
        return self.either(self.both(condition, a), self.both(self.negated(condition), b))

    def one_of(self, a: PredicateMask, b: PredicateMask, choice: Uniformity) -> PredicateMask:
        if a == b and (not a.open or choice <= a.uniformity):
            return a
        uniformity = max(choice, self.uniformity_of(a), self.uniformity_of(b))
        is_guess = a.is_guess or b.is_guess or choice is not Uniformity.BLOCK
        return PredicateMask(
            a.may | b.may, a.must & b.must, uniformity, a.is_data or b.is_data, is_guess
        )

    def splits(self, truth: PredicateMask, active: int) -> bool:
        """Whether it may be true for some of these threads and false for others."""
        groups = [active & truth.must, active & ~truth.may, active & truth.open]
        undecided = groups[-1]
        if sum(map(bool, groups)) > 1:
            return True
        if not undecided or truth.uniformity is Uniformity.BLOCK:
            return False
        lowest = (undecided & -undecided).bit_length() - 1
        if truth.uniformity is Uniformity.WARP:
            return (undecided.bit_length() - 1) // WARP != lowest // WARP
        return undecided != 1 << lowest
