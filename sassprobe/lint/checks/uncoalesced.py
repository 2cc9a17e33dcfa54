"""Lanes of a warp that scatter over many 32-byte sectors of global memory.

Memory moves whole sectors, so most of what is fetched is wasted. A stride that only the run knows
is a finding only where it is plainly a row's length: something else steps along that row. A record
that each thread reads or writes whole, outside any loop, is only a hint.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from sassprobe.analysis import access_costs
from sassprobe.analysis.accesses import Access
from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.domain import (
    CHOSEN_BY_LANE,
    STEPPED_APART,
    STEPS_BY_LANE,
    Strided,
    Unknown,
)
from sassprobe.analysis.lanes.solver import Lanes
from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.analysis.lanes.values import STRIDED, Value, variation
from sassprobe.analysis.ssa import Site
from sassprobe.isa.banks import SECTOR_BYTES
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.findings import AssumedBlock, Finding, Heat, Remark, Skip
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

_KNOWN_IN_STEP = STEPPED_APART, CHOSEN_BY_LANE, STEPS_BY_LANE, STRIDED
_MANY_SECTORS = 16
_USED_WHOLE = "each thread uses most of its sectors, so it costs requests and not bandwidth"
_SECTOR = 2  # cycles of a scheduler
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
    has_edges = False  # then the next access is likely to be cheap in step too
    for same in alike.values():
        first = same[0]
        if has_edges and _is_cheap_in_step(code, first):
            continue
        address = unknown.get(first.base) or access_costs.global_address(
            code.body.lanes, first.site
        )
        if not isinstance(address, Unknown):
            yield from _by_sectors(code, same, code.body.lanes, address)
            continue
        unknown[first.base] = address
        if (
            not has_edges
            and _may_be_known_in_step(code, address)
            and _is_cheap_in_step(code, first)
        ):
            has_edges = True
        else:
            yield from _of_unknown(code, same, address)


def _of_unknown(code: Inspection, same: list[Access], address: Unknown) -> Iterator[Remark]:
    site = same[0].site
    blocks = [] if address.is_data else code.body.sampled_blocks
    sampled = [(lanes, access_costs.global_address(lanes, site)) for lanes in blocks]
    known = [(lanes, value) for lanes, value in sampled if isinstance(value, Value)]
    remarks = [remark for sample in known for remark in _by_sectors(code, same, *sample)]
    if remarks or (known and len(known) == len(sampled)):
        yield from sorted(remarks, key=lambda remark: isinstance(remark, Skip))[:1]
    elif _has_a_row_for_each_lane(code, same, address):
        name = code[site].mnemonic
        summary = f"Each lane of {name} is in a row of its own, and so in a sector of its own."
        yield _finding(code, same, summary, WARP)
    elif code.body.lanes.most_lanes(site) >= _MANY_SECTORS:
        may_be_settled = not (address.is_data or sampled) and code.function.is_kernel
        cure = "; a LAUNCH may settle it" if may_be_settled else ""
        yield Skip(f"the address of {at(site)} {address}{cure}")


def _may_be_known_in_step(code: Inspection, address: Unknown) -> bool:
    if isinstance(address, Strided):
        return _rows_of(address) < _MANY_SECTORS
    number, reason = address.cause
    is_high_word = not {"WIDE", "64", "X"}.isdisjoint(code.body.operations[number].modifiers)
    return not address.is_data and (reason in _KNOWN_IN_STEP or is_high_word)


def _is_cheap_in_step(code: Inspection, access: Access) -> bool:
    """Whatever the strides, in each warp but those in which the data ends."""
    lanes = code.body.in_step
    cases = access_costs.sectors_by_warp(lanes, access.site, lanes.threads.running)
    return not isinstance(cases, Unknown) and max(map(max, cases)) < _too_many(access)


def _rows_of(address: Strided) -> int:
    return len(set(address.multiples[0, :WARP].tolist()))


def _too_many(access: Access) -> int:
    return max(_MANY_SECTORS, _WASTE * access.size * WARP // SECTOR_BYTES)


def _by_sectors(
    code: Inspection, same: list[Access], lanes: Lanes, address: Value
) -> Iterator[Remark]:
    site, size = same[0].site, same[0].size
    if _least_span(address) < _WASTE * size * (WARP - 1):
        return
    figure, needed = access_costs.sectors(lanes, site), size * WARP // SECTOR_BYTES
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
        name = code[site].mnemonic
        summary = f"A warp's {name} touches {sectors} sectors, where {needed} would do."
        yield _finding(code, same, summary, sectors)


def _finding(code: Inspection, same: list[Access], summary: str, sectors: int) -> Finding:
    sites, offsets = [access.site for access in same], {access.offset for access in same}
    finding = code.finding(sites, summary, "lanes_along_rows", sectors * len(sites))
    finding = finding.wasting(_SECTOR * sectors * code.workload.runs(sites))
    fetched = SECTOR_BYTES * len({(offset - min(offsets)) // SECTOR_BYTES for offset in offsets})
    is_used = 2 * same[0].size * len(offsets) >= fetched
    if is_used and finding.heat is Heat.STRAIGHT:
        return finding.as_hint(_USED_WHOLE)
    return finding


def _fewest_sectors(lanes: Lanes, site: Site) -> int:
    figure = access_costs.sectors(lanes, site)
    return int(figure.low) if isinstance(figure, access_costs.Figure) else 0


@lru_cache(maxsize=1024)
def _least_span(address: Value) -> int:
    """In bytes, of the first warp."""
    return int(np.ptp(address.cases[:, :WARP].view(np.int32), axis=1).min())


def _has_a_row_for_each_lane(code: Inspection, same: list[Access], address: Unknown) -> bool:
    if not isinstance(address, Strided) or _rows_of(address) < WARP:
        return False
    access, offsets = same[0], {access.offset for access in same}
    is_run = any(offsets.issuperset(range(o, o + _SHORTEST_ROW, access.size)) for o in offsets)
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
