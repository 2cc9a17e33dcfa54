"""What can make one kernel unsafe, though each of its threads stores what the other's does."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sassprobe.errors import Unfinished
from sassprobe.ir.expr import FALSE, Expr, const
from sassprobe.prover.any_memory import AnyMemory
from sassprobe.prover.terms import any_of
from sassprobe.sass.kinds import Scope

MayHold = Callable[[Expr], bool]  # for some thread of some launch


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
    """The first must not have fewer fences than the second, nor weaker atomics."""
    ours, theirs = memories

    def require_as_many(what: str, counts: Sequence[Expr]) -> None:
        if counts[0] is not counts[1] and may_hold(counts[0].lt(counts[1])):
            raise Unfinished(
                f"{name} has fewer {what}, so it may race; `sassprobe sanitize` finds races"
            )

    for is_fence, scope in sorted(
        {ordering[:2] for ordering in theirs.orderings if ordering[1] >= least}
    ):
        what = f"{'fences' if is_fence else 'atomics'} of {scope.name.lower()} scope"
        counts = [_count(memory, is_fence, scope) for memory in memories]
        require_as_many("`__syncwarp`" if scope is Scope.WARP else what, counts)
        if is_fence and scope is not Scope.WARP:
            before = [_fenced(memory.orderings, scope) for memory in memories]
            require_as_many("atomics after a fence", before)
            after = [_fenced(memory.orderings[::-1], scope) for memory in memories]
            require_as_many("atomics before a fence", after)
    if any(is_fence for is_fence, _, _ in (*ours.orderings, *theirs.orderings)):
        ours.run.limits["if no threads race"] = None


def _fenced(orderings: Sequence[tuple[bool, Scope, Expr]], least: Scope) -> Expr:
    """How many of the atomics come after a fence of at least this scope."""
    count, has_fenced = const(0), FALSE
    for is_fence, scope, happens in orderings:
        if not is_fence:
            count += (happens & has_fenced).zext(32)
        elif scope >= least:
            has_fenced |= happens
    return count


def _count(memory: AnyMemory, are_fences: bool, least: Scope) -> Expr:
    """How many of at least this scope a thread makes."""
    made = (
        happens.zext(32)
        for is_fence, scope, happens in memory.orderings
        if is_fence == are_fences and scope >= least
    )
    return sum(made, const(0))
