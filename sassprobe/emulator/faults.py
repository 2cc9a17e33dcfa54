"""Saying what went wrong in a kernel: the instruction, the thread and the source line."""

from __future__ import annotations

from typing import NamedTuple

from sassprobe.emulator.launch import Launch, coordinates
from sassprobe.emulator.runtime import addressing
from sassprobe.emulator.runtime.divergence import NO_CODE
from sassprobe.emulator.runtime.problems import PROBLEMS
from sassprobe.emulator.state import LANES, RANK_SHIFT, Warp
from sassprobe.errors import CheckFailed, Unfinished
from sassprobe.sass.geometry import Shape, index_text
from sassprobe.sass.instruction import Instruction
from sassprobe.sass.names import qualified_name


class Thread(NamedTuple):
    thread: Shape
    block: Shape

    def __str__(self) -> str:
        return f"thread {index_text(self.thread)} of block {index_text(self.block)}"


class KernelFault(CheckFailed):
    """`kind` is out-of-bounds, misaligned, trap or bad-sync."""

    def __init__(
        self, kind: str, what: str, kernel: str, thread: Thread, instruction: Instruction | None
    ) -> None:
        super().__init__(f"{qualified_name(kernel)}: {what}; {place_of(thread, instruction)}")
        self.kind, self.what, self.thread, self.instruction = kind, what, thread, instruction


def place_of(thread: Thread | None, instruction: Instruction | None) -> str:
    parts = [str(thread)] if thread else []
    if instruction:
        parts.append(f"at `{instruction}` ({instruction.address:#06x})")
        parts += [str(instruction.source)] if instruction.source else []
    return ", ".join(parts)


def thread_of(launch: Launch, warp: Warp, lane: int) -> Thread:
    thread = coordinates(warp.index * LANES + lane, launch.geometry.block)
    return Thread(thread, (warp.block_x, warp.block_y, warp.block_z))


def fault_at(launch: Launch, warp: Warp, lane: int, pc: int, kind: str, what: str) -> KernelFault:
    instruction = launch.module.locate(pc).instruction
    return KernelFault(kind, what, launch.kernel, thread_of(launch, warp, lane), instruction)


def reported_fault(launch: Launch, warp: Warp) -> KernelFault | Unfinished:
    """The one that a step left in the warp."""
    problem, details = PROBLEMS[warp.problem], [warp.details[number] for number in range(3)]
    missing = {address: name for name, address in launch.module.missing.items()}
    if problem is NO_CODE and details[0] in missing:
        kernel, callee = map(qualified_name, (launch.kernel, missing[details[0]]))
        return Unfinished(
            f"{kernel} calls {callee}, whose code is in the driver or in another file"
        )
    access = describe_access(launch, *details) if "{access}" in problem.text else ""
    what = problem.text.format(*(detail % (1 << 64) for detail in details), access=access)
    fault = fault_at(launch, warp, warp.problem_lane, warp.pc, problem.kind, what)
    return Unfinished(str(fault)) if problem.kind == "undefined" else fault


def describe_access(launch: Launch, address: int, size: int, code: int) -> str:
    verb = "writes" if code & addressing.WRITES else "reads"
    return f"it {verb} {size} byte{'s' * (size != 1)} at {describe_place(launch, address, code)}"


def describe_place(launch: Launch, address: int, code: int) -> str:
    space, native = code % addressing.WRITES, launch.native
    if space == addressing.IN_GLOBAL:
        return _in_global(launch, address % (1 << 64))
    # A small negative index has wrapped around.
    bits = 32 if address >> RANK_SHIFT or space == addressing.IN_CONSTANT else RANK_SHIFT
    offset = address - (address >> bits - 1 << bits)
    if space == addressing.IN_SHARED:
        if offset >> RANK_SHIFT > 0:
            rank = offset >> RANK_SHIFT
            return f"the shared memory of block {rank} in its cluster, which has no such block"
        size = native.shared_end - native.shared_start
        return f"byte {offset - native.shared_start:,} of shared memory, which has {size:,}"
    if space == addressing.IN_LOCAL:
        overflow = ": the stack has overflowed" if offset < 0 else ""
        size = native.local_bytes
        if (stack := launch.attributes.stack) and size - stack < 16:  # it was only rounded up
            offset, size = offset - (size - stack), stack
        return f"byte {offset:,} of local memory, which has {size:,}{overflow}"
    bank = code // addressing.IN_BANK
    return f"byte {offset:,} of constant bank {bank}, which has {native.bank_sizes[bank]:,}"


def _in_global(launch: Launch, address: int) -> str:
    allocation = launch.module.memory.nearest(address)
    if allocation is None:
        return f"{address:#x}, which is in no buffer"
    index, within = divmod(address - allocation.address, allocation.element_bytes)
    size = len(allocation.contents)
    if within or allocation.element_bytes == 1:
        return f"byte {address - allocation.address:,} of {allocation.name}, which has {size:,}"
    return f"index {index:,} of {allocation.name}, which has {size // allocation.element_bytes:,}"
