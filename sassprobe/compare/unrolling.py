"""Telling a lost barrier or fence from unrolling, by the phases of two builds.

Each list of phases has the code outside loops first, and then the loops.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import product

from sassprobe.compare.profile import Phases


def is_as_ordered(olds: Sequence[Phases], news: Sequence[Phases]) -> bool:
    """Whether barriers still part all reads from all writes, or the loops were only rolled up."""
    if news and not any(part.mixed for part in news):
        return True
    if len(olds) < 2 or len(news) < 2 or news[0].mixed > olds[0].mixed:
        return False
    has_fewer = sum(loop.separators for loop in news[1:]) < sum(o.separators for o in olds[1:])
    return has_fewer and set(map(_proportions, olds[1:])) == set(map(_proportions, news[1:]))


def _proportions(loop: Phases) -> tuple[Fraction, ...]:
    """What unrolling leaves alone."""
    return tuple(Fraction(figure, loop.separators) for figure in loop)


def share_kept(olds: Sequence[Phases], news: Sequence[Phases]) -> float:
    """Of the barriers for each access, where unrolling hides a loss from their count."""
    if not (olds and news):
        return 1
    return min(
        _kept_by_mixed_loop(olds[1:], news[1:]),
        kept_by_unrolled_loop(olds[1:], news[1:]),
        _kept_outside_loops(olds, news),
    )


def _growth(old: Phases, new: Phases) -> list[float]:
    pairs = (old.read, new.read), (old.written, new.written)
    return [after / before for before, after in pairs if before]


def _kept_for_each_access(old: Phases, new: Phases) -> float:
    """Reads and writes must both have grown: either alone may be an inner loop's unrolling."""
    return new.separators / old.separators / (min(_growth(old, new), default=0) or 1)


def _kept_by_mixed_loop(olds: Sequence[Phases], news: Sequence[Phases]) -> float:
    """Where a loop with more of its phases mixed took the place of one with fewer."""

    def share(loop: Phases) -> Fraction:
        return Fraction(loop.mixed, loop.separators)

    before, after = Counter(map(share, olds)), Counter(map(share, news))
    gone = {loop for loop in olds if after[share(loop)] < before[share(loop)]}
    come = {loop for loop in news if after[share(loop)] > before[share(loop)]}
    replaced = ((old, new) for old, new in product(gone, come) if share(new) > share(old))
    same = ((old, new) for old, new in replaced if _may_be_copies(old, new))
    return min((_kept_for_each_access(old, new) for old, new in same), default=1)


def _may_be_copies(old: Phases, new: Phases) -> bool:
    """Whether one loop has the other's accesses, or several copies that each have a mixed phase."""
    if not (old.read and old.written):
        return False
    growth = _growth(old, new)
    if growth == [1, 1]:
        return new.mixed > old.mixed
    most = math.gcd(new.separators, new.mixed)
    return any(most % copies == 0 for copies in range(2, min(most, int(min(growth))) + 1))


def kept_by_unrolled_loop(olds: Sequence[Phases], news: Sequence[Phases]) -> float:
    """Where a loop became whole copies of its accesses, each with fewer separators than before."""
    shares = [1.0]
    unchanged = set(map(_proportions, news))
    gone = {loop for loop in olds if _proportions(loop) not in unchanged}
    # Where several loops changed, it cannot be told which became which.
    for old, new in product(gone, set(news) - set(olds)) if len(gone) == 1 else ():
        copies, *others = set(_growth(old, new)) or {0.0}
        is_unrolled = not others and copies > 1 and copies.is_integer()
        # With as many separators as before, it may instead do more between them.
        if is_unrolled and new.separators % copies == 0 and new.separators != old.separators:
            shares.append(new.separators / copies / old.separators)
    return min(shares)


def _kept_outside_loops(olds: Sequence[Phases], news: Sequence[Phases]) -> float:
    """Where loops without mixed phases were unrolled, and the code around them gained one."""
    (old, *old_loops), (new, *new_loops) = olds, news
    if not old_loops or any(loop.mixed for loop in old_loops) or new.mixed <= old.mixed:
        return 1
    before = sum(part.separators for part in olds)
    if not new_loops:  # they were unrolled fully
        return _kept_for_each_access(old._replace(separators=before), new)
    is_unrolled = max(loop.separators for loop in new_loops) > max(o.separators for o in old_loops)
    is_same_work = set(map(_proportions, old_loops)) == set(map(_proportions, new_loops))
    if is_unrolled and is_same_work and (not old.mixed or len(old_loops) == 1):
        return 1 - 1 / before
    return 1
