"""One batch after another of `equals`: make the inputs, run both functions, compare the results."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sassprobe.backends.distances import Worst, worst_of
from sassprobe.backends.kernels import Kernel, LoadedCubin
from sassprobe.backends.layouts import Lane, Layout, read_layouts
from sassprobe.backends.protocol import Backend, Bytes, Fault
from sassprobe.backends.user_code import load_function
from sassprobe.errors import InputError
from sassprobe.isa.occupancy import WARP
from sassprobe.measure.inputs import SEED, Phase, domains_of, random_phase
from sassprobe.rules.launches import PythonFunction
from sassprobe.toolkit.process import default_jobs

if TYPE_CHECKING:
    from sassprobe.measure.equivalence import Equals

INDEX_BITS = 26  # as in support.cu
_KINDS = "ui?fb"  # as in support.cu
_BLOCK = 256
_MEMORY = 1 << 30
_EMULATED_BATCH, _HOST_BATCH, _HOST_SLICE = 1 << 20, 1 << 22, 1 << 17
_PILOT = 1 << 10  # inputs, by which the cost of all is estimated
_NUMPY_COST = 200  # a guess at a NumPy function's time for 32 inputs, in emulated instructions


class Example(NamedTuple):
    worst: Worst
    phase: Phase
    arguments: list[str]
    results: list[str]


class Faulted(Exception):
    def __init__(self, name: str, fault: Fault) -> None:
        super().__init__(f"{name} {fault.what}")
        self.place = fault.thread  # of its input in the batch, if that is known


def describe(module: LoadedCubin, kernel: str) -> tuple[list[Layout], Layout]:
    description = np.zeros(1 << 16, np.int32)
    Kernel(module, kernel).launch(description, grid=1, block=1)
    return read_layouts(description.tolist())


@lru_cache(maxsize=2)
def _support(backend: Backend, cubin: bytes) -> tuple[Kernel, Kernel]:
    module = LoadedCubin(backend, cubin)
    return Kernel(module, "sassprobe_fill"), Kernel(module, "sassprobe_compare")


def _row(lane: Lane, start: int, stride: int) -> tuple[int, ...]:
    """The start of support.cu's `Lane`."""
    return start + lane.offset, stride, lane.size, lane.bits, lane.mantissa, _KINDS.index(lane.kind)


def _numpy_function(named: PythonFunction, count: int) -> Callable[..., Any]:
    function = load_function(named)
    try:
        with suppress(ValueError):  # a ufunc may have no signature
            inspect.signature(function).bind(*range(count))
    except TypeError:
        raise InputError(f"{named} must take {count} argument(s), as the probe does") from None
    return function


class Trials:
    def __init__(self, module: LoadedCubin, job: Equals) -> None:
        self._backend, self._job = module.backend, job
        self._is_emulated = self._backend.processor == "cpu"
        self._arguments, self._result = describe(module, job.describe)
        if list(job.bounds) == ["ulp"] and not any(lane.mantissa for lane in self._result.lanes):
            raise InputError("`within N ulp` needs a floating-point result; for this use `abs`")
        self.domains = domains_of(self._arguments, job.ranges)
        self._kernels, self._on_host = [Kernel(module, job.apply)], None
        if isinstance(job.reference, str):
            self._kernels.append(Kernel(module, job.reference))
        else:
            self._on_host = _numpy_function(job.reference, len(self._arguments))
        self._fill, self._compare = _support(self._backend, job.support)

        sizes = [argument.size for argument in self._arguments]
        room = min(_MEMORY, self._backend.free_bytes() // 4) // (sum(sizes) + 2 * self._result.size)
        most = _HOST_BATCH if self._on_host else 1 << INDEX_BITS
        most = _EMULATED_BATCH if self._is_emulated else most
        self.capacity = min(1 << max(room, _PILOT).bit_length() - 1, most)
        self._starts = [self.capacity * size for size in accumulate(sizes, initial=0)]
        self._inputs = self._backend.allocate(self._starts[-1])
        self._outputs = [self._backend.allocate(self.capacity * self._result.size) for _ in "ab"]
        self._phase, self._count, self._grid = random_phase(self.domains, 0), 0, 0
        self._tables: dict[Phase, tuple[Any, Any]] = {}
        rows = [(*_row(lane, 0, self._result.size), *[0] * 7) for lane in self._result.lanes]
        self._result_lanes = self._fill.upload(np.array(rows, np.uint64))

    def instructions_of_a_warp(self) -> int:
        """What both functions cost the emulator, for 32 inputs."""
        self.fill(random_phase(self.domains, _PILOT), 0, _PILOT)
        before = self._backend.instructions
        with suppress(Faulted):  # every plan has these inputs, and so will meet it again
            self.run()
        counted = (self._backend.instructions - before) * WARP // _PILOT
        return counted + (_NUMPY_COST if self._on_host else 0)

    def _tables_for(self, phase: Phase) -> tuple[Any, Any]:
        """support.cu's `Lane` for each lane of the arguments, and the edge values."""
        rows: list[tuple[int, ...]] = []
        edges: list[int] = []
        for start, argument, domains in zip(
            self._starts, self._arguments, self.domains, strict=False
        ):
            for domain in domains:
                values = domain.edges_with(phase.constants)
                ranks = domain.ranks is not None, domain.ranks.start if domain.ranks else 0
                choice = *phase.modes[len(rows)], len(edges), len(values)
                rows.append(
                    (*_row(domain.lane, start, argument.size), *choice, *ranks, domain.size - 1)
                )
                edges += values
        lanes, table = (self._fill.upload(np.array(part, np.uint64)) for part in (rows, edges))
        return lanes, table

    def fill(self, phase: Phase, first: int, count: int) -> None:
        """Whole blocks run, so that warp-wide probes work; the surplus repeats the inputs."""
        if phase not in self._tables:
            self._tables[phase] = self._tables_for(phase)
        self._phase, self._count, self._grid = phase, count, -(-count // _BLOCK)
        lanes, edges = self._tables[phase]
        arguments = self._inputs.address, lanes, len(phase.modes), edges, first, count, SEED
        self._fill.bind(*arguments, grid=self._grid, block=_BLOCK)()

    def run(self) -> None:
        for kernel, output, name in zip(
            self._kernels, self._outputs, self._job.names, strict=False
        ):
            arguments = self._inputs.address, output.address, self.capacity
            try:
                kernel.launch(*arguments, grid=self._grid, block=_BLOCK)
            except Fault as fault:
                raise Faulted(name, fault) from None

    def compare(self) -> tuple[int, list[Example]]:
        """How many of the batch fail; and the first that does, and the worst."""
        if self._on_host:
            self._outputs[1].write(self._host_results(self._grid * _BLOCK))
        if self._is_emulated:  # equal bytes are the usual case, and far quicker to see here
            size = self._count * self._result.size
            ours, theirs = (output.read(0, size) for output in self._outputs)
            if np.array_equal(ours, theirs):
                return 0, []
        tally = np.array([self._count, 0, 0], np.uint64)
        bounds = (float(self._job.bounds.get(kind, -1)) for kind in ("ulp", "abs", "rel"))
        outputs = (output.address for output in self._outputs)
        arguments = *outputs, self._result_lanes, len(self._result.lanes), self._count, *bounds
        self._compare.launch(*arguments, tally, grid=self._grid, block=_BLOCK)
        first, worst, failures = map(int, tally)
        places = [first] if failures else []
        places += [~worst % (1 << INDEX_BITS)] if worst else []
        return failures, list(map(self._example, places))

    def _example(self, place: int) -> Example:
        result = self._result
        raws = [output.read(place * result.size, result.size) for output in self._outputs]
        lanes = zip(result.lanes, *map(result.columns, raws), strict=True)
        worsts = (worst_of(lane, ours, theirs, self._job.bounds) for lane, ours, theirs in lanes)
        worst = max(worsts, key=lambda candidate: candidate.badness)
        return Example(worst, self._phase, self.shown_input(place), list(map(result.show, raws)))

    def shown_input(self, place: int) -> list[str]:
        raws = zip(self._arguments, self._read_inputs(place, 1), strict=True)
        return [argument.show(raw) for argument, raw in raws]

    def _read_inputs(self, first: int, count: int) -> list[Bytes]:
        return [
            self._inputs.read(start + first * argument.size, count * argument.size)
            for start, argument in zip(self._starts, self._arguments, strict=False)
        ]

    def _host_results(self, count: int) -> Bytes:
        inputs, size = self._read_inputs(0, count), self._result.size
        results = np.zeros(count * size, np.uint8)

        def compute(first: int) -> None:
            assert self._on_host
            last = first + _HOST_SLICE
            values = [
                argument.to_numpy(raw[first * argument.size : last * argument.size])
                for argument, raw in zip(self._arguments, inputs, strict=True)
            ]
            with np.errstate(all="ignore"):
                self._result.from_numpy(self._on_host(*values), results[first * size : last * size])

        with ThreadPoolExecutor(default_jobs()) as pool:
            list(pool.map(compute, range(0, count, _HOST_SLICE)))
        return results
