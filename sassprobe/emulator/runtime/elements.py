"""Between the packed elements of a matrix and arrays of doubles, which hold each one exactly."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from sassprobe.emulator.native.language import (
    Arena,
    Pointer,
    Struct,
    bits_of_double,
    double_from_bits,
    outlined,
    scratch,
    u16,
    u32,
)
from sassprobe.emulator.state import LANES
from sassprobe.ir.floats import DOUBLE
from sassprobe.semantics.tensor import Matrix
from sassprobe.semantics.tensor_layouts import Fragment, Place, Tile
from sassprobe.semantics.tensor_numbers import REALS

MOST_ELEMENTS = 16 * 256
_FRACTION_BITS, _EXPONENT = DOUBLE.fraction_bits, DOUBLE.infinity


class Elements(Struct):
    """Some lines of a matrix. In the arrays, the lines' elements for each position are together."""

    count: int
    places: Pointer[u32]  # each one's first bit, in rows of the warp or in a tile's chunks
    bits: int
    sign: int  # the mask of that bit, if it has one
    is_real: int
    fraction_bits: int
    bias: int
    greatest: int  # finite magnitude
    negation: int  # what to flip in a double
    group_chunks: int  # 0 unless it is a tile
    is_transposed: int


def bit_in_rows(place: Place) -> int:
    word, bit = divmod(place.bit, 32)
    return 32 * (LANES * word + place.lane) + bit


def table(arena: Arena, numbers: Iterable[int]) -> Pointer[u32]:
    return arena.holding(np.fromiter(numbers, np.uint32))


def _bit_of(layout: Fragment | Tile, line: int, position: int) -> int:
    line %= layout.lines  # a matrix of 8 rows is computed twice over
    if isinstance(layout, Tile):
        return layout.bit(line, position)
    return bit_in_rows(layout.place(line, position))


def elements_of(arena: Arena, matrix: Matrix, lines: int, length: int) -> Elements:
    elements, layout, real = arena.new(Elements), matrix.layout, REALS.get(matrix.type.name)
    assert lines * length <= MOST_ELEMENTS
    padding = real.padding if real else 0
    places = (_bit_of(layout, line, at) + padding for at in range(length) for line in range(lines))
    elements.count, elements.places = lines * length, table(arena, places)
    elements.bits = real.format.width if real else layout.bits
    elements.sign = matrix.type.is_signed << elements.bits - 1
    if real:
        elements.is_real, elements.bias = True, real.format.bias
        elements.fraction_bits = real.format.fraction_bits
        elements.greatest = real.format.sign_bit - 1 - real.specials
        elements.negation = -DOUBLE.sign_bit * matrix.is_negated
    if isinstance(layout, Tile):
        elements.group_chunks, elements.is_transposed = layout.group_chunks, layout.is_transposed
    return elements


def power_of_two(exponent: int) -> float:
    return double_from_bits(exponent + DOUBLE.bias << _FRACTION_BITS)


def power_below(number: float) -> float:
    """The power of two that has its exponent."""
    return double_from_bits(bits_of_double(number) & _EXPONENT)


@outlined
def unpack(
    words: Pointer[u32], of: Elements, values: Pointer[float], powers: Pointer[float]
) -> None:
    """Each real also gets two to the power of its exponent, or 0 if it is zero."""
    packed = scratch(Pointer[u32], MOST_ELEMENTS)
    count, places, sign, mask = of.count, of.places, of.sign, (1 << of.bits) - 1
    for index in range(count):
        packed[index] = words[places[index] >> 5] >> (places[index] & 31) & mask
    if not of.is_real:
        for index in range(count):
            values[index] = (packed[index] ^ sign) - sign
        return
    fraction_bits, bias, greatest, negation = of.fraction_bits, of.bias, of.greatest, of.negation
    sign_shift = DOUBLE.width - of.bits
    for index in range(count):
        magnitude = packed[index] & sign - 1
        exponent = magnitude >> fraction_bits
        power = power_of_two(max(exponent, 1) - bias)
        fraction = magnitude << _FRACTION_BITS - fraction_bits & (1 << _FRACTION_BITS) - 1
        value = double_from_bits(bits_of_double(power) | fraction) - (0.0 if exponent else power)
        bits = _EXPONENT | fraction if magnitude > greatest else bits_of_double(value)
        values[index] = double_from_bits(bits | (packed[index] & sign) << sign_shift ^ negation)
        powers[index] = power if magnitude else 0.0


def pack_reals(values: Pointer[float], of: Elements, packed: Pointer[u32], count: int) -> None:
    """They have been rounded to the format."""
    sign, greatest, dropped = of.sign, of.greatest, _FRACTION_BITS - of.fraction_bits
    least_normal = power_of_two(1 - of.bias)
    for index in range(count):
        value = values[index]
        size = abs(value)
        if size < least_normal:
            above = bits_of_double(size + least_normal) - bits_of_double(least_normal)
        else:
            above = bits_of_double(size) - bits_of_double(least_normal / 2)
        magnitude = min(above >> dropped, greatest + 1)
        packed[index] = sign - 1 if value != value else magnitude | (sign if value < 0 else 0)


def scatter(packed: Pointer[u32], of: Elements, rows: Pointer[u32]) -> None:
    """Of 16 or 32 bits."""
    places = of.places
    if of.bits == 16:
        for index in range(of.count):
            Pointer[u16](rows.address)[places[index] >> 4] = packed[index]
    else:
        for index in range(of.count):
            rows[places[index] >> 5] = packed[index]
