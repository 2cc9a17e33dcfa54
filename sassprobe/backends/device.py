"""What is known about the GPU that kernels run on, or that the CPU stands in for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Processor = Literal["cpu", "gpu"]


@dataclass(frozen=True)
class Device:
    name: str
    sm: int  # 90 for compute capability 9.0
    sm_count: int
    clock_mhz: float  # the highest SM clock
    l2_bytes: int
    memory_clock_mhz: float
    memory_bus_bits: int
