"""A function's basic blocks, and what the instruction at the end of each can do."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property

from sassprobe.errors import InputError
from sassprobe.sass.classify import kind_of
from sassprobe.sass.instruction import INSTRUCTION_BYTES, Instruction
from sassprobe.sass.kinds import Branch, Flow, WarpTest

_CONDITION = re.compile(r"!?U?P\d+|!U?PT|~?UR(?:\d+|Z)")


def flow_of(jump: Instruction) -> Flow | None:
    """None for a breakpoint, after which the thread goes on."""
    kind = kind_of(jump.mnemonic)
    return kind.flow if isinstance(kind, Branch) else None


def warp_test_of(jump: Instruction) -> WarpTest | None:
    kind = kind_of(jump.mnemonic)
    return kind.test if isinstance(kind, Branch) else None


def may_fall_through(jump: Instruction) -> bool:
    kind = kind_of(jump.mnemonic)
    return (
        not isinstance(kind, Branch)
        or jump.is_predicated
        or any(_CONDITION.fullmatch(operand) for operand in jump.operands[:-1])
        or (kind.flow is Flow.EXIT and bool(jump.operands))
        or kind.test in (WarpTest.DIVERGED, WarpTest.CONVERGED)
    )


def is_call(jump: Instruction) -> bool:
    """ptxas also writes a far jump as a CALL, which has a target and no callee."""
    return flow_of(jump) is Flow.CALL and bool(jump.callees or not jump.targets)


def calls_local_pointer(jump: Instruction) -> bool:
    return jump.is_indirect_call and kind_of(jump.mnemonic) != Branch(Flow.CALL, is_absolute=True)


class Blocks:
    """They are numbered in the order of their addresses."""

    def __init__(self, jumps: Sequence[Instruction], end: int, marks: Iterable[Instruction]):
        for jump in jumps:
            if not jump.targets and flow_of(jump) in (Flow.JUMP, Flow.INDIRECT):
                raise InputError(
                    f"the targets of {jump.opcode} at {jump.address:#06x} are not known, so no "
                    "scope can be checked; use the binary or nvdisasm's listing, not cuobjdump's"
                )
        cuts = {0, *(jump.address + INSTRUCTION_BYTES for jump in jumps)}
        cuts.update(target for jump in jumps for target in jump.targets)
        cuts.update(mark.address + offset for mark in marks for offset in (0, INSTRUCTION_BYTES))
        self.starts = [*sorted(cut for cut in cuts if 0 <= cut < end), end]
        self.count = len(self.starts) - 1
        self.endings = {self.at(jump.address): jump for jump in jumps}

    def at(self, address: int) -> int:
        return bisect_right(self.starts, address) - 1

    def addresses(self, block: int) -> range:
        return range(self.starts[block], self.starts[block + 1], INSTRUCTION_BYTES)

    def targets(self, jump: Instruction) -> list[int]:
        """The blocks that it may jump to or call."""
        if calls_local_pointer(jump):
            return self.orphans
        return [self.at(target) for target in jump.targets]

    @cached_property
    def orphans(self) -> list[int]:
        """Blocks that nothing leads to: subroutines that are reached through a pointer."""
        led_to = {target for jump in self.endings.values() for target in jump.targets}
        return [
            block + 1
            for block, jump in self.endings.items()
            if flow_of(jump) is not Flow.CALL
            and not may_fall_through(jump)
            and jump.address + INSTRUCTION_BYTES not in led_to
            and block + 1 < self.count
        ]

    def reached_from(self, entries: Iterable[int], *, into_calls: bool = True) -> frozenset[int]:
        """The blocks of the subroutines that start at these."""
        reached: set[int] = set()
        pending = list(entries)
        while pending:
            block = pending.pop()
            if block in reached or not 0 <= block < self.count:
                continue
            reached.add(block)
            jump = self.endings.get(block)
            if jump is None or is_call(jump) or may_fall_through(jump):
                pending.append(block + 1)
            if jump is not None and (into_calls or not is_call(jump)):
                pending += self.targets(jump)
        return frozenset(reached)
