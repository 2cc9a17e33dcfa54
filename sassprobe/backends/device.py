"""What is known about the GPU that probes run on."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

SUPPORT_SOURCE = Path(__file__).parents[1] / "measure" / "support.cu"


@dataclass(frozen=True)
class Device:
    name: str
    sm: int  # 90 for compute capability 9.0
    sm_count: int
    clock_mhz: float  # the highest SM clock
    l2_bytes: int
    memory_clock_mhz: float
    memory_bus_bits: int
