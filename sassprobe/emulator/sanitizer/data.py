"""The bytes that an access moves: their values, and which of them were never written."""

from __future__ import annotations

from sassprobe.emulator.native.language import (
    Pointer,
    fill_bytes,
    first_lane,
    lanes_of,
    outlined,
    size_of,
    store_lanes,
    u8,
    u32,
    vector,
)
from sassprobe.emulator.runtime.addressing import find_global
from sassprobe.emulator.sanitizer.arena import allocate, follow, link_to
from sassprobe.emulator.sanitizer.state import (
    NEVER_SET,
    ORIGINS,
    SECTOR_BYTES,
    SHADOW,
    Layout,
    Leak,
    Record,
    Sector,
    Watch,
    lanes_at,
)
from sassprobe.emulator.state import ALL_LANES, LANES, ROW_BYTES, SHARED_MEMORY, Status, Warp
from sassprobe.emulator.steps import Row
from sassprobe.sass.operands import FIRST_PREDICATE

_MATRIX_LINES, _LINE_BYTES = 8, 16
_LEAK_BYTES = size_of(Leak)


def memory_start(warp: Warp) -> int:
    """The host's address of the first byte of `warp.memory`."""
    if warp.memory > 0:
        return warp.launch.buffers[warp.memory].host
    if warp.memory <= SHARED_MEMORY:
        return warp.block.cluster.blocks[SHARED_MEMORY - warp.memory].shared
    return warp.local


def _in_rows(watch: Watch, lane: int, byte: int) -> int:
    """Where an access's rows have a byte of those at a lane's address."""
    if watch.layout == Layout.WORDS:
        return byte // 4 * ROW_BYTES + 4 * lane + byte % 4
    matrix, line = lane // _MATRIX_LINES * ROW_BYTES, lane % _MATRIX_LINES
    if watch.layout == Layout.MATRICES:
        return matrix + line * _LINE_BYTES + byte
    return matrix + byte // 2 * _LINE_BYTES + 2 * line + byte % 2


def _stored(watch: Watch, lane: int, byte: int) -> int:
    rows = watch.data
    if watch.layout != Layout.SOURCES:
        return Pointer[u8](rows.address)[_in_rows(watch, lane, byte)]
    if byte >= rows[2 * LANES + lane]:
        return 0
    host = find_global(
        watch.warp, lane, (rows[LANES + lane] << 32 | rows[lane]) + byte, 1, 1, False
    )
    return Pointer[u8](host)[0] if host else 0


@outlined
def rewrites_the_same(watch: Watch, new: Record, bytes: int, start: int) -> bool:
    """Whether a store leaves these bytes of the sector as they are."""
    if watch.layout == Layout.NONE or not watch.data or watch.result:
        return False
    memory = Pointer[u8](memory_start(watch.warp) + start)
    for byte in lanes_of(bytes):
        if memory[byte] != _stored(watch, first_lane(lanes_at(new, byte)), byte % watch.size):
            return False
    return True


@outlined
def lanes_that_differ(watch: Watch, lanes: int) -> int:
    """Of lanes that store to one place, those whose value is not the first one's."""
    first, others = first_lane(lanes), 0
    if watch.layout == Layout.WORDS:
        significant = ALL_LANES >> max(32 - 8 * watch.size, 0)
        for word in range((watch.size + 3) // 4):
            row = watch.data + LANES * word
            others |= lanes & ((vector(row) ^ row[first]) & significant != 0)
        return others
    for lane in lanes_of(lanes):
        for byte in range(watch.size):
            others |= (_stored(watch, lane, byte) != _stored(watch, first, byte)) << lane
    return others


@outlined
def swapped_bytes(watch: Watch, new: Record) -> int:
    """Those that a compare-and-swap would change. It leaves a neighbour in its word alone."""
    changed = 0
    for byte in lanes_of(new.bytes):
        for lane in lanes_of(lanes_at(new, byte)):
            if Pointer[u8](watch.swap.address)[_in_rows(watch, lane, byte % watch.size)]:
                changed |= 1 << byte
    return changed


def note_swap(warp: Warp, lanes: int, difference: Row) -> int:
    Watch(warp.watch).swap = difference
    return Status.NEXT


def shadow_of(rows: Pointer[u32]) -> Pointer[u32]:
    return Pointer[u32](rows.address + SHADOW)


def origins_of(rows: Pointer[u32]) -> Pointer[u32]:
    return Pointer[u32](rows.address + ORIGINS)


def start_following(warp: Warp) -> None:
    """Until a warp first reads an unwritten value, it skips the steps that follow such values."""
    if not warp.follows_unwritten:
        fill_bytes(warp.address + SHADOW, 0, SHADOW)
        warp.follows_unwritten = ALL_LANES


def forget_registers(warp: Warp) -> None:
    """A variable that is used before it is set shows as a register that nothing has written."""
    start_following(warp)
    for register in range(FIRST_PREDICATE):
        store_lanes(shadow_of(warp.rows + LANES * register), ALL_LANES, ALL_LANES)
        store_lanes(origins_of(warp.rows + LANES * register), NEVER_SET, ALL_LANES)


def _rows_and_lanes(watch: Watch, lanes: int) -> int:
    """The number of an access's rows, times 2^32, plus the lanes that have words in them."""
    if watch.layout == Layout.WORDS:
        return (watch.size + 3) // 4 << 32 | lanes
    return first_lane(~lanes) // _MATRIX_LINES << 32 | ALL_LANES


def clear_result(watch: Watch, lanes: int) -> None:
    extent = _rows_and_lanes(watch, lanes)
    for row in range(extent >> 32):
        store_lanes(shadow_of(watch.result) + LANES * row, 0, extent)


def origin_in(watch: Watch, sector: Sector) -> int:
    """The pc that first read the unwritten value which the warp reads there."""
    return sector.origin if sector.origin else watch.pc


def _unwritten_bits(watch: Watch, sector: Sector) -> Pointer[u8]:
    return Pointer[u8](follow(watch.sanitizer, sector.unwritten_bits))


@outlined
def mark_result(watch: Watch, sector: Sector, new: Record, unwritten: int) -> None:
    start_following(watch.warp)
    for byte in lanes_of(unwritten):
        bits = _unwritten_bits(watch, sector)[byte] if sector.origin else 0xFF
        for lane in lanes_of(lanes_at(new, byte)):
            place = _in_rows(watch, lane, byte % watch.size)
            Pointer[u8](shadow_of(watch.result).address)[place] = bits
            origins_of(watch.result)[place // 4] = origin_in(watch, sector)


def stores_unwritten(watch: Watch, lanes: int) -> bool:
    if not watch.warp.follows_unwritten or not watch.data or watch.layout == Layout.SOURCES:
        return False
    extent = _rows_and_lanes(watch, lanes)
    for row in range(extent >> 32):
        if extent & ALL_LANES & (vector(shadow_of(watch.data) + LANES * row) != 0):
            return True
    return False


@outlined
def giver_of(watch: Watch, new: Record, byte: int) -> int:
    """Several lanes may write a byte, as atomics do. This is one that has no value for it."""
    for lane in lanes_of(lanes_at(new, byte)):
        if Pointer[u8](shadow_of(watch.data).address)[_in_rows(watch, lane, byte % watch.size)]:
            return lane
    return first_lane(lanes_at(new, byte))


@outlined
def unwritten_bytes(watch: Watch, new: Record) -> int:
    """Those of a store's bytes in its sector that have no value. It sets `watch.origin`."""
    unwritten = 0
    for byte in lanes_of(new.bytes):
        place = _in_rows(watch, giver_of(watch, new, byte), byte % watch.size)
        if Pointer[u8](shadow_of(watch.data).address)[place]:
            unwritten |= 1 << byte
            watch.origin = origins_of(watch.data)[place // 4]
    return unwritten


@outlined
def log_leak(watch: Watch, new: Record, unwritten: int, start: int) -> None:
    """After `unwritten_bytes`, for a store to global memory."""
    sanitizer = watch.sanitizer
    sanitizer.capacity -= _LEAK_BYTES
    sanitizer.leaks += 1
    leak = Leak(sanitizer.arena + sanitizer.capacity)
    leak.origin, leak.pc, leak.memory, leak.start = watch.origin, watch.pc, watch.warp.memory, start
    _copy_shadows(watch, new, unwritten, leak.bits)


def _copy_shadows(watch: Watch, new: Record, unwritten: int, bits: Pointer[u8]) -> None:
    for byte in lanes_of(unwritten):
        place = _in_rows(watch, giver_of(watch, new, byte), byte % watch.size)
        bits[byte] = Pointer[u8](shadow_of(watch.data).address)[place]


@outlined
def keep_unwritten(watch: Watch, sector: Sector, new: Record, unwritten: int) -> None:
    """After `unwritten_bytes`, for a store to shared or local memory."""
    if not sector.unwritten_bits:
        sector.unwritten_bits = link_to(watch.sanitizer, allocate(watch.sanitizer, SECTOR_BYTES))
    bits = _unwritten_bits(watch, sector)
    if not sector.origin:
        fill_bytes(bits.address, 0xFF, SECTOR_BYTES)
    _copy_shadows(watch, new, unwritten, bits)
    sector.written, sector.origin = sector.written & ~unwritten, watch.origin
