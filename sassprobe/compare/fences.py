"""Regressions in how a function hands data to other threads: its fences, acquires and atomics."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from sassprobe.compare import counting, separations
from sassprobe.compare.counting import sync_counts
from sassprobe.compare.kinds import Regression, Tolerance
from sassprobe.compare.ordering import has_wgmma, no_longer_between, still_needed
from sassprobe.compare.phases import FENCES
from sassprobe.compare.profile import FENCE_SCOPES, Profile
from sassprobe.compare.traffic import bytes_of, count_of
from sassprobe.compare.unrolling import kept_by_unrolled_loop
from sassprobe.sass.kinds import Scope

_STORES = ("STG", "STS", "STSM")
_WITHIN_WARPS = (counting.SHUFFLES, counting.WARP_REDUCTIONS)


def weaker_handovers(old: Profile, new: Profile, tolerance: Tolerance) -> Iterator[Regression]:
    """Only the first, since one edit often shows in several ways."""
    checks = [_lost_fences]
    if min(old.format, new.format) >= 3:
        checks += _moved_fences, _lost_acquires, _narrowed_atomics, _atomics_made_plain
    return islice((loss for check in checks for loss in check(old, new, 1 - tolerance.fence)), 1)


def doubts(old: Profile, new: Profile) -> Iterator[str]:
    """Moving a store past a fence is a gain if no other thread waits for it, and else a race."""
    before, after = sync_counts(old, new, separations.FENCED_BYTES)
    is_same_work = _fences(old) == _fences(new) and bytes_of(old, "STG") == bytes_of(new, "STG")
    if after < before and is_same_work:
        yield "a store moved past its last fence; `sanitize` would tell if it races"


def _fences(profile: Profile, least: str = FENCE_SCOPES[0]) -> int:
    """A fence of a wider scope does for a narrower one."""
    scopes = FENCE_SCOPES[FENCE_SCOPES.index(least) :]
    return sum(profile.ordering.get(f"fence {scope}", 0) for scope in scopes)


def _replaced_by_acquires(old: Profile, new: Profile) -> int:
    """The fences after a flag's read whose place an acquiring read may have taken."""
    releases, acquires, reads = (
        sync_counts(old, new, key)
        for key in (
            separations.RELEASING.name,
            separations.ACQUIRING.name,
            separations.ACQUIRING_READS,
        )
    )
    gone, come = acquires[0] - acquires[1], reads[1] - reads[0]
    return max(0, min(gone, come)) if releases[1] >= releases[0] else 0


def _lost_fences(old: Profile, new: Profile, must_stay: float) -> Iterator[Regression]:
    for scope in FENCE_SCOPES[::-1]:
        before, after = _fences(old, scope), _fences(new, scope)
        # The code does not show an acquire's scope.
        replaced = 0 if scope == "SYS" else _replaced_by_acquires(old, new)
        if after + replaced < still_needed(before, old, new, _STORES) * must_stay:
            yield Regression("fence", after, f"fences of scope {scope} {before} -> {after}")
    before, after = (profile.ordering.get("proxy fence", 0) for profile in (old, new))
    if (new.bulk or has_wgmma(new)) and after < still_needed(before, old, new, _STORES) * must_stay:
        yield Regression("fence", after, f"proxy fences {before} -> {after}")
    olds, news = old.phases.get(FENCES, []), new.phases.get(FENCES, [])
    if olds and news and kept_by_unrolled_loop(olds[1:], news[1:]) < must_stay:
        before, after = _fences(old), _fences(new)
        message = f"fences {before} -> {after}, which is fewer for the accesses that they order"
        yield Regression("fence", after, message)


def _moved_fences(old: Profile, new: Profile, must_stay: float) -> Iterator[Regression]:
    if _fences(old) != _fences(new):
        return
    for separation in (separations.RELEASING, separations.ACQUIRING):
        is_replaced = separation is separations.ACQUIRING and _replaced_by_acquires(old, new)
        if not is_replaced and (loss := no_longer_between(old, new, separation, must_stay)):
            yield Regression("fence", new.syncs.get(separation.name, 0), loss)


def _lost_acquires(old: Profile, new: Profile, must_stay: float) -> Iterator[Regression]:
    """ptxas copies a poll freely, so fewer count only if there are as many strong reads."""
    before, after = sync_counts(old, new, counting.ACQUIRES)
    old_reads, new_reads = sync_counts(old, new, counting.STRONG_READS)
    acquiring = sync_counts(old, new, separations.ACQUIRING_READS)
    are_relaxed = acquiring[1] < acquiring[0] and _fences(new) <= _fences(old)
    if new_reads >= old_reads > 0 and after < before * must_stay and (are_relaxed or not after):
        yield Regression("fence", after, f"acquires {before} -> {after}, so loads may be stale")


def _narrowed_atomics(old: Profile, new: Profile, must_stay: float) -> Iterator[Regression]:
    """Such an atomic races with those of the threads that its scope no longer takes in."""
    atomics = counting.global_atomics
    for least in (Scope.GPU, Scope.SYSTEM):
        before, after = atomics(old, least), atomics(new, least)
        has_more_narrow_ones = atomics(new) - after > atomics(old) - before
        if after < before * must_stay and has_more_narrow_ones:
            message = f"{counting.atomics_of(least)} {before} -> {after}, for a narrower scope"
            yield Regression("fence", after, message)


def _atomics_made_plain(old: Profile, new: Profile, must_stay: float) -> Iterator[Regression]:
    """As when atomicAdd becomes `+=` or `=`. A rewrite that needs none orders its stores anew."""
    strong = sync_counts(old, new, counting.STRONG_STORES)
    plain = count_of(new, "STG") - strong[1] - (count_of(old, "STG") - strong[0])
    in_global = counting.global_atomics(old), counting.global_atomics(new)
    if _fences(new, "GPU") <= _fences(old, "GPU"):
        yield from _replaced_by_stores("global", in_global, plain, must_stay)
    in_shared = sync_counts(old, new, counting.SHARED_ATOMICS)
    if _meetings(new) <= _meetings(old):
        plain = count_of(new, "STS") - count_of(old, "STS")
        yield from _replaced_by_stores("shared", in_shared, plain, must_stay)


def _meetings(profile: Profile) -> int:
    """Of a block's threads, or of a warp's."""
    exchanges = sum(profile.exchanges.get(key, 0) for key in _WITHIN_WARPS)
    return profile.ordering.get("barrier", 0) + (profile.warp_syncs or 0) + exchanges


def _replaced_by_stores(
    space: str, atomics: tuple[int, int], more_stores: int, must_stay: float
) -> Iterator[Regression]:
    """Less unrolling beside a new output would not match one for one."""
    before, after = atomics
    is_replaced = more_stores > 0 and (not after or more_stores == before - after)
    if after < before * must_stay and is_replaced:
        risk = "for plain stores, which race if two threads share an address"
        yield Regression("fence", after, f"{space} atomics {before} -> {after}, {risk}")
