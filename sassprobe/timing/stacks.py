"""What local memory adds to a launch's traffic.

A thread's stack is its own, so only the room that the resident threads need decides what misses.
L1 writes through, so every store reaches L2.
"""

from __future__ import annotations

import numpy as np

from sassprobe.emulator.state import LANES, LOCAL_MEMORY
from sassprobe.isa.banks import BANK_BYTES
from sassprobe.sass.kinds import Access
from sassprobe.timing.caches import Amount, Capacities, Traffic
from sassprobe.timing.profile import Profile
from sassprobe.timing.sample import Sample

_RARE = 0.02  # times the commonest local access's count, under which one takes no room


def with_stacks(
    traffic: Traffic, sample: Sample, profile: Profile, capacities: Capacities
) -> Traffic:
    sectors = profile.local_sectors
    if not sectors.any():
        return traffic
    on_an_sm = _bytes_in_use(sample, profile) * sample.geometry.block.threads * capacities.resident
    past_l1 = np.where(traffic.writes, 1, _missed(on_an_sm, capacities.l1)) * (sectors > 0)
    past_l2 = past_l1 * _missed(on_an_sm * capacities.sms, capacities.l2)
    lines = profile.local_lines

    def added(amount: Amount, are_writes: bool) -> Amount:
        shares = past_l2 * (traffic.writes == are_writes)
        return Amount(amount.sectors + sectors * shares, amount.lines + lines * shares)

    return traffic._replace(
        l2_sectors=traffic.l2_sectors + sectors * past_l1,
        l2_requests=traffic.l2_requests + lines * past_l1,
        dram_read=added(traffic.dram_read, are_writes=False),
        dram_written=added(traffic.dram_written, are_writes=True),
        awaits_l2=traffic.awaits_l2 + past_l1,
        awaits_dram=traffic.awaits_dram + past_l2,
    )


def _missed(needed: float, capacity: float) -> float:
    """A loop takes its words in turn, so soon after they overflow a cache, none of them stays."""
    return min(max(needed / capacity - 1, 0), 1)


def _bytes_in_use(sample: Sample, profile: Profile) -> int:
    """Of a thread's stack. An access is taken to use all between its least and greatest address."""
    is_used = np.zeros(sample.stack // BANK_BYTES + 1, bool)
    for pc in profile.pcs[profile.local_sectors > _RARE * profile.local_sectors.max()].tolist():
        examples, kind = sample.examples[pc], sample.sites[pc].operation.kind
        examples = examples[examples["memory"] == LOCAL_MEMORY]
        is_active = (examples["lanes"][:, None] >> np.arange(LANES) & 1).astype(bool)
        offsets = (examples["offsets"] - np.arange(LANES) * sample.stack)[is_active]
        assert isinstance(kind, Access)
        is_used[offsets.min() // BANK_BYTES : -(-(offsets.max() + kind.bytes) // BANK_BYTES)] = True
    return BANK_BYTES * int(is_used.sum())
