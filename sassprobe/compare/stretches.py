"""A function as a tree of its open loops, and which loop of one build is which of another.

A loop whose trips are known is folded into the code around it. The others are open.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from sassprobe.compare.growth import growth
from sassprobe.compare.parts import Part
from sassprobe.compare.work import AMOUNTS

_MOST_PAIRED = 64  # loops side by side, beyond which only their order pairs them


@dataclass(eq=False)
class Stretch:
    """An open loop or the function, with its counted loops folded in."""

    number: int  # among the loops, from 1
    warps: float
    cycles: float = 0  # for one warp; NaN if they cannot be predicted
    work: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    repeats: float = 1  # how often the stretch around it enters it
    inner: list[Stretch] = field(default_factory=list)

    @property
    def shape(self) -> list[object]:
        return [loop.shape for loop in self.inner]


def trees_of(olds: Sequence[Part], news: Sequence[Part]) -> tuple[Stretch, Stretch]:
    old, new = _folded(olds, True), _folded(news, True)
    if old.shape != new.shape:  # perhaps a loop's trips are known in only one of them
        unfolded = _folded(olds, False), _folded(news, False)
        if unfolded[0].shape == unfolded[1].shape:
            return unfolded
    return old, new


def _folded(parts: Sequence[Part], uses_trips: bool) -> Stretch:
    stack: list[tuple[Stretch, float]] = []  # by depth: where a part counts, and how many times
    for number, part in enumerate(parts):
        del stack[int(part.get("depth", 0)) :]
        warps = part.get("warps", 1)
        if stack and uses_trips and "trips" in part:
            stretch, times = stack[-1][0], stack[-1][1] * part["trips"]
        else:
            stretch, times = Stretch(number, warps), 1
            stretch.work.update(step=part.get("step", 0), advance=part.get("advance", 0))
            if stack:
                stretch.repeats = stack[-1][1]
                stack[-1][0].inner.append(stretch)
        stretch.cycles += times * part.get("cycles", math.nan) / warps
        for name in ("buffers", "outputs"):
            stretch.work[name] = max(stretch.work[name], part.get(name, 0))
        for name in (*AMOUNTS, "dram", "contended"):
            stretch.work[name] += times * part.get(name, 0)
        stack.append((stretch, times))
    return stack[0][0]


def _unlikeness(old: Stretch, new: Stretch) -> float:
    measures = "step", *AMOUNTS
    shared = [measure for measure in measures if old.work[measure] and new.work[measure]]
    lacking = sum(bool(old.work[measure]) != bool(new.work[measure]) for measure in measures)
    ratios = [new.work[measure] / old.work[measure] for measure in shared] or [1]
    slowdown = new.cycles / old.cycles / growth(old.work, new.work).ratio
    change = math.log(max(ratios) / min(ratios)) + (abs(math.log(slowdown)) if slowdown > 0 else 0)
    return lacking + abs(len(old.inner) - len(new.inner)) + min(change / 4, 1)


def paired(olds: Sequence[Stretch], news: Sequence[Stretch]) -> list[tuple[Stretch, Stretch]]:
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
