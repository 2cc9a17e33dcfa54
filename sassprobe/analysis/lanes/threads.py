"""The threads of a block, and which of them a predicate is true for."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassprobe.analysis.assumptions import Assumption
from sassprobe.isa.occupancy import WARP
from sassprobe.sass.launch import Block

WHOLE_WARP = (1 << WARP) - 1


class Uniformity(IntEnum):
    """Among which threads something is the same."""

    BLOCK = 0
    WARP = 1
    LANE = 2


class Quota(NamedTuple):
    """How many lanes of one warp a condition can hold for at the same time."""

    most: int = WARP
    admits_all: bool = True  # whether it can be taken to hold at once for all that it may hold for

    def both(self, other: Quota) -> Quota:
        if self is NO_LIMIT or other is NO_LIMIT:
            return other if self is NO_LIMIT else self
        return Quota(min(self.most, other.most), self.admits_all and other.admits_all)

    def either(self, other: Quota) -> Quota:
        if self is NO_LIMIT or other is NO_LIMIT:
            return NO_LIMIT
        return Quota(min(WARP, self.most + other.most), self.admits_all and other.admits_all)


NO_LIMIT, IN_DOUBT = Quota(), Quota(admits_all=False)


class PredicateMask(NamedTuple):
    """`may` and `must` have a bit for each thread."""

    may: int
    must: int
    uniformity: Uniformity = Uniformity.BLOCK  # among the threads for which it is open
    is_data: bool = False  # it depends on what each thread loaded
    is_guess: bool = False  # its trail was lost, so the lanes may well agree after all
    if_true: Quota = NO_LIMIT
    if_false: Quota = NO_LIMIT
    assumptions: Assumption = Assumption.NONE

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
        by_axis = {"X": self.numbers % x, "Y": self.numbers // x % y, "Z": self.numbers // (x * y)}
        return by_axis[axis]

    def mask(self, flags: NDArray[np.bool_]) -> int:
        if len(flags) == 1:
            return self.all if flags[0] else 0
        return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")

    def flags(self, mask: int) -> NDArray[np.bool_]:
        packed = np.frombuffer(mask.to_bytes(self.count // 8, "little"), np.uint8)
        return np.unpackbits(packed, bitorder="little").view(np.bool_)

    def by_warp(self, mask: int) -> list[int]:
        return [mask >> first & WHOLE_WARP for first in range(0, self.count, WARP)]

    def most_in_a_warp(self, mask: int) -> int:
        return max(map(int.bit_count, self.by_warp(mask)))

    def variation(self, mask: int) -> Uniformity:
        if mask in (0, self.all):
            return Uniformity.BLOCK
        is_by_warp = (mask & self._first_lanes) * WHOLE_WARP == mask
        return Uniformity.WARP if is_by_warp else Uniformity.LANE

    def unknown(
        self, uniformity: Uniformity, is_data: bool = False, is_guess: bool = False
    ) -> PredicateMask:
        return PredicateMask(self.all, 0, uniformity, is_data, is_guess)

    def uniformity_of(self, mask: PredicateMask) -> Uniformity:
        known = max(self.variation(mask.may), self.variation(mask.must))
        return max(known, mask.uniformity) if mask.open else known

    def negated(self, mask: PredicateMask) -> PredicateMask:
        may, must, uniformity, is_data, is_guess, if_true, if_false, assumptions = mask
        flipped = self.all & ~must, self.all & ~may
        return PredicateMask(
            *flipped, uniformity, is_data, is_guess, if_false, if_true, assumptions
        )

    def _quota_of(self, mask: PredicateMask) -> Quota:
        """It also counts the lanes that it may be true for."""
        if mask.if_true is NO_LIMIT and mask.may != self.all:
            return Quota(self.most_in_a_warp(mask.may))
        return mask.if_true

    def both(self, a: PredicateMask, b: PredicateMask) -> PredicateMask:
        may, must = a.may & b.may, a.must & b.must
        still_open = may & ~must
        if not still_open:
            return PredicateMask(may, must)
        uniformity, is_data, is_guess = Uniformity.BLOCK, False, False
        for side in (a, b):
            if deciding := side.open & still_open:
                # If it decides for only some of them, those need not agree with the rest.
                partly = Uniformity.BLOCK if deciding == still_open else self.variation(deciding)
                uniformity = max(uniformity, side.uniformity, partly)
                is_data, is_guess = is_data or side.is_data, is_guess or side.is_guess
        if_false = NO_LIMIT
        if a.if_false is not NO_LIMIT or b.if_false is not NO_LIMIT:
            if_false = self._quota_of(self.negated(a)).either(self._quota_of(self.negated(b)))
        if_true = a.if_true.both(b.if_true)
        return PredicateMask(may, must, uniformity, is_data, is_guess, if_true, if_false)

    def either(self, a: PredicateMask, b: PredicateMask) -> PredicateMask:
        return self.negated(self.both(self.negated(a), self.negated(b)))

    def choose(self, condition: PredicateMask, a: PredicateMask, b: PredicateMask) -> PredicateMask:
        if not condition.may or condition.must == self.all:
            return a if condition.may else b
        if a == b and not a.open:
            return a
        if a.must == self.all:
            return self.either(condition, b)
        if b.must == self.all:
            return self.either(self.negated(condition), a)
        chosen = self.either(self.both(condition, a), self.both(self.negated(condition), b))
        return chosen._replace(must=chosen.must | (a.must & b.must)) if a.must & b.must else chosen

    def by_table(self, table: int, inputs: Sequence[PredicateMask]) -> PredicateMask:
        """The table's entry for the inputs, of which the first is the most significant."""
        if not inputs:
            return self.true if table else self.false
        half = 1 << len(inputs) - 1
        if_set, if_clear = table >> half, table & (1 << half) - 1
        if if_set == if_clear:
            return self.by_table(if_set, inputs[1:])
        sides = (self.by_table(part, inputs[1:]) for part in (if_set, if_clear))
        return self.choose(inputs[0], *sides)

    def one_of(self, a: PredicateMask, b: PredicateMask, choice: Uniformity) -> PredicateMask:
        """Either of them, chosen alike by all threads that `choice` spans."""
        if a == b and (not a.open or choice is Uniformity.BLOCK):
            return a
        uniformity = max(choice, self.uniformity_of(a), self.uniformity_of(b))
        is_guess = a.is_guess or b.is_guess or choice is not Uniformity.BLOCK
        if_true = self._merged_quota(a, b, choice)
        if_false = self._merged_quota(self.negated(a), self.negated(b), choice)
        masks = a.may | b.may, a.must & b.must
        return PredicateMask(
            *masks, uniformity, a.is_data or b.is_data, is_guess, if_true, if_false
        )

    def _merged_quota(self, a: PredicateMask, b: PredicateMask, choice: Uniformity) -> Quota:
        if a.if_true is NO_LIMIT and b.if_true is NO_LIMIT and (a.may & b.may) in (a.may, b.may):
            return NO_LIMIT
        first, second = self._quota_of(a), self._quota_of(b)
        if choice is Uniformity.LANE:
            return first.either(second)
        may = a.may | b.may
        admits_all = (first.admits_all and a.may == may) or (second.admits_all and b.may == may)
        return Quota(max(first.most, second.most), admits_all)

    def splits(self, mask: PredicateMask, active: int) -> bool:
        """Whether it may be true for some of these threads and false for others."""
        undecided = active & mask.open
        if sum(map(bool, (active & mask.must, active & ~mask.may, undecided))) > 1:
            return True
        if not undecided or mask.uniformity is Uniformity.BLOCK:
            return False
        lowest = (undecided & -undecided).bit_length() - 1
        if mask.uniformity is Uniformity.WARP:
            return (undecided.bit_length() - 1) // WARP != lowest // WARP
        return undecided != 1 << lowest
