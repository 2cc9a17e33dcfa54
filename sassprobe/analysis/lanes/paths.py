"""Which branches decide the path by which a thread arrives, and where parted threads meet again."""

from __future__ import annotations

import heapq
from typing import NamedTuple

from sassprobe.analysis.blocks import flow_of
from sassprobe.analysis.cfg import Graph, reach
from sassprobe.analysis.dominators import Dominators
from sassprobe.analysis.loops import Forest, Loop
from sassprobe.sass.kinds import Flow


class DivergentRegion(NamedTuple):
    """What follows if threads go different ways at a branch."""

    nodes: frozenset[int]  # those that some run while others, which have not exited, do not
    reconvergence: int | None  # where they are together again, if they ever are


class Paths:
    def __init__(self, graph: Graph, dominators: Dominators, forest: Forest) -> None:
        self._graph, self._dominators, self._forest = graph, dominators, forest
        self.successors, self.usual = graph.usual_successors, graph.usual
        self._arriving: dict[int, list[int]] = {}
        self._deciding: dict[int, list[int]] = {}

    def arriving(self, node: int) -> list[int]:
        """The predecessors that lead forward into it."""
        if node not in self._arriving:
            is_back_edge = self._forest.is_back_edge
            forward = [p for p in self._graph.predecessors[node] if not is_back_edge(p, node)]
            usual = [p for p in forward if p in self.usual and node in self.successors[p]]
            self._arriving[node] = usual or forward
        return self._arriving[node]

    def only_exits(self, node: int) -> bool:
        graph = self._graph
        while (jump := graph.jump(node)) and len(graph.spans[node]) == 1:
            following = graph.successors[node]
            if (
                flow_of(jump) is not Flow.JUMP
                or len(following) != 1
                or node in self._forest.innermost
            ):
                return flow_of(jump) in (Flow.EXIT, Flow.TRAP) and not following
            node = following[0]
        return False

    def deciding(self, node: int) -> list[int]:
        """The branches whose sides meet no sooner than at this node."""
        if node not in self._deciding:
            top, between, pending = self._dominators.parent[node], {node}, [node]
            while pending:
                if (each := pending.pop()) != top:
                    pending += (p for p in self.arriving(each) if p not in between)
                    between.update(pending)
            order = sorted(between, key=self._forest.position.__getitem__, reverse=True)
            passes = {node: 0}  # for each one, as bits, the others that lie on all its paths
            deciding = []
            for bit, each in enumerate(order[1:]):
                ahead = [passes[s] for s in self.successors[each] if s in passes]
                common = ahead[0] if ahead else 0
                for other in ahead[1:]:
                    common &= other
                if len(ahead) > 1 and not common:
                    deciding.append(each)
                passes[each] = common | 1 << bit
            self._deciding[node] = deciding
        return self._deciding[node]

    def _never_rejoins(self, node: int, successor: int) -> bool:
        """Whether this edge leads only to code of its own, and then to the end."""
        frontier = self._dominators.frontiers.get(successor, set()) - {successor}
        return self.arriving(successor) == [node] and all(map(self.only_exits, frontier))

    def divergent_region(self, branch: int) -> DivergentRegion:
        """Follow all sides in order, until only one place is left that threads can be in."""
        forest, successors = self._forest, self.successors
        apart: set[int] = set()
        waiting: list[tuple[float, int]] = []  # a loop's end comes just after its last node
        ends: dict[float, Loop] = {}

        def step(node: int, sides: list[int]) -> None:
            for side in sides:
                place: tuple[float, int] = forest.position[side], side
                if forest.is_back_edge(node, side):
                    place = self._end_of(forest.innermost[side]), side
                    ends[place[0]] = forest.innermost[side]
                if place not in waiting:
                    heapq.heappush(waiting, place)

        sides = [side for side in successors[branch] if not self.only_exits(side)]
        if len(sides) < 2:
            return DivergentRegion(frozenset(), None)
        if all(self._never_rejoins(branch, side) for side in sides):
            return DivergentRegion(frozenset(reach(sides, successors)), None)
        step(branch, sides)
        while len(waiting) > 1:
            position, node = heapq.heappop(waiting)
            if position in ends:  # some go round again, while others have left
                apart |= ends[position].nodes
                edges = [(a, b) for a, b in ends[position].exits if b in successors[a]]
            else:
                apart.add(node)
                edges = [(node, side) for side in successors[node]]
            edges = [edge for edge in edges if not self.only_exits(edge[1])]
            rejoining = [edge for edge in edges if not self._never_rejoins(*edge)]
            for source, side in edges:
                if (source, side) in rejoining or any(side == each for _, each in waiting):
                    step(source, [side])
                else:
                    apart |= reach([side], successors)
        return DivergentRegion(frozenset(apart), waiting[0][1] if waiting else None)

    def _end_of(self, loop: Loop) -> float:
        last = max(map(self._forest.position.__getitem__, loop.nodes))
        return last + 1 / (1 + sum(1 for _ in loop.outwards()))
