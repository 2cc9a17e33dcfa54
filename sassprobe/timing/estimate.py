"""What the model says of a launch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from sassprobe.isa.arch import Arch
from sassprobe.sass.geometry import Geometry
from sassprobe.sass.instruction import Instruction, SourceLine
from sassprobe.timing.devices import Target

# Nsight Compute's reasons for a stall. The last stands for its throttles and `not_selected`.
STALLS = ("long_scoreboard", "short_scoreboard", "barrier", "wait", "throttle")
_BOUNDS = {
    "dram": "DRAM's bandwidth",
    "l2": "L2's bandwidth",
    "port": "the SMs' own ports to L2",
    "atomics": "atomics in L2",
    "lsu": "the wavefronts of L1 and shared memory",
    "issue": "issue",
    "blocks": "the rate at which blocks start",
    "launch": "the launch itself",
}


class Cost(NamedTuple):
    """Of some instructions, in the whole launch."""

    microseconds: float  # by their use of the bound; under latency, by the waits for them
    instructions: float  # executed by warps
    load_sectors: float  # of global memory, as L1 is asked for them
    store_sectors: float  # with those of atomics
    wavefronts: float  # in shared memory
    conflicts: float  # those of them that are excessive
    l2_bytes: float
    dram_bytes: float
    stalls: tuple[float, ...]  # the share of all warps' time spent at them, for each of STALLS


def total(costs: Iterable[Cost]) -> Cost:
    *counts, stalls = zip(*costs, strict=True)
    return Cost._make([*map(sum, counts), tuple(map(sum, zip(*stalls, strict=True)))])


class InstructionCost(NamedTuple):
    symbol: str  # of the kernel, or of a function that it calls
    instruction: Instruction
    cost: Cost


class Occupancy(NamedTuple):
    blocks: int  # in the grid
    most_blocks: int  # that fit on an SM
    resident_blocks: int  # fewer, if the grid is small
    resident_warps: int
    most_warps: int  # of any kernel
    limit: str  # warps, blocks, registers or shared memory
    waves: float


class Estimate(NamedTuple):
    symbol: str
    arch: Arch
    geometry: Geometry
    target: Target
    is_calibrated: bool
    microseconds: float
    bound: str  # one of `loads`, or latency, or launch
    loads: dict[str, float]  # the share of the time for which each unit is busy
    occupancy: Occupancy
    sampled_blocks: int
    operations: dict[str, float]  # by the units of `peak --theory`
    costs: list[InstructionCost]  # of each instruction that ran
    problem: str = ""  # its name, where a function gave several
    edited: tuple[float, ...] = ()  # the microseconds with each set of edits that was asked about
    caution: str = ""  # why the launch may not be the one that was meant

    @property
    def total(self) -> Cost:
        return total(entry.cost for entry in self.costs)

    @property
    def bound_text(self) -> str:
        """Continues "bound by"."""
        if self.bound != "latency":
            return _BOUNDS.get(self.bound, f"the {self.bound} pipe")
        stalls = self.total.stalls
        return f"latency ({STALLS[stalls.index(max(stalls))]}): no unit is full"

    def by_line(self) -> dict[SourceLine | None, Cost]:
        lines: dict[SourceLine | None, list[Cost]] = {}
        for entry in self.costs:
            lines.setdefault(entry.instruction.source, []).append(entry.cost)
        return {line: total(costs) for line, costs in lines.items()}
