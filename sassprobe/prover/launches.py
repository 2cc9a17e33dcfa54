"""Comparing two kernels on one launch, for all contents of its floating-point buffers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from sassprobe.backends.arguments import Packer, arrays_in, leaves_of, packed_arguments
from sassprobe.backends.buffers import Buffer
from sassprobe.backends.layouts import Lane
from sassprobe.emulator.launch import Launch, coordinates
from sassprobe.emulator.memory import Allocation
from sassprobe.emulator.state import LANES
from sassprobe.errors import InputError, Unfinished
from sassprobe.ir.expr import TRUE, Expr, const, inputs_of, joined, variable
from sassprobe.prover import host_constants
from sassprobe.prover.bounds import exceeding
from sassprobe.prover.claims import Claim
from sassprobe.prover.comparison import NOT_REPLAYED, Comparison, Options
from sassprobe.prover.effects import PERFORMERS
from sassprobe.prover.executor import Turn, Warp
from sassprobe.prover.host_constants import LaunchMemory
from sassprobe.prover.memory import Region
from sassprobe.prover.races import Accessor, WatchedBuffers
from sassprobe.prover.run import Run
from sassprobe.prover.solver import SolverFailed
from sassprobe.prover.terms import Model, any_of
from sassprobe.prover.threads import KnownWarp, known_window
from sassprobe.prover.verdicts import Differs, Proved, Side, Verdict, cached
from sassprobe.sass.geometry import Geometry
from sassprobe.sass.kinds import Reduction
from sassprobe.sass.names import qualified_name
from sassprobe.semantics.meaning import BlockSync, Special
from sassprobe.toolkit.discover import Toolkit

_MOST_TRIPS = 130
_ONLY_INTEGERS = "it reads only integer buffers, and for other contents of those,"


class Call(NamedTuple):
    """One side's launch. The arguments are as for `Kernel.launch`, without uploaded buffers."""

    arguments: tuple[Any, ...]
    geometry: Geometry
    variables: tuple[tuple[str, bytes], ...] = ()  # those that the host has set, by their names


class Element(NamedTuple):
    array: int
    position: int


def compare_launches(
    sides: tuple[Side, Side],
    calls: tuple[Call, Call],
    options: Options,
    toolkit: Toolkit,
    varies_integers: bool = False,
) -> Verdict:
    """Both calls must have the same arrays.

    Integers are often indices, so they keep their values, unless nothing else could vary.
    """
    launches = _Launches(Comparison(sides, options, toolkit), calls, varies_integers)
    contents = (
        part for array in launches.arrays for part in (array.dtype, array.shape, array.tobytes())
    )
    settings = [(call.geometry, call.variables) for call in calls]
    question = launches.parameters, settings, varies_integers, *contents
    return cached(toolkit.cache, options.question(sides, "launches", *question), launches.decide)


def _lane_of(array: NDArray[Any]) -> Lane:
    kind, size = array.dtype.kind, array.dtype.itemsize
    kind, size = ("f", size // 2) if kind == "c" else (kind, size)
    if array.dtype.name == "bfloat16":
        return Lane("b", 2)
    return (
        Lane(kind, size)
        if kind in "iuf" and size <= 8 and (kind, size) != ("f", 1)
        else Lane("u", 1)
    )


class _Launches:
    def __init__(
        self,
        comparison: Comparison,
        calls: tuple[Call, Call],
        varies_integers: bool,
    ) -> None:
        self._comparison, self._calls = comparison, calls
        self.arrays, cpu = arrays_in(calls[0].arguments), comparison.cpu
        if {*map(id, self.arrays)} != {*map(id, arrays_in(calls[1].arguments))}:
            raise InputError("a proof needs both kernels to be given the same arrays")
        if any(isinstance(leaf, Buffer) for call in calls for leaf in leaves_of(call.arguments)):
            raise InputError("a proof needs arrays, and not buffers that were uploaded")
        self._buffers = {id(array): Buffer(cpu, array, set()) for array in self.arrays}
        addresses = (buffer.allocation.address for buffer in self._buffers.values())
        self._allocations = list(filter(None, map(cpu.memory.nearest, addresses)))
        for position, argument in reversed(list(enumerate(calls[0].arguments))):
            name = comparison.options.name_of(position, len(calls[0].arguments))
            for array in arrays_in([argument]):
                self._buffers[id(array)].allocation.name(name)
        self._lanes = dict(zip(self._allocations, map(_lane_of, self.arrays), strict=True))
        self._varying = [a for a, lane in self._lanes.items() if lane.mantissa or varies_integers]
        self._read: set[Allocation] = set()  # the arrays that either kernel reads
        self.parameters = [self._packed(side) for side in range(2)]
        self._modules = [program.module for program in comparison.programs]
        for module, call in zip(self._modules, calls, strict=True):
            for name, raw in call.variables:
                if symbol := module.data.named_variables.get(name):
                    module.set_variable(symbol.name, raw)
        self._zeroed: set[str] = set()  # the global variables whose first values the proof rests on

    def _packed(self, side: int) -> bytes:
        comparison, arguments = self._comparison, self._calls[side].arguments
        symbol, cubin = comparison.sides[side].symbol, comparison.programs[side].module.cubin
        packer = Packer(comparison.cpu, lambda array: self._buffers[id(array)])
        parts = packed_arguments(
            cubin, symbol, arguments, lambda v, size, _: packer.pack(v, size, "")
        )
        return cubin.attributes(symbol).laid_out(parts)

    def _launch(self, side: int) -> Launch:
        return self._comparison.new_launch(side, self.parameters[side], self._calls[side].geometry)

    def _first_word(self, allocation: Allocation, number: int) -> Expr:
        size, array = self._lanes[allocation].size, self._varying.index(allocation)
        if size == 8:
            return variable(Element(array, number // 2), 64).split(32)[number % 2]
        indices = range(4 * number // size, 4 * (number + 1) // size)
        return joined([variable(Element(array, index), 8 * size) for index in indices])

    def _follow(self, side: int) -> tuple[Run, WatchedBuffers]:
        run, launch = self._comparison.new_run(side, TRUE, _MOST_TRIPS), self._launch(side)
        contents = {
            allocation: partial(self._first_word, allocation) for allocation in self._varying
        }
        memory = LaunchMemory(run, launch, known_window, contents)
        with self._comparison.following(side):
            if math.prod(launch.geometry.cluster_shape) > 1:
                raise Unfinished("the prover cannot follow clusters")
            for block in range(math.prod(launch.geometry.grid)):
                _follow_block(run, memory, block)
            read = [buffer for buffer, region in memory.regions.items() if memory.has_read(region)]
            self._read.update(buffer for buffer in read if buffer in self._lanes)
            self._note_first_values(read)
            memory.require_no_race(list(memory.regions.values()))
        return run, memory

    def _note_first_values(self, used: Sequence[Allocation]) -> None:
        variables = (v for v in self._comparison.variables.values() if v in used)
        self._zeroed.update(v.name for v in variables if not v.contents.any())

    def _claims(self, memories: Sequence[WatchedBuffers]) -> dict[tuple[Allocation, int], Claim]:
        """By buffer and offset."""
        claims = {}
        for allocation in memories[0].regions | memories[1].regions:
            regions = [memory.region(allocation) for memory in memories]
            if regions[0].written.keys() != regions[1].written.keys():
                self._note_first_values([allocation])
            lane = self._lanes.get(allocation, Lane("u", 1))
            exceeds = (
                exceeding(lane, self._comparison.options.bounds)
                if allocation in self._lanes
                else None
            )
            step = max(lane.size // 4, 1)
            for first in sorted({n - n % step for region in regions for n in region.written}):
                a, b = (joined([r.word(first + n) for n in range(step)]) for r in regions)
                pairs = zip(a.split(8 * lane.size), b.split(8 * lane.size), strict=True)
                for number, pair in enumerate(pairs if a is not b else ()):
                    claims[allocation, 4 * first + number * lane.size] = Claim(*pair, exceeds)
        return claims

    def decide(self) -> Verdict:
        kernels = zip(self._modules, self._comparison.sides, strict=True)
        unset = {v.name for module, side in kernels for v in module.unset_constants(side.symbol)}
        try:
            verdict = self._decide()
        except Unfinished as error:
            if not unset or isinstance(error, SolverFailed):
                raise
            names = ", ".join(sorted(set(map(qualified_name, unset))))
            raise Unfinished(
                f"{error}; __constant__ {names} may hold anything, unless a problem function "
                "calls `kernel.set_variable`"
            ) from None
        reads_only_fixed = self._read and self._read.isdisjoint(self._varying)
        if (
            isinstance(verdict, Proved)
            and reads_only_fixed
            and self._comparison.options.needs_output
        ):
            return self._for_any_integers()
        return verdict

    def _for_any_integers(self) -> Verdict:
        """With their values fixed, it was one run and no proof."""
        self._varying = self._allocations
        try:
            verdict = self._decide()
        except SolverFailed:
            raise
        except Unfinished as error:
            raise Unfinished(f"{_ONLY_INTEGERS} {error}") from None
        if isinstance(verdict, Differs) and not verdict.output:
            raise Unfinished(
                f"{_ONLY_INTEGERS} a kernel may fault; if they are indices, use `equals`"
            )
        return verdict

    def _extent(self) -> str:
        fixed = [buffer for buffer in self._allocations if buffer not in self._varying]
        extent = f"for this launch, whatever its {'floating-point ' if fixed else ''}buffers hold"
        given = [buffer.name for buffer in fixed if buffer in self._read]
        given += (name for name, _ in self._calls[0].variables)
        if given:
            extent += f", with the given contents of {', '.join(given)}"
        if zeroed := sorted(self._zeroed.difference(given)):
            extent += f", with zeros in {', '.join(zeroed)} at the start"
        return extent

    def _decide(self) -> Verdict:
        comparison, decider = self._comparison, self._comparison.decider
        given = self._replay(["the launch's own data"])
        try:
            (ours, our_memory), (theirs, their_memory) = map(self._follow, range(2))
        except Unfinished:
            if given:
                return given[0]
            raise
        runs, claims = (ours, theirs), self._claims([our_memory, their_memory])
        traps, followed = comparison.trap_claims(runs), ~(ours.cut | theirs.cut)
        if given:
            differs, place = given
            suspects = [claims[place]] if place in claims else []
            own = self._given_model(suspects)
            differs = differs._replace(inputs=[*differs.inputs, *self._enter(own)])
            return comparison.with_parting(differs, runs, suspects, own)
        model = decider.counterexample(traps, followed)
        model = model or decider.counterexample(list(claims.values()), followed & ~ours.traps)
        if model is None:
            regions = (*our_memory.regions.values(), *their_memory.regions.values())
            if comparison.options.needs_output and not any(region.written for region in regions):
                raise Unfinished("neither kernel writes anything, so nothing was checked")
            limits = [self._extent()]
            if their_memory.fences - our_memory.fences and not comparison.options.has_one_ptx:
                name = comparison.sides[0].name
                limits.append(f"if {name} does not race without the other's fences or `__syncwarp`")
            return comparison.proved(runs, TRUE, limits)
        if not (found := self._replay(self._enter(model))):
            raise Unfinished(NOT_REPLAYED)
        suspects = [claims[found[1]]] if found[1] in claims else []
        return comparison.with_parting(found[0], runs, suspects, self._given_model(suspects))

    def _numbers(self, array: int) -> NDArray[Any]:
        allocation = self._varying[array]
        return allocation.contents.view(f"u{self._lanes[allocation].size}")

    def _given_model(self, claims: Sequence[Claim]) -> Model:
        """The buffers as they are now."""
        model = Model()
        for leaf in inputs_of(side for claim in claims for side in claim[:2]):
            if isinstance(leaf.detail, Element):
                model.inputs[leaf] = int(
                    self._numbers(leaf.detail.array)[leaf.detail.position :][:1].sum()
                )
            elif isinstance(leaf.detail, host_constants.HostValue):
                model.inputs[leaf] = host_constants.held_value(leaf, self._modules)
        return model

    def _enter(self, model: Model) -> list[str]:
        """Put a counterexample into the buffers, and describe it."""
        shown = list(host_constants.enter(model, self._modules))
        values = {
            leaf.detail: n for leaf, n in model.inputs.items() if isinstance(leaf.detail, Element)
        }
        for (array, index), number in sorted(values.items()):
            allocation, element = self._varying[array], self._numbers(array)[index : index + 1]
            if len(element):
                element[0] = number
                shown.append(f"{allocation.name}[{index}]: {self._lanes[allocation].show(element)}")
        return shown

    def _replay(self, inputs: list[str]) -> tuple[Differs, tuple[Allocation, int] | None] | None:
        """With the place of the output that differs."""
        comparison = self._comparison
        endings = comparison.emulate(self._launch, self._allocations)
        if comparison.faults_differ(endings):
            a, b = (ending.fault or "no fault" for ending in endings)
            return Differs(inputs, "", (a, b), ""), None
        for allocation in endings[0].contents:
            if found := comparison.mismatch(
                endings, allocation, self._lanes.get(allocation, Lane("u", 1))
            ):
                output = f"{allocation.name}[{found.offset // found.lane.size}]"
                return Differs(inputs, output, found.results, found.error), (
                    allocation,
                    found.offset,
                )
        return None


def _follow_block(run: Run, memory: WatchedBuffers, number: int) -> None:
    launch = memory.launch
    block, count = coordinates(number, launch.geometry.grid), -(-launch.native.threads // LANES)
    memory.shared = Region(run, launch.native.shared_bytes, lambda _: run.undefined())
    threads = [KnownWarp(launch, block, index) for index in range(count)]
    warps = {n: Warp(run, lanes, memory, PERFORMERS).barriers() for n, lanes in enumerate(threads)}
    stacks: list[dict[int, Region]] = [{} for _ in threads]
    barriers = 0
    while warps:
        arrivals = []
        for index, warp in list(warps.items()):
            memory.accessor, memory.stacks = Accessor(number, barriers, index), stacks[index]
            if arrival := next(warp, None):
                arrivals.append(arrival)
            else:
                del warps[index]
        vote = _meet(arrivals, count)
        for lanes in threads:
            lanes.specials |= {special: [value] * LANES for special, value in vote.items()}
        barriers += 1
    memory.end_block()


def _meet(arrivals: Sequence[tuple[Turn, BlockSync]], warps: int) -> dict[Special, Expr]:
    """Only a barrier of the whole block is followed. Returns how its vote went."""
    names, votes, vetoes = set[Expr](), list[Expr](), list[Expr]()
    for turn, barrier in arrivals:
        name, threads, ayes = turn.rows(barrier.name, barrier.threads, barrier.vote)
        names.update(name)
        is_whole = barrier.waits and {count.value for count in threads} <= {0, LANES * warps}
        is_together = not turn.warp.paths and turn.lanes == turn.path.lanes
        if not (is_whole and is_together and len(names) == 1):
            raise Unfinished(f"only a part of the block may meet at `{turn.step.operation}`")
        if barrier.reduction:
            votes += map(Expr.__and__, turn.truths(turn.lanes), ayes)
            vetoes += (
                there & ~aye for there, aye in zip(turn.truths(turn.lanes), ayes, strict=True)
            )
    if not votes:
        return {}
    passes = ~any_of(vetoes) if arrivals[0][1].reduction is Reduction.AND else any_of(votes)
    count = sum((vote.zext(32) for vote in votes), const(0))
    return {Special.BARRIER_COUNT: count, Special.BARRIER_VERDICT: passes.zext(32)}
