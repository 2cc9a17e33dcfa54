"""What the worker process is asked, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sassprobe.results import Status
from sassprobe.rules.steps import Bounds, PythonFunction, Range

TIMED_THREADS = 512  # four warps for each scheduler; harness.cuh has the same bound


class Suspects(NamedTuple):
    """Some inputs, among which one made a function trap."""

    phase: int
    first: int
    size: int


class Equals(NamedTuple):
    cubin: bytes
    describe: str  # kernels of the cubin
    apply: str
    reference: str | PythonFunction
    names: tuple[str, str]
    bounds: Bounds
    ranges: dict[int, Range]  # by the argument's position
    suspects: Suspects | None = None  # then only the trap is looked for


class KernelComparison(NamedTuple):
    """Two kernels on the same problems. With a ratio they are timed, and else compared."""

    cubin: bytes
    kernels: tuple[str, str]
    arguments: tuple[str, ...]  # their names, as far as the source shows
    problem: PythonFunction
    bounds: Bounds
    ratio: float | None


class Run(NamedTuple):
    cubin: bytes
    kernel: str
    function: PythonFunction


class Loop(NamedTuple):
    describe: str
    kernel: str
    calls: int
    latency: bool


class Time(NamedTuple):
    """The loops take turns. The answer's data holds a `Timing` for each, by kernel."""

    cubin: bytes
    loops: tuple[Loop, ...]


class Timing(NamedTuple):
    cycles: float  # for each call of one thread, with latency; of one SM, with throughput
    spread: float  # the range of the rounds, over their median
    clock_mhz: float


class Clock(NamedTuple):
    """Kernels that time their own loop, each in one block with each number of warps."""

    cubin: bytes
    kernels: tuple[str, ...]
    warps: tuple[int, ...]


Job = Equals | KernelComparison | Run | Time | Clock


@dataclass(frozen=True)
class Answer:
    status: Status
    message: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    spoiled: bool = False  # the CUDA context cannot be used again
    sequel: Job | None = None  # for a new context, which can then say more
