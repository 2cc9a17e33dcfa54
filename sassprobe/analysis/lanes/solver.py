"""What a register holds in each thread of a block, found by following its definitions backwards.

The answers hold at every trip of every loop, for the threads that get there.
"""

from __future__ import annotations

from functools import partial, reduce
from typing import TYPE_CHECKING

from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.cfg import ENTRY, EdgeKind
from sassprobe.analysis.lanes import merging
from sassprobe.analysis.lanes.activity import Activity
from sassprobe.analysis.lanes.domain import (
    STEPPED_APART,
    AbstractValue,
    Apart,
    Cause,
    Packed,
    Unknown,
    Unset,
    Word,
    resting_on,
    undecided_by,
    uniformity_of,
)
from sassprobe.analysis.lanes.evaluation import Evaluation
from sassprobe.analysis.lanes.fixed_point import FixedPoint
from sassprobe.analysis.lanes.interpreter import Reader
from sassprobe.analysis.lanes.queries import Active, Query, Source, Taken, Unguarded
from sassprobe.analysis.lanes.threads import PredicateMask, Threads, Uniformity
from sassprobe.analysis.lanes.values import Value, constant, unknown
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.paths import Paths
from sassprobe.analysis.ssa import Entry, Guard, Phi, Site, Ssa, Written, opposite
from sassprobe.sass.function import Function
from sassprobe.sass.kinds import Branch, Collective, WarpTest
from sassprobe.sass.launch import Block
from sassprobe.sass.operands import STACK_POINTER, Kind, Operand, is_predicate, is_uniform

if TYPE_CHECKING:
    from sassprobe.analysis.access_costs import Figure


class Lanes(FixedPoint):
    """A `Value` that it hands out has an unknown part and a case that each warp agrees on."""

    evaluation = Evaluation

    def __init__(
        self,
        ssa: Ssa,
        paths: Paths,
        block: Block,
        function: Function,
        assumptions: Assumption = Assumption.NONE,
    ) -> None:
        """`assumptions` are those of every answer."""
        super().__init__()
        self.threads, self.function, self.assumptions = Threads.of(block), function, assumptions
        self.ssa, self.paths = ssa, paths
        self.dominators, self.forest = paths.dominators, paths.forest
        self.has_collectives = Collective in ssa.kinds
        self.constants = function.given_constants()
        self.specials: dict[str, int] = {}  # the special registers whose values are given
        self.figures: dict[object, Figure | Unknown | None] = {}  # of accesses, once worked out
        self.activity = Activity(ssa, paths, self.threads)

    def address(self, site: Site, operand: Operand) -> Word:
        """Its low 32 bits."""
        reader = SiteReader(self, site, self.ssa.guard(site))
        address = self._handed_out(self._solve(lambda: reader.address(operand, site.number)), site)
        assert not isinstance(address, PredicateMask)
        return address

    def value(self, site: Site, register: int) -> AbstractValue:
        """Just before an instruction."""
        reader = SiteReader(self, site, self.ssa.guard(site))
        return self._handed_out(self._solve(lambda: reader.register(register)), site)

    def operand(self, site: Site, operand: Operand) -> Word:
        """The low word of a source, apart from its sign."""
        reader, unsigned = SiteReader(self, site, self.ssa.guard(site)), operand._replace(sign="")
        held = self._handed_out(self._solve(lambda: reader.value(unsigned, site.number)), site)
        assert not isinstance(held, PredicateMask)
        return held

    def _handed_out(self, held: AbstractValue, site: Site) -> AbstractValue:
        held = resting_on(held, self.assumptions)
        if isinstance(held, Value) and held.uniformity is Uniformity.LANE:
            return Apart(Cause(site.number, STEPPED_APART), value=held)
        return held

    def is_same_in_warp(self, access: Site) -> bool:
        address = self.address(access, self.ssa.operations[access.number].addresses[-1])
        return uniformity_of(address, self.threads) is not Uniformity.LANE

    def predicate(self, site: Site, operand: Operand | None) -> PredicateMask:
        if operand is None:
            return self.threads.true
        mask = self._solve(lambda: SiteReader(self, site, None).predicate(operand))
        return resting_on(mask, self.assumptions)

    def taken(self, node: int) -> PredicateMask:
        """For which threads the jump that ends a node is taken."""
        return resting_on(self._solve(lambda: self._mask(Taken(node))), self.assumptions)

    def entering(self, node: int) -> int:
        """The threads that may reach a node."""
        # From the top down, so that widening one loop does not undo the work on those before it.
        above = [node]
        while above[-1] != ENTRY and Active(above[-1]) not in self._answers:
            above.append(self.dominators.parent[above[-1]])
        masks = [self._solve(partial(self._mask, Active(step))) for step in reversed(above)]
        return masks[-1].may

    def running(self, site: Site) -> int:
        """The threads that may run an instruction."""
        guard = self.ssa.operations[site.number].guard
        return self.entering(site.node) & self.predicate(site, guard).may

    def most_lanes(self, site: Site) -> int:
        """The most of a warp that can run it together, by the tests that lie on all its paths."""
        mask, node = self.predicate(site, self.ssa.operations[site.number].guard), site.node
        may, most = mask.may & self.threads.running, mask.if_true.most
        while node != ENTRY:
            above = self.dominators.parent[node]
            is_edge = self.paths.arriving(node) == [above]
            if is_edge and (is_taken := self.paths.is_taken(above, node)) is not None:
                mask = self.taken(above) if is_taken else self.threads.negated(self.taken(above))
                loop = self.forest.innermost.get(above)
                may &= mask.may
                # Lanes that leave a loop one by one may go on together.
                most = min(most, mask.if_true.most) if not loop or site.node in loop.nodes else most
            node = above
        return min(most, self.threads.most_in_a_warp(may))

    def surely_running(self, site: Site) -> int:
        """The threads that run it at least once, if the whole block's choices lead there."""
        return self.activity.at(site, self).surely

    def seen_from(self, node: int, definition: Source) -> AbstractValue:
        """Threads that left a loop at different times took different values with them."""
        held = self._answer(definition)
        if not self.forest.loops or (origin := definition.node) == node:
            return held
        loop = self.forest.innermost.get(origin)
        while loop and node not in loop.nodes and not merging.is_fixed(held):
            choice = self._widest(self.paths.deciding_exit(loop), definition.register)
            held = merging.at_any_time(held, choice, self._start(loop.headers[0]))
            loop = loop.parent
        return held

    def _mask(self, query: Query) -> PredicateMask:
        mask = self._answer(query)
        assert isinstance(mask, PredicateMask)
        return mask

    def _start(self, node: int) -> int:
        return self.ssa.graph.spans[node].start

    def _widest(self, branches: list[int], register: int) -> Uniformity:
        """Among which threads all these branches go alike, as far as a register can tell."""
        masks = (self._mask(Taken(branch)) for branch in branches)
        widest = max(map(self.threads.uniformity_of, masks), default=Uniformity.BLOCK)
        return min(widest, Uniformity.WARP) if is_uniform(register) else widest

    def _work_out(self, query: Query) -> AbstractValue:
        if isinstance(query, Written):
            return self._written(query)
        if isinstance(query, Unguarded):
            return self._result(query.site, query.register, self.ssa.guard(query.site))
        if isinstance(query, Active):
            return self._active(query.node)
        if isinstance(query, Taken):
            return self._taken(query.node)
        if isinstance(query, Entry):
            return self._at_entry(query.register)
        loop = self.forest.innermost.get(query.node)
        if loop is None or query.node not in loop.headers:
            return self._merged(query)
        return self._at_header(query)

    def _at_entry(self, register: int) -> AbstractValue:
        if is_predicate(register):
            return self.threads.unknown(Uniformity.LANE, is_guess=True)
        if is_uniform(register) or register == STACK_POINTER:
            return unknown(Uniformity.WARP)
        if self.function.is_kernel:
            return Unset(Cause(0, "was never set, from the start"))
        return Unknown(Cause(0, "is an argument of the function, which starts"))

    def _result(self, site: Site, register: int, guard: Guard | None) -> AbstractValue:
        operation = self.ssa.operations[site.number]
        return SiteReader(self, site, guard).result(operation, site.number, register)

    def _written(self, written: Written) -> AbstractValue:
        site, register = written
        operation = self.ssa.operations[site.number]
        if not operation.guard or operation.writes is None:
            return self._result(site, register, None)
        condition = SiteReader(self, site, None).predicate(operation.guard)
        kept = SiteReader(self, site, opposite(self.ssa.guard(site))).register(register)
        new = self._answer(Unguarded(site, register))
        return merging.select(condition, new, kept, site.number, self.threads)

    def _merged(self, phi: Phi) -> AbstractValue:
        """Over the edges that lead forward into a node."""
        node, register, number = phi.node, phi.register, self._start(phi.node)
        sources = {p: self.ssa.leaving(p, register) for p in self.paths.arriving(node)}
        arrived: dict[int, AbstractValue] = {}
        for predecessor in sorted(sources):  # the shortest way first
            arrived[predecessor] = held = self.seen_from(node, sources[predecessor])
            if isinstance(held, Unknown) and not isinstance(held, Unset | Packed):
                return merging.renewed(held)
        options = list(arrived.values())
        if not options:
            return self._at_entry(register)
        if len(set(sources.values())) == 1:
            return options[0]
        if sum(not isinstance(option, Unset) for option in options) < 2:
            return merging.one_of(options, Uniformity.BLOCK, number, self.threads)
        branches = self.paths.deciding(node)
        choice = self._widest(branches, register)
        deciding = [self._mask(Taken(branch)) for branch in branches]
        if choice is Uniformity.LANE and not any(mask.open for mask in deciding):
            by_thread = [(self._along(p, node), held) for p, held in arrived.items()]
            return merging.by_thread(by_thread, number, self.threads)
        is_data = any(mask.is_data for mask in deciding)
        return merging.one_of(options, choice, number, self.threads, is_data)

    def _at_header(self, phi: Phi) -> AbstractValue:
        return self._trial(phi)

    def _entering_loop(self, phi: Phi) -> AbstractValue:
        return merging.renewed(self._merged(phi))

    def _around_loop(self, phi: Phi, trial: AbstractValue) -> AbstractValue:
        if isinstance(trial, Unknown) and not isinstance(trial, Unset | Packed):
            return trial
        node, register = phi.node, phi.register
        loop = self.forest.innermost[node]
        latches = [p for p in self.ssa.graph.predecessors[node] if p in loop.nodes]
        returning = {self.ssa.leaving(latch, register): latch for latch in latches}
        options = [trial, self._merged(phi)]
        options += (self.seen_from(latch, definition) for definition, latch in returning.items())
        has_choice = len(returning) > 1 or len(loop.headers) > 1
        choice = self._choice_of_latch(loop, register) if has_choice else Uniformity.BLOCK
        return merging.renewed(merging.one_of(options, choice, self._start(node), self.threads))

    def _choice_of_latch(self, loop: Loop, register: int) -> Uniformity:
        return self._widest(self.paths.deciding_latch(loop), register)

    def _given_up(self, phi: Phi, trial: AbstractValue) -> AbstractValue:
        return merging.given_up(trial, self._start(phi.node), self.threads)

    def _active(self, node: int) -> PredicateMask:
        """Threads that enter a loop by one of its headers may get to the others."""
        if self.paths.always_follows(node):
            return self._mask(Active(self.dominators.parent[node]))
        loop = self.forest.innermost.get(node)
        mask = self.threads.running if node == ENTRY else 0
        for entrance in loop.headers if loop and node in loop.headers else [node]:
            for predecessor in self.paths.arriving(entrance):
                mask |= self._along(predecessor, entrance)
        return PredicateMask(mask, mask)

    def _along(self, node: int, successor: int) -> int:
        """The threads that may take an edge."""
        mask = self._mask(Active(node)).may
        is_taken = self.paths.is_taken(node, successor) if mask else None
        if is_taken is None:
            return mask
        taken = self._mask(Taken(node))
        return mask & (taken.may if is_taken else ~taken.must)

    def _taken(self, node: int) -> PredicateMask:
        graph, threads = self.ssa.graph, self.threads
        site = Site(node, graph.spans[node][-1])
        jump, reader = self.ssa.operations[site.number], SiteReader(self, site, None)
        test = jump.kind.test if isinstance(jump.kind, Branch) else None
        if test is WarpTest.DIVERGED:
            return threads.false
        conditions = [o for o in (jump.guard, *jump.operands) if o and o.kind is Kind.PREDICATE]
        mask = reduce(threads.both, map(reader.predicate, conditions), threads.true)
        if test is WarpTest.ANY:
            return threads.unknown(min(threads.uniformity_of(mask), Uniformity.WARP))
        ways = {edge.target for edge in graph.edges[node] if edge.kind is not EdgeKind.FALL_THROUGH}
        if len(ways) > 1 and test is None:  # registers choose among its targets
            return undecided_by([mask, *map(reader.register, jump.reads or ())], threads)
        return mask


class SiteReader(Reader):
    """For the threads for which `guard` holds."""

    def __init__(self, lanes: Lanes, site: Site, guard: Guard | None) -> None:
        self._lanes, self._site, self._guard = lanes, site, guard
        self.function, self.threads = lanes.function, lanes.threads
        self.evaluation, self._has_collectives = lanes.evaluation, lanes.has_collectives

    def constant(self, bank: int, offset: int) -> Value:
        given = None if bank else self._lanes.constants.get(offset)
        return super().constant(bank, offset) if given is None else constant(given)

    def special(self, name: str) -> Word:
        given = self._lanes.specials.get(name)
        return super().special(name) if given is None else constant(given)

    def register(self, register: int) -> AbstractValue:
        ssa, guard = self._lanes.ssa, self._guard
        definition = ssa.before(self._site, register)
        while guard and isinstance(definition, Written):
            writer = definition.site
            if not ssa.operations[writer.number].writes:
                break
            written_under = ssa.guard(writer)
            if written_under == guard:
                return self._lanes.seen_from(self._site.node, Unguarded(writer, register))
            if written_under != opposite(guard):
                break
            definition = ssa.before(writer, register)
        return self._lanes.seen_from(self._site.node, definition)
