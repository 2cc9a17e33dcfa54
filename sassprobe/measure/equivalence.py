"""`equals`: a `__device__` probe and its reference, on the same inputs.

Each runs in a kernel of its own. In one kernel the compiler could share their instructions, or
prove them equal and run neither.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pycuda.driver as cuda
from numpy.typing import NDArray

from sassprobe.backends.jobs import Answer, Equals, Suspects
from sassprobe.backends.kernels import GpuKernel, GpuModule, fault_of
from sassprobe.errors import InputError
from sassprobe.measure.distances import Worst, worst_of
from sassprobe.measure.inputs import SEED, Phase, domains_of, phases
from sassprobe.measure.layouts import Lane, Layout, read_layouts
from sassprobe.results import FAIL, PASS
from sassprobe.toolkit.process import default_jobs

_BLOCK = 256
_MEMORY = 1 << 30
_INDEX_BITS = 26  # as in support.cu
_HOST_CHUNK, _HOST_SLICE = 1 << 22, 1 << 17
_SEARCH_STEP = 1 << _INDEX_BITS // 2  # so two more runs narrow a trap down to one input
_KINDS = "ui?fb"  # as in support.cu


class _Example(NamedTuple):
    worst: Worst
    phase: Phase
    arguments: list[str]
    results: list[str]


class _Trapped(Exception):
    """Its arguments are the function's name and the fault."""


def describe(module: GpuModule, kernel: str) -> tuple[list[Layout], Layout]:
    description = np.zeros(1 << 16, np.int32)
    GpuKernel(module, kernel).launch(description, grid=1, block=1)
    return read_layouts(description.tolist())


def _download(memory: Any, offset: int, size: int) -> NDArray[np.uint8]:
    raw = np.empty(size, np.uint8)
    cuda.memcpy_dtoh(raw, int(memory) + offset)
    return raw


def _row(lane: Lane, start: int, stride: int) -> tuple[int, ...]:
    """The start of support.cu's `Lane`."""
    return start + lane.offset, stride, lane.size, lane.bits, lane.mantissa, _KINDS.index(lane.kind)


class _Comparison:
    def __init__(self, module: GpuModule, job: Equals, on_host: Callable[..., Any] | None) -> None:
        self._support, self._job, self._on_host = module.support, job, on_host
        self._arguments, self._result = describe(module, job.describe)
        if list(job.bounds) == ["ulp"] and not any(lane.mantissa for lane in self._result.lanes):
            raise InputError("`within N ulp` needs a floating-point result; for this use `abs`")
        self._domains = domains_of(self._arguments, job.ranges)
        self.phases = phases(self._domains)
        sizes = [argument.size for argument in self._arguments]
        budget = min(_MEMORY, cuda.mem_get_info()[0] // 4) // (sum(sizes) + 2 * self._result.size)
        most = _HOST_CHUNK if on_host else 1 << _INDEX_BITS
        self.capacity = min(1 << budget.bit_length() - 1, most)
        self._starts = [self.capacity * size for size in accumulate(sizes, initial=0)]
        self._inputs = cuda.mem_alloc(self._starts[-1])
        self._outputs = [cuda.mem_alloc(self.capacity * self._result.size) for _ in range(2)]
        symbols = [job.apply, *([job.reference] if isinstance(job.reference, str) else [])]
        self._kernels = [GpuKernel(module, symbol) for symbol in symbols]
        self._fill, self._compare = map(
            self._support.kernel, ("sassprobe_fill", "sassprobe_compare")
        )
        self._tables = {phase: self._tables_for(phase) for phase in self.phases}
        rows = [(*_row(lane, 0, self._result.size), *[0] * 7) for lane in self._result.lanes]
        self._result_lanes = self._fill.upload(np.array(rows, np.uint64))
        self._pool = ThreadPoolExecutor(default_jobs())

    def _tables_for(self, phase: Phase) -> tuple[Any, Any]:
        """support.cu's `Lane` for each lane of the arguments, and the edge values."""
        rows: list[tuple[int, ...]] = []
        edges: list[int] = []
        for start, argument, argument_domains in zip(
            self._starts, self._arguments, self._domains, strict=False
        ):
            for domain in argument_domains:
                ranks = domain.ranks is not None, domain.ranks.start if domain.ranks else 0
                choice = *phase.modes[len(rows)], len(edges), len(domain.edges)
                rows.append(
                    (*_row(domain.lane, start, argument.size), *choice, *ranks, domain.size - 1)
                )
                edges += domain.edges
        lanes, values = (self._fill.upload(np.array(table, np.uint64)) for table in (rows, edges))
        return lanes, values

    def fill(self, phase: Phase, first: int, count: int) -> int:
        """Whole blocks run, so that warp-wide probes work; the surplus repeats the inputs."""
        (lanes, edges), grid = self._tables[phase], -(-count // _BLOCK)
        arguments = int(self._inputs), lanes, len(phase.modes), edges, first, count, SEED
        self._fill.bind(*arguments, grid=grid, block=_BLOCK)()
        return grid

    def run_kernels(self, grid: int) -> None:
        for kernel, output, name in zip(
            self._kernels, self._outputs, self._job.names, strict=False
        ):
            try:
                kernel.launch(
                    int(self._inputs), int(output), self.capacity, grid=grid, block=_BLOCK
                )
            except cuda.Error as error:
                raise _Trapped(name, fault_of(error)) from None

    def examples(self, phase: Phase, count: int, grid: int) -> tuple[int, list[_Example]]:
        """How many of the filled inputs fail; and the first that does, and the worst."""
        if self._on_host:
            cuda.memcpy_htod(int(self._outputs[1]), self._host_results(grid * _BLOCK))
        tally = np.array([count, 0, 0], np.uint64)
        bounds = (float(self._job.bounds.get(kind, -1)) for kind in ("ulp", "abs", "rel"))
        lanes = self._result_lanes, len(self._result.lanes)
        outputs = map(int, self._outputs)
        self._compare.launch(*outputs, *lanes, count, *bounds, tally, grid=grid, block=_BLOCK)
        first, worst, failures = map(int, tally)
        places = [first] if failures else []
        places += [~worst % (1 << _INDEX_BITS)] if worst else []
        return failures, [self._example(phase, place) for place in places]

    def _example(self, phase: Phase, place: int) -> _Example:
        result = self._result
        raws = [_download(output, place * result.size, result.size) for output in self._outputs]
        lanes = zip(result.lanes, *map(result.columns, raws), strict=True)
        worsts = (worst_of(lane, ours, theirs, self._job.bounds) for lane, ours, theirs in lanes)
        worst = max(worsts, key=lambda candidate: candidate.badness)
        return _Example(worst, phase, self.shown_input(place), list(map(result.show, raws)))

    def shown_input(self, place: int) -> list[str]:
        raws = zip(self._arguments, self._read_inputs(place, 1), strict=True)
        return [argument.show(raw) for argument, raw in raws]

    def _read_inputs(self, first: int, count: int) -> list[NDArray[np.uint8]]:
        return [
            _download(self._inputs, start + first * argument.size, count * argument.size)
            for start, argument in zip(self._starts, self._arguments, strict=False)
        ]

    def _host_results(self, count: int) -> NDArray[np.uint8]:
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

        list(self._pool.map(compute, range(0, count, _HOST_SLICE)))
        return results


def _chunks(comparison: _Comparison, suspects: Suspects | None) -> Iterator[Suspects]:
    wholes = [Suspects(n, 0, phase.inputs) for n, phase in enumerate(comparison.phases)]
    step = comparison.capacity
    if suspects:
        wholes, step = [suspects], _SEARCH_STEP if suspects.size > _SEARCH_STEP else 1
    for phase, start, size in wholes:
        for first in range(start, start + size, step):
            yield Suspects(phase, first, min(step, start + size - first))


def compare(
    module: GpuModule,
    job: Equals,
    on_host: Callable[..., Any] | None,
    report_progress: Callable[[], None],
) -> Answer:
    comparison = _Comparison(module, job, on_host)
    failures, kept = 0, list[_Example]()
    for chunk in _chunks(comparison, job.suspects):
        phase = comparison.phases[chunk.phase]
        grid = comparison.fill(phase, chunk.first, chunk.size)
        shown = comparison.shown_input(0) if chunk.size == 1 else None  # a trap loses the memory
        try:
            comparison.run_kernels(grid)
        except _Trapped as trapped:
            return _trap(job, chunk, shown, *trapped.args)
        if not job.suspects:
            more, examples = comparison.examples(phase, chunk.size, grid)
            failures, kept = failures + more, [*kept, *examples]
        report_progress()
    if job.suspects:
        return Answer(PASS)  # the trap did not come again
    return _verdict(job, comparison.phases, failures, kept)


def _trap(job: Equals, chunk: Suspects, shown: list[str] | None, name: str, fault: str) -> Answer:
    if shown is None:
        return Answer(FAIL, f"{name} {fault}", spoiled=True, sequel=job._replace(suspects=chunk))
    message = f"{name} {fault}, on {', '.join(shown)}"
    return Answer(FAIL, message, {"arguments": shown}, spoiled=True)


def _verdict(job: Equals, planned: list[Phase], failures: int, kept: list[_Example]) -> Answer:
    inputs = sum(phase.inputs for phase in planned)
    data: dict[str, Any] = {"inputs": inputs, "exhaustive": len(planned) == 1}
    worst = max(kept, key=lambda example: example.worst.badness, default=None)
    if worst:
        shown = {"arguments": worst.arguments, "results": worst.results}
        data["worst"] = {**worst.worst.figures(), **shown}
    if not failures or worst is None:
        said = "agrees on " + "; ".join(phase.description for phase in planned)
        if worst and worst.worst.score:
            said += f"; the worst error is {worst.worst}, at {', '.join(worst.arguments)}"
        elif job.bounds:
            said += "; the worst error is 0"
        return Answer(PASS, said, data)

    # Where bits must match, the first to differ is usually the plainest.
    example = worst if job.bounds else kept[0]
    width = max(map(len, job.names))
    lines = [
        f"differs, among {example.phase.description}",
        *(f"  argument {n}: {value}" for n, value in enumerate(example.arguments, 1)),
        *(f"  {n:{width}} gives {o}" for n, o in zip(job.names, example.results, strict=True)),
        f"  {failures:,} of {inputs:,} inputs fail; the worst error is {worst.worst}, "
        f"at {', '.join(worst.arguments)}",
    ]
    if not job.bounds and _differ_only_as_nan_or_zero(example.results):
        lines.append("  `within 0 ulp` lets NaNs, and the two zeros, differ in their bits")
    data |= {"arguments": example.arguments, "results": example.results, "failures": failures}
    return Answer(FAIL, "\n".join(lines), data)


def _differ_only_as_nan_or_zero(outputs: Sequence[str]) -> bool:
    return all("nan" in shown for shown in outputs) or any("-0.0 " in shown for shown in outputs)
