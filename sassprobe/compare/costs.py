"""Whether a whole function takes more cycles for the same work, by the parts of two builds.

Each open loop is judged by itself, and again as a part of the code around it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from sassprobe.compare.growth import Growth, growth
from sassprobe.compare.parts import Part
from sassprobe.compare.stretches import Stretch, paired, trees_of
from sassprobe.compare.times import percent
from sassprobe.isa.occupancy import WARP

WHOLE = "whole function"
# The trips of an open loop, against which the code around it is weighed. A change of unrolling
# also peels iterations into that code, so then it takes more to tell.
_TRIPS, _TRIPS_IF_UNROLLED = 32, 256
_SHORT_LOOPS = 1 / 8  # of those trips
_MOST_UNROLLED = 16
_NEGLIGIBLE = 0.03  # a share of cycles
# A loss in the SM that other costs would hide is a doubt from the first ratio, and worse from the
# second, since the data may be in a cache.
_WORTH_A_DOUBT, _MUCH_SLOWER = 1.5, 2.5
_OTHER_ATOMICS = 3  # times as many, or as few
_DRAM_BYTES = 16  # for one SM in one cycle
_KNEE = 3  # how sharply the time turns from the SM's to DRAM's
_LEAST_ADDED = 4  # cycles for each warp; starting the warp takes about as long
_A_LAUNCH = "a LAUNCH would tell"


class Judged(NamedTuple):
    """One open loop, or the whole function."""

    name: str
    cycles: tuple[float, float]
    warps: tuple[float, float]
    ratio: float  # for the same work
    work: str  # the evidence for that
    is_worse: bool

    def __str__(self) -> str:
        warps = " -> ".join(dict.fromkeys(f"{count:g}" for count in self.warps))
        cycles = f"{self.cycles[0]:,.0f} -> {self.cycles[1]:,.0f} cycles with {warps} warps"
        return f"{self.name} {cycles}: {percent(self.ratio)} for the same work ({self.work})"


class Costs(NamedTuple):
    judged: list[Judged]  # the most telling first
    doubts: list[str]  # what could not be compared


class _Cost(NamedTuple):
    """Cycles for one warp and for the old code's work: the SM's, and DRAM's."""

    before: float = 0
    after: float = 0
    dram_before: float = 0
    dram_after: float = 0

    def plus(self, other: _Cost, times: float = 1, more: float = 1) -> _Cost:
        """The new code runs the other `more` times as often as the old."""
        factors = times, times * more, times, times * more
        return _Cost._make(a + b * n for a, b, n in zip(self, other, factors, strict=True))

    @property
    def ratio(self) -> float:
        return self.after / self.before

    @property
    def ratio_from_dram(self) -> float:
        """The two work side by side, so the busier one sets the pace."""
        before = self.before**_KNEE + self.dram_before**_KNEE
        after = self.after**_KNEE + self.dram_after**_KNEE
        return math.pow(after / before, 1 / _KNEE)

    @property
    def unchanged(self) -> _Cost:
        return self._replace(after=self.before, dram_after=self.dram_before)


class _Weighed(NamedTuple):
    cost: _Cost
    work: Growth
    judged: list[Judged]


def _own_cost(old: Stretch, new: Stretch, ratio: float) -> _Cost:
    """DRAM's bytes are estimates, so they differ only if the code uses more buffers, or fewer."""
    before, after = old.work["dram"], new.work["dram"] / ratio
    more_buffers = new.work["buffers"] - old.work["buffers"]
    if not (before and after) or (after - before) * more_buffers <= 0:
        # More loads from one buffer may need more of DRAM, which then hides nothing.
        loads_more = new.work["streamed"] / ratio > old.work["streamed"] * (1 + _NEGLIGIBLE)
        before = after = 0 if loads_more else min(before, after)
    scale = WARP / _DRAM_BYTES
    return _Cost(old.cycles, new.cycles / ratio, before * scale, after * scale)


def _cycles(loop: Stretch, trips: float) -> float:
    """For one of its own trips, in which each open loop takes that many."""
    return loop.cycles + sum(trips * inner.repeats * _cycles(inner, trips) for inner in loop.inner)


def _weights(loops: Sequence[Stretch]) -> dict[Stretch, float]:
    """Loops side by side are taken to cover as much input each, however they are unrolled."""
    most = max((loop.work["advance"] for loop in loops), default=0)

    def times_as_many(loop: Stretch) -> float:
        advance = loop.work["advance"]
        return most / advance if advance and most <= _MOST_UNROLLED * advance else 1

    return {loop: loop.repeats * times_as_many(loop) for loop in loops}


class _Comparison:
    def __init__(self, allowed: float, loops: int) -> None:
        self._allowed, self._loops = allowed, loops
        self.doubts: list[str] = []

    def _name(self, stretch: Stretch) -> str:
        if not stretch.number:
            return WHOLE
        return "main loop" if self._loops == 1 else f"loop {stretch.number} of {self._loops}"

    def weigh(self, old: Stretch, new: Stretch, around: float = 1) -> _Weighed:
        work, pairs = growth(old.work, new.work, around), paired(old.inner, new.inner)
        loops = [self.weigh(*pair, work.ratio) for pair in pairs]
        unrolled = [loop.work.ratio for loop in loops if loop.work.ratio not in (1, work.ratio)]
        trips = _TRIPS_IF_UNROLLED * max(1, *unrolled) if unrolled else _TRIPS
        weights, inner = _weights(old.inner), _Cost()
        for place, (old_loop, new_loop) in enumerate(pairs):
            more = new_loop.repeats / old_loop.repeats
            more = 1 if more == 1 else more / work.ratio
            cost = _Cost().plus(loops[place].cost, trips * weights.pop(old_loop), more)
            loops[place], inner = loops[place]._replace(cost=cost), inner.plus(cost)
        own = _own_cost(old, new, work.ratio)
        lost = sum(trips * weight * _cycles(loop, _TRIPS) for loop, weight in weights.items())
        total, notes = own.plus(inner), [work.evidence]
        judged = self._beside_each_other(loops, lost, total)
        if pairs:
            notes.append(f"{'inner ' if old.number else ''}loops taken {trips:g} times")
        if len(old.inner) != len(new.inner):
            gained = [loop for loop in new.inner if all(loop is not pair[1] for pair in pairs)]
            judged += self._with_other_loops(old, new, gained, total, work, notes)
            return _Weighed(_Cost(math.nan, math.nan), work, judged)
        if math.isnan(total.before + total.after):
            return _Weighed(total, work, judged)
        judged.append(self._judged(old, new, total, work, notes))
        if not any(verdict.is_worse for verdict in judged):
            self._note_what_is_hidden(new, own, inner)
        # The cycles do not price atomics that take turns, and those can outweigh all the rest.
        atomics, new_atomics = old.work["contended"], new.work["contended"] / work.ratio
        if new_atomics > _OTHER_ATOMICS * atomics and not judged[-1].is_worse:
            self.doubts.append(
                f"{self._name(new)} has more atomics, which may contend; {_A_LAUNCH}"
            )
        elif atomics > _OTHER_ATOMICS * new_atomics:
            if judged[-1].is_worse:
                self._doubt(self._name(new), total.ratio, "whether its old atomics contended")
                judged[-1] = judged[-1]._replace(is_worse=False)
            total = total.unchanged
        return _Weighed(total, work, judged)

    def _with_other_loops(
        self,
        old: Stretch,
        new: Stretch,
        gained: Sequence[Stretch],
        cost: _Cost,
        work: Growth,
        notes: Sequence[str],
    ) -> list[Judged]:
        """A loop that only adds to the old code is worse if one trip of it already is."""
        keeps_its_code = work.ratio == 1 and new.cycles * (1 + self._allowed) >= old.cycles
        if gained and keeps_its_code and not any(loop.work["stores"] for loop in gained):
            added = sum(loop.repeats * _cycles(loop, 1) for loop in gained)
            cost = cost.plus(_Cost(after=added))
            verdict = self._judged(old, new, cost, work, [*notes, "a new loop taken only once"])
            if verdict.is_worse:
                return [verdict]
        change = "gained" if gained else "lost"
        self.doubts.append(f"it {change} a loop of unknown trips; {_A_LAUNCH}")
        return []

    def _beside_each_other(
        self, loops: Sequence[_Weighed], lost: float, total: _Cost
    ) -> list[Judged]:
        """Work may have moved from one loop to another, and their trips are not known."""
        saved = lost + sum(max(0, loop.cost.before - loop.cost.after) for loop in loops)
        judged = []
        for cost, _, verdicts in sorted(loops, key=lambda loop: -loop.cost.before):
            added = cost.after - cost.before
            is_offset = saved > 0 and 0 < added <= saved + self._allowed * cost.before
            with_it = total.unchanged.plus(cost).plus(cost.unchanged, -1)
            is_small = 1 < with_it.ratio_from_dram < 1 + _NEGLIGIBLE
            is_unclear = is_offset or ((is_small or lost) and cost.ratio < _MUCH_SLOWER)
            for verdict in verdicts:
                if verdict.is_worse and is_unclear:
                    self._doubt(verdict.name, verdict.ratio, "the trips")
                    judged.append(verdict._replace(is_worse=False))
                else:
                    judged.append(verdict)
        return judged

    def _note_what_is_hidden(self, new: Stretch, own: _Cost, inner: _Cost) -> None:
        """A pass must say so if it rests on long loops, or on data that comes from DRAM."""
        if own.ratio < _WORTH_A_DOUBT:
            return
        if not new.inner and self._adds_enough(new, own):
            self._doubt(self._name(new), own.ratio, "whether its data is in a cache")
        elif new.inner and self._is_worse(new, own.plus(inner, _SHORT_LOOPS)):
            name = f"{self._name(new)}'s own code" if new.number else "the code outside loops"
            self._doubt(name, own.ratio, "the trips")

    def _doubt(self, name: str, ratio: float, unknown: str) -> None:
        slower = f"{name} takes {ratio - 1:.0%} more cycles"
        self.doubts.append(f"{slower}, but the effect depends on {unknown}; {_A_LAUNCH}")

    def _adds_enough(self, new: Stretch, cost: _Cost) -> bool:
        added = max(cost.after - cost.before, cost.dram_after - cost.dram_before)
        return bool(new.number) or added >= _LEAST_ADDED

    def _is_worse(self, new: Stretch, cost: _Cost) -> bool:
        is_much_slower = cost.ratio > max(_MUCH_SLOWER, 1 + self._allowed)
        is_slower = is_much_slower or cost.ratio_from_dram > 1 + self._allowed
        return is_slower and self._adds_enough(new, cost)

    def _judged(
        self, old: Stretch, new: Stretch, cost: _Cost, work: Growth, notes: Sequence[str]
    ) -> Judged:
        if abs(cost.ratio_from_dram - cost.ratio) >= _NEGLIGIBLE:
            notes = [*notes, f"{percent(cost.ratio_from_dram)} if its data comes from DRAM"]
        cycles = cost.before * old.warps, cost.after * work.ratio * new.warps
        warps, is_worse = (old.warps, new.warps), self._is_worse(new, cost)
        return Judged(self._name(new), cycles, warps, cost.ratio, "; ".join(notes), is_worse)


def compare_costs(olds: Sequence[Part], news: Sequence[Part], allowed: float) -> Costs:
    """`allowed` is the share of cycles that may be added."""
    comparison = _Comparison(allowed, len(news) - 1)
    judged = comparison.weigh(*trees_of(olds, news)).judged
    doubts = list(dict.fromkeys(comparison.doubts))
    return Costs(sorted(judged, key=lambda part: not part.is_worse), doubts)
