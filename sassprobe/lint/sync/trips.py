"""Ending a loop's simulation.

Its first trips run on exact values, and they show the faults. Then what it carries is widened,
until a trip starts as an earlier one did. That proves the remaining trips.
"""

from __future__ import annotations

from collections.abc import Hashable
from itertools import pairwise
from typing import NamedTuple

from sassprobe.analysis.lanes import merging
from sassprobe.analysis.lanes.threads import Threads, Uniformity
from sassprobe.analysis.loops import Loop
from sassprobe.lint.sync.ordering import Pending
from sassprobe.lint.sync.state import Frame, Group, State, Unfinished
from sassprobe.lint.sync.symbols import (
    MIXED,
    OPAQUE,
    Literals,
    Registers,
    Symbol,
    anything,
    either,
    next_serial,
)

_ALWAYS_COUNTED, _MOST_COUNTED = 12, 40  # trips of a loop whose length is known
_GENTLE_ROUNDS, _MOST_ROUNDS = 2, 6  # of widening


class Snapshot(NamedTuple):
    serial: int
    activity: tuple[int, int]
    surroundings: Hashable  # what must be the same for one trip to stand for another
    threads: int
    registers: Registers
    known: Literals
    pending: Pending | None  # kept only while widening
    widened: frozenset[int] = frozenset()  # the registers that stand for all later trips too
    rounds: int = 0


class Trips:
    def __init__(self, threads: Threads, longest_period: int) -> None:
        """With a longest period of 0, only each loop's first trip is exact."""
        self._threads, self._longest_period = threads, longest_period
        self._periods: dict[Loop, int] = {}

    def begin(self, state: State, group: Group) -> bool:
        """At a loop's header. Returns whether an earlier trip stands for this one and the rest."""
        frame = group.frames[-1]
        others = tuple((other.place, other.waiting) for other in state.others(group))
        now = Snapshot(
            next_serial(), state.activity, (group.node, others, state.barriers, state.epochs),
            group.threads, group.registers, state.facts | group.conditions, None,
        )  # fmt: skip
        period = frame.period or self._period(frame, [*frame.history, now])
        if period:
            earlier = frame.history[-period]
            now = self._widened(state, group, earlier, now)
            if _covers(earlier, now):
                return True
            if now.rounds > _MOST_ROUNDS:
                raise Unfinished("a loop's synchronisation does not settle into a pattern")
        now = now._replace(registers=dict(group.registers))
        frame = frame._replace(history=(*frame.history, now), period=period)
        group.frames = (*group.frames[:-1], frame)
        return False

    def _period(self, frame: Frame, starts: list[Snapshot]) -> int:
        """After how many trips its accesses repeat. It is 0 while exact trips should go on."""
        trips = len(starts) - 1
        if not self._longest_period:
            return min(trips, 1)
        if not trips or (frame.is_counted and trips < _ALWAYS_COUNTED):
            return 0
        if not frame.is_counted and (known := self._periods.get(frame.loop)):
            return known if trips >= known else 0
        totals = [start.activity[1] for start in starts]
        done = [after - before for before, after in pairwise(totals)]
        periods = range(1, min(trips - 1, self._longest_period) + 1)
        period = next((p for p in periods if done[-1] == done[-1 - p]), 0)
        if not period and trips <= (_MOST_COUNTED if frame.is_counted else self._longest_period):
            return 0
        self._periods[frame.loop] = period or 1
        return period or 1

    def _widened(self, state: State, group: Group, earlier: Snapshot, now: Snapshot) -> Snapshot:
        widened = set()
        for register, symbol in group.registers.items():
            before = earlier.registers.get(register, symbol)
            if symbol is before and register not in earlier.widened:
                continue
            both = either(before, symbol, Uniformity.BLOCK, self._threads)
            value = both.value
            if earlier.rounds >= _GENTLE_ROUNDS and not merging.is_same(value, before.value):
                value = anything(register, both.uniformity(self._threads), self._threads)
            group.registers[register] = Symbol(value, both.origins | OPAQUE | MIXED)
            widened.add(register)
        state.facts &= earlier.known
        group.conditions &= earlier.known
        # The conditions that led to this trip are forgotten.
        group.doubts |= {Symbol(self._threads.unknown(Uniformity.BLOCK), OPAQUE)}
        state.pending.forget_since(group.frames[-1].history[0].serial)
        return now._replace(
            known=state.facts | group.conditions,
            pending=state.pending.copy(),
            widened=frozenset(widened),
            rounds=earlier.rounds + 1,
        )


def _covers(earlier: Snapshot, now: Snapshot) -> bool:
    if not (earlier.pending and now.pending) or earlier.surroundings != now.surroundings:
        return False
    if now.threads != earlier.threads or now.known != earlier.known:
        return False
    if now.widened != earlier.widened or now.registers.keys() != earlier.registers.keys():
        return False
    pairs = ((earlier.registers[r], now.registers[r]) for r in now.widened)
    is_same = all(merging.is_same(a.value, b.value) and a.origins == b.origins for a, b in pairs)
    return is_same and now.pending.is_covered_by(earlier.pending)
