"""Running clusters: each warp in turn, and each of its steps."""

from __future__ import annotations

from sassprobe.emulator.native.language import (
    Pointer,
    call,
    fetch_and_add,
    fill_bytes,
    first_lane,
    lanes_of,
    size_of,
    u32,
)
from sassprobe.emulator.runtime.barriers import arrive, retire
from sassprobe.emulator.runtime.divergence import (
    NO_CODE,
    activate,
    code_address,
    release_lanes,
    stop_converging,
)
from sassprobe.emulator.runtime.observing import notify
from sassprobe.emulator.runtime.problems import fail
from sassprobe.emulator.state import (
    ALL_LANES,
    LANES,
    Barrier,
    Block,
    Cluster,
    Event,
    Status,
    Step,
    Warp,
)

_TURN = 64  # jumps back, before a warp that does not wait lets others run
_COST_OF_YIELDING = 2_000  # against the budget, so that a wait for another block is soon noticed
_BARRIER_BYTES, _STEP_BYTES = size_of(Barrier), size_of(Step)
UNWRITTEN = 0xCD  # each byte of fresh shared memory: no zero, which would hide a missing store
SMS = 132


def work(cluster: Cluster) -> int:
    """Run one cluster after another, until none is left or something needs the host."""
    launch = cluster.launch
    while True:
        if not cluster.live_warps:
            ticket = fetch_and_add(launch.taken.address, 1)
            if ticket >= launch.count:
                return Status.FINISHED
            _start(cluster, ticket)
        status = _run_cluster(cluster)
        if status != Status.FINISHED:
            return status
        notify(Warp(cluster.warps[0]), Event.FINISHED)


def _start(cluster: Cluster, ticket: int) -> None:
    launch = cluster.launch
    cluster.executed_before += cluster.executed
    cluster.ticket, cluster.executed, cluster.turn, cluster.phase = ticket, 0, 0, 0
    cluster.live_warps, cluster.not_arrived = cluster.warp_count, cluster.warp_count
    cluster.is_impatient, cluster.is_timeless, cluster.clock = False, False, 0
    number = launch.chosen[ticket] if launch.chosen else ticket
    for rank in range(cluster.size):
        _start_block(cluster.blocks[rank], number)
    notify(Warp(cluster.warps[0]), Event.STARTED)


def _coordinate(number: int, shape: Pointer[int], axis: int) -> int:
    for earlier in range(axis):
        number //= shape[earlier]
    return number % shape[axis]


def _block_index(block: Block, number: int, axis: int) -> int:
    launch = block.cluster.launch
    first = _coordinate(number, launch.clusters, axis) * launch.cluster_shape[axis]
    return first + _coordinate(block.rank, launch.cluster_shape, axis)


def _start_block(block: Block, number: int) -> None:
    launch = block.cluster.launch
    fill_bytes(block.shared, 0, launch.shared_start)
    fill_bytes(
        block.shared + launch.shared_start, UNWRITTEN, launch.shared_end - launch.shared_start
    )
    fill_bytes(block.shared + launch.shared_end, 0, launch.shared_bytes - launch.shared_end)
    for name in lanes_of(block.used_barriers):
        fill_bytes(block.barriers[name].address, 0, _BARRIER_BYTES)
    block.live_warps, block.used_barriers = block.warp_count, 0
    x, y, z = (
        _block_index(block, number, 0),
        _block_index(block, number, 1),
        _block_index(block, number, 2),
    )
    for index in range(block.warp_count):
        warp = Warp(block.warps[index])
        warp.live = ALL_LANES >> max(LANES * (index + 1) - launch.threads, 0)
        warp.active, warp.pc, warp.cluster_phase = warp.live, launch.start, -1
        warp.block_x, warp.block_y, warp.block_z = x, y, z
        warp.sm = (number * block.cluster.size + block.rank) % SMS


def _run_cluster(cluster: Cluster) -> int:
    """It pauses only between rounds, where a kernel that gets nowhere is in the same state."""
    idle = 0
    while cluster.live_warps:
        warp = Warp(cluster.warps[cluster.turn])
        if warp.active or warp.ready:
            idle = 0
            status = _run_warp(warp, cluster)
            if status != Status.NEXT:
                return status
        idle += 1
        if idle > cluster.warp_count:
            return Status.DEADLOCK
        cluster.turn += 1
        if cluster.turn == cluster.warp_count:
            cluster.turn = 0
            if cluster.budget < 0:
                return Status.PAUSED
    return Status.FINISHED


def _run_warp(warp: Warp, cluster: Cluster) -> int:
    if warp.turn_left <= 0:  # if not, it is back from the host
        warp.turn_left = _TURN
    while warp.turn_left > 0:
        if not warp.active:
            if not warp.ready:
                warp.turn_left = 0
                break
            activate(warp, 0)
        status = _run_steps(warp, cluster)
        if status == Status.SUSPENDED:
            _settle(warp)
        elif status == Status.YIELDED:
            _give_way(warp, cluster)
        elif status != Status.JUMPED:
            return status
    return Status.NEXT


def _run_steps(warp: Warp, cluster: Cluster) -> int:
    """Until the active lanes jump or stop."""
    launch, start = warp.launch, warp.pc
    if start >= launch.code_size:
        warp.pc = 0
        return fail(warp, first_lane(warp.active), NO_CODE, code_address(start))
    step = Step(launch.entries[start])
    if not step:
        return Status.NEEDS_CODE
    status = 0
    while True:
        lanes = warp.active & (Pointer[u32](warp.address + step.guard)[0] ^ step.inversion)
        if lanes:
            status = call(step.function, warp, step.operands, lanes)
            if status != Status.NEXT:
                break
        step = Step(step.address + _STEP_BYTES)
    executed = step.pc - start + 1
    warp.turn_left -= status == Status.JUMPED and warp.pc <= step.pc
    cluster.executed += executed
    cluster.budget -= executed
    if status >= Status.FAULT:
        warp.pc = step.pc
    return status


def _settle(warp: Warp) -> None:
    """After some lanes have stopped, see who can go on."""
    if not warp.live:
        retire(warp)
        return
    release_lanes(warp)
    if warp.gathered == warp.live:
        arrive(warp)
    elif not warp.ready:
        stop_converging(warp)


def _give_way(warp: Warp, cluster: Cluster) -> None:
    cluster.yields += 1
    cluster.budget -= _COST_OF_YIELDING
    release_lanes(warp)
    if cluster.is_impatient:
        stop_converging(warp)
    activate(warp, warp.pc)
    warp.turn_left = 0
