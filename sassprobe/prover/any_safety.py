"""What can make one kernel unsafe, though each of its threads stores what the other's does."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sassprobe.errors import Unfinished
from sassprobe.ir.expr import FALSE, Expr, const
from sassprobe.prover.any_memory import Act, AnyMemory, Ordering, Reach
from sassprobe.prover.terms import any_of
from sassprobe.sass.kinds import Scope

MayHold = Callable[[Expr], bool]  # for some thread of some launch
_MOST_PAIRS = 1024  # of accesses, to compare


def require_room(memories: Sequence[AnyMemory], names: Sequence[str], may_hold: MayHold) -> None:
    """The one with less shared memory must stay within it, wherever the other does."""
    sizes = [memory.launch.attributes.static_shared for memory in memories]
    if sizes[0] == sizes[1]:
        return
    strays = [
        any_of(happens & end.gt(size) for happens, end in memory.shared_ends)
        for memory, size in zip(memories, sizes, strict=True)
    ]
    smaller = sizes.index(min(sizes))
    if may_hold(strays[smaller] & ~strays[1 - smaller]):
        raise Unfinished(
            f"{names[smaller]} has only {sizes[smaller]:,} bytes of shared memory, and may use "
            "more; give its block, or a launch"
        )


def require_ordering(
    memories: Sequence[AnyMemory], name: str, may_hold: MayHold, least: Scope
) -> None:
    """The first must have the second's fences, in their places, and no weaker atomics."""
    both = [memory.orderings for memory in memories]

    def require_as_many(what: str, counts: Sequence[Expr]) -> None:
        if counts[0] is not counts[1] and may_hold(counts[0].lt(counts[1])):
            raise Unfinished(
                f"{name} has fewer {what}, so it may race; `sassprobe sanitize` finds races"
            )

    def require_in_place(fence: str, scope: Scope, side: str, step: int) -> None:
        fenced = [_after_a_fence(orderings[::step], scope) for orderings in both]
        if scope is not Scope.WARP:
            counts = [_count(later, Act.STRONG_WRITE) for later in fenced]
            require_as_many(f"{Act.STRONG_WRITE.value} {side} {fence}", counts)
        # Stores may be merged or dropped, so only the lack of any counts.
        anything = [any_of(one.happens for one in later).zext(32) for later in fenced]
        require_as_many(f"stores {side} {fence}", anything)

    for act, scope in dict.fromkeys((one.act, one.scope) for one in both[1]):
        if scope is None or scope < least:
            continue
        is_of_a_warp = scope is Scope.WARP
        what = "`__syncwarp`" if is_of_a_warp else f"{act.value} of {scope.name.lower()} scope"
        require_as_many(what, [_count(orderings, act, scope) for orderings in both])
        if act is Act.FENCE:
            fence = "a `__syncwarp`" if is_of_a_warp else "a fence"
            require_in_place(fence, scope, "after", 1)
            require_in_place(fence, scope, "before", -1)
    if any(one.act is Act.FENCE for orderings in both for one in orderings):
        memories[0].run.limits["if no threads race"] = None


def _after_a_fence(orderings: Sequence[Ordering], least: Scope) -> list[Ordering]:
    """The writes, as far as they come after a fence of at least this scope."""
    writes, has_fenced = [], FALSE
    for one in orderings:
        if one.act is not Act.FENCE:
            writes.append(one._replace(happens=one.happens & has_fenced))
        elif _reaches(one, least):
            has_fenced |= one.happens
    return writes


def _count(orderings: Sequence[Ordering], act: Act, least: Scope = Scope.WARP) -> Expr:
    """How many of at least this scope a thread makes."""
    made = (one for one in orderings if one.act is act and _reaches(one, least))
    return sum((one.happens.zext(32) for one in made), const(0))


def _reaches(ordering: Ordering, least: Scope) -> bool:
    return ordering.scope is not None and ordering.scope >= least


def may_load_more(memories: Sequence[AnyMemory], may_hold: MayHold) -> bool:
    """Whether the first may reach global memory where the second does not, as past a bound."""
    ours, theirs = (dict.fromkeys(memory.reaches) for memory in memories)

    def is_matched(reach: Reach) -> Expr:
        return any_of(
            other.happens & (reach.address - other.address).lt(other.bytes) for other in theirs
        )

    new = [reach for reach in ours if reach not in theirs]
    if len(new) * len(theirs) > _MOST_PAIRS:
        return True
    return may_hold(any_of(reach.happens & ~is_matched(reach) for reach in new))
