"""Regressions in what orders a function's accesses: its barriers, waits and fences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import product

from sassprobe.compare import counting
from sassprobe.compare.kinds import Regression, Tolerance
from sassprobe.compare.phases import BARRIERS, FENCES, WARP_BARRIERS
from sassprobe.compare.profile import FENCE_SCOPES, Phases, Profile
from sassprobe.compare.traffic import bytes_of

_IN_SHARED = ("LDS", "LDSM", "STS", "STSM", "LDGSTS")
_IN_GLOBAL = ("LDG", "STG", "LDGSTS")
_STORES = ("STG", "STS", "STSM")


def lost_ordering(old: Profile, new: Profile, tolerance: Tolerance) -> Iterator[Regression]:
    if losses := list(_lost_barriers(old, new, 1 - tolerance.barrier)):
        yield Regression("barrier", new.ordering.get("barrier", 0), "; ".join(losses))
    yield from _lost_fences(old, new, 1 - tolerance.fence)
    before, after = (profile.ordering.get("setmaxnreg", 0) for profile in (old, new))
    if before > tolerance.setmaxnreg and not after:
        yield Regression("setmaxnreg", after, f"setmaxnreg {before} -> {after}")


def _lost_barriers(old: Profile, new: Profile, must_stay: float) -> Iterator[str]:
    has_syncs = min(old.format, new.format) >= 3
    before, after = (profile.ordering.get("barrier", 0) for profile in (old, new))
    if has_syncs:  # an arrival holds no thread back
        before -= old.syncs.get(counting.ARRIVALS, 0) if before else 0
        after -= new.syncs.get(counting.ARRIVALS, 0)
    if loss := _loss(old, new, (before, after), BARRIERS, must_stay):
        yield f"barriers {loss}"
    elif has_syncs and old.warp_syncs and new.warp_syncs is not None:
        counts = before + old.warp_syncs, after + new.warp_syncs  # a block's does for a warp's
        if loss := _loss(old, new, counts, WARP_BARRIERS, must_stay):
            yield f"barriers and __syncwarp {loss}"
    if has_syncs:
        yield from _lost_waits(old, new, must_stay)


def _loss(
    old: Profile, new: Profile, counts: tuple[int, int], separators: str, must_stay: float
) -> str:
    """How barriers were lost, or nothing if none was."""
    before, after = counts
    olds, news = (p.phases.get(separators) or p.phases.get(BARRIERS, []) for p in (old, new))
    if after < _still_needed(before, old, new, _IN_SHARED) * must_stay:
        has_fewer_accesses = bytes_of(new, *_IN_SHARED) < bytes_of(old, *_IN_SHARED)
        if not (has_fewer_accesses and _is_as_ordered(olds, news)):
            return f"{before} -> {after}"
    elif before and _share_kept(olds, news) < must_stay:
        return f"{before} -> {after}, which is fewer for the accesses that they order"
    return ""


def _lost_waits(old: Profile, new: Profile, must_stay: float) -> Iterator[str]:
    def counts(key: str) -> tuple[int, int]:
        return old.syncs.get(key, 0), new.syncs.get(key, 0)

    # Even a kernel that is left without plain accesses must wait for the grid before it.
    before, after = counts(counting.GRID_WAITS)
    if after < max(min(before, 1), _still_needed(before, old, new, _IN_GLOBAL)) * must_stay:
        yield f"grid-dependency waits {before} -> {after}"
    before, after = counts(counting.CLUSTER_BARRIERS)
    if after < _still_needed(before, old, new, _IN_SHARED) * must_stay:
        yield f"cluster barriers {before} -> {after}"
    # ptxas copies and merges these freely, so only losing them all counts.
    has_mbarriers = "mbarrier" in new.ordering
    for key, is_needed in (
        (counting.MBARRIER_WAITS, has_mbarriers),
        (counting.COPY_WAITS, bytes_of(new, "LDGSTS") and not has_mbarriers),
        (counting.WGMMA_WAITS, _has_wgmma(new)),
    ):
        before, after = counts(key)
        if before and not after and is_needed and must_stay:
            yield f"{key} {before} -> 0"


def _lost_fences(old: Profile, new: Profile, must_stay: float) -> Iterator[Regression]:
    kinds = {f"fences of scope {s}": (_fences(old, s), _fences(new, s)) for s in FENCE_SCOPES[::-1]}
    if new.bulk or _has_wgmma(new):
        kinds["proxy fences"] = (
            old.ordering.get("proxy fence", 0),
            new.ordering.get("proxy fence", 0),
        )
    for kind, (before, after) in kinds.items():
        if after < _still_needed(before, old, new, _STORES) * must_stay:
            yield Regression("fence", after, f"{kind} {before} -> {after}")
            return
    olds, news = old.phases.get(FENCES, []), new.phases.get(FENCES, [])
    if olds and news and _kept_by_unrolled_loop(olds[1:], news[1:]) < must_stay:
        before, after = (_fences(profile, FENCE_SCOPES[0]) for profile in (old, new))
        message = f"fences {before} -> {after}, which is fewer for the accesses that they order"
        yield Regression("fence", after, message)


def _has_wgmma(profile: Profile) -> bool:
    return any(stored_name.endswith("GMMA") for stored_name in profile.tensor)


def _fences(profile: Profile, least: str) -> int:
    """A fence of a wider scope does for a narrower one."""
    scopes = FENCE_SCOPES[FENCE_SCOPES.index(least) :]
    return sum(profile.ordering.get(f"fence {scope}", 0) for scope in scopes)


def _still_needed(count: int, old: Profile, new: Profile, opcodes: tuple[str, ...]) -> int:
    """With less unrolling there are fewer, and as many fewer of the accesses that they order."""
    before, after = bytes_of(old, *opcodes), bytes_of(new, *opcodes)
    if old.tensor_work and new.tensor_work and not before:
        before, after = (sum(profile.tensor_work.values()) for profile in (old, new))
    if after >= before or not count:
        return count
    return max(1, count * after // before) if after else 0


def mixed_phases(profile: Profile) -> int:
    return sum(part.mixed for part in profile.phases.get(BARRIERS, ()))


def _is_as_ordered(olds: Sequence[Phases], news: Sequence[Phases]) -> bool:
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


def _share_kept(olds: Sequence[Phases], news: Sequence[Phases]) -> float:
    """Of the barriers for each access, where unrolling hides a loss from their count."""
    if not (olds and news):
        return 1
    return min(
        _kept_by_mixed_loop(olds[1:], news[1:]),
        _kept_by_unrolled_loop(olds[1:], news[1:]),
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
    return min((_kept_for_each_access(old, new) for old, new in replaced), default=1)


def _kept_by_unrolled_loop(olds: Sequence[Phases], news: Sequence[Phases]) -> float:
    """Where a loop became whole copies of its accesses, each with fewer separators than before."""
    shares = [1.0]
    unchanged = set(map(_proportions, news))
    gone = {loop for loop in olds if _proportions(loop) not in unchanged}
    for old, new in product(gone, set(news) - set(olds)):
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
