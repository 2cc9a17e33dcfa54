"""Finding, among millions of instruction words, the distinct ones that could match.

No opcode table is built in. Words that share their low 12 bits form a group, and nvdisasm decodes
one word for each value, within each group, of the bits that can choose the opcode. If any of those
is wanted, every distinct word of the group is decoded, and verdicts rest on that.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassprobe.binary.candidates import Candidates
from sassprobe.binary.decoding import REFUSED, Decoded
from sassprobe.isa import control
from sassprobe.isa.opcodes import OpcodeSet

Words = NDArray[np.uint64]  # a row for each word: its low half, then its high half
Indices = NDArray[Any]
Groups = NDArray[np.bool_]

# Besides the group's own, the bits that samples cover. tests/binary/test_words.py flips every other
# bit of real words, to show that none changes what nvdisasm calls them.
SAMPLED_BITS = (63, *range(72, control.FIRST_BIT))
_SAMPLED_HIGH_BITS = np.uint64(sum(1 << bit - 64 for bit in SAMPLED_BITS[1:]))
_GROUP_BITS = 12
_GROUPS = 1 << _GROUP_BITS
_SAMPLED_LOW_BITS = np.uint64(1 << SAMPLED_BITS[0] | _GROUPS - 1)
_MEANING = np.uint64((1 << control.FIRST_BIT - 64) - 1)
_HASH_FACTOR = 0x9E3779B97F4A7C15
_MOST_SLOT_BITS = 16  # so that the table stays in the processor's cache


def words_at(data: bytes, spans: Sequence[tuple[int, int]]) -> Words:
    """The words of these offsets and sizes, one after another."""
    joined: list[list[int]] = []
    for offset, size in spans:
        if joined and sum(joined[-1]) == offset:
            joined[-1][1] += size
        else:
            joined.append([offset, size])
    pieces = [np.frombuffer(data, "<u8", size // 8, offset) for offset, size in joined]
    return (pieces[0] if len(pieces) == 1 else np.concatenate(pieces)).reshape(-1, 2)


def _groups_of(words: Words) -> Indices:
    return words.view(np.uint16)[:, 0] & np.uint16(_GROUPS - 1)


def _firsts(keys: NDArray[np.uint64]) -> Indices:
    """The index of one of each key.

    Keys repeat a hundred times over, so a small hash table is several times as quick as a sort.
    Each slot keeps one key, and those that lost their slot try again under another hash.
    """
    found, left, factor = [], np.arange(len(keys)), _HASH_FACTOR
    while len(left):
        bits = min(_MOST_SLOT_BITS, len(left).bit_length() + 1)
        hashes = keys * np.uint64(factor)
        hashes >>= np.uint64(64 - bits)
        slots = hashes.view(np.int64)
        table = np.full(1 << bits, -1, np.intp)
        table[slots] = np.arange(len(keys))
        found.append(left[table[table >= 0]])
        lost = np.flatnonzero(keys.take(table).take(slots) != keys)
        left, keys, factor = left[lost], keys[lost], factor * _HASH_FACTOR % (1 << 64)
    return np.concatenate([left, *found])


def samples(*arrays: Words) -> Words:
    """One word for each group and value of the sampled bits."""
    words = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    keys = words[:, 1] & _SAMPLED_HIGH_BITS
    keys <<= np.uint64(_GROUP_BITS)  # clear of the low half's bits
    keys |= words[:, 0] & _SAMPLED_LOW_BITS
    return words[_firsts(keys)]


def groups_with(opcodes: OpcodeSet, sampled: Words, decoded: Decoded) -> Groups:
    """For each group, whether one of its samples is wanted, or was refused."""
    is_wanted = np.frombuffer(decoded.mask(opcodes), bool).copy()
    is_wanted[REFUSED] = True
    groups = np.zeros(_GROUPS, bool)
    groups[_groups_of(sampled)[is_wanted[np.asarray(decoded.numbers)]]] = True
    return groups


def _distinct(words: Words) -> tuple[Words, Indices]:
    """A real word for each meaning, and the row among those of each of `words`."""
    low, high = words[:, 0], words[:, 1] & _MEANING
    # The hash only brings equal words together; a collision costs a duplicate, not a mistake.
    order = np.argsort(low ^ high * np.uint64(_HASH_FACTOR))
    low, high = low.take(order), high.take(order)
    is_first = np.ones(len(words), bool)
    is_first[1:] = (low[1:] != low[:-1]) | (high[1:] != high[:-1])
    rows = np.empty(len(words), np.uint32)
    rows[order] = np.cumsum(is_first, dtype=np.uint32) - np.uint32(1)
    return words.take(order[is_first], axis=0), rows


class Sieve(NamedTuple):
    kept: Groups
    keeps_function: Groups  # one word of these keeps all of its function's


class Sifted:
    """The words of one cubin that pass a sieve; without one, all of them."""

    def __init__(self, words: Words, sizes: Sequence[int], sieve: Sieve | None) -> None:
        """`sizes` are the functions', in words."""
        if sieve is None:
            self._positions = np.arange(len(words), dtype=np.uint32)
        else:
            groups = _groups_of(words)
            is_kept = sieve.kept.take(groups)
            if sieve.keeps_function.any():
                starts = np.cumsum([0, *sizes[:-1]])
                is_whole = np.logical_or.reduceat(sieve.keeps_function.take(groups), starts)
                is_kept |= np.repeat(is_whole, sizes)
            chosen = np.flatnonzero(is_kept)
            self._positions, words = chosen.astype(np.uint32), words.take(chosen, axis=0)
        self._words, self._rows = _distinct(words)

    @staticmethod
    def merge(cubins: Sequence[Sifted]) -> bytes:
        """The distinct words of all these cubins. Each one's rows then point into them."""
        none = np.empty((0, 2), np.uint64)
        merged, rows = _distinct(np.concatenate([none, *(cubin._words for cubin in cubins)]))
        start = 0
        for cubin in cubins:
            cubin._rows = rows[start : start + len(cubin._words)][cubin._rows]
            start += len(cubin._words)
            cubin._words = none
        return merged.tobytes()

    def candidates(self, opcodes: OpcodeSet, decoded: Decoded) -> Candidates:
        numbers = np.asarray(decoded.numbers)[self._rows]
        columns = self._positions.data, self._rows.data, numbers.data
        return _ManyCandidates(opcodes, decoded, *columns)


class _ManyCandidates(Candidates):
    """Searched with NumPy, which a small scan does not wait for."""

    def _flagged(self, flags: bytes, column: memoryview, span: slice) -> list[int]:
        (indices,) = np.frombuffer(flags, bool).take(np.asarray(column[span])).nonzero()
        return list((indices + span.start).tolist())
