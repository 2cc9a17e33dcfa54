"""A block's shared memory exists only between its start and its exit."""

from __future__ import annotations

from sassprobe.emulator.native.language import first_lane, lanes_of, outlined, size_of, vector
from sassprobe.emulator.sanitizer.arena import report
from sassprobe.emulator.sanitizer.clocks import lanes_after
from sassprobe.emulator.sanitizer.state import Agent, Kind, Record, Variable, Watch
from sassprobe.emulator.state import LANES, SHARED_MEMORY, Block, Cluster, Warp

VISIT_BYTES = size_of(Record)


def _visit(watch: Watch, rank: int) -> Record:
    """The warp's last access to the shared memory of that block."""
    return Record(watch.visits + rank * VISIT_BYTES)


def forget_visits(watch: Watch) -> None:
    for rank in range(watch.warp.block.cluster.size):
        _visit(watch, rank).lanes = 0


@outlined
def note_visit(watch: Watch, lanes: int) -> None:
    rank = SHARED_MEMORY - watch.warp.memory
    visit = _visit(watch, rank)
    if not visit.lanes and not _knows_of(watch, watch.warp.block.cluster.blocks[rank]):
        _report(watch, Kind.BLOCK_NOT_STARTED, lanes, rank)
    visit.time, visit.pc, visit.lanes, visit.flags = watch.time, watch.pc, lanes, watch.flags


def _knows_of(watch: Watch, block: Block) -> bool:
    for index in range(block.warp_count):
        row = Watch(Warp(block.warps[index]).watch).number
        if row < watch.clock.rows and vector(watch.clock.known + LANES * row) != 0:
            return True
    return False


@outlined
def finish(cluster: Cluster) -> None:
    for number in range(cluster.warp_count):
        watch = Watch(Warp(cluster.warps[number]).watch)
        if watch.rows[Agent.BULK]:
            _require_copies_awaited(watch)
        for rank in range(cluster.size):
            if _visit(watch, rank).lanes:
                _require_stayed(watch, cluster.blocks[rank])
    mbarrier = Variable(Watch(Warp(cluster.warps[0]).watch).cluster.counting)
    while mbarrier:
        _require_delivery_awaited(mbarrier, cluster.blocks[mbarrier.rank])
        mbarrier = Variable(mbarrier.next_counting)


def _require_delivery_awaited(mbarrier: Variable, block: Block) -> None:
    """A copy that comes late lands in the memory of whichever block runs there next."""
    row, lane = mbarrier.place // LANES, mbarrier.place % LANES
    if not _known_to(block, row, mbarrier.copied_in) >> lane & 1:
        copier = Watch(mbarrier.copier)
        copier.pc = mbarrier.copied_by
        _report(copier, Kind.EXIT_BEFORE_DELIVERY, 1, block.rank)


def _known_to(block: Block, row: int, time: int) -> int:
    """The lanes of a row of the clocks whose accesses at this time some thread comes after."""
    lanes = 0
    for index in range(block.warp_count):
        clock = Watch(Warp(block.warps[index]).watch).clock
        lanes |= lanes_after(clock.known, clock.rows, row, time)
    return lanes


def _require_copies_awaited(watch: Watch) -> None:
    """Any lane's wait will do, since the hardware counts a warp's copies together."""
    for lane in lanes_of(vector(watch.copied_by) != 0):
        if not vector(watch.done + LANES * Agent.BULK) > watch.copied_at[lane]:
            watch.pc = watch.copied_by[lane]
            _report(watch, Kind.EXIT_IN_FLIGHT, 1 << lane, watch.warp.block.rank)


def _require_stayed(watch: Watch, block: Block) -> None:
    """Some thread of the block must have come after the warp's last visit to it."""
    visit = _visit(watch, block.rank)
    unordered = visit.lanes & ~_known_to(block, watch.number, visit.time)
    if unordered:
        watch.pc, watch.flags = visit.pc, visit.flags
        _report(watch, Kind.BLOCK_EXITED, unordered, block.rank)


def _report(watch: Watch, kind: int, lanes: int, rank: int) -> None:
    finding = report(watch, kind, watch.pc, first_lane(lanes))
    if finding:
        finding.memory = SHARED_MEMORY - rank
