"""Which cure fits an access whose lanes scatter over global memory."""

from __future__ import annotations

from collections.abc import Sequence

from sassprobe.analysis import access_costs
from sassprobe.analysis.accesses import Access
from sassprobe.analysis.lanes.coordinates import has_stride
from sassprobe.analysis.lanes.quotients import slope_of
from sassprobe.analysis.lanes.values import Value
from sassprobe.isa.banks import SECTOR_BYTES
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.address_terms import AddressTerms
from sassprobe.lint.inspection import Inspection
from sassprobe.sass.kinds import Space

ALONG_ROWS = "lanes_along_rows"
_LARGEST_RECORD, _SHORTEST_TILE_ROW = 256, 128  # bytes
_MANY_ELEMENTS = 16  # of a row, which an unrolled loop uses


def cure_for(code: Inspection, neighbours: Sequence[Access], pitch: int) -> str:
    """For accesses that differ only by their offsets.

    `pitch` is the bytes from one lane to the next, or 0 if only the run knows them.
    """
    if code.is_triton:  # which lays out the lanes itself
        return ALONG_ROWS
    access = neighbours[0]
    has_a_column = code.body.block.y > 1 or AddressTerms(code, access).has_a_column
    others = [other for other in code.accesses(Space.GLOBAL) if other.writes != access.writes]
    if has_a_column and not _is_a_field(code, access, pitch):
        is_in_place = any(other.base == access.base for other in others)
        is_a_transpose = not is_in_place and any(_goes_along_a_row(code, o) for o in others)
        return "through_a_tile" if is_a_transpose else ALONG_ROWS
    loop = code.loop_of(access.site)
    in_step = (other for other in others if loop and code.loop_of(other.site) is loop)
    if not pitch and access.reads and any(_goes_along_a_row(code, other) for other in in_step):
        return "through_a_tile"  # each trip stores a column of what it reads
    if access.reads and any(_is_down_a_column(code, other) for other in others):
        return ALONG_ROWS  # the lanes run down the columns of the result too
    if len({other.offset for other in neighbours}) >= _MANY_ELEMENTS:
        return "warp_for_a_row"
    if 0 < pitch <= _LARGEST_RECORD:
        return "fields_apart"
    return "warp_for_a_row" if loop else ALONG_ROWS


def _is_a_field(code: Inspection, access: Access, pitch: int) -> bool:
    """Of a small record, whose other fields the block's next row does not take."""
    address = access_costs.global_address(code.body.in_step, access.site)
    if not (0 < pitch < _SHORTEST_TILE_ROW and isinstance(address, Value)):
        return False
    by_row = address.cases[0, :: code.body.block.x].tolist()
    return not (by_row[1:] and 0 < by_row[1] - by_row[0] < pitch)


def _is_down_a_column(code: Inspection, access: Access) -> bool:
    address = access_costs.global_address(code.body.in_step, access.site)
    return has_stride(address) and AddressTerms(code, access).has_a_column


def _goes_along_a_row(code: Inspection, access: Access) -> bool:
    lanes = code.body.in_step
    address = access_costs.global_address(lanes, access.site)
    if not isinstance(address, Value) or has_stride(address):
        return False
    fewest = access.size * WARP // SECTOR_BYTES
    is_dense = access_costs.most_sectors(address, access.size, lanes.threads) <= 2 * fewest
    return is_dense and slope_of(address).edges >= WARP // 2
