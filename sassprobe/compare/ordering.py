"""Regressions in what orders a function's accesses: its barriers and waits."""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.compare import counting
from sassprobe.compare.counting import sync_counts
from sassprobe.compare.kinds import Regression, Tolerance
from sassprobe.compare.phases import BARRIERS, WARP_BARRIERS
from sassprobe.compare.profile import Profile
from sassprobe.compare.separations import BY_BARRIERS, Separation
from sassprobe.compare.traffic import bytes_of
from sassprobe.compare.unrolling import is_as_ordered, share_kept

_IN_SHARED = ("LDS", "LDSM", "STS", "STSM", "LDGSTS")
_IN_GLOBAL = ("LDG", "STG", "LDGSTS")


def lost_ordering(old: Profile, new: Profile, tolerance: Tolerance) -> Iterator[Regression]:
    if losses := list(_lost_barriers(old, new, 1 - tolerance.barrier)):
        yield Regression("barrier", new.ordering.get("barrier", 0), "; ".join(losses))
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
    if has_syncs and before == after and not bytes_of(new, *_IN_SHARED):
        yield from filter(None, [no_longer_between(old, new, BY_BARRIERS, must_stay)])


def _loss(
    old: Profile, new: Profile, counts: tuple[int, int], separators: str, must_stay: float
) -> str:
    """How barriers were lost, or nothing if none was."""
    before, after = counts
    olds, news = (p.phases.get(separators) or p.phases.get(BARRIERS, []) for p in (old, new))
    if after < still_needed(before, old, new, _IN_SHARED) * must_stay:
        has_fewer_accesses = bytes_of(new, *_IN_SHARED) < bytes_of(old, *_IN_SHARED)
        if not (has_fewer_accesses and is_as_ordered(olds, news)):
            return f"{before} -> {after}"
    elif before and share_kept(olds, news) < must_stay:
        return f"{before} -> {after}, which is fewer for the accesses that they order"
    return ""


def _lost_waits(old: Profile, new: Profile, must_stay: float) -> Iterator[str]:
    # Even a kernel that is left without plain accesses must wait for the grid before it.
    before, after = sync_counts(old, new, counting.GRID_WAITS)
    if after < max(min(before, 1), still_needed(before, old, new, _IN_GLOBAL)) * must_stay:
        yield f"grid-dependency waits {before} -> {after}"
    before, after = sync_counts(old, new, counting.CLUSTER_BARRIERS)
    if after < still_needed(before, old, new, _IN_SHARED) * must_stay:
        yield f"cluster barriers {before} -> {after}"
    # ptxas copies and merges these freely, so only losing them all counts.
    has_mbarriers = "mbarrier" in new.ordering
    for key, is_needed in (
        (counting.MBARRIER_WAITS, has_mbarriers),
        (counting.COPY_WAITS, bytes_of(new, "LDGSTS") and not has_mbarriers),
        (counting.WGMMA_WAITS, has_wgmma(new)),
    ):
        before, after = sync_counts(old, new, key)
        if before and not after and is_needed and must_stay:
            yield f"{key} {before} -> 0"


def no_longer_between(old: Profile, new: Profile, separation: Separation, must_stay: float) -> str:
    """If it has fewer accesses now, those that were parted may be gone."""
    before, after = sync_counts(old, new, separation.name)
    has_its_accesses = all(bytes_of(new, name) >= bytes_of(old, name) for name in ("LDG", "STG"))
    has_its_atomics = counting.global_atomics(new) >= counting.global_atomics(old)
    is_lost = after < before * must_stay and has_its_accesses and has_its_atomics
    return f"{separation.name} {before} -> {after}" if is_lost else ""


def has_wgmma(profile: Profile) -> bool:
    return any(stored_name.endswith("GMMA") for stored_name in profile.tensor)


def still_needed(count: int, old: Profile, new: Profile, opcodes: tuple[str, ...]) -> int:
    """With less unrolling there are fewer, and as many fewer of the accesses that they order."""
    before, after = bytes_of(old, *opcodes), bytes_of(new, *opcodes)
    if old.tensor_work and new.tensor_work and not before:
        before, after = (sum(profile.tensor_work.values()) for profile in (old, new))
    if after >= before or not count:
        return count
    return max(1, count * after // before) if after else 0


def mixed_phases(profile: Profile) -> int:
    return sum(part.mixed for part in profile.phases.get(BARRIERS, ()))
