"""Each instruction's counts in the whole launch, as a profiler would give them."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassprobe.analysis.access_costs import shared_access
from sassprobe.emulator.state import CONSTANT_MEMORY, LANES, LOCAL_MEMORY
from sassprobe.isa import banks
from sassprobe.isa.banks import BANK_BYTES, ROW_BYTES, SECTOR_BYTES, SharedAccess
from sassprobe.sass.kinds import Access, Arithmetic, Copy, Mma, Operator, Space
from sassprobe.sass.operation import Operation
from sassprobe.timing.sample import TALLY_FIELDS, Sample

Counts = NDArray[np.float64]  # one for each of a sample's sites

_OPERATIONS = {Operator.ADD: 1, Operator.MULTIPLY: 1, Operator.MULTIPLY_ADD: 2}
_SCALAR_UNITS = {"F64": "fp64", "F32": "fp32", "F16": "fp16", "BF16": "fp16"}
_TENSOR_UNITS = {"F64": "fp64", "TF32": "tf32", "F16": "fp16", "BF16": "bf16"}


class RequestCost(NamedTuple):
    """Of one request."""

    shared: float = 0  # wavefronts in shared memory
    ideal: float = 0  # of those, without conflicts
    cached: float = 0  # wavefronts in L1's banks, for global or local memory
    lines: float = 0  # of global memory
    ways: float = 0  # the most lanes with one address; for a constant, the distinct addresses
    local_sectors: float = 0
    local_lines: float = 0


class Profile(NamedTuple):
    pcs: NDArray[np.int64]
    executed: Counts  # by warps
    threads: Counts
    requests: Counts
    sectors: Counts
    shared: Counts  # these are totals of `RequestCost`
    ideal: Counts
    cached: Counts
    lines: Counts
    ways: Counts
    local_sectors: Counts
    local_lines: Counts


def profile_of(sample: Sample) -> Profile:
    pcs = np.array(list(sample.sites))
    totals = np.zeros((len(TALLY_FIELDS), len(pcs)))
    for block in sample.blocks:
        tallies = block.tallies.view(np.int64).reshape(-1, len(TALLY_FIELDS))
        totals[:, np.searchsorted(pcs, block.pcs)] += block.weight * tallies.T
    executed, threads, requests, sectors = totals
    costs = np.zeros((len(pcs), len(RequestCost._fields)))
    for pc, examples in sample.examples.items():
        operation = sample.sites[pc].operation
        found = [_cost(operation, example, sample.stack) for example in examples]
        costs[np.searchsorted(pcs, pc)] = np.mean(found, axis=0)
    return Profile(pcs, executed, threads, requests, sectors, *(costs.T * requests))


def _cost(operation: Operation, example: Any, stack: int) -> RequestCost:
    kind, lanes, memory = operation.kind, int(example["lanes"]), int(example["memory"])
    if not isinstance(kind, Access | Copy) or not kind.bytes:
        return RequestCost()  # an mbarrier
    offsets = _pattern(example["offsets"], lanes)
    if memory > CONSTANT_MEMORY:
        return _in_global(offsets, kind.bytes)
    if memory == CONSTANT_MEMORY:
        return RequestCost(ways=len({offset for _, offset in offsets}))
    if memory == LOCAL_MEMORY:
        return _in_local(offsets, kind.bytes, stack)
    sources = _pattern(example["sources"], lanes) if isinstance(kind, Copy) else None
    if isinstance(kind, Access) and kind.space is not Space.SHARED:
        return _in_shared(SharedAccess("LDS" if kind.is_load else "STS", (), kind.bytes), offsets)
    return _in_shared(shared_access(operation), offsets, sources)


Pattern = tuple[tuple[int, int], ...]  # lanes and their addresses


def _pattern(offsets: NDArray[np.uint32], lanes: int) -> Pattern:
    """From the first line that it touches, so that the accesses of a loop look alike."""
    active = [(lane, offset) for lane, offset in enumerate(offsets.tolist()) if lanes >> lane & 1]
    start = min(offset for _, offset in active) // ROW_BYTES * ROW_BYTES
    return tuple((lane, offset - start) for lane, offset in active)


def _lines(pattern: Pattern) -> int:
    return len({address // ROW_BYTES for _, address in pattern})


@lru_cache(4096)
def _in_shared(
    access: SharedAccess, pattern: Pattern, sources: Pattern | None = None
) -> RequestCost:
    needed, ideal, _ = banks.wavefronts(access, dict(pattern), dict(sources) if sources else None)
    return RequestCost(shared=needed, ideal=ideal, lines=_lines(sources) if sources else 0)


@lru_cache(4096)
def _in_global(pattern: Pattern, size: int) -> RequestCost:
    """L1 keeps its lines in the banks that shared memory has."""
    access = SharedAccess("LDS", (), min(max(size, BANK_BYTES), ROW_BYTES))
    wavefronts = banks.wavefronts(access, dict(pattern), None).needed
    ways = max(Counter(address for _, address in pattern).values())
    return RequestCost(cached=wavefronts, lines=_lines(pattern), ways=ways)


def _in_local(pattern: Pattern, size: int, stack: int) -> RequestCost:
    """The lanes' stacks are interleaved, so each word of a stack is a line."""
    places = [
        ((offset - lane * stack) // BANK_BYTES, lane * BANK_BYTES) for lane, offset in pattern
    ]
    words = -(-size // BANK_BYTES)
    lines = words * len({word for word, _ in places})
    sectors = words * len({(word, byte // SECTOR_BYTES) for word, byte in places})
    return RequestCost(cached=words, local_sectors=sectors, local_lines=lines)


def operations_of(sample: Sample, profile: Profile) -> dict[str, float]:
    """By the units of `peak --theory`, for which a multiply-add is two."""
    found: dict[str, float] = {}
    for site, threads in zip(sample.sites.values(), profile.threads.tolist(), strict=True):
        kind = site.operation.kind
        if isinstance(kind, Mma) and kind.products:
            narrow = "int8" if kind.a.is_integer else "fp8"
            unit, count = (
                f"tensor_{_TENSOR_UNITS.get(kind.a.name, narrow)}",
                2 * kind.products / LANES,
            )
        elif isinstance(kind, Arithmetic) and kind.operator in _OPERATIONS:
            unit = _SCALAR_UNITS.get(kind.type.name, "")
            count = _OPERATIONS[kind.operator] * kind.type.elements
        else:
            continue
        if unit and threads:
            found[unit] = found.get(unit, 0) + count * threads
    return found
