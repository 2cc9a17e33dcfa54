"""The few facts about a function that decide how it performs, as a baseline stores them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sassprobe.isa.arch import Arch
from sassprobe.isa.occupancy import resident_warps

FORMAT = 3
CODE_DIGITS = 12
ACCESSES = ("LDG", "STG", "LDS", "STS", "LDGSTS")
FENCE_SCOPES = ("CTA", "GPU", "SYS")
POINTER = "a function pointer"
SOME_FUNCTION = "a function"  # a callee in cuobjdump's listing, which names none


class Phases(NamedTuple):
    """Of one loop, or of the code outside loops. A phase is the code between two separators."""

    separators: int  # barriers or fences
    mixed: int  # the phases that both read and write
    read: int  # bytes for each thread; for the code outside loops, those of the whole function
    written: int


@dataclass(frozen=True, slots=True)
class Profile:
    """Absent and zero mean the same, except that None means that the input did not say."""

    registers: int | None = 0
    stack: int | None = 0
    spills: int | None = 0
    shared: int | None = 0
    threads: int = 0  # its launch bound
    fp64: int = 0
    generic: int = 0
    accesses: dict[str, int] = field(default_factory=dict)  # by opcode and bits, as in LDG.128
    tensor: dict[str, int] = field(default_factory=dict)  # by opcode
    packed: dict[str, int] = field(default_factory=dict)
    calls: list[str] = field(default_factory=list)
    accepted: dict[str, float] = field(default_factory=dict)  # failing rules, and what they found
    format: int = FORMAT  # says which of the following were recorded

    # From format 2 on.
    bulk: dict[str, int] = field(default_factory=dict)  # copies "in" to shared memory, and "out"
    ordering: dict[str, int] = field(default_factory=dict)  # barriers and fences, by kind
    tensor_work: dict[str, int] = field(default_factory=dict)  # by the bits of a factor
    waits: dict[str, float] = field(default_factory=dict)  # see `pipelining`
    flight: int | None = 0
    alloca: int = 0
    ptx: int = 0

    # From format 3 on.
    syncs: dict[str, int] = field(default_factory=dict)  # waits, atomics, and `separations`
    warp_syncs: int | None = 0
    phases: dict[str, list[Phases]] = field(default_factory=dict)  # see `phases`
    exchanges: dict[str, int] = field(default_factory=dict)  # shuffles, reductions and atomics
    stream: dict[str, int] = field(default_factory=dict)  # the work of the loop that has `flight`

    deep: bool = False  # whether the following were recorded
    instructions: int = 0
    checks: tuple[str, ...] = ()  # those of lint's that were run
    findings: dict[str, int] = field(default_factory=dict)  # by check
    undecided: list[str] = field(default_factory=list)  # the checks that skipped some place
    loop: dict[str, float] = field(default_factory=dict)  # see `main_loop`; for format 2
    parts: list[dict[str, float]] = field(default_factory=list)  # see `parts`; from format 3 on
    timing: str = ""  # a digest of the numbers behind those cycles
    times: dict[str, float] = field(default_factory=dict)  # a launch's microseconds, by problem
    launch: list[str] = field(default_factory=list)  # their device, and a digest of the launch

    # These tell functions of one name apart, and are stored only where they are needed.
    home: list[str] = field(default_factory=list, repr=False)  # see `figures.home_of`
    code: str = field(default="", repr=False)

    # These are never stored.
    spill_slots: int = field(default=0, compare=False, repr=False)  # bytes of stack
    why_unpredicted: str = field(default="", compare=False, repr=False)
    why_untimed: str = field(default="", compare=False, repr=False)
    launch_faults: bool = field(default=False, compare=False, repr=False)  # which is why
    bounds: dict[str, str] = field(default_factory=dict, compare=False, repr=False)  # of `times`
    is_time_uncalibrated: bool = field(default=False, compare=False, repr=False)
    is_launch_tiny: bool = field(default=False, compare=False, repr=False)  # starting takes longer

    def resident_warps(self, arch: Arch, threads: int) -> int:
        return resident_warps(arch.number, self.registers or 0, threads, self.shared or 0)

    def without_cycles(self) -> Profile:
        return replace(self, loop={}, parts=[], times={})

    @property
    def identity(self) -> tuple[object, ...] | None:
        """The same for two builds of a function only if it did not change. None if not known."""
        resources = self.registers, self.stack, self.shared, self.threads
        return (self.code, *resources) if self.code else None
