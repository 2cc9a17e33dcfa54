"""What lanes get from one another, by shuffles and the reductions that are made of them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.domain import Cause, Reduced, Swapped, Unknown, Word
from sassprobe.analysis.lanes.threads import Threads, Uniformity
from sassprobe.analysis.lanes.values import Value
from sassprobe.isa.occupancy import WARP

_ALL_LANE_BITS = WARP - 1


def shuffled(word: Word, lane: Word, number: int, threads: Threads) -> Word:
    """What each thread reads from the lane that it names."""
    if isinstance(word, Value) and values.uniformity_of(word) is not Uniformity.LANE:
        return word
    if isinstance(lane, Value) and lane.is_fixed:
        sources = (threads.numbers & ~np.uint32(_ALL_LANE_BITS) | lane.cases % np.uint32(WARP))[0]
        if isinstance(word, Value) and word.uniformity is not Uniformity.LANE:
            return word.but(cases=word.cases[:, sources])
        distances = set((sources ^ threads.numbers[0]).tolist())
        if isinstance(word, Unknown) and len(distances) == 1 and max(distances).bit_count() == 1:
            return Swapped(word.cause, word.is_data, source=word, lane_bit=max(distances))
    if isinstance(lane, Value) and values.uniformity_of(lane) is not Uniformity.LANE:
        return values.unknown(Uniformity.WARP)
    # Lanes may well end up with the same, so it is no longer known that they differ.
    if isinstance(word, Unknown):
        return Unknown(word.cause, word.is_data)
    return Unknown(Cause(number, "comes from another lane"))


def butterfly_step(first: Sequence[object], second: Sequence[object]) -> Word | None:
    """The result of a commutative operation on two operands' words, if one is the other swapped."""
    for kept, swapped in ((first, second), (second, first)):
        pairs = list(zip(kept, swapped, strict=True))
        bits = {b.lane_bit if isinstance(b, Swapped) and b.source is a else 0 for a, b in pairs}
        source = kept[0]
        if len(bits) == 1 and 0 not in bits and isinstance(source, Unknown):
            agreed = _ALL_LANE_BITS
            for word in kept:
                agreed &= word.lane_bits if isinstance(word, Reduced) else 0
            agreed |= bits.pop()
            if agreed == _ALL_LANE_BITS:
                return values.unknown(Uniformity.WARP)
            return Reduced(source.cause, source.is_data, lane_bits=agreed)
    return None
