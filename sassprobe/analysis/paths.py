"""Which branches decide the path by which a thread arrives, and where parted threads meet again."""

from __future__ import annotations

import heapq
from typing import NamedTuple

from sassprobe.analysis.blocks import flow_of, is_call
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
        self._graph, self.dominators, self.forest = graph, dominators, forest
        self.successors, self.usual = graph.usual_successors, graph.usual
        self._arriving: dict[int, list[int]] = {}
        self._deciding: dict[int, list[int]] = {}
        self._deciding_exit: dict[Loop, list[int]] = {}
        self._follows: dict[int, bool] = {}
        self._regions: dict[int, DivergentRegion] = {}

    def is_branch(self, node: int) -> bool:
        return len(self.successors[node]) > 1

    def is_taken(self, node: int, successor: int) -> bool | None:
        """Whether its jump's condition holds along an edge. None if the edge does not tell."""
        graph = self._graph
        jump, edges = graph.jump(node), graph.edges[node]
        if jump is None or jump.is_indirect_call or (is_call(jump) and not jump.targets):
            return None
        if sum(edge.target == successor for edge in edges) > 1:
            return None
        if not graph.is_jump(node, successor):
            return False
        jumps = [edge for edge in edges if graph.is_jump(node, edge.target)]
        return True if len(jumps) == 1 and len(edges) > 1 else None

    def arriving(self, node: int) -> list[int]:
        """The predecessors that lead forward into it."""
        if node not in self._arriving:
            is_back_edge = self.forest.is_back_edge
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
                or node in self.forest.innermost
            ):
                return flow_of(jump) in (Flow.EXIT, Flow.TRAP) and not following
            node = following[0]
        return False

    def _between(self, node: int) -> set[int]:
        """The nodes on the forward paths to it from its nearest dominator, with both of those."""
        top, between, pending = self.dominators.parent[node], {node}, [node]
        while pending:
            if (step := pending.pop()) != top:
                earlier = [p for p in self.arriving(step) if p not in between]
                between.update(earlier)
                pending += earlier
        return between

    def branches_above(self, node: int) -> list[int]:
        """Those on the way from its nearest dominator."""
        return [step for step in self._between(node) - {node} if self.is_branch(step)]

    def always_follows(self, node: int) -> bool:
        """Whether paths join in it, and every thread at its nearest dominator gets there."""
        if node not in self._follows:
            self._follows[node] = len(self.arriving(node)) > 1 and self._has_no_way_out(node)
        return self._follows[node]

    def _has_no_way_out(self, node: int) -> bool:
        between, innermost = self._between(node), self.forest.innermost
        around = innermost.get(self.dominators.parent[node])
        inside = set(between)
        for inner in {innermost[step] for step in between if step in innermost}:
            loops = inner.outwards()
            inside.update(*(loop.nodes for loop in loops if node not in loop.nodes))
        for step in inside - {node}:
            jump, following = self._graph.jump(step), self.successors[step]
            may_end = jump is not None and flow_of(jump) in (Flow.EXIT, Flow.TRAP)
            goes_round = (
                around
                and node in around.nodes
                and any(h != node and h in following for h in around.headers)
            )
            may_end = may_end or step in self._graph.summaries
            if may_end or goes_round or not following or not inside.issuperset(following):
                return False
        return True

    def deciding_exit(self, loop: Loop) -> list[int]:
        """The branches that decide on which trip a thread leaves a loop, and goes on."""
        if loop not in self._deciding_exit:
            exits = {node for node, target in loop.exits if not self.only_exits(target)}
            dominates = self.dominators.dominates
            skippable = {n for n in exits if not all(dominates(n, latch) for latch in loop.latches)}
            around = (
                branch
                for branch in (loop.nodes if skippable else ())
                if self.is_branch(branch) and skippable & self.divergent_region(branch).nodes
            )
            self._deciding_exit[loop] = sorted({*filter(self.is_branch, exits), *around})
        return self._deciding_exit[loop]

    def deciding_latch(self, loop: Loop) -> list[int]:
        """The branches that decide by which edge a thread comes to a header."""
        branches = {node for node in loop.nodes if self.is_branch(node)}
        for header in loop.headers if len(loop.headers) > 1 else ():
            branches.update(self.branches_above(header))
        return sorted(branches)

    def deciding(self, node: int) -> list[int]:
        """The branches whose sides meet no sooner than at this node."""
        if node not in self._deciding:
            between = self._between(node)
            order = sorted(between, key=self.forest.position.__getitem__, reverse=True)
            passes = {node: 0}  # for each one, as bits, the others that lie on all its paths
            deciding = []
            for bit, step in enumerate(order[1:]):
                ahead = [passes[s] for s in self.successors[step] if s in passes]
                common = ahead[0] if ahead else 0
                for other in ahead[1:]:
                    common &= other
                if len(ahead) > 1 and not common:
                    deciding.append(step)
                passes[step] = common | 1 << bit
            self._deciding[node] = deciding
        return self._deciding[node]

    def _never_rejoins(self, node: int, successor: int) -> bool:
        """Whether this edge leads only to code of its own, and then to the end."""
        frontier = self.dominators.frontiers.get(successor, set()) - {successor}
        return self.arriving(successor) == [node] and all(map(self.only_exits, frontier))

    def divergent_region(self, branch: int) -> DivergentRegion:
        if branch not in self._regions:
            self._regions[branch] = self._region_after(branch)
        return self._regions[branch]

    def _region_after(self, branch: int) -> DivergentRegion:
        """Follow all sides in order, until only one place is left that threads can be in."""
        forest, successors = self.forest, self.successors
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
                if (source, side) in rejoining or any(side == place for _, place in waiting):
                    step(source, [side])
                else:
                    apart |= reach([side], successors)
        return DivergentRegion(frozenset(apart), waiting[0][1] if waiting else None)

    def _end_of(self, loop: Loop) -> float:
        last = max(map(self.forest.position.__getitem__, loop.nodes))
        return last + 1 / (1 + sum(1 for _ in loop.outwards()))
