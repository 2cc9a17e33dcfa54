"""The conflicts of a shared access and the sectors of a global one, from its lanes' addresses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from sassprobe.analysis.accesses import sides_of
from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.activity import Running
from sassprobe.analysis.lanes.domain import Apart, Cause, Unknown, Word, resting_on
from sassprobe.analysis.lanes.solver import Lanes
from sassprobe.analysis.lanes.threads import WHOLE_WARP, Threads, Uniformity
from sassprobe.analysis.lanes.values import Cases, Untraceable, Value
from sassprobe.analysis.ssa import Site
from sassprobe.isa import banks
from sassprobe.isa.banks import SharedAccess, Wavefronts
from sassprobe.isa.occupancy import WARP
from sassprobe.sass.kinds import Access, Copy
from sassprobe.sass.operation import Operation

_Cost = TypeVar("_Cost", bound=Wavefronts | int)
_Warp = tuple[bytes, int]  # its lanes' addresses, and the mask of those that run
_POINTER_ALIGNMENT = 8  # 256 bytes
_WORD, _SECTOR, _LINE = 2, 5, 7  # their alignments


class Figure(NamedTuple):
    """Of the worst warp. It is a range where it depends on what only the run knows."""

    low: float
    high: float
    assumptions: Assumption = Assumption.NONE


def shared_access(operation: Operation) -> SharedAccess:
    kind, opcode, modifiers = operation.kind, operation.opcode, operation.modifiers
    size = sides_of(kind)[0].size
    if isinstance(kind, Access) and kind.matrices:  # a lane gives the address of a row
        return SharedAccess(opcode, modifiers, banks.MATRIX_ROW_BYTES, min(WARP, 2 * size))
    return SharedAccess(opcode, modifiers, size)


def _shared_address(lanes: Lanes, site: Site) -> Word:
    return lanes.address(site, lanes.ssa.operations[site.number].addresses[0])


def global_address(lanes: Lanes, site: Site) -> Word:
    address = lanes.address(site, lanes.ssa.operations[site.number].addresses[-1])
    if isinstance(address, Apart):
        value = _with_aligned_pointer(address.value, values.BITS)
        return Apart(address.cause, value=value)
    return _with_aligned_pointer(address) if isinstance(address, Value) else address


@values.remembered
def _with_aligned_pointer(address: Value, most: int = _POINTER_ALIGNMENT) -> Value:
    if address.beside_parameter is None:
        return address
    aligned = address.but(alignment=min(most, address.beside_parameter, values.BITS - 1))
    return resting_on(aligned, Assumption.ALIGNED_POINTERS)


def _listed(address: Value, size: int, alignment: int) -> Value:
    """With a case for each value of the low bits. An access is always aligned to its own size."""
    natural = size.bit_length() - 1
    if address.alignment < natural:
        low_bits = address.cases & np.uint32(size - 1)
        if (sharing := values.variation(low_bits)) is not Uniformity.LANE:
            uniformity = max(sharing, address.uniformity)
            address = values.of(address.cases - low_bits, natural, uniformity)
    return values.refined(address, alignment)


def _closest_and_furthest(address: Value, threads: int) -> Value | None:
    """For lanes that are whole lines apart: two cases, with the fewest lines and with the most."""
    if len(address.cases) > 1 or address.alignment < _LINE:
        return None
    known = np.broadcast_to(address.cases, (1, threads)) & np.uint32((1 << address.alignment) - 1)
    lines = np.arange(threads, dtype=np.uint32) % np.uint32(WARP) << np.uint32(_LINE)
    furthest = known % np.uint32(banks.ROW_BYTES) + lines
    return values.of(np.concatenate([known, furthest]), _LINE, assumptions=address.assumptions)


def _known_address(address: Word, running: Running, lanes: Lanes) -> Word:
    """One that costs the same. Where a warp has one lane at most, any will do."""
    if min(running.quota.most, lanes.threads.most_in_a_warp(running.may)) <= 1:
        return values.ZERO
    if isinstance(address, Apart):
        return _closest_and_furthest(address.value, lanes.threads.count) or address
    return address


def _warps(cases: Cases, running: int, count: int) -> list[list[_Warp]]:
    """For each case, each warp that runs, moved to the start of memory."""
    warps = np.broadcast_to(cases, (len(cases), count)).reshape(len(cases), -1, WARP)
    warps = warps - (warps[:, :, :1] >> np.uint32(_LINE) << np.uint32(_LINE))
    masks = [running >> first & WHOLE_WARP for first in range(0, count, WARP)]
    return [
        [(warp.tobytes(), mask) for warp, mask in zip(case, masks, strict=True) if mask]
        for case in warps
    ]


def _by_lane(addresses: bytes, mask: int) -> dict[int, int]:
    listed = np.frombuffer(addresses, np.int32).tolist()
    return {lane: address for lane, address in enumerate(listed) if mask >> lane & 1}


@lru_cache(maxsize=1 << 14)
def _wavefronts(access: SharedAccess, shared: bytes, mask: int, source: bytes | None) -> Wavefronts:
    sources = _by_lane(source, mask) if source else None
    return banks.wavefronts(access, _by_lane(shared, mask), sources)


@lru_cache(maxsize=1 << 14)
def _sectors(addresses: bytes, mask: int) -> int:
    return banks.sectors(_by_lane(addresses, mask))


def _with_best_case(cases: list[list[_Cost]], address: Value) -> list[list[_Cost]]:
    """Where each warp may be in a case of its own, all of them may be in their cheapest."""
    if address.uniformity is Uniformity.BLOCK:
        return cases
    best = [min(costs) for costs in zip(*cases, strict=True)]
    return cases if best in cases else [*cases, best]


def _with_lone_lanes(cases: list[list[_Cost]], running: Running, alone: _Cost) -> list[list[_Cost]]:
    """Where the lanes that may run it cannot be taken to run it together."""
    return cases if running.quota.admits_all else [*cases, [alone] * len(cases[0])]


def _who_runs(lanes: Lanes, site: Site, threads: int | None) -> Running:
    running = lanes.activity.at(site, lanes) if threads is None else Running(threads, threads)
    if running.quota.most < WARP and running.quota.most < lanes.threads.most_in_a_warp(running.may):
        return running._replace(quota=running.quota._replace(admits_all=False))
    return running


@lru_cache(maxsize=1 << 10)  # most addresses recur, as the same object
def wavefronts_of(
    access: SharedAccess, address: Value, running: int, count: int, source: Value | None = None
) -> list[list[Wavefronts]]:
    """For each case, for each warp that runs it."""
    listed = _listed(address, access.size, _WORD)
    cases = _warps(listed.cases, running, count)
    if source and all(len(v.cases) == 1 and v.alignment >= _LINE for v in (address, source)):
        (sources,) = _warps(source.cases, running, count)
        pairs = zip(cases[0], sources, strict=True)
        return [[_wavefronts(access, to, mask, where) for (to, mask), (where, _) in pairs]]
    costs = [[_wavefronts(access, to, mask, None) for to, mask in case] for case in cases]
    return _with_best_case(costs, listed)


def wavefronts(
    lanes: Lanes, site: Site, threads: int | None = None
) -> list[list[Wavefronts]] | Unknown:
    """For each case, for each warp that runs it. `threads` stands in for those that do."""
    operation, running = lanes.ssa.operations[site.number], _who_runs(lanes, site, threads)
    if not running.may:
        return [[]]
    address = _known_address(_shared_address(lanes, site), running, lanes)
    if isinstance(address, Unknown):
        return address
    access, count = shared_access(operation), lanes.threads.count
    alone = banks.wavefronts(access, {0: 0}, None)
    if address is values.ZERO and running.quota.most <= 1:
        return [[alone for mask in lanes.threads.by_warp(running.may) if mask]]
    source = global_address(lanes, site) if isinstance(operation.kind, Copy) else None
    try:
        known_source = source if isinstance(source, Value) else None
        cases = wavefronts_of(access, address, running.may, count, known_source)
    except Untraceable as error:
        return Unknown(Cause(site.number, error.reason))
    return _with_lone_lanes(cases, running, alone)


def sectors_by_warp(
    lanes: Lanes, site: Site, threads: int | None = None
) -> list[list[int]] | Unknown:
    """For each case, for each warp that runs it. `threads` stands in for those that do."""
    operation, running = lanes.ssa.operations[site.number], _who_runs(lanes, site, threads)
    if not running.may:
        return [[]]
    address = _known_address(global_address(lanes, site), running, lanes)
    if isinstance(address, Unknown):
        return address
    size, count = sides_of(operation.kind)[-1].size, lanes.threads.count
    try:
        cases = _sectors_of(address, size, running.may, running.quota.most, count)
    except Untraceable as error:
        return Unknown(Cause(site.number, error.reason))
    return _with_lone_lanes(cases, running, 1)


@lru_cache(maxsize=1 << 10)
def _sectors_of(address: Value, size: int, running: int, most: int, count: int) -> list[list[int]]:
    listed = _listed(address, size, _SECTOR)
    warps = _warps(listed.cases, running, count)
    return _with_best_case([[min(_sectors(*w), most) for w in case] for case in warps], listed)


@lru_cache(maxsize=1 << 10)
def most_sectors(address: Value, size: int, threads: Threads) -> int:
    """Of the worst warp in the worst case, if all threads run it."""
    try:
        return max(map(max, _sectors_of(address, size, threads.running, WARP, threads.count)))
    except Untraceable:
        return WARP


def figure(cases: list[list[_Cost]], measure: Callable[[_Cost], float]) -> Figure | None:
    """None if no thread runs it."""
    worst = [max(map(measure, warps)) for warps in cases if warps]
    return Figure(min(worst), max(worst)) if worst else None


def _with_assumptions(
    found: Figure | None, lanes: Lanes, site: Site, addresses: Sequence[Word]
) -> Figure | None:
    running = _who_runs(lanes, site, None)
    assumptions = lanes.assumptions | running.assumptions
    if running.surely != running.may and running.quota.admits_all:
        assumptions |= Assumption.FULL_WARPS
    for address in addresses:
        known = address.value if isinstance(address, Apart) else address
        assumptions |= known.assumptions if isinstance(known, Value) else Assumption.NONE
    return found and found._replace(assumptions=assumptions)


def conflicts(lanes: Lanes, site: Site) -> Figure | Unknown | None:
    cases = wavefronts(lanes, site)
    if isinstance(cases, Unknown):
        return cases
    quota = _who_runs(lanes, site, None).quota
    if quota.admits_all:
        found = figure(cases, lambda cost: cost.needed / cost.ideal if cost.ideal else 1)
    else:  # a few of the lanes may need as many wavefronts as all, and ideally just one
        found = figure(cases, lambda cost: max(1, min(cost.needed, quota.most)))
        found = found and found._replace(low=1)
    addresses = [_shared_address(lanes, site)]
    if isinstance(lanes.ssa.operations[site.number].kind, Copy):
        addresses.append(global_address(lanes, site))
    return _with_assumptions(found, lanes, site, addresses)


def sectors(lanes: Lanes, site: Site) -> Figure | Unknown | None:
    cases = sectors_by_warp(lanes, site)
    if isinstance(cases, Unknown):
        return cases
    return _with_assumptions(figure(cases, float), lanes, site, [global_address(lanes, site)])


def measured(
    measure: Callable[[Lanes, Site], Figure | Unknown | None], lanes: Lanes, site: Site
) -> Figure | Unknown | None:
    """Once for all the accesses that differ only by offsets that cannot matter."""
    ssa = lanes.ssa
    operation = ssa.operations[site.number]
    is_by_banks = measure is conflicts and not isinstance(operation.kind, Copy)
    step = banks.BANK_BYTES if is_by_banks else banks.ROW_BYTES
    addresses = tuple(
        (
            int(address.value) % step,
            *(term.text for term in address.terms),
            *(ssa.before(site, t.register) for t in address.terms if t.register is not None),
        )
        for address in operation.addresses
    )
    key = measure, operation.mnemonic, site.node, ssa.guard(site), addresses
    if key not in lanes.figures:
        lanes.figures[key] = measure(lanes, site)
    return lanes.figures[key]
