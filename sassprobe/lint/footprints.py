"""Which words of shared memory each warp touches, where its addresses are known exactly."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from sassprobe.analysis.accesses import shared_access
from sassprobe.analysis.dataflow import Site
from sassprobe.analysis.lanes.values import Value
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.inspection import Inspection


class Footprint:
    def __init__(self, starts: list[int], threads: list[int], size: int) -> None:
        self._starts, self.threads, self._size = starts, threads, size
        self.low, self.high = min(starts, default=0), max(starts, default=-size) + size

    @cached_property
    def warps(self) -> dict[int, int]:
        """For each byte that starts a word or an access, the warps as bits."""
        warps: dict[int, int] = {}
        for start, thread in zip(self._starts, self.threads, strict=True):
            for byte in range(start, start + self._size, 4):
                warps[byte] = warps.get(byte, 0) | 1 << thread // WARP
        return warps

    def common(self, other: Footprint) -> set[int]:
        if self.high <= other.low or other.high <= self.low:
            return set()
        return self.warps.keys() & other.warps.keys()


class Footprints(dict[Site, Footprint | None]):
    def __init__(self, code: Inspection) -> None:
        self._code = code

    def __missing__(self, site: Site) -> Footprint | None:
        lanes, operation = self._code.body.lanes, self._code[site]
        address = lanes.address(site, operation.addresses[0])
        footprint = None
        if isinstance(address, Value) and address.is_exact and len(address.cases) == 1:
            access = shared_access(operation)
            threads = np.flatnonzero(lanes.threads.flags(lanes.running(site)))
            threads = threads[threads % WARP < access.lanes]
            starts = np.broadcast_to(address.cases[0], lanes.threads.count)[threads]
            footprint = Footprint(starts.tolist(), threads.tolist(), access.size)
        self[site] = footprint
        return footprint
