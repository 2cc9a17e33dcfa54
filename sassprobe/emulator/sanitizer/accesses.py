"""From the emulator's events to the sectors that a warp accesses."""

from __future__ import annotations

from sassprobe.emulator.native.language import (
    Pointer,
    Vector,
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
from sassprobe.emulator.sanitizer import data, history, lifetimes, ordering
from sassprobe.emulator.sanitizer.arena import party_of, report
from sassprobe.emulator.sanitizer.sectors import SECTOR_SHIFT, fresh, sectors_of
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
    Watch,
    lanes_at,
)
from sassprobe.emulator.sanitizer.variables import mbarrier_at, synchronise
from sassprobe.emulator.state import (
    CONSTANT_MEMORY,
    LANES,
    LOCAL_MEMORY,
    RANK_SHIFT,
    SHARED_MEMORY,
    Status,
    Warp,
)

_RECORD_BYTES = size_of(Record)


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
    unused: int,
) -> int:
    """The step before an access. `data` and `result` are the offsets of rows, or 0."""
    watch = Watch(warp.watch)
    watch.pc, watch.flags, watch.size = pc, flags, size
    watch.treatment, watch.layout, watch.unused = treatment, layout, unused
    watch.data = Pointer[u32](warp.address + data if data else 0)
    watch.result = Pointer[u32](warp.address + result if result else 0)
    if flags & WRITES:
        store_lanes(watch.last_acts, pc, lanes)
    return Status.NEXT


def _new_record(watch: Watch, memory: Pointer[u8], flags: int) -> Record:
    new, agent = Record(memory.address), flags >> AGENT_SHIFT
    new.ticket, new.warp, new.pc, new.flags = watch.cluster.ticket, watch.number, watch.pc, flags
    watch.sanitizer.strong_accesses += flags & STRONG != 0
    new.order = watch.sanitizer.strong_accesses
    if agent != Agent.MBARRIER:
        new.row, new.time = ordering.row_for(watch, agent), watch.time
    return new


def located(watch: Watch, lanes: int) -> bool:
    """Lanes in a row within a sector make one record, and so do lanes at one address."""
    warp, size = watch.warp, watch.size
    if warp.follows_unwritten and watch.result:
        data.clear_result(watch, lanes)
    if warp.memory <= CONSTANT_MEMORY and watch.sanitizer.bounds[watch.pc].end:
        _require_inside(watch, lanes, vector(warp.offsets), size)
    if warp.memory == CONSTANT_MEMORY:
        return True
    sectors = sectors_of(watch, warp.memory)
    if not sectors:
        return False
    if warp.memory <= SHARED_MEMORY and warp.memory != SHARED_MEMORY - warp.block.rank:
        lifetimes.note_visit(watch, lanes)
    if warp.memory > 0 and watch.flags & WRITES and not watch.sanitizer.first_storer[watch.pc]:
        watch.sanitizer.first_storer[watch.pc] = watch.cluster.ticket + 1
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
        new.origin, new.twins, new.bytes = EACH_LANE, 1, all_bytes << byte
        if group == 1 << lane:
            new.origin = lane - (byte >> new.shift)
            in_step = (lane_numbers() - lane) * size + offset
            group = lanes & (low == in_step) & (low - start < SECTOR_BYTES)
            if new.flags & WRITES and lanes & (low != in_step):
                group = _without_twins(watch, group, lanes)
            for other in lanes_of(group):
                new.bytes |= all_bytes << (other - new.origin << new.shift)
        elif not new.flags & WRITES:  # as when each row of a block reads the same row of a tile
            first, step = group, 1
            while (
                byte + step * size < SECTOR_BYTES
                and lanes & (low == offset + step * size) == first << step
            ):
                new.origin, new.twins = lane - (byte >> new.shift), first >> lane
                new.bytes |= all_bytes << byte + step * size
                group, step = group | first << step, step + 1
        new.lanes, new.bytes = group, new.bytes & ~watch.unused
        _access(watch, sectors[offset >> SECTOR_SHIFT], new, start, has_unwritten)
        lanes &= ~group
    return True


def _require_inside(watch: Watch, lanes: int, offsets: Vector, size: int) -> None:
    """One byte inside will do, since ptxas may merge accesses to neighbours into a wide one."""
    warp, bounds = watch.warp, watch.sanitizer.bounds[watch.pc]
    if max(warp.memory, SHARED_MEMORY) != bounds.memory:
        return
    if watch.treatment == Treatment.MBARRIER:  # those of st.async are for its data
        return
    stride = warp.launch.local_bytes if warp.memory == LOCAL_MEMORY else 0
    offsets -= lane_numbers() * stride
    stray = lanes & ((offsets + size <= bounds.start) | (offsets >= bounds.end))
    stray |= lanes & (offsets >= bounds.gap_start) & (offsets + size <= bounds.gap_end)
    bounds.has_run = True
    bounds.was_inside |= stray != lanes
    reaching = lanes & ((offsets < bounds.start) | (offsets + size > bounds.end))
    bounds.has_straddled |= reaching != stray
    if stray:
        lane = first_lane(stray)
        _report_outside(watch, lane, warp.offsets[lane] - lane * stride)


def _require_span_inside(watch: Watch, lane: int) -> None:
    """All of a bulk copy must be."""
    bounds, start = watch.sanitizer.bounds[watch.pc], watch.warp.span[0]
    starts_inside = start >= bounds.start and start < bounds.end
    bounds.has_run = True
    bounds.was_inside |= starts_inside
    if not starts_inside or start + watch.warp.span[1] > bounds.end:
        _report_outside(watch, lane, bounds.end if starts_inside else start)


@outlined
def _report_outside(watch: Watch, lane: int, offset: int) -> None:
    finding = report(watch, Kind.OUTSIDE_ARRAY, watch.pc, lane)
    if finding:
        finding.offset = offset
        if watch.flags >> AGENT_SHIFT == Agent.BULK:
            party_of(finding, True).flags = watch.flags & ~WRITES | READS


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
    if watch.unused:
        return True
    sectors, writes = sectors_of(watch, warp.memory), warp.span[2]
    if not sectors:
        return False
    if warp.memory <= SHARED_MEMORY and watch.sanitizer.bounds[watch.pc].end:
        _require_span_inside(watch, lane)
    flags = watch.flags & ~(WRITES | READS) | (WRITES if writes else READS)
    if not writes:  # only a reduction's destination is atomic
        flags &= ~STRONG
    new = _new_record(watch, scratch(Pointer[u8], _RECORD_BYTES), flags)
    new.origin, new.twins, new.shift, new.lanes = EACH_LANE, 1, SECTOR_SHIFT, 1 << lane
    if flags >> AGENT_SHIFT == Agent.MBARRIER:
        address = watch.mbarrier
        if writes:
            address = SHARED_MEMORY - warp.memory << RANK_SHIFT | address & IN_WINDOW
        mbarrier = mbarrier_at(watch, address)
        place = ordering.place_of(watch.cluster, mbarrier)
        mbarrier.copier, mbarrier.copied_by = watch.address, watch.pc
        mbarrier.copied_in, mbarrier.rank = mbarrier.phase, address >> RANK_SHIFT
        new.row, new.lanes, new.time = place // LANES, 1 << place % LANES, mbarrier.phase
    elif flags >> AGENT_SHIFT == Agent.BULK:
        watch.copied_by[lane], watch.copied_at[lane] = watch.pc, watch.time
    offset, end = warp.span[0], warp.span[0] + warp.span[1]
    while offset < end:
        start = offset & -SECTOR_BYTES
        count = min(end, start + SECTOR_BYTES) - offset
        new.bytes = (1 << count) - 1 << offset - start
        _access(watch, sectors[offset >> SECTOR_SHIFT], new, start, False)
        offset += count
    return True


def _access(watch: Watch, sector: Sector, new: Record, start: int, has_unwritten: bool) -> None:
    warp = watch.warp
    if warp.memory < 0:
        if start < watch.sanitizer.shared_floor and warp.memory <= SHARED_MEMORY:
            _report_below(watch, new, start)
            return
        fresh(watch, sector)
    if new.flags & READS and new.bytes & ~sector.written and _can_be_unwritten(warp, start):
        _read_unwritten(watch, sector, new, new.bytes & ~sector.written, start)
    if new.flags & WRITES:
        if not new.flags & READS or watch.treatment == Treatment.EXCHANGE:
            sector.written |= new.bytes
        if has_unwritten:
            _write_unwritten(watch, sector, new, start)
    if warp.memory == LOCAL_MEMORY:
        return
    is_plain = not sector.variables | new.flags & (STRONG | STRONG_IN_BLOCK)
    if not is_plain and synchronise(watch, sector, new, start):
        return
    if watch.treatment == Treatment.COMPARE_AND_SWAP:
        new.bytes = data.swapped_bytes(watch, new)
        if not new.bytes:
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
def _read_unwritten(watch: Watch, sector: Sector, new: Record, unwritten: int, start: int) -> None:
    warp, first = watch.warp, watch.sanitizer.first_unwritten + 2 * watch.pc
    for word in range(0, SECTOR_BYTES if warp.overhang else 0, 4):
        if sector.written >> word & 15:  # the loop of a narrow atomic only carries the rest along
            unwritten &= ~(15 << word)
    if not unwritten:
        return
    if not first[0]:
        first[0], first[1] = warp.memory, start + first_lane(unwritten)
    if new.flags >> AGENT_SHIFT == Agent.BULK:
        report(watch, Kind.UNWRITTEN_STORED, data.origin_in(watch, sector), first_lane(new.lanes))
    elif new.flags >> AGENT_SHIFT == Agent.WGMMA:
        data.start_following(warp)
    elif watch.result:
        data.mark_result(watch, sector, new, unwritten)


@outlined
def _write_unwritten(watch: Watch, sector: Sector, new: Record, start: int) -> None:
    unwritten = data.unwritten_bytes(watch, new)
    if unwritten and watch.warp.memory > 0:
        lane = data.giver_of(watch, new, first_lane(unwritten))
        report(watch, Kind.UNWRITTEN_STORED, watch.origin, lane)
        data.log_leak(watch, new, unwritten, start)
    elif unwritten:
        data.keep_unwritten(watch, sector, new, unwritten)


@outlined
def _require_one_value(watch: Watch, new: Record, start: int) -> None:
    others = data.lanes_that_differ(watch, new.lanes) if watch.layout != Layout.NONE else 0
    if others:
        all_lanes, new.lanes = new.lanes, new.lanes & -new.lanes | others & -others
        history.report_race(watch, Kind.RACE, new, new, new.bytes, start)
        new.lanes = all_lanes
