"""The loop forest.

A loop is a set of nodes that all reach one another, and its headers are those that are entered
from outside. Its inner loops are what still cycles without the edges back to its headers. So a
loop may have several back edges, several headers, and blocks anywhere in the function.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property

from sassprobe.analysis.cfg import Graph
from sassprobe.analysis.regions import Region


@dataclass(eq=False)
class Loop:
    graph: Graph
    nodes: frozenset[int]  # its inner loops' too
    headers: tuple[int, ...]
    parent: Loop | None
    children: list[Loop] = field(default_factory=list)

    @property
    def address(self) -> int:
        return min(self.graph.addresses(header).start for header in self.headers)

    @cached_property
    def region(self) -> Region:
        return Region(self.graph, self.nodes)

    @cached_property
    def latches(self) -> list[int]:
        """The nodes with an edge back to a header."""
        predecessors = (p for header in self.headers for p in self.graph.predecessors[header])
        return sorted(self.nodes.intersection(predecessors))

    @property
    def closing(self) -> int:
        """The address of its last back edge, which has the source line of the `for`."""
        ends = sorted(self.graph.addresses(latch)[-1] for latch in self.latches)

        exits = {self.graph.addresses(node)[-1] for node, _ in self.exits}
        return max(exits.intersection(ends), default=ends[0])

    @cached_property
    def exits(self) -> list[tuple[int, int]]:
        """The edges that leave it."""
        edges = ((node, to) for node in sorted(self.nodes) for to in self.graph.successors[node])
        return [(node, to) for node, to in edges if to not in self.nodes]

    def outwards(self) -> Iterator[Loop]:
        """Itself, and the loops around it."""
        loop: Loop | None = self
        while loop:
            yield loop
            loop = loop.parent


class Forest:
    def __init__(self, graph: Graph) -> None:
        self.loops: list[Loop] = []  # outer ones before their inner ones
        self.innermost: dict[int, Loop] = {}  # of each node that is in one
        # Every edge but a back edge goes forward in this order, and a loop's nodes are together.
        self.order: list[int] = []
        whole = _components(graph, set(range(len(graph))), ())
        work: list[tuple[list[int], Loop | None]] = [(part, None) for part in whole]
        while work:
            part, parent = work.pop()
            first = part[0]
            is_header = parent is not None and first in parent.headers
            if len(part) == 1 and (is_header or first not in graph.successors[first]):
                self.order.append(first)
                continue
            nodes = frozenset(part)
            headers = sorted(n for n in part if not nodes.issuperset(graph.predecessors[n]))
            loop = Loop(graph, nodes, tuple(headers or part[:1]), parent)
            self.loops.append(loop)
            self.innermost.update(dict.fromkeys(part, loop))
            if parent:
                parent.children.append(loop)
            work += ((inner, loop) for inner in _components(graph, nodes, loop.headers))
        self.position = {node: position for position, node in enumerate(self.order)}

    def is_back_edge(self, node: int, successor: int) -> bool:
        loop = self.innermost.get(successor)
        return loop is not None and successor in loop.headers and node in loop.nodes


def _components(graph: Graph, nodes: Set[int], headers: Sequence[int]) -> list[list[int]]:
    """Tarjan's, without the edges into `headers`. A component comes before those that reach it."""
    components: list[list[int]] = []
    low: dict[int, int] = {}
    stack: list[int] = []
    done = len(graph)  # higher than any place on the stack

    for root in (*headers, *sorted(nodes)):
        if root in low:
            continue
        low[root] = 0
        stack.append(root)
        path = [(root, 0, iter(graph.successors[root]))]
        while path:
            node, place, successors = path[-1]
            for successor in successors:
                if successor not in nodes or successor in headers:
                    continue
                if successor not in low:
                    low[successor] = len(stack)
                    path.append((successor, len(stack), iter(graph.successors[successor])))
                    stack.append(successor)
                    break
                low[node] = min(low[node], low[successor])
            else:
                path.pop()
                if low[node] == place:
                    components.append(stack[place:])
                    low.update(dict.fromkeys(stack[place:], done))
                    del stack[place:]
                elif path:
                    low[path[-1][0]] = min(low[path[-1][0]], low[node])
    return components
