"""How barriers and fences divide a function's accesses into phases.

Unrolling changes how many barriers there are, but not what lies between two of them. When one is
lost, a phase that wrote and a phase that read become one that does both: a mixed phase.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, reduce
from itertools import pairwise
from operator import or_
from typing import NamedTuple

from sassprobe.binary.shortcuts import places_of
from sassprobe.compare.counting import counted_opcodes
from sassprobe.compare.profile import Phases
from sassprobe.isa.opcodes import OpcodeSet
from sassprobe.sass.classify import kind_of, opcodes_of
from sassprobe.sass.function import Code
from sassprobe.sass.instruction import Mnemonic
from sassprobe.sass.kinds import Access, Barrier, Copy, Fence, Proxy, Scope, Space

BARRIERS, WARP_BARRIERS, FENCES = "barriers", "with warp barriers", "fences"


# Bits for the ways to use memory. Two atomics need no barrier between them.
_READ, _WRITE, _ATOMIC = 1, 2, 4


class _Accesses(NamedTuple):
    numbers: list[int]  # of the instructions, in order
    uses: list[int]
    sizes: list[int]

    def span(self, start: int, stop: int) -> slice:
        return slice(bisect_left(self.numbers, start), bisect_left(self.numbers, stop))

    def uses_in(self, start: int, stop: int) -> int:
        return reduce(or_, set(self.uses[self.span(start, stop)]), 0)

    def bytes_in(self, start: int, stop: int) -> tuple[int, int]:
        """Those that are read, and those that are written."""
        sizes, uses = self.sizes[self.span(start, stop)], self.uses[self.span(start, stop)]
        read = sum(size for size, use in zip(sizes, uses, strict=True) if use == _READ)
        return read, sum(sizes) - read


def phases_of(
    code: Code, loops: Sequence[range], ordering: Mapping[str, int], warp_syncs: Sequence[int]
) -> dict[str, list[Phases]]:
    """For each kind of separator: the code outside loops first, and then each loop that has one."""
    if not (ordering or warp_syncs):
        return {}
    barriers, fences = [], []
    for number, mnemonic in places_of(code, opcodes_of(Barrier, Fence), range(code.size_bound())):
        kind = kind_of(mnemonic)
        if isinstance(kind, Barrier) and kind.waits and kind.scope >= Scope.BLOCK:
            barriers.append(number)
        elif isinstance(kind, Fence) and kind.proxy is Proxy.GENERIC:
            fences.append(number)
    found = {}
    if barriers or warp_syncs:
        accesses = _accesses(code, Space.SHARED) or _accesses(code, Space.GLOBAL)
        if accesses and barriers:
            found[BARRIERS] = _divided(barriers, accesses, loops)
        if accesses and warp_syncs:
            found[WARP_BARRIERS] = _divided(sorted([*barriers, *warp_syncs]), accesses, loops)
    if fences and loops and (accesses := _accesses(code, Space.GLOBAL)):
        found[FENCES] = _divided(fences, accesses, loops)
    return found


@cache
def _use_of(mnemonic: Mnemonic, space: Space) -> tuple[int, int] | None:
    """How it uses this space, and how many bytes."""
    kind = kind_of(mnemonic)
    if isinstance(kind, Copy) and kind.destination is space and kind.bytes:
        return _WRITE, kind.bytes
    if isinstance(kind, Access) and kind.space is space and not kind.is_read_only:
        return _ATOMIC if kind.atomic else _WRITE if kind.writes else _READ, kind.bytes
    return None


@cache
def _opcodes_in(space: Space) -> OpcodeSet:
    counted = (opcode for opcode in opcodes_of(Access, Copy).globs if opcode in counted_opcodes())
    return OpcodeSet(opcode for opcode in counted if _use_of(Mnemonic(opcode, ()), space))


def _accesses(code: Code, space: Space) -> _Accesses | None:
    places = places_of(code, _opcodes_in(space), range(code.size_bound()))
    rows = [(number, *use) for number, mnemonic in places if (use := _use_of(mnemonic, space))]
    return _Accesses(*map(list, zip(*rows, strict=True))) if rows else None


def _divided(separators: list[int], accesses: _Accesses, loops: Sequence[range]) -> list[Phases]:
    free = list(separators)
    members: dict[range, list[int]] = {}
    for loop in sorted(loops, key=len):  # the shortest around a separator takes it
        inside = slice(bisect_left(free, loop.start), bisect_left(free, loop.stop))
        if free[inside]:
            members[loop] = free[inside]
            del free[inside]
    loop_of = {separator: loop for loop, held in members.items() for separator in held}

    end = max(separators[-1], accesses.numbers[-1]) + 1
    mixed = dict.fromkeys([None, *members], 0)
    for start, stop in pairwise([-1, *separators, end]):
        loop_of_both = loop_of.get(start) if loop_of.get(start) == loop_of.get(stop) else None
        mixed[loop_of_both] += _is_mixed(accesses.uses_in(start, stop))

    def in_loops() -> Iterator[Phases]:
        for loop, held in members.items():
            first = separators[bisect_left(separators, loop.start)]
            last = separators[bisect_left(separators, loop.stop) - 1]
            around = accesses.uses_in(last, loop.stop) | accesses.uses_in(loop.start, first)
            sizes = accesses.bytes_in(loop.start, loop.stop)
            yield Phases(len(held), mixed[loop] + _is_mixed(around), *sizes)

    return [Phases(len(free), mixed[None], *accesses.bytes_in(0, end)), *sorted(in_loops())]


def _is_mixed(uses: int) -> bool:
    return uses.bit_count() > 1
