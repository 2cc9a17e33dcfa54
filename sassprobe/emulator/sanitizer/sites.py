"""What the sanitizer must know of a module's code, beyond single instructions."""

from __future__ import annotations

import re
from collections.abc import Set
from functools import cache

from sassprobe.analysis.body import Body
from sassprobe.analysis.cfg import beyond
from sassprobe.analysis.roles import Role
from sassprobe.emulator.module import Module
from sassprobe.emulator.sanitizer.payloads import is_only_data
from sassprobe.emulator.sanitizer.slow_paths import Part, parts_of_slow_paths
from sassprobe.emulator.sanitizer.state import SECTOR_BYTES
from sassprobe.emulator.sanitizer.unset_variables import UNSET_LOAD
from sassprobe.emulator.sanitizer.widening import unused_words
from sassprobe.errors import InputError
from sassprobe.ir.expr import Expr, const
from sassprobe.sass import kinds
from sassprobe.sass.classify import kind_of
from sassprobe.sass.instruction import INSTRUCTION_BYTES, Instruction
from sassprobe.sass.operation import Operation
from sassprobe.semantics.lifting import Lifting
from sassprobe.semantics.meaning import register

_PEELED = 16  # instructions before a spin loop, among which ptxas may put its first load
_MATCHED = 32  # and before a test for divergence, among which it compares the lanes' masks
_LEAST_SUMS = 2  # registers
_CACHE_OPERATOR = re.compile(r"\b(?:ld|st)(?:\.(?:weak|global))*\.(?:cg|ca|wb)\.")
_VOLATILE_LOAD = re.compile(r"\bld\.volatile\.global")
_MBARRIER_TEST = re.compile(r"\bmbarrier\.test_wait")


class Sites:
    def __init__(self, module: Module) -> None:
        self._module, self.loses_masks = module, module.arch.number < 90
        self._body = cache(lambda symbol: Body(module.function(symbol)))
        self._attributes = cache(module.cubin.attributes)
        self._accumulators = cache(self._written_by_wgmma)
        self._ptx_lines_with = cache(lambda pattern: module.cubin.ptx.lines_with(pattern))
        self._slow_paths = cache(lambda symbol: parts_of_slow_paths(self._body(symbol)))
        self.polls = cache(self._polls)

    def member_mask(self, pc: int, operation: Operation) -> Expr | None:
        """Of an instruction at which lanes meet: a shuffle, a vote or a `__syncwarp`.

        Where the warp is converged, `__syncwarp` is a NOP, or only the jump that tests for that.
        """
        kind, lifting = operation.kind, Lifting(operation, self._module.arch)
        if kind == kinds.Barrier(kinds.Scope.WARP):
            return (
                None if "ALL" in operation.modifiers else lifting.signed_value(operation.sources[0])
            )
        if isinstance(kind, kinds.Branch) and kind.test in (
            kinds.WarpTest.DIVERGED,
            kinds.WarpTest.CONVERGED,
        ):
            *masks, _ = operation.sources
            if masks and operation.guard:
                return self._matched_masks(pc)
            return lifting.signed_value(masks[0]) if masks else const(-1)
        symbol, _, instruction = self._module.locate(pc)
        if instruction is None:
            return None
        if (listed := self._attributes(symbol).warp_wide.get(instruction.address)) is None:
            return None
        if not listed.is_known:
            mask = self._mask_in_ptx(symbol, instruction.address)
            return const(-1 if mask is None else mask)
        return lifting.signed_value(listed.operand) if listed.operand else const(-1)

    def _matched_masks(self, pc: int) -> Expr:
        """Where each lane has its own, a MATCH compares them. The jump has only their union."""
        written: set[int] = set()
        for earlier in range(pc - 1, max(pc - _MATCHED, 0), -1):
            if (instruction := self._module.locate(earlier).instruction) is None:
                break
            operation = Operation.of(instruction)
            written.update(operation.writes or ())
            if operation.opcode == "MATCH":
                masks = operation.sources[0].register
                return const(-1) if masks is None or masks in written else register(masks)
        return const(-1)

    def part_of_slow_path(self, pc: int) -> Part | None:
        symbol, start, instruction = self._module.locate(pc)
        return self._slow_paths(symbol).get(pc - start) if instruction else None

    def is_only_hinted(self, pc: int) -> bool:
        """Whether an access that looks strong is only meant to pass L1, as `__ldcg` is."""
        if self._comes_from(pc, _CACHE_OPERATOR):
            return True
        symbol, _, instruction = self._module.locate(pc)
        if instruction is None or not self._comes_from(pc, _VOLATILE_LOAD):
            return False
        return is_only_data(self._body(symbol), instruction.address)

    def stands_for_an_unset_variable(self, load: int) -> bool:
        return self._comes_from(load, UNSET_LOAD)

    def _comes_from(self, pc: int, pattern: re.Pattern[str]) -> bool:
        (symbol, _, instruction), lines = self._module.locate(pc), self._ptx_lines_with(pattern)
        if instruction is None or not lines:
            return False
        return self._module.ptx_lines(symbol).get(instruction.address) in lines

    def has_lost_mask(self, pc: int) -> bool:
        """Whether its mask is a variable that only the test for divergence before it has."""
        symbol, _, instruction = self._module.locate(pc)
        listed = instruction and self._attributes(symbol).warp_wide.get(instruction.address)
        if not instruction or not listed or listed.is_known:
            return False
        return self._mask_in_ptx(symbol, instruction.address) is None

    def _mask_in_ptx(self, symbol: str, address: int) -> int | None:
        """Before sm_90, the SASS of a converged warp has no trace of it."""
        function = self._module.cubin.ptx.functions.get(symbol)
        if not function or not function.partial_masks:
            return -1
        return function.partial_masks.get(self._module.ptx_lines(symbol).get(address, 0), -1)

    def accumulators(self, pc: int) -> Set[int]:
        """The registers that a wgmma of the same function writes."""
        symbol = self._module.locate(pc).symbol
        return self._accumulators(symbol) if symbol else set()

    def _written_by_wgmma(self, symbol: str) -> set[int]:
        listing = self._body(symbol).code.listing()
        wgmmas = (Operation.of(instruction) for instruction in listing if _is_wgmma(instruction))
        return {register for wgmma in wgmmas for register in wgmma.writes or ()}

    def unused_bytes(self, pc: int, size: int) -> int:
        """A bit for each byte of a sector that this load would fetch only to discard."""
        symbol, _, instruction = self._module.locate(pc)
        if instruction is None or size <= 4 or not _is_shared_load(instruction):
            return 0
        words = unused_words(self._body(symbol), instruction.address)
        if 4 * len(words) >= size:  # it is there for its own sake, as a volatile one is
            return 0
        return sum(15 << at + 4 * word for word in words for at in range(0, SECTOR_BYTES, size))

    def is_idle_wgmma(self, pc: int) -> bool:
        """With -G, a commit is a least product of null tiles, which nothing reads."""
        symbol, _, instruction = self._module.locate(pc)
        if instruction is None or not _is_wgmma(instruction):
            return False
        sums = Operation.of(instruction).writes or ()
        return (
            len(sums) == _LEAST_SUMS == len(unused_words(self._body(symbol), instruction.address))
        )

    def is_poll(self, pc: int) -> bool:
        symbol, _, instruction = self._module.locate(pc)
        if instruction is None or not _is_shared_load(instruction):
            return False
        # Before sm_90, a test of an mbarrier is a plain load.
        return instruction.address in self.polls(symbol) or self._comes_from(pc, _MBARRIER_TEST)

    def _polls(self, symbol: str) -> set[int]:
        """The addresses of the loads of shared memory with which it spins."""
        body, polls = self._body(symbol), set()
        listing = body.code.listing()
        try:
            waits = [loop for loop in body.forest.loops if body.loops.of(loop) is Role.WAIT]
        except InputError:
            return set()
        for loop in waits:
            inside = [listing[address // INSTRUCTION_BYTES] for address in loop.region.addresses()]
            places = {load.operands[-1] for load in inside if _is_shared_load(load)}
            first = loop.address // INSTRUCTION_BYTES
            for load in filter(
                _is_shared_load, (*listing[max(first - _PEELED, 0) : first], *inside)
            ):
                if load.operands[-1] in places:
                    polls.add(load.address)
        return polls

    def has_shared_flags(self, kernel: str) -> bool:
        """Whether it may wait for a store to shared memory: by polling, or by taking a lock."""
        locks = kinds.Reduction.COMPARE_AND_SWAP, kinds.Reduction.EXCHANGE
        accesses = (k for k in self._module.survey(kernel).kinds if isinstance(k, kinds.Access))
        takes_lock = any(k.space is kinds.Space.SHARED and k.atomic in locks for k in accesses)
        return takes_lock or bool(self.polls(kernel))

    def follows(self, pc: int, barrier: int) -> bool:
        """Whether an instruction can run after a barrier, so that running it instead skips that."""
        (symbol, start, _), home = self._module.locate(pc), self._module.locate(barrier).symbol
        if symbol != home:
            return False
        if pc == barrier:  # it passed there while the others were at an earlier barrier
            return True
        body = self._body(symbol)
        marks = [body.code.listing()[number - start] for number in (barrier, pc)]
        try:
            graph = body.graph_with(marks)
        except InputError:
            return False
        later = beyond(graph.nodes_at(marks[0].address), graph.successors)
        return not later.isdisjoint(graph.nodes_at(marks[1].address))


def _is_wgmma(instruction: Instruction) -> bool:
    kind = kind_of(instruction.mnemonic)
    return isinstance(kind, kinds.Mma) and kind.is_asynchronous


def _is_shared_load(instruction: Instruction) -> bool:
    kind = kind_of(instruction.mnemonic)
    return isinstance(kind, kinds.Access) and kind.space is kinds.Space.SHARED and kind.is_load
