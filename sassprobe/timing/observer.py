"""A back end that emulates only a sample of each launch, and keeps what it saw."""

from __future__ import annotations

import math
import mmap
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassprobe.backends.buffers import Buffer, FlatBuffer, bytes_of
from sassprobe.backends.cpu import Cpu, CpuAllocation, Metered
from sassprobe.backends.protocol import Fault, Queue
from sassprobe.emulator import running
from sassprobe.emulator.faults import KernelFault
from sassprobe.emulator.launch import Launch
from sassprobe.emulator.module import Module
from sassprobe.emulator.native.compiler import Instance
from sassprobe.emulator.native.jit import jit
from sassprobe.emulator.native.language import Arena, Pointer, size_of
from sassprobe.emulator.program import Program
from sassprobe.emulator.state import BUFFER_START, LANES
from sassprobe.emulator.survey import Survey
from sassprobe.errors import InputError, Unfinished
from sassprobe.isa.banks import SECTOR_BYTES
from sassprobe.measure.launches import array_of
from sassprobe.rules.launches import ELEMENT_BYTES, Array
from sassprobe.sass.data import GLOBAL_ZEROED
from sassprobe.sass.geometry import Geometry
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.kinds import Access, Mma, Space
from sassprobe.sass.operation import Operation
from sassprobe.timing import recording, sampling
from sassprobe.timing.polls import is_poll, without_retries
from sassprobe.timing.recording import (
    EXAMPLES,
    MOST_TOUCHES,
    PAGE_BYTES,
    PATH_LENGTH,
    REGION_SHIFT,
    Recorder,
)
from sassprobe.timing.sample import EXAMPLE, TALLY, TOUCH, Sample, SampledBlock, Site
from sassprobe.toolkit.discover import Toolkit

_PATTERN_PAGES = 509  # a prime, so that the pattern does not repeat with a kernel's stride
_BOUND_INDICES = ". If a buffer holds indices, give their range, as in i32[4096]=0..999"
_SET_VARIABLES = ". If the host sets a variable that it reads, a problem can `set_variable`"
_MOST = 0.85  # of some sectors, which is as good as all of them
_GREEDY = 3  # times any other block's work
_NO_RESERVE = 0x4000  # mmap's flag: only the pages that are touched count against the system
_PRODUCTS_PER_STEP = 128  # of an MMA, which take as long to emulate as one plain instruction


def _untouched(count: int, dtype: Any = np.uint8) -> NDArray[Any]:
    size = max(count, 1) * np.dtype(dtype).itemsize
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE | _NO_RESERVE), dtype)


class _RecordingProgram(Program):
    def __init__(self, module: Module) -> None:
        super().__init__(module, recording.Recording)


class Observer(Cpu):
    program_type = _RecordingProgram
    _samples: list[Sample] | None = None
    _has_wild_integers = False

    def __init__(self, toolkit: Toolkit, metered: Metered = lambda run: run()) -> None:
        super().__init__(toolkit, metered)
        self._arena = Arena()
        self._regions = self._arena.pointer(self.memory.regions * size_of(recording.Region))

    def _region(self, number: int) -> recording.Region:
        return recording.Region(self._regions.address + number * size_of(recording.Region))

    def described(self, array: Array, seed: int) -> Buffer:
        """A buffer of `--args`. Only the pages that the sample touches are ever filled."""
        element = ELEMENT_BYTES[array.type]
        size = array.length * element
        self._has_wild_integers |= array.type[0] in "iu" and not array.span
        pages = -(-size // PAGE_BYTES)
        if size > BUFFER_START:
            raise Unfinished(f"the CPU has no buffers of over {BUFFER_START >> 30} GiB")
        held = self.memory.adopt(_untouched(pages * PAGE_BYTES)[:size], "a buffer")
        held.element_bytes = element
        region = self._region(held.region)
        region.pattern_pages = max(1, min(pages, _PATTERN_PAGES))
        pattern = array_of(
            array._replace(length=region.pattern_pages * PAGE_BYTES // element), seed
        )
        region.pattern = self._arena.holding(bytes_of(pattern)).address
        region.is_filled = self._arena.pointer(pages)
        return FlatBuffer(CpuAllocation(held), array.length, pattern.dtype)

    def sample_of(self, launch: Queue) -> Sample:
        """Other launches run whole, as those by which a problem function prepares this one."""
        samples: list[Sample] = []
        self._samples = samples
        try:
            launch()
        finally:
            self._samples = None
        return samples[0]

    def execute(self, program: Program, symbol: str, parameters: bytes, geometry: Geometry) -> None:
        if self._samples is None:
            super().execute(Program(program.module), symbol, parameters, geometry)
            return
        for allocation in self.memory:
            self._region(allocation.region).end = 0
        start = partial(Launch, program, symbol, parameters, geometry)
        watched = _WatchedLaunch(start, self._regions, self.metered)
        survey = program.module.survey(symbol)
        try:
            blocks = sampling.sample_blocks(watched.geometry.clusters, watched.run)
        except KernelFault as fault:
            if fault.kind == "bad-sync" and survey.communicates:
                raise Unfinished(
                    f"its blocks wait for each other, so a sample of them cannot finish ({fault})"
                ) from None
            may_index = self._has_wild_integers and fault.kind == "out-of-bounds"
            message = f"the launch faults: {fault}{_BOUND_INDICES * may_index}"
            module = program.module
            if module.unset_constants(symbol) or GLOBAL_ZEROED in module.data.sections:
                raise InputError(f"{message}{_SET_VARIABLES}") from None
            raise Fault(message) from None
        sample = watched.sample(blocks, self._spans(blocks, math.prod(watched.geometry.clusters)))
        has_queue = _takes_from_a_queue(blocks, survey)
        unset = tuple(variable.name for variable in program.module.unset_constants(symbol))
        self._samples.append(sample._replace(has_queue=has_queue, unset_constants=unset))

    def _spans(self, blocks: Sequence[SampledBlock], count: int) -> dict[int, int]:
        """From a buffer's first touched sector to its last, unless the sample shows otherwise."""
        has_last = any(block.number == count - 1 for block in blocks)
        is_logged = all(len(block.touches) < MOST_TOUCHES for block in blocks)
        by_block = np.concatenate([np.unique(block.touches["sector"]) for block in blocks])
        spans = {}
        for held in self.memory:
            if not (region := self._region(held.region)).end:
                continue
            span = region.end - region.start
            touched = by_block[by_block >> REGION_SHIFT == held.region]
            distinct = len(np.unique(touched))
            # Blocks that take their places from a counter fill just the buffer's start.
            is_packed = distinct > _MOST * span and distinct > _MOST * len(touched)
            if is_logged and len(touched) > _MOST * len(blocks) * distinct:
                span = distinct  # all blocks have the same ones, however far apart those lie
            elif is_packed or not has_last:
                span = -(-len(held.contents) // SECTOR_BYTES)
            spans[held.region] = span
        return spans


def _takes_from_a_queue(blocks: Sequence[SampledBlock], survey: Survey) -> bool:
    takes = any(
        isinstance(kind, Access) and kind.atomic and kind.returns and kind.space is not Space.SHARED
        for kind in survey.kinds
    )
    first, *others = (block.work for block in blocks)
    return takes and bool(others) and first > _GREEDY * max(others)


class _WatchedLaunch:
    def __init__(self, start: partial[Launch], regions: Pointer[Any], metered: Metered) -> None:
        self._metered = metered
        launch = start()
        launch.free()
        self._start, self._launch, self.geometry = start, launch, launch.geometry
        self._warps = -(-self.geometry.block.threads // LANES) * math.prod(
            self.geometry.cluster_shape
        )
        self._sites: dict[int, Site] = {}
        self._code = _Code(launch.module)

        size = launch.module.code_size
        self._tallies, self._seen = _untouched(size, TALLY), _untouched(size, np.int64)
        self._paths = _untouched(self._warps * PATH_LENGTH, np.uint32).reshape(self._warps, -1)
        self._lengths = np.zeros(self._warps, np.int64)
        self._touches = _untouched(MOST_TOUCHES + LANES, TOUCH)
        self._examples = _untouched(size * EXAMPLES, EXAMPLE).reshape(size, EXAMPLES)
        self._recorder = recorder = launch.arena.new(Recorder)
        for name in ("tallies", "seen", "paths", "lengths", "touches", "examples"):
            setattr(recorder, name, getattr(self, f"_{name}").ctypes.data)
        recorder.regions = regions
        self._observe = jit().function(Instance(recording.observe), launch.module.toolkit.cache)

    def run(self, number: int) -> SampledBlock:
        launch, recorder = self._start(), self._recorder
        launch.choose([number])
        launch.native.watch, launch.native.observer = recorder.address, self._observe
        recorder.touched = recorder.request = 0
        self._lengths[:] = 0
        self._metered(partial(running.run, launch))

        for pc in np.flatnonzero(self._tallies["executed"]).tolist():
            if pc not in self._sites:
                self._sites[pc] = self._code.site(pc)
        polls = [pc for pc, site in self._sites.items() if is_poll(site.operation)]
        paths = [self._path(warp, polls) for warp in range(self._warps)]
        pcs = np.flatnonzero(self._tallies["executed"] > 0)
        tallies = self._tallies[pcs]
        self._tallies[list(self._sites)] = 0

        steps = np.ones(len(self._tallies))
        steps[pcs] = [_steps_of(self._sites[pc]) for pc in pcs.tolist()]
        works = [steps[path].mean() * n for path, n in zip(paths, self._lengths, strict=True)]
        busiest = int(np.argmax(works))
        return SampledBlock(
            number,
            pcs,
            tallies,
            self._touches[: min(recorder.touched, MOST_TOUCHES)].copy(),
            paths[busiest],
            int(self._lengths[busiest]),
            float(sum(works)),
            float(sum(works) / len(works) / works[busiest]),
        )

    def _path(self, warp: int, polls: list[int]) -> NDArray[np.uint32]:
        """Its retries are taken out of the tallies and its length too."""
        length, size = self._lengths[warp], len(self._tallies)
        logged = self._paths[warp, :length]
        path = without_retries(logged, polls)
        if len(path) < len(logged):
            retries = np.bincount(logged, minlength=size) - np.bincount(path, minlength=size)
            retries = retries * length // len(logged)  # the log may have been cut short
            self._tallies["executed"] -= retries
            self._lengths[warp] -= retries.sum()
        return path

    def sample(self, blocks: Sequence[SampledBlock], spans: dict[int, int]) -> Sample:
        launch = self._launch
        ran = np.unique(np.concatenate([block.pcs for block in blocks])).tolist()
        examples = {pc: self._examples[pc, : self._seen[pc]].copy() for pc in ran if self._seen[pc]}
        (entry,) = launch.module.cubin.functions(launch.kernel.__eq__)
        return Sample(
            launch.kernel,
            launch.module.arch,
            self.geometry,
            entry.resources.registers or 0,
            launch.attributes.static_shared + self.geometry.shared,
            launch.native.local_bytes,
            {pc: self._sites[pc] for pc in ran},
            list(blocks),
            examples,
            spans,
        )


class _Code:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._controls: dict[str, Sequence[int]] = {}

    def site(self, pc: int) -> Site:
        symbol, _, instruction = self._module.locate(pc)
        if instruction is None:
            raise Unfinished("it calls printf or malloc, whose time is not known")
        if symbol not in self._controls:
            self._controls[symbol] = self._module.controls(symbol)
        control = self._controls[symbol][instruction.address // INSTRUCTION_BYTES]
        return Site(symbol, instruction, Operation.of(instruction), control)


def _steps_of(site: Site) -> float:
    kind = site.operation.kind
    return 1 + ((kind.products or 0) / _PRODUCTS_PER_STEP if isinstance(kind, Mma) else 0)
