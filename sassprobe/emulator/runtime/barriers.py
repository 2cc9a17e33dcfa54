"""The barriers of a block and of a cluster. A warp arrives once its live lanes have gathered."""

from __future__ import annotations

from sassprobe.emulator.native.language import first_lane, lanes_of, popcount, vector
from sassprobe.emulator.runtime.divergence import suspend
from sassprobe.emulator.runtime.observing import notify
from sassprobe.emulator.state import BARRIERS, LANES, Cluster, Event, Warp
from sassprobe.emulator.steps import Row
from sassprobe.emulator.translation import Translation, translates
from sassprobe.ir.expr import TRUE, const
from sassprobe.sass.kinds import Reduction
from sassprobe.semantics.meaning import BlockSync, ClusterSync

CLUSTER_BARRIER = BARRIERS


@translates(BlockSync)
def _translate_block_sync(to: Translation, effect: BlockSync) -> None:
    operands = to.rows(effect.name.min(BARRIERS - 1), effect.threads, effect.vote)
    needs_all_ayes = effect.reduction is Reduction.AND
    to.call(
        gather,
        operands=operands,
        waits=effect.waits,
        needs_all_ayes=needs_all_ayes,
        following=to.pc + 1,
    )


@translates(ClusterSync)
def _translate_cluster_sync(to: Translation, effect: ClusterSync) -> None:
    operands = to.rows(const(CLUSTER_BARRIER), const(0), TRUE)
    to.call(
        gather, operands=operands, waits=effect.waits, needs_all_ayes=False, following=to.pc + 1
    )


def gather(
    warp: Warp, lanes: int, operands: Row, waits: int, needs_all_ayes: int, following: int
) -> int:
    """The operands are the barrier, its number of threads, and each lane's vote."""
    lane = first_lane(lanes)
    warp.barrier, warp.barrier_threads = operands[lane], operands[LANES + lane]
    warp.barrier_waits, warp.barrier_needs_all_ayes = waits, needs_all_ayes
    warp.ayes |= lanes & (vector(operands + 2 * LANES) != 0)
    warp.gathered |= lanes
    return suspend(warp, lanes, following)


def arrive(warp: Warp) -> None:
    warp.has_arrived = True
    notify(warp, Event.ARRIVED)
    if warp.barrier == CLUSTER_BARRIER:
        _arrive_in_cluster(warp)
        return
    barrier = warp.block.barriers[warp.barrier]
    warp.block.used_barriers |= 1 << warp.barrier
    barrier.arrived += 1
    barrier.expected = (warp.barrier_threads + LANES - 1) // LANES
    barrier.voters += popcount(warp.live)
    barrier.ayes += popcount(warp.ayes)
    barrier.needs_all_ayes = warp.barrier_needs_all_ayes
    if warp.barrier_waits:
        barrier.waiters |= 1 << warp.index
    else:
        _resume(warp)
    _complete(warp, warp.barrier)


def _resume(warp: Warp) -> None:
    warp.ready |= warp.gathered
    warp.gathered, warp.ayes, warp.has_arrived = 0, 0, False


def _complete(warp: Warp, name: int) -> None:
    """A barrier does not wait for warps that have exited."""
    block = warp.block
    barrier = block.barriers[name]
    expected = barrier.expected if barrier.expected else block.live_warps
    only_exited_are_missing = (
        block.live_warps < block.warp_count and popcount(barrier.waiters) == block.live_warps
    )
    if barrier.arrived < expected and not only_exited_are_missing:
        return
    notify(warp, Event.COMPLETED, name)
    verdict = barrier.ayes == barrier.voters if barrier.needs_all_ayes else barrier.ayes > 0
    for index in lanes_of(barrier.waiters):
        waiter = Warp(block.warps[index])
        waiter.barrier_count, waiter.barrier_verdict = barrier.ayes, verdict
        _resume(waiter)
    barrier.arrived, barrier.waiters, barrier.voters, barrier.ayes = 0, 0, 0, 0


def _arrive_in_cluster(warp: Warp) -> None:
    cluster = warp.block.cluster
    if warp.barrier_waits:
        if warp.cluster_phase != cluster.phase:
            _resume(warp)
        return
    _resume(warp)
    _count_in_cluster(warp, cluster)


def _count_in_cluster(warp: Warp, cluster: Cluster) -> None:
    if warp.cluster_phase == cluster.phase:
        return
    warp.cluster_phase = cluster.phase
    cluster.not_arrived -= 1
    if cluster.not_arrived:
        return
    notify(warp, Event.COMPLETED, CLUSTER_BARRIER)
    cluster.phase += 1
    cluster.not_arrived = cluster.live_warps
    for index in range(cluster.warp_count):
        waiter = Warp(cluster.warps[index])
        if waiter.has_arrived and waiter.barrier == CLUSTER_BARRIER:
            _resume(waiter)


def retire(warp: Warp) -> None:
    """Once its last lane has exited."""
    block = warp.block
    block.live_warps -= 1
    block.cluster.live_warps -= 1
    for name in lanes_of(block.used_barriers):
        if block.barriers[name].arrived:
            _complete(warp, name)
    _count_in_cluster(warp, block.cluster)
