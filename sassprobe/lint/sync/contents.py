"""Which words of shared memory hold copies of the kernel's input.

A launch can put any value there, so a branch on such a word can go either way. A set of words is
an integer with a bit for each.
"""

from __future__ import annotations

from functools import lru_cache

from sassprobe.analysis.body import Body
from sassprobe.analysis.ssa import Site
from sassprobe.lint.sync import masks
from sassprobe.lint.sync.footprints import ALL_OF_SHARED, Footprint, Pattern
from sassprobe.sass.kinds import Access, Space

_WORD = 4  # bytes
_EVERY_WORD = -1


def words_of(footprint: Footprint) -> int:
    """All that it may touch."""
    if not footprint.is_bounded or footprint.low < 0 or footprint.high > ALL_OF_SHARED:
        return _EVERY_WORD
    first, offset = divmod(footprint.low, _WORD)
    return _words_from(footprint.pattern, offset) << first


@lru_cache(maxsize=256)
def _words_from(pattern: Pattern, offset: int) -> int:
    starts = (cell - pattern.low + offset for cell in pattern.cells)
    return masks.union(
        (2 << (start + pattern.size - 1) // _WORD) - (1 << start // _WORD) for start in starts
    )


def stores_input(body: Body, site: Site) -> bool:
    """Whether it stores whole words, just as they came from global memory."""
    operation = body.operations[site.number]
    kind = operation.kind
    if not isinstance(kind, Access) or not kind.is_store or kind.matrices or kind.bytes < _WORD:
        return False
    registers = operation.reads_at(len(operation.operands) - 1)
    loads = [body.operations[load.number].kind for load in body.ssa.producers(site, registers)]
    return bool(loads) and all(
        isinstance(load, Access) and load.space is Space.GLOBAL and load.bytes >= _WORD
        for load in loads
    )
