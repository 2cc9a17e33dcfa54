"""The numbers within a probe's arguments and result, and the edge values of each kind."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassprobe.errors import InputError
from sassprobe.rules.steps import Range

_MANTISSA = {("f", 2): 10, ("f", 4): 23, ("f", 8): 52, ("b", 2): 7}
_MARK = 0x80  # harness.cuh fills leaf N with this plus N
# Ties, the bounds at which integers saturate, and the largest FP4, FP6, FP8 and FP16 values.
_FLOAT_EDGES = (0.25, 0.5, 1, 1.5, 2.5, 6, 7.5, 28, 127, 127.5, 128, 128.5, 255, 255.5, 256, 448)
_WIDE_FLOAT_EDGES = (
    464,
    32767.5,
    32768,
    57344,
    65504,
    65520,
    65535.5,
    2.0**-14,
    2.0**-24,
    2.0**-25,
)
_HUGE_FLOAT_EDGES = (
    1 + 2.0**-8,
    1 + 2.0**-11,
    2.0**23,
    2.0**24,
    2.0**31,
    2.0**32,
    2.0**63,
    2.0**64,
)


class Lane(NamedTuple):
    kind: str  # f: float, b: bfloat16, i: signed, u: unsigned, ?: bool
    size: int
    offset: int = 0

    @property
    def bits(self) -> int:
        return 1 if self.kind == "?" else 8 * self.size

    @property
    def mantissa(self) -> int:
        return _MANTISSA.get((self.kind, self.size), 0)

    def values(self, bits: NDArray[Any]) -> NDArray[Any]:
        """NumPy has no bfloat16, so those come as float32."""
        if self.kind == "b":
            return (bits.astype(np.uint32) << 16).view(np.float32)
        return bits.view("?" if self.kind == "?" else f"{self.kind}{self.size}")

    def show(self, bits: NDArray[Any]) -> str:
        return f"{self.values(bits)[0]!s} (0x{int(bits[0]):0{2 * self.size}x})"

    def rank(self, bits: int) -> int:
        """Its place among all bit patterns, in the order of their values. As in support.cu."""
        sign = 1 << self.bits - 1
        if self.mantissa and bits & sign:
            return ~bits % (1 << self.bits)
        return bits ^ sign if self.mantissa or self.kind == "i" else bits

    def unrank(self, rank: int) -> int:
        sign = 1 << self.bits - 1
        if self.mantissa and not rank & sign:
            return ~rank % (1 << self.bits)
        return rank ^ sign if self.mantissa or self.kind == "i" else rank

    def ranks_in(self, span: Range) -> range:
        """A float's ends are rounded as literals are, though not to an infinity."""
        if self.mantissa:
            low, high = (self._nearest(end) for end in span)
            return range(low, high + 1)
        bias = 1 << self.bits - 1 if self.kind == "i" else 0
        least, most = -bias, (1 << self.bits) - 1 - bias
        low, high = math.ceil(max(span.low, least)), math.floor(min(span.high, most))
        return range(low + bias, high + bias + 1)

    def values_near(self, word: int) -> set[int]:
        """What an instruction's 32-bit immediate may be compared with, of either sign. As bits."""
        sign = 1 << self.bits - 1
        if not self.mantissa:
            signed = word - (word >> 31 << 32)
            centres = {word, signed, -signed}
        elif self.size == 8:  # an immediate is a double's high word
            centres = {word << 32, word << 32 ^ sign}
        else:
            centres = {word, word ^ sign}
        return {(centre + step) % (1 << self.bits) for centre in centres for step in (-1, 0, 1)}

    def _nearest(self, number: float) -> int:
        bits = self.to_bits(np.array([float(number)]))
        overflows = np.isinf(self.values(bits)[0]) and math.isfinite(number)
        return self.rank(int(bits[0]) - bool(overflows))

    def to_bits(self, values: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(all="ignore"):
            if self.kind == "b":
                wide = values.astype(np.float32).view(np.uint32)
                rounded = (wide + 0x7FFF + (wide >> 16 & 1)) >> 16
                return np.where(np.isnan(values), 0x7FFF, rounded).astype(np.uint16)
            if values.dtype.kind == "f" and self.kind in "iu" and self.size < 8:
                values = values.astype(np.int64)
            dtype = "?" if self.kind == "?" else f"{self.kind}{self.size}"
            return values.astype(dtype).view(f"u{self.size}")


class Layout(NamedTuple):
    size: int
    lanes: tuple[Lane, ...]

    @property
    def bits(self) -> int:
        return sum(lane.bits for lane in self.lanes)

    def columns(self, raw: NDArray[np.uint8]) -> list[NDArray[Any]]:
        count = len(raw) // self.size
        return [
            np.ndarray(count, f"u{lane.size}", raw, lane.offset, (self.size,))
            for lane in self.lanes
        ]

    def to_numpy(self, raw: NDArray[np.uint8]) -> NDArray[Any]:
        """A vector of one kind has a column for each lane; a mixed struct has fields f0, f1, ..."""
        columns = [
            lane.values(bits) for lane, bits in zip(self.lanes, self.columns(raw), strict=True)
        ]
        if len(columns) == 1:
            return columns[0]
        if len({column.dtype for column in columns}) == 1:
            return np.stack(columns, axis=1)
        return np.rec.fromarrays(columns)

    def from_numpy(self, returned: Any, raw: NDArray[np.uint8]) -> None:
        """Store what a reference returned, in any form that `to_numpy` gives, or as a tuple."""
        if not isinstance(returned, tuple):
            array = np.asarray(returned)
            fields = array.dtype.names
            returned = (
                [array[f] for f in fields] if fields else array.T if array.ndim == 2 else [array]
            )
        columns = self.columns(raw)
        shapes = [np.shape(values) for values in returned]
        if shapes != [columns[0].shape] * len(columns):
            raise InputError(
                f"the NumPy function must return {len(columns)} number(s) for each of its "
                f"{len(columns[0])} inputs, but returned the shapes {shapes[:4]}"
            )
        for lane, column, values in zip(self.lanes, columns, returned, strict=True):
            column[:] = lane.to_bits(np.asarray(values))

    def show(self, raw: NDArray[np.uint8]) -> str:
        shown = [lane.show(bits) for lane, bits in zip(self.lanes, self.columns(raw), strict=True)]
        return shown[0] if len(shown) == 1 else "{" + ", ".join(shown) + "}"


def read_layouts(description: Sequence[int]) -> tuple[list[Layout], Layout]:
    """The arguments and the result, from what the describing kernel of harness.cuh wrote."""
    layouts, at = [], 1
    for _ in range(description[0] + 1):
        size, count = description[at : at + 2]
        leaves, at = description[at + 2 : at + 2 + 3 * count], at + 2 + 3 * count
        marked, at = bytes(description[at : at + size]), at + size
        lanes: list[Lane] = []
        end = 0
        for number in range(count):
            kind, lane_size, leaf_size = (
                chr(leaves[3 * number]),
                *leaves[3 * number + 1 : 3 * number + 3],
            )
            start = marked.find(bytes([1 if kind == "?" else _MARK + number]) * leaf_size, end)
            if start < 0 or start % lane_size:
                raise InputError("a struct with bit-fields or packed members cannot be generated")
            end = start + leaf_size
            lanes += [Lane(kind, lane_size, offset) for offset in range(start, end, lane_size)]
        layouts.append(Layout(size, tuple(lanes)))
    return layouts[:-1], layouts[-1]


@cache
def edge_values(kind: str, size: int) -> tuple[int, ...]:
    """As bits."""
    lane = Lane(kind, size)
    top = 1 << lane.bits
    if not lane.mantissa:
        powers = [1 << n for n in (0, 3, 5, 7, 8, 15, 16, 24, 31, 32, 63) if n < lane.bits]
        near = {sign * (p + step) for p in powers for step in (-1, 0, 1) for sign in (1, -1)}
        return tuple(sorted({value % top for value in (*near, top // 3, top // 3 * 2)}))
    normal, sign = 1 << lane.mantissa, top >> 1
    infinity = sign - normal
    numbers = np.array(_FLOAT_EDGES + _WIDE_FLOAT_EDGES + _HUGE_FLOAT_EDGES)
    magnitudes = {0, 1, normal - 1, normal, infinity - 1, infinity}
    magnitudes |= {infinity + 1, infinity + normal // 2, sign - 1}  # NaNs
    magnitudes.update(lane.to_bits(numbers).tolist())
    for tie in lane.to_bits(np.array([0.5, 127.5, 2.0**31])).tolist():
        magnitudes |= {tie - 1, tie + 1}
    return tuple(bits for magnitude in sorted(magnitudes) for bits in (magnitude, magnitude | sign))
