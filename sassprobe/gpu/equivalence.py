"""`equals`: a probe and its reference, on the same inputs.

Each runs in a kernel of its own. In one kernel the compiler could share their instructions, or
prove them equal and run neither.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Any

import numpy as np
import pycuda.driver as cuda
from numpy.typing import NDArray

from sassprobe.errors import InputError
from sassprobe.gpu.jobs import Answer, Equals
from sassprobe.gpu.lanes import Layout, edge_values, read_layouts
from sassprobe.gpu.launch import GpuKernel, GpuModule
from sassprobe.gpu.plan import SEED, Phase, phases
from sassprobe.results import FAIL, PASS
from sassprobe.toolkit.process import default_jobs

_BLOCK = 256
_NO_MISMATCH = 0xFFFFFFFF
_MEMORY = 1 << 30
_HOST_CHUNK, _HOST_SLICE = 1 << 22, 1 << 17


def describe(module: GpuModule, kernel: str) -> tuple[list[Layout], Layout]:
    description = np.zeros(1 << 16, np.int32)
    GpuKernel(module, kernel).launch(description, grid=1, block=1)
    return read_layouts(description.tolist())


def _download(memory: Any, offset: int, size: int) -> NDArray[np.uint8]:
    raw = np.empty(size, np.uint8)
    cuda.memcpy_dtoh(raw, int(memory) + offset)
    return raw


class _Comparison:
    def __init__(self, module: GpuModule, job: Equals, on_host: Callable[..., Any] | None) -> None:
        self._module, self._job, self._on_host = module, job, on_host
        self.arguments, self._result = describe(module, job.describe)
        if job.ulp is not None and not any(lane.mantissa for lane in self._result.lanes):
            raise InputError("`within N ulp` needs a floating-point result; this one has none")
        sizes = [argument.size for argument in self.arguments]
        budget = min(_MEMORY, cuda.mem_get_info()[0] // 4) // (sum(sizes) + 2 * self._result.size)
        self.capacity = min(1 << budget.bit_length() - 1, _HOST_CHUNK if on_host else 1 << 26)
        self._starts = [self.capacity * size for size in accumulate(sizes, initial=0)]
        self._inputs = cuda.mem_alloc(self._starts[-1])
        self._outputs = [cuda.mem_alloc(self.capacity * self._result.size) for _ in range(2)]
        self._pool = ThreadPoolExecutor(default_jobs())

    def _tables(self, phase: Phase) -> tuple[NDArray[Any], NDArray[Any]]:
        """support.cu's `Lane` for each lane of the arguments, and the edge values."""
        rows: list[tuple[int, ...]] = []
        edges: list[int] = []
        for start, argument in zip(self._starts, self.arguments, strict=False):
            for lane in argument.lanes:
                own = edge_values(lane.kind, lane.size)
                place = start + lane.offset, argument.size, lane.size, lane.bits, lane.mantissa
                rows.append((*place, *phase.modes[len(rows)], len(edges), len(own)))
                edges += own
        return np.array(rows, np.uint64), np.array(edges, np.uint64)

    def first_mismatch(self, phase: Phase, report_progress: Callable[[], None]) -> int | None:
        """Its place in the buffers, which still hold it."""
        job, result, support = self._job, self._result, self._module.support
        fill, compare = support.kernel("sassprobe_fill"), support.kernel("sassprobe_compare")
        lanes, edges = map(fill.upload, self._tables(phase))
        rows = [
            (n.offset, result.size, n.size, n.bits, n.mantissa, 0, 0, 0, 0) for n in result.lanes
        ]
        result_lanes = fill.upload(np.array(rows, np.uint64))
        mismatch = fill.upload(np.array([_NO_MISMATCH], np.uint32))
        inputs, (ours, theirs) = int(self._inputs), map(int, self._outputs)
        probe = GpuKernel(self._module, job.apply)
        reference = (
            GpuKernel(self._module, job.reference) if isinstance(job.reference, str) else None
        )
        for first in range(0, phase.inputs, self.capacity):
            # Whole blocks run, so that warp-wide probes work; the surplus repeats earlier inputs.
            grid = -(-min(self.capacity, phase.inputs - first) // _BLOCK)
            fill.bind(
                inputs, lanes, len(phase.modes), edges, first, SEED, grid=grid, block=_BLOCK
            )()
            probe.bind(inputs, ours, self.capacity, grid=grid, block=_BLOCK)()
            if reference:
                reference.bind(inputs, theirs, self.capacity, grid=grid, block=_BLOCK)()
            else:
                cuda.memcpy_htod(theirs, self._host_results(grid * _BLOCK))
            ulp = -1 if job.ulp is None else job.ulp
            compare.bind(
                ours, theirs, result_lanes, len(rows), ulp, mismatch, grid=grid, block=_BLOCK
            )()
            if (index := int(mismatch.read()[0])) != _NO_MISMATCH:
                return index
            report_progress()
        return None

    def _read_inputs(self, first: int, count: int) -> list[NDArray[np.uint8]]:
        return [
            _download(self._inputs, start + first * argument.size, count * argument.size)
            for start, argument in zip(self._starts, self.arguments, strict=False)
        ]

    def _host_results(self, count: int) -> NDArray[np.uint8]:
        inputs, size = self._read_inputs(0, count), self._result.size
        results = np.zeros(count * size, np.uint8)

        def compute(first: int) -> None:
            assert self._on_host
            last = first + _HOST_SLICE
            values = [
                argument.to_numpy(raw[first * argument.size : last * argument.size])
                for argument, raw in zip(self.arguments, inputs, strict=True)
            ]
            with np.errstate(all="ignore"):
                self._result.from_numpy(self._on_host(*values), results[first * size : last * size])

        list(self._pool.map(compute, range(0, count, _HOST_SLICE)))
        return results

    def counter_example(self, index: int, phase: Phase) -> Answer:
        result = self._result
        inputs = [
            a.show(raw) for a, raw in zip(self.arguments, self._read_inputs(index, 1), strict=True)
        ]
        outputs = [
            result.show(_download(o, index * result.size, result.size)) for o in self._outputs
        ]
        width = max(map(len, self._job.names))
        lines = [f"differs, among {phase.description}"]
        lines += [f"  argument {n}: {shown}" for n, shown in enumerate(inputs, 1)]
        lines += [
            f"  {name:{width}} gives {o}" for name, o in zip(self._job.names, outputs, strict=True)
        ]
        if self._job.ulp is None and _differ_only_as_nan_or_zero(outputs):
            lines.append("  `within 0 ulp` lets NaNs, and the two zeros, differ in their bits")
        return Answer(FAIL, "\n".join(lines), {"arguments": inputs, "results": outputs})


def _differ_only_as_nan_or_zero(outputs: Sequence[str]) -> bool:
    return all("nan" in shown for shown in outputs) or any("-0.0 " in shown for shown in outputs)


def compare(
    module: GpuModule,
    job: Equals,
    on_host: Callable[..., Any] | None,
    report_progress: Callable[[], None],
) -> Answer:
    comparison = _Comparison(module, job, on_host)
    planned = phases(comparison.arguments)
    for phase in planned:
        index = comparison.first_mismatch(phase, report_progress)
        if index is not None:
            return comparison.counter_example(index, phase)
    data = {"inputs": sum(phase.inputs for phase in planned), "exhaustive": len(planned) == 1}
    return Answer(PASS, "agrees on " + "; ".join(phase.description for phase in planned), data)
