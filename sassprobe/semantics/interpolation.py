"""MUFU's quadratic interpolator, in fixed point.

The top bits of an operand choose a row, and the next 17 are the offset within it. The result is
`constant + slope * offset + curvature * square(offset)`, where the squarer drops its low columns.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

from sassprobe import _toml
from sassprobe.ir.expr import Expr, Table

ONE = 41  # the bit of a sum that is worth 1.0
OFFSET_BITS = 17
_DROPPED_COLUMNS = 19


def _squares() -> list[int]:
    """By the offset's top 15 bits: the two lowest reach no column that is kept."""
    squares = [0]
    for high in range(2, OFFSET_BITS):
        # With this bit come its own square, and twice its product with each lower bit.
        alone = 1 << 2 * high >> _DROPPED_COLUMNS
        squares += [
            square + alone + (lower << high + 3 >> _DROPPED_COLUMNS)
            for lower, square in enumerate(squares)
        ]
    return squares


SQUARES = Table("squares", 32, _squares)


@cache
def _rows() -> dict[str, list[list[int]]]:
    return _toml.loads(Path(__file__).with_name("mufu.toml").read_text("utf-8"))


class Interpolator:
    def __init__(self, name: str) -> None:
        def constants() -> list[int]:
            return [constant for constant, _, _ in _rows()[name]]

        def factors() -> list[int]:
            word = 1 << 32
            return [slope % word + curvature % word * word for _, slope, curvature in _rows()[name]]

        self._constants = Table(f"{name} constants", 64, constants)
        self._factors = Table(f"{name} factors", 64, factors)

    def at(self, position: Expr) -> Expr:
        """The sum, in 64 bits, for a word with the row's number above the offset."""
        row, offset = position >> OFFSET_BITS, position & (1 << OFFSET_BITS) - 1
        slope, curvature = (factor.sext(64) for factor in self._factors[row].split(32))
        square = SQUARES[offset >> 2]
        return self._constants[row] + slope * offset.sext(64) + curvature * square.sext(64)
