"""What a register holds where paths meet, or where a predicate chooses."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.domain import AbstractValue, Cause, Unknown, Unset
from sassprobe.analysis.lanes.threads import PredicateMask, Threads, Uniformity
from sassprobe.analysis.lanes.values import Untraceable, Value
from sassprobe.isa.occupancy import WARP

_BY_LANE = "is chosen by a condition that differs between lanes"


def uniformity_of(held: AbstractValue, threads: Threads) -> Uniformity:
    if isinstance(held, Unknown):
        return Uniformity.LANE
    return (
        threads.uniformity_of(held)
        if isinstance(held, PredicateMask)
        else values.uniformity_of(held)
    )


def surely_differs(held: AbstractValue) -> bool:
    if isinstance(held, Value):
        return values.variation(held.cases) is Uniformity.LANE
    return held.differs if isinstance(held, Unknown) else not held.is_guess


def is_fixed(held: AbstractValue) -> bool:
    """Whether each thread has the same in it whenever it looks."""
    if isinstance(held, Value):
        return held.is_exact and len(held.cases) == 1
    return isinstance(held, Unknown) or not held.open


def widened_to(held: AbstractValue, uniformity: Uniformity) -> AbstractValue:
    if isinstance(held, Unknown) or held.uniformity >= uniformity:
        return held
    if isinstance(held, PredicateMask):
        return held._replace(uniformity=uniformity, is_guess=True)
    return held._replace(uniformity=uniformity)


def is_same(a: AbstractValue, b: AbstractValue) -> bool:
    if isinstance(a, Value) and isinstance(b, Value):
        return values.is_same(a, b)
    return a == b if isinstance(a, PredicateMask) else isinstance(a, Unknown)


def given_up(held: AbstractValue, number: int, threads: Threads) -> AbstractValue:
    """For what a loop changes in a new way each time."""
    uniformity = uniformity_of(held, threads)
    if isinstance(held, PredicateMask):
        return threads.unknown(Uniformity.LANE, held.is_data, is_guess=True)
    if uniformity is Uniformity.LANE:
        return Unknown(Cause(number, "steps differently in each lane, in the loop"))
    return values.unknown(uniformity)


def without_unset(held: list[AbstractValue]) -> list[AbstractValue]:
    """A path on which a register was never set is one on which its value is not used."""
    return [each for each in held if not isinstance(each, Unset)] or held


def one_of(
    held: Sequence[AbstractValue],
    choice: Uniformity,
    number: int,
    threads: Threads,
    is_data: bool = False,
) -> AbstractValue:
    truths = [each for each in held if isinstance(each, PredicateMask)]
    if truths:
        merged = reduce(lambda a, b: threads.one_of(a, b, choice), truths)
        return merged._replace(is_data=merged.is_data or is_data)
    if lost := next((each for each in held if isinstance(each, Unknown)), None):
        return lost
    try:
        known = (each for each in held if isinstance(each, Value))
        value = reduce(lambda a, b: values.one_of(a, b, choice), known)
    except Untraceable as error:
        return Unknown(Cause(number, error.reason))
    if choice is not Uniformity.LANE or is_fixed(value) or (not is_data and _is_in_step(value)):
        return value
    return Unknown(Cause(number, _BY_LANE), is_data)


def _is_in_step(value: Value) -> bool:
    """Whether the paths differ only by whole steps of a loop over the lanes.

    Bounds then send all but one warp one way, and that one's lanes keep their banks.
    """
    if len(value.cases) > 1 or value.cases.shape[1] == 1:
        return False
    alignment = max(value.alignment, value.beside_parameter or 0)
    warps = value.cases.reshape(-1, WARP).view(np.int32).astype(np.int64)
    return bool((np.ptp(warps, axis=1) < 1 << alignment).all())


def _where(mask: int, a: Value, b: Value, threads: Threads) -> Value:
    if mask in (0, threads.all):
        return a if mask else b
    (x, y), uniformity, family = values.crossed((a, b))
    alignment = min(a.alignment, b.alignment)
    if alignment < values.BITS:  # their unknown parts need not be the same
        uniformity = max(uniformity, threads.variation(mask))
        if uniformity is Uniformity.LANE:
            raise Untraceable(_BY_LANE)
    return Value(np.where(threads.flags(mask), x, y), alignment, uniformity, family)


def select(
    condition: PredicateMask,
    a: AbstractValue,
    b: AbstractValue,
    number: int,
    threads: Threads,
    is_branch: bool,
) -> AbstractValue:
    """`is_branch` is set for a guarded write, which is what a short branch becomes."""
    if isinstance(a, PredicateMask) and isinstance(b, PredicateMask):
        return threads.choose(condition, a, b)
    if not condition.may or condition.must == threads.all:
        return a if condition.may else b
    held = without_unset([a, b])
    if len(held) == 1 or not (isinstance(a, Value) and isinstance(b, Value)):
        return next((each for each in held if isinstance(each, Unknown)), held[0])
    if condition.open and condition.uniformity is Uniformity.LANE:
        merged = one_of(held, Uniformity.LANE, number, threads, condition.is_data)
        return (
            merged
            if is_branch or is_fixed(merged)
            else Unknown(Cause(number, _BY_LANE), condition.is_data)
        )
    try:
        extremes = [_where(mask, a, b, threads) for mask in {condition.may, condition.must}]
    except Untraceable as error:
        return Unknown(Cause(number, error.reason))
    return one_of(extremes, condition.uniformity, number, threads)


def by_thread(
    arrivals: Sequence[tuple[int, AbstractValue]], number: int, threads: Threads
) -> AbstractValue:
    """Each thread is known to come by one of these paths."""
    (_, merged), *others = [arrival for arrival in arrivals if arrival[0]] or arrivals
    for mask, held in others:
        merged = select(PredicateMask(mask, mask), held, merged, number, threads, is_branch=True)
    return merged
