"""What was seen of a launch. It is the same for every device that runs the code."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassprobe.emulator.native.language import size_of
from sassprobe.emulator.state import LANES
from sassprobe.isa.arch import Arch
from sassprobe.sass.geometry import Geometry
from sassprobe.sass.instruction import Instruction
from sassprobe.sass.operation import Operation
from sassprobe.timing import recording

# The structs of `recording`, as NumPy reads them.
TALLY_FIELDS = "executed", "threads", "requests", "sectors"
TALLY = np.dtype([(name, "i8") for name in TALLY_FIELDS])
TOUCH = np.dtype([("sector", "i8"), *((n, "u4") for n in ("pc", "progress", "request", "lanes"))])
EXAMPLE = np.dtype(
    [
        ("lanes", "i8"),
        ("memory", "i8"),
        ("", "i8", 6),
        ("offsets", "u4", LANES),
        ("sources", "u4", LANES),
    ]
)
assert [dtype.itemsize for dtype in (TALLY, TOUCH, EXAMPLE)] == [
    size_of(struct) for struct in (recording.Tally, recording.Touch, recording.Example)
]


class Site(NamedTuple):
    """An instruction that ran."""

    symbol: str  # of its function
    instruction: Instruction
    operation: Operation
    control: int


class SampledBlock(NamedTuple):
    """One block, or one whole cluster if the launch has those."""

    number: int
    pcs: NDArray[np.int64]  # of the instructions that it ran
    tallies: NDArray[Any]  # of those
    touches: NDArray[Any]  # the first ones, if there were very many
    path: NDArray[np.uint32]  # of its busiest warp; likewise
    path_length: int  # of the whole of that
    work: float  # its warps' instructions, where an MMA counts for several
    balance: float  # its mean warp's work, over the busiest one's
    weight: float = 1  # how many of the launch's it stands for


class Sample(NamedTuple):
    symbol: str
    arch: Arch
    geometry: Geometry
    registers: int
    shared: int  # bytes for a block, static and dynamic
    stack: int  # bytes for a thread
    sites: dict[int, Site]  # by pc, in order
    blocks: list[SampledBlock]
    examples: dict[int, NDArray[Any]]  # some of each instruction's accesses, by pc
    spans: dict[int, int]  # the sectors of each buffer that the launch's accesses lie among
    has_queue: bool = False  # then the first block, being alone, took the work of all
    unset_constants: tuple[str, ...] = ()  # that it may have read
