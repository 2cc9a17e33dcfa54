"""The places in memory through which threads synchronise: mbarriers, flags and locks."""

from __future__ import annotations

from sassprobe.emulator.native.language import (
    Pointer,
    first_lane,
    outlined,
    scratch,
    size_of,
    u8,
    u32,
    vector,
)
from sassprobe.emulator.runtime.addressing import IN_WINDOW
from sassprobe.emulator.runtime.copies import receivers
from sassprobe.emulator.sanitizer import clocks, history, ordering
from sassprobe.emulator.sanitizer.arena import allocate, follow, link_to, report
from sassprobe.emulator.sanitizer.sectors import SECTOR_SHIFT, fresh, sectors_of
from sassprobe.emulator.sanitizer.state import (
    EACH_LANE,
    READS,
    SECTOR_BYTES,
    STRONG,
    STRONG_IN_BLOCK,
    WRITES,
    Agent,
    Kind,
    Record,
    Sector,
    Treatment,
    Variable,
    Watch,
    lanes_at,
)
from sassprobe.emulator.state import (
    LANES,
    RANK_SHIFT,
    SHARED_MEMORY,
    Status,
    Warp,
)
from sassprobe.emulator.steps import Row

_VARIABLE_BYTES, _RECORD_BYTES = size_of(Variable), size_of(Record)
_MBARRIER_BYTES = 8
_TILE_SIZES = 5  # cooperative groups has a word for the tiles of 2 warps, of 4, and so on


def name_mbarrier(warp: Warp, lanes: int, places: Row) -> int:
    """Of a bulk copy to shared memory, whose `places` are as for the copy's own step."""
    lane = first_lane(lanes)
    rank = min(first_lane(receivers(places, lane)), warp.block.cluster.size - 1)
    watch = Watch(warp.watch)
    watch.mbarrier = rank << RANK_SHIFT | places[LANES + lane] & IN_WINDOW
    watch.copying_lane = 1 << lane
    return Status.NEXT


def _variable(watch: Watch, sector: Sector, byte: int, is_needed: bool) -> Variable:
    """Null if there is none, and none is needed."""
    sanitizer, link = watch.sanitizer, sector.variables
    while link:
        variable = Variable(follow(sanitizer, link))
        if variable.byte == (byte & -_MBARRIER_BYTES if variable.is_mbarrier else byte):
            return variable
        link = variable.next
    if not is_needed:
        return Variable(0)
    variable = Variable(allocate(sanitizer, _VARIABLE_BYTES))
    variable.next, sector.variables = sector.variables, link_to(sanitizer, variable.address)
    variable.byte, variable.released = byte, clocks.new_clock(sanitizer)
    return variable


@outlined
def mbarrier_at(watch: Watch, address: int) -> Variable:
    """The address has its block's rank. One that is stray is about to fault, and any will do."""
    rank = min(address >> RANK_SHIFT & 0xFF, watch.warp.block.cluster.size - 1)
    offset = min(address & IN_WINDOW, watch.warp.launch.shared_bytes)
    sector = fresh(watch, sectors_of(watch, SHARED_MEMORY - rank)[offset >> SECTOR_SHIFT])
    variable = _variable(watch, sector, offset % SECTOR_BYTES, True)
    if not variable.is_mbarrier:
        if not variable.completed:
            variable.completed = clocks.new_clock(watch.sanitizer)
        clocks.clear(variable.completed)
        variable.is_mbarrier = True
    return variable


def deliver(watch: Watch, address: int, ends_phase: bool) -> None:
    """A bulk copy has counted its bytes on this mbarrier, which is a use of it like any other."""
    memory, offset = SHARED_MEMORY - (address >> RANK_SHIFT), address & IN_WINDOW
    mbarrier, use = mbarrier_at(watch, address), Record(scratch(Pointer[u8], _RECORD_BYTES).address)
    use.ticket, use.warp, use.row = watch.cluster.ticket, watch.number, watch.number
    use.pc, use.time, use.flags = watch.pc, watch.time, READS | WRITES
    use.origin, use.twins, use.shift = EACH_LANE, 1, SECTOR_SHIFT
    use.lanes, use.bytes = watch.copying_lane, (1 << _MBARRIER_BYTES) - 1 << offset % SECTOR_BYTES
    watch.warp.memory, watch.treatment = memory, Treatment.MBARRIER
    sector = sectors_of(watch, memory)[offset >> SECTOR_SHIFT]
    _require_initialised(watch, sector, use, offset & -SECTOR_BYTES)
    if ends_phase:
        ordering.end_phase(watch, mbarrier)


def after_mbarrier(
    warp: Warp, lanes: int, address: Row, old: Row, is_remote: int, agent: int
) -> int:
    """The step after an update of an mbarrier. The agent's work is what that releases."""
    watch, cluster = Watch(warp.watch), warp.block.cluster
    while lanes:
        place = address[first_lane(lanes)]
        group, offset = lanes & (vector(address) == place), place & IN_WINDOW
        rank = place >> RANK_SHIFT if is_remote else warp.block.rank
        mbarrier = mbarrier_at(watch, rank << RANK_SHIFT | offset)
        if agent == Agent.COPY:
            watch.time += 1
            now = clocks.everywhere(watch.time)
            clocks.learn(mbarrier.released, ordering.row_for(watch, agent), now, group)
        else:
            ordering.release(watch, group, mbarrier.released)
        parity = Pointer[u32](cluster.blocks[rank].shared + offset)[1] >> 31
        if group & (vector(old + LANES) >> 31 != parity):
            ordering.end_phase(watch, mbarrier)
        lanes &= ~group
    return Status.NEXT


@outlined
def synchronise(watch: Watch, sector: Sector, new: Record, start: int) -> bool:
    """Acquire and release through the locations of an access. Returns whether that is all."""
    is_strong = new.flags & (STRONG | STRONG_IN_BLOCK) != 0
    is_mbarrier = watch.treatment == Treatment.MBARRIER
    if watch.treatment == Treatment.COMPARE_AND_SWAP:
        history.excuse_own_read(watch, sector, new)
    pending = new.bytes
    while pending and watch.treatment != Treatment.MBARRIER:
        byte = first_lane(pending)
        lanes = lanes_at(new, byte) & watch.fenced_in_block
        releases = is_strong and new.flags & WRITES != 0 and lanes != 0
        variable = _variable(
            watch, sector, byte + SECTOR_BYTES * _tile(watch, start + byte), releases
        )
        pending &= ~((1 << (1 << new.shift)) - 1 << byte)
        if variable and variable.is_mbarrier:
            is_mbarrier = is_strong or not new.flags & WRITES
            variable.is_mbarrier = is_mbarrier  # a plain store makes it data again
            if not new.flags & WRITES:  # what it acquires cannot order the test itself
                _require_initialised(watch, sector, new, start)
                clocks.join(watch.sanitizer, watch.clock, variable.completed)
        elif variable and is_strong:
            if watch.result:
                if sector.writes and watch.warp.memory > 0:  # as for an mbarrier's test
                    history.check_read(watch, sector, new, start)
                ordering.observe(watch, variable)
            if releases:
                ordering.publish(
                    watch, lanes, variable, watch.warp.memory > 0 and new.flags & STRONG != 0
                )
                is_of_several = lanes & lanes - 1 != 0 or ordering.acts_for_others(watch, lanes)
                if watch.result and is_of_several:  # the last of the lanes comes after the others
                    ordering.observe(watch, variable)
    if is_mbarrier and new.flags & WRITES:
        _require_initialised(watch, sector, new, start)
    return is_mbarrier or (watch.treatment == Treatment.POLL and watch.warp.memory < 0)


def _tile(watch: Watch, offset: int) -> int:
    """Tiles of several warps share one word as their barrier, but each looks only at its bits."""
    first = watch.sanitizer.tile_barriers
    if watch.warp.memory > SHARED_MEMORY or first < 0:
        return 0
    word = offset - first >> 2
    return watch.warp.index >> word + 1 if word >= 0 and word < _TILE_SIZES else 0


@outlined
def _require_initialised(watch: Watch, sector: Sector, new: Record, start: int) -> None:
    """Only an mbarrier's initialisation can race with its use."""
    if new.bytes & ~sector.written:
        finding = report(watch, Kind.UNSET_MBARRIER, watch.pc, first_lane(new.lanes))
        if finding:
            finding.memory, finding.offset = watch.warp.memory, start + first_lane(new.bytes)
    flags, new.flags = new.flags, new.flags | STRONG
    history.check_read(watch, sector, new, start)
    new.flags = flags
