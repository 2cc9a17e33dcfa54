"""Working out a register's lanes on demand, by following its definitions backwards.

What a loop carries is first taken to be what enters the loop. That is widened until the back edges
bring nothing new, and only then does anything that rests on it count.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, TypeVar

from sassprobe.analysis.cfg import ENTRY
from sassprobe.analysis.dominators import Dominators
from sassprobe.analysis.lanes import merging, semantics, values
from sassprobe.analysis.lanes.domain import AbstractValue, Cause, Strided, Unknown, Unset
from sassprobe.analysis.lanes.paths import Paths
from sassprobe.analysis.lanes.threads import PredicateMask, Threads, Uniformity
from sassprobe.analysis.lanes.values import ZERO, Untraceable, Value, constant, unknown
from sassprobe.analysis.loops import Forest, Loop
from sassprobe.analysis.ssa import Definition, Entry, Guard, Phi, Site, Ssa, Written, opposite
from sassprobe.isa.opcodes import group
from sassprobe.sass.function import Function
from sassprobe.sass.launch import Block
from sassprobe.sass.operands import STACK_POINTER, Kind, Operand, is_predicate, is_uniform
from sassprobe.sass.operation import Operation

if TYPE_CHECKING:
    from sassprobe.analysis.access_costs import Figure

_Answer = TypeVar("_Answer")
_DEEPEST = 60  # definitions on Python's stack
_MOST_WIDENINGS = 12
_POINTER_BYTES = 8


@dataclass(frozen=True, slots=True)
class Unguarded:
    """A result, for the threads whose guard holds."""

    site: Site
    register: int

    @property
    def node(self) -> int:
        return self.site.node


@dataclass(frozen=True, slots=True)
class Active:
    """The threads that may reach a node."""

    node: int


@dataclass(frozen=True, slots=True)
class Taken:
    """The threads for which the jump that ends a node is taken."""

    node: int


Source = Definition | Unguarded
Key = Source | Active | Taken


class TrailLost(Exception):
    def __init__(self, lost: Unknown) -> None:
        self.lost = lost


class _TooDeep(Exception):
    def __init__(self, key: Key) -> None:
        self.key = key


class Lanes:
    def __init__(
        self,
        ssa: Ssa,
        dominators: Dominators,
        forest: Forest,
        block: Block,
        function: Function,
    ) -> None:
        self.threads = Threads.of(block)
        self.ssa, self.forest, self.arch = ssa, forest, function.arch
        self._is_kernel, self._dominators = function.is_kernel, dominators
        self.paths = Paths(ssa.graph, dominators, forest)
        self.figures: dict[object, Figure | Unknown | None] = {}  # of accesses, once worked out
        self._settled: dict[Key, AbstractValue] = {}
        self._on_trial: dict[Key, AbstractValue] = {}  # those that rest on an assumption
        self._assumed: dict[Phi, AbstractValue] = {}  # at the headers of loops
        self._widenings: dict[Phi, int] = {}
        self._assumptions_used = self._depth = 0

    def address(self, site: Site, operand: Operand) -> Value | Unknown:
        """Its low 32 bits."""

        def ask() -> Value | Unknown:
            try:
                return _Reader(self, site).address(operand)
            except TrailLost as trail:
                return trail.lost
            except Untraceable as error:
                return Unknown(Cause(site.number, error.reason))

        return self._solve(ask)

    def value(self, site: Site, register: int) -> AbstractValue:
        """Just before an instruction."""
        return self._solve(lambda: _Reader(self, site).register(register, self.ssa.guard(site)))

    def leaving(self, node: int, register: int) -> AbstractValue:
        return self._solve(lambda: self.seen_from(node, self.ssa.leaving(node, register)))

    def is_same_in_warp(self, access: Site) -> bool:
        address = self.address(access, self.ssa.operations[access.number].addresses[-1])
        return merging.uniformity_of(address, self.threads) is not Uniformity.LANE

    def predicate(self, site: Site, operand: Operand | None) -> PredicateMask:
        if operand is None:
            return self.threads.true
        return self._solve(lambda: _Reader(self, site, is_guarded=False).predicate(operand))

    def taken(self, node: int) -> PredicateMask:
        """For which threads the jump that ends a node is taken."""
        return self._solve(lambda: self._truth(Taken(node)))

    def entering(self, node: int) -> int:
        """The threads that may reach a node."""
        # From the top down, so that widening one loop does not undo the work on those before it.
        above = [node]
        while above[-1] != ENTRY and Active(above[-1]) not in self._settled:
            above.append(self._dominators.parent[above[-1]])
        masks = [self._solve(partial(self._truth, Active(each))).may for each in above[::-1]]
        return masks[-1]

    def running(self, site: Site) -> int:
        """The threads that may run an instruction."""
        return (
            self.entering(site.node)
            & self.predicate(site, self.ssa.operations[site.number].guard).may
        )

    def _solve(self, ask: Callable[[], _Answer]) -> _Answer:
        while True:
            answer = self._with_room(ask)
            if not self._assumed:
                return answer
            if self._with_room(self._widen):
                self._on_trial.clear()
                continue
            self._settled |= self._on_trial
            self._settled.update(self._assumed.items())
            self._on_trial, self._assumed = {}, {}
            return answer

    def _with_room(self, ask: Callable[[], _Answer]) -> _Answer:
        """A long chain is worked out from its far end, a stretch at a time."""
        waiting: list[Key] = []
        while True:
            self._depth = 0
            try:
                if not waiting:
                    return ask()
                self.held(waiting[-1])
                waiting.pop()
            except _TooDeep as deep:
                waiting.append(deep.key)

    def _widen(self) -> bool:
        """Whether an assumption had to be widened. None is changed before all have been tried."""
        wider: dict[Phi, AbstractValue] = {}
        tried = 0
        while tried < len(self._assumed):
            keys = list(self._assumed)[tried:]
            tried += len(keys)
            for key in keys:
                before = self._assumed[key]
                after = self._around_loop(key, before)
                if not merging.is_same(before, after):
                    wider[key] = after
        for key, after in wider.items():
            self._widenings[key] = self._widenings.get(key, 0) + 1
            if self._widenings[key] > _MOST_WIDENINGS:
                after = merging.given_up(after, self._start(key.node), self.threads)
            self._assumed[key] = after
        return bool(wider)

    def _start(self, node: int) -> int:
        return self.ssa.graph.spans[node].start

    def _around_loop(self, key: Phi, assumed: AbstractValue) -> AbstractValue:
        if isinstance(assumed, Unknown):
            return assumed
        node, register = key.node, key.register
        loop = self.forest.innermost[node]
        latches = [each for each in self.ssa.graph.predecessors[node] if each in loop.nodes]
        returning = {self.ssa.leaving(latch, register): latch for latch in latches}
        choice = Uniformity.BLOCK
        if len(returning) > 1:
            choice = max(self._uniformity_of_jump(each) for each in loop.nodes)
        held = [self._merged(key)]
        held += (self.seen_from(latch, definition) for definition, latch in returning.items())
        return merging.one_of([assumed, *held], choice, self._start(node), self.threads)

    def held(self, key: Key) -> AbstractValue:
        found = self._settled.get(key)
        if found is not None:
            return found
        found = self._on_trial.get(key)
        if found is not None:
            self._assumptions_used += 1
            return found
        if self._depth > _DEEPEST:
            raise _TooDeep(key)
        self._depth += 1
        used = self._assumptions_used
        found = self._work_out(key)
        self._depth -= 1
        (self._settled if used == self._assumptions_used else self._on_trial)[key] = found
        return found

    def _truth(self, key: Key) -> PredicateMask:
        truth = self.held(key)
        assert isinstance(truth, PredicateMask)
        return truth

    def _work_out(self, key: Key) -> AbstractValue:
        if isinstance(key, Written):
            return self._written(key)
        if isinstance(key, Unguarded):
            return _Reader(self, key.site).result(
                self.ssa.operations[key.site.number], key.register
            )
        if isinstance(key, Active):
            return self._active(key.node)
        if isinstance(key, Taken):
            return self._taken(key.node)
        if isinstance(key, Entry):
            return self._at_entry(key.register)
        loop = self.forest.innermost.get(key.node)
        if loop is None or key.node not in loop.headers:
            return self._merged(key)
        return self._at_header(key)

    def _at_header(self, key: Phi) -> AbstractValue:
        if key not in self._assumed:
            entering = self._merged(key)
            self._assumed[key] = entering
        self._assumptions_used += 1
        return self._assumed[key]

    def _at_entry(self, register: int) -> AbstractValue:
        if is_predicate(register):
            return self.threads.unknown(Uniformity.LANE, is_guess=True)
        if is_uniform(register) or register == STACK_POINTER:
            return unknown(Uniformity.WARP)
        if self._is_kernel:
            return Unset(Cause(0, "was never set, from the start"))
        return Unknown(Cause(0, "is an argument of the function, which starts"))

    def _written(self, key: Written) -> AbstractValue:
        site, register = key
        operation = self.ssa.operations[site.number]
        if operation.guard and operation.writes is not None:
            reader = _Reader(self, site, is_guarded=False)
            condition = reader.predicate(operation.guard)
            kept = reader.register(register, opposite(self.ssa.guard(site)))
            new = self.held(Unguarded(site, register))
            return merging.select(condition, new, kept, site.number, self.threads, is_branch=True)
        return _Reader(self, site).result(operation, register)

    def seen_from(self, node: int, definition: Source) -> AbstractValue:
        """Threads that left a loop at different times took different values with them."""
        held = self.held(definition)
        loop = self.forest.innermost.get(definition.node)
        while loop and node not in loop.nodes and not merging.is_fixed(held):
            held = merging.widened_to(held, self._uniformity_of_exits(loop))
            loop = loop.parent
        return held

    def _uniformity_of_exits(self, loop: Loop) -> Uniformity:
        deciding = (node for node, to in loop.exits if not self.paths.only_exits(to))
        return max(map(self._uniformity_of_jump, deciding), default=Uniformity.BLOCK)

    def _uniformity_of_jump(self, node: int) -> Uniformity:
        if len(self.ssa.graph.successors[node]) < 2:
            return Uniformity.BLOCK
        return self.threads.uniformity_of(self._truth(Taken(node)))

    def _merged(self, phi: Phi) -> AbstractValue:
        """Over the edges that lead forward into a node."""
        node, register = phi.node, phi.register
        sources = {p: self.ssa.leaving(p, register) for p in self.paths.arriving(node)}
        arrived: dict[int, AbstractValue] = {}
        for predecessor, definition in sorted(sources.items()):  # the shortest way first
            arrived[predecessor] = one = self.seen_from(node, definition)
            if isinstance(one, Unknown) and not isinstance(one, Unset):
                return one
        held = merging.without_unset(list(arrived.values()))
        if len(set(sources.values())) == 1 or len(held) == 1:
            return held[0]
        if isinstance(held[0], Unknown):
            return held[0]
        deciding = [self._truth(Taken(each)) for each in self.paths.deciding(node)]
        choice = max(map(self.threads.uniformity_of, deciding), default=Uniformity.BLOCK)
        if choice is Uniformity.LANE and not any(truth.open for truth in deciding):
            by_thread = [(self._along(p, node), each) for p, each in arrived.items()]
            return merging.by_thread(by_thread, self._start(node), self.threads)
        is_data = any(truth.is_data for truth in deciding)
        return merging.one_of(held, choice, self._start(node), self.threads, is_data)

    def _active(self, node: int) -> PredicateMask:
        mask = self.threads.running if node == ENTRY else 0
        for predecessor in self.paths.arriving(node):
            mask |= self._along(predecessor, node)
        return PredicateMask(mask, mask)

    def _along(self, node: int, successor: int) -> int:
        """The threads that may take an edge."""
        graph, mask = self.ssa.graph, self._truth(Active(node)).may
        edges, jump = graph.edges[node], graph.jump(node)
        if jump is None or not mask or (jump.opcode == "CALL" and not jump.targets):
            return mask
        if all(graph.is_jump(node, target) for target, _ in edges):
            return mask
        taken = self._truth(Taken(node))
        if graph.is_jump(node, successor):
            return mask & taken.may
        is_both = sum(target == successor for target, _ in edges) > 1
        return mask if is_both or jump.is_indirect_call else mask & ~taken.must

    def _taken(self, node: int) -> PredicateMask:
        site = Site(node, self.ssa.graph.spans[node][-1])
        jump, threads = self.ssa.operations[site.number], self.threads
        reader = _Reader(self, site, is_guarded=False)
        if "DIV" in jump.modifiers:  # only for a warp that has already diverged
            return threads.false
        conditions = [o for o in (jump.guard, *jump.operands) if o and o.kind is Kind.PREDICATE]
        truth = reduce(threads.both, map(reader.predicate, conditions), threads.true)
        if "ANY" in jump.modifiers:
            return threads.unknown(min(threads.uniformity_of(truth), Uniformity.WARP))
        if (
            len(self.ssa.graph.successors[node]) > 1
            and not conditions
            and "CONV" not in jump.modifiers
        ):
            return threads.unknown(*reader.uniformity_of_inputs(jump)[:2])
        return truth


class _Reader:
    """One instruction's inputs."""

    def __init__(self, lanes: Lanes, site: Site, is_guarded: bool = True) -> None:
        self._lanes, self._site, self.threads = lanes, site, lanes.threads
        self._guard = lanes.ssa.guard(site) if is_guarded else None

    def register(self, register: int, guard: Guard | None) -> AbstractValue:
        """For the threads for which `guard` holds."""
        lanes, ssa = self._lanes, self._lanes.ssa
        definition = ssa.before(self._site, register)
        while guard and isinstance(definition, Written):
            writer = definition.site
            if not ssa.operations[writer.number].writes:
                break
            written_under = ssa.guard(writer)
            if written_under == guard:
                return lanes.seen_from(self._site.node, Unguarded(writer, register))
            if written_under != opposite(guard):
                break
            definition = ssa.before(writer, register)
        return lanes.seen_from(self._site.node, definition)

    def predicate(self, operand: Operand) -> PredicateMask:
        truth = self.threads.true
        if operand.register is not None:
            held = self.register(operand.register, self._guard)
            assert isinstance(held, PredicateMask)
            truth = held
        return self.threads.negated(truth) if operand.sign else truth

    def value(self, operand: Operand, word: int = 0) -> Value:
        if operand.kind is Kind.INTEGER:
            return constant(int(operand.value) >> values.BITS * word)
        if operand.kind is Kind.REGISTER:
            value = ZERO if operand.register is None else self._value_of(operand.register + word)
        elif operand.kind is Kind.CONSTANT:
            value = self._constant(operand, word)
        else:
            return unknown()
        if operand.sign == "~":
            return values.add(values.negated(value), constant(-1))
        return values.negated(value) if operand.sign and value is not ZERO else value

    def _value_of(self, register: int) -> Value:
        held = self.register(register, self._guard)
        if isinstance(held, Unknown):
            raise TrailLost(held)
        assert isinstance(held, Value)
        return held

    def _constant(self, operand: Operand, word: int) -> Value:
        if operand.terms:
            uniformity = values.uniformity_of(self.address(operand))
            if uniformity is Uniformity.LANE:
                raise TrailLost(Unknown(Cause(self._site.number, "reads a table"), is_data=True))
            return unknown(uniformity)
        offset, arch = int(operand.value) + 4 * word, self._lanes.arch
        if operand.bank != 0:
            return unknown()
        if 0 <= (axis := (offset - arch.block_shape_offset) // 4) < 3 and offset % 4 == 0:
            return constant(self.threads.block[axis])
        may_be_pointer = offset >= arch.parameters_offset and offset % _POINTER_BYTES == 0
        return unknown()._replace(beside_parameter=values.BITS if may_be_pointer else None)

    def address(self, operand: Operand) -> Value:
        terms = [constant(int(operand.value))]
        for term in operand.terms:
            scale = next((int(each[1:]) for each in term.suffixes if each[0] == "X"), 1)
            terms.append(values.multiply(self.value(term), constant(scale)))
        return values.total(terms)

    def select(self, condition: PredicateMask, a: Value, b: Value) -> Value:
        held = merging.select(condition, a, b, self._site.number, self.threads, is_branch=False)
        if isinstance(held, Unknown):
            raise TrailLost(held)
        assert isinstance(held, Value)
        return held

    def result(self, operation: Operation, register: int) -> AbstractValue:
        number, name = self._site.number, operation.mnemonic
        lost: Unknown | None
        if operation.writes is None:
            lost = Unknown(Cause(number, f"passes {name}, whose effects are not known"))
        elif operation.opcode in group("private_results"):
            lost = Unknown(Cause(number, f"comes from {name}"), is_data=True)
        else:
            try:
                return semantics.result(operation, register, self)
            except semantics.NotModelled:
                uniformity, _, lost = self.uniformity_of_inputs(operation)
                if uniformity is not Uniformity.LANE:
                    return self._unknown(register, uniformity)
            except Untraceable as error:
                cause, multiples = Cause(number, error.reason), error.multiples
                lost = Unknown(cause) if multiples is None else Strided(cause, multiples=multiples)
            except TrailLost as trail:
                lost = trail.lost
                is_linear = operation.opcode in semantics.LINEAR or "L" in operation.modifiers
                if isinstance(lost, Strided) and (not is_linear or "HI" in operation.modifiers):
                    lost = Unknown(lost.cause)
                if operation.opcode in ("LOP3", "PRMT"):  # the bits that differ may be masked off
                    lost = replace(lost, differs=lost.differs and not is_predicate(register))
        assert lost
        if is_uniform(register) or self._is_warp_wide(operation):
            return self._unknown(register, Uniformity.WARP)
        if is_predicate(register):
            return self._narrowed(
                operation, self.threads.unknown(Uniformity.LANE, lost.is_data, not lost.differs)
            )
        return lost

    def _narrowed(self, operation: Operation, truth: PredicateMask) -> PredicateMask:
        """A comparison that is not known still yields to the predicate that it is combined with."""
        other = operation.operands[-2 if "EX" in operation.modifiers else -1]
        if not operation.opcode.endswith(("SETP", "SETP2")) or other.kind is not Kind.PREDICATE:
            return truth
        if "AND" in operation.modifiers:
            return self.threads.both(truth, self.predicate(other))
        return (
            self.threads.either(truth, self.predicate(other))
            if "OR" in operation.modifiers
            else truth
        )

    def _is_warp_wide(self, operation: Operation) -> bool:
        if operation.opcode == "SHFL" and "IDX" in operation.modifiers:
            _, lane, clamp = operation.sources
            is_whole_warp = clamp.kind is Kind.INTEGER and clamp.value < 0x100
            return is_whole_warp and (lane.kind is Kind.INTEGER or lane.is_zero)
        return operation.opcode == "VOTE"

    def _unknown(self, register: int, uniformity: Uniformity) -> AbstractValue:
        if is_predicate(register):
            return self.threads.unknown(uniformity, is_guess=uniformity is not Uniformity.BLOCK)
        return unknown(uniformity)

    def uniformity_of_inputs(self, operation: Operation) -> tuple[Uniformity, bool, Unknown | None]:
        """Also whether they depend on data, and if they differ by lane, where the trail ends."""
        widest, number = Uniformity.BLOCK, self._site.number
        guard = operation.guard and operation.guard.register
        is_load = bool(operation.addresses)
        for register in (each for each in operation.reads or () if each != guard):
            held = self.register(register, self._guard)
            uniformity = merging.uniformity_of(held, self.threads)
            if uniformity is Uniformity.LANE:
                if isinstance(held, Unknown) and not is_load:
                    return (
                        uniformity,
                        held.is_data,
                        Unknown(held.cause) if isinstance(held, Strided) else held,
                    )
                is_data = is_load or (isinstance(held, PredicateMask) and held.is_data)
                how = "is loaded by" if is_load else "passes through"
                differs = merging.surely_differs(held) and is_data
                return (
                    uniformity,
                    is_data,
                    Unknown(Cause(number, f"{how} {operation.mnemonic}"), is_data, differs=differs),
                )
            widest = max(widest, uniformity)
        if operation.opcode in group("warp_results"):
            widest = max(widest, Uniformity.WARP)
        return widest, False, None
