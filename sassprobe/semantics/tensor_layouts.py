"""Where the elements of a tensor core's operands lie.

A line is a row of the left factor or of the sum, or a column of the right factor. A position
counts along a line: along K in a factor, and along N in the sum.
"""

from __future__ import annotations

from typing import NamedTuple

GROUP_LINES = 8  # which every layout keeps together
CHUNK_BYTES = 16  # the unit in which matrices are read from shared memory
_QUAD = 4  # the lanes that share a line


class Place(NamedTuple):
    lane: int
    bit: int  # counted through that lane's words of the operand


class Fragment(NamedTuple):
    """A warp's part of a matrix, in registers."""

    lines: int
    length: int
    bits: int  # that an element takes
    run: int  # the consecutive elements of a line that one lane has

    @property
    def words(self) -> int:
        return self.lines * self.length * self.bits // (32 * 32)

    def place(self, line: int, position: int) -> Place:
        run, within = divmod(position, self.run)
        turn, lane = divmod(run, _QUAD)
        half, quad = divmod(line, GROUP_LINES)
        runs_before = turn * (self.lines // GROUP_LINES) + half
        return Place(_QUAD * quad + lane, (runs_before * self.run + within) * self.bits)


class Tile(NamedTuple):
    """A warp's part of a wgmma's factor, in shared memory. A descriptor says where its chunks are.

    Each group of eight lines is a number of chunks. A chunk runs along a line, with the group's
    lines one after another. If it is transposed, a chunk has one position of all eight lines.
    """

    lines: int
    length: int
    bits: int
    is_transposed: bool

    @property
    def group_chunks(self) -> int:
        return GROUP_LINES * self.length * self.bits // (8 * CHUNK_BYTES)

    def bit(self, line: int, position: int) -> int:
        """Counted through all the chunks in order."""
        group, line = divmod(line, GROUP_LINES)
        chunk_bits = 8 * CHUNK_BYTES
        if self.is_transposed:
            chunk, within = position, line * self.bits
        else:
            turn, within = divmod(position * self.bits, chunk_bits)
            chunk = GROUP_LINES * turn + line
        return (group * self.group_chunks + chunk) * chunk_bits + within


class Sparsity(NamedTuple):
    """The left factor stores two of every four units. Each has a two-bit index in the metadata."""

    length: int  # of a stored line, in elements
    bits: int  # of an element
    selector: int  # which lanes of each quad have the metadata

    @property
    def _unit_bits(self) -> int:
        return 16 if self.bits >= 16 else 8

    @property
    def _units(self) -> int:
        return self.length * self.bits // self._unit_bits

    @property
    def selectors(self) -> range:
        return range(8 * _QUAD // self._units)

    def place(self, line: int, position: int) -> Place:
        """Of the four bits that have the indices of a stored element's pair of units."""
        half, quad = divmod(line, GROUP_LINES)
        pair = position * self.bits // (2 * self._unit_bits)
        first = _QUAD * quad + self.selector * self._units // 8
        if self._unit_bits == 16:
            return Place(first + pair // 4, 16 * half + 4 * (pair % 4))
        return Place(first + 2 * (pair // 8) + half, 4 * (pair % 8))

    def dense_position(self, position: int, indices: int) -> int | None:
        """None if the indices split an element of two units, which PTX leaves undefined."""
        if self.bits > self._unit_bits and indices not in (0b0100, 0b1110):
            return None
        unit, within = divmod(position * self.bits, self._unit_bits)
        pair, second = divmod(unit, 2)
        index = indices >> 2 * second & 3
        return ((4 * pair + index) * self._unit_bits + within) // self.bits
