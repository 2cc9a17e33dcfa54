"""Regressions in what orders a function's accesses: its barriers, waits, fences and atomics."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice

from sassprobe.compare import counting
from sassprobe.compare.kinds import Regression, Tolerance
from sassprobe.compare.phases import BARRIERS, FENCES, WARP_BARRIERS
from sassprobe.compare.profile import FENCE_SCOPES, Profile
from sassprobe.compare.separations import BY_BARRIERS, BY_FENCES, Separation
from sassprobe.compare.traffic import bytes_of
from sassprobe.compare.unrolling import is_as_ordered, kept_by_unrolled_loop, share_kept
from sassprobe.sass.kinds import Scope

_IN_SHARED = ("LDS", "LDSM", "STS", "STSM", "LDGSTS")
_IN_GLOBAL = ("LDG", "STG", "LDGSTS")
_STORES = ("STG", "STS", "STSM")
_UPDATE = ("LDG", "STG")
_WITHIN_WARPS = (counting.SHUFFLES, counting.WARP_REDUCTIONS)


def lost_ordering(old: Profile, new: Profile, tolerance: Tolerance) -> Iterator[Regression]:
    if losses := list(_lost_barriers(old, new, 1 - tolerance.barrier)):
        yield Regression("barrier", new.ordering.get("barrier", 0), "; ".join(losses))
    must_stay = 1 - tolerance.fence
    checks = [_lost_fences]
    if min(old.format, new.format) >= 3:
        checks += _moved_fences, _lost_acquires, _narrowed_atomics, _atomics_made_plain
    yield from islice((loss for check in checks for loss in check(old, new, must_stay)), 1)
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
        yield from filter(None, [_no_longer_between(old, new, BY_BARRIERS, must_stay)])


def _loss(
    old: Profile, new: Profile, counts: tuple[int, int], separators: str, must_stay: float
) -> str:
    """How barriers were lost, or nothing if none was."""
    before, after = counts
    olds, news = (p.phases.get(separators) or p.phases.get(BARRIERS, []) for p in (old, new))
    if after < _still_needed(before, old, new, _IN_SHARED) * must_stay:
        has_fewer_accesses = bytes_of(new, *_IN_SHARED) < bytes_of(old, *_IN_SHARED)
        if not (has_fewer_accesses and is_as_ordered(olds, news)):
            return f"{before} -> {after}"
    elif before and share_kept(olds, news) < must_stay:
        return f"{before} -> {after}, which is fewer for the accesses that they order"
    return ""


def _lost_waits(old: Profile, new: Profile, must_stay: float) -> Iterator[str]:
    def counts(key: str) -> tuple[int, int]:
        return _syncs(old, key), _syncs(new, key)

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
    olds, news = old.phases.get(FENCES, []), new.phases.get(FENCES, [])
    if olds and news and kept_by_unrolled_loop(olds[1:], news[1:]) < must_stay:
        before, after = (_fences(profile, FENCE_SCOPES[0]) for profile in (old, new))
        message = f"fences {before} -> {after}, which is fewer for the accesses that they order"
        yield Regression("fence", after, message)


def _narrowed_atomics(old: Profile, new: Profile, must_stay: float) -> Iterator[Regression]:
    """Such an atomic races with those of the threads that its scope no longer takes in."""
    for least in (Scope.GPU, Scope.SYSTEM):
        before, after = _atomics(old, least), _atomics(new, least)
        has_more_narrow_ones = _atomics(new) - after > _atomics(old) - before
        if after < before * must_stay and has_more_narrow_ones:
            message = f"{counting.atomics_of(least)} {before} -> {after}, for a narrower scope"
            yield Regression("fence", after, message)


def _atomics_made_plain(old: Profile, new: Profile, must_stay: float) -> Iterator[Regression]:
    """As when atomicAdd becomes `+=` or `=`. A rewrite that needs none orders its stores anew."""

    def orders_shared(profile: Profile) -> int:
        exchanges = (profile.exchanges.get(key, 0) for key in _WITHIN_WARPS)
        return profile.ordering.get("barrier", 0) + (profile.warp_syncs or 0) + sum(exchanges)

    for space, atomics, store, orders in (
        ("global", _atomics, "STG", partial(_fences, least="GPU")),
        ("shared", partial(_syncs, key=counting.SHARED_ATOMICS), "STS", orders_shared),
    ):
        before, after = atomics(old), atomics(new)
        has_more_stores = bytes_of(new, store) > bytes_of(old, store)
        if after < before * must_stay and has_more_stores and orders(new) <= orders(old):
            message = f"{space} atomics {before} -> {after}, for plain stores that can race"
            yield Regression("fence", after, message)


def _moved_fences(old: Profile, new: Profile, must_stay: float) -> Iterator[Regression]:
    if _fences(old, FENCE_SCOPES[0]) == _fences(new, FENCE_SCOPES[0]):
        for separation in BY_FENCES:
            if loss := _no_longer_between(old, new, separation, must_stay):
                yield Regression("fence", _syncs(new, separation.name), loss)


def _no_longer_between(old: Profile, new: Profile, separation: Separation, must_stay: float) -> str:
    """If there are other accesses now, those that it parted may be gone."""
    before, after = (_syncs(profile, separation.name) for profile in (old, new))
    has_its_accesses = all(bytes_of(new, opcode) >= bytes_of(old, opcode) for opcode in _UPDATE)
    is_lost = after < before * must_stay and has_its_accesses and _atomics(new) >= _atomics(old)
    return f"{separation.name} {before} -> {after}" if is_lost else ""


def _lost_acquires(old: Profile, new: Profile, must_stay: float) -> Iterator[Regression]:
    """An acquiring load is a strong one, and an invalidation of L1."""
    before, after = (_syncs(profile, counting.ACQUIRES) for profile in (old, new))
    still_polls = _syncs(new, counting.STRONG_READS) >= _syncs(old, counting.STRONG_READS) > 0
    if before and not after and still_polls and must_stay:
        yield Regression("fence", 0, f"acquires {before} -> 0, so later loads may be stale")


def _syncs(profile: Profile, key: str) -> int:
    return profile.syncs.get(key, 0)


def _atomics(profile: Profile, least: Scope = Scope.WARP) -> int:
    """Those on global memory, of this scope or a wider one."""
    scopes = (scope for scope in Scope if scope >= least)
    return sum(_syncs(profile, counting.atomics_of(scope)) for scope in scopes)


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
