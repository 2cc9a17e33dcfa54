"""Loads, stores and atomics."""

from __future__ import annotations

from typing import Any

from sassprobe.emulator.native.language import (
    Pointer,
    Static,
    call,
    compare_and_swap,
    first_lane,
    lane_numbers,
    lanes_of,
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
        base, offsets = warp.base, warp.offsets
        first = offsets[first_lane(group)]
        if size == 4 and _is_one_row(warp, group):
            store_lanes(result, vector(Pointer[u32](base + first)), ALL_LANES)
        elif size >= 4 and not group & (vector(offsets) != first):
            for word in range(size // 4):
                store_lanes(result + LANES * word, Pointer[u32](base + first)[word], group)
        else:
            for lane in lanes_of(group):
                read_lane(base + offsets[lane], result, lane, size)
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
        for lane in lanes_of(group):
            update_lane(warp, lane, warp.base + warp.offsets[lane], old, new, update, size)
        lanes &= ~group
    return Status.NEXT


def update_lane(
    warp: Warp, lane: int, host: int, old: Row, new: Row, update: Step, size: Static[int]
) -> None:
    while True:
        read_lane(host, old, lane, size)
        call(update.function, warp, update.operands, 1 << lane)
        if size > 8 or warp.launch.is_alone:
            write_lane(host, new, lane, size)
            return
        expected = _whole(old, lane, size)
        if compare_and_swap(host, expected, _whole(new, lane, size), size) == expected:
            return


def _whole(rows: Row, lane: int, size: Static[int]) -> int:
    return rows[lane] | rows[LANES + lane] << 32 if size == 8 else rows[lane]
