"""For which threads one value equals another, or is less."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.bits import may_be_an_index
from sassprobe.analysis.lanes.threads import (
    IN_DOUBT,
    NO_LIMIT,
    PredicateMask,
    Quota,
    Threads,
    Uniformity,
)
from sassprobe.analysis.lanes.values import BITS, Cases, Value
from sassprobe.isa.occupancy import WARP

_SIGN = np.uint32(1 << BITS - 1)


def _by_warp(cases: NDArray[Any]) -> NDArray[Any]:
    return cases.reshape(len(cases), -1, WARP)


def mask_of(flags: NDArray[np.bool_], uniformity: Uniformity, threads: Threads) -> PredicateMask:
    """From its truth in each case. `uniformity` says which threads are in the same case."""
    may, must = (threads.mask(np.asarray(test(axis=0))) for test in (flags.any, flags.all))
    if may == must:
        return PredicateMask(may, must)
    seen = values.variation(flags)
    mask = PredicateMask(may, must, max(uniformity, seen), is_guess=seen < uniformity)
    if seen is not Uniformity.LANE or uniformity is Uniformity.LANE:
        return mask
    return mask._replace(if_true=_quota(_by_warp(flags)), if_false=_quota(_by_warp(~flags)))


def _quota(flags: NDArray[np.bool_]) -> Quota:
    most = flags.sum(axis=2).max(axis=0)
    admits_all = bool((most == flags.any(axis=0).sum(axis=1)).all())
    return NO_LIMIT if admits_all else Quota(int(most.max()), admits_all)


def _most_within(cases: Cases, window: int) -> int:
    """The most lanes of a warp whose numbers lie in any one run of `window` numbers."""
    distances = _by_warp(cases) - _by_warp(cases)[:, :, :1]
    warps = np.unique(distances.reshape(-1, WARP), axis=0)
    return int((warps[:, None, :] - warps[:, :, None] < window).sum(axis=2).max())


@lru_cache(maxsize=1024)
def equal(a: Value, b: Value, threads: Threads) -> PredicateMask:
    difference = values.subtract(a, b)
    if difference.is_exact:
        return mask_of(difference.cases == 0, difference.uniformity, threads)
    # Only a lane whose known low bits are zero can be equal.
    is_candidate = difference.cases & np.uint32((1 << difference.alignment) - 1) == 0
    may = threads.mask(np.asarray(is_candidate.any(axis=0)))
    quota = NO_LIMIT
    if difference.uniformity is Uniformity.LANE:
        quota = IN_DOUBT
    elif difference.variation is Uniformity.LANE:
        most = _most_within(difference.cases, 1)
        quota = Quota(most, most >= threads.most_in_a_warp(may))
    is_guess = difference.variation < difference.uniformity
    return PredicateMask(may, 0, values.uniformity_of(difference), False, is_guess, quota)


@lru_cache(maxsize=1024)
def less(a: Value, b: Value, is_signed: bool, threads: Threads) -> PredicateMask:
    (x, y), shared_by, _ = values.crossed((a, b))
    if a.is_exact and b.is_exact:
        return mask_of(x ^ _SIGN < y ^ _SIGN if is_signed else x < y, shared_by, threads)

    # The bits that the unknown parts are added to decide, and the known bits below break a tie.
    boundary = np.uint32(min(a.alignment, b.alignment))
    low_bits = (np.uint32(1) << boundary) - np.uint32(1)
    deciding = x >> boundary, y >> boundary, x & low_bits < y & low_bits
    uniformity = max(shared_by, *map(values.variation, deciding))
    assumptions = Assumption.NONE
    if is_signed and uniformity is Uniformity.LANE and all(map(may_be_an_index, (a, b))):
        by_difference = max(shared_by, values.variation((x - y) >> boundary))
        if by_difference is not Uniformity.LANE:
            uniformity, assumptions = by_difference, Assumption.NO_WRAP

    is_guess = values.variation(x - y) < shared_by
    mask = PredicateMask(threads.all, 0, uniformity, is_guess=is_guess, assumptions=assumptions)
    if uniformity is Uniformity.LANE and shared_by is not Uniformity.LANE:
        if b.constant is not None:
            return mask._replace(if_true=_below(a, b.constant, is_signed))
        if a.constant is not None:
            return mask._replace(if_false=_below(b, a.constant + 1, is_signed))
    return mask


def _below(value: Value, bound: int, is_signed: bool) -> Quota:
    """For the lanes in which it is below a constant, as in the test of a narrow range."""
    if value.variation is not Uniformity.LANE or bound >= 1 << BITS - 1:
        return NO_LIMIT
    most = _most_within(value.cases, bound)
    if most == WARP or (is_signed and not bound):
        return NO_LIMIT
    return IN_DOUBT if is_signed else Quota(most, admits_all=False)
