"""Lanes of a warp that scatter over many 32-byte sectors of global memory.

Memory moves whole sectors, so most of what is fetched is wasted. Accesses of 16 bytes use half of
theirs, and are not findings. A stride that only the run knows is a finding only where it is plainly
a row's length: something else steps along that row. A kernel that gives each coordinate of a flat
index its own stride is judged for dense tensors. It is only a hint if the lanes use the whole of
small records, or of any beside a main loop, or if each fills its own row with stores. A row whose
length only the run knows may be short. So it is a hint unless such accesses are the main work, and
also where a flat index has three or more dimensions, or a row is walked byte by byte. Narrow
accesses that stand in for a wide one do not fail.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from sassprobe.analysis import access_costs
from sassprobe.analysis.accesses import Access
from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.lanes.coordinates import has_stride
from sassprobe.analysis.lanes.domain import Unknown, Word
from sassprobe.analysis.lanes.solver import Lanes
from sassprobe.analysis.lanes.values import Value
from sassprobe.analysis.ssa import Site
from sassprobe.errors import InputError
from sassprobe.isa.banks import SECTOR_BYTES
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.address_terms import AddressTerms
from sassprobe.lint.block_width import is_for_narrow_blocks
from sassprobe.lint.fallbacks import BESIDE_A_WIDE_ONE, choices_of_width, is_for_a_tail
from sassprobe.lint.findings import AssumedBlock, AssumedLayout, Finding, Heat, Remark, Skip
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.records import LARGEST_RECORD, is_in_used_records
from sassprobe.lint.registry import Check, Severity
from sassprobe.lint.scatter_cures import ALONG_ROWS, cure_for
from sassprobe.sass.kinds import Space

_MANY_SECTORS = 16
_USED_WHOLE = "the lanes use most of those sectors, so it costs requests and not bandwidth"
_FILLED = "each thread goes on to fill its row, and L2 joins those stores"
_ASIDE = "the rows may be short, and it is outside the main loop"
_MAY_BE_CHANNELS = "the row is one of three or more dimensions, and may be a few channels"
_MAY_BE_AN_ELEMENT = "a row of bytes may be one element, of a size that the run gives"
# The caches serve many of the sectors, and a row whose length only the run knows may be short.
_LEAST_SHARE, _LEAST_SHARE_IF_LONG = 0.1, 0.6
_SECTOR = 2  # cycles of a scheduler
_SHORTEST_ROW = 16  # bytes
_WASTE = 4  # times the sectors that would do
_MANY_WIDTHS = 3  # of the accesses at one address, whose type the run then chooses
_MANY_STRIDES = 2  # in one address, which is then that of a tensor of any layout
_OF_LAYOUT = Assumption.LONG_ROWS | Assumption.DENSE | Assumption.UNIT_STRIDE


def find(code: Inspection) -> Iterator[Remark]:
    accesses = code.accesses(Space.GLOBAL)
    if accesses and code.body.assumed_block:
        yield AssumedBlock(code.body.assumed_block)
    by_base: dict[object, list[Access]] = defaultdict(list)
    for access in accesses:
        by_base[access.base].append(access)
    for neighbours in by_base.values():
        try:
            yield from _of_base(code, neighbours)
        except InputError as error:
            yield Skip(str(error))


def _of_base(code: Inspection, neighbours: list[Access]) -> Iterator[Remark]:
    """Of the accesses whose addresses differ only by their offsets."""
    alike: dict[object, list[Access]] = defaultdict(list)
    for access in neighbours:
        if access.size * _WASTE <= SECTOR_BYTES:
            alike[code[access.site].mnemonic].append(access)
    if not alike:
        return
    address = access_costs.global_address(code.body.in_step, neighbours[0].site)
    for same in alike.values():
        if _is_cheap_in_step(code, same[0], address, neighbours):
            if isinstance(address, Value) and address.assumptions & _OF_LAYOUT:
                yield AssumedLayout()
        else:
            for remark in _of_doubtful(code, same, address):
                yield _unless_a_fallback(code, _weighed(code, remark, neighbours, address), same[0])


def _unless_a_fallback(code: Inspection, remark: Remark, access: Access) -> Remark:
    if not isinstance(remark, Finding) or not (branches := choices_of_width(code, access)):
        return remark
    if any(is_for_a_tail(code, branch) for branch in branches):
        return Skip(f"only the lanes that skip a wider access run {at(access.site)}")
    return remark.as_hint(BESIDE_A_WIDE_ONE)


def _is_cheap_in_step(
    code: Inspection, access: Access, address: Word, neighbours: list[Access]
) -> bool:
    """In each warp but those in which the data or a row ends."""
    if not isinstance(address, Value):
        return False
    if access_costs.most_sectors(address, access.size, code.body.in_step.threads) >= _too_many(
        access
    ):
        return False
    if not has_stride(address):
        return True
    # Where the run chooses the type, as in a switch, the stride is that type's size.
    if len({other.size for other in neighbours if not other.offset}) >= _MANY_WIDTHS:
        return True
    terms = AddressTerms(code, access)
    if terms.indices or terms.steps_along or terms.has_a_column:
        return False
    if Assumption.DENSE in address.assumptions:
        return True
    has_remainder = Assumption.LONG_ROWS in address.assumptions  # whose product is no stride
    return terms.strides - has_remainder >= _MANY_STRIDES


def _of_doubtful(code: Inspection, same: list[Access], in_step: Word) -> Iterator[Remark]:
    site = same[0].site
    is_data = isinstance(in_step, Unknown) and in_step.is_data
    address = in_step if is_data else access_costs.global_address(code.body.lanes, site)
    if isinstance(address, Value):
        yield from _by_sectors(code, same, code.body.lanes, address)
        return
    blocks = [] if address.is_data else code.body.sampled_blocks
    sampled = [(lanes, access_costs.global_address(lanes, site)) for lanes in blocks]
    known = [(lanes, value) for lanes, value in sampled if isinstance(value, Value)]
    remarks = [remark for sample in known for remark in _by_sectors(code, same, *sample)]
    if remarks or (known and len(known) == len(sampled)):
        yield from sorted(remarks, key=lambda remark: isinstance(remark, Skip))[:1]
    elif finding := _shown_in_step(code, same, in_step):
        yield finding
    elif code.body.lanes.most_lanes(site) >= _MANY_SECTORS:
        may_be_settled = not (address.is_data or sampled) and code.function.is_kernel
        cure = "; a LAUNCH may settle it" if may_be_settled else ""
        yield Skip(f"the address of {at(site)} {address}{cure}")


def _shown_in_step(code: Inspection, same: list[Access], address: Word) -> Finding | None:
    access, terms = same[0], AddressTerms(code, same[0])
    if not isinstance(address, Value):
        return None
    if not has_stride(address):
        if address.assumptions & (_OF_LAYOUT | Assumption.WORST_STRIDES):
            return None
        remarks = _by_sectors(code, same, code.body.in_step, address)
        finding = next((remark for remark in remarks if isinstance(remark, Finding)), None)
        return finding if finding and _runs_in_all_lanes(code, access.site) else None
    rows = _rows_of(address, terms)
    if rows < _too_many(access) or not _is_used_by_rows(same, terms, address):
        return None
    if not _runs_in_all_lanes(code, access.site) or is_for_narrow_blocks(code, access):
        return None
    name = code[access.site].mnemonic
    spread = f"A warp's {name} is in {rows} rows, and so in as many sectors"
    if rows == WARP:
        spread = f"Each lane of {name} is in a row of its own, and so in a sector of its own"
    summary = f"{spread} if a row has {SECTOR_BYTES} bytes or more."
    is_filled = access.writes and not terms.has_a_column
    finding = _finding(code, same, summary, rows, _LEAST_SHARE_IF_LONG * rows / WARP)
    if is_filled:
        return finding.as_hint(_FILLED)
    if access.size == 1 and not terms.has_a_column:
        return finding.as_hint(_MAY_BE_AN_ELEMENT)
    is_flat = bool(address.assumptions & Assumption.LONG_ROWS)
    # The remainder of a flat index has a product too, which is no stride.
    if is_flat and terms.strides - 1 >= _MANY_STRIDES:
        return finding.as_hint(_MAY_BE_CHANNELS)
    return finding.as_hint(_ASIDE if _is_beside_the_main_loop(code, access) else "")


def _is_beside_the_main_loop(code: Inspection, access: Access) -> bool:
    """The remainder of an unrolled loop is not: it uses the same buffer in the same way."""
    main = code.body.loops.main
    if main is None or access.site.node in main.nodes:
        return False
    in_main = (a for a in code.accesses(Space.GLOBAL) if a.site.node in main.nodes)
    alike = (a for a in in_main if a.writes == access.writes and code.loop_of(access.site))
    return not any(code.pointers.roots(other) == code.pointers.roots(access) for other in alike)


def _rows_of(address: Value, terms: AddressTerms) -> int:
    """That a warp's lanes are in, or 0 if that is not known."""
    if Assumption.WORST_STRIDES in address.assumptions:
        return 0
    if terms.rows < WARP and Assumption.UNIT_STRIDE in address.assumptions:
        return terms.rows
    return WARP if all(len(set(case)) == WARP for case in address.cases[:, :WARP].tolist()) else 0


def _is_used_by_rows(same: list[Access], terms: AddressTerms, address: Value) -> bool:
    """A coordinate's stride may also be a convolution's, whose taps then step along."""
    if address.assumptions & (Assumption.DENSE | Assumption.LONG_ROWS):
        return terms.has_a_column
    size, offsets = same[0].size, {access.offset for access in same}
    is_run = any(offsets.issuperset(range(o, o + _SHORTEST_ROW, size)) for o in offsets)
    return is_run or terms.steps_along or terms.has_a_column


def _runs_in_all_lanes(code: Inspection, site: Site) -> bool:
    running = code.running(site)
    quota = running.quota
    return quota.most == WARP and quota.admits_all and running.may.bit_count() >= WARP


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
    elsewhere = (_fewest_sectors(other, site) for other in code.body.other_lanes)
    if any(fewest < _MANY_SECTORS for fewest in elsewhere) or is_for_narrow_blocks(code, same[0]):
        yield Skip(f"the sectors of {at(site)} depend on the block's shape")
    else:
        name = code[site].mnemonic
        summary = f"A warp's {name} touches {sectors} sectors, where {needed} would do."
        yield _finding(code, same, summary, sectors, _LEAST_SHARE)


def _finding(
    code: Inspection, same: list[Access], summary: str, sectors: int, least_share: float
) -> Finding:
    sites = [access.site for access in same]
    finding = code.finding(sites, summary, ALONG_ROWS, sectors * len(sites))
    return finding.wasting(_SECTOR * sectors * code.workload.runs(sites), least_share)


def _weighed(code: Inspection, finding: Remark, neighbours: list[Access], address: Word) -> Remark:
    if not isinstance(finding, Finding):
        return finding
    first = min(access.offset for access in neighbours)
    used = {access.offset - first + byte for access in neighbours for byte in range(access.size)}
    fetched = SECTOR_BYTES * len({byte // SECTOR_BYTES for byte in used})
    pitch = 0
    if isinstance(address, Value) and not has_stride(address):
        pitch = _least_span(address) // (WARP - 1)
    is_slight = bool(code.body.loops.main) or len(used) <= LARGEST_RECORD
    is_aside = is_slight and finding.heat is not Heat.MAIN_LOOP
    # Records that lie side by side leave nothing to a later trip, unlike the rows of a matrix.
    is_used = (is_aside and 2 * len(used) >= fetched) or is_in_used_records(
        code, neighbours[0], pitch
    )
    finding = finding._replace(cure=cure_for(code, neighbours, pitch))
    return finding.as_hint(_USED_WHOLE if is_used else "")


def _fewest_sectors(lanes: Lanes, site: Site) -> int:
    figure = access_costs.sectors(lanes, site)
    return int(figure.low) if isinstance(figure, access_costs.Figure) else 0


@lru_cache(maxsize=1024)
def _least_span(address: Value) -> int:
    """In bytes, of the first warp."""
    return int(np.ptp(address.cases[:, :WARP].view(np.int32), axis=1).min())


CHECK = Check("uncoalesced", Severity.SLOW, __doc__, find)
