"""Native code that notes what an emulated block runs, and which memory it touches."""

from __future__ import annotations

from typing import Any

from sassprobe.emulator.native.language import (
    Pointer,
    Struct,
    array,
    copy_bytes,
    first_lane,
    outlined,
    popcount,
    store_lanes,
    u8,
    u32,
    vector,
)
from sassprobe.emulator.state import ALL_LANES, CONSTANT_MEMORY, LANES, Event, Status, Warp
from sassprobe.emulator.translation import Translation, unguarded
from sassprobe.isa.banks import SECTOR_BYTES

PAGE_BYTES = 4096
PATH_LENGTH = 1 << 20  # instructions of each warp that are kept
MOST_TOUCHES = 1 << 19  # of one block that are kept
EXAMPLES = 64  # accesses of each instruction that are kept
REGION_SHIFT = 32  # a sector's number has its buffer's region above this bit
_SECTOR_SHIFT = SECTOR_BYTES.bit_length() - 1


class Tally(Struct):
    """Of one instruction, in the block that is running."""

    executed: int
    threads: int  # for which its guard held
    requests: int  # executions that reached memory
    sectors: int  # of global memory


class Touch(Struct):
    """One sector of one request."""

    sector: int
    pc: u32
    progress: u32  # how many instructions its warp had run
    request: u32
    lanes: u32  # how many of them


class Example(Struct):
    lanes: int
    memory: int
    offsets: Pointer[u32] = array(LANES)
    sources: Pointer[u32] = array(LANES)  # of a cp.async


class Region(Struct):
    """A buffer. If it has a pattern, each page is filled from that when it is first touched."""

    pattern: int
    pattern_pages: int
    is_filled: Pointer[u8]
    start: int  # of the sectors that have been touched
    end: int


class Recorder(Struct):
    tallies: Pointer[Tally]
    paths: Pointer[u32]
    lengths: Pointer[int]  # of each warp's path
    touches: Pointer[Touch]
    touched: int
    regions: Pointer[Region]
    examples: Pointer[Example]
    seen: Pointer[int]  # each instruction's requests, in all blocks so far
    # The instruction that is running.
    pc: int
    progress: int
    request: int
    first_touch: int
    example: Example  # null unless it is kept


class Recording(Translation):
    def translate(self) -> list[Any]:
        guard, inversion = self._guard
        self._add(note, unguarded(), {"pc": self.pc, "guard": guard, "inversion": inversion})
        return super().translate()


def note(warp: Warp, lanes: int, pc: int, guard: int, inversion: int) -> int:
    recorder = Recorder(warp.launch.watch)
    number = warp.block.rank * warp.block.warp_count + warp.index
    progress, tally = recorder.lengths[number], recorder.tallies[pc]
    if progress < PATH_LENGTH:
        recorder.paths[number * PATH_LENGTH + progress] = pc
    recorder.lengths[number] = progress + 1
    tally.executed += 1
    tally.threads += popcount(lanes & (Pointer[u32](warp.address + guard)[0] ^ inversion))
    recorder.pc, recorder.progress, recorder.first_touch = pc, progress, recorder.touched
    recorder.request += 1
    recorder.example = Example(0)
    return Status.NEXT


def observe(warp: Warp, event: int, number: int) -> int:
    recorder = Recorder(warp.launch.watch)
    if event == Event.LOCATED:
        _keep_example(recorder, warp, number)
        if warp.memory > CONSTANT_MEMORY:
            _touch_lanes(recorder, warp, number)
    elif event == Event.TOUCHED and warp.memory > CONSTANT_MEMORY:
        _touch_span(recorder, warp, number)
    return True


def _keep_example(recorder: Recorder, warp: Warp, lanes: int) -> None:
    """Reservoir sampling, so that each request is as likely to be kept as any other."""
    pc = recorder.pc
    seen = recorder.seen[pc]
    slot = seen
    recorder.seen[pc] = seen + 1
    recorder.tallies[pc].requests += 1
    if seen >= EXAMPLES:
        mixed = (seen + pc * 0x9E37) * 0x7FEB352D & ALL_LANES
        mixed = (mixed ^ mixed >> 15) * 0x446CA68B & ALL_LANES
        slot = (mixed ^ mixed >> 16) % (seen + 1)
    if slot < EXAMPLES:
        example = recorder.examples[pc * EXAMPLES + slot]
        example.lanes, example.memory = lanes, warp.memory
        store_lanes(example.offsets, vector(warp.offsets), ALL_LANES)
        store_lanes(example.sources, vector(warp.offsets), ALL_LANES)
        recorder.example = example


def _touch_lanes(recorder: Recorder, warp: Warp, lanes: int) -> None:
    position = warp.base - warp.launch.buffers[warp.memory].host
    sectors = vector(warp.offsets) >> _SECTOR_SHIFT
    while lanes:
        offset = warp.offsets[first_lane(lanes)]
        alike = lanes & (sectors == offset >> _SECTOR_SHIFT)
        _touch(recorder, warp, position + offset >> _SECTOR_SHIFT, popcount(alike))
        lanes &= ~alike


def _touch_span(recorder: Recorder, warp: Warp, lane: int) -> None:
    """A copy tells of its pieces one at a time, and several may share a sector."""
    start, size = warp.span[0], warp.span[1]
    if recorder.example:
        recorder.example.sources[lane] = start
    for sector in range(start >> _SECTOR_SHIFT, (start + size - 1 >> _SECTOR_SHIFT) + 1):
        if not _is_in_request(recorder, warp.memory << REGION_SHIFT | sector):
            _touch(recorder, warp, sector, LANES)


def _is_in_request(recorder: Recorder, sector: int) -> bool:
    found = False
    for place in range(max(recorder.first_touch, recorder.touched - LANES), recorder.touched):
        found |= recorder.touches[_slot(place)].sector == sector
    return found


def _slot(place: int) -> int:
    """Past the end of the log, a few spare slots keep the latest."""
    return min(place, MOST_TOUCHES + place % LANES)


@outlined
def _touch(recorder: Recorder, warp: Warp, sector: int, lanes: int) -> None:
    touch = recorder.touches[_slot(recorder.touched)]
    recorder.touched += 1
    recorder.tallies[recorder.pc].sectors += 1
    touch.sector, touch.pc, touch.lanes = warp.memory << REGION_SHIFT | sector, recorder.pc, lanes
    touch.progress, touch.request = recorder.progress, recorder.request

    region, page = recorder.regions[warp.memory], sector // (PAGE_BYTES // SECTOR_BYTES)
    region.start = min(region.start, sector) if region.end else sector
    region.end = max(region.end, sector + 1)
    if region.pattern and not region.is_filled[page]:
        region.is_filled[page] = True
        source = region.pattern + page % region.pattern_pages * PAGE_BYTES
        copy_bytes(warp.launch.buffers[warp.memory].host + page * PAGE_BYTES, source, PAGE_BYTES)
