"""What a simulation finds."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from sassprobe.analysis.ssa import Site


class Fault(Enum):
    RACE = auto()  # between warps
    RACE_IN_WARP = auto()
    RACE_IN_CLUSTER = auto()
    NO_RELEASE = auto()  # of a store, before the cluster barrier that another block waits at
    OUTLIVED_BLOCK = auto()  # another block's memory is used when that block may have exited
    IN_FLIGHT = auto()  # an access overlaps asynchronous work that has not been awaited
    EXIT_IN_FLIGHT = auto()
    UNFENCED = auto()
    SKIPPED_BARRIER = auto()
    OUT_OF_BOUNDS = auto()
    MISALIGNED = auto()


OF_BOUNDS = frozenset([Fault.OUT_OF_BOUNDS, Fault.MISALIGNED])


class Hazard(NamedTuple):
    fault: Fault
    site: Site
    earlier: Site | None = None  # the other instruction, if it takes two
    doubt: str = ""  # why it may be harmless; empty if it has been shown to happen
    is_underrun: bool = False  # an access that is out of bounds starts too early


class Hazards:
    """One for each fault and place. A sure one replaces a doubtful one."""

    def __init__(self) -> None:
        self._found: dict[tuple[Fault, int], Hazard] = {}
        self.faults: set[Fault] = set()  # that the kernel is no longer known to be free of

    def add(
        self,
        fault: Fault,
        site: Site,
        earlier: Site | None = None,
        doubt: str = "",
        is_underrun: bool = False,
    ) -> None:
        self.faults.add(fault)
        known = self._found.get((fault, site.number))
        if known is None or (known.doubt and not doubt):
            self._found[fault, site.number] = Hazard(fault, site, earlier, doubt, is_underrun)

    def get(self, fault: Fault, site: Site) -> Hazard | None:
        return self._found.get((fault, site.number))

    def __iter__(self) -> Iterator[Hazard]:
        return iter(self._found.values())
