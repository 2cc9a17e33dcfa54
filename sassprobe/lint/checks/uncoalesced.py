"""Lanes of a warp that scatter over many 32-byte sectors of global memory.

Memory moves whole sectors, so most of what is fetched is wasted. A stride that only the run knows
is a finding only where it is plainly a row's length: something else steps along that row.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from sassprobe.analysis import access_costs
from sassprobe.analysis.accesses import Access
from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.domain import Strided, Unknown
from sassprobe.analysis.lanes.solver import Lanes
from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.analysis.lanes.values import Value, variation
from sassprobe.analysis.ssa import Site
from sassprobe.isa.banks import SECTOR_BYTES
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.findings import AssumedBlock, Remark, Skip
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.kind_tests import (
    computes_integer,
)
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.kinds import (
    Arithmetic,
    Operator,
    Space,
)
from sassprobe.sass.operands import Kind
from sassprobe.sass.operation import Operation

_MANY_SECTORS = 16
_SHORT_STEP = 64  # elements or bytes
_SHORTEST_ROW = 16  # bytes
_WASTE = 4  # times the sectors that would do


def find(code: Inspection) -> Iterator[Remark]:
    accesses = code.accesses(Space.GLOBAL)
    if accesses and code.body.assumed_block:
        yield AssumedBlock(code.body.assumed_block)
    alike: dict[object, list[Access]] = defaultdict(list)
    for access in accesses:
        if access.size * _WASTE <= SECTOR_BYTES:
            alike[code[access.site].mnemonic, access.base].append(access)
    unknown: dict[object, Unknown] = {}  # by base
    for same in alike.values():
        first = same[0]
        address = unknown.get(first.base) or access_costs.global_address(
            code.body.lanes, first.site
        )
        if isinstance(address, Unknown):
            unknown[first.base] = address
            remark = _by_rows(code, same, address)
            if address.is_data or not (isinstance(remark, Skip) and _is_cheap_in_step(code, first)):
                yield remark
        else:
            yield from _by_sectors(code, same, address)


def _is_cheap_in_step(code: Inspection, access: Access) -> bool:
    """Whatever the strides, in each warp but those in which the data ends."""
    lanes = code.body.in_step
    figure = access_costs.measured(access_costs.sectors, lanes, access.site)
    is_cheap = isinstance(figure, access_costs.Figure) and figure.high < _too_many(access)
    return is_cheap and lanes.parts_only_at_edges()


def _too_many(access: Access) -> int:
    return max(_MANY_SECTORS, _WASTE * access.size * WARP // SECTOR_BYTES)


def _by_sectors(code: Inspection, same: list[Access], address: Value) -> Iterator[Remark]:
    site, size = same[0].site, same[0].size
    span = np.ptp(address.cases[:, :WARP].view(np.int32), axis=1).min()
    if span < _WASTE * size * (WARP - 1):
        return
    figure, needed = access_costs.sectors(code.body.lanes, site), size * WARP // SECTOR_BYTES
    if isinstance(figure, Unknown):
        yield Skip(f"the address of {at(site)} {figure}")
        return
    sectors, too_many = int(figure.low) if figure else 0, _too_many(same[0])
    if figure and sectors <= needed and figure.high >= too_many:
        yield Skip(f"the sectors of {at(site)} depend on which lanes run it together")
        return
    # Up to 16 bytes in a row for each lane is the business of narrow-access.
    offsets = {access.offset for access in same}
    is_filled = sectors <= _MANY_SECTORS and any(offset + size in offsets for offset in offsets)
    if sectors < too_many or is_filled:
        return
    if any(_fewest_sectors(other, site) < _MANY_SECTORS for other in code.body.other_lanes):
        yield Skip(f"the sectors of {at(site)} depend on the block's shape")
    else:
        name, sites = code[site].mnemonic, [access.site for access in same]
        summary = f"A warp's {name} touches {sectors} sectors, where {needed} would do."
        yield code.finding(sites, summary, "lanes_along_rows", sectors * len(sites))


def _fewest_sectors(lanes: Lanes, site: Site) -> int:
    figure = access_costs.sectors(lanes, site)
    return int(figure.low) if isinstance(figure, access_costs.Figure) else 0


def _by_rows(code: Inspection, same: list[Access], address: Unknown) -> Remark:
    first, offsets = same[0], {access.offset for access in same}
    is_run = any(offsets.issuperset(range(o, o + _SHORTEST_ROW, first.size)) for o in offsets)
    if not _has_a_row_for_each_lane(code, first, address, is_run):
        return Skip(f"the address of {at(first.site)} {address}")
    name, sites = code[first.site].mnemonic, [access.site for access in same]
    summary = f"Each lane of {name} is in a row of its own, and so in a sector of its own."
    return code.finding(sites, summary, "lanes_along_rows", WARP * len(sites))


def _has_a_row_for_each_lane(
    code: Inspection, access: Access, address: Unknown, is_run: bool
) -> bool:
    if not isinstance(address, Strided) or len(np.unique(address.multiples[0, :WARP])) < WARP:
        return False
    number = address.cause.number
    is_row = (
        is_run
        or _steps_along(code, access, number)
        or any(_adds_a_column(code, site) for site in code.body.ssa.sites(number))
    )
    running = code.running(access.site) if is_row else None
    if running is None or running.quota.most < WARP or not running.quota.admits_all:
        return False
    return running.may.bit_count() >= WARP


def _is_scaling(operation: Operation) -> bool:
    """Whether a product only turns an index into bytes."""
    return "WIDE" in operation.modifiers or operation.sources[1].kind is Kind.INTEGER


def _steps_along(code: Inspection, access: Access, row_product: int) -> bool:
    """Whether its loop adds a little to the address on each trip, after the product."""
    loop = code.loop_of(access.site)
    if loop is None:
        return False

    def followed(site: Site) -> list[int]:
        operation = code[site]
        if site.node not in loop.nodes or (operation.addresses and site != access.site):
            return []
        operands = access.operand.terms if site == access.site else operation.sources
        is_product = computes_integer(operation.kind, Operator.MULTIPLY_ADD)
        if is_product and (site.number == row_product or not _is_scaling(operation)):
            operands = operands[2:]
        return [o.register for o in operands if o.kind is Kind.REGISTER and o.register is not None]

    counters = (code[site] for user, site in code.slice(access.site, followed) if user == site)
    return any(
        operand.kind is Kind.INTEGER and operand.value <= _SHORT_STEP
        for counter in counters
        if isinstance(counter.kind, Arithmetic)
        and counter.kind.operator is Operator.ADD
        and not counter.kind.shifts_first
        for operand in counter.sources
    )


def _adds_a_column(code: Inspection, site: Site) -> bool:
    """As in `x * n + y`, where y is another of the thread's indices."""
    operation = code[site]
    if not computes_integer(operation.kind, Operator.MULTIPLY_ADD) or operation.modifiers:
        return False
    addend = operation.sources[2].register
    column = None if addend is None else code.body.lanes.value(site, addend)
    if not isinstance(column, Value):
        return False
    return variation(column.cases) is Uniformity.WARP and not values.trailing_zeros(column.cases)


CHECK = Check("uncoalesced", Severity.SLOW, __doc__, find)
