"""A 32-bit value in every thread, and arithmetic that keeps it exact.

A value is a known number for each thread, plus an unknown multiple of a power of two that is the
same for all threads of the block, or at least of each warp. Where the known numbers depend on
something unknown, as after a mask, there is a row of them for each case.

A sum with an unknown part is taken not to wrap around between the threads of a block.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.isa.occupancy import WARP

Cases = NDArray[np.uint32]  # a row for each case, with a column for each thread or one for all

BITS = 32
ONES = (1 << BITS) - 1
_MOST_NUMBERS = 1 << 20  # in all the cases of one value
_MOST_NEW_BITS = 10
_FEW_CASES = 8
_families = count(1)


class Value(NamedTuple):
    cases: Cases
    alignment: int = BITS  # the unknown part is a multiple of two to this power
    uniformity: Uniformity = Uniformity.BLOCK  # of the unknown part, and of which case holds
    family: int = 0  # values of one family are always in the same case
    # If one kernel parameter was only ever added to, the alignment of the rest of the sum.
    beside_parameter: int | None = None

    @property
    def is_exact(self) -> bool:
        return self.alignment >= BITS

    @property
    def constant(self) -> int | None:
        return int(self.cases[0, 0]) if self.is_exact and self.cases.size == 1 else None


class Untraceable(Exception):
    """An operation's result differs between lanes in a way that is not known."""

    def __init__(self, reason: str, multiples: Cases | None = None) -> None:
        self.reason, self.multiples = reason, multiples


@lru_cache(maxsize=4096)
def constant(number: int) -> Value:
    return Value(np.full((1, 1), number & ONES, np.uint32))


ZERO = constant(0)


def unknown(uniformity: Uniformity = Uniformity.BLOCK, alignment: int = 0) -> Value:
    return Value(ZERO.cases, alignment, uniformity)


def trailing_zeros(cases: NDArray[Any]) -> int:
    bits = int(cases[0, 0] if cases.size == 1 else np.bitwise_or.reduce(cases, axis=None))
    return (bits & -bits).bit_length() - 1 if bits else BITS


def variation(cases: NDArray[Any]) -> Uniformity:
    if cases.shape[1] == 1:
        return Uniformity.BLOCK
    warps = cases.reshape(len(cases), -1, WARP)
    if (warps != warps[:, :, :1]).any():
        return Uniformity.LANE
    return Uniformity.WARP if (warps[:, :, 0] != cases[:, :1]).any() else Uniformity.BLOCK


def open_uniformity(value: Value) -> Uniformity:
    return Uniformity.BLOCK if value.is_exact and len(value.cases) == 1 else value.uniformity


def uniformity_of(value: Value) -> Uniformity:
    return max(variation(value.cases), open_uniformity(value))


def crossed(values: Sequence[Value]) -> tuple[list[Cases], Uniformity, int]:
    """Their cases, lined up in every combination that can occur; its uniformity and family."""
    uniformity = max(map(open_uniformity, values))
    sizes = {value.family: len(value.cases) for value in values if len(value.cases) > 1}
    if len(sizes) < 2:
        return [value.cases for value in values], uniformity, next(iter(sizes), 0)
    _require_room(int(np.prod(list(sizes.values()))), max(v.cases.shape[1] for v in values))
    rows = dict(zip(sizes, np.indices(list(sizes.values())).reshape(len(sizes), -1), strict=True))
    cases = [v.cases[rows[v.family]] if len(v.cases) > 1 else v.cases for v in values]
    return cases, uniformity, next(_families)


def _require_room(cases: int, threads: int) -> None:
    if cases * max(threads, WARP * 8) > _MOST_NUMBERS:
        raise Untraceable("depends on too many values that only the run knows")


def exactly(operation: Callable[..., NDArray[Any]], *values: Value) -> Value:
    """Any operation, on values that have no unknown part."""
    cases, uniformity, family = crossed(values)
    return Value(operation(*cases).astype(np.uint32), BITS, uniformity, family)


def add(a: Value, b: Value) -> Value:
    if b is ZERO or a is ZERO:
        return a if b is ZERO else b
    if len(a.cases) == len(b.cases) == 1:
        x, y, uniformity, family = a.cases, b.cases, max(open_uniformity(a), open_uniformity(b)), 0
    else:
        (x, y), uniformity, family = crossed((a, b))
    rest = None
    if (a.beside_parameter is None) != (b.beside_parameter is None):
        rest = min(
            v.alignment if v.beside_parameter is None else v.beside_parameter for v in (a, b)
        )
    return Value(x + y, min(a.alignment, b.alignment), uniformity, family, rest)


def negated(value: Value) -> Value:
    return Value(ZERO.cases - value.cases, value.alignment, value.uniformity, value.family)


def multiply(a: Value, b: Value) -> Value:
    if a.constant == 1 or b.constant == 1:
        return b if a.constant == 1 else a
    if a is ZERO or b is ZERO:
        return ZERO
    (x, y), uniformity, family = crossed((a, b))
    alignment = a.alignment + b.alignment
    for open_one, factor in ((a, y), (b, x)):
        if not open_one.is_exact:
            varies = variation(factor)
            if varies is Uniformity.LANE:
                raise Untraceable("multiplies a lane's number by a run-time value", factor)
            alignment = min(alignment, open_one.alignment + trailing_zeros(factor))
            uniformity = max(uniformity, varies)
    return Value(x * y, min(alignment, BITS), uniformity, family)


def refined(value: Value, alignment: int) -> Value:
    """The same, with a case for each value of the unknown part's low bits."""
    if value.alignment >= alignment:
        return value
    if alignment - value.alignment > _MOST_NEW_BITS:
        raise Untraceable("mixes a lane's number with bits that only the run knows")
    steps = np.arange(0, 1 << alignment, 1 << value.alignment, dtype=np.uint64).astype(np.uint32)
    _require_room(len(steps) * len(value.cases), value.cases.shape[1])
    cases = (steps[:, None, None] + value.cases).reshape(-1, value.cases.shape[1])
    return Value(cases, alignment, value.uniformity, next(_families))


def shift_right(value: Value, amount: int, is_signed: bool) -> Value:
    if value.is_exact:
        cases = value.cases.view(np.int32) if is_signed else value.cases
        wide = cases.astype(np.int64) >> min(amount, BITS)
        return Value(wide.astype(np.uint32), BITS, value.uniformity, value.family)
    if value.alignment < amount and (uniformity := uniformity_of(value)) is not Uniformity.LANE:
        return unknown(uniformity)
    if amount == BITS - 1:  # its sign, which all share while nothing wraps
        return unknown(value.uniformity)
    value = refined(value, amount)
    cases = (value.cases.view(np.int32) >> amount).view(np.uint32)
    return Value(cases, value.alignment - amount, value.uniformity, value.family)


def _apply_table(table: int, a: Any, b: Any, c: Any) -> Any:
    """A function of three inputs, bit by bit, as LOP3 gives it."""
    if table == 0xC0:
        return a & b
    result = a & np.uint32(0)
    for row in range(8):
        if table >> row & 1:
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (
                c if row & 1 else ~c
            )
    return result


def _matters(table: int, inputs: Sequence[Value], position: int) -> int:
    """The bits of the result that one input can change."""
    mask = 0
    options = [
        [v.cases] if v.is_exact and v.cases.size == 1 else [ZERO.cases, ~ZERO.cases] for v in inputs
    ]
    others = [each for number, each in enumerate(options) if number != position]
    for first in others[0]:
        for second in others[1]:
            both = []
            for bits in (ZERO.cases, ~ZERO.cases):
                operands = [first, second]
                operands.insert(position, bits)
                both.append(int(_apply_table(table, *operands)[0, 0]))
            mask |= both[0] ^ both[1]
    return mask


def bitwise(table: int, *inputs: Value) -> Value:
    def apply(*cases: Cases) -> Cases:
        result: Cases = _apply_table(table, *cases)
        return result

    if all(value.is_exact for value in inputs):
        return exactly(apply, *inputs)
    # The bits at which each input's unknown part reaches the result.
    reached = [
        0 if v.is_exact else _matters(table, inputs, n) >> v.alignment << v.alignment
        for n, v in enumerate(inputs)
    ]
    if not any(reached):
        return exactly(apply, *inputs)
    open_bits = reached[0] | reached[1] | reached[2]
    uniformities = [uniformity_of(value) for value in inputs]
    if max(uniformities) is not Uniformity.LANE and open_bits.bit_count() > 3:
        low = (open_bits & -open_bits).bit_length() - 1
        return exactly(apply, *inputs)._replace(alignment=low, uniformity=max(uniformities))
    if open_bits.bit_length() < BITS:  # a mask keeps few of them: list the cases
        listed = (
            _with_bits_listed(value, bits, uniformity)
            for value, bits, uniformity in zip(inputs, reached, uniformities, strict=True)
        )
        return exactly(apply, *listed)
    return _with_open_top(table, inputs, reached, apply)


def _with_bits_listed(value: Value, bits: int, uniformity: Uniformity) -> Value:
    if not bits or uniformity is Uniformity.LANE or bits.bit_count() > _MOST_NEW_BITS:
        return refined(value, bits.bit_length())
    # It is the same in all lanes, so no carry tells them apart, and other bits need no cases.
    steps = np.zeros(1, np.uint32)
    for bit in (1 << n for n in range(BITS) if bits >> n & 1):
        steps = np.concatenate([steps, steps | np.uint32(bit)])
    cases = (steps[:, None, None] ^ value.cases).reshape(-1, value.cases.shape[1])
    is_one_choice = variation(value.cases) is Uniformity.BLOCK
    return Value(cases, BITS, value.uniformity if is_one_choice else uniformity, next(_families))


def _with_open_top(
    table: int, inputs: Sequence[Value], reached: Sequence[int], apply: Callable[..., Cases]
) -> Value:
    """Find a bit above which the result is one input's, or is the same in all lanes."""
    lowest = min(value.alignment for value, bits in zip(inputs, reached, strict=True) if bits)
    for boundary in range(lowest, min(lowest + _MOST_NEW_BITS + 1, BITS)):
        split = [
            refined(value, min(boundary, bits.bit_length()))
            for value, bits in zip(inputs, reached, strict=True)
        ]
        tops = [_top(value, boundary) for value in split]
        uniformity = max(variation(top.cases) for top in tops)
        if uniformity is not Uniformity.LANE or _passes_one_input(table, tops):
            result = exactly(apply, *split)
            if uniformity is Uniformity.WARP and not _passes_one_input(table, tops):
                result = result._replace(uniformity=max(result.uniformity, uniformity))
            return result._replace(alignment=boundary)
    raise Untraceable("mixes a lane's number with bits that only the run knows")


def _top(value: Value, boundary: int) -> Value:
    cases = (value.cases.view(np.int32) >> boundary).view(np.uint32)
    if value.is_exact and (cases == cases[0, 0]).all():
        return constant(int(cases[0, 0]))
    return Value(cases, 0)


def _passes_one_input(table: int, tops: Sequence[Value]) -> bool:
    matters = [_matters(table, tops, n) for n, top in enumerate(tops) if not top.is_exact]
    is_plain = all(top.constant in (None, 0, ONES) for top in tops)
    return is_plain and sorted(matters) in ([ONES], [0, ONES], [0, 0, ONES])


def one_of(a: Value, b: Value, choice: Uniformity) -> Value:
    """Either of them, chosen alike by all threads that `choice` spans."""
    if a is b and choice is Uniformity.BLOCK:
        return a
    if a.cases.size == b.cases.size == 1:
        return _one_of_two_numbers(a, b, choice)
    width = max(a.cases.shape[1], b.cases.shape[1])
    cases = np.concatenate([np.broadcast_to(v.cases, (len(v.cases), width)) for v in (a, b)])
    uniformity = max(choice, open_uniformity(a), open_uniformity(b))
    merged, step = _distinct_patterns(cases, width)
    if len(merged) > _FEW_CASES and width > WARP:
        by_warp, warp_step = _distinct_patterns(cases, WARP)
        if len(by_warp) < len(merged):
            merged, step, uniformity = by_warp, warp_step, max(uniformity, Uniformity.WARP)
    _require_room(len(merged), width)
    return _merged(a, b, merged, step, uniformity)


def _one_of_two_numbers(a: Value, b: Value, choice: Uniformity) -> Value:
    uniformity = max(choice, open_uniformity(a), open_uniformity(b))
    return _merged(a, b, a.cases, trailing_zeros(a.cases - b.cases), uniformity)


def _merged(a: Value, b: Value, merged: Cases, step: int, uniformity: Uniformity) -> Value:
    rest = None
    if a.beside_parameter is not None and b.beside_parameter is not None:
        rest = min(a.beside_parameter, b.beside_parameter, step)
    alignment = min(a.alignment, b.alignment, step)
    if alignment >= BITS and len(merged) == 1:
        uniformity = Uniformity.BLOCK
    return Value(merged, alignment, uniformity, next(_families) if len(merged) > 1 else 0, rest)


def _distinct_patterns(cases: Cases, group: int) -> tuple[Cases, int]:
    """One of the rows that differ only by a number for each group, and those numbers' alignment."""
    grouped = cases.reshape(len(cases), -1, group)
    first: dict[bytes, int] = {}
    patterns = grouped - grouped[:, :, :1]
    leaders = [first.setdefault(pattern.tobytes(), row) for row, pattern in enumerate(patterns)]
    return cases[list(first.values())], trailing_zeros(grouped[:, :, 0] - grouped[leaders, :, 0])


def is_same(a: Value, b: Value) -> bool:
    if a is b:
        return True
    if (a.alignment, a.uniformity, a.beside_parameter) != (
        b.alignment,
        b.uniformity,
        b.beside_parameter,
    ):
        return False
    return len(a.cases) == len(b.cases) and bool((a.cases == b.cases).all())


def total(values: Sequence[Value]) -> Value:
    return reduce(add, values, ZERO)
