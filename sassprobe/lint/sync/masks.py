"""Sets of threads, as integers with a bit for each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache, reduce
from operator import or_

import numpy as np

from sassprobe.analysis.lanes.threads import WHOLE_WARP, Threads
from sassprobe.analysis.lanes.values import Value
from sassprobe.isa.occupancy import WARP


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)


def first_of(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


def is_single(mask: int) -> bool:
    return not mask & mask - 1


def is_within_a_warp(mask: int) -> bool:
    return first_of(mask) // WARP == (mask.bit_length() - 1) // WARP


def by_warp(mask: int) -> Iterator[int]:
    parts = (mask & WHOLE_WARP << first for first in range(0, mask.bit_length(), WARP))
    return filter(None, parts)


@lru_cache(maxsize=4096)
def whole_warps(mask: int) -> int:
    """Every lane of the warps that it has a lane of."""
    return sum(WHOLE_WARP << first_of(part) // WARP * WARP for part in by_warp(mask))


@lru_cache(maxsize=4096)
def first_lanes(mask: int) -> int:
    """Its first in each warp."""
    return sum(part & -part for part in by_warp(mask))


def lanes_below(lanes: int, threads: Threads) -> int:
    return threads.all // WHOLE_WARP * ((1 << lanes) - 1)


def by_value(value: Value, mask: int, threads: Threads) -> dict[int, int] | None:
    """The threads that have each number, if each thread's is known."""
    if not value.is_exact or len(value.cases) > 1:
        return None
    row = value.cases[0]
    if len(row) == 1:
        return {int(row[0]): mask}
    return {int(n): threads.mask(row == n) & mask for n in np.unique(row[threads.flags(mask)])}
