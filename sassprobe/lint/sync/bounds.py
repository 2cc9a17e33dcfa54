"""Whether accesses are aligned and stay within the kernel's shared memory, and what fills that."""

from __future__ import annotations

from sassprobe.analysis.limits import block_shared
from sassprobe.analysis.ssa import Site
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.sync import masks
from sassprobe.lint.sync.conflicts import UNKNOWN_ADDRESS, UNKNOWN_PATH, NewAccess
from sassprobe.lint.sync.footprints import Footprint
from sassprobe.lint.sync.hazards import Fault, Hazards
from sassprobe.sass.function import Function

_RESERVED, _FIRST_WITH_RESERVED = 1024, 90  # bytes that the system keeps below a kernel's own
_PADDING = 16  # bytes that may be left over at the end


def known_bytes(function: Function) -> int:
    """Of its shared memory. The dynamic part counts only with the block that it was given for."""
    if not function.launch.shared and (declared := function.all_shared):
        return declared
    has_block = function.launched_block or function.resources.required_block
    return block_shared(function) if has_block else function.resources.shared or 0


class TooManyThreads(Exception):
    """In a block that was only guessed, threads from this one on leave the shared memory."""

    def __init__(self, threads: int, site: Site) -> None:
        self.threads, self.site = threads, site


class Bounds:
    def __init__(self, function: Function, hazards: Hazards, is_guessed: bool) -> None:
        self._hazards, self._is_guessed = hazards, is_guessed
        size = known_bytes(function)
        self._start = _RESERVED if function.arch.number >= _FIRST_WITH_RESERVED else 0
        self._end = self._start + size
        has_none = function.launch.shared == 0 or function.all_shared is not None
        self._has_dynamic_size = has_none or size > (function.resources.shared or 0)
        self._nearly_end = self._end - min(_PADDING, size // 4)
        # The fewest threads with which a store that goes by thread reaches the end, or another.
        self.threads_to_fill: int | None = None
        self._last_store: Footprint | None = None  # if that was the last access

    def check(self, access: NewAccess, alignment: int) -> None:
        footprint, site = access.use.footprint, access.site
        doubt = (
            "" if access.is_sure and not (access.conditions or access.selection) else UNKNOWN_PATH
        )
        if footprint.is_exact and (footprint.start | footprint.pattern.offset_bits) % alignment:
            self._hazards.add(Fault.MISALIGNED, site, doubt=doubt)
        elif not footprint.is_aligned(alignment):
            self._hazards.add(Fault.MISALIGNED, site, doubt=UNKNOWN_ADDRESS)

        is_plain_store = footprint.is_exact and access.use.effect.writes and not doubt
        if is_plain_store:
            self._note_store(footprint)
            self._note_step(footprint)
        self._last_store = footprint if is_plain_store else None
        if footprint.is_bounded and self._start <= footprint.low and footprint.high <= self._end:
            return
        if not footprint.is_exact:
            doubt = UNKNOWN_ADDRESS
        elif not self._has_dynamic_size and not any(
            self._start <= footprint.start + at < self._end for at in footprint.pattern.cells
        ):
            doubt = "it depends on the size of dynamic shared memory, which --shared gives"
        elif self._is_guessed and not doubt and (fitting := self._fitting(footprint)):
            raise TooManyThreads(fitting // WARP * WARP or fitting, site)
        is_underrun = footprint.low < self._start
        self._hazards.add(Fault.OUT_OF_BOUNDS, site, doubt=doubt, is_underrun=is_underrun)

    def _fitting(self, footprint: Footprint) -> int:
        """How many of the block's first threads stay inside."""
        lowest, highest = self._start, self._end - footprint.pattern.size
        cells = footprint.pattern.cells.items()
        outside = (
            threads for at, threads in cells if not lowest <= footprint.start + at <= highest
        )
        return min(map(masks.first_of, outside))

    def _note_step(self, footprint: Footprint) -> None:
        """Stores to `s[t]` and at once to `s[t + 256]` are those of a block of 256 threads."""
        last = self._last_store
        if last and last.pattern is footprint.pattern and last.start != footprint.start:
            overwritten = footprint.pattern.cells.get(abs(footprint.start - last.start), 0)
            first = masks.first_of(overwritten) if masks.is_single(overwritten) else 0
            if overwritten and first and first % WARP == 0:
                self.threads_to_fill = min(first, self.threads_to_fill or first)

    def _note_store(self, footprint: Footprint) -> None:
        cells, size = footprint.pattern.cells, footprint.pattern.size
        if len(cells) < 2 or footprint.high < self._nearly_end:
            return
        ends = ((footprint.start + at + size, threads) for at, threads in cells.items())
        needed = [masks.first_of(t) + 1 for end, t in ends if self._nearly_end <= end <= self._end]
        if needed and min(needed) > 1:
            self.threads_to_fill = min(*needed, self.threads_to_fill or needed[0])
