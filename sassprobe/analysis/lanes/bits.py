"""Shifts and bitwise logic on values that have an unknown part."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.analysis.lanes.values import (
    BITS,
    MOST_NEW_BITS,
    ONES,
    ZERO,
    Untraceable,
    Value,
    constant,
    remembered,
)

AND, XOR = 0xC0, 0x3C  # tables for the first two inputs
_MIXES = "mixes a lane's number with bits that only the run knows"
_WIDEST_INDEX = 1 << 22  # lanes that lie further apart hold a hash or a field, which does wrap


def shift_left(value: Value, amount: int) -> Value:
    return values.multiply(value, constant(1 << min(amount, BITS)))


def masked(value: Value, width: int) -> Value:
    return value if width >= BITS else bitwise(AND, value, constant((1 << width) - 1), ZERO)


@remembered
def shift_right(value: Value, amount: int, is_signed: bool) -> Value:
    if not amount:
        return value
    if value.is_exact:
        exact_type = np.int32 if is_signed else np.uint32
        return values.exactly(lambda x: x.view(exact_type).astype(np.int64) >> amount, value)
    # Threads that agree in the bits that the unknown part is added to all wrap around together.
    together = values.variation(value.cases >> np.uint32(value.alignment))
    if together is not Uniformity.LANE:
        uniformity = max(together, value.uniformity)
        if value.alignment < amount:
            return values.unknown(uniformity)
        cases = value.cases >> np.uint32(amount)
        return values.of(cases, value.alignment - amount, uniformity, value.family)
    if BITS - value.alignment <= MOST_NEW_BITS:
        return shift_right(values.refined(value, BITS), amount, is_signed)
    if not may_be_an_index(value):
        raise Untraceable(_MIXES)
    value = values.refined(value, amount)
    start = value.cases[:, :1] >> np.uint32(amount) << np.uint32(amount)
    cases = ((value.cases - start).view(np.int32) >> amount).view(np.uint32)
    return values.of(
        cases + (start >> np.uint32(amount)),
        value.alignment - amount,
        value.uniformity,
        value.family,
        assumptions=Assumption.NO_WRAP,
    )


def may_be_an_index(value: Value) -> bool:
    """Whether its threads lie so close together that they can be taken not to wrap around."""
    distances = (value.cases - value.cases[:, :1]).view(np.int32).astype(np.int64)
    return bool(np.abs(distances).max() < _WIDEST_INDEX)


def apply_table(table: int, a: Any, b: Any, c: Any) -> Any:
    """A function of three inputs, bit by bit. The first is the table's most significant."""
    if table == AND:
        return a & b
    result = a & b & c & 0
    for row in range(8):
        if table >> row & 1:
            x, y, z = (a if row & 4 else ~a), (b if row & 2 else ~b), (c if row & 1 else ~c)
            result = result | x & y & z
    return result


def _matters(table: int, inputs: Sequence[Value], position: int) -> int:
    """The bits of the result that one input can change."""
    options = [[0, ONES] if value.constant is None else [value.constant] for value in inputs]
    options[position] = [0]
    mask = 0
    for operands in map(list, product(*options)):
        if_clear = apply_table(table, *operands)
        operands[position] = ONES
        mask |= if_clear ^ apply_table(table, *operands)
    return mask & ONES


@remembered
def bitwise(table: int, a: Value, b: Value, c: Value) -> Value:
    inputs, apply = (a, b, c), partial(apply_table, table)
    # The bits at which each input's unknown part reaches the result.
    reached = [
        0 if v.is_exact else _matters(table, inputs, n) >> v.alignment << v.alignment
        for n, v in enumerate(inputs)
    ]
    open_bits = reached[0] | reached[1] | reached[2]
    if not open_bits:
        return values.exactly(apply, *inputs)
    lowest = (open_bits & -open_bits).bit_length() - 1
    widest = max(map(values.uniformity_of, inputs))
    if widest is not Uniformity.LANE and open_bits.bit_count() > 3:
        return values.exactly(apply, *inputs).but(alignment=lowest, uniformity=widest)
    if all(map(_can_list, inputs, reached)):  # a mask keeps few of them
        return values.exactly(apply, *map(_with_bits_listed, inputs, reached))
    return _with_open_top(table, inputs, reached)


def _can_list(value: Value, bits: int) -> bool:
    if values.uniformity_of(value) is not Uniformity.LANE and bits.bit_count() <= MOST_NEW_BITS:
        return True
    return bits.bit_length() - value.alignment <= MOST_NEW_BITS


def _with_bits_listed(value: Value, bits: int) -> Value:
    """With a case for each value of these bits. Its other bits may then be wrong."""
    uniformity = values.uniformity_of(value)
    if not bits or uniformity is Uniformity.LANE:
        return values.refined(value, bits.bit_length())
    # It is the same in all lanes, so no carry tells them apart, and other bits need no cases.
    steps = np.zeros(1, np.uint32)
    for bit in (1 << n for n in range(BITS) if bits >> n & 1):
        steps = np.concatenate([steps, steps | np.uint32(bit)])
    cases = (steps[:, None, None] ^ value.cases).reshape(-1, value.cases.shape[1])
    return values.of(cases, BITS, uniformity)


def _with_open_top(table: int, inputs: Sequence[Value], reached: Sequence[int]) -> Value:
    """Find a bit above which the result is one input's, or is the same in all lanes."""
    lowest = min(value.alignment for value, bits in zip(inputs, reached, strict=True) if bits)
    for boundary in range(lowest, min(lowest + MOST_NEW_BITS + 1, BITS)):
        split = [
            values.refined(value, min(boundary, bits.bit_length()))
            for value, bits in zip(inputs, reached, strict=True)
        ]
        tops = [_top(value, boundary) for value in split]
        of_tops = Uniformity.BLOCK
        if not _passes_one_input(table, tops):
            of_tops = max(top.variation for top in tops)
        if of_tops is not Uniformity.LANE:
            cases, uniformity, family = values.crossed(split)
            return values.of(apply_table(table, *cases), boundary, max(uniformity, of_tops), family)
    raise Untraceable(_MIXES)


def _top(value: Value, boundary: int) -> Value:
    cases = (value.cases.view(np.int32) >> boundary).view(np.uint32)
    if value.is_exact and (cases == cases[0, 0]).all():
        return constant(int(cases[0, 0]))
    return Value(cases, 0)


def _passes_one_input(table: int, tops: Sequence[Value]) -> bool:
    matters = [_matters(table, tops, n) for n, top in enumerate(tops) if not top.is_exact]
    is_plain = all(top.constant in (None, 0, ONES) for top in tops)
    return is_plain and sorted(matters) in ([ONES], [0, ONES], [0, 0, ONES])
