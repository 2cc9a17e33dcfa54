"""Which bytes of shared memory each warp touches, where its addresses are known exactly."""

from __future__ import annotations

from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from sassprobe.analysis.access_costs import shared_access
from sassprobe.analysis.lanes.solver import Lanes
from sassprobe.analysis.lanes.values import Value
from sassprobe.analysis.ssa import Site
from sassprobe.isa.banks import SharedAccess
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.inspection import Inspection

_LARGEST = 1 << 18  # bytes; a wider spread means that the addresses are not what they seem


class Footprint(NamedTuple):
    """Masks have a bit for each byte from `low` on."""

    low: int
    mask: int
    by_warp: tuple[int, ...]

    @property
    def high(self) -> int:
        return self.low + self.mask.bit_length()

    def _seen_from(self, low: int, mask: int) -> int:
        return mask << self.low - low if self.low > low else mask >> low - self.low

    def touches(self, start: int, stop: int) -> bool:
        size = min(stop, self.high) - start
        return (
            size > 0 and stop > self.low and bool(self._seen_from(start, self.mask) % (1 << size))
        )

    def overlaps(self, other: Footprint) -> bool:
        is_near = self.low < other.high and other.low < self.high
        return is_near and bool(self._seen_from(other.low, self.mask) & other.mask)

    def reads_from_other_warps(self, write: Footprint) -> bool:
        """A byte that the reading warp writes too is taken to get the same value from all."""
        return self.overlaps(write) and any(
            self._seen_from(write.low, read) & write.mask & ~written
            for read, written in zip(self.by_warp, write.by_warp, strict=True)
        )


@lru_cache(maxsize=1024)
def _shape(starts: bytes, running: int, access: SharedAccess) -> Footprint | None:
    listed = np.frombuffer(starts, np.int32).tolist()
    threads = [t for t in range(len(listed)) if running >> t & 1 and t % WARP < access.lanes]
    touched = [listed[thread] for thread in threads]
    low = min(touched, default=0)
    if max(touched, default=0) - low > _LARGEST:
        return None
    by_warp = [0] * (len(listed) // WARP)
    for thread in threads:
        by_warp[thread // WARP] |= (1 << access.size) - 1 << listed[thread] - low
    return Footprint(low, reduce(or_, by_warp), tuple(by_warp))


class Footprints(dict[Site, Footprint | None]):
    """With `everyone`, as if all threads ran each access: an upper bound, and far quicker."""

    def __init__(self, code: Inspection, lanes: Lanes | None = None, everyone: bool = False):
        self._code, self._lanes, self._everyone = code, lanes, everyone
        self._without_offset: dict[object, Footprint | None] = {}

    def __missing__(self, site: Site) -> Footprint | None:
        code = self._code
        path = None if self._everyone else (site.node, code.body.ssa.guard(site))
        key = code[site].mnemonic, code.base(site, 0), path
        if key not in self._without_offset:
            self._without_offset[key] = self._of_base(site)
        base = self._without_offset[key]
        self[site] = base and Footprint(base.low + code.offset(site, 0), *base[1:])
        return self[site]

    def _of_base(self, site: Site) -> Footprint | None:
        lanes, operation = self._lanes or self._code.body.lanes, self._code[site]
        address = lanes.address(site, operation.addresses[0]._replace(value=0))
        if not (isinstance(address, Value) and address.is_exact and len(address.cases) == 1):
            return None
        starts = np.broadcast_to(address.cases[0], lanes.threads.count)
        running = lanes.threads.running if self._everyone else lanes.running(site)
        shape = _shape((starts - starts[0]).tobytes(), running, shared_access(operation))
        return shape and shape._replace(low=shape.low + int(starts[:1].view(np.int32)[0]))
