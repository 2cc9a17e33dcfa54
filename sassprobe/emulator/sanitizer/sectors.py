"""The sanitizer's table of each memory, with an entry for every 32 bytes."""

from __future__ import annotations

from sassprobe.emulator.native.language import (
    Pointer,
    size_of,
)
from sassprobe.emulator.sanitizer import clocks, history
from sassprobe.emulator.sanitizer.arena import allocate, follow, has_room
from sassprobe.emulator.sanitizer.state import (
    SECTOR_BYTES,
    Sector,
    Variable,
    Watch,
)
from sassprobe.emulator.state import (
    LOCAL_MEMORY,
    SHARED_MEMORY,
)

SECTOR_SIZE = size_of(Sector)
SECTOR_SHIFT = SECTOR_BYTES.bit_length() - 1


def sectors_of(watch: Watch, memory: int) -> Pointer[Sector]:
    """Null if there is no room for them."""
    sanitizer, warp = watch.sanitizer, watch.warp
    if memory <= SHARED_MEMORY:
        return Pointer[Sector](watch.cluster.shared[SHARED_MEMORY - memory])
    if memory == LOCAL_MEMORY:
        return Pointer[Sector](watch.local)
    if not sanitizer.regions[memory]:
        size = (warp.launch.buffers[memory].size // SECTOR_BYTES + 1) * SECTOR_SIZE
        if has_room(warp, sanitizer, size):
            sanitizer.regions[memory] = allocate(sanitizer, size)
    return Pointer[Sector](sanitizer.regions[memory])


def fresh(watch: Watch, sector: Sector) -> Sector:
    """Of shared or local memory, which earlier clusters have used."""
    if sector.stamp != watch.cluster.ticket + 1:
        if sector.writes | sector.strong_writes | sector.reads:
            history.forget(watch.sanitizer, sector)
        link, sector.stamp, sector.written = sector.variables, watch.cluster.ticket + 1, 0
        sector.origin = 0
        while link:
            variable = Variable(follow(watch.sanitizer, link))
            clocks.clear(variable.released)
            variable.is_mbarrier, variable.place, link = False, 0, variable.next
    return sector
