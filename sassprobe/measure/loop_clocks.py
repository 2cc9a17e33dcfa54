"""The clocks in which one SM takes a block through one iteration of a kernel's loop.

Such a kernel takes (in, out, clocks, iterations), and each warp writes when it began and ended.
"""

from __future__ import annotations

import statistics
from typing import NamedTuple

import numpy as np

from sassprobe.backends.jobs import Answer, Heartbeat
from sassprobe.backends.kernels import Kernel, LoadedCubin
from sassprobe.isa.occupancy import WARP
from sassprobe.results import PASS

_WORDS = 1 << 20
_FEW, _MANY = 1000, 3000  # iterations; the difference leaves out the loop's start and end
_ROUNDS = 3


class Clock(NamedTuple):
    """Kernels that time their own loop, each in one block with each number of warps."""

    cubin: bytes
    kernels: tuple[str, ...]
    warps: tuple[int, ...]

    def perform(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer:
        return _clock_loops(module, self, heartbeat)


def _clock_loops(module: LoadedCubin, job: Clock, heartbeat: Heartbeat) -> Answer:
    """The answer's data has, for each kernel, the clocks with each number of warps."""
    upload = Kernel(module, job.kernels[0]).upload
    inputs = upload(1 + np.random.default_rng(0).random(_WORDS, np.float32))
    outputs, clocks = upload(np.zeros(_WORDS, np.uint32)), upload(np.zeros((WARP, 2), np.int64))

    def span(kernel: Kernel, warps: int, iterations: int) -> int:
        kernel.launch(inputs, outputs, clocks, iterations, grid=1, block=WARP * warps)
        starts, ends = clocks.read()[:warps].T
        return int(ends.max() - starts.min())

    def per_iteration(kernel: Kernel, warps: int) -> float:
        span(kernel, warps, 2)  # fills the instruction caches
        rounds = (span(kernel, warps, _MANY) - span(kernel, warps, _FEW) for _ in range(_ROUNDS))
        return statistics.median(rounds) / (_MANY - _FEW)

    data = {}
    for name in job.kernels:
        data[name] = {warps: per_iteration(Kernel(module, name), warps) for warps in job.warps}
        heartbeat()
    return Answer(PASS, data=data)
