"""mma.sync and wgmma. A warp computes its 16 rows when it issues one, eight columns at a time."""

from __future__ import annotations

from functools import cache

from sassprobe.emulator.native.language import (
    Arena,
    Pointer,
    Static,
    Struct,
    bits_of_double,
    double_from_bits,
    outlined,
    scratch,
    store_lanes,
    truncated,
    u32,
)
from sassprobe.emulator.runtime.barriers import gather
from sassprobe.emulator.runtime.elements import (
    MOST_ELEMENTS,
    Elements,
    bit_in_rows,
    elements_of,
    pack_reals,
    power_below,
    power_of_two,
    scatter,
    table,
    unpack,
)
from sassprobe.emulator.runtime.matrices import is_whole, read_group
from sassprobe.emulator.runtime.problems import Problem, fail
from sassprobe.emulator.state import ALL_LANES, LANES, NAMED_BARRIERS, Status, Warp
from sassprobe.emulator.steps import Row
from sassprobe.emulator.translation import Translation, translates
from sassprobe.ir.floats import DOUBLE
from sassprobe.sass.datatypes import Rounding
from sassprobe.semantics.tensor import WARP_ROWS, Multiply, Product, WarpgroupSync
from sassprobe.semantics.tensor_layouts import CHUNK_BYTES, GROUP_LINES
from sassprobe.semantics.tensor_numbers import IntegerSum

_ROWS, _COLUMNS = WARP_ROWS, GROUP_LINES
_SUMS = _ROWS * _COLUMNS
_WARPS = 4  # in a warpgroup
_TILE_WORDS = 32 * CHUNK_BYTES // 4  # the most that is read at once
_CHOICES = 16  # the values of a pair of indices
_UNDEFINED = MOST_ELEMENTS
SPLIT_ELEMENT = Problem("trap", "TF32's sparse metadata must be 0x4 or 0xe, and is {0:#x}")
_ARENA = Arena()


class Plan(Struct):
    """A `Product`, as native code reads it."""

    left: Elements
    right: Elements  # of eight columns
    sums: Elements  # likewise
    groups: int  # of eight columns
    depth: int  # the products in each sum
    # Of a `Sparsity`: where each left element's indices are, and the K for each of their values.
    index_places: Pointer[u32]
    dense_positions: Pointer[u32]
    # Of a `RealSum`
    block: int
    aligned_bits: int
    least_exponent: int
    result_bits: int
    rounds_to_nearest: int
    # Of an `IntegerSum`
    saturates: int
    counts_differences: int


@cache
def _plan(product: Product) -> Plan:
    left, right, addend, sum, sparsity = product
    plan, depth = _ARENA.new(Plan), left.layout.length
    plan.left = elements_of(_ARENA, left, _ROWS, depth)
    plan.right = elements_of(_ARENA, right, _COLUMNS, right.layout.length)
    plan.sums = elements_of(_ARENA, addend, _ROWS, _COLUMNS)
    plan.groups, plan.depth = right.layout.lines // _COLUMNS, depth
    if sparsity:
        places = (sparsity.place(row, k) for k in range(depth) for row in range(_ROWS))
        plan.index_places = table(_ARENA, map(bit_in_rows, places))
        dense = (sparsity.dense_position(k, i) for k in range(depth) for i in range(_CHOICES))
        plan.dense_positions = table(_ARENA, (_UNDEFINED if k is None else k for k in dense))
    if isinstance(sum, IntegerSum):
        plan.saturates, plan.counts_differences = sum
    else:
        plan.block, plan.aligned_bits, plan.least_exponent, plan.result_bits, rounding = sum
        plan.rounds_to_nearest = rounding is Rounding.NEAREST
    return plan


@translates(Multiply)
def _translate_multiply(to: Translation, effect: Multiply) -> None:
    plan = _plan(effect.product)
    left, right = to.rows(*effect.left), to.rows(*effect.right)
    is_fixed = effect.adds.value is not None
    to.call(
        multiply,
        plan=plan.address,
        left=left,
        right=right,
        addend=to.rows(*effect.addend) if effect.addend else 0,
        has_addend=bool(effect.addend),
        adds=0 if is_fixed else to.rows(effect.adds),
        always_adds=is_fixed,
        metadata=to.rows(*effect.metadata) if effect.metadata else 0,
        result=to.results(effect.product.result_words),
        is_sparse=bool(effect.metadata),
        is_integer=isinstance(effect.product.sum, IntegerSum),
    )


def multiply(
    warp: Warp,
    lanes: int,
    plan: Plan,
    left: Row,
    right: Row,
    addend: Row,
    has_addend: int,
    adds: Row,
    always_adds: int,
    metadata: Row,
    result: Row,
    is_sparse: Static[bool],
    is_integer: Static[bool],
) -> int:
    if not is_whole(warp, lanes):
        return Status.FAULT
    a, a_powers = scratch(Pointer[float], MOST_ELEMENTS), scratch(Pointer[float], MOST_ELEMENTS)
    b, b_powers = scratch(Pointer[float], MOST_ELEMENTS), scratch(Pointer[float], MOST_ELEMENTS)
    sums, powers = scratch(Pointer[float], _SUMS), scratch(Pointer[float], _SUMS)
    chosen, packed = scratch(Pointer[u32], MOST_ELEMENTS), scratch(Pointer[u32], _SUMS)
    if not _read_factor(warp, left, plan.left, 2 * (warp.index % _WARPS), 2, a, a_powers):
        return Status.FAULT
    if is_sparse and not _choose(warp, plan, metadata, chosen):
        return Status.FAULT
    for group in range(plan.groups):
        if not _read_factor(warp, right, plan.right, group, 1, b, b_powers):
            return Status.FAULT
        first_word = group * _SUMS * plan.sums.bits // 32
        if has_addend and (always_adds or adds[0]):
            unpack(addend + first_word, plan.sums, sums, powers)
        else:
            for index in range(_SUMS):
                sums[index], powers[index] = 0.0, 0.0
        if is_integer:
            _add_integers(plan, a, b, chosen, sums, packed, is_sparse)
        else:
            for first in range(0, plan.depth, plan.block):
                _add_block(plan, first, a, a_powers, b, b_powers, chosen, sums, powers, is_sparse)
                _round(plan, sums, powers)
            pack_reals(sums, plan.sums, packed, _SUMS)
        scatter(packed, plan.sums, result + first_word)
    return Status.NEXT


@outlined
def _read_factor(
    warp: Warp,
    rows: Pointer[u32],
    of: Elements,
    first_group: int,
    groups: int,
    values: Pointer[float],
    powers: Pointer[float],
) -> bool:
    """`rows` have its fragment, or its tile's descriptor. It returns False after a fault."""
    words, chunks = rows, of.group_chunks
    if chunks:
        words, descriptor = scratch(Pointer[u32], _TILE_WORDS), rows[0] | rows[LANES] << 32
        for group in range(groups):
            to = words.address + group * chunks * CHUNK_BYTES
            if not read_group(warp, descriptor, first_group + group, chunks, of.is_transposed, to):
                return False
    unpack(words, of, values, powers)
    return True


def _choose(warp: Warp, plan: Plan, metadata: Pointer[u32], chosen: Pointer[u32]) -> bool:
    """The K of the right factor that each stored element of the left one is multiplied by."""
    for element in range(plan.left.count):
        place = plan.index_places[element]
        indices = metadata[place >> 5] >> (place & 31) & _CHOICES - 1
        chosen[element] = plan.dense_positions[element // _ROWS * _CHOICES + indices]
        if chosen[element] == _UNDEFINED:
            fail(warp, place >> 5, SPLIT_ELEMENT, indices)
            return False
    return True


def _right(chosen: Pointer[u32], k: int, row: int, column: int, is_sparse: Static[bool]) -> int:
    return (chosen[k * _ROWS + row] if is_sparse else k) * _COLUMNS + column


def _add_integers(
    plan: Plan,
    a: Pointer[float],
    b: Pointer[float],
    chosen: Pointer[u32],
    addends: Pointer[float],
    packed: Pointer[u32],
    is_sparse: Static[bool],
) -> None:
    sums, counts_differences = scratch(Pointer[float], _SUMS), plan.counts_differences
    for index in range(_SUMS):
        sums[index] = addends[index]
    for k in range(plan.depth):
        for column in range(_COLUMNS):
            for row in range(_ROWS):
                x, y = a[k * _ROWS + row], b[_right(chosen, k, row, column, is_sparse)]
                sums[column * _ROWS + row] += abs(x - y) if counts_differences else x * y
    limit = 1 << 31 if plan.saturates else 1 << 62
    for index in range(_SUMS):
        packed[index] = min(max(int(sums[index]), -limit), limit - 1)


def _add_block(
    plan: Plan,
    first: int,
    a: Pointer[float],
    a_powers: Pointer[float],
    b: Pointer[float],
    b_powers: Pointer[float],
    chosen: Pointer[u32],
    sums: Pointer[float],
    powers: Pointer[float],
    is_sparse: Static[bool],
) -> None:
    """Doubles hold every step exactly, and carry infinities and NaNs as the hardware does."""
    greatest, scales = scratch(Pointer[float], _SUMS), scratch(Pointer[float], _SUMS)
    totals, end = scratch(Pointer[float], _SUMS), min(first + plan.block, plan.depth)
    least, one = power_of_two(plan.least_exponent), power_of_two(plan.aligned_bits)
    for index in range(_SUMS):
        greatest[index] = max(powers[index], least)
    for column in range(_COLUMNS):
        for k in range(first, end):
            for row in range(_ROWS):
                power = a_powers[k * _ROWS + row]
                power *= b_powers[_right(chosen, k, row, column, is_sparse)]
                greatest[column * _ROWS + row] = max(greatest[column * _ROWS + row], power)
    for index in range(_SUMS):
        scales[index] = one * _inverse(greatest[index])
        totals[index] = truncated(sums[index] * scales[index])
    for column in range(_COLUMNS):
        for k in range(first, end):
            for row in range(_ROWS):
                product = a[k * _ROWS + row] * b[_right(chosen, k, row, column, is_sparse)]
                totals[column * _ROWS + row] += truncated(product * scales[column * _ROWS + row])
    for index in range(_SUMS):
        sums[index] = totals[index] * _inverse(scales[index])


def _inverse(power: float) -> float:
    """Of a power of two."""
    return double_from_bits((2 * DOUBLE.bias << DOUBLE.fraction_bits) - bits_of_double(power))


@outlined
def _round(plan: Plan, sums: Pointer[float], powers: Pointer[float]) -> None:
    least, most = power_of_two(1 - plan.sums.bias), power_of_two(plan.sums.bias)
    step, is_nearest = power_of_two(-plan.result_bits), plan.rounds_to_nearest
    whole = 1.5 * 2.0**DOUBLE.fraction_bits  # adding it rounds to a whole number
    for index in range(_SUMS):
        unit = min(max(power_below(sums[index]), least), most) * step
        units = sums[index] * _inverse(unit)
        rounded = (units + whole - whole if is_nearest else truncated(units)) * unit
        sums[index] = (
            rounded * double_from_bits(DOUBLE.infinity) if abs(rounded) >= 2 * most else rounded
        )
        powers[index] = min(max(power_below(rounded), least), most) if rounded != 0 else 0.0


@translates(WarpgroupSync)
def _translate_sync(to: Translation, effect: WarpgroupSync) -> None:
    to.call(meet_warpgroup, following=to.pc + 1)


def meet_warpgroup(warp: Warp, lanes: int, following: int) -> int:
    operands = scratch(Pointer[u32], 3 * LANES)
    store_lanes(operands, NAMED_BARRIERS + warp.index // _WARPS, ALL_LANES)
    store_lanes(operands + LANES, _WARPS * LANES, ALL_LANES)
    store_lanes(operands + 2 * LANES, True, ALL_LANES)
    return gather(warp, lanes, operands, True, False, following)
