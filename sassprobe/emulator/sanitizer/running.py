"""Running a launch under the sanitizer."""

from __future__ import annotations

import math
import mmap
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sassprobe._limits import EMULATED_BYTES, SANITIZED_INSTRUCTIONS
from sassprobe.emulator import running
from sassprobe.emulator.constants import asks_for_reserved_shared, groups_scratch
from sassprobe.emulator.faults import KernelFault
from sassprobe.emulator.launch import Launch
from sassprobe.emulator.module import Module
from sassprobe.emulator.native.compiler import Instance
from sassprobe.emulator.native.jit import jit
from sassprobe.emulator.native.language import U32, size_of, view
from sassprobe.emulator.program import Program
from sassprobe.emulator.sanitizer import events, state
from sassprobe.emulator.sanitizer.arena import HEADROOM
from sassprobe.emulator.sanitizer.arrays import Arrays
from sassprobe.emulator.sanitizer.findings import Finding, Reader, distinct
from sassprobe.emulator.sanitizer.sites import Sites
from sassprobe.emulator.sanitizer.source_types import SourceTypes
from sassprobe.emulator.sanitizer.translation import Sanitizing
from sassprobe.emulator.state import LANES
from sassprobe.errors import Unfinished
from sassprobe.sass.geometry import Geometry, Shape
from sassprobe.sass.kinds import Copy, InstructionKind, MBarrier, Mma, Proxy

_MOST_SAMPLED = 1 << 16  # clusters
_MOST_ORDERS = 5  # beside the usual one
_MOST_BYTES = state.LINK_BYTES << 32
_NO_RESERVE = 0x4000  # mmap's flag: only the pages that are touched count against the system


class Outcome(NamedTuple):
    findings: list[Finding]
    blocks_run: int  # all that started; a fault ends the launch
    blocks: int
    instructions: int
    unfinished: str = ""  # why it stopped early, if it had found something by then
    lacks_types: bool = False  # which would tell whether what it stored was only padding
    doubts_arrays: bool = False  # whose overrun only unoptimised code would show

    @property
    def is_sample(self) -> bool:
        return self.blocks_run < self.blocks


class SanitizedProgram(Program):
    def __init__(self, module: Module) -> None:
        self.sites = Sites(module)
        self.debug_cubin = module.cubin.data  # or a build of the same source that has its types
        self.gaps: Mapping[str, int] = {}  # the bytes that were added to static shared arrays
        super().__init__(module, partial(Sanitizing, self.sites))


def sanitize(launch: Launch, may_sample: bool = True, share: float = 1) -> Outcome:
    """Its program must be a SanitizedProgram. Raises Unfinished if it stops with nothing found.

    A sample has this share of the usual size.
    """
    enough = share * SANITIZED_INSTRUCTIONS.value if may_sample else math.inf
    count, memory = launch.native.count, launch.module.memory
    if not launch.module.survey(launch.kernel).may_wait:
        order = _by_priority(launch.geometry.clusters) if may_sample else range(count)
        return _in_order(launch, order, enough)
    if not 1 < count <= _MOST_SAMPLED:
        return _in_order(launch, range(count), enough)
    # What a thread learns from an atomic depends on which clusters came before it. So they run
    # in their usual order, and then again with others last.
    launch.module.allocate_variables()
    before = memory.snapshot()
    outcome = _in_order(launch, range(count), enough)
    if outcome.findings or outcome.is_sample:
        return outcome
    after = memory.snapshot()
    if not after.keys() <= before.keys():  # what malloc gave cannot be taken back
        return outcome
    spent = outcome.instructions
    try:
        for late in _latecomers(launch):
            memory.restore(before)
            again = Launch(launch.program, launch.kernel, launch.parameters, launch.geometry)
            order = [*range(late), *range(late + 1, count), late]
            other = _in_order(again, order, enough)
            if other.findings:
                return outcome._replace(findings=other.findings)
            spent += other.instructions
            if spent > enough:
                break
    finally:
        memory.restore(after)
    return outcome


def _latecomers(finished: Launch) -> list[int]:
    """The first to make each store to global memory, and the first to arrive at each counter."""
    count = finished.native.count
    if count * _warps(finished.geometry) > running.MOST_RESIDENT_WARPS:
        return [count - 2]  # they cannot all be resident while they wait for an earlier one
    sanitizer = state.Sanitizer(finished.native.watch)
    storers = view(sanitizer.first_storer.address, finished.module.code_size, U32)
    openers = [sanitizer.openers[number] for number in range(sanitizer.opener_count)]
    tickets = dict.fromkeys([0, *sorted((storers[storers > 0] - 1).tolist()), *openers])
    return [ticket for ticket in tickets if ticket != count - 1][:_MOST_ORDERS]


def _in_order(launch: Launch, chosen: Sequence[int], enough: float) -> Outcome:
    assert isinstance(launch.program, SanitizedProgram)
    sites, geometry, native = launch.program.sites, launch.geometry, launch.native
    if not isinstance(chosen, range):
        launch.choose(chosen)
    capacity = min(EMULATED_BYTES.value + HEADROOM, _MOST_BYTES)
    memory = np.frombuffer(mmap.mmap(-1, capacity, mmap.MAP_PRIVATE | _NO_RESERVE), np.uint8)
    sanitizer = _attach(launch, sites, memory.ctypes.data, capacity)
    arrays = Arrays(launch, launch.module.cubin.ptx, launch.program.gaps)
    arrays.watch(sanitizer)

    def found(types: SourceTypes | None) -> list[Finding]:
        return distinct(list(Reader(launch, sanitizer, sites, arrays, chosen, types).findings()))

    def has_failed() -> bool:
        return bool(sanitizer.finding_count) and any(one.is_certain for one in found(None))

    stop: KernelFault | Unfinished | None = None
    instructions = 0
    try:
        instructions = running.run(launch, 1, enough, has_failed)
    except (KernelFault, Unfinished) as error:
        stop = error
    types = SourceTypes.of(launch.program.debug_cubin) if sanitizer.leaks else None
    findings = found(types)
    if isinstance(stop, KernelFault):
        findings.append(Finding.of_fault(stop))
    elif stop and not findings:
        raise stop
    size = math.prod(geometry.cluster_shape)
    started = min(native.taken[0], len(chosen)) if stop else native.count
    unfinished = str(stop) if isinstance(stop, Unfinished) else ""
    lacks_types = bool(sanitizer.leaks) and types is None
    blocks = math.prod(geometry.grid)
    doubts = lacks_types, arrays.are_in_doubt(sanitizer)
    return Outcome(findings, started * size, blocks, instructions, unfinished, *doubts)


def _attach(launch: Launch, sites: Sites, arena: int, capacity: int) -> state.Sanitizer:
    module, geometry = launch.module, launch.geometry
    sanitizer = launch.arena.new(state.Sanitizer)
    sanitizer.arena, sanitizer.capacity = arena, capacity
    sanitizer.used = state.LINK_BYTES  # no link is 0
    sanitizer.regions = launch.arena.pointer(8 * module.memory.regions)
    sanitizer.findings = launch.arena.pointer(2 * state.MOST_FINDINGS * state.FINDING_BYTES).address
    sanitizer.bounds = launch.arena.pointer(size_of(state.Bounds) * module.code_size)
    sanitizer.seeds_swap = launch.arena.pointer(module.code_size)
    sanitizer.first_storer = launch.arena.pointer(4 * module.code_size)
    sanitizer.first_unwritten = launch.arena.pointer(16 * module.code_size)
    survey = module.survey(launch.kernel)
    kinds = survey.kinds
    if launch.reserved_shared and asks_for_reserved_shared(survey.operands, module.arch):
        sanitizer.tile_barriers = groups_scratch(launch.reserved_shared)
    else:
        sanitizer.shared_floor, sanitizer.tile_barriers = launch.native.shared_start, -1
    sanitizer.has_proxy = any(map(_uses_async_proxy, kinds))
    sanitizer.has_clusters = math.prod(geometry.cluster_shape) > 1
    sanitizer.has_shared_flags = sites.has_shared_flags(launch.kernel)
    is_asynchronous = sanitizer.has_proxy or any(isinstance(k, Copy | MBarrier) for k in kinds)
    sanitizer.clock_rows = _clock_rows(geometry, bool(is_asynchronous))
    sanitizer.clock_tickets = -(-launch.native.count // LANES) * LANES
    launch.warp_bytes, launch.native.watch = state.WARP_BYTES, sanitizer.address
    launch.native.observer = jit().function(Instance(events.observe), module.toolkit.cache)
    return sanitizer


def _uses_async_proxy(kind: InstructionKind) -> bool:
    return (
        kind.is_asynchronous
        if isinstance(kind, Mma)
        else isinstance(kind, Copy) and kind.proxy is Proxy.ASYNC
    )


def _warps(geometry: Geometry) -> int:
    """In a cluster."""
    return -(-geometry.block.threads // LANES) * math.prod(geometry.cluster_shape)


def _clock_rows(geometry: Geometry, is_asynchronous: bool) -> int:
    warps = _warps(geometry)
    return warps * state.AGENTS_OF_A_WARP + state.MBARRIER_ROWS if is_asynchronous else warps


def _by_priority(clusters: Shape) -> list[int]:
    """The grid's corners, where tails are; then an even spread of clusters, with neighbours."""
    count, (x, y, z) = math.prod(clusters), clusters
    corners = [i + x * (j + y * k) for k in (0, z - 1) for j in (0, y - 1) for i in (0, x - 1)]
    # Multiples of the golden ratio fall evenly, however many of them are taken.
    spread = (np.arange(min(count, _MOST_SAMPLED // 4)) * 0.6180339887498949 % 1 * count).astype(
        np.int64
    )
    centres = np.concatenate([[0, count - 1], corners, spread])
    near = (centres[:, None] + np.array([0, 1, x, x * y])).ravel() % count
    everything = np.arange(count if count <= _MOST_SAMPLED else 0)
    return list(dict.fromkeys(np.concatenate([centres[:10], near, everything]).tolist()))
