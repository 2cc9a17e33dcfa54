"""The kinds of regression, and how much of each is tolerated."""

from __future__ import annotations

from typing import NamedTuple

# The worst first.
KINDS = (
    *("lost", "ptx", "fault", "barrier", "fence", "time", "tensor", "tensor-type", "spills"),
    *("stack", "alloca", "setmaxnreg", "async", "wait", "fp64", "width", "lint", "cycles"),
    *("flight", "occupancy", "calls", "generic", "packed"),
)
SHARES = ("occupancy", "width", "loss", "copies", "wait", "flight", "barrier", "fence")


class Tolerance(NamedTuple):
    spills: float = 0  # bytes more
    stack: float = 0  # bytes more
    occupancy: float | None = None  # the share of resident warps that may be lost
    width: float = 0.25  # the share by which the mean width of an access may fall
    loss: float = 0.5  # the share of tensor or packed instructions that may go, though never all
    growth: float = 1.0  # the share by which FP64 or generic accesses may grow, if there were some
    tensor_type: float = 0  # the share by which the mean bits of a factor may grow
    copies: float = 0.25  # the share of asynchronous copies that may become plain accesses
    wait: float = 0  # the share by which a wait may get shallower
    flight: float = 0.4  # the share of the bytes in flight that may go
    barrier: float = 0  # the share that may go
    fence: float = 0
    cycles: float = 0.15  # the share that may be added
    time: float = 0.05
    lint: float = 0  # how many more of these there may be
    calls: float = 0
    alloca: float = 0
    setmaxnreg: float = 0  # how many of these may be lost
    ptx: float = 0


class Regression(NamedTuple):
    kind: str
    found: int
    message: str


def lost_ptx(functions: int) -> str:
    return f"{functions:,} function(s) lost the PTX from which newer GPUs could run them"
