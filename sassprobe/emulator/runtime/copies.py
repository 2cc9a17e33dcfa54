"""Asynchronous copies. Each is made at once; the sanitizer is what finds a missing wait."""

from __future__ import annotations

from typing import Any

from sassprobe.emulator import tensor_maps as maps
from sassprobe.emulator.native.language import (
    Pointer,
    Static,
    Struct,
    array,
    call,
    copy_bytes,
    fill_bytes,
    first_lane,
    i32,
    lanes_of,
    size_of,
    u8,
    u16,
    u32,
)
from sassprobe.emulator.runtime.addressing import (
    IN_WINDOW,
    find_global,
    find_shared,
    global_bytes,
    locate,
    shared_bytes,
)
from sassprobe.emulator.runtime.memory import address_operands, read_lane, write_lane
from sassprobe.emulator.runtime.observing import notify
from sassprobe.emulator.runtime.problems import Problem, fail
from sassprobe.emulator.state import LANES, RANK_SHIFT, ROW_BYTES, Event, Status, Step, Warp
from sassprobe.emulator.steps import Row
from sassprobe.emulator.translation import Translation, translates
from sassprobe.ir.expr import const
from sassprobe.sass.kinds import Space
from sassprobe.semantics import copies, mbarrier
from sassprobe.semantics.copies import BulkCopy, TensorCopy, ThreadCopy, WarpCopy

BAD_MAP = Problem("trap", "its tensor map has {0} dimensions and type {1}, for a copy in {2}")
UNDEFINED_MAP = Problem("undefined", "sassprobe has no definition of this kind of tensor map")
BAD_COORDINATE = Problem("misaligned", "its box starts at element {0}, which is not on 16 bytes")
BAD_BOX = Problem("misaligned", "its box is at byte {0:,} of shared memory, which is not on 128")

_CHUNK = 16  # bytes; a swizzle moves these as wholes
_BOX_ALIGNMENT = 128
_NAN = 0x7FF7  # each half of an element that is filled with NaN
_ELEMENT_SHIFTS = sum(
    (int(name.lstrip("USFB")) // 8).bit_length() - 1 << 2 * number
    for number, name in enumerate(copies.TENSOR_TYPES)
)


@translates(ThreadCopy)
def _translate_thread_copy(to: Translation, effect: ThreadCopy) -> None:
    source = to.rows(effect.source, effect.source_bytes)
    to.call(
        thread_copy, source=source, size=effect.bytes, **address_operands(to, effect.destination)
    )


def thread_copy(
    warp: Warp, lanes: int, address: Row, displacement: int, source: Row, size: Static[int]
) -> int:
    if not locate(warp, lanes, address, displacement, Space.SHARED, size, True):
        return Status.FAULT
    for lane in lanes_of(lanes):
        to, count = warp.base + warp.offsets[lane], source[2 * LANES + lane]
        if count < size:
            fill_bytes(to, 0, size)
        if count:
            host = global_bytes(
                warp, lane, source[LANES + lane] << 32 | source[lane], count, size, False
            )
            if not host:
                return Status.FAULT
            if count == size:  # so that the usual copy has a size that the compiler knows
                copy_bytes(to, host, size)
            else:
                copy_bytes(to, host, count)
    return Status.NEXT


class Transfer(Struct):
    """What the pieces of one bulk or tensor copy have in common."""

    warp: Warp
    lane: int
    results: Pointer[u32]  # the rows that its expressions read
    outputs: Pointer[u32]  # and write
    complete: Step
    combine: Step  # null unless it reduces
    element_bytes: int
    # Of a tensor copy
    modes: int
    base: int
    rank: int
    starts: Pointer[int] = array(5)
    sizes: Pointer[int] = array(5)
    strides: Pointer[int] = array(5)  # in bytes
    counts: Pointer[int] = array(5)
    steps: Pointer[int] = array(5)


def _common_operands(to: Translation, effect: WarpCopy) -> dict[str, Any]:
    results, outputs = to.results(copies.WORDS, may_be_registers=False), to.temporary_rows(2)
    kind = effect.kind
    return {
        "places": to.rows(
            effect.shared, effect.barrier, effect.blocks if kind.is_multicast else const(0)
        ),
        "memory": to.temporary_rows(-(-size_of(Transfer) // ROW_BYTES)),
        "results": results,
        "outputs": outputs,
        "complete": to.computation(outputs, effect.completed),
        "combine": to.computation(outputs, effect.combined) if kind.reduction else 0,
        "source": kind.source,
        "destination": kind.destination,
    }


@translates(BulkCopy)
def _translate_bulk_copy(to: Translation, effect: BulkCopy) -> None:
    other = to.rows(effect.other, effect.bytes)
    to.call(
        bulk_copy, other=other, element_bytes=effect.element_bytes, **_common_operands(to, effect)
    )


@translates(TensorCopy)
def _translate_tensor_copy(to: Translation, effect: TensorCopy) -> None:
    tensor = to.rows(effect.tensor_map, *effect.coordinates)
    to.call(
        tensor_copy, tensor=tensor, rank=len(effect.coordinates), **_common_operands(to, effect)
    )


def _transfer(
    warp: Warp, lane: int, memory: Row, results: Row, outputs: Row, complete: Step, combine: Step
) -> Transfer:
    transfer = Transfer(memory.address)
    transfer.warp, transfer.lane, transfer.results, transfer.outputs = warp, lane, results, outputs
    transfer.complete, transfer.combine = complete, combine
    return transfer


def receivers(places: Row, lane: int) -> int:
    """A bit for each block that gets the data."""
    multicast = places[2 * LANES + lane] & 0xFFFF
    return multicast if multicast else 1 << min(places[lane] >> RANK_SHIFT, 31)


def _in_block(rank: int, address: int) -> int:
    return rank << RANK_SHIFT | address & IN_WINDOW


def bulk_copy(
    warp: Warp,
    lanes: int,
    places: Row,
    other: Row,
    memory: Row,
    results: Row,
    outputs: Row,
    complete: Step,
    combine: Step,
    element_bytes: int,
    source: Static[Space],
    destination: Static[Space],
) -> int:
    lane = first_lane(lanes)
    transfer = _transfer(warp, lane, memory, results, outputs, complete, combine)
    transfer.element_bytes = element_bytes
    address, size = other[LANES + lane] << 32 | other[lane], other[2 * LANES + lane]
    if source is Space.SHARED and destination is Space.SHARED:
        far = shared_bytes(warp, lane, _in_block(warp.block.rank, address), size, _CHUNK, False)
    else:
        far = global_bytes(warp, lane, address, size, _CHUNK, destination is Space.GLOBAL)
    if not far:
        return Status.FAULT
    if destination is Space.GLOBAL:
        near = shared_bytes(
            warp, lane, _in_block(warp.block.rank, places[lane]), size, _CHUNK, False
        )
        if not near:
            return Status.FAULT
        _deliver(transfer, far, near, size)
        return Status.NEXT
    for rank in lanes_of(receivers(places, lane)):
        near = shared_bytes(warp, lane, _in_block(rank, places[lane]), size, _CHUNK, True)
        if not near:
            return Status.FAULT
        _deliver(transfer, near, far, size)
        if not _complete(transfer, _in_block(rank, places[LANES + lane]), size):
            return Status.FAULT
    return Status.NEXT


def _deliver(transfer: Transfer, to: int, source: int, size: int) -> None:
    warp, lane, element = transfer.warp, transfer.lane, transfer.element_bytes
    if not transfer.combine:
        copy_bytes(to, source, size)
        return
    for offset in range(0, size, element):
        _read_element(transfer, copies.OLD, to + offset)
        _read_element(transfer, copies.NEW, source + offset)
        call(transfer.combine.function, warp, transfer.combine.operands, 1 << lane)
        combined = transfer.outputs[LANES + lane] << 32 | transfer.outputs[lane]
        for byte in range(element):
            Pointer[u8](to + offset)[byte] = combined >> 8 * byte


def _read_element(transfer: Transfer, word: int, host: int) -> None:
    element = 0
    for byte in range(transfer.element_bytes):
        element |= Pointer[u8](host)[byte] << 8 * byte
    transfer.results[LANES * word + transfer.lane] = element
    transfer.results[LANES * (word + 1) + transfer.lane] = element >> 32


def _complete(transfer: Transfer, barrier: int, size: int) -> bool:
    warp, lane = transfer.warp, transfer.lane
    host = find_shared(warp, lane, barrier, mbarrier.BYTES, mbarrier.BYTES, True)
    if host:
        transfer.results[LANES * copies.DELIVERED + lane] = size
        state = transfer.results + LANES * copies.BARRIER_STATE
        read_lane(host, state, lane, mbarrier.BYTES)
        call(transfer.complete.function, warp, transfer.complete.operands, 1 << lane)
        write_lane(host, transfer.outputs, lane, mbarrier.BYTES)
        flipped = (state[LANES + lane] ^ transfer.outputs[LANES + lane]) >> 31
        return notify(warp, Event.DELIVERED, flipped << 32 | barrier)
    return False


def tensor_copy(
    warp: Warp,
    lanes: int,
    places: Row,
    tensor: Row,
    rank: int,
    memory: Row,
    results: Row,
    outputs: Row,
    complete: Step,
    combine: Step,
    source: Static[Space],
    destination: Static[Space],
) -> int:
    """`tensor` has the address of the map, and then the coordinates."""
    lane = first_lane(lanes)
    transfer = _transfer(warp, lane, memory, results, outputs, complete, combine)
    status = _read_map(transfer, tensor, rank)
    if status != Status.NEXT:
        return status
    if destination is Space.GLOBAL:
        is_done = _copy_box(transfer, _in_block(warp.block.rank, places[lane]), False)
        return Status.NEXT if is_done else Status.FAULT
    size = _row_count(transfer) * transfer.counts[0] * transfer.element_bytes
    for block in lanes_of(receivers(places, lane)):
        is_done = _copy_box(transfer, _in_block(block, places[lane]), True)
        if not is_done or not _complete(transfer, _in_block(block, places[LANES + lane]), size):
            return Status.FAULT
    return Status.NEXT


def _read_map(transfer: Transfer, tensor: Row, rank: int) -> int:
    warp, lane = transfer.warp, transfer.lane
    host = find_global(
        warp, lane, tensor[LANES + lane] << 32 | tensor[lane], maps.BYTES, _CHUNK, False
    )
    if not host:
        return Status.FAULT
    modes, words = maps.Fields(host).modes, Pointer[u32](host)
    if modes & (maps.IS_IM2COL | 3 << maps.INTERLEAVE_SHIFT | maps.NEWER_SWIZZLES):
        return fail(warp, lane, UNDEFINED_MAP)
    dimensions, element = (modes >> maps.RANK_SHIFT & 7) + 1, modes >> maps.TYPE_SHIFT & 15
    if dimensions != rank or element >= len(copies.TENSOR_TYPES):
        return fail(warp, lane, BAD_MAP, dimensions, element, rank)
    transfer.modes, transfer.base, transfer.rank = modes, maps.Fields(host).base, rank
    transfer.element_bytes = 1 << (_ELEMENT_SHIFTS >> 2 * element & 3)
    transfer.results[LANES * copies.ELEMENT_TYPE + lane] = element
    for axis in range(rank):
        step = (words[maps.ELEMENT_STRIDES] >> 3 * axis & 7) + 1 if axis else 1
        transfer.starts[axis] = Pointer[i32](tensor.address)[LANES * (2 + axis) + lane]
        transfer.sizes[axis], transfer.steps[axis] = words[maps.SIZES + axis] + 1, step
        transfer.counts[axis] = (Pointer[u8](host)[maps.BOX + axis] + step) // step
        if axis:
            high = words[maps.HIGH_STRIDES] >> 4 * (axis - 1) & 15
            transfer.strides[axis] = (high << 32 | words[maps.STRIDES + axis - 1]) * _CHUNK
    if transfer.starts[0] * transfer.element_bytes & _CHUNK - 1:
        return fail(warp, lane, BAD_COORDINATE, transfer.starts[0] & 0xFFFFFFFF)
    return Status.NEXT


def _row_count(transfer: Transfer) -> int:
    rows = 1
    for axis in range(1, transfer.rank):
        rows *= transfer.counts[axis]
    return rows


def _row_address(transfer: Transfer, row: int) -> int:
    """Of the tensor's row that a row of the box is in, or 0 if that is outside the tensor."""
    address = transfer.base
    for axis in range(1, transfer.rank):
        index = transfer.starts[axis] + row % transfer.counts[axis] * transfer.steps[axis]
        if index < 0 or index >= transfer.sizes[axis]:
            return 0
        address += index * transfer.strides[axis]
        row //= transfer.counts[axis]
    return address if address else _CHUNK  # a null tensor is a stray access, not padding


def _copy_box(transfer: Transfer, shared: int, is_load: Static[bool]) -> bool:
    warp, element = transfer.warp, transfer.element_bytes
    swizzle = transfer.modes >> maps.SWIZZLE_SHIFT & 3
    width, rows = transfer.counts[0] * element, _row_count(transfer)
    pitch = max(width, _CHUNK << swizzle if swizzle else 0)
    if shared % _BOX_ALIGNMENT:
        fail(warp, transfer.lane, BAD_BOX, (shared & IN_WINDOW) - warp.launch.shared_start)
        return False
    for row in range(rows):
        start = _row_address(transfer, row)
        for column in range(0, width, _CHUNK):
            place = shared + row * pitch + column
            place ^= (place >> 7 & (1 << swizzle) - 1) * _CHUNK
            position = transfer.starts[0] * element + column
            inside = 0
            if start and position >= 0:
                inside = max(min(_CHUNK, transfer.sizes[0] * element - position), 0)
            if is_load:
                is_done = _load_chunk(transfer, place, start + position, inside)
            else:
                is_done = not inside or _store_chunk(transfer, place, start + position)
            if not is_done:
                return False
    return True


def _load_chunk(transfer: Transfer, shared: int, address: int, inside: int) -> bool:
    """Only its first `inside` bytes are in the tensor."""
    near = shared_bytes(transfer.warp, transfer.lane, shared, _CHUNK, 1, True)
    if not near:
        return False
    if inside < _CHUNK:
        _fill(transfer, near + inside, _CHUNK - inside)
    if inside:
        far = global_bytes(transfer.warp, transfer.lane, address, inside, 1, False)
        if not far:
            return False
        copy_bytes(near, far, inside)
    if transfer.modes & maps.ROUNDS_TO_TF32:
        for word in range(inside // 4):
            Pointer[u32](near)[word] = _to_tf32(Pointer[u32](near)[word])
    return True


def _store_chunk(transfer: Transfer, shared: int, address: int) -> bool:
    """Hopper writes all of it, even if the tensor's row ends inside it."""
    near = shared_bytes(transfer.warp, transfer.lane, shared, _CHUNK, 1, False)
    if not near:
        return False
    far = global_bytes(transfer.warp, transfer.lane, address, _CHUNK, 1, True)
    if far:
        _deliver(transfer, far, near, _CHUNK)
    return far != 0


def _fill(transfer: Transfer, host: int, size: int) -> None:
    fill_bytes(host, 0, size)
    if transfer.modes & maps.FILLS_WITH_NAN:
        for half in range(size // 2):
            Pointer[u16](host)[half] = _NAN


def _to_tf32(bits: int) -> int:
    if bits & 0x7FFFFFFF > 0x7F800000:
        return 0x7FFFE000
    return bits + 0xFFF + (bits >> 13 & 1) & ~0x1FFF
