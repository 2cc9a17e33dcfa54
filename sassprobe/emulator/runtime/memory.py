"""Loads, stores and atomics."""

from __future__ import annotations

from typing import Any

from sassprobe.emulator.native.language import (
    Pointer,
    Static,
    call,
    compare_and_swap,
    first_lane,
    gather,
    lane_numbers,
    lanes_of,
    popcount,
    store_lanes,
    u8,
    u16,
    u32,
    vector,
)
from sassprobe.emulator.runtime.addressing import locate, locate_constant
from sassprobe.emulator.state import ALL_LANES, BANKS, LANES, Status, Step, Warp
from sassprobe.emulator.steps import Row
from sassprobe.emulator.translation import Translation, translates
from sassprobe.ir.evaluate import signed
from sassprobe.ir.expr import Expr, Op
from sassprobe.sass.kinds import Space
from sassprobe.semantics.lifting import Undefined
from sassprobe.semantics.meaning import Atomic, Load, Order, Store

_MOST_BROADCASTS = 4  # with so few distinct addresses, reading each once beats a gather


def address_operands(to: Translation, address: Expr) -> dict[str, Any]:
    """`address` and `displacement`, for `locate`. Adding the constant there saves a step."""
    displacement = 0
    if address.op is Op.ADD and (added := address.args[1].value) is not None:
        address, displacement = address.args[0], signed(added, address.width)
    return {"address": to.rows(address), "displacement": displacement}


def _words(size: int) -> int:
    return -(-size // 4)


@translates(Load)
def _translate_load(to: Translation, effect: Load) -> None:
    if effect.bank >= BANKS:
        raise Undefined(to.operation, f"constant bank {effect.bank}")
    operands = {**address_operands(to, effect.address), "result": to.results(_words(effect.bytes))}
    to.call(load, effect.when, space=effect.space, size=effect.bytes, bank=effect.bank, **operands)


@translates(Store)
def _translate_store(to: Translation, effect: Store) -> None:
    operands = address_operands(to, effect.address)
    to.call(store, space=effect.space, size=effect.bytes, data=to.rows(*effect.words), **operands)


@translates(Atomic)
def _translate_atomic(to: Translation, effect: Atomic) -> None:
    operands = address_operands(to, effect.address)
    old = to.results(_words(effect.bytes), may_be_registers=False)
    new = to.temporary_rows(_words(effect.bytes))
    update = to.computation(new, effect.updated)
    space, size = effect.space, effect.bytes
    to.call(
        atomic, effect.when, space=space, size=size, old=old, new=new, update=update, **operands
    )


@translates(Order)
def _translate_order(to: Translation, effect: Order) -> None:
    """Every access is done by the time that its step is, so there is nothing to wait for."""


def read_lane(host: int, rows: Pointer[u32], lane: int, size: Static[int]) -> None:
    if size == 1:
        rows[lane] = Pointer[u8](host)[0]
    elif size == 2:
        rows[lane] = Pointer[u16](host)[0]
    else:
        for word in range(size // 4):
            rows[LANES * word + lane] = Pointer[u32](host)[word]


def write_lane(host: int, rows: Pointer[u32], lane: int, size: Static[int]) -> None:
    if size == 1:
        Pointer[u8](host)[0] = rows[lane]
    elif size == 2:
        Pointer[u16](host)[0] = rows[lane]
    else:
        for word in range(size // 4):
            Pointer[u32](host)[word] = rows[LANES * word + lane]


def _is_one_row(warp: Warp, lanes: int) -> bool:
    """Whether the whole warp accesses consecutive words."""
    in_place = int(vector(warp.offsets) == lane_numbers() * 4 + warp.offsets[0])
    return lanes & in_place == ALL_LANES


def _read(warp: Warp, lanes: int, result: Row, size: Static[int]) -> None:
    """From the places that `locate` left."""
    base, offsets = warp.base, vector(warp.offsets)
    if size < 4:
        for lane in lanes_of(lanes):
            read_lane(base + warp.offsets[lane], result, lane, size)
        return
    if size == 4 and _is_one_row(warp, lanes):
        store_lanes(result, vector(Pointer[u32](base + warp.offsets[0])), ALL_LANES)
        return
    for _ in range(_MOST_BROADCASTS):
        first = warp.offsets[first_lane(lanes)]
        alike = lanes & (offsets == first)
        if popcount(alike) * _MOST_BROADCASTS < popcount(lanes):
            break
        for word in range(size // 4):
            store_lanes(result + LANES * word, Pointer[u32](base + first)[word], alike)
        lanes &= ~alike
        if not lanes:
            return
    for word in range(size // 4):
        store_lanes(result + LANES * word, gather(base + 4 * word, offsets, lanes), lanes)


def load(
    warp: Warp,
    lanes: int,
    address: Row,
    displacement: int,
    result: Row,
    bank: int,
    space: Static[Space],
    size: Static[int],
) -> int:
    while lanes:
        if space is Space.CONSTANT:
            group = locate_constant(warp, lanes, vector(address) + displacement, bank, size)
        else:
            group = locate(warp, lanes, address, displacement, space, size, False)
        if not group:
            return Status.FAULT
        _read(warp, group, result, size)
        lanes &= ~group
    return Status.NEXT


def store(
    warp: Warp,
    lanes: int,
    address: Row,
    displacement: int,
    data: Row,
    space: Static[Space],
    size: Static[int],
) -> int:
    while lanes:
        group = locate(warp, lanes, address, displacement, space, size, True)
        if not group:
            return Status.FAULT
        base, offsets = warp.base, warp.offsets
        if size == 4 and _is_one_row(warp, group):
            store_lanes(Pointer[u32](base + offsets[0]), vector(data), ALL_LANES)
        else:
            for lane in lanes_of(group):
                write_lane(base + offsets[lane], data, lane, size)
        lanes &= ~group
    return Status.NEXT


def atomic(
    warp: Warp,
    lanes: int,
    address: Row,
    displacement: int,
    old: Row,
    new: Row,
    update: Step,
    space: Static[Space],
    size: Static[int],
) -> int:
    """`update` makes the new words from the old ones."""
    while lanes:
        group = locate(warp, lanes, address, displacement, space, size, True)
        if not group:
            return Status.FAULT
        lanes &= ~group
        while group:
            turn = _first_at_each_place(warp, group)
            _read(warp, turn, old, size)
            call(update.function, warp, update.operands, turn)
            for lane in lanes_of(turn):
                host = warp.base + warp.offsets[lane]
                if space is Space.SHARED or _is_private(warp, size):
                    write_lane(host, new, lane, size)
                elif not _swap(host, old, new, lane, size):
                    turn &= ~(1 << lane)
            group &= ~turn
    return Status.NEXT


def _first_at_each_place(warp: Warp, lanes: int) -> int:
    firsts = 0
    for lane in lanes_of(lanes):
        earlier = lanes & (1 << lane) - 1
        firsts |= (not earlier & (vector(warp.offsets) == warp.offsets[lane])) << lane
    return firsts


def _is_private(warp: Warp, size: Static[int]) -> bool:
    """Whether no other thread of the host can be at the same memory."""
    return size > 8 or warp.launch.is_alone != 0


def _swap(host: int, old: Row, new: Row, lane: int, size: Static[int]) -> bool:
    expected = _whole(old, lane, size)
    return compare_and_swap(host, expected, _whole(new, lane, size), min(size, 8)) == expected


def _whole(rows: Row, lane: int, size: Static[int]) -> int:
    return rows[lane] | rows[LANES + lane] << 32 if size == 8 else rows[lane]
