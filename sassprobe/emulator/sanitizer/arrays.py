"""Where a kernel's shared, local and constant arrays lie, and which each instruction is meant for.

An overrun from one array into the next stays within memory that the kernel may use, so the
emulator's own checks do not see it. No table has the places of shared and local arrays. They are
laid out here as ptxas does it, and are given up if the total is not the cubin's.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from sassprobe.binary.debug_info import shared_places
from sassprobe.emulator.launch import Launch
from sassprobe.emulator.module import Module
from sassprobe.emulator.native.language import size_of
from sassprobe.emulator.sanitizer.state import Bounds, Sanitizer
from sassprobe.emulator.state import CONSTANT_MEMORY, LOCAL_MEMORY, SHARED_MEMORY
from sassprobe.isa.occupancy import rounded_up
from sassprobe.sass.classify import kind_of
from sassprobe.sass.data import USER_BANK
from sassprobe.sass.instruction import INSTRUCTION_BYTES, Instruction
from sassprobe.sass.kinds import Access, Copy, Space
from sassprobe.sass.launch import DYNAMIC_ALIGNMENT
from sassprobe.sass.names import base_name
from sassprobe.sass.ptx import (
    ELSEWHERE,
    Declaration,
    Ptx,
    PtxAccess,
    PtxFunction,
    local_name,
)

_FRAME_ALIGNMENT, _STACK_ALIGNMENT = 8, 16
_LOCAL_NAME, _DISCRIMINATOR = re.compile(r"E(\d{1,4})"), re.compile(r"(_+\d+_?)?")
_SPACES = {SHARED_MEMORY: "shared", LOCAL_MEMORY: "local", CONSTANT_MEMORY: "constant"}


class Array(NamedTuple):
    name: str
    memory: int  # as `Warp.memory` has it
    start: int
    end: int

    def place(self, offset: int) -> str:
        size = self.end - self.start
        where = f"{self.name} in {_SPACES[self.memory]} memory"
        return f"byte {offset - self.start:,} of {where}, which has {size:,}"


class Arrays:
    def __init__(self, launch: Launch, ptx: Ptx, gaps: Mapping[str, int]) -> None:
        """`gaps` has the bytes at the end of each shared array that are not the source's."""
        self._has_gaps = bool(gaps)
        self.all: dict[str, Array] = {}  # by their names in the PTX
        self.meant_by: dict[int, list[Array]] = {}  # by pc; those of one pc are in one memory
        if launch.kernel not in ptx.functions:
            return
        kernel, callees = ptx.functions[launch.kernel], ptx.callees_of(launch.kernel)
        shared = _shared(launch, ptx, gaps)
        local, constant = _local(launch, kernel), _constant(launch, [kernel, *callees])
        self.all = shared | local | constant
        if self.all:
            accesses = list(kernel.accesses(self.all.keys()))
            for callee in callees:  # its local arrays are in another frame
                found = callee.accesses(self.all.keys())
                accesses += (item for item in found if item[1].arrays.isdisjoint(local))
            self.meant_by = dict(self._by_pc(launch.module, launch.kernel, accesses))

    def watch(self, sanitizer: Sanitizer) -> None:
        for pc, arrays in self.meant_by.items():
            bounds = _bounds(sanitizer, pc)
            bounds.memory = arrays[0].memory
            bounds.start, bounds.end = min(a.start for a in arrays), max(a.end for a in arrays)
            if self._has_gaps and bounds.memory == SHARED_MEMORY and len(arrays) == 2:
                bounds.gap_start = min(array.end for array in arrays)
                bounds.gap_end = max(array.start for array in arrays)

    def are_confirmed(self, sanitizer: Sanitizer, memory: int) -> bool:
        """If all accesses to some array missed it, this ptxas lays them out in another way."""
        used: set[Array] = set()
        hit: set[Array] = set()
        for pc, arrays in self.meant_by.items():
            bounds = _bounds(sanitizer, pc)
            if bounds.has_run and bounds.memory == memory:
                used.update(arrays)
                hit.update(arrays if bounds.was_inside else ())
        return used == hit or memory == CONSTANT_MEMORY  # whose places the cubin has

    def are_in_doubt(self, sanitizer: Sanitizer) -> bool:
        """A wide access across an end may be an overrun, or the merger of two proper ones.

        An access that is meant for either of two shared arrays may run from one into the other.
        """
        seen = ((_bounds(sanitizer, pc), arrays) for pc, arrays in self.meant_by.items())
        return any(
            bounds.has_straddled
            or (bounds.has_run and bounds.memory == SHARED_MEMORY and len(arrays) == 2)
            for bounds, arrays in seen
        )

    def at(self, memory: int, offset: int) -> Array | None:
        found = (a for a in self.all.values() if a.memory == memory and a.start <= offset < a.end)
        return next(found, None)

    def names_at(self, memory: int, offset: int) -> list[str]:
        """In the PTX. Dynamic shared memory may have several."""
        array = self.at(memory, offset)
        return [name for name, other in self.all.items() if other == array]

    def _by_pc(
        self, module: Module, kernel: str, accesses: Sequence[tuple[int, PtxAccess]]
    ) -> Iterator[tuple[int, list[Array]]]:
        lines = module.ptx_lines(kernel)
        pcs = defaultdict(list)
        for instruction in filter(_may_overrun, module.function(kernel).code.listing()):
            pc = module.starts[kernel] + instruction.address // INSTRUCTION_BYTES
            pcs[lines.get(instruction.address)].append(pc)
        # An access with no instruction of its own is part of a wider one from the same base, or
        # else it may have been merged with a similar one on another path.
        kept = {access for line, access in accesses if line in pcs}
        merged: dict[str, set[str]] = defaultdict(set)
        for _, access in accesses:
            if access not in kept:
                merged[access.opcode] |= access.arrays
        names: dict[int, set[str]] = defaultdict(set)
        for line, access in accesses:
            names[line] |= access.arrays | merged[access.opcode]
        for line, meant in names.items():
            arrays = [self.all[name] for name in sorted(meant) if name in self.all]
            is_known = ELSEWHERE not in meant and len(arrays) == len(meant)
            if is_known and len({array.memory for array in arrays}) == 1:
                yield from ((pc, arrays) for pc in pcs.get(line, ()))


def _bounds(sanitizer: Sanitizer, pc: int) -> Bounds:
    return Bounds(sanitizer.bounds.address + pc * size_of(Bounds))


def _may_overrun(instruction: Instruction) -> bool:
    kind = kind_of(instruction.mnemonic)
    if isinstance(kind, Access) and kind.space is Space.CONSTANT:
        return instruction.operands[-1].startswith(f"c[{USER_BANK:#x}]")
    return isinstance(kind, Access | Copy)


def _source_name(symbol: str) -> str:
    """That of a variable within a function comes last, after its length."""
    if symbol.startswith("_ZZ"):
        for match in _LOCAL_NAME.finditer(symbol):
            length, rest = int(match[1]), symbol[match.end() :]
            if len(rest) >= length and _DISCRIMINATOR.fullmatch(rest[length:]):
                return rest[:length]
    return base_name(symbol)


def _shared(launch: Launch, ptx: Ptx, gaps: Mapping[str, int]) -> dict[str, Array]:
    first, arrays, end = launch.native.shared_start, {}, 0
    cubin = launch.module.cubin
    linked = shared_places(cubin.data) if cubin.is_linked else None  # it has an order of its own
    for name, _, alignment, size in ptx.static_shared_of(launch.kernel):
        if size is None or (linked is not None and name not in linked):
            return {}
        start = rounded_up(end, alignment) if linked is None else linked[name] - first
        end = max(end, start + size)
        place, own_size = first + start, size - gaps.get(name, 0)
        arrays[name] = Array(_source_name(name), SHARED_MEMORY, place, place + own_size)
    dynamic = [declaration for declaration in ptx.declarations if declaration.size is None]
    paddings = {1, DYNAMIC_ALIGNMENT, *(declaration.alignment for declaration in dynamic)}
    static = launch.attributes.static_shared
    if static not in {rounded_up(end, alignment) for alignment in paddings}:
        return {}
    for name, *_ in ptx.dynamic_shared_of(launch.kernel):
        arrays[name] = Array(
            "the dynamic array", SHARED_MEMORY, first + static, launch.native.shared_end
        )
    return arrays


def fills_frame(depot: Declaration, frame: int) -> bool:
    """Whether all of it is on the stack, and nothing else, such as spills or a callee's arrays."""
    return frame == rounded_up(depot.size or 0, _FRAME_ALIGNMENT)


def _local(launch: Launch, kernel: PtxFunction) -> dict[str, Array]:
    depot, frame = kernel.depot, launch.attributes.frame
    if not depot or depot.alignment > _STACK_ALIGNMENT or not fills_frame(depot, frame):
        return {}
    first = launch.native.local_bytes - frame
    return {
        local_name(start): Array("an array", LOCAL_MEMORY, first + start, first + end)
        for start, end in pairwise([*kernel.local_starts, depot.size or 0])
    }


def _constant(launch: Launch, functions: Sequence[PtxFunction]) -> dict[str, Array]:
    bank = launch.module.data.bank(USER_BANK, launch.kernel)
    if not bank:
        return {}
    return {
        name: Array(_source_name(name), CONSTANT_MEMORY, offset, offset + size)
        for name, _, offset, size, _ in bank.variables
        if size and any(name in function.names for function in functions)
    }
