"""Comparing two kernels for any launch: each thread must do the same on both sides.

So kernels that share out their work in different ways need a launch.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from sassprobe.backends.layouts import Lane
from sassprobe.emulator.memory import Allocation
from sassprobe.emulator.state import LANES
from sassprobe.errors import Unfinished
from sassprobe.ir.expr import (
    Expr,
    const,
    inputs_of,
    substitute,
    variable,
    walk,
)
from sassprobe.prover import threads
from sassprobe.prover.any_memory import AnyMemory, Contents, Event, Reach, parameter, stored_over
from sassprobe.prover.claims import Claim
from sassprobe.prover.comparison import NOT_REPLAYED, Comparison, Options
from sassprobe.prover.effects import PERFORMERS
from sassprobe.prover.executor import Warp
from sassprobe.prover.number_types import NumberTypes
from sassprobe.prover.run import NeedsWarp
from sassprobe.prover.terms import Model, all_of, any_of
from sassprobe.prover.threads import AnyThread, Given, in_known_launch
from sassprobe.prover.verdicts import Differs, Side, Verdict, cached
from sassprobe.sass.geometry import Geometry
from sassprobe.sass.kinds import Space
from sassprobe.sass.launch import Block
from sassprobe.toolkit.discover import Toolkit

TRIPS = 4  # of each loop, unless the options say otherwise
_BUFFER_BYTES, _USED_BYTES = 4 << 20, 1 << 18  # in a replay; the rest is for the other threads
_DYNAMIC_SHARED = 16 << 10


class Obligation(NamedTuple):
    claims: list[Claim]
    assuming: Expr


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
        self._parameters, self._block = kernels[0].parameters, next(iter(blocks), None)
        if lanes > 1 and self._block and self._block.x % LANES:
            raise Unfinished("its warps span rows of the block; give a launch")
        self._size = max((offset + size for offset, size in self._parameters), default=0)
        self._most_threads = min(
            (k.max_block.threads for k in kernels if k.max_block), default=1024
        )
        thread = AnyThread(lanes, self._block)
        sides = self._block or (self._most_threads,) * 3
        indices = (thread.special(special)[0] for special in threads.THREAD_INDEX)
        bounded = [(i, side) for i, side in zip(indices, sides, strict=True) if side < 1024]
        self._assuming = all_of(index.lt(side) for index, side in bounded)
        for leaf in (*threads.THREAD, threads.WARP) if bounded and not self._block else ():
            most = -(-self._most_threads // (LANES if leaf is threads.WARP else 1))
            self._decider.samples.adjustments[leaf] = lambda values, _, most=most: values % most
        self._memories = [self._follow(side) for side in range(2)]
        self._runs = self._memories[0].run, self._memories[1].run
        self._followed = self._assuming & ~(self._runs[0].cut | self._runs[1].cut)

    def _follow(self, side: int) -> AnyMemory:
        comparison, thread = self._comparison, AnyThread(self._lanes, self._block)
        geometry = Geometry((1, 1, 1), self._block or Block(1))
        run = comparison.new_run(side, self._assuming, TRIPS)
        memory = AnyMemory(run, comparison.new_launch(side, bytes(self._size), geometry), thread)
        with comparison.following(side):
            for turn, barrier in Warp(run, thread, memory, PERFORMERS).barriers():
                memory.meet(turn, barrier)
        return memory

    def decide(self) -> Verdict:
        comparison = self._comparison
        failed = self._first_failing(
            [Obligation(comparison.trap_claims(self._runs), self._followed)]
        )
        suspects = [failed] if failed else []
        for obligations in () if failed else self._ways():
            if not (failed := self._first_failing(obligations)):
                self._require_some_store()
                limits = ["for blocks whose rows are whole warps"] * (
                    self._lanes > 1 and not self._block
                )
                return comparison.proved(self._runs, self._assuming, limits)
            if differs := self._replayed(failed, self._launches()[:1]):
                return differs
            suspects.append(failed)
        for failed in suspects:
            if differs := self._replayed(failed, self._launches()):
                return differs
        raise Unfinished(
            NOT_REPLAYED if suspects else "their threads store in different ways; give a launch"
        )

    def _first_failing(self, obligations: Sequence[Obligation]) -> Obligation | None:
        return next((o for o in obligations if self._decider.counterexample(*o)), None)

    def _require_some_store(self) -> None:
        """A proof for a few trips says nothing if every thread that stores needs more."""
        stores = any_of(event.happens for memory in self._memories for event in memory.events)
        if self._followed is not self._assuming and not self._decider.example(
            self._followed & stores
        ):
            raise Unfinished(
                f"it stores nothing within {self._runs[0].most_trips} trips of its loops"
            )

    def _ways(self) -> Iterator[list[Obligation]]:
        """Each is enough for a proof: the same events in order, or the same bytes after them."""
        assuming = self._followed & ~self._runs[0].traps
        ours, theirs = (memory.events for memory in self._memories)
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

    # Replay

    def _launches(self) -> list[Geometry]:
        """Those in which a counterexample is looked for, the plainest first."""
        most = min(self._most_threads, 256)
        blocks = [
            Block(min(self._lanes, most)),
            Block(most),
            Block(min(most, 32), max(most // 32, 1)),
        ]
        grids = [(1, 1, 1), (16, 1, 1), (4, 4, 4)]
        return [
            Geometry(grid, self._block or block, _DYNAMIC_SHARED)
            for grid, block in zip(grids, blocks, strict=True)
        ]

    def _pointers(self) -> list[int]:
        """The offsets of the parameters that move an address as far as they move themselves."""
        addresses = [reach.address for memory in self._memories for reach in memory.reaches]
        leaves, samples, found = set(inputs_of(addresses)), self._decider.samples, []
        for offset in range(0, self._size - 7, 8):
            if (high := parameter(offset + 4)) in leaves:
                pairs = zip(substitute(addresses, {high: high + 1}), addresses, strict=True)
                if any(
                    samples[(moved - old).eq(1 << 32)].all()
                    for moved, old in pairs
                    if moved is not old
                ):
                    found.append(offset)
        return found

    def _replayed(self, failed: Obligation, geometries: Sequence[Geometry]) -> Differs | None:
        memory = self._comparison.cpu.memory
        buffers = {at: memory.allocate(_BUFFER_BYTES, self._name_at(at)) for at in self._pointers()}
        try:
            found = (self._replayed_in(geometry, failed, buffers) for geometry in geometries)
            return next(filter(None, found), None)
        finally:
            for buffer in buffers.values():
                memory.free(buffer)

    def _name_at(self, offset: int) -> str:
        starts = [(n, at) for n, (at, _) in enumerate(self._parameters, 1) if at <= offset]
        number, start = starts[-1]
        return f"argument {number}" + (f"+{offset - start}" if offset > start else "")

    def _fixed(self, geometry: Geometry, buffers: dict[int, Allocation]) -> dict[Expr, Expr]:
        """The inputs, narrowed to what this launch can have."""
        fixed = in_known_launch(geometry)
        sides = *geometry.block, *geometry.grid, -(-geometry.block.x // LANES)
        for leaf, side in zip((*threads.THREAD, *threads.BLOCK, threads.WARP), sides, strict=True):
            fixed[leaf] = leaf & (1 << side.bit_length() - 1) - 1
        fixed[threads.LANE] = fixed[threads.THREAD[0]].bits(0, threads.LANE.width)
        for offset, buffer in buffers.items():
            fixed[parameter(offset)], fixed[parameter(offset + 4)] = const(
                buffer.address, 64
            ).split(32)
        return fixed

    def _replayed_in(
        self, geometry: Geometry, failed: Obligation, buffers: dict[int, Allocation]
    ) -> Differs | None:
        comparison, fixed = self._comparison, self._fixed(geometry, buffers)
        places = [*buffers.values(), *comparison.variables.values()]

        def is_safe(reach: Reach) -> Expr:
            spans = (
                (reach.address - p.address).lt(min(len(p.contents), _USED_BYTES)) for p in places
            )
            return ~reach.happens | (any_of(spans) & (reach.address & reach.bytes - 1).eq(0))

        safe = all_of(is_safe(reach) for memory in self._memories for reach in memory.reaches)
        claims = [Claim(*substitute(claim[:2], fixed)) for claim in failed.claims]
        narrowed = self._decider.counterexample(
            claims, substitute([failed.assuming & safe], fixed)[0]
        )
        if narrowed is None:
            return None
        inputs = narrowed.inputs | {leaf: narrowed[value] for leaf, value in fixed.items()}
        model = Model(inputs, narrowed.applications)
        words = [model[parameter(offset)] for offset in range(0, self._size, 4)]
        parameters = np.array(words, "<u4").tobytes()[: self._size]
        x, y, z = (model[leaf] for leaf in threads.BLOCK)
        block = x + geometry.grid[0] * (y + geometry.grid[1] * z)
        shown = [
            f"block {_text((x, y, z))} of a grid of {_text(geometry.grid)}, "
            f"with {_text(geometry.block)} threads"
        ]
        shown += self._scalars(parameters, buffers)
        shown += self._enter(model, failed, list(buffers.values()))
        launch = partial(
            comparison.new_launch, parameters=parameters, geometry=geometry, block=block
        )
        endings = comparison.emulate(launch, list(buffers.values()))
        differs = None
        if comparison.faults_differ(endings):
            a, b = (ending.fault or "no fault" for ending in endings)
            differs = Differs(shown, "", (a, b), "")
        lane = self._stored_lane(failed, model)
        for allocation in endings[0].contents if not differs else ():
            fitting = lane if len(allocation.contents) % lane.size == 0 else Lane("u", 1)
            if found := comparison.mismatch(endings, allocation, fitting):
                output = f"{allocation.name}[{found.offset // fitting.size}]"
                differs = Differs(shown, output, found.results, found.error)
                break
        return differs and comparison.with_parting(differs, self._runs, failed.claims[::-1], model)

    def _scalars(self, parameters: bytes, buffers: dict[int, Allocation]) -> Iterator[str]:
        for number, (offset, size) in enumerate(self._parameters, 1):
            if offset not in buffers or size > 8:
                lane = self._types.lane_of(parameter(offset))
                yield f"argument {number}: {_shown(parameters[offset : offset + size], lane)}"

    def _enter(self, model: Model, failed: Obligation, buffers: list[Allocation]) -> list[str]:
        """Put what a counterexample reads into the buffers, and describe it. The rest is zeros."""
        for buffer in buffers:
            buffer.contents[:] = 0
        places = {}
        roots = [failed.assuming, *(side for claim in failed.claims for side in claim[:2])]
        roots += (reach.address for memory in self._memories for reach in memory.reaches)
        for load in walk(roots):
            if not (isinstance(load.detail, Contents) and load.detail.space is Space.GLOBAL):
                continue
            size, address, value = load.detail.bytes, model[load.args[1]], model[load]
            lane = self._types.lane_of(load)
            for number, buffer in enumerate(buffers):
                if 0 <= (offset := address - buffer.address) < _USED_BYTES:
                    buffer.contents[offset : offset + size] = list(value.to_bytes(size, "little"))
                    for at in range(offset, offset + size, lane.size):
                        places[number, at - at % lane.size] = lane
        return [
            f"{buffers[number].name}[{offset // lane.size}]: "
            + _shown(buffers[number].contents[offset:][: lane.size].tobytes(), lane)
            for (number, offset), lane in sorted(places.items())
        ]

    @cached_property
    def _types(self) -> NumberTypes:
        events = (event for memory in self._memories for event in memory.events)
        return NumberTypes(part for event in events for part in (event.happens, event.value))

    def _stored_lane(self, failed: Obligation, model: Model) -> Lane:
        events = [e for e in self._memories[0].events if e.kind[0] is Space.GLOBAL]
        failing = {claim.a for claim in failed.claims if model[claim.fails]}
        event = next((e for e in events if failing & {e.value, e.pair}), None)
        return self._types.lane_of((event or events[-1]).value) if events else Lane("i", 4)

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


def _text(shape: Sequence[int]) -> str:
    return ",".join(map(str, shape))


def _shown(value: bytes, lane: Lane) -> str:
    if len(value) not in (1, 2, 4, 8):
        return value.hex(" ", -4)
    fitting = lane if lane.size == len(value) else Lane("i", len(value))
    return fitting.show(np.frombuffer(value, f"<u{len(value)}"))


def _is_plain_store(event: Event) -> bool:
    return isinstance(event.kind[0], Space) and not event.kind[2]


def _same_contents(ours: list[Event], theirs: list[Event], assuming: Expr) -> list[Obligation]:
    """Between any two barriers, both write any one place or leave it, and write the same there."""
    everything = [*ours, *theirs]
    size = min(event.value.width for event in everything) // 8
    obligations = []
    for chosen in everything:
        for offset in range(0, chosen.value.width // 8, size):
            sides = []
            for events in (ours, theirs):
                value = variable(Given("what was there"), 8 * size)
                for store in events:
                    is_then = store.happens & store.barriers.eq(chosen.barriers)
                    value = stored_over(
                        value, chosen.address + offset, size, store._replace(happens=is_then)
                    )
                sides.append(value)
            obligations.append(Obligation([Claim(*sides)], assuming & chosen.happens))
    return obligations
