"""Where each instruction's sectors are found: in L1, in L2 or in DRAM.

Reuse within a block is seen in its own addresses. Reuse between blocks is inferred, from what one
block shares with its neighbours, and from how much of each buffer the whole launch uses.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassprobe.isa.banks import ROW_BYTES, SECTOR_BYTES
from sassprobe.sass.kinds import Access, Copy, Scope, Space
from sassprobe.sass.operation import Operation
from sassprobe.timing.profile import Counts, Profile
from sassprobe.timing.recording import REGION_SHIFT
from sassprobe.timing.sample import Sample, SampledBlock
from sassprobe.timing.sampling import centre_of, neighbours_of

Flags = NDArray[np.bool_]
LINE_SECTORS = ROW_BYTES // SECTOR_BYTES
_PAIR = 2
_NEVER = 1 << 62
_IN_FLIGHT = 24  # instructions, within which a sector that another warp asked for is still awaited
_SLICE_SECTORS = 16  # this many in a row are in one slice of L2
_MERGED = 0.5  # of the reads that adjacent blocks both make, by Nsight Compute's counts on Hopper
_PHASES = 32  # of a block's life, within which two blocks count as in step
_REUSED = 1.1  # times its size, that a buffer must be read for it to compete for a cache


class Capacities(NamedTuple):
    l1: float  # bytes
    l2: float
    sms: int  # those in use
    resident: int  # blocks on each
    kept_dirty: float  # bytes of L2, whose writes need not reach DRAM before the launch ends


class Amount(NamedTuple):
    sectors: Counts
    lines: Counts


class Traffic(NamedTuple):
    """Each instruction's, in the whole launch."""

    writes: Flags
    atomic: Flags
    l2_sectors: Counts
    l2_requests: Counts  # each is for one line
    dram_read: Amount
    dram_written: Amount
    awaits_l2: Counts  # the share of its requests that wait for L2 or more
    awaits_dram: Counts
    slice_turns: float  # the most that atomics take in one slice of L2
    float_turns: float  # and that floating-point ones take on one sector


class _Roles(NamedTuple):
    writes: Flags
    atomic: Flags
    is_float: Flags
    uses_l1: Flags
    size: NDArray[np.int64]


def _role(operation: Operation) -> tuple[bool, bool, bool, bool, int]:
    kind = operation.kind
    if isinstance(kind, Copy):
        is_cached = bool(kind.bytes) and not kind.bypasses_l1
        return (
            kind.destination is Space.GLOBAL,
            bool(kind.reduction),
            False,
            is_cached,
            SECTOR_BYTES,
        )
    if isinstance(kind, Access):
        is_cached = kind.is_load and (kind.scope is None or kind.scope <= Scope.BLOCK)
        is_float = bool(kind.atomic and kind.type and not kind.type.is_integer)
        return kind.writes, bool(kind.atomic), is_float, is_cached, kind.bytes
    return False, False, False, False, 0


def _previous(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """The place of the last one with the same key, or -1."""
    order = np.argsort(keys, kind="stable")
    previous = np.full(len(keys), -1)
    repeats = np.flatnonzero(np.diff(keys[order]) == 0)
    previous[order[repeats + 1]] = order[repeats]
    return previous


def _gaps(previous: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.where(previous < 0, _NEVER, np.arange(len(previous)) - previous)


def _lifetime(gaps: NDArray[np.int64], room: Counts, capacity: float) -> float:
    """For how many touches an LRU cache keeps an entry: the window that has `capacity` of them.

    This is Che's approximation. A window of w touches has the mean of min(gap, w) entries.
    `room` is the part of an entry that each touch is charged for.
    """
    if room[gaps == _NEVER].sum() <= capacity:
        return len(gaps)
    order = np.argsort(gaps)
    windows, room = np.minimum(gaps[order], len(gaps)), room[order]
    longer = room.sum() - np.cumsum(room)
    entries = (np.cumsum(windows * room) + windows * longer) / len(gaps)
    return float(np.interp(capacity, np.append(0, entries), np.append(0, windows)))


def _distinct(requests: NDArray[Any], keys: NDArray[Any]) -> Flags:
    """The first touch of each request that has each key."""
    order = np.lexsort((keys, requests))
    first = np.ones(len(keys), bool)
    first[order[1:]] = (np.diff(keys[order]) != 0) | (np.diff(requests[order]) != 0)
    return first


class _Tallies(NamedTuple):
    """Numbers of touches, with a row for each instruction and a column for each buffer."""

    touches: Counts
    past_l1: Counts
    lines: Counts  # of those
    new: Counts  # to their block
    new_pairs: Counts  # of sectors, which DRAM reads together
    new_lines: Counts
    evicted: Counts  # from L2 since their block last had them, if the launch overflows it
    partial: Counts  # new sectors that their block writes only a part of
    requests: Counts
    awaited: Counts  # requests that wait for a miss in L1


class _Analysis:
    def __init__(self, sample: Sample, profile: Profile, capacities: Capacities) -> None:
        self._sample, self._profile, self._capacities = sample, profile, capacities
        roles = zip(*(_role(site.operation) for site in sample.sites.values()), strict=True)
        self.roles = _Roles(*map(np.array, roles))
        self._regions = np.array(sorted(sample.spans))
        self.spans = np.array([sample.spans[region] for region in self._regions], float)
        self._shape = len(profile.pcs), len(self._regions)

    def _places(self, touches: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        rows = np.searchsorted(self._profile.pcs, touches["pc"])
        return rows, np.searchsorted(self._regions, touches["sector"] >> REGION_SHIFT)

    def tallies(self) -> _Tallies:
        """Scaled to the launch's own count of sectors, since a long block's log is cut short."""
        found = sum(b.weight * self._tally(b) for b in self._sample.blocks if len(b.touches))
        tallies, sectors = _Tallies(*np.asarray(found)), self._profile.sectors
        unlogged = (sectors > 0) & (tallies.touches.sum(1) == 0)
        for counts in (tallies.touches, tallies.past_l1, tallies.new):
            counts[unlogged] = self.spans / self.spans.sum()
        tallies.new_pairs[unlogged] = self.spans / self.spans.sum() / _PAIR
        for counts in (tallies.lines, tallies.new_lines, tallies.requests, tallies.awaited):
            counts[unlogged] = self.spans / self.spans.sum() / LINE_SECTORS
        scale = _ratio(sectors, tallies.touches.sum(1))[:, None]
        return _Tallies(*(counts * scale for counts in tallies))

    def _tally(self, block: SampledBlock) -> Counts:
        # The emulator ran the warps in long turns. On a GPU they advance together.
        touches = block.touches[np.argsort(block.touches["progress"], kind="stable")]
        rows, columns = self._places(touches)
        sectors, requests, roles = touches["sector"], touches["request"], self.roles
        capacities, size = self._capacities, math.prod(self._sample.geometry.cluster_shape)
        share = size / capacities.resident

        previous = _previous(2 * sectors + roles.writes[rows])
        gaps, lines = _gaps(previous), sectors // LINE_SECTORS
        line_gaps = _gaps(_previous(2 * lines + roles.writes[rows]))
        is_new = previous < 0

        # The blocks that use a cache at once divide the room of a buffer that they share.
        own = np.bincount(columns, is_new, len(self.spans))
        room_in_l1 = _ratio(self.spans * share, own).clip(0, 1)[columns]
        room_in_l2 = _ratio(self.spans * share / capacities.sms, own).clip(0, 1)[columns]
        in_l1 = _lifetime(line_gaps, room_in_l1, share * capacities.l1 / ROW_BYTES)
        past_l1 = (gaps > in_l1) | ~roles.uses_l1[rows]
        in_l2 = _lifetime(gaps, room_in_l2, share * capacities.l2 / capacities.sms / SECTOR_BYTES)

        _, numbers = np.unique(2 * sectors + roles.writes[rows], return_inverse=True)
        covered = np.bincount(numbers, touches["lanes"] * roles.size[rows])[numbers]
        since = touches["progress"] - touches["progress"][previous]
        follows_miss = past_l1[previous] & (since < _IN_FLIGHT) & ~is_new
        waits = past_l1 | follows_miss
        flags = (  # in the order of _Tallies
            np.ones(len(touches)),
            past_l1,
            past_l1 & _distinct(requests, 2 * lines + past_l1),
            is_new,
            _previous(2 * (sectors // _PAIR) + roles.writes[rows]) < 0,
            line_gaps == _NEVER,
            ~is_new & past_l1 & (gaps > in_l2),
            is_new & roles.writes[rows] & (covered < SECTOR_BYTES),
            _distinct(requests, columns),
            waits & _distinct(requests, waits),
        )
        cells, count = np.ravel_multi_index((rows, columns), self._shape), math.prod(self._shape)
        return np.array([np.bincount(cells, flag, count).reshape(self._shape) for flag in flags])

    def shared_with_neighbours(self, near: float, unit: int, phases: int = 1) -> Counts:
        """For each buffer, the share of a block's units that one of the `near` after it has too.

        With several `phases`, the two must touch a unit in the same one of their lives.
        """

        def keys(block: SampledBlock) -> NDArray[np.int64]:
            progress = block.touches["progress"].astype(np.int64)
            phase = progress * phases // (progress.max(initial=0) + 1)
            return np.unique(block.touches["sector"] // unit * unit * phases + phase)

        grid = self._sample.geometry.clusters
        blocks, centre = {block.number: block for block in self._sample.blocks}, centre_of(grid)
        after = (blocks.get(centre + far) for far in neighbours_of(grid) if far <= near)
        ours, theirs = keys(blocks[centre]), [keys(block) for block in after if block]
        is_shared = np.isin(ours, np.concatenate(theirs)) if theirs else np.zeros(len(ours))
        columns = np.searchsorted(self._regions, ours // phases >> REGION_SHIFT)
        count = len(self._regions)
        return _ratio(np.bincount(columns, is_shared, count), np.bincount(columns, None, count))

    def hottest(self, chosen: Flags, unit: int) -> float:
        """The most turns that these atomics take on one unit of sectors.

        A unit that only one sampled block has is taken to be that block's alone.
        """
        if not chosen.any():
            return 0
        turns = _ratio(self._profile.ways, self._profile.requests)
        sectors, counts, weights = [], [], []
        for block in self._sample.blocks:
            rows, _ = self._places(block.touches)
            is_atomic = chosen[rows]
            distinct, numbers = np.unique(
                block.touches["sector"][is_atomic] // unit, return_inverse=True
            )
            logged = len(block.touches) / max(block.tallies["sectors"].sum(), 1)
            taken = np.minimum(turns[rows], block.touches["lanes"])[is_atomic].clip(1)
            sectors.append(distinct)
            counts.append(np.bincount(numbers, taken) / logged if len(taken) else np.zeros(0))
            weights.append(np.full(len(distinct), block.weight))
        _, numbers = np.unique(np.concatenate(sectors), return_inverse=True)
        if not len(numbers):
            return 0
        count, weight = np.concatenate(counts), np.concatenate(weights)
        is_common = np.bincount(numbers)[numbers] > 1
        return float(np.bincount(numbers, count * np.where(is_common, weight, 1)).max())


def _ratio(above: NDArray[Any], below: NDArray[Any]) -> Counts:
    result: Counts = np.divide(above, below, np.zeros(np.shape(above)), where=below > 0)
    return result


def _misses(asked: Counts, needed: Counts, capacity: float) -> Counts:
    """For each buffer. `needed` sectors miss in any cache; the reused buffers share its room."""
    repeats = np.maximum(asked - needed, 0)
    reused = needed[asked > _REUSED * needed].sum() * SECTOR_BYTES
    missed = float(1 - capacity / reused) if reused > capacity else 0
    return needed + repeats * missed


def traffic_of(sample: Sample, profile: Profile, capacities: Capacities) -> Traffic:
    """Of global memory."""
    analysis = _Analysis(sample, profile, capacities)
    writes, atomic, is_float, uses_l1, _ = analysis.roles
    if not profile.sectors.any():
        none = np.zeros(len(writes))
        nothing = Amount(none, none)
        return Traffic(writes, atomic, none, none, nothing, nothing, none, none, 0, 0)
    tallies = analysis.tallies()

    # What a block would miss alone may be in L1 all the same, from the SM's other blocks.
    cached = tallies.past_l1 * uses_l1[:, None]
    asked = cached.sum(0) / capacities.sms
    missed = _ratio(_misses(asked, np.minimum(asked, analysis.spans), capacities.l1), asked)
    past_l1 = tallies.past_l1 - cached * (1 - missed)
    kept = _ratio(past_l1, tallies.past_l1)
    awaited = tallies.awaited * np.where(tallies.past_l1 > 0, kept, 1)
    awaits_l2 = _ratio(awaited.sum(1), tallies.requests.sum(1))

    # Blocks that run in step ask for a line at once, and their requests merge on the way to L2.
    in_step = analysis.shared_with_neighbours(1, 1, _PHASES) * ~(writes | uses_l1)[:, None]
    unmerged = 1 - _MERGED * in_step
    sectors, lines = (past_l1 * unmerged).sum(1), (tallies.lines * kept * unmerged).sum(1)

    read, written = _past_l2(analysis, tallies, sample, capacities)
    lines_of_a_request = _ratio(lines, profile.requests).clip(1)
    all_in_l2 = (1 - _ratio(read.sectors, sectors).clip(0, 1)) ** lines_of_a_request
    return Traffic(
        writes,
        atomic,
        sectors,
        lines,
        read,
        written,
        awaits_l2,
        awaits_l2 * (1 - all_in_l2),
        analysis.hottest(atomic, _SLICE_SECTORS),
        analysis.hottest(is_float, 1),
    )


def _past_l2(
    analysis: _Analysis, tallies: _Tallies, sample: Sample, capacities: Capacities
) -> tuple[Amount, Amount]:
    """What is read from DRAM, and what is written to it."""
    writes, spans = analysis.roles.writes, analysis.spans
    only_writes = (writes & ~analysis.roles.atomic)[:, None]
    footprint = np.minimum(tallies.new.sum(0), spans).sum() * SECTOR_BYTES
    clusters = math.prod(sample.geometry.clusters)
    near = max(capacities.sms * capacities.resident, clusters * capacities.l2 / footprint)
    is_loaded = tallies.new[~writes].sum(0) > 0

    def in_units(new: Counts, unit: int) -> tuple[Counts, Counts]:
        alone = 1 - analysis.shared_with_neighbours(near, unit)
        past_l2 = np.zeros_like(new)
        for rows in (writes, ~writes):
            asked = new[rows].sum(0)
            missed = _misses(asked * alone, np.minimum(asked, spans / unit), capacities.l2 / unit)
            past_l2[rows] = new[rows] * _ratio(missed, asked)
        if footprint > capacities.l2:
            past_l2 += tallies.evicted * _ratio(new.sum(0), tallies.new.sum(0))
        # A sector that is written in part is read first, unless blocks complete it between them.
        filled = _ratio(tallies.partial, tallies.new) * alone * ~is_loaded
        return np.where(only_writes, past_l2 * filled, past_l2).sum(1), past_l2.sum(1) * writes

    _, written_sectors = in_units(tallies.new, 1)
    read_pairs, _ = in_units(tallies.new_pairs, _PAIR)
    read_lines, written_lines = in_units(tallies.new_lines, LINE_SECTORS)
    flushed = max(0, 1 - capacities.kept_dirty / max(written_sectors.sum() * SECTOR_BYTES, 1))
    read = Amount(_PAIR * read_pairs, read_lines)
    return read, Amount(written_sectors * flushed, written_lines * flushed)
