"""What the lanes of a warp exchange."""

from __future__ import annotations

from sassprobe.emulator.native.language import (
    Pointer,
    Static,
    first_lane,
    lanes_of,
    scratch,
    store_lanes,
    u32,
    vector,
)
from sassprobe.emulator.state import LANES, Status, Warp
from sassprobe.emulator.steps import Row
from sassprobe.emulator.translation import Translation, translates
from sassprobe.sass.kinds import Reduction
from sassprobe.semantics.meaning import Ballot, Match, ReadClock, Reduce, Shuffle

_TICKS = 64


@translates(Ballot)
def _translate_ballot(to: Translation, effect: Ballot) -> None:
    to.call(ballot, condition=to.rows(effect.condition), result=to.results(1))


def ballot(warp: Warp, lanes: int, condition: Row, result: Row) -> int:
    store_lanes(result, lanes & (vector(condition) != 0), lanes)
    return Status.NEXT


@translates(Shuffle)
def _translate_shuffle(to: Translation, effect: Shuffle) -> None:
    to.call(shuffle, value=to.rows(effect.value), source=to.rows(effect.lane), result=to.results(1))


def shuffle(warp: Warp, lanes: int, value: Row, source: Row, result: Row) -> int:
    picked = scratch(Pointer[u32], LANES)
    for lane in range(LANES):
        picked[lane] = value[source[lane] % LANES]
    store_lanes(result, vector(picked), lanes)
    return Status.NEXT


@translates(Match)
def _translate_match(to: Translation, effect: Match) -> None:
    to.call(match, words=to.rows(*effect.words), count=len(effect.words), result=to.results(1))


def match(warp: Warp, lanes: int, words: Row, count: int, result: Row) -> int:
    while lanes:
        lane, alike = first_lane(lanes), lanes
        for word in range(count):
            alike &= vector(words + LANES * word) == words[LANES * word + lane]
        store_lanes(result, alike, alike)
        lanes &= ~alike
    return Status.NEXT


@translates(Reduce)
def _translate_reduce(to: Translation, effect: Reduce) -> None:
    to.call(reduce, value=to.rows(effect.value), result=to.results(1), how=effect.reduction)


def reduce(warp: Warp, lanes: int, value: Row, result: Row, how: Static[Reduction]) -> int:
    total = value[first_lane(lanes)]
    for lane in lanes_of(lanes & lanes - 1):
        if how is Reduction.ADD:
            total += value[lane]
        elif how is Reduction.MIN:
            total = min(total, value[lane])
        elif how is Reduction.MAX:
            total = max(total, value[lane])
        elif how is Reduction.AND:
            total &= value[lane]
        elif how is Reduction.OR:
            total |= value[lane]
        else:
            total ^= value[lane]
    store_lanes(result, total, lanes)
    return Status.NEXT


@translates(ReadClock)
def _translate_clock(to: Translation, effect: ReadClock) -> None:
    to.call(read_clock, result=to.results(2))


def read_clock(warp: Warp, lanes: int, result: Row) -> int:
    """Time passes only when it is read, so that it is the same in every run."""
    cluster = warp.block.cluster
    cluster.clock += 0 if cluster.is_timeless else _TICKS
    store_lanes(result, cluster.clock, lanes)
    store_lanes(result + LANES, cluster.clock >> 32, lanes)
    return Status.NEXT
