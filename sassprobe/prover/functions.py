"""Comparing two `__device__` functions, through the kernels that `equals` runs them in.

Thread `i` of such a kernel reads element `i` of each argument's array, and writes that of the
result's. The prover follows any one thread, or any one warp.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from sassprobe.backends.layouts import Lane, Layout
from sassprobe.emulator.launch import Launch
from sassprobe.emulator.runtime.addressing import IN_WINDOW
from sassprobe.emulator.state import LANES
from sassprobe.errors import InputError, Unfinished
from sassprobe.ir.expr import TRUE, Expr, const, inputs_of, joined, substitute, variable
from sassprobe.prover import host_constants, threads
from sassprobe.prover.bounds import exceeding, rank, unrank
from sassprobe.prover.claims import Claim
from sassprobe.prover.comparison import NOT_REPLAYED, Comparison, Options
from sassprobe.prover.effects import PERFORMERS
from sassprobe.prover.executor import Warp
from sassprobe.prover.memory import Region, Request
from sassprobe.prover.native import Row
from sassprobe.prover.run import NeedsWarp, Run
from sassprobe.prover.splitting import one_of_each_form
from sassprobe.prover.terms import Model
from sassprobe.prover.threads import AnyThread, any_window
from sassprobe.prover.verdicts import Differs, Side, Verdict, cached
from sassprobe.rules.steps import Range
from sassprobe.sass.geometry import Geometry
from sassprobe.sass.kinds import Space
from sassprobe.sass.launch import Block
from sassprobe.semantics.meaning import Special
from sassprobe.toolkit.discover import Toolkit

_MOST_TRIPS = 130  # enough for a loop over the bits of any integer
_GEOMETRY = Geometry((2, 1, 1), Block(256))
_CAPACITY = 512  # elements in each array
_MOST_WARPS, _WIDEST_ACCESS = 32, 16
_SHARED_BY_WARPS = "each of 32 warps must have shared memory of its own; compare kernels instead"
_SPARED_BITS = 4  # a range that saves this many is counted through, and not just assumed


class Signature(NamedTuple):
    arguments: Sequence[Layout]
    result: Layout
    ranges: Mapping[int, Range]  # by the argument's position


class Argument(NamedTuple):
    """A number within one."""

    position: int
    offset: int
    lane: int  # of the warp


def compare_functions(
    sides: tuple[Side, Side], signature: Signature, options: Options, toolkit: Toolkit
) -> Verdict:
    """Each side is a kernel that `Harness.add_apply` made. The second is the reference."""

    def decide() -> Verdict:
        comparison = Comparison(sides, options, toolkit)
        try:
            return _Functions(comparison, signature, 1).decide()
        except NeedsWarp:
            return _Functions(comparison, signature, LANES).decide()

    return cached(toolkit.cache, options.question(sides, "functions", signature), decide)


def _part(result: Expr, lane: Lane) -> Expr:
    return result.bits(8 * lane.offset, 8 * lane.size)


def _within(lane: Lane, ranks: range, values: Row, random: np.random.Generator) -> Row:
    """Samples that are outside a range become ones inside it, its ends among them."""
    size = ranks.stop - ranks.start
    inside = [
        lane.unrank(ranks.start + int(n) % size) for n in random.bit_generator.random_raw(251)
    ]
    inside += (lane.unrank(end) for end in (*ranks[:2], *ranks[-2:]))
    is_kept = [lane.rank(value) in ranks for value in values.tolist()]
    return np.where(is_kept, values, random.choice(np.array(inside, np.uint64), len(values)))


class _Functions:
    def __init__(self, comparison: Comparison, signature: Signature, lanes: int) -> None:
        self._comparison, self._signature, self.lanes = comparison, signature, lanes
        sizes = [layout.size for layout in signature.arguments]
        self._starts = [_CAPACITY * size for size in accumulate(sizes, initial=0)]
        self._inputs = comparison.cpu.memory.allocate(self._starts[-1], "the arguments")
        self._outputs = comparison.cpu.memory.allocate(_CAPACITY * signature.result.size, "results")
        self._assuming = TRUE
        self.arguments = [
            [self._argument(position, lane) for position in range(len(sizes))]
            for lane in range(lanes)
        ]
        # The address of each array, and the size of an element. The last has the results.
        addresses = [self._inputs.address + start for start in self._starts[:-1]]
        self.arrays = list(zip(addresses, sizes, strict=True))
        self.arrays.append((self._outputs.address, signature.result.size))

    def _argument(self, position: int, thread: int) -> Expr:
        """Its padding is zeros, as it is for `equals`."""
        layout, span = self._signature.arguments[position], self._signature.ranges.get(position)
        parts = [const(0, 8)] * layout.size
        for lane in layout.lanes:
            value = self._number(Argument(position, lane.offset, thread), lane, span)
            parts[lane.offset : lane.offset + lane.size] = value.zext(8 * lane.size).split(8)
        return joined(parts)

    def _number(self, meaning: Argument, lane: Lane, span: Range | None) -> Expr:
        value = variable(meaning, lane.bits)
        if span is None:
            return value
        ranks = lane.ranks_in(span)
        if (last := ranks.stop - ranks.start - 1) < 0:
            raise InputError(f"the type of argument {meaning.position + 1} has no value in {span}")
        adjustments = self._comparison.decider.samples.adjustments
        if last.bit_length() + _SPARED_BITS > lane.bits:
            adjustments[value] = partial(_within, lane, ranks)
            self._assuming &= rank(lane, value).ge(ranks.start) & rank(lane, value).le(ranks[-1])
            return value
        count = variable(meaning, max(last.bit_length(), 1)).min(last).zext(lane.bits)
        if lane.mantissa:
            return unrank(lane, count + ranks.start)
        return count + lane.unrank(ranks.start)

    def _launch(self, side: int) -> Launch:
        parameters = struct.pack("<3Q", self._inputs.address, self._outputs.address, _CAPACITY)
        return self._comparison.new_launch(side, parameters, _GEOMETRY)

    def _follow(self, side: int) -> tuple[Run, list[Expr]]:
        """With each lane's result."""
        run = self._comparison.new_run(side, self._assuming, _MOST_TRIPS)
        thread = AnyThread(self.lanes)
        memory = _Elements(run, self._launch(side), thread, self)
        with self._comparison.following(side):
            for _ in Warp(run, thread, memory, PERFORMERS).barriers():
                raise Unfinished("a barrier needs the whole block; compare kernels instead")
            memory.require_no_overlap()
            memory.end_block()
        words = range(-(-self._signature.result.size // 4))
        return run, [joined(list(map(of_lane[-1].word, words))) for of_lane in memory.elements]

    def decide(self) -> Verdict:
        comparison, decider = self._comparison, self._comparison.decider
        (ours, our_results), (theirs, their_results) = map(self._follow, range(2))
        runs, bounds = (ours, theirs), comparison.options.bounds
        claims = [
            Claim(_part(a, lane), _part(b, lane), exceeding(lane, bounds))
            for a, b in zip(our_results, their_results, strict=True)
            for lane in self._signature.result.lanes
        ]
        traps, followed = comparison.trap_claims(runs), self._assuming & ~(ours.cut | theirs.cut)
        model = decider.counterexample(traps, followed)
        followed &= ~ours.traps
        distinct = one_of_each_form(claims, decider.work) if followed is TRUE else claims
        model = model or decider.counterexample(distinct, followed)
        if model is None:
            limits = ["in each lane of a whole warp"] if self.lanes > 1 else []
            proved = comparison.proved(runs, self._assuming, limits)
            bits = sum(leaf.width for leaf in inputs_of(chain(*self.arguments)))
            return (
                proved._replace(method="exhaustive") if decider.most_swept_bits >= bits else proved
            )
        return comparison.with_parting(self._replay(model), runs, claims, model)

    def _replay(self, model: Model) -> Differs:
        comparison, (layouts, result, _) = self._comparison, self._signature
        shown = []
        for position, (layout, start) in enumerate(zip(layouts, self._starts, strict=False)):
            numbers = (model[of_lane[position]] for of_lane in self.arguments)
            raws = [np.frombuffer(n.to_bytes(layout.size, "little"), np.uint8) for n in numbers]
            array = np.tile(np.concatenate(raws), _CAPACITY // self.lanes)
            self._inputs.contents[start : start + len(array)] = array
            values = list(map(layout.show, raws))
            by_lane = values[0] if len(set(values)) == 1 else f"by lane, {', '.join(values)}"
            shown.append(f"{comparison.options.name_of(position, len(layouts))}: {by_lane}")
        shown += host_constants.enter(model, [program.module for program in comparison.programs])
        endings = comparison.emulate(self._launch, [self._outputs])

        def results(thread: int) -> tuple[str, str]:
            raws = (
                e.contents[self._outputs][thread * result.size :][: result.size] for e in endings
            )
            a, b = (e.fault or result.show(raw) for e, raw in zip(endings, raws, strict=True))
            return a, b

        if comparison.faults_differ(endings):
            return Differs(shown, "", results(0), "")
        for lane in result.lanes:
            if found := comparison.mismatch(endings, self._outputs, lane, result.size):
                thread = found.offset // result.size
                where = f"thread {thread}" if thread or self.lanes > 1 else ""
                return Differs(shown, where, results(thread), found.error)
        raise Unfinished(f"{NOT_REPLAYED}; if it depends on the launch's shape, compare kernels")


class _Elements(host_constants.LaunchMemory):
    """Each lane sees its element of each array, and can read the module's variables."""

    def __init__(self, run: Run, launch: Launch, thread: AnyThread, functions: _Functions) -> None:
        super().__init__(run, launch, any_window, {})
        self._thread, self._arrays = thread, functions.arrays
        self.elements = [list(map(self._region_of, values)) for values in functions.arguments]
        for of_lane in self.elements:
            of_lane.append(Region(run, self._arrays[-1][1], lambda _: run.undefined()))
        self._indices = [
            threads.BLOCK[0].zext(32) * threads.BLOCK_SHAPE[0].zext(32) + index
            for index in thread.special(Special.THREAD_X)
        ]
        places = threads.THREAD[0], threads.WARP, threads.BLOCK[0]
        self._first = {leaf: leaf.like(0) for leaf in (*places, any_window(Special.CLUSTER_RANK))}
        self._stride = 0

    def _region_of(self, value: Expr) -> Region:
        words = value.zext(-(-value.width // 32) * 32).split(32)
        return Region(self.run, value.width // 8, words.__getitem__)

    def constant(self, bank: int, offset: int) -> Expr:
        varying = None if bank else self._thread.driver_constant(self.launch, offset)
        return super().constant(bank, offset) if varying is None else varying

    def locate(self, request: Request, writes: bool) -> tuple[Region, Expr]:
        if request.space is Space.SHARED:
            return self._in_shared(request)
        first = substitute([request.address], self._first)[0].value
        for (start, size), region in zip(self._arrays, self.elements[request.lane], strict=True):
            if first is not None and start <= first < start + size * _CAPACITY:
                offset = first - start - size * request.lane
                element = self._indices[request.lane].zext(64) * size + (start + offset)
                self._require(request, request.address.eq(element))
                return region, const(offset)
        if writes or request.space is not Space.GLOBAL:
            raise Unfinished("it writes to memory; compare kernels instead")
        self.run.limits[host_constants.FIRST_VALUES] = None
        return super().locate(request, writes)

    def _require(self, request: Request, truth: Expr) -> None:
        self.run.faults |= self.run.conditions.truth(request.condition) & ~truth

    def _in_shared(self, request: Request) -> tuple[Region, Expr]:
        """Each warp must use the first warp's addresses, moved by its number times one stride.

        What the warp has not written is undefined, so it does not matter who else writes there.
        """
        if len(self.elements) == 1:
            raise NeedsWarp
        address = request.address & IN_WINDOW
        if not self._stride:
            self._stride = Model({threads.WARP: 1})[address] - Model()[address]
            size = self.launch.native.shared_bytes - (_MOST_WARPS - 1) * self._stride
            if self._stride < _WIDEST_ACCESS or self._stride % _WIDEST_ACCESS or size <= 0:
                raise Unfinished(_SHARED_BY_WARPS)
            self.shared = Region(self.run, size, lambda _: self.run.undefined())
        (offset,) = substitute([address], self._first)
        self._require(request, address.eq(threads.WARP.zext(32) * self._stride + offset))
        return self.shared, offset

    def require_no_overlap(self) -> None:
        written, step = set(self.shared.written), self._stride // 4
        if any(word + warp * step in written for word in written for warp in range(1, _MOST_WARPS)):
            raise Unfinished(_SHARED_BY_WARPS)
