"""What a register holds where paths meet, or where a predicate chooses."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.threads import Spread, Threads, Truth
from sassprobe.analysis.lanes.values import Cases, Untraceable, Value
from sassprobe.isa.occupancy import WARP
from sassprobe.sass.instruction import INSTRUCTION_BYTES

_BY_LANE = "is chosen by a condition that differs between lanes"


class Lost(NamedTuple):
    """Where the trail of a value that differs between lanes ends."""

    number: int  # of the instruction
    reason: str
    is_data: bool = False  # each thread loaded its own
    multiples: Cases | None = None  # of a run-time stride, if it is that plus something plain
    is_unset: bool = False
    differs: bool = False  # it is made from data that lanes surely loaded from different places

    def __str__(self) -> str:
        return f"depends on a value that {self.reason} at {self.number * INSTRUCTION_BYTES:#06x}"


Held = Value | Truth | Lost


def spread_of(held: Held, threads: Threads) -> Spread:
    if isinstance(held, Lost):
        return Spread.LANE
    return threads.spread_of(held) if isinstance(held, Truth) else values.spread_of(held)


def surely_differs(held: Held) -> bool:
    if isinstance(held, Value):
        return values.variation(held.cases) is Spread.LANE
    return held.differs if isinstance(held, Lost) else not held.is_guess


def is_fixed(held: Held) -> bool:
    """Whether each thread has the same in it whenever it looks."""
    if isinstance(held, Value):
        return held.is_exact and len(held.cases) == 1
    return isinstance(held, Lost) or not held.open


def spread_out(held: Held, spread: Spread) -> Held:
    if isinstance(held, Lost) or held.spread >= spread:
        return held
    if isinstance(held, Truth):
        return held._replace(spread=spread, is_guess=True)
    return held._replace(spread=spread)


def is_same(a: Held, b: Held) -> bool:
    if isinstance(a, Value) and isinstance(b, Value):
        return values.is_same(a, b)
    return a == b if isinstance(a, Truth) else isinstance(a, Lost)


def given_up(held: Held, number: int, threads: Threads) -> Held:
    """For what a loop changes in a new way each time."""
    spread = spread_of(held, threads)
    if isinstance(held, Truth):
        return threads.unknown(Spread.LANE, held.is_data, is_guess=True)
    if spread is Spread.LANE:
        return Lost(number, "steps differently in each lane, in the loop")
    return values.unknown(spread)


def without_unset(held: list[Held]) -> list[Held]:
    """A path on which a register was never set is one on which its value is not used."""
    return [each for each in held if not (isinstance(each, Lost) and each.is_unset)] or held


def one_of(
    held: Sequence[Held], choice: Spread, number: int, threads: Threads, is_data: bool = False
) -> Held:
    truths = [each for each in held if isinstance(each, Truth)]
    if truths:
        merged = reduce(lambda a, b: threads.one_of(a, b, choice), truths)
        return merged._replace(is_data=merged.is_data or is_data)
    if lost := next((each for each in held if isinstance(each, Lost)), None):
        return lost
    try:
        known = (each for each in held if isinstance(each, Value))
        value = reduce(lambda a, b: values.one_of(a, b, choice), known)
    except Untraceable as error:
        return Lost(number, error.reason)
    if choice is not Spread.LANE or is_fixed(value) or (not is_data and _is_in_step(value)):
        return value
    return Lost(number, _BY_LANE, is_data)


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
    (x, y), spread, family = values.crossed((a, b))
    alignment = min(a.alignment, b.alignment)
    if alignment < values.BITS:  # their unknown parts need not be the same
        spread = max(spread, threads.variation(mask))
        if spread is Spread.LANE:
            raise Untraceable(_BY_LANE)
    return Value(np.where(threads.flags(mask), x, y), alignment, spread, family)


def select(
    condition: Truth, a: Held, b: Held, number: int, threads: Threads, is_branch: bool
) -> Held:
    """`is_branch` is set for a guarded write, which is what a short branch becomes."""
    if isinstance(a, Truth) and isinstance(b, Truth):
        return threads.choose(condition, a, b)
    if not condition.may or condition.must == threads.all:
        return a if condition.may else b
    held = without_unset([a, b])
    if len(held) == 1 or not (isinstance(a, Value) and isinstance(b, Value)):
        return next((each for each in held if isinstance(each, Lost)), held[0])
    if condition.open and condition.spread is Spread.LANE:
        merged = one_of(held, Spread.LANE, number, threads, condition.is_data)
        return (
            merged if is_branch or is_fixed(merged) else Lost(number, _BY_LANE, condition.is_data)
        )
    try:
        extremes = [_where(mask, a, b, threads) for mask in {condition.may, condition.must}]
    except Untraceable as error:
        return Lost(number, error.reason)
    return one_of(extremes, condition.spread, number, threads)


def by_thread(arrivals: Sequence[tuple[int, Held]], number: int, threads: Threads) -> Held:
    """Each thread is known to come by one of these paths."""
    (_, merged), *others = [arrival for arrival in arrivals if arrival[0]] or arrivals
    for mask, held in others:
        merged = select(Truth(mask, mask), held, merged, number, threads, is_branch=True)
    return merged
