"""Following each bit of a register on its own, where ptxas keeps predicates in one.

A flag that differs between lanes then does not hide its neighbours.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, reduce

import numpy as np

from sassprobe.analysis.lanes import values
from sassprobe.analysis.lanes.comparisons import mask_of
from sassprobe.analysis.lanes.domain import Packed, Unknown, Word
from sassprobe.analysis.lanes.threads import PredicateMask, Threads, Uniformity
from sassprobe.analysis.lanes.values import BITS, Value

_MOST_CASES = 128
_MOST_PATTERNS = 16  # of the flags that a register has already, over all threads and cases


def is_packed(words: Sequence[Word]) -> bool:
    return any(isinstance(word, Packed) for word in words)


def sets_a_flag(a: Word, b: Word) -> bool:
    """Whether a choice between them decides just one bit, of what looks like no index."""
    if not (isinstance(a, Value) and isinstance(b, Value) and a.is_exact and b.is_exact):
        return False
    if a.family != b.family or int(np.bitwise_or.reduce(a.cases ^ b.cases, None)).bit_count() != 1:
        return False
    return a.constant is not None or len(np.unique(a.cases)) <= _MOST_PATTERNS


def bits_of(word: Word, threads: Threads) -> tuple[PredicateMask, ...]:
    if isinstance(word, Packed):
        return word.bits
    if isinstance(word, Unknown):
        return (threads.unknown(Uniformity.LANE, word.is_data, is_guess=True),) * BITS
    return _bits_of_value(word, threads)


@lru_cache(maxsize=256)
def _bits_of_value(value: Value, threads: Threads) -> tuple[PredicateMask, ...]:
    uniformity = values.uniformity_of(value)
    unknown = threads.unknown(uniformity, is_guess=uniformity is not Uniformity.BLOCK)
    known = value.alignment if len(value.cases) <= _MOST_CASES else 0
    flags = (value.cases >> np.uint32(bit) & np.uint32(1) != 0 for bit in range(known))
    masks = [mask_of(bit, value.uniformity, threads) for bit in flags]
    masks += [unknown] * (BITS - known)
    return tuple(mask._replace(assumptions=value.assumptions) for mask in masks)


def bit_by_bit(
    operation: Callable[..., PredicateMask],
    words: Sequence[Word],
    threads: Threads,
    otherwise: Unknown | None = None,
) -> Packed:
    """`otherwise` says why the whole is not known, if all the words are."""
    why = next((word for word in words if isinstance(word, Unknown)), otherwise)
    assert why
    once = cache(operation)
    bits = tuple(map(once, *(bits_of(word, threads) for word in words)))
    return Packed(why.cause, why.is_data, bits=bits)


def is_zero(word: Packed, threads: Threads) -> PredicateMask:
    return threads.negated(
        reduce(threads.either, (bit for bit in word.bits if bit.may), threads.false)
    )
