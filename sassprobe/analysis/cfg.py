"""The control-flow graph: a function's blocks, and the typed edges between them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from functools import cached_property

from sassprobe.analysis.blocks import Blocks
from sassprobe.analysis.expansion import ENTRY, Edge, EdgeKind, expand
from sassprobe.errors import InputError
from sassprobe.isa.opcodes import is_helper
from sassprobe.sass.instruction import INSTRUCTION_BYTES, UNNAMED, Instruction

__all__ = ["ENTRY", "Edge", "EdgeKind", "Graph", "beyond", "reach"]


class Graph:
    """Built from the control-flow instructions alone, so the rest need not be decoded.

    A node is a block. A local subroutine has nodes of its own for each call of it, until that
    would make the graph too large. The remaining calls have summaries.
    `marks` become blocks of their own, so that regions can start and stop at them.
    """

    def __init__(
        self, jumps: Sequence[Instruction], end: int, marks: Iterable[Instruction] = ()
    ) -> None:
        """`end` is the address after the last instruction."""
        self._layout = Blocks(jumps, end, marks)
        expansion = expand(self._layout)
        self.blocks = expansion.blocks  # each node's; copies of a subroutine share theirs
        self.edges = expansion.edges
        self.successors = [
            [edges[0].target] if len(edges) == 1 else list({edge.target: None for edge in edges})
            for edges in self.edges
        ]
        self.summaries = expansion.summaries  # by the node that ends with the call
        self._stacks = expansion.stacks

    def __len__(self) -> int:
        return len(self.blocks)

    def block_at(self, address: int) -> int:
        return self._layout.at(address)

    def addresses_of_block(self, block: int) -> range:
        return self._layout.addresses(block)

    def addresses(self, node: int) -> range:
        return range(0) if node == ENTRY else self._layout.addresses(self.blocks[node])

    @cached_property
    def spans(self) -> list[range]:
        """The numbers of each node's instructions."""
        numbers = [start // INSTRUCTION_BYTES for start in self._layout.starts]
        return [range(0), *(range(numbers[b], numbers[b + 1]) for b in self.blocks[1:])]

    def jump(self, node: int) -> Instruction | None:
        """The control-flow instruction that ends a node."""
        return self._layout.endings.get(self.blocks[node])

    def is_jump(self, node: int, successor: int) -> bool:
        """Whether going from one node to the other cannot be done by falling through."""
        following = self.blocks[node] + 1
        return not any(
            target == successor
            and (
                kind is EdgeKind.FALL_THROUGH
                or (kind is EdgeKind.DETOUR and self.blocks[target] == following)
            )
            for target, kind in self.edges[node]
        )

    def is_in_subroutine(self, node: int) -> bool:
        return bool(self._stacks[node])

    def is_in_helper(self, node: int) -> bool:
        """Whether it runs within a subroutine that CUDA supplied, or that has no name."""
        return node in self.in_helpers

    @cached_property
    def in_helpers(self) -> set[int]:
        endings = self._layout.endings
        stacks = {
            stack
            for stack in set(self._stacks)
            for frame in stack
            if any(is_helper(name) or name == UNNAMED for name in endings[frame.caller].callees)
        }
        return (
            {node for node, stack in enumerate(self._stacks) if stack in stacks}
            if stacks
            else set()
        )

    @cached_property
    def predecessors(self) -> list[list[int]]:
        predecessors: list[list[int]] = [[] for _ in self.blocks]
        for node, following in enumerate(self.successors):
            for successor in following:
                predecessors[successor].append(node)
        return predecessors

    @cached_property
    def usual_successors(self) -> list[list[int]]:
        """Without the detours, which only a warp that has diverged takes."""
        successors = list(self.successors)
        for node, edges in enumerate(self.edges):
            if len(edges) > 1 and any(edge.kind is EdgeKind.DETOUR for edge in edges):
                successors[node] = [e.target for e in edges if e.kind is not EdgeKind.DETOUR]
        return successors

    @cached_property
    def usual(self) -> set[int]:
        """The nodes that are reached without a detour."""
        return reach([ENTRY], self.usual_successors)

    @cached_property
    def _copies(self) -> dict[int, list[int]]:
        copies: dict[int, list[int]] = {}
        for node, block in enumerate(self.blocks):
            copies.setdefault(block, []).append(node)
        return copies

    @cached_property
    def copies(self) -> list[Sequence[int]]:
        """`nodes_at` for each instruction, by its number."""
        copies: list[Sequence[int]] = []
        for block in range(self._layout.count):
            copies += [self._copies.get(block, ())] * len(self._layout.addresses(block))
        return copies

    def nodes_at(self, address: int) -> Sequence[int]:
        """There are none for an instruction that no path reaches."""
        return self._copies.get(self.block_at(address), ())

    def numbers_in(self, blocks: Iterable[int]) -> list[int]:
        addresses = (a for block in sorted(blocks) for a in self._layout.addresses(block))
        return [address // INSTRUCTION_BYTES for address in addresses]

    @cached_property
    def summarised_numbers(self) -> frozenset[int]:
        """The instructions that run in more calls than they have nodes for."""
        blocks = {block for summary in self.summaries.values() for block in summary.blocks}
        return frozenset(self.numbers_in(blocks))

    def require_every_call(self, address: int) -> None:
        """Raises unless an instruction has a node for each call of its subroutine."""
        if self.summaries and address // INSTRUCTION_BYTES in self.summarised_numbers:
            raise InputError(
                f"the subroutine around {address:#06x} is called in too many nested ways to follow "
                "each one; inline some of its callers"
            )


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
