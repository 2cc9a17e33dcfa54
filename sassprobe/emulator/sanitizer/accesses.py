"""From the emulator's events to the sectors that a warp accesses."""

from __future__ import annotations

from sassprobe.emulator.native.language import (
    Pointer,
    first_lane,
    lane_numbers,
    lanes_of,
    outlined,
    scratch,
    size_of,
    store_lanes,
    u8,
    u32,
    vector,
)
from sassprobe.emulator.runtime.addressing import IN_WINDOW
from sassprobe.emulator.runtime.copies import receivers
from sassprobe.emulator.sanitizer import clocks, data, history, lifetimes, ordering
from sassprobe.emulator.sanitizer.arena import allocate, follow, has_room, link_to, party_of, report
from sassprobe.emulator.sanitizer.state import (
    AGENT_SHIFT,
    EACH_LANE,
    READS,
    SECTOR_BYTES,
    STRONG,
    STRONG_IN_BLOCK,
    WRITES,
    Agent,
    Kind,
    Layout,
    Record,
    Sector,
    Treatment,
    Variable,
    Watch,
    lanes_at,
)
from sassprobe.emulator.state import (
    CONSTANT_MEMORY,
    LANES,
    LOCAL_MEMORY,
    RANK_SHIFT,
    SHARED_MEMORY,
    Status,
    Warp,
)
from sassprobe.emulator.steps import Row

SECTOR_SIZE = size_of(Sector)
_RECORD_BYTES, _VARIABLE_BYTES = size_of(Record), size_of(Variable)
_SECTOR_SHIFT = SECTOR_BYTES.bit_length() - 1
_MBARRIER_BYTES = 8


def describe(
    warp: Warp,
    lanes: int,
    pc: int,
    flags: int,
    size: int,
    treatment: int,
    layout: int,
    data: int,
    result: int,
) -> int:
    """The step before an access. `data` and `result` are the offsets of rows, or 0."""
    watch = Watch(warp.watch)
    watch.pc, watch.flags, watch.size = pc, flags, size
    watch.treatment, watch.layout = treatment, layout
    watch.data = Pointer[u32](warp.address + data if data else 0)
    watch.result = Pointer[u32](warp.address + result if result else 0)
    if flags & WRITES:
        store_lanes(watch.last_acts, pc, lanes)
    return Status.NEXT


def name_mbarrier(warp: Warp, lanes: int, places: Row) -> int:
    """Of a bulk copy to shared memory, whose `places` are as for the copy's own step."""
    lane = first_lane(lanes)
    rank = min(first_lane(receivers(places, lane)), warp.block.cluster.size - 1)
    Watch(warp.watch).mbarrier = rank << RANK_SHIFT | places[LANES + lane] & IN_WINDOW
    return Status.NEXT


def _sectors(watch: Watch, memory: int) -> Pointer[Sector]:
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


def _fresh(watch: Watch, sector: Sector) -> Sector:
    """Of shared or local memory, which earlier clusters have used."""
    if sector.stamp != watch.cluster.ticket + 1:
        if sector.writes | sector.strong_writes | sector.reads:
            history.forget(watch.sanitizer, sector)
        link, sector.stamp, sector.written = sector.variables, watch.cluster.ticket + 1, 0
        while link:
            variable = Variable(follow(watch.sanitizer, link))
            clocks.clear(variable.released)
            variable.is_mbarrier, variable.place, link = False, 0, variable.next
    return sector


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
    sector = _fresh(watch, _sectors(watch, SHARED_MEMORY - rank)[offset >> _SECTOR_SHIFT])
    variable = _variable(watch, sector, offset % SECTOR_BYTES, True)
    if not variable.is_mbarrier:
        if not variable.completed:
            variable.completed = clocks.new_clock(watch.sanitizer)
        clocks.clear(variable.completed)
        variable.is_mbarrier = True
    return variable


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


def _new_record(watch: Watch, memory: Pointer[u8], flags: int) -> Record:
    new, agent = Record(memory.address), flags >> AGENT_SHIFT
    new.ticket, new.warp, new.pc, new.flags = watch.cluster.ticket, watch.number, watch.pc, flags
    if agent != Agent.MBARRIER:
        new.row, new.time = ordering.row_for(watch, agent), watch.time
    return new


def located(watch: Watch, lanes: int) -> bool:
    """Lanes in a row within a sector make one record, and so do lanes at one address."""
    warp, size = watch.warp, watch.size
    if warp.follows_unwritten and watch.result:
        data.clear_result(watch, lanes)
    if warp.memory == CONSTANT_MEMORY:
        return True
    sectors = _sectors(watch, warp.memory)
    if not sectors:
        return False
    if warp.memory <= SHARED_MEMORY and warp.memory != SHARED_MEMORY - warp.block.rank:
        lifetimes.note_visit(watch, lanes)
    new = _new_record(watch, scratch(Pointer[u8], _RECORD_BYTES), _flags(watch, lanes))
    new.shift, all_bytes = first_lane(size), (1 << size) - 1
    displacement = warp.base - data.memory_start(warp)
    low = vector(warp.offsets) + displacement
    has_unwritten = watch.flags & WRITES != 0 and data.stores_unwritten(watch, lanes)
    while lanes:
        lane = first_lane(lanes)
        offset = displacement + warp.offsets[lane]
        byte, start = offset % SECTOR_BYTES, offset & -SECTOR_BYTES
        group = lanes & (low == offset)
        new.origin, new.bytes = EACH_LANE, all_bytes << byte
        if group == 1 << lane:
            new.origin = lane - (byte >> new.shift)
            in_step = (lane_numbers() - lane) * size + offset
            group = lanes & (low == in_step) & (low - start < SECTOR_BYTES)
            if new.flags & WRITES and lanes & (low != in_step):
                group = _without_twins(watch, group, lanes)
            for other in lanes_of(group):
                new.bytes |= all_bytes << (other - new.origin << new.shift)
        new.lanes = group
        _access(watch, sectors[offset >> _SECTOR_SHIFT], new, start, has_unwritten)
        lanes &= ~group
    return True


def _without_twins(watch: Watch, group: int, lanes: int) -> int:
    """Lanes that store to one address are judged together, since they may store one value."""
    offsets = watch.warp.offsets
    for lane in lanes_of(group):
        if lanes & (vector(offsets) == offsets[lane]) != 1 << lane:
            group &= ~(1 << lane)
    return group


def _flags(watch: Watch, lanes: int) -> int:
    """A volatile store to shared memory looks like any other. One after a fence may be a flag."""
    flags = watch.flags
    if watch.warp.memory <= SHARED_MEMORY:
        if flags == WRITES and lanes & watch.just_fenced and watch.sanitizer.has_shared_flags:
            watch.just_fenced &= ~lanes
            return flags | STRONG_IN_BLOCK
        if flags & STRONG_IN_BLOCK or watch.treatment == Treatment.POLL:
            return flags & ~STRONG_IN_BLOCK | STRONG
    return flags


def touched(watch: Watch, lane: int) -> bool:
    """A piece of a copy, or of a wgmma's factor."""
    warp = watch.warp
    sectors, writes = _sectors(watch, warp.memory), warp.span[2]
    if not sectors:
        return False
    flags = watch.flags & ~(WRITES | READS) | (WRITES if writes else READS)
    if not writes:  # only a reduction's destination is atomic
        flags &= ~STRONG
    new = _new_record(watch, scratch(Pointer[u8], _RECORD_BYTES), flags)
    new.origin, new.shift, new.lanes = EACH_LANE, _SECTOR_SHIFT, 1 << lane
    if flags >> AGENT_SHIFT == Agent.MBARRIER:
        address = watch.mbarrier
        if writes:
            address = SHARED_MEMORY - warp.memory << RANK_SHIFT | address & IN_WINDOW
        mbarrier = mbarrier_at(watch, address)
        place = ordering.place_of(watch.cluster, mbarrier)
        new.row, new.lanes, new.time = place // LANES, 1 << place % LANES, mbarrier.phase
    offset, end = warp.span[0], warp.span[0] + warp.span[1]
    while offset < end:
        start = offset & -SECTOR_BYTES
        count = min(end, start + SECTOR_BYTES) - offset
        new.bytes = (1 << count) - 1 << offset - start
        _access(watch, sectors[offset >> _SECTOR_SHIFT], new, start, False)
        offset += count
    return True


def _access(watch: Watch, sector: Sector, new: Record, start: int, has_unwritten: bool) -> None:
    warp = watch.warp
    if warp.memory < 0:
        if start < watch.sanitizer.shared_floor and warp.memory <= SHARED_MEMORY:
            _report_below(watch, new, start)
            return
        _fresh(watch, sector)
    if new.flags & READS and new.bytes & ~sector.written and _can_be_unwritten(warp, start):
        _read_unwritten(watch, new, new.bytes & ~sector.written, start)
    if new.flags & WRITES:
        if not new.flags & READS or watch.treatment == Treatment.EXCHANGE:
            sector.written |= new.bytes
        if has_unwritten:
            _write_unwritten(watch, sector, new)
    if warp.memory == LOCAL_MEMORY:
        return
    is_plain = not sector.variables | new.flags & (STRONG | STRONG_IN_BLOCK)
    if not is_plain and _synchronise(watch, sector, new, start):
        return
    if new.flags & WRITES:
        if is_plain and new.origin == EACH_LANE and new.lanes & new.lanes - 1:
            _require_one_value(watch, new, start)
        history.check_write(watch, sector, new, start)
    elif sector.writes | sector.strong_writes:
        history.check_read(watch, sector, new, start)
    history.remember(watch, sector, new)


@outlined
def _report_below(watch: Watch, new: Record, start: int) -> None:
    byte = first_lane(new.bytes)
    finding = report(watch, Kind.BELOW_SHARED, watch.pc, first_lane(lanes_at(new, byte)))
    if finding:
        finding.memory, finding.offset = watch.warp.memory, start + byte
        party_of(finding, True).flags = new.flags


def _can_be_unwritten(warp: Warp, start: int) -> bool:
    launch = warp.launch
    if warp.memory > 0:
        return launch.buffers[warp.memory].is_unwritten != 0
    return warp.memory == LOCAL_MEMORY or (
        start >= launch.shared_start and start < launch.shared_end
    )


@outlined
def _read_unwritten(watch: Watch, new: Record, unwritten: int, start: int) -> None:
    warp, first = watch.warp, watch.sanitizer.first_unwritten + 2 * watch.pc
    if not first[0]:
        first[0], first[1] = warp.memory, start + first_lane(unwritten)
    if new.flags >> AGENT_SHIFT == Agent.BULK:
        report(watch, Kind.UNWRITTEN_STORED, watch.pc, first_lane(new.lanes))
    elif new.flags >> AGENT_SHIFT == Agent.WGMMA:
        data.start_following(warp)
    elif watch.result:
        data.mark_result(watch, new, unwritten)


@outlined
def _write_unwritten(watch: Watch, sector: Sector, new: Record) -> None:
    unwritten = data.unwritten_bytes(watch, new)
    if unwritten and watch.warp.memory > 0:
        lane = first_lane(lanes_at(new, first_lane(unwritten)))
        report(watch, Kind.UNWRITTEN_STORED, watch.origin, lane)
    else:
        sector.written &= ~unwritten


@outlined
def _require_one_value(watch: Watch, new: Record, start: int) -> None:
    others = data.lanes_that_differ(watch, new.lanes) if watch.layout != Layout.NONE else 0
    if others:
        all_lanes, new.lanes = new.lanes, new.lanes & -new.lanes | others & -others
        history.report_race(watch, Kind.RACE, new, new, new.bytes, start)
        new.lanes = all_lanes


@outlined
def _synchronise(watch: Watch, sector: Sector, new: Record, start: int) -> bool:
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
        variable = _variable(watch, sector, byte, releases)
        pending &= ~((1 << (1 << new.shift)) - 1 << byte)
        if variable and variable.is_mbarrier:
            is_mbarrier = is_strong or not new.flags & WRITES
            variable.is_mbarrier = is_mbarrier  # a plain store makes it data again
            if not new.flags & WRITES:
                clocks.join(watch.sanitizer, watch.clock, variable.completed)
        elif variable and is_strong:
            if watch.result:
                ordering.observe(watch, variable)
            if releases:
                ordering.publish(
                    watch, lanes, variable, watch.warp.memory > 0 and new.flags & STRONG != 0
                )
    if is_mbarrier:  # only its initialisation can race with a use
        flags, new.flags = new.flags, new.flags | STRONG
        history.check_read(watch, sector, new, start)
        new.flags = flags
    return is_mbarrier or (watch.treatment == Treatment.POLL and watch.warp.memory < 0)
