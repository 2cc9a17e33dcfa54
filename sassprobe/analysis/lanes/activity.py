"""Which threads run an instruction for sure, and how many of a warp can run it together."""

from __future__ import annotations

from functools import reduce
from operator import and_, or_
from typing import NamedTuple, Protocol

from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.cfg import ENTRY
from sassprobe.analysis.lanes.threads import NO_LIMIT, PredicateMask, Quota, Threads, Uniformity
from sassprobe.analysis.paths import Paths
from sassprobe.analysis.ssa import Site, Ssa
from sassprobe.sass.operands import Operand


class Predicates(Protocol):
    def predicate(self, site: Site, operand: Operand | None) -> PredicateMask: ...

    def taken(self, node: int) -> PredicateMask: ...

    def entering(self, node: int) -> int: ...


class Running(NamedTuple):
    """The masks have a bit for each thread."""

    may: int
    surely: int  # at least once, if the choices that the whole block makes lead there
    quota: Quota = NO_LIMIT
    assumptions: Assumption = Assumption.NONE

    def where(self, condition: PredicateMask) -> Running:
        is_for_all = condition.uniformity is Uniformity.BLOCK and not self.may & condition.must
        return Running(
            self.may & condition.may,
            self.surely & (condition.may if is_for_all else condition.must),
            self.quota.both(condition.if_true),
            self.assumptions | condition.assumptions if condition.assumptions else self.assumptions,
        )


class Activity:
    def __init__(self, ssa: Ssa, paths: Paths, threads: Threads) -> None:
        self._ssa, self._dominators, self._forest = ssa, paths.dominators, paths.forest
        self._paths, self._threads = paths, threads
        self._known = {ENTRY: Running(threads.running, threads.running)}

    def at(self, site: Site, lanes: Predicates) -> Running:
        may = lanes.entering(site.node)
        pending = [site.node]
        while pending:
            node = pending[-1]
            if node in self._known:
                pending.pop()
            elif missing := [step for step in self._needed_for(node) if step not in self._known]:
                pending += missing
            else:
                self._known[node] = self._entering(node, lanes)
        guard = lanes.predicate(site, self._ssa.operations[site.number].guard)
        return self._known[site.node]._replace(may=may).where(guard)

    def _needed_for(self, node: int) -> list[int]:
        parent = self._dominators.parent[node]
        return (
            [parent] if self._paths.always_follows(node) else [parent, *self._paths.arriving(node)]
        )

    def _entering(self, node: int, lanes: Predicates) -> Running:
        loop = self._forest.innermost.get(node)
        if loop and len(loop.headers) > 1 and node in loop.headers:
            return Running(lanes.entering(node), 0)
        parent, predecessors = self._dominators.parent[node], self._paths.arriving(node)
        above = self._known[parent]
        if self._paths.always_follows(node):
            return above if self._is_on_one_trip(parent, node) else above._replace(quota=NO_LIMIT)
        edges = [edge for p in predecessors if (edge := self._along(p, node, lanes)).may]
        if len(edges) < 2:
            return edges[0] if edges else Running(0, 0)
        # The block's choices may lead along any one of the edges, and leave the others empty.
        has_choices = any(lanes.taken(branch).open for branch in self._paths.branches_above(node))
        quota = reduce(Quota.either, (edge.quota for edge in edges))
        if self._is_on_one_trip(parent, node):
            quota = quota.both(above.quota)
        return Running(
            reduce(or_, (edge.may for edge in edges)),
            reduce(and_ if has_choices else or_, (edge.surely for edge in edges)),
            quota,
            reduce(or_, (edge.assumptions for edge in edges)),
        )

    def _is_on_one_trip(self, earlier: int, later: int) -> bool:
        """Otherwise threads that passed the first node one by one may be at the second together."""
        loop = self._forest.innermost.get(earlier)
        return loop is None or later in loop.nodes

    def _along(self, node: int, successor: int, lanes: Predicates) -> Running:
        running, is_taken = self._known[node], self._paths.is_taken(node, successor)
        if successor not in self._paths.successors[node]:
            return Running(0, 0)
        if is_taken is not None and running.may:
            taken = lanes.taken(node)
            running = running.where(taken if is_taken else self._threads.negated(taken))
        elif len(self._paths.successors[node]) > 1:
            is_for_all = self._threads.uniformity_of(lanes.taken(node)) is Uniformity.BLOCK
            running = running if is_for_all else running._replace(surely=0)
        if self._is_on_one_trip(node, successor):
            return running
        loop = self._forest.innermost[node]
        while loop.parent and successor not in loop.parent.nodes:
            loop = loop.parent
        return running._replace(quota=self._known.get(loop.headers[0], Running(0, 0)).quota)
