"""The steps that follow unwritten values across lanes, and stop them where they would matter."""

from __future__ import annotations

from sassprobe.emulator.native.language import (
    Pointer,
    first_lane,
    lane_numbers,
    lanes_of,
    scratch,
    store_lanes,
    u32,
    vector,
)
from sassprobe.emulator.runtime.matrices import chunk_offset
from sassprobe.emulator.sanitizer.arena import report
from sassprobe.emulator.sanitizer.clocks import everywhere
from sassprobe.emulator.sanitizer.data import origins_of, shadow_of, start_following
from sassprobe.emulator.sanitizer.state import SECTOR_BYTES, Sector, Watch
from sassprobe.emulator.state import ALL_LANES, LANES, Status, Warp
from sassprobe.emulator.steps import Row
from sassprobe.semantics.tensor_layouts import CHUNK_BYTES, GROUP_LINES

_QUAD = 4
_MOST_GROUPS = 32  # of eight columns


def require_written(warp: Warp, lanes: int, rows: Row, kind: int, pc: int) -> int:
    """The rows have whether a lane's value is unwritten, and its origin."""
    unwritten = lanes & (vector(rows) != 0)
    if unwritten:
        watch, lane = Watch(warp.watch), first_lane(unwritten)
        watch.pc = pc
        report(watch, kind, rows[LANES + lane], lane)
    return Status.NEXT


def follow_shuffle(
    warp: Warp, lanes: int, value: Row, source: Row, masks: Row, result: Row, pc: int
) -> int:
    """`value` has a shadow and an origin. A lane that takes no part has no value to give."""
    absent = lanes & ((vector(masks) & lanes) >> (vector(source) & LANES - 1) & 1 == 0)
    if not absent and not warp.follows_unwritten:
        return Status.NEXT
    was_following = warp.follows_unwritten
    start_following(warp)
    for lane in lanes_of(lanes if was_following else 0):
        shadow_of(result)[lane] = value[source[lane] % LANES]
        origins_of(result)[lane] = value[LANES + source[lane] % LANES]
    store_lanes(shadow_of(result), ALL_LANES, absent)
    store_lanes(origins_of(result), pc, absent)
    return Status.NEXT


def follow_collective(
    warp: Warp, lanes: int, value: Row, result: Row, words: int, is_ballot: int
) -> int:
    """One lane's unwritten value spoils its bit of a ballot, and all of any other result."""
    if warp.follows_unwritten:
        unwritten = lanes & (vector(value) != 0)
        shadow = unwritten if is_ballot or not unwritten else ALL_LANES
        origin = value[LANES + first_lane(unwritten | 1 << LANES - 1)]
        for word in range(words):
            store_lanes(shadow_of(result) + LANES * word, shadow, lanes)
            store_lanes(origins_of(result) + LANES * word, origin, lanes)
    return Status.NEXT


def _fragment_lines(
    rows: Pointer[u32], words: int, groups: int, per_element: int, lines: Pointer[u32]
) -> int:
    """Mark the lines that have unwritten bits, eight to an entry. Returns an origin, or 0."""
    origin = 0
    for word in range(words):
        for lane in lanes_of(vector(shadow_of(rows) + LANES * word) != 0):
            lines[word // per_element % groups] |= 1 << lane // _QUAD
            origin = origins_of(rows)[LANES * word + lane]
    return origin


def _tile_lines(
    watch: Watch,
    descriptor: int,
    first: int,
    groups: int,
    chunks: int,
    is_transposed: int,
    lines: Pointer[u32],
) -> None:
    sectors = Pointer[Sector](watch.cluster.shared[watch.warp.block.rank])
    for group in range(groups):
        for chunk in range(chunks):
            offset = chunk_offset(descriptor, first + group, chunk, is_transposed)
            unwritten = ~sectors[offset // SECTOR_BYTES].written >> offset % SECTOR_BYTES
            for byte in lanes_of(unwritten & (1 << CHUNK_BYTES) - 1):
                lines[group] |= 1 << (byte // 2 if is_transposed else chunk % GROUP_LINES)


def follow_product(
    warp: Warp,
    lanes: int,
    left: Row,
    left_words: int,
    left_chunks: int,
    left_is_transposed: int,
    right: Row,
    right_words: int,
    right_chunks: int,
    right_is_transposed: int,
    addend: Row,
    result: Row,
    row_groups: int,
    column_groups: int,
    factor_words: int,
    sum_bits: int,
    pc: int,
) -> int:
    """After an MMA, a sum is unwritten if its addend was, or any of its row or column.

    A factor has words if it is in registers, and chunks if not. `addend` has shadows and origins.
    """
    if not warp.follows_unwritten:
        return Status.NEXT
    watch, origin = Watch(warp.watch), pc
    rows, columns = scratch(Pointer[u32], LANES), scratch(Pointer[u32], _MOST_GROUPS)
    store_lanes(rows, 0, ALL_LANES)
    store_lanes(columns, 0, ALL_LANES)
    if left_chunks:
        first = row_groups * (warp.index % _QUAD)
        _tile_lines(
            watch,
            left[0] | left[LANES] << 32,
            first,
            row_groups,
            left_chunks,
            left_is_transposed,
            rows,
        )
    if right_chunks:
        _tile_lines(
            watch,
            right[0] | right[LANES] << 32,
            0,
            column_groups,
            right_chunks,
            right_is_transposed,
            columns,
        )
    in_registers = _fragment_lines(left, left_words, row_groups, factor_words, rows)
    in_registers = max(in_registers, _fragment_lines(right, right_words, 1, factor_words, columns))
    if in_registers:
        origin = in_registers
    words = row_groups * column_groups * sum_bits // 16
    for word in range(words):
        shadow, origins = shadow_of(result) + LANES * word, origins_of(result) + LANES * word
        store_lanes(shadow, vector(addend + LANES * word), ALL_LANES)
        store_lanes(origins, vector(addend + LANES * (words + word)), ALL_LANES)
        first = word * 32 // sum_bits
        for element in range(first, first + max(32 // sum_bits, 1)):
            row, group = element // 2 % row_groups, element // 2 // row_groups
            in_row = everywhere(rows[row]) >> (lane_numbers() >> 2)
            in_column = everywhere(columns[group]) >> (lane_numbers() & 3) * 2 + element % 2
            spoilt = (in_row | in_column) & 1 != 0
            bits = 0xFFFF << 16 * (element % 2) if sum_bits == 16 else ALL_LANES
            store_lanes(shadow, vector(shadow) | bits, spoilt)
            store_lanes(origins, origin, spoilt)
    return Status.NEXT


def clear_unless_following(warp: Warp, lanes: int, rows: Row, count: int) -> int:
    for row in range(0 if warp.follows_unwritten else count):
        store_lanes(rows + LANES * row, 0, ALL_LANES)
    return Status.NEXT
