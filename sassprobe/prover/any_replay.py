"""From a counterexample for one thread of any launch to a launch that the emulator can run."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from sassprobe.backends.layouts import Lane, edge_values
from sassprobe.emulator.memory import Allocation
from sassprobe.emulator.state import LANES
from sassprobe.ir.expr import Expr, Op, const, inputs_of, substitute, walk
from sassprobe.prover import threads
from sassprobe.prover.any_memory import AnyMemory, Reach, is_global_load, parameter
from sassprobe.prover.claims import Claim
from sassprobe.prover.comparison import NOT_REPLAYED, Comparison, Ending
from sassprobe.prover.native import Row
from sassprobe.prover.number_types import NumberTypes
from sassprobe.prover.terms import Model, all_of, any_of
from sassprobe.prover.threads import in_known_launch
from sassprobe.prover.verdicts import Differs
from sassprobe.sass.attributes import Parameter
from sassprobe.sass.geometry import Geometry
from sassprobe.sass.kinds import Space
from sassprobe.sass.launch import Block
from sassprobe.sass.names import qualified_name

_BUFFER_BYTES, _USED_BYTES = 4 << 20, 1 << 18  # the rest is for the other threads
_FILLED_BYTES = 8 << 10
_DYNAMIC_SHARED = 16 << 10
_FACTOR = 1.5
# Of the data in each replay. An update in place, such as a clamp, leaves most small values alone.
_SCALES = 0, 1, -1000, 1000, math.inf
_MARK = 0xA5
_SMALL = 0xFF  # a mask for integer arguments, which are mostly sizes
OTHER_WORK = "their threads store in different ways; give a launch"
TOO_LARGE = (
    "their threads differ, but in no launch that is small enough to replay; buffers that "
    "overlap or an index that overflows can do that, and a launch may settle it"
)

_Buffers = dict[int, Allocation]  # by the offset of the parameter that points at each


class Obligation(NamedTuple):
    claims: list[Claim]
    assuming: Expr


class Suspect(NamedTuple):
    """An obligation that failed."""

    posed: Obligation
    pose: Callable[[Expr], Expr]  # from a term that an instruction gave, to that in the claims


class KernelShape(NamedTuple):
    parameters: Sequence[Parameter]
    block: Block | None  # the only one that it allows
    most_threads: int


class Replayer:
    def __init__(
        self,
        comparison: Comparison,
        memories: Sequence[AnyMemory],
        shape: KernelShape,
        least_threads: int,
        types: NumberTypes,
    ) -> None:
        self._comparison, self._memories, self._shape = comparison, memories, shape
        self._least_threads, self._types = least_threads, types
        self._reaches = [reach for memory in memories for reach in memory.reaches]
        self._size = max((offset + size for offset, size in shape.parameters), default=0)
        self.obstacle = TOO_LARGE  # why it has shown no difference so far

    def difference(self, suspect: Suspect, is_thorough: bool) -> Differs | None:
        memory = self._comparison.cpu.memory
        buffers = {at: memory.allocate(_BUFFER_BYTES, self._name_at(at)) for at in self._pointers}
        try:
            for geometry in self._launches()[: None if is_thorough else 1]:
                if not (model := self._narrowed(suspect.posed, geometry, buffers)):
                    continue
                if self.obstacle == TOO_LARGE:
                    self.obstacle = NOT_REPLAYED + self._advice()
                for scale in _SCALES:
                    inputs = self._with_factors(model) if scale else model
                    if differs := self._replayed(suspect, geometry, buffers, inputs, scale):
                        return differs
            return None
        finally:
            for buffer in buffers.values():
                memory.free(buffer)

    def _advice(self) -> str:
        launches = (memory.launch for memory in self._memories)
        unset = (v for launch in launches for v in launch.module.unset_constants(launch.kernel))
        listed = ", ".join(sorted({qualified_name(variable.name) for variable in unset}))
        return f"{listed and f', with zeros in __constant__ {listed}'}; a launch may settle it"

    def _launches(self) -> list[Geometry]:
        """Those in which a counterexample is looked for, the plainest first."""
        most = min(self._shape.most_threads, 256)
        blocks = [
            Block(min(self._least_threads, most)),
            Block(most),
            Block(min(most, 32), max(most // 32, 1)),
        ]
        grids = [(1, 1, 1), (16, 1, 1), (4, 4, 4)]
        return [
            Geometry(grid, self._shape.block or block, _DYNAMIC_SHARED)
            for grid, block in zip(grids, blocks, strict=True)
        ]

    @cached_property
    def _pointers(self) -> list[int]:
        """The offsets of the parameters that move an address as far as they move themselves."""
        addresses = [reach.address for reach in self._reaches]
        leaves, samples = set(inputs_of(addresses)), self._comparison.decider.samples

        def is_pointer(high: Expr) -> bool:
            pairs = zip(substitute(addresses, {high: high + 1}), addresses, strict=True)
            return any(
                samples[(new - old).eq(1 << 32)].all() for new, old in pairs if new is not old
            )

        highs = {offset: parameter(offset + 4) for offset in range(0, self._size - 7, 8)}
        return [offset for offset, high in highs.items() if high in leaves and is_pointer(high)]

    def _name_at(self, offset: int) -> str:
        parameters = self._shape.parameters
        position, start = [(n, at) for n, (at, _) in enumerate(parameters) if at <= offset][-1]
        name = self._comparison.options.name_of(position, len(parameters))
        return name + (f"+{offset - start}" if offset > start else "")

    # Finding the input

    def _fixed(self, geometry: Geometry, buffers: _Buffers) -> dict[Expr, Expr]:
        """The inputs, narrowed to what this launch can have."""
        fixed = in_known_launch(geometry)
        sides = *geometry.block, *geometry.grid, -(-geometry.block.x // LANES)
        for leaf, side in zip((*threads.THREAD, *threads.BLOCK, threads.WARP), sides, strict=True):
            fixed[leaf] = leaf & (1 << side.bit_length() - 1) - 1
        fixed[threads.LANE] = fixed[threads.THREAD[0]].bits(0, threads.LANE.width)
        for offset, buffer in buffers.items():
            low, high = const(buffer.address, 64).split(32)
            fixed[parameter(offset)], fixed[parameter(offset + 4)] = low, high
        return fixed

    def _small_integers(self) -> dict[Expr, Expr]:
        small = {}
        for offset, size in self._shape.parameters:
            if size in (4, 8) and not self._types.lane_of(low := parameter(offset)).mantissa:
                small[low] = low & _SMALL
                small |= {parameter(offset + 4): const(0)} if size == 8 else {}
        return small

    def _narrowed(self, failed: Obligation, geometry: Geometry, buffers: _Buffers) -> Model | None:
        """A counterexample within this launch, with small sizes if a sample has them."""
        decider, fixed = self._comparison.decider, self._fixed(geometry, buffers)
        places = [*buffers.values(), *self._comparison.variables.values()]

        def is_safe(reach: Reach) -> Expr:
            spans = (
                (reach.address - p.address).lt(min(len(p.contents), _USED_BYTES)) for p in places
            )
            return ~reach.happens | (any_of(spans) & (reach.address & reach.bytes - 1).eq(0))

        assuming = failed.assuming & all_of(map(is_safe, self._reaches))
        fails = assuming & any_of(claim.fails for claim in failed.claims)
        plainer = self._small_integers() | fixed
        if decider.samples.witness(decider.plain(substitute([fails], plainer)[0])) is not None:
            attempts = [plainer, fixed]
        else:
            attempts = [fixed]
        for narrowing in attempts:
            claims = [c.with_sides(substitute(c[:2], narrowing)) for c in failed.claims]
            if found := decider.counterexample(claims, substitute([assuming], narrowing)[0]):
                inputs = found.inputs | {leaf: found[value] for leaf, value in narrowing.items()}
                return Model(inputs, found.applications)
        return None

    def _with_factors(self, model: Model) -> Model:
        """A float that the counterexample leaves open must not be 0, which could hide a store."""
        factors = {}
        for offset, size in self._shape.parameters:
            if (lane := self._types.lane_of(parameter(offset))).mantissa:
                value = lane.to_bits(np.full(-(-size // lane.size), _FACTOR)).tobytes()
                for at in range(0, size, 4):
                    word = int.from_bytes(value[at : at + 4], "little")
                    factors[parameter(offset + at)] = word
        return Model(factors | model.inputs, model.applications)

    # Running it

    def _replayed(
        self, suspect: Suspect, geometry: Geometry, buffers: _Buffers, model: Model, scale: float
    ) -> Differs | None:
        """Buffers hold random numbers of that scale, where the counterexample leaves them open."""
        comparison, allocations = self._comparison, list(buffers.values())
        words = [model[parameter(offset)] for offset in range(0, self._size, 4)]
        parameters = np.array(words, "<u4").tobytes()[: self._size]
        x, y, z = (model[leaf] for leaf in threads.BLOCK)
        shown = [
            f"block {_text((x, y, z))} of a grid of {_text(geometry.grid)}, "
            f"with {_text(geometry.block)} threads",
            *self._scalars(parameters, buffers),
            *self._enter(model, suspect.posed, allocations, scale),
        ]
        block = x + geometry.grid[0] * (y + geometry.grid[1] * z)
        launch = partial(comparison.new_launch, parameters=parameters, geometry=geometry)
        endings = comparison.emulate(partial(launch, block=block), allocations)
        differs = self._difference_between(endings, shown, model)
        if differs and geometry.grid != (1, 1, 1) and not comparison.options.has_one_ptx:
            whole = comparison.emulate(launch, allocations)
            # Only the one block's accesses are known to stay within the buffers.
            if not any(ending.fault for ending in whole):
                differs = self._difference_between(whole, shown, model)
                self.obstacle = self.obstacle if differs else OTHER_WORK
        return differs and self._with_parting(differs, suspect, model)

    def _difference_between(
        self, endings: Sequence[Ending], shown: list[str], model: Model
    ) -> Differs | None:
        if self._comparison.faults_differ(endings):
            a, b = (ending.fault or "no fault" for ending in endings)
            return Differs(shown, "", (a, b), "")
        for allocation in endings[0].contents:
            lane = self._stored_lane(allocation, model)
            if found := self._comparison.mismatch(endings, allocation, lane):
                output = f"{allocation.name}[{found.offset // lane.size}]"
                return Differs(shown, output, found.results, found.error)
        return None

    def _with_parting(self, differs: Differs, suspect: Suspect, model: Model) -> Differs:
        runs = copy(self._memories[0].run), copy(self._memories[1].run)
        for run in runs:
            origins, run.origins = run.origins, {}
            for term, pc in origins.items():
                run.origins.setdefault(suspect.pose(term), pc)
        claims = suspect.posed.claims[::-1]
        differs = self._comparison.with_parting(differs, runs, claims, model)
        terms = walk(side for claim in claims for side in claim[:2])
        if all(term.op is not Op.APPLY or is_global_load(term) for term in terms):
            return differs
        # The prover chose what other threads hand to this one, so its values are not the launch's.
        a, b = (place and place._replace(value="") for place in differs.parting)
        return differs._replace(parting=(a, b))

    def _scalars(self, parameters: bytes, buffers: _Buffers) -> Iterator[str]:
        for offset, size in self._shape.parameters:
            if offset not in buffers or size > 8:
                lane = self._types.lane_of(parameter(offset))
                yield f"{self._name_at(offset)}: {_shown(parameters[offset : offset + size], lane)}"

    def _enter(
        self, model: Model, failed: Obligation, buffers: list[Allocation], scale: float
    ) -> list[str]:
        """Put what a counterexample reads into the buffers, and describe it."""
        roots = [failed.assuming, *(side for claim in failed.claims for side in claim[:2])]
        roots += (reach.address for reach in self._reaches)
        needed = dict.fromkeys(filter(is_global_load, walk(roots)))
        shown = []
        for number, buffer in enumerate(buffers):
            buffer.contents[:] = 0
            if scale and (lane := self._read_lane(buffer, model)):
                buffer.contents[:_FILLED_BYTES] = _random_bytes(lane, scale, seed=number)
                drawn = "edge values" if math.isinf(scale) else "random numbers"
                shown.append(f"{buffer.name}: {drawn}, but for any that follow")
            elif abs(scale) > 1:  # or a store of zero would not show
                buffer.contents[:_FILLED_BYTES] = _MARK
                shown.append(f"{buffer.name}: filled with the byte {_MARK:#x}")
            places = {}
            for load in needed:
                if (offset := _offset_in(buffer, model[load.args[1]])) is not None:
                    size, lane = load.detail.bytes, self._types.lane_of(load)
                    value = model[load].to_bytes(size, "little")
                    buffer.contents[offset : offset + size] = list(value)
                    for at in range(offset, offset + size, lane.size):
                        places[at - at % lane.size] = lane
            for offset, lane in sorted(places.items()):
                value = buffer.contents[offset:][: lane.size].tobytes()
                shown.append(f"{buffer.name}[{offset // lane.size}]: {_shown(value, lane)}")
        return shown

    def _read_lane(self, buffer: Allocation, model: Model) -> Lane | None:
        """The type of the numbers that the kernel reads from it, if it reads any."""
        for load in filter(is_global_load, self._types.terms):
            if _offset_in(buffer, model[load.args[1]]) is not None:
                return self._types.lane_of(load)
        return None

    def _stored_lane(self, buffer: Allocation, model: Model) -> Lane:
        for event in self._memories[0].events:
            if (
                event.kind[0] is Space.GLOBAL
                and _offset_in(buffer, model[event.address]) is not None
            ):
                lane = self._types.lane_of(event.value)
                if len(buffer.contents) % lane.size == 0:
                    return lane
        return Lane("u", 1 if len(buffer.contents) % 4 else 4)


def _random_bytes(lane: Lane, scale: float, seed: int) -> Row:
    """An infinite scale stands for edge values."""
    random, count = np.random.default_rng(seed), _FILLED_BYTES // lane.size
    if math.isinf(scale):
        edges = np.array(edge_values(lane.kind, lane.size), f"u{lane.size}")
        return random.choice(edges, count).view(np.uint8)
    numbers = random.normal(size=count)
    if not lane.mantissa:  # they may be indices, so at first they are small and not negative
        numbers = np.abs(8 * numbers).astype(int) + (scale != 1)
    return lane.to_bits(scale * numbers).view(np.uint8)


def _offset_in(buffer: Allocation, address: int) -> int | None:
    offset = address - buffer.address
    return offset if 0 <= offset < min(len(buffer.contents), _USED_BYTES) else None


def _text(shape: Sequence[int]) -> str:
    return ",".join(map(str, shape))


def _shown(value: bytes, lane: Lane) -> str:
    if len(value) not in (1, 2, 4, 8):
        return value.hex(" ", -4)
    fitting = lane if lane.size == len(value) else Lane("i", len(value))
    shown = fitting.show(np.frombuffer(value, f"<u{len(value)}"))
    if fitting.kind == "i" and len(value) < 4 and value[-1] >> 7:
        return f"{shown}, or {int.from_bytes(value, 'little')} if unsigned"
    return shown
