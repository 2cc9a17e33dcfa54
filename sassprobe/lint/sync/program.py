"""A function cut down to its events, and to the instructions and branches that they depend on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from sassprobe.analysis.blocks import flow_of
from sassprobe.analysis.body import Body
from sassprobe.analysis.cfg import ENTRY, EdgeKind, beyond
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Site, UnknownEffects
from sassprobe.lint.sync.events import (
    BulkAccess,
    Event,
    ThreadAccess,
    ignores_guard,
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
        # Each node's instructions that matter, from the last, with their results that are needed.
        self._kept: dict[int, list[tuple[int, tuple[int, ...]]]] = {}
        self._event_inputs = {n: self._inputs_of(self._operations[n], e) for n, e in events.items()}
        self.live: dict[int, frozenset[int]] = {}  # the registers needed on entering each node
        self._branches: set[int] = set()  # those whose sides lead to different things

        self._with_events = {node for number in events for node in self._graph.copies[number]}
        stale = set(self._with_events)
        while True:
            self._slice(stale)
            known = set(self._branches)
            self._targets = self._find_targets()
            if not (stale := self._branches - known):
                break
        self._ways: dict[int, list[Way]] = {}
        self.steps = {node: self._steps_in(node) for node in self._kept}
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
        return node == END or self.body.paths.only_exits(node)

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
        if jump is None:
            return [Way(target, target, None) for target, _ in edges]
        usual = [edge for edge in edges if edge.kind is not EdgeKind.DETOUR] or edges
        is_a_table = sum(edge.kind is not EdgeKind.FALL_THROUGH for edge in usual) > 1
        is_decided = bool(self.conditions(node)) and not is_a_table
        ways = [
            Way(target, target, kind is not EdgeKind.FALL_THROUGH if is_decided else None)
            for target, kind in usual
        ]
        if flow_of(jump) is Flow.EXIT:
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
        for way in self._edges[node]:
            live.update(self.live.get(way.successor, ()))
        span, operations, event_inputs = (
            self._graph.spans[node],
            self._operations,
            self._event_inputs,
        )
        if node in self._branches and span:
            live.update(operations[span[-1]].reads or ())
        kept = self._kept[node] = []
        for number in reversed(span) if live or node in self._with_events else ():
            operation = operations[number]
            if operation.writes is None:
                if live or number in event_inputs:
                    raise UnknownEffects(operation, number)
            elif number in event_inputs or not live.isdisjoint(operation.writes):
                kept.append((number, self._step_back(number, operation.writes, live)))
        return frozenset(live)

    def _step_back(self, number: int, writes: tuple[int, ...], live: set[int]) -> tuple[int, ...]:
        """Its results to compute. `live` changes from what is needed after it to before it."""
        operation, event = self._operations[number], self.events.get(number)
        results = tuple(live.intersection(writes))
        if not operation.guard:
            live.difference_update(results)
        elif operation.guard.register is not None and not ignores_guard(event, operation):
            live.add(operation.guard.register)
        if event:
            live.update(self._event_inputs[number])
            if isinstance(event, MBarrier) and event.action is not MBarrierAction.INITIALISE:
                return ()  # it gives its own results
        if results:
            live.update(inputs_of(operation))
        return results

    def _steps_in(self, node: int) -> list[Step]:
        steps: list[Step] = []
        for number, results in reversed(self._kept[node]):
            site, operation = Site(node, number), self._operations[number]
            if event := self.events.get(number):
                is_access = isinstance(event, ThreadAccess | BulkAccess)
                if operation.guard and not (is_access or ignores_guard(event, operation)):
                    steps.append(Guard(site, operation.guard))
                steps.append(Act(site, operation, event))
            if results:
                steps.append(Compute(site, operation, results))
        return steps

    @staticmethod
    def _inputs_of(operation: Operation, event: Event) -> list[int]:
        operands = operands_of(event, operation)
        return [r for operand in operands for r in registers_of(operand, 1, operation.mnemonic)]

    def _find_targets(self) -> dict[int, int]:
        """From each node, the first that matters. A branch matters if that is not just one."""
        kept = {ENTRY, *self._branches, *(node for node, kept in self._kept.items() if kept)}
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
                if node in targets and (node in branches or len(self._edges[node]) < 2):
                    continue
                ahead = {
                    targets[way.successor] for way in self._edges[node] if way.successor in targets
                }
                if len(ahead) > 1 and node not in branches:
                    branches.add(node)
                    if targets.setdefault(node, node) != node:
                        return branches  # what was spread from it is out of date
                    is_changing = True
                elif ahead and node not in targets:
                    targets[node] = ahead.pop()
                    is_changing = True
        return branches
