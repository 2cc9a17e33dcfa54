"""Lanes of a warp that scatter over many 32-byte sectors of global memory.

Memory moves whole sectors, so most of what is fetched is wasted. A stride that only the run knows
is a finding only where it is plainly a row's length: something else steps along that row.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sassprobe.analysis import access_costs
from sassprobe.analysis.lanes import domain, values
from sassprobe.analysis.lanes.solver import Lanes
from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.analysis.ssa import Site
from sassprobe.isa.banks import SECTOR_BYTES
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.findings import AssumedBlock, Remark, Skip
from sassprobe.lint.inspection import Base, Inspection, at
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.effects import access_bytes
from sassprobe.sass.operands import Kind
from sassprobe.sass.operation import Operation

_MANY_SECTORS = 16
_SHORT_STEP = 64  # elements or bytes
_SHORTEST_ROW = 16  # bytes
_WASTE = 4  # times the sectors that would do


def find(code: Inspection) -> Iterator[Remark]:
    if code.has("LDG", "STG", "LDGSTS") and code.body.assumed_block:
        yield AssumedBlock(code.body.assumed_block)
    alike: dict[object, list[Site]] = {}
    for site in code.sites("LDG", "STG", "LDGSTS"):
        if access_bytes(code[site].mnemonic) * _WASTE <= SECTOR_BYTES:
            alike.setdefault((code[site].mnemonic, code.base(site)), []).append(site)
    lost: dict[Base, domain.Unknown] = {}
    for sites in alike.values():
        site, lanes = sites[0], code.body.lanes
        name, size = code[site].mnemonic, access_bytes(code[site].mnemonic)
        offsets = set(map(code.offset, sites))
        has_neighbours = any(offset + size in offsets for offset in offsets)
        address = lost.get(code.base(site)) or access_costs.global_address(lanes, site)
        if isinstance(address, domain.Unknown):
            lost[code.base(site)] = address
            is_run = any(offsets.issuperset(range(o, o + _SHORTEST_ROW, size)) for o in offsets)
            if _takes_a_row_each(code, site, address, is_run):
                summary = (
                    f"Each lane of {name} is in a row of its own, and so in a sector of its own."
                )
                yield code.finding(sites, summary, "lanes_along_rows", WARP * len(sites))
            else:
                yield Skip(f"the address of {at(site)} {address}")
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
            yield Skip(f"the sectors of {at(site)} depend on the block's shape")
        else:
            summary = f"A warp's {name} touches {sectors} sectors, where {needed} would do."
            yield code.finding(sites, summary, "lanes_along_rows", sectors * len(sites))


def _fewest_sectors(lanes: Lanes, site: Site) -> int:
    figure = access_costs.sectors(lanes, site)
    return int(figure.low) if isinstance(figure, access_costs.Figure) else 0


def _takes_a_row_each(
    code: Inspection, site: Site, lost: domain.Unknown, has_neighbours: bool
) -> bool:
    if not isinstance(lost, domain.Strided) or len(np.unique(lost.multiples[0, :WARP])) < WARP:
        return False
    products = code.body.ssa.sites(lost.cause.number)
    is_row = (
        has_neighbours
        or _steps_along(code, site, lost.cause.number)
        or any(_adds_a_column(code, product) for product in products)
    )
    return is_row and code.body.lanes.running(site).bit_count() >= WARP


def _is_scaling(operation: Operation) -> bool:
    """Whether a product only turns an index into bytes."""
    factors = operation.sources[1:2]
    return "WIDE" in operation.modifiers or any(each.kind is Kind.INTEGER for each in factors)


def _steps_along(code: Inspection, access: Site, product: int) -> bool:
    """Whether its loop adds a little to the address on each trip, after the product."""
    loop = code.loop_of(access)
    if loop is None:
        return False

    def followed(site: Site) -> list[int]:
        operation = code[site]
        if site.node not in loop.nodes or (operation.addresses and site != access):
            return []
        operands = operation.addresses[-1].terms if site == access else operation.sources
        is_product = site.number == product or not _is_scaling(operation)
        if operation.opcode.endswith("IMAD") and is_product:
            operands = operands[2:]
        return [o.register for o in operands if o.kind is Kind.REGISTER and o.register is not None]

    counters = (site for user, site in code.slice(access, followed) if user == site)
    return any(
        "ADD" in code[site].opcode and operand.kind is Kind.INTEGER and operand.value <= _SHORT_STEP
        for site in counters
        for operand in code[site].sources
    )


def _adds_a_column(code: Inspection, product: Site) -> bool:
    """As in `x * n + y`, where y is another of the thread's indices."""
    operation = code[product]
    if str(operation.mnemonic) != "IMAD" or operation.sources[2].register is None:
        return False
    column = code.body.lanes.value(product, operation.sources[2].register)
    if not isinstance(column, values.Value):
        return False
    return values.variation(column.cases) is Uniformity.WARP and not values.trailing_zeros(
        column.cases
    )


CHECK = Check("uncoalesced", Severity.SLOW, __doc__, find)
