"""The parts of a function that lie before, after or between some of its instructions.

Each takes a graph in which those instructions are marked. A predicated one may not run, so it
never closes a region.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sassprobe.analysis.cfg import ENTRY, Graph, beyond, reach
from sassprobe.sass.instruction import Instruction


class Region:
    """A set of instructions, by their addresses."""

    def __init__(self, graph: Graph, nodes: Iterable[int]) -> None:
        self._graph = graph
        self._blocks: set[int] = set()
        for node in nodes:
            if node != ENTRY:
                self._blocks.add(graph.blocks[node])
            if node in graph.summaries:
                self._blocks |= graph.summaries[node].blocks

    def __contains__(self, address: object) -> bool:
        return isinstance(address, int) and self._graph.block_at(address) in self._blocks

    def __len__(self) -> int:
        return sum(len(self._graph.addresses_of_block(block)) for block in self._blocks)

    def addresses(self) -> list[int]:
        blocks = map(self._graph.addresses_of_block, sorted(self._blocks))
        return [address for block in blocks for address in block]


def _nodes(graph: Graph, marks: Iterable[Instruction]) -> set[int]:
    nodes: set[int] = set()
    for mark in marks:
        graph.require_every_call(mark.address)
        nodes.update(graph.nodes_at(mark.address))
    return nodes


def _certain(graph: Graph, marks: Iterable[Instruction]) -> set[int]:
    return _nodes(graph, (mark for mark in marks if not mark.is_predicated))


def reachable(graph: Graph) -> Region:
    return Region(graph, range(len(graph)))


def before(graph: Graph, marks: Sequence[Instruction]) -> Region:
    reached = reach([ENTRY], graph.successors, _certain(graph, marks))
    return Region(graph, reached - _nodes(graph, marks))


def after(graph: Graph, marks: Sequence[Instruction]) -> Region:
    return Region(graph, beyond(_nodes(graph, marks), graph.successors))


def until(graph: Graph, firsts: Sequence[Instruction], lasts: Sequence[Instruction]) -> Region:
    reached = beyond(_nodes(graph, firsts), graph.successors, _certain(graph, lasts))
    return Region(graph, reached - _nodes(graph, lasts))


def between(graph: Graph, firsts: Sequence[Instruction], lasts: Sequence[Instruction]) -> Region:
    ends, certain = _nodes(graph, lasts), _certain(graph, lasts)
    forward = beyond(_nodes(graph, firsts), graph.successors, certain)
    return Region(graph, (forward & beyond(ends, graph.predecessors, certain)) - ends)
