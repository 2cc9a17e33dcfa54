"""A function cut down to its events, and to the instructions and branches that they depend on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from sassprobe.analysis.blocks import flow_of
from sassprobe.analysis.body import Body
from sassprobe.analysis.cfg import ENTRY, EdgeKind, beyond
from sassprobe.analysis.lanes.paths import Paths
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Site, UnknownEffects
from sassprobe.lint.sync.events import (
    BulkAccess,
    Event,
    Poll,
    ThreadAccess,
    is_barrier,
    is_mbarrier_test,
    operands_of,
)
from sassprobe.lint.sync.symbols import inputs_of
from sassprobe.sass.effects import registers_of
from sassprobe.sass.kinds import Flow, MBarrier, MBarrierAction
from sassprobe.sass.operands import Kind, Operand
from sassprobe.sass.operation import Operation

END = -1  # in a node's place: the thread exits


class Compute(NamedTuple):
    site: Site
    operation: Operation
    registers: tuple[int, ...]  # the results that are needed


class Act(NamedTuple):
    site: Site
    operation: Operation
    event: Event


class Guard(NamedTuple):
    """Threads for which it is false step over the next step, as if they had branched."""

    site: Site
    predicate: Operand


Step = Compute | Act | Guard


class Way(NamedTuple):
    """A way out of a node."""

    target: int  # the next node that matters, or END
    successor: int  # the graph's own next node, or END
    is_taken: bool | None  # None if the jump has no predicate that decides it


class Program:
    def __init__(
        self, body: Body, events: Mapping[int, Event], stores: Iterable[int], has_every_return: bool
    ) -> None:
        """Without every return, threads go on past those that do not matter."""
        self.body, self.events, self._has_every_return = body, events, has_every_return
        self._graph, self._operations = body.graph, body.operations
        storing = (site.node for number in stores for site in body.ssa.sites(number))
        # A return matters where it comes before a store, or cuts short a loop with a barrier.
        self.return_matters = {*beyond(storing, self._graph.predecessors)}.union(
            *(loop.nodes for loop in self.loops_with_barriers)
        )
        self._order = [node for node in body.forest.order if node in self._graph.usual]
        self._edges = {node: self._edges_from(node) for node in self._order}
        self.steps: dict[int, list[Step]] = {}
        self.live: dict[int, frozenset[int]] = {}  # the registers needed on entering each node
        self._branches: set[int] = set()  # those whose sides lead to different things

        stale = {node for number in events for node, _ in body.ssa.sites(number)}
        while True:
            self._slice(stale)
            known = set(self._branches)
            self._targets = self._find_targets()
            if not (stale := self._branches - known):
                break
        self._ways: dict[int, list[Way]] = {}
        self.size = sum(map(len, self.steps.values())) + len(self._branches)

    @cached_property
    def loops_with_barriers(self) -> set[Loop]:
        barriers = (number for number, event in self.events.items() if is_barrier(event))
        nodes = (site.node for number in barriers for site in self.body.ssa.sites(number))
        loops = filter(None, map(self.body.forest.innermost.get, nodes))
        return {outer for loop in loops for outer in loop.outwards()}

    @property
    def may_trap(self) -> bool:
        """Then threads that would have trapped go another way instead."""
        return any(node not in self._targets for node in self._order)

    def ways(self, node: int) -> list[Way]:
        """There are none if every path from here traps or spins."""
        if node not in self._ways:
            edges = (way for way in self._edges[node] if way.successor in self._targets)
            ways = [way._replace(target=self._targets[way.successor]) for way in edges]
            self._ways[node] = ways if node in self._branches else ways[:1]
        return self._ways[node]

    def conditions(self, node: int) -> list[Operand]:
        """The predicates that must all hold for a node's jump to be taken."""
        jump = self._operations[self._graph.spans[node][-1]]
        return [o for o in (jump.guard, *jump.operands) if o and o.kind is Kind.PREDICATE]

    def only_exits(self, node: int) -> bool:
        return node == END or self._paths.only_exits(node)

    @cached_property
    def _paths(self) -> Paths:
        return Paths(self._graph, self.body.dominators, self.body.forest)

    def is_retried(self, node: int, index: int) -> bool:
        """Whether a test of an mbarrier is a wait: some path leads straight to another test."""
        pending: list[tuple[int, Iterable[Step]]] = [
            (node, islice(self.steps[node], index + 1, None))
        ]
        seen: set[int] = set()
        while pending:
            node, steps = pending.pop()
            event = next((step.event for step in steps if isinstance(step, Act)), None)
            if is_mbarrier_test(event):
                return True
            targets = {way.target for way in self.ways(node)} - seen - {END} if not event else set()
            pending += ((target, self.steps.get(target, [])) for target in targets)
            seen |= targets
        return False

    def _edges_from(self, node: int) -> list[Way]:
        edges, jump = self._graph.edges[node], self._graph.jump(node)
        usual = [edge for edge in edges if edge.kind is not EdgeKind.DETOUR] or edges
        is_a_table = sum(edge.kind is not EdgeKind.FALL_THROUGH for edge in usual) > 1
        is_decided = bool(jump and self.conditions(node)) and not is_a_table
        ways = [
            Way(target, target, kind is not EdgeKind.FALL_THROUGH if is_decided else None)
            for target, kind in usual
        ]
        if jump and flow_of(jump) is Flow.EXIT:
            ways.append(Way(END, END, True if is_decided else None))
        if len(ways) > 1 and not (self._has_every_return or node in self.return_matters):
            return [way for way in ways if not self.only_exits(way.successor)] or ways[:1]
        return ways

    def _slice(self, stale: set[int]) -> None:
        """Liveness, in which only what leads to an event or to a branch that matters is a use."""
        while stale:
            for node in reversed(self._order):
                if node in stale:
                    stale.remove(node)
                    live = self._slice_node(node)
                    if live != self.live.get(node, frozenset()):
                        self.live[node] = live
                        stale.update(self._graph.predecessors[node])
            stale.intersection_update(self._order)

    def _slice_node(self, node: int) -> frozenset[int]:
        live: set[int] = set()
        live.update(*(self.live.get(way.successor, ()) for way in self._edges[node]))
        span = self._graph.spans[node]
        steps: list[Step] = []
        if node in self._branches and span:
            live.update(self._operations[span[-1]].reads or ())
        for number in reversed(span):
            operation = self._operations[number]
            is_needed = operation.writes is None or not live.isdisjoint(operation.writes)
            if number in self.events or (live and is_needed):
                steps += reversed(self._steps_of(Site(node, number), live))
        self.steps[node] = steps[::-1]
        return frozenset(live)

    def _steps_of(self, site: Site, live: set[int]) -> list[Step]:
        """It also changes `live` from what is needed after the instruction to before it."""
        operation, event = self._operations[site.number], self.events.get(site.number)
        if operation.writes is None:
            raise UnknownEffects(operation, site.number)
        steps: list[Step] = []
        results = tuple(live.intersection(operation.writes))
        if not operation.guard:
            live.difference_update(results)
        elif not isinstance(event, Poll):
            live.update(self._registers(operation, [operation.guard]))
        if event:
            if operation.guard and not isinstance(event, ThreadAccess | BulkAccess | Poll):
                steps.append(Guard(site, operation.guard))
            steps.append(Act(site, operation, event))
            live.update(self._registers(operation, operands_of(event, operation)))
        gives_its_own = (
            isinstance(event, MBarrier) and event.action is not MBarrierAction.INITIALISE
        )
        if results and not gives_its_own:
            steps.append(Compute(site, operation, results))
            live.update(inputs_of(operation))
        return steps

    @staticmethod
    def _registers(operation: Operation, operands: Iterable[Operand]) -> list[int]:
        return [r for operand in operands for r in registers_of(operand, 1, operation.mnemonic)]

    def _find_targets(self) -> dict[int, int]:
        """From each node, the first that matters. A branch matters if that is not just one."""
        kept = {ENTRY, *self._branches, *(node for node, steps in self.steps.items() if steps)}
        while True:
            kept |= self._headers_around(kept)
            targets = {END: END} | {node: node for node in kept}
            found = self._spread(targets) - self._branches
            if not found:
                return targets
            self._branches |= found
            kept |= found

    def _headers_around(self, nodes: Iterable[int]) -> set[int]:
        """Trips are counted at the headers."""
        loops = set(filter(None, map(self.body.forest.innermost.get, nodes)))
        return {header for inner in loops for loop in inner.outwards() for header in loop.headers}

    def _spread(self, targets: dict[int, int]) -> set[int]:
        """Fills in the other nodes' targets, and returns the branches that have several."""
        branches: set[int] = set()
        is_changing = True
        while is_changing:
            is_changing = False
            for node in reversed(self._order):
                successors = (way.successor for way in self._edges[node])
                ahead = {targets[successor] for successor in successors if successor in targets}
                if len(ahead) > 1 and node not in branches:
                    branches.add(node)
                    if targets.setdefault(node, node) != node:
                        return branches  # what was spread from it is out of date
                    is_changing = True
                elif ahead and node not in targets:
                    targets[node] = ahead.pop()
                    is_changing = True
        return branches
