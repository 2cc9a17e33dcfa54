"""What one warp's access costs, given each active lane's address.

The rules are fitted to Nsight Compute's counters on Hopper; `tests/data/lanes` has those.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sassprobe.isa.occupancy import WARP

BANKS, BANK_BYTES, SECTOR_BYTES = 32, 4, 32
ROW_BYTES = BANKS * BANK_BYTES
MATRIX_ROW_BYTES = 16

Addresses = Mapping[int, int]  # by lane


class SharedAccess(NamedTuple):
    opcode: str
    modifiers: tuple[str, ...]
    size: int  # bytes for each lane that gives an address
    lanes: int = WARP  # how many do


class Wavefronts(NamedTuple):
    needed: int
    ideal: int
    ways: int  # the most words of one bank that one pass over the banks is asked for


def _ways(addresses: Iterable[int], can_share: bool) -> int:
    words = [address // BANK_BYTES for address in addresses]
    return max(Counter(word % BANKS for word in (set(words) if can_share else words)).values())


def _groups(addresses: Addresses, width: int) -> list[dict[int, int]]:
    groups: dict[int, dict[int, int]] = {}
    for lane, address in addresses.items():
        groups.setdefault(lane // width, {})[lane] = address
    return list(groups.values())


def _is_paired(addresses: Addresses) -> bool:
    """Whether every lane reads what its neighbour does, or its neighbour but one."""
    return any(all(addresses.get(n ^ bit, a) == a for n, a in addresses.items()) for bit in (1, 2))


def _past_l1(copies: Mapping[int, int]) -> int:
    """cp.async.cg moves sectors from a global line to a shared one, in as many shifts as needed."""
    lines: dict[object, list[tuple[int, int]]] = {}
    for to, source in copies.items():
        is_whole_sector = copies.get(to ^ 16) == source ^ 16
        if not (is_whole_sector and to & 16):
            halves = (to ^ source) & 16 if is_whole_sector else (to & 16, source & 16)
            move = to // SECTOR_BYTES, source // SECTOR_BYTES
            lines.setdefault((to // ROW_BYTES, source // ROW_BYTES, halves), []).append(move)
    return sum(
        min(len({a ^ b for a, b in moves}), len({a - b for a, b in moves}))
        for moves in lines.values()
    )


def wavefronts(access: SharedAccess, addresses: Addresses, sources: Addresses | None) -> Wavefronts:
    """`sources` are the global addresses of a cp.async. Without them, only its banks count."""
    addresses = {lane: address for lane, address in addresses.items() if lane < access.lanes}
    if not addresses:
        return Wavefronts(0, 0, 0)
    opcode, modifiers = access.opcode, access.modifiers
    width, moved = min(WARP, ROW_BYTES // access.size), len(addresses)
    if opcode == "LDS" and access.size > BANK_BYTES and _is_paired(addresses):
        width *= 2
    passes = 2 if opcode == "ATOMS" and not {"CAS", "CAST"}.isdisjoint(modifiers) else 1
    can_share = opcode not in ("ATOMS", "LDGSTS") or "POPC" in modifiers
    groups = _groups(addresses, width)
    ways = [_ways(group.values(), can_share) for group in groups]

    needed = passes * sum(ways)
    if sources and "BYPASS" in modifiers:
        copies = {addresses[lane]: sources[lane] for lane in reversed(addresses)}
        needed, moved = _past_l1(copies), len(copies)
    elif sources:
        read = (_ways((sources[lane] for lane in group), can_share) for group in groups)
        needed = sum(map(max, ways, read))
    ideal = passes * -(-moved * access.size // ROW_BYTES)
    return Wavefronts(needed, min(needed, ideal), max(ways))


def sectors(addresses: Addresses) -> int:
    return len({address // SECTOR_BYTES for address in addresses.values()})
