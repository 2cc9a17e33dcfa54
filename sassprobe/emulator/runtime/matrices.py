"""Matrices in shared memory: ldmatrix, stmatrix, and the tiles that a wgmma's descriptors name."""

from __future__ import annotations

from sassprobe.emulator.native.language import (
    Pointer,
    Static,
    copy_bytes,
    first_lane,
    outlined,
    scratch,
    u16,
    u32,
)
from sassprobe.emulator.runtime.addressing import locate, shared_bytes
from sassprobe.emulator.runtime.memory import address_operands
from sassprobe.emulator.runtime.problems import Problem, fail
from sassprobe.emulator.state import ALL_LANES, LANES, RANK_SHIFT, Status, Warp
from sassprobe.emulator.steps import Row
from sassprobe.emulator.translation import Translation, translates
from sassprobe.sass.kinds import Space
from sassprobe.semantics.tensor import LoadMatrices, StoreMatrices
from sassprobe.semantics.tensor_layouts import CHUNK_BYTES, GROUP_LINES

PART_OF_A_WARP = Problem(
    "bad-sync", "a matrix instruction needs all 32 lanes, and only lanes {0:#010x} run it"
)
_FIELD = 0x3FFF  # of a descriptor, which counts chunks


def is_whole(warp: Warp, lanes: int) -> bool:
    if lanes != ALL_LANES:
        fail(warp, first_lane(lanes), PART_OF_A_WARP, lanes)
    return lanes == ALL_LANES


@translates(LoadMatrices)
def _translate_load(to: Translation, effect: LoadMatrices) -> None:
    operands = {**address_operands(to, effect.address), "words": to.results(effect.count)}
    to.call(move, count=effect.count, is_transposed=effect.is_transposed, writes=False, **operands)


@translates(StoreMatrices)
def _translate_store(to: Translation, effect: StoreMatrices) -> None:
    operands = {**address_operands(to, effect.address), "words": to.rows(*effect.words)}
    count = len(effect.words)
    to.call(move, count=count, is_transposed=effect.is_transposed, writes=True, **operands)


def move(
    warp: Warp,
    lanes: int,
    address: Row,
    displacement: int,
    words: Row,
    count: int,
    is_transposed: int,
    writes: Static[bool],
) -> int:
    """A row of the warp has the bytes of one matrix, in the order of its lines."""
    if not is_whole(warp, lanes):
        return Status.FAULT
    addressing = (1 << GROUP_LINES * count) - 1
    if not locate(warp, addressing, address, displacement, Space.SHARED, CHUNK_BYTES, writes):
        return Status.FAULT
    base, transposed = warp.base, scratch(Pointer[u32], LANES)
    for matrix in range(count):
        row, offsets = words + LANES * matrix, warp.offsets + GROUP_LINES * matrix
        lines = transposed if is_transposed else row
        if writes and is_transposed:
            _transpose(row, transposed)
        for line in range(GROUP_LINES):
            if writes:
                copy_bytes(base + offsets[line], lines.address + CHUNK_BYTES * line, CHUNK_BYTES)
            else:
                copy_bytes(lines.address + CHUNK_BYTES * line, base + offsets[line], CHUNK_BYTES)
        if is_transposed and not writes:
            _transpose(transposed, row)
    return Status.NEXT


def _transpose(source: Pointer[u32], to: Pointer[u32]) -> None:
    before, after = Pointer[u16](source.address), Pointer[u16](to.address)
    for half in range(GROUP_LINES * GROUP_LINES):
        after[half] = before[half % GROUP_LINES * GROUP_LINES + half // GROUP_LINES]


def chunk_offset(descriptor: int, group: int, chunk: int, is_transposed: int) -> int:
    """Where in its block's shared memory a `Tile` has this chunk of this group of eight lines."""
    start, leading, stride = (
        descriptor & _FIELD,
        descriptor >> 16 & _FIELD,
        descriptor >> 32 & _FIELD,
    )
    first_row, swizzle = descriptor >> 49 & 7, descriptor >> 62 & 3
    width = 16 >> swizzle if swizzle else 1  # the chunks in a row of the swizzle's pattern
    turn, row = chunk // GROUP_LINES, chunk % GROUP_LINES
    across, down = turn, group
    if is_transposed and swizzle:
        across, down = group, turn
    within, beyond = across & width - 1, across >> first_lane(width)
    place = start + down * stride + beyond * leading + row * width + within
    return ((place ^ ((place >> 3) - first_row & width - 1)) & _FIELD) * CHUNK_BYTES


@outlined
def read_group(
    warp: Warp, descriptor: int, group: int, chunks: int, is_transposed: int, to: int
) -> bool:
    """Copy the chunks of eight lines. It returns False after a fault."""
    for chunk in range(chunks):
        offset = chunk_offset(descriptor, group, chunk, is_transposed)
        address = warp.block.rank << RANK_SHIFT | offset
        host = shared_bytes(warp, 0, address, CHUNK_BYTES, CHUNK_BYTES, False)
        if not host:
            return False
        copy_bytes(to + CHUNK_BYTES * chunk, host, CHUNK_BYTES)
    return True
