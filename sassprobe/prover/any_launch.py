"""Comparing two kernels for any launch: each thread must do the same on both sides.

So kernels that share out their work in different ways need a launch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from sassprobe.backends.layouts import Lane
from sassprobe.emulator.state import LANES
from sassprobe.errors import Unfinished
from sassprobe.ir.expr import FALSE, Expr, const, variable
from sassprobe.prover import threads
from sassprobe.prover.any_memory import AnyMemory, Event, contents, parameter, stored_over
from sassprobe.prover.any_replay import (
    OTHER_WORK,
    TOO_LARGE,
    KernelShape,
    Obligation,
    Replayer,
    Suspect,
)
from sassprobe.prover.any_safety import may_load_more, require_ordering, require_room
from sassprobe.prover.claims import Claim
from sassprobe.prover.comparison import Comparison, Options
from sassprobe.prover.effects import PERFORMERS
from sassprobe.prover.executor import Warp
from sassprobe.prover.native import Row
from sassprobe.prover.number_types import NumberTypes
from sassprobe.prover.run import NeedsWarp
from sassprobe.prover.samples import Adjustment
from sassprobe.prover.shuffles import LoneThread, Matcher, Offer
from sassprobe.prover.terms import all_of, any_of
from sassprobe.prover.threads import AnyThread, Given
from sassprobe.prover.trips import Case, trip_cases
from sassprobe.prover.verdicts import Differs, Side, Verdict, cached
from sassprobe.sass.geometry import Geometry
from sassprobe.sass.kinds import Scope, Space
from sassprobe.sass.launch import Block
from sassprobe.toolkit.discover import Toolkit

TRIPS = 4  # of each loop, unless the options say otherwise


def compare_kernels(sides: tuple[Side, Side], options: Options, toolkit: Toolkit) -> Verdict:
    """Their results must have the same bits, so `options` has no bounds."""
    options = options._replace(trips=options.trips or TRIPS)

    def decide() -> Verdict:
        comparison = Comparison(sides, options, toolkit)
        try:
            return _Kernels(comparison, 1).decide()
        except NeedsWarp:
            return _Kernels(comparison, LANES).decide()

    return cached(toolkit.cache, options.question(sides, "kernels"), decide)


class _Kernels:
    def __init__(self, comparison: Comparison, lanes: int) -> None:
        self._comparison, self._decider, self._lanes = comparison, comparison.decider, lanes
        pairs = zip(comparison.programs, comparison.sides, strict=True)
        kernels = [program.module.cubin.attributes(side.symbol) for program, side in pairs]
        blocks = {kernel.required_block for kernel in kernels if kernel.required_block}
        if kernels[0].parameters != kernels[1].parameters:
            raise Unfinished("their parameters differ")
        if len(blocks) > 1 or any(k.cluster or k.needs_cluster for k in kernels):
            raise Unfinished("they need clusters, or blocks of different shapes")
        self._parameters = kernels[0].parameters
        self._block = next(iter(blocks), comparison.options.block)
        self._limits = []
        if self._block and not blocks:
            self._limits.append(f"for blocks of {self._block} threads")
        if lanes > 1 and not self._block:
            self._limits.append("for blocks whose rows are whole warps")
        if lanes > 1 and self._block and self._block.x % LANES:
            raise Unfinished("its warps span rows of the block; give a launch")
        self._size = max((offset + size for offset, size in self._parameters), default=0)
        self._most_threads = min(
            (k.max_block.threads for k in kernels if k.max_block), default=1024
        )
        if self._block and self._block.threads > self._most_threads:
            raise Unfinished(f"a launch bound allows only {self._most_threads} threads in a block")
        bounds = {kernel.max_block.threads if kernel.max_block else 1024 for kernel in kernels}
        if len(bounds) > 1 and not self._block:
            self._limits.append(f"for blocks of up to {self._most_threads} threads")
        thread = AnyThread(lanes, self._block)
        sides = self._block or (self._most_threads,) * 3
        indices = (thread.special(special)[0] for special in threads.THREAD_INDEX)
        bounded = [(i, side) for i, side in zip(indices, sides, strict=True) if side < 1024]
        self._assuming = all_of(index.lt(side) for index, side in bounded)
        for leaf in (*threads.THREAD, threads.WARP) if bounded and not self._block else ():
            most = -(-self._most_threads // (LANES if leaf is threads.WARP else 1))
            self._decider.samples.adjustments[leaf] = partial(_below, most)
        self._offers: list[Offer] = []
        self._memories = [self._follow(side) for side in range(2)]
        self._runs = self._memories[0].run, self._memories[1].run
        self._followed = self._assuming & ~(self._runs[0].cut | self._runs[1].cut)
        if self._decider.may_hold(self._followed & self._runs[1].faults):
            self._followed &= ~self._runs[1].faults
            self._limits.append("if local and constant arrays are indexed within bounds")
        events = [event for memory in self._memories for event in memory.events]
        parts = [part for event in events for part in (event.happens, event.address, event.value)]
        parts += (part for offer in self._offers for part in (offer.happens, offer.value))
        shared = (event.value for event in events if event.kind[0] is Space.SHARED)
        self._types = NumberTypes(parts, [*shared, *(offer.value for offer in self._offers)])
        self._prefer_small_launches()
        self._cases = trip_cases(self._runs, self._followed, parts, self._decider)
        has_whole_warps = bool(self._block and not self._block.x % LANES)
        matcher = Matcher(self._followed, self._always_hold, self._decider, has_whole_warps)
        self._renamed = matcher.renaming(self._offers)

    def _follow(self, side: int, is_wary: bool = False) -> AnyMemory:
        comparison, thread = self._comparison, AnyThread(self._lanes, self._block)
        geometry = Geometry((1, 1, 1), self._block or Block(1))
        run = comparison.new_run(side, self._assuming, TRIPS)
        launch = comparison.new_launch(side, bytes(self._size), geometry)
        memory = AnyMemory(run, launch, thread, is_wary)
        if self._lanes == 1:
            warp: Warp = LoneThread(run, thread, memory, self._offers)
        else:
            warp = Warp(run, thread, memory, PERFORMERS)
        with comparison.following(side):
            for turn, barrier in warp.barriers():
                memory.meet(turn, barrier)
        return self._follow(side, True) if not is_wary and memory.wrote_unforeseen() else memory

    def _prefer_small_launches(self) -> None:
        """Most threads of a random launch do nothing, and then samples show no difference."""
        sizes = (parameter(offset) for offset, size in self._parameters if size == 4)
        integers = [leaf for leaf in sizes if not self._types.lane_of(leaf).mantissa]
        widths = dict.fromkeys(integers, 11) | dict.fromkeys(threads.BLOCK, 2)
        widths |= dict.fromkeys([*threads.THREAD, threads.WARP], 5)
        widths |= dict.fromkeys([*threads.BLOCK_SHAPE, *threads.GRID_SHAPE], 7)
        samples = self._decider.samples
        samples.adjust(
            {
                leaf: partial(_often_small, width, samples.adjustments.get(leaf))
                for leaf, width in widths.items()
            }
        )

    def decide(self) -> Verdict:
        unreplayed = None
        for case in self._cases:
            try:
                if differs := self._difference_in(case):
                    return differs
            except Unfinished as error:
                if str(error) != TOO_LARGE:
                    raise
                unreplayed = error  # other numbers of trips may show it in a small launch
        if unreplayed:
            raise unreplayed
        self._require_some_store()
        names = [side.name for side in self._comparison.sides]
        require_room(self._memories, names, self._may_hold)
        # Before sm_90, unoptimised code marks more instructions for one __syncwarp.
        least = Scope.BLOCK if self._comparison.options.has_one_ptx else Scope.WARP
        require_ordering(self._memories, names[0], self._may_hold, least)
        # ptxas makes no load that its PTX does not.
        has_two_sources = not self._comparison.options.has_one_ptx
        if has_two_sources and may_load_more(self._memories, self._may_hold):
            self._limits.append(f"if what only {names[0]} loads is within its buffers")
        return self._comparison.proved(self._runs, self._assuming, self._limits)

    def _may_hold(self, condition: Expr) -> bool:
        cases = (case.simplified(self._followed & condition) & case.holds for case in self._cases)
        return any(map(self._decider.may_hold, cases))

    def _difference_in(self, case: Case) -> Differs | None:
        """None if this case is proved."""
        traps = Obligation(self._comparison.trap_claims(self._runs), self._followed)
        trapping = self._first_failing([traps], case)
        suspects = [trapping] if trapping else []
        for obligations in () if trapping else self._ways(case):
            if not (failed := self._first_failing(obligations, case)):
                return None
            if differs := self._replayer.difference(failed, is_thorough=False):
                return differs
            suspects.append(failed)
        for failed in suspects:
            if differs := self._replayer.difference(failed, is_thorough=True):
                return differs
        if self._offers:
            raise NeedsWarp
        raise Unfinished(self._replayer.obstacle if suspects else OTHER_WORK)

    @cached_property
    def _replayer(self) -> Replayer:
        shape = KernelShape(self._parameters, self._block, self._most_threads)
        least_threads = LANES if self._offers else self._lanes
        return Replayer(self._comparison, self._memories, shape, least_threads, self._types)

    def _always_hold(self, claims: list[Claim], condition: Expr) -> bool:
        assuming = self._followed & condition
        return not any(
            self._decider.counterexample(_posed(claims, case.simplified), assuming & case.holds)
            for case in self._cases
        )

    def _first_failing(self, obligations: Sequence[Obligation], case: Case) -> Suspect | None:
        def pose(term: Expr) -> Expr:
            return self._renamed(case.simplified(term))

        for claims, assuming in obligations:
            posed = Obligation(_posed(claims, pose), self._renamed(assuming & case.holds))
            if self._decider.counterexample(*posed):
                return Suspect(posed, pose)
        return None

    def _require_some_store(self) -> None:
        """A proof for a few trips says nothing if every thread that stores needs more."""
        stores = any_of(event.happens for memory in self._memories for event in memory.events)
        if self._followed is not self._assuming and not self._decider.example(
            self._followed & stores
        ):
            raise Unfinished(
                f"it stores nothing within {self._runs[0].most_trips} trips of its loops"
            )

    def _ways(self, case: Case) -> Iterator[list[Obligation]]:
        """Each is enough for a proof: the same events in order, or the same bytes after them."""
        assuming = self._followed & ~self._runs[0].traps
        ours, theirs = (
            [event for event in memory.events if case.simplified(event.happens) is not FALSE]
            for memory in self._memories
        )
        if (in_order := self._in_order(ours, theirs, assuming)) is not None:
            yield in_order
        stores = [[e for e in events if _is_plain_store(e)] for events in (ours, theirs)]
        others = [[e for e in events if not _is_plain_store(e)] for events in (ours, theirs)]
        spaces = {event.kind[0] for event in (*others[0], *others[1])}
        obligations = self._in_order(others[0], others[1], assuming)
        for space in (Space.GLOBAL, Space.SHARED):
            a, b = ([event for event in events if event.kind[0] is space] for events in stores)
            if obligations is None or (space in spaces and (a or b)):  # atomics are among them
                return
            obligations += _same_contents(a, b, assuming) if a or b else []
        yield obligations or []

    def _in_order(
        self, ours: list[Event], theirs: list[Event], assuming: Expr
    ) -> list[Obligation] | None:
        if [event.kind for event in ours] != [event.kind for event in theirs]:
            return None
        pairs = list(zip(ours, theirs, strict=True))
        guards = list(dict.fromkeys(Claim(a.happens, b.happens) for a, b in pairs))
        claims: dict[Expr, list[Claim]] = {}
        is_high_word = False
        for a, b in pairs:
            parts = claims.setdefault(a.happens & b.happens, [])
            parts += Claim(a.barriers, b.barriers), Claim(a.address, b.address)
            if is_high_word:
                is_high_word = False
            elif a.pair is not None and b.pair is not None and self._is_double(a.value):
                parts.append(Claim(a.pair, b.pair))  # only the whole can be told to be a NaN
                is_high_word = True
            else:
                parts.append(Claim(a.value, b.value))
        stored = (Obligation(parts, assuming & guard) for guard, parts in claims.items())
        return [Obligation(guards, assuming), *stored]

    def _is_double(self, word: Expr) -> bool:
        return self._types.lane_of(word) == Lane("f", 8)


def _below(most: int, values: Row, _: np.random.Generator) -> Row:
    return values % most


def _often_small(
    most_bits: int, fitting: Adjustment | None, values: Row, random: np.random.Generator
) -> Row:
    small = random.integers(0, 1 << random.integers(0, most_bits + 1, len(values)))
    values = np.where(random.random(len(values)) < 0.75, small.astype(values.dtype), values)
    return fitting(values, random) if fitting else values


def _posed(claims: list[Claim], pose: Callable[[Expr], Expr]) -> list[Claim]:
    return [Claim(pose(claim.a), pose(claim.b)) for claim in claims]


def _is_plain_store(event: Event) -> bool:
    return isinstance(event.kind[0], Space) and not event.kind[2]


def _same_contents(ours: list[Event], theirs: list[Event], assuming: Expr) -> list[Obligation]:
    """Between any two barriers, both write any one place or leave it, and write the same there.

    We may leave out a store of theirs that changes nothing. To add one could make a race.
    """
    everything = [*ours, *theirs]
    size = min(event.value.width for event in everything) // 8
    obligations = []
    for number, chosen in enumerate(everything):
        is_before_barriers = chosen.kind[0] is Space.GLOBAL and chosen.barriers.value == 0
        for offset in range(0, chosen.value.width // 8, size):
            before = variable(Given("what was there"), 8 * size)
            if is_before_barriers and number >= len(ours):
                before = contents(Space.GLOBAL, size, const(0), chosen.address + offset)
            sides = []
            for events in (ours, theirs):
                value = before
                for store in events:
                    is_then = store.happens & store.barriers.eq(chosen.barriers)
                    value = stored_over(
                        value, chosen.address + offset, size, store._replace(happens=is_then)
                    )
                sides.append(value)
            obligations.append(Obligation([Claim(sides[0], sides[1])], assuming & chosen.happens))
    return obligations
