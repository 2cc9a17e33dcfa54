"""A function's control-flow graph, and the regions of it that scopes name."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence

from sassprobe.errors import InputError
from sassprobe.isa.opcodes import DIRECT_JUMPS, INDIRECT_JUMPS
from sassprobe.sass.instruction import INSTRUCTION_BYTES, Instruction

Region = Callable[[int], bool]  # whether the instruction at an address is within

_MAX_NODES = 2_000_000
_CONDITION = re.compile(r"!?U?P\d+|!U?PT|~?UR(?:\d+|Z)")
_Stack = tuple[tuple[int, int], ...]  # each open call's callee block and return block


def _may_fall_through(jump: Instruction) -> bool:
    return (
        jump.is_predicated
        or any(_CONDITION.fullmatch(operand) for operand in jump.operands[:-1])
        or (jump.opcode in ("EXIT", "KILL") and bool(jump.operands))
        or (jump.opcode == "BPT" and "TRAP" not in jump.modifiers)
        or not {"DIV", "CONV"}.isdisjoint(jump.modifiers)
    )


class Flow:
    """Built from the control-flow instructions alone, so the rest need not be decoded.

    A local subroutine is copied for each call of it. Sharing one copy would join the callers'
    paths, and two calls in straight code would look like a loop.

    `marks` become blocks of their own, so that regions can start and stop at them.
    """

    def __init__(self, jumps: Sequence[Instruction], marks: Iterable[Instruction] = ()) -> None:
        for jump in jumps:
            if not jump.targets and (jump.opcode in INDIRECT_JUMPS or jump.opcode in DIRECT_JUMPS):
                raise InputError(
                    f"the targets of {jump.opcode} at {jump.address:#06x} are not known, so no "
                    "scope can be checked; use the binary or nvdisasm's listing, not cuobjdump's"
                )
        # The block after an instruction starts one byte past it, whatever an instruction's size.
        self._jumps = {jump.address: jump for jump in jumps}
        cuts = {0, *(address + 1 for address in self._jumps)}
        cuts.update(target for jump in jumps for target in jump.targets)
        for mark in marks:
            cuts.update((mark.address, mark.address + 1))
        self._starts = sorted(cuts)
        self._ending = {self._block(address): jump for address, jump in self._jumps.items()}
        self._blocks: list[int] = []
        self._successors: list[list[int]] = []
        self._expand()

    def _block(self, address: int) -> int:
        return bisect_right(self._starts, address) - 1

    def _orphans(self) -> list[int]:
        """Blocks that nothing leads to: subroutines that are reached through a pointer."""
        led_to = {target for jump in self._jumps.values() for target in jump.targets}
        return [
            block + 1
            for block, jump in self._ending.items()
            if jump.opcode != "CALL"
            and not _may_fall_through(jump)
            and jump.address + INSTRUCTION_BYTES not in led_to
        ]

    def _expand(self) -> None:
        nodes: dict[tuple[_Stack, int], int] = {}
        pending: list[tuple[_Stack, int]] = []
        returns: dict[_Stack, list[int]] = {}
        recursions: list[tuple[_Stack, int]] = []
        orphans = self._orphans() if any(j.is_indirect_call for j in self._jumps.values()) else []

        def node(stack: _Stack, block: int) -> int:
            key = (stack, block)
            if key not in nodes:
                if len(nodes) >= _MAX_NODES:
                    raise InputError("its subroutines nest too deeply to check a scope")
                nodes[key] = len(self._blocks)
                self._blocks.append(block)
                self._successors.append([])
                pending.append(key)
            return nodes[key]

        def call(stack: _Stack, callee: int, back: int) -> int:
            for depth, (open_callee, _) in enumerate(stack):
                if open_callee == callee:
                    recursions.append((stack[: depth + 1], node(stack, back)))
                    return node(stack[: depth + 1], callee)
            return node((*stack, (callee, back)), callee)

        node((), 0)
        while pending:
            stack, block = key = pending.pop()
            here = nodes[key]
            following = self._successors[here]
            jump = self._ending.get(block)
            falls = jump is None or _may_fall_through(jump)
            if jump is None:
                pass
            elif jump.opcode == "RET":
                if stack:
                    following.append(node(stack[:-1], stack[-1][1]))
                    returns.setdefault(stack, []).append(here)
            elif jump.opcode == "CALL" and not jump.targets:
                falls = True
                if jump.is_indirect_call and not any(callee in orphans for callee, _ in stack):
                    following.extend(call(stack, orphan, block + 1) for orphan in orphans)
            elif jump.callees:
                following.append(call(stack, self._block(jump.targets[0]), block + 1))
            else:
                following.extend(node(stack, self._block(target)) for target in jump.targets)
            if falls and block + 1 < len(self._starts):
                following.append(node(stack, block + 1))
        for stack, back in recursions:
            for leaving in returns.get(stack, ()):
                self._successors[leaving].append(back)

    def _region(self, nodes: Iterable[int]) -> Region:
        blocks = {self._blocks[node] for node in nodes}
        return lambda address: self._block(address) in blocks

    def _nodes_at(self, marks: Iterable[Instruction]) -> set[int]:
        blocks = {self._block(mark.address) for mark in marks}
        return {node for node, block in enumerate(self._blocks) if block in blocks}

    def _predecessors(self) -> list[list[int]]:
        predecessors: list[list[int]] = [[] for _ in self._blocks]
        for node, following in enumerate(self._successors):
            for successor in following:
                predecessors[successor].append(node)
        return predecessors

    def reachable(self) -> Region:
        return self._region(range(len(self._blocks)))

    def loops(self) -> Region:
        """Whatever lies on a cycle: the components of Kosaraju's algorithm."""
        finished, seen = [], {0}
        path = [(0, iter(self._successors[0]))]
        while path:
            successor = next((s for s in path[-1][1] if s not in seen), None)
            if successor is None:
                finished.append(path.pop()[0])
            else:
                seen.add(successor)
                path.append((successor, iter(self._successors[successor])))
        predecessors = self._predecessors()
        placed: set[int] = set()
        cyclic: set[int] = set()
        for node in reversed(finished):
            if node not in placed:
                component = _reach([node], predecessors, placed)
                placed |= component
                if len(component) > 1 or node in self._successors[node]:
                    cyclic |= component
        return self._region(cyclic)

    def before(self, marks: Sequence[Instruction]) -> Region:
        """A predicated mark may not run, so what follows it can still come first."""
        certain = self._nodes_at(mark for mark in marks if not mark.is_predicated)
        return self._region(_reach([0], self._successors, certain) - self._nodes_at(marks))

    def after(self, marks: Sequence[Instruction]) -> Region:
        return self._region(_beyond(self._nodes_at(marks), self._successors, set()))

    def between(self, firsts: Sequence[Instruction], lasts: Sequence[Instruction]) -> Region:
        ends = self._nodes_at(lasts)
        forward = _beyond(self._nodes_at(firsts), self._successors, ends)
        return self._region(forward & _beyond(ends, self._predecessors(), ends))


def _beyond(starts: Iterable[int], edges: Sequence[list[int]], barred: set[int]) -> set[int]:
    return _reach([node for start in starts for node in edges[start]], edges, barred)


def _reach(starts: Iterable[int], edges: Sequence[list[int]], barred: set[int]) -> set[int]:
    reached = {start for start in starts if start not in barred}
    pending = list(reached)
    while pending:
        for node in edges[pending.pop()]:
            if node not in reached and node not in barred:
                reached.add(node)
                pending.append(node)
    return reached
