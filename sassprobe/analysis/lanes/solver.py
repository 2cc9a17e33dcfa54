"""Working out a register's lanes on demand, by following its definitions backwards.

What a loop carries is first taken to be what enters the loop. That is widened until the back edges
bring nothing new, and only then does anything that rests on it count.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import TYPE_CHECKING, TypeVar

from sassprobe.analysis.ssa import MERGE, Dataflow, Definition, Guard, Site, opposite
from sassprobe.analysis.dominators import Dominators
from sassprobe.analysis.cfg import ENTRY
from sassprobe.analysis.lanes import merging, semantics, values
from sassprobe.analysis.lanes.merging import Held, Lost
from sassprobe.analysis.lanes.paths import Paths
from sassprobe.analysis.lanes.threads import Spread, Threads, Truth
from sassprobe.analysis.lanes.values import ZERO, Untraceable, Value, constant, unknown
from sassprobe.analysis.loops import Forest, Loop
from sassprobe.isa.opcodes import group
from sassprobe.sass.function import Function
from sassprobe.sass.launch import Block
from sassprobe.sass.operands import STACK_POINTER, Kind, Operand, is_predicate, is_uniform
from sassprobe.sass.operation import Operation

if TYPE_CHECKING:
    from sassprobe.analysis.access_costs import Figure

_Answer = TypeVar("_Answer")
_ACTIVE, _TAKEN = -2, -3  # in a definition's place: a node's threads, and its jump's condition
_DEEPEST = 60  # definitions on Python's stack
_MOST_WIDENINGS = 12
_POINTER_BYTES = 8


class TrailLost(Exception):
    def __init__(self, lost: Lost) -> None:
        self.lost = lost


class _TooDeep(Exception):
    def __init__(self, key: Definition) -> None:
        self.key = key


class Lanes:
    def __init__(
        self,
        flow: Dataflow,
        dominators: Dominators,
        forest: Forest,
        block: Block,
        function: Function,
    ) -> None:
        self.threads = Threads.of(block)
        self.flow, self.forest, self.arch = flow, forest, function.arch
        self._is_kernel, self._dominators = function.is_kernel, dominators
        self.paths = Paths(flow.graph, dominators, forest)
        self.figures: dict[object, Figure | Lost | None] = {}  # of accesses, once worked out
        self._settled: dict[Definition, Held] = {}
        self._on_trial: dict[Definition, Held] = {}  # those that rest on an assumption
        self._assumed: dict[Definition, Held] = {}  # at the headers of loops
        self._widenings: dict[Definition, int] = {}
        self._assumptions_used = self._depth = 0

    def address(self, site: Site, operand: Operand) -> Value | Lost:
        """Its low 32 bits."""

        def ask() -> Value | Lost:
            try:
                return _Reader(self, site).address(operand)
            except TrailLost as trail:
                return trail.lost
            except Untraceable as error:
                return Lost(site[1], error.reason)

        return self._solve(ask)

    def value(self, site: Site, register: int) -> Held:
        """Just before an instruction."""
        return self._solve(lambda: _Reader(self, site).register(register, self.flow.guard(*site)))

    def leaving(self, node: int, register: int) -> Held:
        return self._solve(lambda: self.seen_from(node, self.flow.leaving(node, register)))

    def is_same_in_warp(self, access: Site) -> bool:
        address = self.address(access, self.flow.operations[access[1]].addresses[-1])
        return merging.spread_of(address, self.threads) is not Spread.LANE

    def truth(self, site: Site, operand: Operand | None) -> Truth:
        if operand is None:
            return self.threads.true
        return self._solve(lambda: _Reader(self, site, is_guarded=False).truth(operand))

    def taken(self, node: int) -> Truth:
        """For which threads the jump that ends a node is taken."""
        return self._solve(lambda: self._truth((node, _TAKEN, 0)))

    def entering(self, node: int) -> int:
        """The threads that may reach a node."""
        # From the top down, so that widening one loop does not undo the work on those before it.
        above = [node]
        while above[-1] != ENTRY and (above[-1], _ACTIVE, 0) not in self._settled:
            above.append(self._dominators.parent[above[-1]])
        masks = [self._solve(partial(self._truth, (each, _ACTIVE, 0))).may for each in above[::-1]]
        return masks[-1]

    def running(self, site: Site) -> int:
        """The threads that may run an instruction."""
        return self.entering(site[0]) & self.truth(site, self.flow.operations[site[1]].guard).may

    def _solve(self, ask: Callable[[], _Answer]) -> _Answer:
        while True:
            answer = self._with_room(ask)
            if not self._assumed:
                return answer
            if self._with_room(self._widen):
                self._on_trial.clear()
                continue
            self._settled |= self._on_trial
            self._settled |= self._assumed
            self._on_trial, self._assumed = {}, {}
            return answer

    def _with_room(self, ask: Callable[[], _Answer]) -> _Answer:
        """A long chain is worked out from its far end, a stretch at a time."""
        waiting: list[Definition] = []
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
        wider: dict[Definition, Held] = {}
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
                after = merging.given_up(after, self._start(key[0]), self.threads)
            self._assumed[key] = after
        return bool(wider)

    def _start(self, node: int) -> int:
        return self.flow.graph.spans[node].start

    def _around_loop(self, key: Definition, assumed: Held) -> Held:
        if isinstance(assumed, Lost):
            return assumed
        node, _, register = key
        loop = self.forest.innermost[node]
        latches = [each for each in self.flow.graph.predecessors[node] if each in loop.nodes]
        returning = {self.flow.leaving(latch, register): latch for latch in latches}
        choice = Spread.BLOCK
        if len(returning) > 1:
            choice = max(self._spread_of_jump(each) for each in loop.nodes)
        held = [self._merged(node, register)]
        held += (self.seen_from(latch, definition) for definition, latch in returning.items())
        return merging.one_of([assumed, *held], choice, self._start(node), self.threads)

    def held(self, key: Definition) -> Held:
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

    def _truth(self, key: Definition) -> Truth:
        truth = self.held(key)
        assert isinstance(truth, Truth)
        return truth

    def _work_out(self, key: Definition) -> Held:
        node, number, register = key
        if number >= 0:
            return self._written(key)
        if number == _ACTIVE:
            return self._active(node)
        if number == _TAKEN:
            return self._taken(node)
        if node == ENTRY:
            return self._at_entry(register)
        loop = self.forest.innermost.get(node)
        if loop is None or node not in loop.headers:
            return self._merged(node, register)
        return self._at_header(key)

    def _at_header(self, key: Definition) -> Held:
        if key not in self._assumed:
            entering = self._merged(key[0], key[2])
            self._assumed[key] = entering
        self._assumptions_used += 1
        return self._assumed[key]

    def _at_entry(self, register: int) -> Held:
        if is_predicate(register):
            return self.threads.unknown(Spread.LANE, is_guess=True)
        if is_uniform(register) or register == STACK_POINTER:
            return unknown(Spread.WARP)
        if self._is_kernel:
            return Lost(0, "was never set, from the start", is_unset=True)
        return Lost(0, "is an argument of the function, which starts")

    def _written(self, key: Definition) -> Held:
        """With its register inverted, a key stands for the result as if there were no guard."""
        node, number, register = key
        operation = self.flow.operations[number]
        if register >= 0 and operation.guard and operation.writes is not None:
            reader = _Reader(self, (node, number), is_guarded=False)
            condition = reader.truth(operation.guard)
            kept = reader.register(register, opposite(self.flow.guard(node, number)))
            new = self.held((node, number, ~register))
            return merging.select(condition, new, kept, number, self.threads, is_branch=True)
        return _Reader(self, (node, number)).result(operation, max(register, ~register))

    def seen_from(self, node: int, definition: Definition) -> Held:
        """Threads that left a loop at different times took different values with them."""
        held = self.held(definition)
        loop = self.forest.innermost.get(definition[0])
        while loop and node not in loop.nodes and not merging.is_fixed(held):
            held = merging.spread_out(held, self._spread_of_exits(loop))
            loop = loop.parent
        return held

    def _spread_of_exits(self, loop: Loop) -> Spread:
        deciding = (node for node, to in loop.exits if not self.paths.only_exits(to))
        return max(map(self._spread_of_jump, deciding), default=Spread.BLOCK)

    def _spread_of_jump(self, node: int) -> Spread:
        if len(self.flow.graph.successors[node]) < 2:
            return Spread.BLOCK
        return self.threads.spread_of(self._truth((node, _TAKEN, 0)))

    def _merged(self, node: int, register: int) -> Held:
        """Over the edges that lead forward into a node."""
        sources = {p: self.flow.leaving(p, register) for p in self.paths.arriving(node)}
        arrived: dict[int, Held] = {}
        for predecessor, definition in sorted(sources.items()):  # the shortest way first
            arrived[predecessor] = one = self.seen_from(node, definition)
            if isinstance(one, Lost) and not one.is_unset:
                return one
        held = merging.without_unset(list(arrived.values()))
        if len(set(sources.values())) == 1 or len(held) == 1:
            return held[0]
        if isinstance(held[0], Lost):
            return held[0]
        deciding = [self._truth((each, _TAKEN, 0)) for each in self.paths.deciding(node)]
        choice = max(map(self.threads.spread_of, deciding), default=Spread.BLOCK)
        if choice is Spread.LANE and not any(truth.open for truth in deciding):
            by_thread = [(self._along(p, node), each) for p, each in arrived.items()]
            return merging.by_thread(by_thread, self._start(node), self.threads)
        is_data = any(truth.is_data for truth in deciding)
        return merging.one_of(held, choice, self._start(node), self.threads, is_data)

    def _active(self, node: int) -> Truth:
        mask = self.threads.running if node == ENTRY else 0
        for predecessor in self.paths.arriving(node):
            mask |= self._along(predecessor, node)
        return Truth(mask, mask)

    def _along(self, node: int, successor: int) -> int:
        """The threads that may take an edge."""
        graph, mask = self.flow.graph, self._truth((node, _ACTIVE, 0)).may
        jump = graph.jump(node)
        if jump is None or node not in graph.fall_through or not mask:
            return mask
        is_both = any(graph.block_at(t) == graph.blocks[successor] for t in jump.targets)
        taken = self._truth((node, _TAKEN, 0))
        if successor != graph.fall_through[node]:
            return mask & taken.may
        return (
            mask if is_both or (jump.opcode == "CALL" and not jump.targets) else mask & ~taken.must
        )

    def _taken(self, node: int) -> Truth:
        site = node, self.flow.graph.spans[node][-1]
        jump, threads = self.flow.operations[site[1]], self.threads
        reader = _Reader(self, site, is_guarded=False)
        if "DIV" in jump.modifiers:  # only for a warp that has already diverged
            return threads.false
        conditions = [o for o in (jump.guard, *jump.operands) if o and o.kind is Kind.PREDICATE]
        truth = reduce(threads.both, map(reader.truth, conditions), threads.true)
        if "ANY" in jump.modifiers:
            return threads.unknown(min(threads.spread_of(truth), Spread.WARP))
        if (
            len(self.flow.graph.successors[node]) > 1
            and not conditions
            and "CONV" not in jump.modifiers
        ):
            return threads.unknown(*reader.spread_of_inputs(jump)[:2])
        return truth


class _Reader:
    """One instruction's inputs."""

    def __init__(self, lanes: Lanes, site: Site, is_guarded: bool = True) -> None:
        self._lanes, self._site, self.threads = lanes, site, lanes.threads
        self._guard = lanes.flow.guard(*site) if is_guarded else None

    def register(self, register: int, guard: Guard) -> Held:
        """For the threads for which `guard` holds."""
        lanes, flow = self._lanes, self._lanes.flow
        definition = flow.before(*self._site, register)
        while guard and definition[1] != MERGE and flow.operations[definition[1]].writes:
            node, number, _ = definition
            written_under = flow.guard(node, number)
            if written_under == guard:
                definition = node, number, ~register
            if written_under != opposite(guard):
                break
            definition = flow.before(node, number, register)
        return lanes.seen_from(self._site[0], definition)

    def truth(self, operand: Operand) -> Truth:
        truth = self.threads.true
        if operand.register is not None:
            held = self.register(operand.register, self._guard)
            assert isinstance(held, Truth)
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
        if isinstance(held, Lost):
            raise TrailLost(held)
        assert isinstance(held, Value)
        return held

    def _constant(self, operand: Operand, word: int) -> Value:
        if operand.terms:
            spread = values.spread_of(self.address(operand))
            if spread is Spread.LANE:
                raise TrailLost(Lost(self._site[1], "reads a table", is_data=True))
            return unknown(spread)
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

    def select(self, condition: Truth, a: Value, b: Value) -> Value:
        held = merging.select(condition, a, b, self._site[1], self.threads, is_branch=False)
        if isinstance(held, Lost):
            raise TrailLost(held)
        assert isinstance(held, Value)
        return held

    def result(self, operation: Operation, register: int) -> Held:
        number, name = self._site[1], operation.mnemonic
        lost: Lost | None
        if operation.writes is None:
            lost = Lost(number, f"passes {name}, whose effects are not known")
        elif operation.opcode in group("private_results"):
            lost = Lost(number, f"comes from {name}", is_data=True)
        else:
            try:
                return semantics.result(operation, register, self)
            except semantics.NotModelled:
                spread, _, lost = self.spread_of_inputs(operation)
                if spread is not Spread.LANE:
                    return self._unknown(register, spread)
            except Untraceable as error:
                lost = Lost(number, error.reason, multiples=error.multiples)
            except TrailLost as trail:
                lost = trail.lost
                is_linear = operation.opcode in semantics.LINEAR or "L" in operation.modifiers
                if lost.multiples is not None and (not is_linear or "HI" in operation.modifiers):
                    lost = lost._replace(multiples=None)
                if operation.opcode in ("LOP3", "PRMT"):  # the bits that differ may be masked off
                    lost = lost._replace(differs=lost.differs and not is_predicate(register))
        assert lost
        if is_uniform(register) or self._is_warp_wide(operation):
            return self._unknown(register, Spread.WARP)
        if is_predicate(register):
            return self._narrowed(
                operation, self.threads.unknown(Spread.LANE, lost.is_data, not lost.differs)
            )
        return lost

    def _narrowed(self, operation: Operation, truth: Truth) -> Truth:
        """A comparison that is not known still yields to the predicate that it is combined with."""
        other = operation.operands[-2 if "EX" in operation.modifiers else -1]
        if not operation.opcode.endswith(("SETP", "SETP2")) or other.kind is not Kind.PREDICATE:
            return truth
        if "AND" in operation.modifiers:
            return self.threads.both(truth, self.truth(other))
        return (
            self.threads.either(truth, self.truth(other)) if "OR" in operation.modifiers else truth
        )

    def _is_warp_wide(self, operation: Operation) -> bool:
        if operation.opcode == "SHFL" and "IDX" in operation.modifiers:
            _, lane, clamp = operation.sources
            is_whole_warp = clamp.kind is Kind.INTEGER and clamp.value < 0x100
            return is_whole_warp and (lane.kind is Kind.INTEGER or lane.is_zero)
        return operation.opcode == "VOTE"

    def _unknown(self, register: int, spread: Spread) -> Held:
        if is_predicate(register):
            return self.threads.unknown(spread, is_guess=spread is not Spread.BLOCK)
        return unknown(spread)

    def spread_of_inputs(self, operation: Operation) -> tuple[Spread, bool, Lost | None]:
        """Also whether they depend on data, and if they differ by lane, where the trail ends."""
        widest, number = Spread.BLOCK, self._site[1]
        guard = operation.guard and operation.guard.register
        is_load = bool(operation.addresses)
        for register in (each for each in operation.reads or () if each != guard):
            held = self.register(register, self._guard)
            spread = merging.spread_of(held, self.threads)
            if spread is Spread.LANE:
                if isinstance(held, Lost) and not is_load:
                    return spread, held.is_data, held._replace(multiples=None)
                is_data = is_load or (isinstance(held, Truth) and held.is_data)
                how = "is loaded by" if is_load else "passes through"
                differs = merging.surely_differs(held) and is_data
                return (
                    spread,
                    is_data,
                    Lost(number, f"{how} {operation.mnemonic}", is_data, differs=differs),
                )
            widest = max(widest, spread)
        if operation.opcode in group("warp_results"):
            widest = max(widest, Spread.WARP)
        return widest, False, None
