"""The types of numbers that modifiers name, and the ways in which they are rounded."""

from __future__ import annotations

import math
import re
import struct
from enum import Enum
from functools import cache
from typing import NamedTuple

_NAME = re.compile(r"((?:[FSU]|BF|TF)(\d+)|U?E(\d)(?:M(\d))?)(?:x(\d)|_V(2))?")


class Rounding(Enum):
    NEAREST = "to nearest"  # ties go to even
    ZERO = "towards zero"
    DOWN = "down"
    UP = "up"


class DataType(NamedTuple):
    name: str  # of one element, such as F16, S8 or E4M3
    bits: int  # of one element
    elements: int = 1

    def __str__(self) -> str:
        return self.name if self.elements == 1 else f"{self.name}x{self.elements}"

    @property
    def is_integer(self) -> bool:
        return self.name[0] in "SU" and self.name[1].isdigit()

    @property
    def is_signed(self) -> bool:
        return self.name[0] != "U"

    @property
    def element(self) -> DataType:
        return self._replace(elements=1)


@cache
def data_type(modifier: str) -> DataType | None:
    """The type that a modifier such as F16x2 or BF16_V2 names, if it names one."""
    match = _NAME.fullmatch(modifier)
    if not match:
        return None
    name, width, exponent, fraction, elements, pair = match.groups()
    if width:
        bits = int(width)
    else:
        has_sign = name[0] != "U" and fraction is not None
        bits = has_sign + int(exponent) + int(fraction or 0)
    return DataType(name, bits, int(elements or pair or 1))


F16, BF16, F32, F64 = (
    DataType("F16", 16),
    DataType("BF16", 16),
    DataType("F32", 32),
    DataType("F64", 64),
)
S8, S32, U32, U64 = DataType("S8", 8), DataType("S32", 32), DataType("U32", 32), DataType("U64", 64)


def float_bits(value: float, of: DataType) -> int | None:
    """The encoding of an immediate. A NaN's cannot be told from its value."""
    layout = {"F16": ">e", "BF16": ">f", "F32": ">f", "F64": ">d"}.get(of.name)
    if layout is None or math.isnan(value):
        return None
    try:
        packed = struct.pack(layout, value)
    except OverflowError:
        return None
    return int.from_bytes(packed[: of.bits // 8], "big")
