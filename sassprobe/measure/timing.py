"""Timing generated loops by the SM's own cycle counter, which a changing clock does not affect."""

from __future__ import annotations

import statistics
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassprobe.backends.jobs import Answer, Heartbeat
from sassprobe.backends.kernels import Kernel, LoadedCubin
from sassprobe.measure.trials import describe
from sassprobe.results import PASS

TIMED_THREADS = 512  # four warps for each scheduler; harness.cuh has the same bound
_UNIFORM_BYTES = 64  # of harness.cuh's `Uniform`
_CYCLES = 2_000_000  # for one round: a millisecond, which makes the loop's start and end vanish
_ROUNDS = 9


class Loop(NamedTuple):
    describe: str
    kernel: str
    calls: int
    latency: bool


class Timing(NamedTuple):
    cycles: float  # for each call of one thread, with latency; of one SM, with throughput
    spread: float  # the range of the rounds, over their median
    clock_mhz: float


class Time(NamedTuple):
    """The loops take turns. The answer's data holds a `Timing` for each, by kernel."""

    cubin: bytes
    loops: tuple[Loop, ...]

    def perform(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer:
        stopwatches = {loop.kernel: _Stopwatch(module, loop) for loop in self.loops}
        for _ in range(_ROUNDS + 1):
            for stopwatch in stopwatches.values():
                stopwatch.run_round()
        return Answer(PASS, data={name: watch.timing() for name, watch in stopwatches.items()})


class _Stopwatch:
    def __init__(self, module: LoadedCubin, loop: Loop) -> None:
        self._kernel, self._loop = Kernel(module, loop.kernel), loop
        self._blocks = 1 if loop.latency else module.device.sm_count
        seed = _seed(module, loop)
        self._seed, self._uniform = self._kernel.upload(seed), seed[:_UNIFORM_BYTES].tobytes()
        self._clocks = self._kernel.upload(np.zeros((self._blocks, 2), np.int64))
        self._iterations = 8
        self._iterations = max(8, int(_CYCLES * self._iterations / self._launch()[0]))
        self.rounds: list[tuple[float, float]] = []

    def _launch(self) -> tuple[float, float]:
        arguments = self._seed, self._clocks, self._iterations, 0.0, self._uniform
        self._kernel.launch(
            *arguments, grid=self._blocks, block=32 if self._loop.latency else TIMED_THREADS
        )
        cycles, nanoseconds = np.median(self._clocks.read(), axis=0)
        return float(cycles), float(nanoseconds)

    def run_round(self) -> None:
        cycles, nanoseconds = self._launch()
        calls = self._iterations * self._loop.calls * (1 if self._loop.latency else TIMED_THREADS)
        self.rounds.append((cycles / calls, 1e3 * cycles / max(nanoseconds, 1)))

    def timing(self) -> Timing:
        cycles, clocks = zip(*self.rounds[1:], strict=True)  # the first only warms up
        median = statistics.median(cycles)
        return Timing(median, (max(cycles) - min(cycles)) / median, statistics.median(clocks))


def _seed(module: LoadedCubin, loop: Loop) -> NDArray[np.uint8]:
    """Every number starts at 1, where division and square root take their common path and stay."""
    seed = np.zeros(1 << 16, np.uint8)
    at = 0
    for argument in describe(module, loop.describe)[0]:
        argument.from_numpy((np.ones(1),) * len(argument.lanes), seed[at : at + argument.size])
        at += -(-argument.size // 4) * 4
    return seed
