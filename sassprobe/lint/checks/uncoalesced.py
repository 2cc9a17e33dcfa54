"""Lanes of a warp that scatter over many 32-byte sectors of global memory.

Memory moves whole sectors, so most of what is fetched is wasted. A stride that only the run knows
is a finding only where it is plainly a row's length: something else steps along that row.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sassprobe.analysis import accesses
from sassprobe.analysis.dataflow import MERGE, Site
from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.merging import Lost
from sassprobe.analysis.lanes.solver import Lanes
from sassprobe.analysis.lanes.threads import Spread
from sassprobe.isa.banks import SECTOR_BYTES
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.findings import Finding, Unknown
from sassprobe.lint.inspection import Inspection, at
from sassprobe.sass.effects import access_bytes

_MANY_SECTORS = 16
_WASTE = 4  # times the sectors that would do


def find(code: Inspection) -> Iterator[Finding | Unknown]:
    alike: dict[object, list[Site]] = {}
    for site in code.sites("LDG", "STG", "LDGSTS"):
        if access_bytes(code[site].mnemonic) * _WASTE <= SECTOR_BYTES:
            alike.setdefault((code[site].mnemonic, code.base(site)), []).append(site)
    for sites in alike.values():
        site, lanes = sites[0], code.body.lanes
        name, size = code[site].mnemonic, access_bytes(code[site].mnemonic)
        offsets = set(map(code.offset, sites))
        has_neighbours = any(offset + size in offsets for offset in offsets)
        address = accesses.global_address(lanes, site)
        if isinstance(address, Lost):
            if _takes_a_row_each(code, site, address, has_neighbours):
                summary = (
                    f"Each lane of {name} is in a row of its own, and so in a sector of its own."
                )
                yield code.finding(sites, summary, "lanes_along_rows", WARP * len(sites))
            else:
                yield Unknown(f"the address of {at(site)} {address}")
            continue
        if np.ptp(address.cases[:, :WARP].view(np.int32), axis=1).min() < _WASTE * size * (
            WARP - 1
        ):
            continue
        sectors, needed = _fewest_sectors(lanes, site), size * WARP // SECTOR_BYTES
        # Up to 16 bytes in a row for each lane is the business of narrow-access.
        is_filled = sectors <= _MANY_SECTORS and has_neighbours
        if sectors < max(_MANY_SECTORS, _WASTE * needed) or is_filled:
            continue
        if any(_fewest_sectors(other, site) < _MANY_SECTORS for other in code.body.other_lanes):
            yield Unknown(f"the sectors of {at(site)} depend on the block's shape")
        else:
            summary = f"A warp's {name} touches {sectors} sectors, where {needed} would do."
            yield code.finding(sites, summary, "lanes_along_rows", sectors * len(sites))


def _fewest_sectors(lanes: Lanes, site: Site) -> int:
    figure = accesses.sectors(lanes, site)
    return int(figure.low) if isinstance(figure, accesses.Figure) else 0


def _takes_a_row_each(code: Inspection, site: Site, lost: Lost, has_neighbours: bool) -> bool:
    if lost.multiples is None or len(np.unique(lost.multiples[0, :WARP])) < WARP:
        return False
    if code.body.lanes.running(site).bit_count() < WARP:
        return False
    return has_neighbours or any(_adds_a_column(code, s) for s in code.body.flow.sites(lost.number))


def _adds_a_column(code: Inspection, product: Site) -> bool:
    """As in `x * n + y`, where y is another of the thread's indices or a loop's counter."""
    sources = code[product].sources
    if code[product].opcode != "IMAD" or sources[2].register is None:
        return False
    column = code.body.lanes.value(product, sources[2].register)
    if not isinstance(column, values.Value) or code[product].modifiers:
        return False
    origin, loop = code.origin(product, sources[2]), code.loop_of(product)
    if origin and loop and origin[1] == MERGE and origin[0] in loop.headers:
        return column.alignment == 0 and values.spread_of(column) is not Spread.LANE
    return (
        values.variation(column.cases) is Spread.WARP and values.trailing_zeros(column.cases) == 0
    )
