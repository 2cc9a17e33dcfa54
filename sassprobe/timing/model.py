"""From a sample of a launch to its time on a device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sassprobe.analysis.cycles.edits import Edits
from sassprobe.analysis.cycles.steps import wgmma_wavefronts
from sassprobe.errors import InputError
from sassprobe.isa.banks import SECTOR_BYTES
from sassprobe.isa.occupancy import WARP, most_warps, resident_warps
from sassprobe.isa.timing import Timing, shipped
from sassprobe.sass.data import unset_caution
from sassprobe.sass.names import qualified_name
from sassprobe.timing.caches import Capacities, Traffic, traffic_of
from sassprobe.timing.devices import Mechanisms, Target
from sassprobe.timing.edits import Workload, edited
from sassprobe.timing.estimate import STALLS, Cost, Estimate, InstructionCost, Occupancy
from sassprobe.timing.profile import Counts, Profile, operations_of, profile_of
from sassprobe.timing.sample import Sample
from sassprobe.timing.sm import Life, Multiprocessor
from sassprobe.timing.stacks import with_stacks

VERSION = 1  # it grows when predictions change, so that stored ones are not compared with new ones
_FULL = 0.65  # a unit that is this busy is the bound
_UNEVEN = 1.5  # times the mean block's work, from which the longest one is simulated too
_FEW_WAVES = 8  # under which the last one is simulated by itself
_LEAST_REQUEST = 64  # bytes, for which a request holds an SM's port
_LEAST_L1 = 16 << 10


class _Waves(NamedTuple):
    cycles: float
    life: Life  # of a typical block, in a full wave


class _Prediction(NamedTuple):
    cycles: float  # without the launch's own time
    demands: dict[str, Counts]  # the cycles for which each instruction holds each unit
    waves: _Waves
    waits_for_memory: bool


def estimate(
    sample: Sample, target: Target, timing: Timing | None = None, edits: Sequence[Edits] = ()
) -> Estimate:
    """`timing` replaces the SM's numbers that are shipped for the device."""
    target.require_runs(sample.arch)
    mechanisms, timing = target.mechanisms, timing or shipped(target.model.sm)
    occupancy, profile = _occupancy(sample, target), profile_of(sample)
    resident, sms = occupancy.resident_blocks, min(occupancy.blocks, target.model.sm_count)
    l1 = max(target.l1_bytes - occupancy.most_blocks * sample.shared, _LEAST_L1)
    l2, dirty = (target.l2_bytes * s for s in (mechanisms.l2_share, mechanisms.kept_dirty_share))
    capacities = Capacities(l1, l2, sms, resident, dirty)
    traffic = with_stacks(traffic_of(sample, profile, capacities), sample, profile, capacities)
    workload = Workload(sample, profile, traffic, np.zeros(len(sample.sites), bool))
    cycles, demands, waves, waits_for_memory = _predict(workload, occupancy, target, timing)
    cured = (_predict(edited(workload, one), occupancy, target, timing).cycles for one in edits)

    running = cycles / target.clock_mhz
    microseconds = mechanisms.launch_microseconds + running
    loads = {unit: float(demand.sum()) for unit, demand in demands.items()}
    unit = max(loads, key=loads.__getitem__)
    is_full = loads[unit] >= _FULL * cycles or waits_for_memory
    shares = demands[unit] if is_full else waves.life.awaited
    bound = "launch" if running < mechanisms.launch_microseconds else unit if is_full else "latency"
    return Estimate(
        sample.symbol,
        sample.arch,
        sample.geometry,
        target,
        target.is_calibrated and bool(timing.measured_on),
        microseconds,
        bound,
        {unit: load / target.clock_mhz / microseconds for unit, load in loads.items() if load},
        occupancy,
        len(sample.blocks) * math.prod(sample.geometry.cluster_shape),
        operations_of(sample, profile),
        _costs(sample, profile, traffic, shares / shares.sum() * running, _stalls(waves, cycles)),
        edited=tuple(mechanisms.launch_microseconds + one / target.clock_mhz for one in cured),
        caution=unset_caution(sample.unset_constants),
    )


def _predict(
    workload: Workload, occupancy: Occupancy, target: Target, timing: Timing
) -> _Prediction:
    sample, profile, traffic, _ = workload
    mechanisms, sms = target.mechanisms, min(occupancy.blocks, target.model.sm_count)
    sm = Multiprocessor(workload, timing, mechanisms)
    busiest = math.ceil(occupancy.blocks / sms) / occupancy.blocks  # that SM's share of the work
    inside = {unit: cycles * busiest for unit, cycles in sm.demands().items()}
    starts = profile.executed / profile.executed.sum() * occupancy.blocks * mechanisms.block_cycles
    inside["blocks"] = starts * busiest
    inside["port"] = _port_cycles(traffic, mechanisms) * busiest
    outside = _memory_demands(profile, traffic, target)
    waves = _waves(sample, sm, occupancy, sms)

    # Queues grow as the memory system fills, so the two times blend where they are close.
    in_sms = max(waves.cycles, *(demand.sum() for demand in inside.values()))
    in_memory = max(demand.sum() for demand in outside.values())
    if in_memory:  # before its first bytes come, and after its last ones leave
        in_memory += mechanisms.dram_latency * (1 + traffic.writes.any())
    cycles = (in_sms**mechanisms.knee + in_memory**mechanisms.knee) ** (1 / mechanisms.knee)
    return _Prediction(float(cycles), inside | outside, waves, in_memory > in_sms)


def _occupancy(sample: Sample, target: Target) -> Occupancy:
    sm, threads, blocks = (
        target.model.sm,
        sample.geometry.block.threads,
        math.prod(sample.geometry.grid),
    )
    block_warps = -(-threads // WARP)
    most = resident_warps(sm, sample.registers, threads, sample.shared) // block_warps
    if not most:
        raise InputError(
            f"{qualified_name(sample.symbol)} cannot start on the {target.name}: no SM has "
            f"{sample.registers} registers for each of {threads} threads, and "
            f"{sample.shared:,} bytes of shared memory"
        )
    limit = "warps" if (most + 1) * block_warps > most_warps(sm) else "blocks"
    if limit == "blocks" and resident_warps(sm, 1, threads) > most * block_warps:
        by_registers = resident_warps(sm, sample.registers, threads) == most * block_warps
        limit = "registers" if by_registers else "shared memory"
    resident = min(most, math.ceil(blocks / target.model.sm_count))
    waves = blocks / (most * target.model.sm_count)
    return Occupancy(blocks, most, resident, resident * block_warps, most_warps(sm), limit, waves)


def _waves(sample: Sample, sm: Multiprocessor, occupancy: Occupancy, sms: int) -> _Waves:
    """The busiest SM's cycles, if the memory system never made it queue."""
    works = np.array([block.work for block in sample.blocks])
    mean = float(np.average(works, weights=[block.weight for block in sample.blocks]))
    typical = sample.blocks[0 if sample.has_queue else int(np.abs(works - mean).argmin())]
    resident = occupancy.resident_blocks
    life = sm.life(typical, resident)
    full, rest = divmod(math.ceil(occupancy.blocks / sms), resident)
    is_short = rest and full < _FEW_WAVES
    tail = sm.life(typical, rest).cycles if is_short else life.cycles * rest / resident
    cycles = (full * life.cycles + tail) * mean / typical.work
    if works.max() > _UNEVEN * mean and not sample.has_queue:
        cycles = max(cycles, sm.life(sample.blocks[int(works.argmax())], 1).cycles)
    bulk = sm.bulk_cycles(resident) * math.ceil(occupancy.blocks / sms) / occupancy.blocks
    return _Waves(max(cycles, bulk), life)


def _port_cycles(traffic: Traffic, mechanisms: Mechanisms) -> Counts:
    """Of all SMs together, on their own ways to L2."""
    moved = np.maximum(traffic.l2_sectors * SECTOR_BYTES, traffic.l2_requests * _LEAST_REQUEST)
    is_store = traffic.writes & ~traffic.atomic
    return _busier(
        ~is_store * moved / mechanisms.port_read_bytes,
        is_store * moved / mechanisms.port_write_bytes,
    )


def _busier(*demands: Counts) -> Counts:
    """Of units that work side by side, as the wires for reads and for writes do."""
    return max(demands, key=lambda demand: float(demand.sum()))


def _memory_demands(profile: Profile, traffic: Traffic, target: Target) -> dict[str, Counts]:
    """The cycles for which each instruction holds each part of the memory system."""
    mechanisms, sms = target.mechanisms, target.model.sm_count
    loaded, stored = ~traffic.writes, traffic.writes & ~traffic.atomic
    moved, requests = traffic.l2_sectors * SECTOR_BYTES, traffic.l2_requests
    reads = np.maximum(moved / mechanisms.l2_read_bytes, requests / mechanisms.l2_read_requests)
    writes = np.maximum(moved / mechanisms.l2_write_bytes, requests / mechanisms.l2_write_requests)

    turns = np.maximum(traffic.l2_sectors, profile.ways) * traffic.atomic
    spread = turns * mechanisms.atomic_sector_cycles
    spread += requests * traffic.atomic * mechanisms.atomic_request_cycles
    hottest = max(
        traffic.slice_turns * mechanisms.slice_turn_cycles,
        traffic.float_turns * mechanisms.float_turn_cycles,
    )
    return {
        "l2": _busier(reads * loaded, writes * stored) / sms,
        "atomics": _busier(spread / sms, hottest * turns / max(turns.sum(), 1)),
        "dram": _dram_seconds(traffic, target) * target.clock_mhz * 1e6,
    }


def _dram_seconds(traffic: Traffic, target: Target) -> Counts:
    mechanisms = target.mechanisms
    read, written = (
        np.maximum(amount.sectors * SECTOR_BYTES, amount.lines * mechanisms.dram_line_bytes)
        for amount in (traffic.dram_read, traffic.dram_written)
    )
    mixed = 2 * min(read.sum(), written.sum()) / max(read.sum() + written.sum(), 1)
    share = mechanisms.dram_share + mixed * (mechanisms.dram_mixed_share - mechanisms.dram_share)
    seconds: Counts = (read + written) / (share * target.dram_bytes_per_second)
    return seconds


def _stalls(waves: _Waves, cycles: float) -> Counts:
    """As shares of all warps' time. What the memory system adds is spent waiting for it."""
    stalls = waves.life.stalls * waves.cycles / waves.life.cycles
    far = stalls[:, STALLS.index("long_scoreboard")]
    if far.any():
        far *= 1 + max(0, cycles - waves.cycles) / far.sum()
    shares: Counts = stalls / stalls.sum()
    return shares


def _costs(
    sample: Sample, profile: Profile, traffic: Traffic, microseconds: Counts, stalls: Counts
) -> list[InstructionCost]:
    loaded = profile.sectors * ~traffic.writes
    operands = profile.executed * [wgmma_wavefronts(s.operation) for s in sample.sites.values()]
    columns = (
        microseconds,
        profile.executed,
        loaded,
        profile.sectors - loaded,
        profile.shared + operands,
        profile.shared - profile.ideal,
        traffic.l2_sectors * SECTOR_BYTES,
        (traffic.dram_read.sectors + traffic.dram_written.sectors) * SECTOR_BYTES,
    )
    rows = zip(sample.sites.values(), np.stack(columns, 1).tolist(), stalls.tolist(), strict=True)
    return [
        InstructionCost(site.symbol, site.instruction, Cost._make([*counts, tuple(stalled)]))
        for site, counts, stalled in rows
    ]
