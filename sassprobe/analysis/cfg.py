"""A function's blocks, and the paths between them."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence, Set
from functools import cache, cached_property

from sassprobe.errors import InputError
from sassprobe.isa.opcodes import DIRECT_JUMPS, INDIRECT_JUMPS, is_helper
from sassprobe.sass.instruction import INSTRUCTION_BYTES, UNNAMED, Instruction

ENTRY = 0  # a node with no instructions, before the first block

_MAX_NODES = 2_000_000
_CONDITION = re.compile(r"!?U?P\d+|!U?PT|~?UR(?:\d+|Z)")

_Stack = tuple[tuple[int, int], ...]  # each open call's callee block and return block


def may_fall_through(jump: Instruction) -> bool:
    return (
        jump.is_predicated
        or any(_CONDITION.fullmatch(operand) for operand in jump.operands[:-1])
        or (jump.opcode in ("EXIT", "KILL") and bool(jump.operands))
        or (jump.opcode == "BPT" and "TRAP" not in jump.modifiers)
        or not {"DIV", "CONV"}.isdisjoint(jump.modifiers)
    )


class Graph:
    """Built from the control-flow instructions alone, so the rest need not be decoded.

    A node is a block. A local subroutine has nodes of its own for each call of it: one shared copy
    would join the callers' paths, and two calls in straight code would look like a loop.
    `marks` become blocks of their own, so that regions can start and stop at them.
    """

    def __init__(
        self,
        jumps: Sequence[Instruction],
        end: int,
        marks: Iterable[Instruction] = (),
        word: int = INSTRUCTION_BYTES,
    ) -> None:
        """`end` is the address after the last instruction."""
        for jump in jumps:
            if not jump.targets and (jump.opcode in INDIRECT_JUMPS or jump.opcode in DIRECT_JUMPS):
                raise InputError(
                    f"the targets of {jump.opcode} at {jump.address:#06x} are not known, so no "
                    "scope can be checked; use the binary or nvdisasm's listing, not cuobjdump's"
                )
        cuts = {0, *(jump.address + word for jump in jumps)}
        cuts.update(target for jump in jumps for target in jump.targets)
        cuts.update(mark.address + offset for mark in marks for offset in (0, word))
        self._starts = [*sorted(cut for cut in cuts if 0 <= cut < end), end]
        self._ending = {self.block_at(jump.address): jump for jump in jumps}
        self._word = word

        self.blocks: list[int] = [-1]  # each node's; copies of a subroutine share theirs
        self.successors: list[list[int]] = [[]]
        self.fall_through: dict[int, int] = {}  # the successor of a jump that is not taken
        self._stacks: list[_Stack] = [()]
        self._expand()

    def __len__(self) -> int:
        return len(self.blocks)

    def block_at(self, address: int) -> int:
        return bisect_right(self._starts, address) - 1

    def addresses(self, node: int) -> range:
        block = self.blocks[node]
        if block < 0:
            return range(0)
        return range(self._starts[block], self._starts[block + 1], self._word)

    @cached_property
    def spans(self) -> list[range]:
        """The numbers of each node's instructions."""
        numbers = [start // self._word for start in self._starts]
        return [range(0), *(range(numbers[b], numbers[b + 1]) for b in self.blocks[1:])]

    def jump(self, node: int) -> Instruction | None:
        """The one that ends it."""
        return self._ending.get(self.blocks[node])

    def is_in_subroutine(self, node: int) -> bool:
        return bool(self._stacks[node])

    def is_in_helper(self, node: int) -> bool:
        """Whether it runs within a subroutine that CUDA supplied, or that has no name."""
        calls = (self._ending[back - 1] for _, back in self._stacks[node])
        return any(is_helper(name) or name == UNNAMED for call in calls for name in call.callees)

    @cached_property
    def predecessors(self) -> list[list[int]]:
        predecessors: list[list[int]] = [[] for _ in self.blocks]
        for node, following in enumerate(self.successors):
            for successor in following:
                predecessors[successor].append(node)
        return predecessors

    @cached_property
    def _copies(self) -> dict[int, list[int]]:
        copies: dict[int, list[int]] = {}
        for node, block in enumerate(self.blocks):
            copies.setdefault(block, []).append(node)
        return copies

    def nodes_at(self, address: int) -> Sequence[int]:
        """None for an instruction that no path reaches."""
        return self._copies.get(self.block_at(address), ())

    def _orphans(self) -> list[int]:
        """Blocks that nothing leads to: subroutines that are reached through a pointer."""
        led_to = {target for jump in self._ending.values() for target in jump.targets}
        return [
            block + 1
            for block, jump in self._ending.items()
            if jump.opcode != "CALL"
            and not may_fall_through(jump)
            and jump.address + self._word not in led_to
            and block + 2 < len(self._starts)
        ]

    def _expand(self) -> None:
        nodes: dict[tuple[_Stack, int], int] = {}
        returns: dict[_Stack, list[int]] = {}
        recursions: list[tuple[_Stack, int]] = []
        local_pointers = (
            j.is_indirect_call and "ABS" not in j.modifiers for j in self._ending.values()
        )
        orphans = self._orphans() if any(local_pointers) else []

        def node(stack: _Stack, block: int) -> list[int]:
            """None past the function's end."""
            if not 0 <= block < len(self._starts) - 1:
                return []
            if (stack, block) not in nodes:
                if len(nodes) >= _MAX_NODES:
                    raise InputError("its subroutines nest too deeply to check a scope")
                nodes[stack, block] = len(self.blocks)
                self.blocks.append(block)
                self._stacks.append(stack)
                self.successors.append([])
            return [nodes[stack, block]]

        def call(stack: _Stack, callee: int, back: int) -> list[int]:
            for depth, (open_callee, _) in enumerate(stack):
                if open_callee == callee:
                    recursions.extend((stack[: depth + 1], n) for n in node(stack, back))
                    return node(stack[: depth + 1], callee)
            return node((*stack, (callee, back)), callee)

        @cache  # a subroutine's jump comes up again in each copy
        def ways_out(block: int) -> tuple[bool, list[int]]:
            jump = self._ending[block]
            return may_fall_through(jump), [self.block_at(target) for target in jump.targets]

        self.successors[ENTRY] = node((), 0)
        for here, block in enumerate(self.blocks):  # which grows meanwhile
            if here == ENTRY:
                continue
            stack, jump = self._stacks[here], self._ending.get(block)
            if jump is None:
                self.successors[here] = node(stack, block + 1)
                continue
            falls, targets = ways_out(block)
            following = []
            if jump.opcode == "RET":
                if stack:
                    following = node(stack[:-1], stack[-1][1])
                    returns.setdefault(stack, []).append(here)
            elif jump.opcode == "CALL" and (jump.callees or not targets):
                falls = falls or not targets or jump.is_indirect_call
                is_local_pointer = jump.is_indirect_call and "ABS" not in jump.modifiers
                if is_local_pointer and not any(callee in orphans for callee, _ in stack):
                    targets = orphans
                following = [n for target in targets for n in call(stack, target, block + 1)]
            else:
                following = [n for target in targets for n in node(stack, target)]
            for successor in node(stack, block + 1) if falls else ():
                self.fall_through[here] = successor
                following.append(successor)
            self.successors[here] = list(dict.fromkeys(following))

        for stack, back in recursions:
            for leaving in returns.get(stack, ()):
                if back not in self.successors[leaving]:
                    self.successors[leaving].append(back)


def reach(
    starts: Iterable[int], edges: Sequence[list[int]], barred: Set[int] = frozenset()
) -> set[int]:
    reached = {start for start in starts if start not in barred}
    pending = list(reached)
    while pending:
        for node in edges[pending.pop()]:
            if node not in reached and node not in barred:
                reached.add(node)
                pending.append(node)
    return reached


def beyond(
    starts: Iterable[int], edges: Sequence[list[int]], barred: Set[int] = frozenset()
) -> set[int]:
    """What is reached in one step or more."""
    return reach([node for start in starts for node in edges[start]], edges, barred)
