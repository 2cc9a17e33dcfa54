"""Whether a whole function takes more cycles for the same work, by the parts of two builds.

A loop whose trips are known is folded into the code around it. The other loops are open: each is
paired with its counterpart, and judged by itself and as a part of what is around it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sassprobe.compare.parts import Part
from sassprobe.compare.work import MEASURES, Growth, growth
from sassprobe.isa.occupancy import WARP

# The trips of an open loop, against which the code around it is weighed. A change of unrolling
# also peels iterations into that code, so then it takes more to tell.
_TRIPS, _TRIPS_IF_UNROLLED = 32, 256
_NEGLIGIBLE = 0.03  # of the cycles of all that is beside a loop
# Code with no loop uses its data once, so that comes from DRAM. No SM gets more bytes a cycle.
_DRAM_BYTES = 16
_LEAST_ADDED = 4  # cycles for each warp; starting the warp takes about as long
_MOST_PAIRED = 64  # loops side by side, beyond which only their order pairs them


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
        text = (
            f"{self.name} {self.cycles[0]:,.0f} -> {self.cycles[1]:,.0f} cycles with {warps} warps"
        )
        return f"{text}: {self.ratio - 1:+.0%} for the same work ({self.work})"


class Costs(NamedTuple):
    judged: list[Judged]  # the most telling first
    doubts: list[str]  # what could not be compared


@dataclass
class _Stretch:
    """An open loop or the function, with its counted loops folded in. Cycles are for one warp."""

    number: int  # among the loops, from 1
    warps: float
    cycles: float  # NaN if they cannot be predicted
    work: Counter[str]
    repeats: float = 1  # how often the stretch around it enters it
    inner: list[_Stretch] = field(default_factory=list)

    @property
    def usual_cycles(self) -> float:
        return self.cycles + sum(_TRIPS * loop.repeats * loop.usual_cycles for loop in self.inner)

    @property
    def shape(self) -> list[object]:
        return [loop.shape for loop in self.inner]


def _folded(parts: Sequence[Part], uses_trips: bool) -> _Stretch:
    stack: list[tuple[_Stretch, float]] = []  # by depth: where a part counts, and how many times
    for number, part in enumerate(parts):
        del stack[int(part.get("depth", 0)) :]
        warps = part.get("warps", 1)
        if stack and uses_trips and "trips" in part:
            stretch, times = stack[-1][0], stack[-1][1] * part["trips"]
        else:
            stretch, times = _Stretch(number, warps, 0, Counter()), 1
            stretch.work["step"] = int(part.get("step", 0))
            if stack:
                stretch.repeats = stack[-1][1]
                stack[-1][0].inner.append(stretch)
        stretch.cycles += times * part.get("cycles", math.nan) / warps
        stretch.work.update(
            {m: times * part[m] for m in (*MEASURES, "loaded") if m in part and m != "step"}
        )
        stack.append((stretch, times))
    return stack[0][0]


def _unlikeness(old: _Stretch, new: _Stretch) -> float:
    shared = [measure for measure in MEASURES if old.work[measure] and new.work[measure]]
    lacking = sum(bool(old.work[measure]) != bool(new.work[measure]) for measure in MEASURES)
    ratios = [new.work[measure] / old.work[measure] for measure in shared] or [1]
    slowdown = new.cycles / old.cycles / growth(old.work, new.work).ratio
    change = math.log(max(ratios) / min(ratios)) + (abs(math.log(slowdown)) if slowdown > 0 else 0)
    return lacking + abs(len(old.inner) - len(new.inner)) + min(change / 4, 1)


def _paired(olds: Sequence[_Stretch], news: Sequence[_Stretch]) -> list[tuple[_Stretch, _Stretch]]:
    """The most alike first, and otherwise in their order."""
    if max(len(olds), len(news)) > _MOST_PAIRED:
        return list(zip(olds, news, strict=False))
    choices = sorted(
        (_unlikeness(old, new) + abs(i - j) / 4, i, j)
        for i, old in enumerate(olds)
        for j, new in enumerate(news)
    )
    partners: dict[int, int] = {}
    for _, i, j in choices:
        if i not in partners and j not in partners.values():
            partners[i] = j
    return [(olds[i], news[j]) for i, j in sorted(partners.items())]


class _Weighed(NamedTuple):
    """Cycles for one warp, and for the old code's work."""

    before: float
    after: float
    work: Growth
    judged: list[Judged]


class _Comparison:
    def __init__(self, allowed: float, loops: int, has_loops: bool) -> None:
        self._allowed, self._loops, self._has_loops = allowed, loops, has_loops
        self.doubts: dict[str, None] = {}

    def _name(self, stretch: _Stretch) -> str:
        if not stretch.number:
            return "whole function"
        return "main loop" if self._loops == 1 else f"loop {stretch.number} of {self._loops}"

    def weigh(self, old: _Stretch, new: _Stretch) -> _Weighed:
        work, pairs = growth(old.work, new.work), _paired(old.inner, new.inner)
        before, after = old.cycles, new.cycles / work.ratio
        inner, trips = [], 0
        for old_loop, new_loop in pairs:
            loop = self.weigh(old_loop, new_loop)
            trips = _TRIPS if loop.work.ratio == 1 else _TRIPS_IF_UNROLLED
            times = trips * max(1, loop.work.ratio) * old_loop.repeats
            more = new_loop.repeats / old_loop.repeats
            more = 1 if more == 1 else more / work.ratio
            inner.append(loop._replace(before=loop.before * times, after=loop.after * times * more))
        before += sum(loop.before for loop in inner)
        after += sum(loop.after for loop in inner)

        lost = [loop for loop in old.inner if not any(loop is paired for paired, _ in pairs)]
        judged = self._beside_each_other(inner, lost, before)
        if len(old.inner) != len(new.inner):
            change = "lost" if lost else "gained"
            reason = f"some cycles are not compared, since it {change} a loop of unknown trips"
            self.doubts[reason] = None
            return _Weighed(math.nan, math.nan, work, judged)
        if not math.isnan(before + after):
            judged.append(self._judged(old, new, _Weighed(before, after, work, []), trips))
        return _Weighed(before, after, work, judged)

    def _beside_each_other(
        self, loops: Sequence[_Weighed], lost: Sequence[_Stretch], total: float
    ) -> list[Judged]:
        """Work may have moved from one loop to another, and their trips are not known."""
        saved = sum(loop.before - loop.after for loop in loops if loop.before > loop.after)
        saved += sum(_TRIPS * loop.repeats * loop.usual_cycles for loop in lost)
        judged = []
        for loop in sorted(loops, key=lambda loop: -loop.before):
            added = loop.after - loop.before
            is_offset = saved > 0 and added - saved <= self._allowed * loop.before
            is_open_question = is_offset or 0 < added < _NEGLIGIBLE * total
            for verdict in loop.judged:
                if verdict.is_worse and is_open_question:
                    reason = (
                        f"{verdict.name} is slower, but whether that counts depends on the trips"
                    )
                    self.doubts[f"{reason}; a LAUNCH would tell"] = None
                judged.append(verdict._replace(is_worse=verdict.is_worse and not is_open_question))
        return judged

    def _judged(self, old: _Stretch, new: _Stretch, weighed: _Weighed, trips: int) -> Judged:
        before, after, work, _ = weighed
        cycles, notes = (before * old.warps, after * work.ratio * new.warps), [work.evidence]
        if trips:
            notes.append(f"{'inner ' if old.number else ''}loops taken {trips} times")
        if not self._has_loops:
            floor = WARP * (old.work["loaded"] + old.work["stored"]) / _DRAM_BYTES
            if floor > min(before, after):
                notes.append(f"DRAM takes at least {floor * old.warps:,.0f}")
            before, after = max(before, floor), max(after, floor)
        is_worse = after > before * (1 + self._allowed)
        is_worse &= bool(old.number) or after - before >= _LEAST_ADDED
        warps = old.warps, new.warps
        return Judged(self._name(new), cycles, warps, after / before, "; ".join(notes), is_worse)


def compare_costs(olds: Sequence[Part], news: Sequence[Part], allowed: float) -> Costs:
    """`allowed` is the share of cycles that may be added."""
    old, new = _folded(olds, True), _folded(news, True)
    if old.shape != new.shape:  # perhaps a loop's trips are known in only one of them
        unfolded = _folded(olds, False), _folded(news, False)
        if unfolded[0].shape == unfolded[1].shape:
            old, new = unfolded
    comparison = _Comparison(allowed, len(news) - 1, bool(olds[1:] or news[1:]))
    judged = comparison.weigh(old, new).judged
    return Costs(sorted(judged, key=lambda part: not part.is_worse), list(comparison.doubts))
