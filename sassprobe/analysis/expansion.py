"""From blocks to the graph's nodes and edges, with a copy of a subroutine for each call of it.

One shared copy would join the callers' paths, so that two calls in straight code looked like a
loop. But nested calls multiply the copies. So beyond a budget that is linear in the code's size,
a subroutine is copied for its first call only, and each other call steps over it by a summary.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from sassprobe.analysis.blocks import (
    Blocks,
    calls_local_pointer,
    flow_of,
    is_call,
    may_fall_through,
    warp_test_of,
)
from sassprobe.errors import InputError
from sassprobe.sass.instruction import Instruction
from sassprobe.sass.kinds import Flow, WarpTest

ENTRY = 0  # a node with no instructions, before the first block

_FREE_NODES, _NODES_PER_BLOCK = 2000, 64


class EdgeKind(Enum):
    FALL_THROUGH = auto()
    TAKEN = auto()
    INDIRECT = auto()  # to one of a jump table's targets
    CALL = auto()
    RETURN = auto()
    SUMMARY = auto()  # over a call, to the instruction after it
    DETOUR = auto()  # into the code that ptxas adds for a warp that has diverged


class Edge(NamedTuple):
    target: int
    kind: EdgeKind


class Summary(NamedTuple):
    """What a call that was not expanded may run."""

    blocks: frozenset[int]


class Frame(NamedTuple):
    """A call that has not returned."""

    callee: int  # its first block
    caller: int  # the block that ends with the call


Stack = tuple[Frame, ...]


class _OverBudget(Exception):
    pass


def expand(layout: Blocks) -> Expansion:
    @cache
    def is_leaf(callee: int) -> bool:
        jumps = map(layout.endings.get, layout.reached_from([callee], into_calls=False))
        return not any(jump and is_call(jump) and layout.targets(jump) for jump in jumps)

    for is_always_copied in (lambda _callee: True, is_leaf, lambda _callee: False):
        try:
            return Expansion(layout, is_always_copied)
        except _OverBudget:
            continue
    raise InputError("its subroutines share too much code to follow its paths")


class Expansion:
    def __init__(self, layout: Blocks, is_always_copied: Callable[[int], bool]) -> None:
        self.blocks: list[int] = [-1]
        self.stacks: list[Stack] = [()]
        self.edges: list[list[Edge]] = []
        self.summaries: dict[int, Summary] = {}
        self._layout, self._is_always_copied = layout, is_always_copied
        self._budget = _FREE_NODES + _NODES_PER_BLOCK * layout.count
        self._nodes: dict[tuple[Stack, int], int] = {}
        self._first_callers: dict[int, int] = {}
        self._summary_of: dict[tuple[int, ...], Summary] = {}
        self._returns: dict[Stack, list[int]] = {}
        self._recursions: list[tuple[Stack, Edge]] = []

        for node, _ in enumerate(self.blocks):  # which grows meanwhile
            self.edges.append(self._edges_from(node))
        for stack, back in self._recursions:
            for leaving in self._returns.get(stack, ()):
                if back not in self.edges[leaving]:
                    self.edges[leaving].append(back)

    def _edge(self, stack: Stack, block: int, kind: EdgeKind) -> list[Edge]:
        """There is none past the function's end."""
        if not 0 <= block < self._layout.count:
            return []
        node = self._nodes.get((stack, block))
        if node is None:
            node = self._nodes[stack, block] = len(self.blocks)
            if node > self._budget:
                raise _OverBudget
            self.blocks.append(block)
            self.stacks.append(stack)
        return [Edge(node, kind)]

    def _edges_from(self, node: int) -> list[Edge]:
        stack, block = self.stacks[node], self.blocks[node]
        jump = self._layout.endings.get(block)
        if jump is None:
            return self._edge(stack, block + 1, EdgeKind.FALL_THROUGH)
        edges: list[Edge] = []
        flow, test = flow_of(jump), warp_test_of(jump)
        calls = flow is Flow.CALL and is_call(jump)
        if flow is Flow.RETURN:
            if stack:
                edges = self._edge(stack[:-1], stack[-1].caller + 1, EdgeKind.RETURN)
                self._returns.setdefault(stack, []).append(node)
        elif calls:
            edges = self._call(node, jump)
        elif jump.targets:
            kind = EdgeKind.INDIRECT if flow is Flow.INDIRECT else EdgeKind.TAKEN
            if test is WarpTest.DIVERGED:
                kind = EdgeKind.DETOUR
            for target in dict.fromkeys(self._layout.targets(jump)):
                edges += self._edge(stack, target, kind)

        calls_elsewhere = calls and (not jump.targets or jump.is_indirect_call)
        if calls_elsewhere or may_fall_through(jump):
            is_detour = test is WarpTest.CONVERGED and not jump.is_predicated
            kind = EdgeKind.DETOUR if is_detour else EdgeKind.FALL_THROUGH
            edges += self._edge(stack, block + 1, kind)
        return edges

    def _call(self, node: int, call: Instruction) -> list[Edge]:
        stack, block, layout = self.stacks[node], self.blocks[node], self._layout
        open_callees = [frame.callee for frame in stack]
        callees = layout.targets(call)
        if calls_local_pointer(call) and not set(callees).isdisjoint(open_callees):
            callees = [layout.at(target) for target in call.targets]

        edges: list[Edge] = []
        stepped_over = []
        for callee in callees:
            if callee in open_callees:
                outer = stack[: open_callees.index(callee) + 1]
                for back in self._edge(stack, block + 1, EdgeKind.RETURN):
                    self._recursions.append((outer, back))
                edges += self._edge(outer, callee, EdgeKind.CALL)
            elif self._first_callers.setdefault(callee, block) == block or (
                self._is_always_copied(callee)
            ):
                edges += self._edge((*stack, Frame(callee, block)), callee, EdgeKind.CALL)
            else:
                stepped_over.append(callee)
        if key := tuple(stepped_over):
            if key not in self._summary_of:
                self._summary_of[key] = Summary(layout.reached_from(key))
            self.summaries[node] = self._summary_of[key]
            edges += self._edge(stack, block + 1, EdgeKind.SUMMARY)
        return edges
