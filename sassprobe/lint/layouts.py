"""A padding or an XOR swizzle under which some shared accesses have no bank conflict."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from sassprobe.analysis.access_costs import wavefronts_of
from sassprobe.analysis.lanes.threads import Threads
from sassprobe.analysis.lanes.values import BITS, Cases, Value
from sassprobe.isa.banks import BANK_BYTES, ROW_BYTES, SharedAccess
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.findings import Padding

_MOST_OTHER_PITCHES = 2
_Move = Callable[[Cases], Cases]  # from an offset in the array to its new one


class Pattern(NamedTuple):
    access: SharedAccess
    address: Value
    running: int


class Layout(NamedTuple):
    words: str
    padding: Padding | None = None  # a swizzle has none


def _pitches(pattern: Pattern) -> list[int]:
    """The likely lengths of a row: the commonest steps between lanes, and a row of banks."""
    steps = np.abs(np.diff(pattern.address.cases[0, :32].view(np.int32)))
    sizes, counts = np.unique(steps[steps > pattern.access.size], return_counts=True)
    return list(dict.fromkeys([*sizes[np.argsort(-counts)][:2].tolist(), ROW_BYTES]))


def _padded(pitch: int, pad: int) -> tuple[Layout, _Move]:
    layout = Layout(f"pad each row of {pitch} bytes to {pitch + pad}", Padding(pitch, pad))
    return layout, lambda offset: offset + offset // np.uint32(pitch) * np.uint32(pad)


def _layouts(pitches: Sequence[int], unit: int) -> Iterator[tuple[Layout, _Move]]:
    def swizzled(pitch: int, scale: int) -> _Move:
        mask = np.uint32(ROW_BYTES - 1)
        return lambda offset: offset ^ (offset // np.uint32(pitch) * np.uint32(scale) & mask)

    units = [size for size in (unit, 2 * unit, 4 * unit, 8 * unit) if size < ROW_BYTES]
    for pitch in pitches:
        for pad in units if pitch % unit == 0 else ():
            yield _padded(pitch, pad)
    for pitch in pitches:
        for scale in units if pitch % ROW_BYTES == 0 else ():
            xor = f"offset / {pitch} % {ROW_BYTES // scale} * {scale}"
            yield Layout(f"XOR each byte offset in the array with {xor}"), swizzled(pitch, scale)


def _rows_end_to_end(pattern: Pattern, width: int) -> Iterator[tuple[Layout, _Move]]:
    """Where a warp spans rows of the block, each may start at the bank where the last one ends."""
    starts = pattern.address.cases[0, :WARP:width].tolist()
    pitch = starts[1] - starts[0] if starts[1:] else 0
    if pitch > 0 and (pad := (width * pattern.access.size - pitch) % ROW_BYTES):
        yield _padded(pitch, pad)


def conflict_free(worst: Pattern, others: Sequence[Pattern], threads: Threads) -> Layout | None:
    """`others` touch the same array."""
    patterns = [worst, *others]
    start = np.uint32(min(int(pattern.address.cases.min()) for pattern in patterns))
    unit = max(BANK_BYTES, *(pattern.access.size for pattern in patterns))
    start -= start % np.uint32(unit)

    def is_free(pattern: Pattern, layout: _Move) -> bool:
        moved = Value(layout(pattern.address.cases - start), BITS)
        cases = wavefronts_of(pattern.access, moved, pattern.running, threads.count)
        return all(warp.ways <= 1 for case in cases for warp in case)

    own = _pitches(worst)
    of_others = dict.fromkeys(p for other in others for p in _pitches(other) if p not in own)
    for layout, moved in chain(
        _layouts(own, unit),
        _rows_end_to_end(worst, threads.block.x),
        _layouts(list(of_others)[:_MOST_OTHER_PITCHES], unit),
    ):
        if all(is_free(pattern, moved) for pattern in patterns):
            return layout
    return None
