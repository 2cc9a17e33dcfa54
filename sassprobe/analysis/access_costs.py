"""The conflicts of a shared access and the sectors of a global one, from its lanes' addresses."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.domain import Cause, Unknown
from sassprobe.analysis.lanes.solver import Lanes
from sassprobe.analysis.lanes.values import Cases, Untraceable, Value
from sassprobe.analysis.ssa import Site
from sassprobe.isa import banks
from sassprobe.isa.banks import SharedAccess, Wavefronts
from sassprobe.isa.occupancy import WARP
from sassprobe.sass.effects import access_bytes
from sassprobe.sass.operation import Operation

_Cost = TypeVar("_Cost")
_POINTER_ALIGNMENT = 8  # 256 bytes
_WORD, _SECTOR, _LINE = 2, 5, 7  # their alignments


class Figure(NamedTuple):
    """Of the worst warp. It is a range where it depends on what only the run knows."""

    low: float
    high: float


def shared_access(operation: Operation) -> SharedAccess:
    size, opcode, modifiers = (
        access_bytes(operation.mnemonic),
        operation.opcode,
        operation.modifiers,
    )
    if opcode in ("LDSM", "STSM"):  # a lane gives the address of a row
        return SharedAccess(opcode, modifiers, banks.MATRIX_ROW_BYTES, min(WARP, 2 * size))
    return SharedAccess(opcode, modifiers, size)


def _cases(address: Value, size: int, alignment: int) -> Cases:
    """With a case for each value of the low bits. An access is always aligned to its own size."""
    natural = size.bit_length() - 1
    if address.alignment < natural:
        cases = address.cases - (address.cases[:, :1] & np.uint32(size - 1))
        address = address._replace(cases=cases, alignment=natural)
    return values.refined(address, alignment).cases


def global_address(lanes: Lanes, site: Site) -> Value | Unknown:
    address = lanes.address(site, lanes.ssa.operations[site.number].addresses[-1])
    if isinstance(address, Value) and address.beside_parameter is not None:
        return address._replace(alignment=min(_POINTER_ALIGNMENT, address.beside_parameter))
    return address


def _warps(cases: Cases, running: int, count: int) -> Iterator[list[tuple[bytes, int]]]:
    """For each case, each running warp's addresses and mask, but for its place in memory."""
    warps = np.broadcast_to(cases, (len(cases), count)).reshape(len(cases), -1, WARP)
    warps = warps - (warps[:, :, :1] & np.uint32(values.ONES << _LINE & values.ONES))
    masks = [running >> first & (1 << WARP) - 1 for first in range(0, count, WARP)]
    for case in warps:
        yield [(warp.tobytes(), mask) for warp, mask in zip(case, masks, strict=True) if mask]


def _by_lane(addresses: bytes, mask: int) -> dict[int, int]:
    listed = np.frombuffer(addresses, np.int32).tolist()
    return {lane: address for lane, address in enumerate(listed) if mask >> lane & 1}


@lru_cache(maxsize=1 << 14)
def _wavefronts(access: SharedAccess, shared: bytes, mask: int, source: bytes | None) -> Wavefronts:
    return banks.wavefronts(
        access, _by_lane(shared, mask), _by_lane(source, mask) if source else None
    )


@lru_cache(maxsize=1 << 14)
def _sectors(addresses: bytes, mask: int) -> int:
    return banks.sectors(_by_lane(addresses, mask))


def wavefronts_of(
    access: SharedAccess, address: Value, running: int, count: int, source: Value | None = None
) -> list[list[Wavefronts]]:
    """For each case, for each warp that runs it."""
    cases = _cases(address, access.size, _WORD)
    sides = [list(_warps(cases, running, count))]
    if source and all(len(v.cases) == 1 and v.alignment >= _LINE for v in (address, source)):
        (sources,) = _warps(source.cases, running, count)
        pairs = zip(sides[0][0], sources, strict=True)
        return [[_wavefronts(access, to, mask, where) for (to, mask), (where, _) in pairs]]
    return [[_wavefronts(access, to, mask, None) for to, mask in case] for case in sides[0]]


def wavefronts(
    lanes: Lanes, site: Site, running: int | None = None
) -> list[list[Wavefronts]] | Unknown:
    operation = lanes.ssa.operations[site.number]
    address = lanes.address(site, operation.addresses[0])
    if isinstance(address, Unknown):
        return address if running or lanes.running(site) else [[]]
    source = global_address(lanes, site) if operation.opcode == "LDGSTS" else None
    running = lanes.running(site) if running is None else running
    known_source = source if isinstance(source, Value) else None
    try:
        return wavefronts_of(
            shared_access(operation), address, running, lanes.threads.count, known_source
        )
    except Untraceable as error:
        return Unknown(Cause(site.number, error.reason))


def sectors_by_warp(
    lanes: Lanes, site: Site, running: int | None = None
) -> list[list[int]] | Unknown:
    address = global_address(lanes, site)
    if isinstance(address, Unknown):
        return address if running or lanes.running(site) else [[]]
    try:
        cases = _cases(address, access_bytes(lanes.ssa.operations[site.number].mnemonic), _SECTOR)
    except Untraceable as error:
        return Unknown(Cause(site.number, error.reason))
    running = lanes.running(site) if running is None else running
    return [
        [_sectors(*warp) for warp in case] for case in _warps(cases, running, lanes.threads.count)
    ]


def figure(cases: list[list[_Cost]], measure: Callable[[_Cost], float]) -> Figure | None:
    """None if no thread runs it."""
    worst = [max(map(measure, warps)) for warps in cases if warps]
    return Figure(min(worst), max(worst)) if worst else None


def conflicts(lanes: Lanes, site: Site) -> Figure | Unknown | None:
    found = wavefronts(lanes, site)
    if isinstance(found, Unknown):
        return found
    return figure(found, lambda cost: cost.needed / cost.ideal if cost.ideal else 1)


def sectors(lanes: Lanes, site: Site) -> Figure | Unknown | None:
    found = sectors_by_warp(lanes, site)
    return found if isinstance(found, Unknown) else figure(found, float)


def measured(
    measure: Callable[[Lanes, Site], Figure | Unknown | None], lanes: Lanes, site: Site
) -> Figure | Unknown | None:
    """Once for all the accesses that differ only by offsets that cannot matter."""
    ssa = lanes.ssa
    operation = ssa.operations[site.number]
    is_by_banks = measure is conflicts and operation.opcode != "LDGSTS"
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
