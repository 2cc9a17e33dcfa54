"""A launch as it would be after a cure: the same paths and addresses, with edited instructions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sassprobe.analysis.cycles.edits import Edits
from sassprobe.isa.banks import SECTOR_BYTES
from sassprobe.sass.kinds import Access, Copy
from sassprobe.timing.caches import LINE_SECTORS, Amount, Flags, Traffic
from sassprobe.timing.profile import Counts, Profile
from sassprobe.timing.sample import Sample, Site


class Workload(NamedTuple):
    sample: Sample
    profile: Profile
    traffic: Traffic
    is_gone: Flags  # for each site


def edited(workload: Workload, edits: Edits) -> Workload:
    sample, profile, traffic, _ = workload
    sites = dict(sample.sites)
    is_gone, is_ideal = np.zeros((2, len(sites)), bool)
    for row, (pc, site) in enumerate(sample.sites.items()):
        edit = edits.get(site.instruction.address) if site.symbol == sample.symbol else None
        if edit is not None:
            is_gone[row], is_ideal[row] = edit.operation is None, edit.is_ideal
            sites[pc] = site._replace(
                operation=edit.operation or site.operation, control=edit.control
            )

    # What a cured access still has to move. A warp's atomics become one.
    is_cured = is_ideal | is_gone
    needed = profile.threads * [_bytes_of(site) for site in sample.sites.values()] / SECTOR_BYTES
    sectors = np.where(traffic.atomic, profile.requests, needed) * (profile.sectors > 0)
    lines = np.maximum(sectors / LINE_SECTORS, profile.requests * ~is_gone * (sectors > 0))
    ways = np.where(is_cured, np.minimum(profile.ways, profile.requests), profile.ways)

    def at_most(counts: Counts, limits: Counts) -> Counts:
        """Of them all together, since one access often fetches what the next ones use."""
        rows = is_cured & (profile.sectors > 0)
        share = min(1, limits[rows].sum() / max(counts[rows].sum(), 1))
        return np.where(rows, counts * share, counts)

    def amount(old: Amount) -> Amount:
        moved = at_most(old.sectors, sectors), at_most(old.lines, sectors / LINE_SECTORS)
        return Amount(*(counts * stays for counts in moved))

    turns = np.maximum(profile.ways, 1e-9)[traffic.atomic].sum()
    fewer_turns = ways[traffic.atomic].sum() / turns if turns else 1
    stays = ~(is_gone & (profile.sectors == 0))  # a local access that is gone moves nothing
    return Workload(
        sample._replace(sites=sites),
        profile._replace(
            shared=np.where(is_cured, profile.ideal, profile.shared),
            cached=at_most(profile.cached, lines),
            lines=at_most(profile.lines, lines),
            ways=ways,
        ),
        traffic._replace(
            l2_sectors=at_most(traffic.l2_sectors, sectors) * stays,
            l2_requests=at_most(traffic.l2_requests, lines) * stays,
            dram_read=amount(traffic.dram_read),
            dram_written=amount(traffic.dram_written),
            slice_turns=traffic.slice_turns * fewer_turns,
            float_turns=traffic.float_turns * fewer_turns,
        ),
        is_gone,
    )


def _bytes_of(site: Site) -> int:
    kind = site.operation.kind
    return (kind.bytes or 0) if isinstance(kind, Access | Copy) else 0
